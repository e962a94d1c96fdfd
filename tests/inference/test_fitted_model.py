"""What follows a fit sees the model as it was fitted, and as a plain law."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose

import probgraph as pg
from probgraph import distributions as dist

X = np.linspace(1, 5, 40)
Y = 2 * X + np.random.default_rng(0).normal(0, 0.5, len(X))
INIT = {"b": 1.0, "s": pg.Parameter(1.0, low=0)}


def fit(model):
    return pg.fit(model, Y, covariates={"x": X}, init=INIT)


def assert_is_regression_on(result, shape):
    """The result is that of a normal regression through the origin on `shape(x)`."""
    b = shape(X) @ Y / np.sum(shape(X) ** 2)
    assert_allclose(result.distribution.mean(), b * shape(X), rtol=1e-7)
    new = np.linspace(2, 7, len(X))
    assert_allclose(result.predict(x=new).mean(), b * shape(new), rtol=1e-7)
    plain = pg.fit(lambda b, s, z: dist.Normal(b * z, s), Y, covariates={"z": shape(X)}, init=INIT)
    found, right = (each.goodness_of_fit(19) for each in (result, plain))
    assert found.statistics == pytest.approx(right.statistics)
    assert found.p_values == pytest.approx(right.p_values)


def test_models_made_in_a_loop_keep_their_own_value_of_its_variable():
    results = [fit(lambda b, s, x: dist.Normal(b * x**k, s)) for k in (1, 2, 3)]  # noqa: B023
    assert_is_regression_on(results[0], lambda x: x)
    assert_is_regression_on(results[1], np.square)


def test_a_closed_over_array_may_change_after_the_fit():
    terms = np.array([1.0, 0.5])
    result = fit(lambda b, s, x: dist.Normal(pg.reduce_sum(b * terms) * x + b * terms[1], s))
    terms[:] = 25, -3
    assert_is_regression_on(result, lambda x: 1.5 * x + 0.5)


def test_a_model_that_must_be_called_again_is_refused_if_it_has_changed():
    knots = np.array([0.0, 9.0])
    result = fit(lambda b, s, x: dist.Normal(b * np.interp(np.asarray(x), [0, 9], knots), s))
    knots[1] = 100
    assert_allclose(result.distribution.mean(), X * (X @ Y) / (X @ X), rtol=1e-7)
    with pytest.raises(ValueError, match="something that the model reads has"):
        result.predict(x=3.0)


# Each gives its argument back, through nodes that only a graph has.
THROUGH_A_GRAPH = {
    "constant": lambda b: b * pg.constant(1.0),
    "cond": lambda b: pg.cond(b > -100, lambda: b, lambda: 2 * b),
    "scan": lambda b: pg.scan(lambda total, share: total + share * b, np.full(4, 0.25), 0.0)[-1],
}


def assert_is_plain(result):
    assert isinstance(result.distribution.cdf(1.0), np.ndarray | float)
    assert not any(isinstance(x, pg.Tensor) for x in result.distribution.parameters.values())
    plt.close(result.plot())


@pytest.mark.parametrize("same", THROUGH_A_GRAPH.values(), ids=THROUGH_A_GRAPH)
def test_a_model_with_graph_ops_gives_a_plain_law(same):
    result = fit(lambda b, s, x: dist.Normal(same(b) * x, s))
    assert_is_plain(result)
    assert_is_regression_on(result, lambda x: x)


@pytest.mark.parametrize("same", THROUGH_A_GRAPH.values(), ids=THROUGH_A_GRAPH)
def test_a_mixture_with_graph_ops_gives_a_plain_law(same):
    rng = np.random.default_rng(0)
    y = np.append(rng.normal(-2, 1, 60), rng.normal(3, 1, 40))

    def fitted(same):
        def model(logit, left, right):
            laws = [dist.Normal(same(left), same(pg.constant(1.0))), dist.Normal(right, 1.0)]
            return dist.Mixture(dist.Categorical(logits=pg.stack([same(logit), 0.0])), laws)

        return pg.fit(model, y, init={"logit": 0.0, "left": -1.0, "right": 1.0})

    result, plain = fitted(same), fitted(lambda b: b)
    assert_is_plain(result)
    assert_allclose(result.distribution.log_prob(y).sum(), plain.log_likelihood, rtol=1e-10)
