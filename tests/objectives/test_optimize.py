"""The optimizer serves any objective, and its safeguards earn their place."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize

import probgraph as pg
from probgraph import distributions as dist
from probgraph.fitting.groups import _Groups
from probgraph.optimize import (
    Bounds,
    Geometry,
    Objective,
    Options,
    Starts,
    Sums,
    Unconstrained,
    maximize,
)


class Rosenbrock(Objective):
    weight, has_hessian = 1.0, False

    def evaluate(self, request):
        assert request.order < 2
        value = optimize.rosen(request.z)
        return Sums(-value, value, -optimize.rosen_der(request.z), None)


@pytest.mark.parametrize("method", ["newton", "lbfgs"])
def test_gradients_alone_are_enough(method):
    objective = Unconstrained(
        Rosenbrock(), Bounds(np.array([-np.inf, 0, 0]), np.array([np.inf, np.inf, 5]))
    )
    with np.errstate(all="ignore"):
        found = maximize(objective, Starts([np.array([-1.2, 0, 0])]), Geometry(), Options(method))
    assert found.status == "optimum"
    assert_allclose(found.z, 1, 1e-6)
    covariance = found.covariance_factor @ found.covariance_factor.T
    assert_allclose(covariance, np.linalg.inv(optimize.rosen_hess(np.ones(3))), 1e-3)


@pytest.mark.parametrize(("family", "most"), [(dist.Weibull, 9), (dist.Cauchy, 49)])
def test_groups_of_a_family_with_one_peak_need_no_starts_of_their_own(family, most, monkeypatch):
    traced, each = [], _Groups._traced
    monkeypatch.setattr(_Groups, "_traced", lambda *x: (traced.append(y) or y for y in each(*x)))
    fits = pg.fit_groups(family, family(2.0, 3.0).sample(2000, seed=0), np.arange(2000) % 40)
    assert (fits.converged.all(), len(traced)) == (True, most)


def test_a_subclass_does_not_inherit_the_claim_of_one_peak():
    class Folded(dist.Normal):
        def _log_prob(self, x):
            return dist.Cauchy(self.loc, self.scale).log_prob(x)

    result = pg.fit(Folded(0.0, 1.0), [0.0, 1.0, 5.0])
    assert not result._joint.data[0].traits.single_peak
