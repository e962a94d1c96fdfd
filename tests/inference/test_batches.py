"""Replicates that are fitted and measured together give what each gives alone."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import probgraph as pg
from probgraph import distributions as dist
from probgraph.inference import goodness, replicates
from probgraph.inference.fitted_data import FittedData
from tests.scale.models import fit_arguments

COUNT = 12


def closed_over():
    arguments = fit_arguments("counts", "exact", 150)
    model, covariates = arguments.pop("model"), arguments.pop("covariates")
    return {"model": lambda beta: model(beta, **covariates), **arguments}


def by_level():
    rng = np.random.default_rng(0)
    site = rng.integers(4, size=150)
    return {
        "model": lambda effects, site: dist.Poisson(np.exp(effects[site])),
        "data": rng.poisson(3 + site),
        "init": {"effects": np.zeros(4)},
        "covariates": {"site": site},
    }


FITS = {
    **{
        f"{name}, {scheme}": lambda name=name, scheme=scheme: fit_arguments(name, scheme, 150)
        for name, scheme in [
            ("Weibull", "exact"),
            ("Weibull", "everything"),
            ("Logistic", "truncated"),
            ("GeneralizedExtremeValue", "exact"),
            ("Poisson", "exact"),
            ("Poisson", "truncated"),
            ("zero-inflated", "exact"),
            ("mixture", "exact"),
            ("logistic", "exact"),
            ("lifetime", "exact"),
        ]
    },
    "closed over": closed_over,
    "by level": by_level,
}


@pytest.fixture
def alone(monkeypatch):
    """The replicates that have been fitted one by one."""
    calls, solved = [], replicates.solved
    monkeypatch.setattr(replicates, "solved", lambda *x: calls.append(x) or solved(*x))
    return calls


@pytest.mark.parametrize("name", FITS)
def test_the_bootstrap_is_that_of_a_loop_of_fits(name, alone):
    arguments = FITS[name]()
    result = pg.fit(**arguments)
    found = result.bootstrap(COUNT, seed=3)
    assert len(alone) < COUNT / 3
    weights, rng = arguments.pop("weights", np.ones(150)), np.random.default_rng(3)
    for index in range(COUNT):
        drawn = rng.multinomial(round(weights.sum()), weights / weights.sum())
        expected = pg.fit(**arguments, weights=drawn)
        for key, value in expected.params.items():
            assert np.all(abs(found.params[key][index] - value) < 1e-4 * expected.stderr[key])


@pytest.mark.parametrize("name", [name for name in FITS if "everything" not in name])
def test_stacked_replicates_have_the_statistics_of_single_ones(name):
    result = pg.fit(**FITS[name]())
    (term,) = result._joint.data
    draw = replicates.simulation(result._joint, result.params, np.random.default_rng(0))
    with np.errstate(all="ignore"):
        measure = goodness._measure(FittedData.of(term, result.params, term.observations), 2)
        *_, refitted = replicates.Refits(result, draw, 4, False)
        (together,) = map(measure, goodness._fitted(term, refitted))
        for index, (place, z) in enumerate(zip(refitted.places, refitted.z, strict=True)):
            new = refitted.drawn[0].replicate(place)
            single = measure(FittedData.of(new, term.space.params(z), new.observations))
            assert_allclose([together[key][index] for key in single], [*single.values()], 1e-10)


@pytest.mark.slow
def test_a_replicate_without_a_maximum_is_fitted_alone_and_counted(alone):
    with pytest.warns(pg.ConvergenceWarning):
        found = pg.fit(dist.Normal, [0.0, 0.0, 0.0, 1.0]).bootstrap(40, seed=1)
    drawn = np.random.default_rng(1).multinomial(4, np.full(4, 0.25), 40)
    is_constant = drawn[:, -1] % 4 == 0
    assert found.failures == {"no_maximum": is_constant.sum()}
    assert_allclose(found.params["loc"], drawn[~is_constant, -1] / 4, atol=1e-7)
    assert len(alone) == 2 * is_constant.sum()  # From the estimate, and from the family's guess.


def test_the_distances_are_scipys():
    x = dist.Gumbel(1.0, 2.0).sample(80, seed=0)
    result = pg.fit(dist.Normal, x)
    p = np.sort(stats.norm(x.mean(), x.std()).cdf(x))
    squares = -80 - np.mean((2 * np.arange(80) + 1) * np.log(p * (1 - p[::-1])))
    expected = {"ks": stats.kstest(p, "uniform").statistic, "anderson_darling": squares}
    assert result.goodness_of_fit(9).statistics == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize("name", ["Poisson", "Weibull", "logistic"])
def test_the_sums_on_a_grid_are_those_of_every_rows_residual(name):
    result = pg.fit(**fit_arguments(name, "weighted" if name == "logistic" else "everything", 300))
    (term,) = result._joint.data
    data = FittedData.of(term, result.params, term.observations)
    with np.errstate(all="ignore"):
        grid = goodness.Grid.over(data)
        sums = sum(data.weights[block] @ r for block, r in grid.residuals(data))
        assert grid.observed(data) == pytest.approx(grid.distances(sums, term.n_obs), rel=1e-10)
