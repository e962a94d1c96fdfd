"""Families that `.of` makes: their names, their starts, and their fits."""

import importlib
import inspect
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import probgraph as pg
from probgraph import distributions as dist
from tests.compound.test_fitting import WAITING, maximum
from tests.compound.thresholds import PROFILES, regular_maximum
from tests.parameters.families import DensityOnly
from tests.support import CASES, ROOT, columns

WEIBULL3 = dist.Shifted.of(dist.Weibull)
LIVES = WEIBULL3(2.5, 3.0, 10.0).sample(200, seed=0)
SPLICED = dist.Spliced.of(dist.LogNormal, dist.Pareto, at=3.0)
NAMED = [
    (WEIBULL3, "Shifted(Weibull)", "concentration scale shift"),
    (dist.Truncated.of(dist.Normal, low=0), "Truncated(Normal)", "loc scale"),
    (dist.QuantizedDistribution.of(dist.Normal), "QuantizedDistribution(Normal)", "loc scale"),
    (dist.ZeroInflated.of(dist.Poisson), "ZeroInflated(Poisson)", "rate zero"),
    (dist.Hurdle.of(stats.poisson), "Hurdle(poisson)", "mu loc zero"),
    (dist.Cured.of(WEIBULL3), "Cured(Shifted(Weibull))", "concentration scale shift cured"),
    (
        dist.Mixture.of(dist.Poisson, 2),
        "Mixture(Poisson, Poisson)",
        "cat.probs components.0.rate components.1.rate",
    ),
    (
        dist.Minimum.of([dist.Exponential, dist.HalfNormal]),
        "Minimum(Exponential, HalfNormal)",
        "components.0.rate components.1.scale",
    ),
    (
        SPLICED,
        "Spliced(LogNormal, Pareto)",
        "below.loc below.scale above.concentration above.scale weight",
    ),
    (
        dist.ZeroInflated.of(dist.Hurdle.of(dist.Poisson)),
        "ZeroInflated(Hurdle(Poisson))",
        "distribution.rate distribution.zero zero",
    ),
]


@pytest.mark.parametrize(("family", "title", "names"), NAMED, ids=[x[1] for x in NAMED])
def test_a_family_and_its_members_have_the_same_names(family, title, names):
    law = family.initial_guess([1, 2, 2, 3, 5, 8])
    assert list(family._declarations()) == list(law.parameters) == names.split()
    assert family.__name__ == law._title == title
    copy = pickle.loads(pickle.dumps(family))
    assert copy == family != dist.Cured.of(family)
    assert repr(copy(**law.parameters)) == repr(copy(*law.parameters.values())) == repr(law)
    for name, role in family._declarations().items():
        assert role.constraint is law._declared()[name].constraint


def test_a_call_takes_other_forms():
    assert str(inspect.signature(WEIBULL3)) == "(concentration, scale, shift)"
    law = dist.Hurdle.of(dist.Poisson)(log_rate=0.0, zero=0.25)
    assert_allclose(law.prob(1), 0.75 / np.expm1(1))


def weibull(t, shape, scale):
    """The log density and the log survival function."""
    law = stats.weibull_min(shape, scale=scale)
    return law.logpdf(t), law.logsf(t)


def cured(t, shape, scale, share):
    density, tail = weibull(t, shape, scale)
    return np.log1p(-share) + density, np.log(share + (1 - share) * np.exp(tail))


def competing(t, *values):
    (f, s), (g, r) = weibull(t, *values[:2]), weibull(t, *values[2:])
    return np.logaddexp(f + r, g + s), s + r


def spliced(t, loc, scale, index, weight):
    body, tail = stats.lognorm(scale, scale=np.exp(loc)), stats.pareto(index, scale=3)
    density = np.where(t <= 3, weight * body.pdf(t) / body.cdf(3), (1 - weight) * tail.pdf(t))
    above = np.where(t <= 3, 1 - weight * body.cdf(t) / body.cdf(3), (1 - weight) * tail.sf(t))
    return np.log(density), np.log(above)


def hurdle(t, shape, scale, zero):
    density, tail = weibull(np.maximum(t, 1e-300), shape, scale)
    return np.where(t == 0, np.log(zero), np.log1p(-zero) + density), np.log1p(-zero) + tail


# A family for data in some unit, its formulas, and true values in the unit 1.
FITTED = {
    "Shifted": (lambda _: WEIBULL3, lambda t, a, b, c: weibull(t - c, a, b), (2.5, 3.0, 1.0)),
    "Cured": (lambda _: dist.Cured.of(dist.Weibull), cured, (1.5, 2.0, 0.6)),
    "Hurdle": (lambda _: dist.Hurdle.of(dist.Weibull), hurdle, (1.5, 3.0, 0.2)),
    "Minimum": (lambda _: dist.Minimum.of([dist.Weibull] * 2), competing, (0.7, 9.0, 5.0, 4.0)),
    "Spliced": (
        lambda unit: dist.Spliced.of(dist.LogNormal, dist.Pareto, at=3 * unit),
        spliced,
        (0.5, 0.6, 2.0, 0.6),
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize(("make", "formulas", "truth"), FITTED.values(), ids=FITTED)
def test_censored_truncated_and_weighted_data_in_any_units(make, formulas, truth):
    rng, family = np.random.default_rng(1), make(1.0)
    names = [name for name in family._declarations() if name != "above.scale"]
    x = family(**dict(zip(names, truth, strict=True))).sample(400, seed=2)
    entry = np.where(rng.random(400) < 0.7, -np.inf, rng.uniform(0, 2, 400))
    x, entry = x[x >= entry], entry[x >= entry]
    end, weights = rng.uniform(2, 9, len(x)), rng.integers(1, 4, len(x))
    t, event = np.minimum(x, end), x <= end

    @np.errstate(all="ignore")
    def log_likelihood(*values):
        seen = np.where(entry > 0, formulas(np.abs(entry), *values)[1], 0)
        return np.nan_to_num(weights @ (np.where(event, *formulas(t, *values)) - seen), nan=-np.inf)

    expected = maximum(log_likelihood, truth)
    for unit in (1e-7, 1e9):
        data, window = pg.Censored.right(t * unit, event), (entry * unit, None)
        result = pg.fit(make(unit), data, weights=weights, truncation=window)
        assert result.status == "optimum"
        assert list(result.params) == names
        jacobian = np.log(unit) * weights @ (event & (t > 0))
        assert_allclose(result.log_likelihood + jacobian, expected, rtol=0, atol=1e-6)


def test_a_few_failures_among_millions():
    t = np.array([1.0, 2.0, 4.0, 5.0, 9.0, 500.0])
    data, counts = pg.Censored.right(t, t < 500), np.where(t < 500, 1, 1e7)
    result = pg.fit(dist.Cured.of(dist.Exponential), data, weights=counts)
    assert_allclose([result.params["rate"], 1 - result.params["cured"]], [5 / 21, 5e-7], rtol=1e-5)


def test_mixtures_come_back_in_order():
    case = CASES["faithful_normal_mixture"]
    result = pg.fit(dist.Mixture.of(dist.Normal, 2), WAITING, init={"components.0.loc": 90.0})
    assert_allclose(result.log_likelihood, case["log_likelihood"], atol=1e-6, rtol=0)
    assert_allclose(result.params["components.0.loc"], case["params"]["loc_0"], rtol=1e-5)


@pytest.mark.parametrize("wrapper", [dist.Hurdle, dist.ZeroInflated])
def test_a_total_count_for_each_row(wrapper):
    rng = np.random.default_rng(0)
    n = rng.integers(1, 12, 300)
    y = rng.binomial(n, 0.4) * (rng.random(300) < 0.7)

    def log_likelihood(*logits):
        p, zero = special.expit(logits)
        mass = stats.binom.pmf(y, n, p)
        mass = mass * (y > 0) / stats.binom.sf(0, n, p) if wrapper is dist.Hurdle else mass
        return np.log(zero * (y == 0) + (1 - zero) * mass).sum()

    result = pg.fit(wrapper.of(dist.Binomial), y, fixed={"total_count": n})
    assert_allclose(result.log_likelihood, maximum(log_likelihood, [0, 0]), atol=1e-7, rtol=0)
    with pytest.raises(ValueError, match="total_count is not estimated"):
        pg.fit(wrapper.of(dist.Binomial), y)


def test_a_users_family_with_only_a_density():
    x = np.where(LIVES > 12, LIVES, 0)
    result = pg.fit(dist.Hurdle.of(DensityOnly), x)
    expected = np.sqrt(np.mean(x[x > 0] ** 2) / 2), np.mean(x == 0)
    assert_allclose(list(result.params.values()), expected)
    loc, scale = stats.rayleigh.fit(LIVES)
    result = pg.fit(dist.Shifted.of(DensityOnly), LIVES)
    assert_allclose(list(result.params.values()), [scale, loc], rtol=1e-6)


def test_a_family_goes_wherever_a_bare_one_does():
    result = pickle.loads(pickle.dumps(pg.fit(WEIBULL3, LIVES)))
    low, high = result.confint(names="shift")["shift"]
    held = pg.fit(WEIBULL3, LIVES, fixed={"shift": low})
    assert_allclose(pg.likelihood_ratio_test(held, result).p_value, 0.05, rtol=1e-4)
    assert low < np.median(result.bootstrap(20).params["shift"]) < high
    assert result.goodness_of_fit(10).p_values["ks"] > 0.1
    assert pg.compare([dist.Weibull, WEIBULL3], LIVES)[0].name == "Shifted(Weibull)"
    groups = pg.fit_groups(WEIBULL3, np.append(LIVES, LIVES + 5), np.repeat([0, 1], 200))
    assert_allclose(groups.params["shift"], result.params["shift"] + [0, 5])
    term = pickle.loads(pickle.dumps(pg.Likelihood(WEIBULL3, LIVES)))
    assert_allclose(pg.maximize([term, term]).log_likelihood, 2 * result.log_likelihood)
    pulled = pg.fit(WEIBULL3, LIVES, prior={"shift": dist.Normal(9.0, 1e-4)})
    assert_allclose(pulled.params["shift"], 9.0, atol=1e-6)


def test_the_start_of_a_spliced_tail_is_held_unless_it_is_named():
    x = SPLICED(0.5, 0.6, 2.0, weight=0.6).sample(200, seed=0)
    tail = x[x > 3]
    for model in (SPLICED, SPLICED(0.0, 1.0, 1.0, weight=0.5)):
        params = pg.fit(model, x).params
        assert_allclose(params["above.concentration"], 1 / np.log(tail / 3).mean())
        assert_allclose(params["weight"], np.mean(x <= 3))
    freed = pg.fit(SPLICED, x, init={"above.scale": (3 + tail.min()) / 2})
    assert_allclose(freed.params["above.scale"], tail.min())


@pytest.mark.parametrize("wrapper", [dist.Hurdle, dist.ZeroInflated])
def test_an_inner_support_may_start_at_a_row(wrapper):
    x = LIVES[LIVES > 13]
    result = pg.fit(wrapper.of(dist.Pareto), np.where(LIVES > 13, LIVES, 0))
    expected = 1 / np.log(x / x.min()).mean(), x.min(), 1 - len(x) / len(LIVES)
    assert_allclose(list(result.params.values()), expected, rtol=1e-6)


def test_a_needless_risk_vanishes():
    result = pg.fit(dist.Minimum.of([dist.Weibull, dist.Exponential]), LIVES - 9.8)
    assert result.status == "boundary"
    assert "without that risk" in result.message
    assert_allclose(result.log_likelihood, pg.fit(dist.Weibull, LIVES - 9.8).log_likelihood)


@pytest.mark.filterwarnings("ignore::probgraph.ConvergenceWarning")
@pytest.mark.parametrize("name", PROFILES)
def test_a_threshold_finds_the_regular_maximum_if_there_is_one(name):
    family, statuses = dist.Shifted.of(getattr(dist, name)), set()
    for seed, (size, shape) in enumerate([(8, 0.4), (20, 1.3), (50, 1.2), (50, 2.0), (300, 1.1)]):
        x = 10.0 ** (3 * seed - 6) * (np.random.default_rng(seed).weibull(shape, size) - 30)
        result, expected = pg.fit(family, x), regular_maximum(name, x)
        statuses.add(result.status)
        if expected is None:
            assert "give the data as intervals" in result.message
        else:
            assert_allclose(result.log_likelihood, expected, rtol=0, atol=1e-6)
    assert statuses == {"optimum", "no_maximum"}


@pytest.mark.slow
def test_intervals_cure_an_unbounded_likelihood():
    x = np.round(WEIBULL3(0.7, 40.0, 100.0).sample(30, seed=0))
    with pytest.warns(pg.ConvergenceWarning, match="as intervals"):
        pg.fit(WEIBULL3, x)

    @np.errstate(all="ignore")
    def log_likelihood(shape, scale, shift):
        above = stats.weibull_min.sf([x - 0.5, x + 0.5], shape, shift, scale)
        return np.log(above[0] - above[1]).sum()

    result = pg.fit(WEIBULL3, pg.Censored(x - 0.5, x + 0.5))
    assert result.converged
    assert "errors and intervals are unreliable" in result.message
    expected = maximum(log_likelihood, [0.7, 40, x.min()])
    assert_allclose(result.log_likelihood, expected, rtol=0, atol=1e-5)


def test_a_threshold_recedes_from_data_that_are_skewed_to_the_left():
    with pytest.warns(pg.ConvergenceWarning, match="the threshold goes to -inf"):
        pg.fit(dist.Shifted.of(dist.LogNormal), -np.random.default_rng(0).exponential(size=101))


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: WEIBULL3(1, 2), TypeError, "needs shift. Its parameters are: concentration"),
        (lambda: WEIBULL3(1, 2, 3, 4), TypeError, "got 4 values"),
        (lambda: WEIBULL3(1, 2, 3, scale=1), TypeError, "got scale twice"),
        (lambda: WEIBULL3(1, 2, loc=3), TypeError, "no parameter 'loc'"),
        (lambda: dist.Cured.of(dist.Weibull(1, 2)), TypeError, "call Cured itself"),
        (lambda: dist.Cured.of(dist.Shifted), TypeError, r"Pass Shifted\.of"),
        (lambda: dist.Minimum.of(dist.Weibull), TypeError, "a list of families"),
        (lambda: dist.Mixture.of(dist.Normal), ValueError, "count must be a whole number"),
        (lambda: dist.Mixture.of([dist.Normal], 2), ValueError, "the list has 1"),
        (lambda: dist.Truncated.of(dist.Normal, np.nan), ValueError, "low must be a number"),
        (lambda: dist.Shifted.of(dist.Dirichlet), ValueError, "must be univariate"),
        (lambda: pg.fit(dist.Shifted, LIVES), ValueError, r"Shifted\.of"),
        (lambda: pg.fit(SPLICED, LIVES), ValueError, "all are on one side of at=3"),
        (lambda: pg.fit(dist.Shifted.of(dist.Poisson), [3, 4]), ValueError, "no slope in shift"),
    ],
)
def test_bad_arguments(call, error, words):
    with pytest.raises(error, match=words):
        call()


@pytest.fixture
def example(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples")

    def run(name):
        module = importlib.import_module(name)
        monkeypatch.setattr(module, "save", lambda figure, _: module.plt.close(figure))
        return module.main()

    return run


@pytest.mark.slow
def test_the_alloy_example(example):
    t, failed = columns("alloy.csv").values()
    expected = maximum(lambda a, b, c: np.where(failed, *weibull(t - c, a, b)).sum(), [2, 100, 80])
    assert_allclose(example("alloy").log_likelihood, expected, rtol=0, atol=1e-7)


@pytest.mark.slow
def test_the_circuits_example(example):
    t, failed, counts = columns("circuits.csv").values()

    @np.errstate(all="ignore")
    def log_likelihood(shape, scale, logit):
        return counts @ np.where(failed, *cured(t, shape, scale, special.expit(logit)))

    result = example("circuits")
    assert_allclose(result.log_likelihood, maximum(log_likelihood, [1, 50, 4]), rtol=0, atol=1e-7)
    assert_allclose(list(result.params.values()), [0.4959762, 28.367197, 0.9932555], rtol=1e-6)


def test_the_danish_example(example):
    x, ranked = columns("danish.csv")["loss"], example("danish").ranked

    def truncated(family):
        return lambda a, b: np.sum(family.logpdf(x, a, 0, b) - family.logsf(10, a, 0, b))

    def spliced(scale, index, weight):
        body = np.log(weight) + stats.truncexpon.logpdf(x, 10 / scale, 10, scale)
        return np.where(
            x <= 20, body, np.log1p(-weight) + stats.pareto.logpdf(x, index, 0, 20)
        ).sum()

    for name, log_likelihood, start in [
        ("Truncated(LogNormal)", truncated(stats.lognorm), [2, 0.02]),
        ("Truncated(LogLogistic)", truncated(stats.fisk), [2, 3]),
        ("Spliced(Truncated(Exponential), Pareto)", spliced, [8, 2, 0.6]),
    ]:
        expected = maximum(log_likelihood, start)
        assert_allclose(ranked[name].log_likelihood, expected, rtol=0, atol=1e-6)
