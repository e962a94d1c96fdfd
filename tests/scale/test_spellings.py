"""However a linear predictor is written, it has a specialised plan that equals the reference."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import probgraph as pg
from probgraph import distributions as dist
from probgraph.compiler import BLOCK_ROWS
from probgraph.compiler.assembly import dense
from probgraph.special.densities import log_poisson_mass
from tests.scale.models import assert_same_fit
from tests.scale.test_specialised import assert_same_sums, sums_at, term_for

ROWS = 120

COEFFICIENTS = [
    lambda b, s: b,
    lambda b, s: 2 * b,
    lambda b, s: -b / np.arange(1.0, b.shape[0] + 1),
    lambda b, s: s * b,
    lambda b, s: np.sinh(b) / np.exp(s),
    lambda b, s: b[::-1],
    lambda b, s: b - b.mean(),
    lambda b, s: np.cumsum(b) / 3,
    lambda b, s: pg.nn.softmax(b),
    lambda b, s: np.concatenate([[0.0], b[1:]]),
    lambda b, s: np.concatenate([b[1:], -b[1:].sum(keepdims=True)]),
    lambda b, s: b[np.arange(b.shape[0]) // 2],
    lambda b, s: np.tri(b.shape[0]) @ b,
    lambda b, s: np.where(np.arange(b.shape[0]) % 2 == 0, b, s),
]
DESIGNS = [
    lambda X: X,
    lambda X: (X - 0.5) / np.linspace(1, 2, X.shape[1]),
    lambda X: np.tanh(X)[:, ::-1],
    lambda X: np.greater(X, 1 / X.shape[1]),
    lambda X: X @ np.tri(X.shape[1]) / 4,
]
PRODUCTS = [
    lambda X, b: X @ b,
    lambda X, b: b @ X.T,
    lambda X, b: (X @ b[:, None])[:, 0],
    lambda X, b: (X * b).sum(-1),
    lambda X, b: np.sum(-b[None, :] * X / 2, axis=1),
    lambda X, b: np.einsum("ij,j->i", X, b),
    lambda X, b: sum(b[j] * X[:, j] for j in range(X.shape[1])),
    lambda X, b: sum((-1) ** j * (X[:, j] * b[j] - b[0] / 9) for j in range(X.shape[1])),
    lambda X, b: X[:, :2] @ b[:2] + X[:, 0] * (X[:, 2:] @ b[2:]),
    lambda X, b: sum(np.where(X[:, j] > 0, b[j], -b[j] * X[:, 0]) for j in range(X.shape[1])),
]
EFFECTS = [
    lambda e, g, h: 0.0,
    lambda e, g, h: e[g],
    lambda e, g, h: e[g] - e[h],
    lambda e, g, h: e[-1 - g],
    lambda e, g, h: e[g] - e.mean(),
    lambda e, g, h: e[np.arange(e.shape[0]) // 2][g],
    lambda e, g, h: np.outer(e, e)[g, h],
    lambda e, g, h: np.stack([e, e[::-1]], axis=1)[g] @ np.array([1.0, -0.5]),
    lambda e, g, h: np.stack([e, 2 * e])[1, g],
]
LAWS = [
    lambda eta: dist.Poisson(np.exp(eta)),
    lambda eta: dist.Bernoulli(logits=eta),
    lambda eta: dist.Normal(eta, np.exp(eta / 5)),
    lambda eta: dist.Weibull(1.5, np.exp(eta)),
]


def random_model(rng):
    """The keywords of a fit, in which each choice of spelling is made at random."""
    parts = (COEFFICIENTS, COEFFICIENTS, DESIGNS, PRODUCTS, EFFECTS, LAWS)
    coefficient, table, design, product, effect, law = (x[rng.integers(len(x))] for x in parts)
    width, levels = rng.choice([3, 6, 20, 70], 2)
    columns = {"X": rng.normal(size=(ROWS, width)) / width}
    columns |= {name: rng.integers(levels, size=ROWS) for name in "gh"}
    closed = {name: x for name, x in columns.items() if rng.random() < 0.2}

    def model(b, e, s, **given):
        X, g, h = ({**closed, **given}[name] for name in "Xgh")
        return law(product(design(X), coefficient(b, s)) + effect(table(e, s), g, h))

    init = {"b": rng.normal(0, 0.1, width), "e": rng.normal(0, 0.3, levels), "s": 0.4}
    covariates = {name: x for name, x in columns.items() if name not in closed}
    data = model(**init, **covariates).sample(seed=rng)
    weights = rng.integers(0, 3, ROWS) if rng.random() < 0.3 else None
    return {
        "model": model,
        "data": data,
        "init": init,
        "covariates": covariates,
        "weights": weights,
    }


@pytest.mark.parametrize("seed", range(60))
def test_random_spellings_agree_with_the_reference_plan(seed, by_reference, reference_calls):
    term = term_for(**random_model(np.random.default_rng(seed)))
    is_weighted = term.observations.weights is not None
    assert all(x.plans("exact", is_weighted).specialised for x in term.separated.row_functions)
    z = term.space.origin
    value, slope, whole = (sums_at(term, z, order) for order in range(3))
    assert not reference_calls
    with by_reference():
        expected = sums_at(term, z)
    assert_allclose([value.value, slope.value, whole.value], expected.value, rtol=1e-12)
    assert_allclose([slope.gradient, whole.gradient], [expected.gradient] * 2, 1e-10, 1e-10)
    assert_allclose(dense(whole.hessian), expected.hessian, 1e-10, 1e-10)
    law = term.model.distribution(term.space.start, term.observations.covariates or None)
    rows = law.log_prob(term.observations.lower)
    assert_allclose(whole.value, rows @ term.observations.frequencies, rtol=1e-12)


@pytest.mark.parametrize("mean", [lambda b: np.cumprod(b)[-1], lambda b: np.sum(b * b)])
def test_an_op_that_takes_a_derived_parameter_and_its_logarithm(mean, monkeypatch, by_reference):
    """It has a slope in only one of them, so its Hessian in the two is not symmetric."""
    monkeypatch.setattr(log_poisson_mass, "expansion_rule", None)
    b = np.linspace(0.9, 1.2, 11)
    term = term_for(lambda b: dist.Poisson(mean(b)), np.arange(9.0), {"b": b})
    specialised = sums_at(term, b)
    assert term.row_functions[0].plans("exact", False).specialised.stages.chain_rule
    with by_reference():
        assert_same_sums(specialised, sums_at(term, b))


RNG = np.random.default_rng(0)
X = RNG.normal(size=(BLOCK_ROWS + 50, 20))
Y = RNG.poisson(np.exp(X @ np.linspace(-0.2, 0.2, 20)))
ZEROS = {"b": np.zeros(20)}


def counts(b, X):
    return dist.Poisson(np.exp(X @ b))


@pytest.mark.parametrize(
    "table",
    [
        lambda e, level: np.concatenate([level[None], np.sinh(e)]),
        lambda e, level: level + np.concatenate([[0.0], e]),
        lambda e, level: level + np.concatenate([e, -e.sum(keepdims=True)]) / 2,
    ],
)
def test_a_table_of_many_levels_gives_each_groups_mean(table):
    def model(e, level, group):
        return dist.Normal(table(e, level)[group], 1.0)

    y, init = X[:3000, 0], {"e": np.zeros(299), "level": 0.0}
    fit = pg.fit(model, y, init=init, covariates={"group": np.arange(3000) % 300})
    means = fit.derive(lambda params: table(**params))
    assert_allclose(means.estimate, y.reshape(10, 300).mean(0), atol=1e-6)
    assert_allclose(means.stderr, 10**-0.5, rtol=1e-4)


def test_named_columns_and_closed_over_arrays_give_the_same_fit(reference_calls):
    expected = pg.fit(counts, Y, init=ZEROS, covariates={"X": X})
    frame = pd.DataFrame(X).add_prefix("x")

    def named(b, X):
        return dist.Poisson(np.exp(sum(b[j] * X[name] for j, name in enumerate(frame))))

    for fit in [
        pg.fit(named, Y, init=ZEROS, covariates={"X": frame}),
        pg.fit(lambda b: counts(b, X), Y, init=ZEROS),
        pg.maximize(lambda b: counts(b, X).log_prob(Y), ZEROS),
        pg.maximize(lambda b: counts(b, X).log_prob(Y).sum(), ZEROS),
    ]:
        assert_same_fit(fit, expected)
    assert not reference_calls


def test_a_closed_over_array_that_changes_is_read_again():
    design = X[:200, :3].copy()

    def fit():
        return pg.fit(lambda b: counts(b, design), Y[:200], init={"b": np.zeros(3)}).params["b"]

    before = fit()
    design *= 2
    assert_allclose(fit(), before / 2, rtol=1e-7)


def test_an_array_as_long_as_the_data_need_not_be_rows():
    points = X[:40, 0]

    def kernel_density(width):
        even = dist.Categorical(logits=np.zeros(40))
        return dist.MixtureSameFamily(even, dist.Normal(points, width))

    fit = pg.fit(kernel_density, X[:40, 1], init={"width": pg.Parameter(0.5, low=0)})
    expected = kernel_density(fit.params["width"]).log_prob(X[:40, 1]).sum()
    assert_allclose(fit.log_likelihood, expected, rtol=1e-12)


def test_weights_on_the_rows_of_a_bare_function(by_reference):
    (term,) = pg.maximize(lambda b: counts(b, X).log_prob(Y), ZEROS)._joint.terms
    term, z = term.reweighted(np.arange(len(Y)) % 3 / 2), np.full(20, 0.01)
    specialised = sums_at(term, z)
    with by_reference():
        assert_same_sums(specialised, sums_at(term, z))


@pytest.mark.parametrize("coefficient", [COEFFICIENTS[1], COEFFICIENTS[4], COEFFICIENTS[7]])
def test_groups_with_derived_coefficients_are_fitted_together(coefficient, reference_calls):
    def model(b, X):
        return counts(coefficient(b, 0.0), X / 2)

    design, init, labels = X[:900, :6], {"b": np.zeros(6)}, np.arange(900) // 300
    fits = pg.fit_groups(model, Y[:900], labels, init=init, covariates={"X": design})
    alone = pg.fit(model, Y[300:600], init=init, covariates={"X": design[300:600]})
    assert_allclose(fits.params["b"][1], alone.params["b"], atol=1e-7)
    assert_allclose(fits.stderr["b"][1], alone.stderr["b"], rtol=1e-3)


@pytest.mark.parametrize(
    ("predictor", "reason"),
    [
        (lambda b, X: X @ b, None),
        (lambda b, X: np.tanh(X * b).sum(1), None),
        (lambda b, X: X @ b - np.mean(X @ b), "model: `reduce_sum` may combine several rows"),
        (lambda b, X: X @ b + np.cumsum(X @ b) / 999, "model: `cumsum` may combine several rows"),
        (lambda b, X: np.cumprod(X * b, axis=1).sum(1), "`cumprod`"),
        (lambda b, X: np.prod(1 + np.tanh(X * b), axis=1), "`reduce_prod`"),
    ],
)
@pytest.mark.filterwarnings("ignore::probgraph.ConvergenceWarning")
def test_a_slow_fit_names_the_operation_at_fault(predictor, reason):
    def model(b, X):
        return dist.Poisson(np.exp(predictor(b, X)))

    result = pg.fit(model, Y[:200], init=ZEROS, covariates={"X": X[:200]}, max_iterations=1)
    assert reason in result.slow_because if reason else result.slow_because is None
