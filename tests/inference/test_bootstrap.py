import json
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import probgraph as pg
from probgraph import distributions as dist
from tests.inference import fits


def test_replicates_of_a_mean_are_means_of_resamples():
    x = fits.normal_draws()
    found = pg.fit(dist.Normal, x).bootstrap(50, seed=3)
    counts = np.random.default_rng(3).multinomial(40, np.full(40, 1 / 40), size=50)
    assert_allclose(found.params["loc"], counts @ x / 40, rtol=1e-6)
    assert_allclose(found.confint(0.8)["loc"], np.quantile(counts @ x / 40, [0.1, 0.9]), 1e-6)
    assert (found.n, found.n_failed) == (50, 0)
    assert "All 50 replicates converged" in str(found)


@pytest.mark.parametrize(
    ("name", "parametric"),
    [
        ("horse_kicks_poisson", False),
        ("horse_kicks_poisson", True),
        ("cracks_weibull", False),
        ("channing_weibull", False),
        ("lung_weibull_aft", False),
        ("menarche_logit", True),
        ("faithful_normal_mixture", True),
    ],
)
def test_the_spread_agrees_with_the_information(name, parametric):
    result = fits.case(name)
    found = result.bootstrap(100, parametric=parametric)
    for key, error in result.stderr.items():
        assert_allclose(found.stderr[key], error, rtol=0.3)
        assert (abs(found.params[key].mean(axis=0) - result.params[key]) < 0.5 * error).all()


def test_simulated_rows_stay_in_their_windows():
    rng = np.random.default_rng(0)
    entry = rng.uniform(0, 5, 200)
    result = pg.fit(dist.Exponential, entry + rng.exponential(size=200), truncation=(entry, None))
    rates = result.bootstrap(50, parametric=True).params["rate"]
    assert abs(rates.mean() - result.params["rate"]) < 0.5 * result.stderr["rate"]


def test_failures_are_counted_and_shown():
    with pytest.warns(pg.ConvergenceWarning, match="replicates FAILED") as caught:
        found = fits.fit_quietly(dist.Normal, [1.0, 1.0, 2.0]).bootstrap(20)
    assert caught[0].filename == __file__
    assert found.failures == {"no_maximum": found.n_failed}
    assert len(found.params["loc"]) == 20 - found.n_failed
    assert f"{found.n_failed} of 20 replicates FAILED" in str(found)


def test_a_seed_decides_the_replicates():
    result = fits.case("genfan_weibull")
    first, again, other = (result.bootstrap(5, seed=seed) for seed in (1, 1, 2))
    assert_array_equal(first.params["scale"], again.params["scale"])
    assert (first.params["scale"] != other.params["scale"]).all()
    assert str(pickle.loads(pickle.dumps(first))) == str(first)
    assert json.loads(json.dumps(first.to_dict(), allow_nan=False))["n"] == 5


def test_bad_arguments():
    with pytest.raises(ValueError, match="how the rows came to be censored"):
        fits.case("genfan_weibull").bootstrap(parametric=True)
    with pytest.raises(ValueError, match="n must be a whole number, 2 or more"):
        fits.case("genfan_weibull").bootstrap(0)
    shares = pg.fit(dist.Normal, fits.normal_draws(), weights=np.full(40, 1 / 40))
    with pytest.raises(ValueError, match="Weights are frequencies"):
        shares.bootstrap()
