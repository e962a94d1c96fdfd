"""The layered plan against the reference one, and stacked directions against differences."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import probgraph as pg
from probgraph import distributions as dist
from probgraph import graph
from probgraph.compiler import FLOAT, Mapper, Request, layered
from probgraph.compiler.jacobians import NoPlan
from probgraph.compiler.layered import LayeredPlan
from probgraph.compiler.reference import ReferencePlan
from probgraph.compiler.summand import Summand
from probgraph.parameters import lower_cholesky, simplex

ROWS = 40


def mixed(w, laws):
    return dist.MixtureSameFamily(dist.Categorical(probs=simplex.constrain(w)), laws)


def normals(x, w, loc, raw):
    return mixed(w, dist.MultivariateNormalTriL(loc, lower_cholesky.constrain(raw))).log_prob(x)


def students(x, w, df, loc, raw):
    laws = dist.MultivariateStudentT(pg.exp(df), loc, lower_cholesky.constrain(raw))
    return dist.MixtureSameFamily(dist.Categorical(logits=w), laws).log_prob(x)


def diagonal(x, w, loc, scale):
    return mixed(w, dist.MultivariateNormalDiag(loc, pg.exp(scale))).log_prob(x)


def unlike(x, w, a):
    laws = [dist.Normal(a[0], pg.exp(a[1])), dist.StudentT(pg.exp(a[2]), a[3], pg.exp(a[1]))]
    laws += [dist.Gumbel(a[4] * x[:, 1], 2.0), dist.Normal(0.0, 3.0)]
    return dist.Mixture(dist.Categorical(logits=w), laws).log_prob(x[:, 0])


def censored(x, w, shape, scale):
    return mixed(w, dist.Gamma(pg.exp(shape), pg.exp(scale))).log_survival_function(abs(x[:, 0]))


def counts(x, w, rate):
    return mixed(w, dist.Poisson(pg.exp(rate))).log_prob(pg.floor(abs(3 * x[:, 0])))


def experts(x, gate, slopes, scale):
    laws = dist.Normal(x[:, 1:] @ slopes, pg.exp(scale))
    return dist.MixtureSameFamily(dist.Categorical(logits=x[:, 1:] @ gate), laws).log_prob(x[:, 0])


def regression(x, slopes, raw):
    law = dist.MultivariateNormalTriL(np.sin(x) @ slopes, lower_cholesky.constrain(raw))
    return law.log_prob(x)


def by_hand(x, w, loc, root):
    precision, d = root @ np.matrix_transpose(root) + np.eye(3), x[:, None, :] - loc
    squares = (d[..., None, :] @ precision @ d[..., None])[..., 0, 0]
    return pg.reduce_logsumexp(w - squares / 2 + pg.linalg.slogdet(precision)[1] / 2, axis=1)


def factorised(x, loc, root):
    factor = pg.linalg.cholesky(root @ root.T + np.eye(3))
    z = pg.linalg.solve(factor, (x - loc)[..., None])
    return -(z**2).sum(axis=(1, 2))


def moved(x, a, b):
    both = pg.concat([pg.tanh(x * a), x[:, :2], x[:, ::-1] + b], axis=1)
    picked = np.matrix_transpose(both.reshape(-1, 2, 4))[:, [0, 2, 2]]
    return pg.log(pg.exp(picked @ b[:2]).sum(axis=1))


CASES = {
    "full": (normals, [(2,), (3, 3), (3, 6)]),
    "shared covariance": (normals, [(2,), (3, 3), (6,)]),
    "shared mean": (normals, [(2,), (3,), (3, 6)]),
    "student": (students, [(2,), (2,), (2, 3), (2, 6)]),
    "diagonal": (diagonal, [(3,), (4, 3), (4, 3)]),
    "spherical": (diagonal, [(2,), (3, 3), (3, 1)]),
    "unlike": (unlike, [(4,), (5,)]),
    "censored": (censored, [(2,), (3,), ()]),
    "counts": (counts, [(2,), (3,)]),
    "experts": (experts, [(2, 3), (2, 3), (3,)]),
    "regression": (regression, [(3, 3), (6,)]),
    "by hand": (by_hand, [(2,), (2, 3), (2, 3, 3)]),
    "factorised": (factorised, [(3,), (3, 3)]),
    "moved": (moved, [(3,), (3,)]),
}


def problem(function, shapes):
    rng = np.random.default_rng(0)
    with graph.scratch():
        given = [*shapes, (), (None, 3), (None,)]
        *variables, x, weights = (graph.symbol(graph.Spec(FLOAT, shape)) for shape in given)
        summand = Summand(function(x, *variables[:-1]), variables, [x, weights], weighted=True)
    block = [rng.normal(size=(ROWS, 3)), rng.uniform(size=ROWS)]
    return summand, 0.5 * rng.normal(size=summand.size), block


def layered_sums(summand, z, block, order=2):
    plan, mapper = LayeredPlan(summand), Mapper(1)
    blocks = [[x[:15] for x in block], [x[15:] for x in block]]
    return plan.evaluate(Request(z, order), plan.prepare(blocks, mapper), mapper)


def assert_same_sums(found, expected, tolerance=1e-11):
    scale = np.sqrt(abs(expected.hessian.diagonal()))
    scale[scale == 0] = 1
    assert_allclose(found[:2], expected[:2], rtol=tolerance)
    assert_allclose(found.gradient / scale, expected.gradient / scale, rtol=0, atol=tolerance)
    units = np.outer(scale, scale)
    assert_allclose(found.hessian / units, expected.hessian / units, rtol=0, atol=tolerance)


@pytest.fixture(autouse=True)
def quiet():
    with np.errstate(all="ignore"):
        yield


@pytest.mark.parametrize("name", CASES)
def test_both_plans_agree_with_differences(name):
    summand, z, block = problem(*CASES[name])
    reference = ReferencePlan(summand)
    expected = reference.evaluate(Request(z, 2), block)
    assert_same_sums(layered_sums(summand, z, block), expected)

    step = 1e-6 * np.random.default_rng(1).normal(size=len(z))
    ahead, behind = (reference.evaluate(Request(x, 1), block) for x in (z + step, z - step))
    change = (ahead.gradient - behind.gradient) / 2
    assert_allclose(expected.hessian @ step, change, rtol=0, atol=1e-7 * abs(change).max())
    assert_allclose(block[1] @ reference.row_gradients(z, block), expected.gradient, atol=1e-11)


@pytest.mark.parametrize(("offset", "unit"), [(1e8, 1.0), (1.0, 1e-8), (0.0, 1e60), (0.0, 1e-60)])
def test_offsets_and_units_cost_no_accuracy(offset, unit):
    def shifted(x, w, loc, raw):
        factor = unit * lower_cholesky.constrain(raw)
        return mixed(w, dist.MultivariateNormalTriL(loc, factor)).log_prob(x)

    summand, z, (x, weights) = problem(shifted, CASES["full"][1])
    z[2:11] = offset + unit * z[2:11]
    block = [offset + unit * x, weights]
    expected = ReferencePlan(summand).evaluate(Request(z, 2), block)
    assert_same_sums(layered_sums(summand, z, block), expected)


def test_a_sparse_inner_hessian_is_the_same(monkeypatch):
    monkeypatch.setattr(layered, "_LARGEST_DENSE", 0)
    monkeypatch.setattr(layered, "_SPARSE_SHARE", np.inf)
    summand, z, block = problem(*CASES["full"])
    expected = ReferencePlan(summand).evaluate(Request(z, 2), block)
    assert_same_sums(layered_sums(summand, z, block), expected)


def test_invalid_parameters_are_left_to_the_reference():
    summand, z, block = problem(lambda x, s: dist.Normal(0.0, s).log_prob(x).sum(-1), [(3,)])
    assert layered_sums(summand, abs(z), block, order=0) is not None
    assert layered_sums(summand, -abs(z), block, order=0) is None


def test_a_second_derivative_that_underflows_is_left_to_the_reference():
    summand, z, block = problem(lambda x, a: pg.log(pg.exp(a * x + 400).sum(-1)), [(3,)])
    assert layered_sums(summand, z, block) is None


def test_terms_that_cancel_are_left_to_the_reference():
    summand, z, block = problem(*CASES["diagonal"])
    block[0][0] = 1e7
    assert layered_sums(summand, z, block) is None


def test_rows_outside_the_support_are_not_admitted():
    summand, _, block = problem(lambda x, a: dist.Gamma(a, 1.0).log_prob(x).sum(-1), [(3,)])
    plan = LayeredPlan(summand)
    assert plan.prepare([block], Mapper(1)) is None
    assert (plan.admits(block) == (block[0] > 0).all(axis=1)).all()


@pytest.mark.parametrize(
    "function",
    [lambda x, a: (x * a).max(-1), lambda x, a: (x * a - (x * a).sum(0)).sum(-1)],
    ids=["a slope through a maximum", "a sum over rows"],
)
def test_other_ops_are_refused(function):
    with pytest.raises(NoPlan):
        LayeredPlan(problem(function, [(3,)])[0])
