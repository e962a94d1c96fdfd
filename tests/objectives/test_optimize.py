"""The optimizer serves any objective, and its safeguards earn their place."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize

import probgraph as pg
from probgraph import distributions as dist
from probgraph.fitting.groups import Groups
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
    weight = 1.0

    def evaluate(self, request):
        z, along = request.z, np.eye(3) if request.directions is None else request.directions
        value = optimize.rosen(z)
        return Sums(-value, value, -optimize.rosen_der(z), -optimize.rosen_hess(z) @ along)


@pytest.mark.parametrize("method", ["newton", "lbfgs"])
def test_a_curved_valley_within_bounds(method):
    objective = Unconstrained(
        Rosenbrock(), Bounds(np.array([-np.inf, 0, 0]), np.array([np.inf, np.inf, 5]))
    )
    with np.errstate(all="ignore"):
        found = maximize(objective, Starts([np.array([-1.2, 0, 0])]), Geometry(), Options(method))
    assert found.status == "optimum"
    assert_allclose(found.z, 1, 1e-6)
    covariance = found.covariance_factor @ found.covariance_factor.T
    assert_allclose(covariance, np.linalg.inv(optimize.rosen_hess(np.ones(3))), 1e-3)


class Counts(Objective):
    """Poisson counts in their rate. With a total of zero, its logarithm runs along an asymptote."""

    weight = 100.0

    def __init__(self, total):
        self.total, self.calls = total, 0

    def evaluate(self, request):
        (rate,), self.calls = request.z, self.calls + 1
        value = self.total * np.log(rate) - self.weight * rate
        gradient, hessian = self.total / rate - self.weight, -self.total / rate**2
        return Sums(value, abs(value), np.array([gradient]), np.array([[hessian]]))

    def maximum(self, start, is_preliminary):
        objective = Unconstrained(self, Bounds(np.zeros(1), np.full(1, np.inf)))
        with np.errstate(all="ignore"):
            options = Options(is_preliminary=is_preliminary)
            return maximize(objective, Starts([np.log([start])]), Geometry(), options)


@pytest.mark.parametrize("start", [3.0, 99.0, 140.0, 5000.0])
def test_a_preliminary_search_ends_sooner_and_well_within_a_standard_error(start):
    early, whole = Counts(10_000), Counts(10_000)
    assert_allclose(early.maximum(start, is_preliminary=True).z, 100, atol=0.05)
    assert_allclose(whole.maximum(start, is_preliminary=False).z, 100, rtol=1e-9)
    assert early.calls < whole.calls


def test_a_preliminary_search_does_not_end_on_an_asymptote():
    early, whole = (Counts(0).maximum(0.01, is_preliminary) for is_preliminary in (True, False))
    assert early.status == whole.status != "optimum"


@pytest.mark.parametrize(("family", "most"), [(dist.Weibull, 9), (dist.Cauchy, 49)])
def test_groups_of_a_family_with_one_peak_need_no_starts_of_their_own(family, most, monkeypatch):
    traced, each = [], Groups._traced
    monkeypatch.setattr(Groups, "_traced", lambda *x: (traced.append(y) or y for y in each(*x)))
    fits = pg.fit_groups(family, family(2.0, 3.0).sample(2000, seed=0), np.arange(2000) % 40)
    assert (fits.converged.all(), len(traced)) == (True, most)


def test_a_subclass_does_not_inherit_the_claim_of_one_peak():
    class Folded(dist.Normal):
        def _log_prob(self, x):
            return dist.Cauchy(self.loc, self.scale).log_prob(x)

    result = pg.fit(Folded(0.0, 1.0), [0.0, 1.0, 5.0])
    assert not result._joint.data[0].traits.single_peak


class HillBesideASlope(Objective):
    """A hill of height about -2.4 near log z = -1.5, and a rise without end from 0 at log z = 0."""

    weight = 1.0

    def evaluate(self, request):
        (z,), bump = request.z, np.exp(-8 * (np.log(request.z[0]) + 1.5) ** 2)
        value = 3 * np.log(z) + 2 * bump
        slope = (3 - 32 * (np.log(z) + 1.5) * bump) / z
        bend = (-3 - 32 * bump + 512 * (np.log(z) + 1.5) ** 2 * bump) / z**2 - slope / z
        return Sums(value, abs(value), np.array([slope]), np.array([[bend]]))


def test_a_restart_does_not_win_from_below_the_start():
    geometry, start = Geometry(), np.zeros(1)
    geometry.is_multimodal = True
    objective = Unconstrained(HillBesideASlope(), Bounds(np.zeros(1), np.full(1, np.inf)))
    with np.errstate(all="ignore"):
        found = maximize(objective, Starts([start], origin=start), geometry, Options())
        assert found.value >= objective.value(start)
    assert found.status == "no_maximum"


class SpikeBesideAHill(Objective):
    """A narrow peak of height 1.5 at z = 0, which a smoothing erases, and a hill of 0 at z = 3."""

    weight = 100.0

    def evaluate(self, request):
        (z,), width = request.z, 1e-3 + request.smoothing
        spike = 6e-3 / width * np.exp(-0.5 * (z / width) ** 2)
        slope = 3 - z - spike * z / width**2
        curvature = spike * ((z / width) ** 2 - 1) / width**2 - 1
        return Sums(spike - (z - 3) ** 2 / 2, 1.0, np.array([slope]), np.array([[curvature]]))


def test_a_smoothed_path_does_not_lead_below_the_start():
    geometry, line = Geometry(), Bounds(np.full(1, -np.inf), np.full(1, np.inf))
    geometry.has_kinks = True
    objective = Unconstrained(SpikeBesideAHill(), line)
    with np.errstate(all="ignore"):
        found = maximize(objective, Starts([np.zeros(1)]), geometry, Options())
    assert found.converged
    assert_allclose(found.value, 1.5, 1e-5)
