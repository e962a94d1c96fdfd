"""A law comes back from JSON exactly, and anything else is refused with the place of the fault."""

import copy
import json
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import probgraph as pg
from probgraph import bijectors as bij
from probgraph import distributions as dist
from tests.bijectors import cases
from tests.robustness.laws import SUBJECTS
from tests.scipy_laws.families import own_weibull

FOLDER = Path(__file__).parent / "json_1"
Transformed = dist.TransformedDistribution
has_variables = pytest.mark.skipif(not hasattr(stats, "Normal"), reason="SciPy is before 1.15")


def text_of(law):
    return json.dumps(law.to_dict(), allow_nan=False)


def assert_round_trip(law):
    back = dist.from_dict(json.loads(text_of(law)))
    assert text_of(back) == text_of(law)
    assert repr(back) == repr(law)
    assert [type(x).__name__ for _, x in back._parts()] == [
        type(x).__name__ for _, x in law._parts()
    ]
    assert [x.free for x in back._declared().values()] == [x.free for x in law._declared().values()]
    for name, value in law.parameters.items():
        assert_array_equal(back.parameters[name], value, strict=True)
    x = law.sample(3, seed=0)
    for points in (x, np.float32(x)):
        assert_array_equal(back.log_prob(points), law.log_prob(points), strict=True)


def flow(bijector, event=(2,), positive=False):
    base = (dist.LogNormal if positive else dist.Normal)(np.zeros(event), 0.5)
    return Transformed(dist.Independent(base, len(event)) if event else base, bijector)


class Gompertz(dist.Distribution):
    """A user's family that has the name of one of ours, and an option."""

    rate: pg.Value = dist.parameter(dist.positive)
    labels: tuple = ("a", 1, np.inf, np.arange(2))
    support = dist.positive

    def _log_prob(self, x):
        return pg.log(self.rate) - self.rate * x


@pytest.mark.parametrize("subject", SUBJECTS, ids=str)
def test_every_law(subject):
    assert_round_trip(subject.law)


@pytest.mark.parametrize("case", cases.CASES, ids=str)
def test_every_bijector(case):
    law = flow(case.bijector, case.event, case.positive)
    if case.name in ("coupling", "coupling of vectors"):
        with pytest.raises(TypeError, match=r"law\.bijector\.\w+_fn is <function"):
            text_of(law)
    else:
        assert_round_trip(law)


PARTICULAR = {
    "python numbers": lambda: dist.Normal(0.1, 3),
    "numpy numbers": lambda: dist.Normal(np.float64(0.1), 3),
    "float32": lambda: dist.Normal(np.float32([0.1, 0.7]), 0.3),
    "float32 and float64": lambda: dist.Normal(np.float32(0.1), [0.3]),
    "extremes": lambda: dist.Uniform([-0.0, -1e30], [5e-324, 1 / 3]),
    "empty": lambda: dist.Normal(np.zeros((0, 3)), 1.0),
    "infinite": lambda: dist.Truncated(dist.Normal(0.0, 1.0), -np.inf, [1.0, np.inf]),
    "impossible class": lambda: dist.Categorical(logits=np.float32([0, -np.inf, 1])),
    "by mean": lambda: dist.NegativeBinomial.from_mean_dispersion(3.0, 0.5),
    "no scale": lambda: dist.MultivariateNormalTriL([1.0, 2.0]),
    "no weights": lambda: flow(bij.RealNVP(0, bijector_fn=bij.SplineNetwork(0, 2, bins=1, seed=3))),
    "fitted": lambda: pg.fit(dist.JohnsonSU, np.sinh(np.linspace(-2, 3, 30))).distribution,
    "gamma": lambda: dist.from_scipy(stats.gamma(2.0, scale=3.0)),
    "no twin": lambda: dist.Truncated(dist.from_scipy(stats.exponpow(2.0)), 0.1),
    "held shape": lambda: dist.from_scipy(stats.truncnorm(1.0, np.inf)),
    "counts": lambda: dist.from_scipy(stats.binom(5, 0.3, loc=2)),
    "table": lambda: dist.from_scipy(stats.rv_discrete(values=([1, 4], [0.3, 0.7]))()),
    "histogram": lambda: dist.from_scipy(
        stats.rv_histogram(([1, 5, 2], [0.0, 1.0, 1.5, 4.0]), density=False)(1.0, 2.0)
    ),
}
VARIABLES = {
    "class": lambda: stats.Uniform(a=1.0, b=3.0),
    "reflected": lambda: stats.exp(1 - 2 * stats.Normal(mu=1.0, sigma=0.5)),
    "standard": lambda: 2 * stats.Normal() + 1,
    "made": lambda: stats.make_distribution(stats.exponpow)(b=2.0),
}


@pytest.mark.parametrize("name", PARTICULAR)
def test_particular_laws(name):
    assert_round_trip(PARTICULAR[name]())


@has_variables
@pytest.mark.parametrize("name", VARIABLES)
def test_scipys_random_variables(name):
    assert_round_trip(dist.from_scipy(VARIABLES[name]()))


def test_a_network_that_was_seeded_by_a_generator():
    network = bij.AutoregressiveNetwork(2, [3], seed=np.random.default_rng(0))
    back = dist.from_dict(flow(bij.MaskedAutoregressiveFlow(network)).to_dict())
    assert_array_equal(back.bijector.shift_and_log_scale_fn.weights, network.weights)


def test_the_data_are_small_and_readable():
    assert dist.Truncated(dist.Poisson([1, 2]), high=np.inf).to_dict() == {
        "format": "probgraph law",
        "version": 1,
        "dtype": "float64",
        "law": {
            "class": "Truncated",
            "distribution": {"class": "Poisson", "rate": [1.0, 2.0]},
            "low": None,
            "high": "Infinity",
        },
    }


@pytest.mark.parametrize("name", json.loads((FOLDER / "answers.json").read_text()))
def test_a_file_of_version_1_gives_its_answers(name):
    x, log_prob = json.loads((FOLDER / "answers.json").read_text())[name]
    law = dist.from_dict(json.loads((FOLDER / f"{name}.json").read_text()))
    assert_allclose(law.log_prob(x), log_prob, rtol=1e-11)


def test_a_users_family_is_not_taken_for_ours():
    back = dist.from_dict(json.loads(text_of(Gompertz(2.0))))
    assert type(back) is Gompertz
    assert repr(back) == "Gompertz(rate=2.0, labels=['a', 1, inf, [0, 1]])"


def test_a_users_class_must_be_defined_and_unambiguous(monkeypatch):
    first, second = (type("Twice", (Gompertz,), {"__module__": __name__}) for _ in range(2))
    data = first(2.0).to_dict()
    with pytest.raises(ValueError, match=r"Twice may be .* and .* classes=\[Twice\]"):
        dist.from_dict(data)
    assert type(dist.from_dict(data, classes=[first])) is first
    monkeypatch.setitem(globals(), "Twice", second)  # As when a notebook's cell is run again.
    assert type(dist.from_dict(data)) is second
    data["law"]["class"]["user"] = "Never"
    with pytest.raises(ValueError, match="no class Never is defined"):
        dist.from_dict(data)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: dist.Cured(pg.trainable(dist.Exponential(1.0)), 0.1), r"distribution\.rate is <"),
        (lambda: dist.from_scipy(own_weibull(2.0)), "law is a own_weibull, which Python code"),
        (
            lambda: flow(
                bij.MaskedAutoregressiveFlow(bij.AutoregressiveNetwork(2, activation=np.sin))
            ),
            r"law\.bijector\.shift_and_log_scale_fn\.activation is <ufunc 'sin'>",
        ),
    ],
)
def test_what_is_not_data_is_refused_by_name(make, message):
    with pytest.raises(TypeError, match=message):
        make().to_dict()


def changed(data, path, value):
    """A copy with the value at the path replaced or, for `...`, deleted."""
    place = data = copy.deepcopy(data)
    for key in path[:-1]:
        place = place[key]
    if value is ...:
        del place[path[-1]]
    else:
        place[path[-1]] = value
    return data


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        (["version"], 2, "version 2 .* later release"),
        (["version"], "1", "version must be a number"),
        (["format"], ..., "the whole result of law.to_dict"),
        (["law", "scale"], -1, "at law: Normal: scale must be positive, but scale is -1.0.$"),
        (["law", "scale"], "NaN", "scale must be positive"),
        (["law", "scale"], "1,5", r"at law\.scale: '1,5' is not a number"),
        (["law", "scale"], ..., "Normal needs 'scale'"),
        (["law", "sigma"], 1.0, "Normal has no 'sigma'. Its keys are: class, loc, scale"),
        (["law", "class"], "Later", "'Later' is no law.*upgrade"),
        (["law", "class"], "FitResult", "is no law"),
        (["law", "class"], "this.s", "is no law"),
        (["law", "class"], {"user": "this.s"}, "no class this.s"),
        (["law", "class"], {"scipy": "describe"}, "no family scipy.stats.describe"),
        (["law"], {"class": "Exp"}, "not a distribution"),
        (["law"], {"class": "Distribution"}, "lacks a support"),
    ],
)
def test_a_fault_is_named(path, value, message):
    with pytest.raises(ValueError, match=message):
        dist.from_dict(changed(dist.Normal(0.0, 1.0).to_dict(), path, value))
    assert "this" not in sys.modules


def test_a_note_may_be_added_and_whole_numbers_may_lose_their_point():
    data = json.loads(text_of(dist.Normal(0.0, 2.0)).replace(".0", "")) | {"note": "batch 7"}
    assert repr(dist.from_dict(data)) == "Normal(loc=0.0, scale=2.0)"


def test_text_is_not_taken_for_the_data():
    with pytest.raises(TypeError, match=r"json\.loads"):
        dist.from_dict(text_of(dist.Normal(0.0, 1.0)))


def paths(data):
    keys = data if isinstance(data, dict) else range(min(len(data), 2))
    for key in keys:
        yield [key]
        if isinstance(data[key], dict | list):
            yield from ([key, *rest] for rest in paths(data[key]))


@pytest.mark.parametrize("name", ["flow", "mixture"])
def test_no_damage_is_silent(name):
    data = json.loads((FOLDER / f"{name}.json").read_text())
    loaded = set()
    for path in paths(data):
        for value in [..., None, "text", {"a": 1}, [[1], 2]]:
            if value is ... and isinstance(path[-1], int):
                continue  # A shorter list may be another law.
            damaged = changed(data, path, value)
            try:
                dist.from_dict(damaged)
            except ValueError as error:
                assert str(error).startswith("from_dict, at ")  # noqa: PT017
            else:
                loaded |= {(path[-1], repr(value))} if damaged != data else set()
    # Only what is optional may be missing, and the seed is of no further use.
    optional = {"dtype", "loc", "low", "high"}
    assert {x for x in loaded if x[0] != "seed"} <= {
        (key, value) for key in optional for value in ("None", "Ellipsis")
    }
