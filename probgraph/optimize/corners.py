"""Maxima on edges and at kinks, by an interior-point method.

The smoothed objective has a barrier on each edge and its kinks rounded. Its stationarity is
the Karush-Kuhn-Tucker condition, with the barriers' slopes as multipliers and the rounded slopes as
subgradients. As the smoothing vanishes, its information grows without end across the active
surfaces, and along them tends to that of the Lagrangian.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from probgraph.graph import Array
from probgraph.graph.floats import EPSILON
from probgraph.optimize.diagnostics import Diagnostics
from probgraph.optimize.information import Information, factored, information_at
from probgraph.optimize.newton import STATIONARY, Run, newton
from probgraph.optimize.objective import Point, Unconstrained
from probgraph.optimize.optimum import Optimum, Reason, Status
from probgraph.optimize.probes import Surroundings, rest_of

# The smoothing falls by this factor in each stage. It takes a few stages to tell a corner, and the
# most take it from a term's size in large units to the rounding error of one in small units.
_SHRINKAGE, _FEWEST_STAGES, _MOST_STAGES = 10, 3, 24
# The first smoothing changes each term by a share between these, and lies within so many decades.
_FIRST_CHANGE, _DECADES = (1e-3, 0.3), 30
# The last may change the value by this share of a unit, and this multiple of the rounding error.
_LAST_CHANGE, _NOISE_MULTIPLE = 1e-6, 1e3
# Errors come from the first stage that gains less than this share of a unit. Later ones are too
# near the edges for their curvature to be known well.
_SETTLED_GAIN = 1e-4
# From within a few per cent, so many of Newton's steps give a multiplier to rounding.
_CENTRING_STEPS = 4
# A stage has run into a pole if one ulp is this many standard errors, and so many times as much as
# it was at the start.
_POLE_RESOLUTION, _POLE_SHARPENING = 1e-2, 1e4
# A coordinate is on a surface if the smoothing changes its information by this share.
_SHARPENED = 0.1
# It is on a kink, and not just near some, if the last stage has this many times the exact one.
_SHARPER_AT_A_KINK = 3
# Newton's method crawls along a barrier that is light beside what is left to gain. The first stage
# is begun up to so many times, for so many steps, while a heavier one is called for.
_MOST_ENTRIES, _ENTRY_STEPS = 10, 30
# One that changes each term by this much is not made heavier, since it would distort the model.
_HEAVY_ENOUGH = 0.005
# In two stages, a variance changes a hundredfold if it is due to the smoothing, and else hardly.
_DUE_TO_SMOOTHING = 10
# An edge is active if its barrier gives this share of the information in some direction.
_ACTIVE_SHARE = 1e-2
# The curvature beside a kink is not the information if the scores vary this many times as much.
_SCORES_OVER_CURVATURE = 25
# A kink is a cusp if the squared scores are this many times as large at it as nearby.
_STEEPER_AT_A_CUSP = 2
# Between corners, the curvature is not the information if a heavy smoothing and the scores both
# give this many times as much.
_IN_THE_CORNERS = 1.5
# Correlations that inflate a variance this many times show terms that cancel in the information.
_CANCELLING = 1e3


class Stage(NamedTuple):
    """A smoothed objective, the run to its maximum, and the exact value there."""

    objective: Unconstrained
    run: Run
    value: float
    is_pole: bool  # Whether the objective outgrew the barrier, until rounding stopped the run.

    @property
    def is_close(self) -> bool:
        """Whether the smoothing has next to no effect."""
        allowed = _LAST_CHANGE * self.objective.unit + _NOISE_MULTIPLE * self.run.point.noise
        return bool(abs(self.run.point.value - self.value) <= allowed)

    def centred(self) -> "Stage":
        """Nearer its maximum than its value can show, since the multipliers must be accurate."""
        point, information = self.run.point, self.run.information
        least = point.value - _SETTLED_GAIN * self.objective.unit
        for _ in range(_CENTRING_STEPS):
            point = self.objective.at(point.u + information.solve(point.gradient))
            if not (point.is_finite and point.value >= least - point.noise):
                return self
            information = information_at(self.objective, point)
        return self._replace(run=self.run._replace(point=point, information=information))

    def variances(self) -> Array:
        return _variances(self.objective, self.run.point.u, self.run.information.factor)


def central_path(objective: Unconstrained, u: Array, limit: int, share: float = 1) -> list[Stage]:
    """Follow the smoothed maximum from a `share` of the usual smoothing, until a stage fails."""
    stages: list[Stage] = []
    u, smoothing = _entry(objective, u, share)
    starts, sharpness = [u], objective.at(u).resolution
    while smoothing and len(stages) < _MOST_STAGES:
        smoothed = replace(objective, variant="smoothed", smoothing=smoothing)
        if not (point := smoothed.at(max(starts, key=smoothed.value))).is_finite:
            break
        run = newton(smoothed, point, limit)
        is_pole = run.point.resolution > max(_POLE_RESOLUTION, _POLE_SHARPENING * sharpness)
        stages.append(Stage(smoothed, run, objective.value(run.point.u), is_pole))
        if is_pole or (len(stages) > 1 and not run.is_stationary):
            break
        if len(stages) >= _FEWEST_STAGES:
            change = np.ptp([run.point.value, stages[-1].value, stages[-2].value])
            if change < STATIONARY * objective.unit + point.noise:
                # A last stage that has lost a little was led by rounding alone.
                has_lost = len(stages) > _FEWEST_STAGES and stages[-1].value < stages[-2].value
                return stages[:-1] if has_lost else stages
        # The path is straight in the smoothing, to first order.
        starts = [run.point.u, run.point.u + (run.point.u - u) / _SHRINKAGE]
        u, smoothing = run.point.u, smoothing / _SHRINKAGE
    return stages


def _entry(objective: Unconstrained, u: Array, share: float) -> tuple[Array, float]:
    """A point and a smoothing from which the path is easily reached; 0 if there is no path."""
    smoothing = share * _first_smoothing(objective, u)
    for _ in range(_MOST_ENTRIES if smoothing else 0):
        smoothed = replace(objective, variant="smoothed", smoothing=smoothing)
        if not (point := smoothed.at(u)).is_finite:
            break
        before, run = objective.value(u), newton(smoothed, point, _ENTRY_STEPS)
        value = objective.value(u := run.point.u)
        room = min(value - before, _HEAVY_ENOUGH * objective.weight)
        if run.is_stationary or not room > abs(value - run.point.value):
            break
        smoothing *= _SHRINKAGE
    return u, smoothing


def reached(stages: list[Stage]) -> list[Stage]:
    """The stages that converged, if they lead to a maximum of the exact objective."""
    kept = stages if not stages or stages[-1].run.is_stationary else stages[:-1]
    is_reached = len(kept) >= _FEWEST_STAGES and kept[-1].is_close and not stages[-1].is_pole
    return kept if is_reached else []


def _first_smoothing(objective: Unconstrained, u: Array) -> float:
    """A smoothing that changes each term by about a tenth, in whatever units; or else 0."""
    value, (least, most) = objective.value(u), np.multiply(_FIRST_CHANGE, objective.weight)

    def change_by(smoothing: float) -> float:
        return abs(replace(objective, variant="smoothed", smoothing=smoothing).value(u) - value)

    for smoothing in 10.0 ** -np.arange(_DECADES):
        if (change := change_by(smoothing)) <= most:
            break
    while change < least and smoothing < 10.0**_DECADES:
        change = change_by(smoothing := _SHRINKAGE * smoothing)
    return smoothing if 0 < change < np.inf else 0.0


def constrained(diagnostics: Diagnostics, u: Array, limit: int, share: float = 1) -> Optimum | None:
    """The end of the central path from `u`, and what kind of point it is; None if it is lost."""
    stages = central_path(diagnostics.objective, u, limit, share)
    if not (kept := reached(stages)):
        return _pole(diagnostics, stages[-1]) if stages else None
    point = diagnostics.objective.at(kept[-1].run.point.u)
    if not point.is_finite or diagnostics.is_unresolved(point):
        return None
    return _PathEnd(diagnostics, point, kept).optimum()


def _pole(diagnostics: Diagnostics, last: Stage) -> Optimum | None:
    """No maximum, if the path ended where the objective has no bound."""
    if not (last.is_pole and np.isfinite(last.value)):
        return None
    point = last.run.point
    z, first, _ = last.objective.bounds.expand(point.u)
    ulps = EPSILON * np.abs(z) * np.sqrt(np.abs(point.information.diagonal())) / first
    involved = ulps > _POLE_RESOLUTION * np.nanmax(ulps)
    return diagnostics.unverified(point._replace(value=last.value), "no_maximum", "pole", involved)


class _PathEnd:
    """Finds which surfaces are active at the end of a path, and the covariance that they leave."""

    def __init__(self, diagnostics: Diagnostics, point: Point, stages: list[Stage]) -> None:
        self._diagnostics, self._objective, self._point = diagnostics, diagnostics.objective, point
        gains = np.abs(np.diff([each.value for each in stages]))
        settled = np.flatnonzero(gains >= _SETTLED_GAIN * self._objective.unit).max(initial=0) + 2
        self._before, self._stage = (each.centred() for each in stages[: settled + 1][-3::2])
        self._barrier = replace(self._stage.objective, variant="barrier")
        self._first, self._last = stages[0].run.point, stages[-1].run.point.information
        self._exact = self._objective.at(self._stage.run.point.u).information
        added = (self._stage.run.point.information - self._exact).diagonal()
        self._sharp = np.abs(added) > _SHARPENED * np.abs(self._exact.diagonal())

    def optimum(self) -> Optimum | None:
        diagnostics, point, sharp = self._diagnostics, self._point, self._sharp
        if not (rest := rest_of(self._objective, point.u, sharp)):
            return None
        held, recession = np.zeros(len(sharp), bool), np.zeros(len(sharp))
        held[~sharp] = rest[1].unidentified
        if not held.any():
            return self._on_surfaces(held)
        # Besides, some coordinates are on their own bounds, at a limit, or not identified.
        recession[~sharp] = 0 if rest[1].recession is None else rest[1].recession
        around = Surroundings(held, recession if recession.any() else None)
        found = diagnostics.stationary(self._stage.run._replace(point=point), around)
        if not (found.converged and sharp.any()):
            return found
        if not (own := self._on_surfaces(held)).converged:
            return own
        return replace(found, covariance_factor=own.covariance_factor, singular=own.singular)

    def _on_surfaces(self, held: Array) -> Optimum:
        diagnostics, point, stage, sharp = self._diagnostics, self._point, self._stage, self._sharp
        walled = self._barrier.at(stage.run.point.u).information
        factor = np.where(held[:, None], 0, stage.run.information.factor)
        on_edge = np.linalg.norm(factor.T @ (walled - self._exact) @ factor) > _ACTIVE_SHARE
        rounding = (stage.run.point.information - walled).diagonal()
        kinked = sharp & (np.abs(rounding) > _ACTIVE_SHARE * np.abs(walled.diagonal()))
        kinked &= self._last.diagonal() > _SHARPER_AT_A_KINK * point.information.diagonal()
        ridge = (stage.variances() > _DUE_TO_SMOOTHING * self._before.variances()) & ~held
        if not (kinked.any() or ridge.any()) and (between := self._between_kinks() & ~held).any():
            covariance = self._at_kink(between, held, bool(on_edge))
        elif not kinked.any():
            covariance = None if ridge.any() else self._curved(stage.run.point.u, held)
        elif self._objective.objective.has_terms:
            covariance = self._at_kink(kinked, held, bool(on_edge))
        else:
            status: Status = "boundary" if on_edge else "optimum"
            return replace(diagnostics.boundary(point, sharp | held, "corner"), status=status)
        if covariance is None:
            involved = ridge if ridge.any() and not kinked.any() else sharp | ridge | held
            return diagnostics.unverified(point, "not_identified", "ridge", involved)
        pinned = held | self._pinned(held) if on_edge else held
        optimum = diagnostics.regular(point, np.where(pinned[:, None], 0, covariance))
        optimum = replace(optimum, singular=pinned if pinned.any() else None)
        if on_edge:
            reason: Reason = "barrier" if diagnostics.geometry.has_moving_edges else "domain"
            return replace(optimum, status="boundary", reason=reason, involved=sharp | pinned)
        return replace(optimum, reason="corner", involved=kinked) if kinked.any() else optimum

    def _between_kinks(self) -> Array:
        """The coordinates whose information lies largely in a density's corners at other rows."""
        objective, least = self._objective, _IN_THE_CORNERS * self._exact.diagonal()
        found: Array = self._first.information.diagonal() > least
        if found.any() and self._diagnostics.geometry.has_kinks and objective.objective.has_terms:
            scores = replace(objective, variant="outer_product").at(self._point.u)
            found &= scores.information.diagonal() > least
            return found
        return np.zeros_like(found)

    def _pinned(self, held: Array) -> Array:
        """The coordinates that the edges alone decide, whose variance vanishes with the barrier."""

        def variances(stage: Stage) -> Array:
            barrier, u = replace(stage.objective, variant="barrier"), stage.run.point.u
            return _variances(barrier, u, _factor(barrier, u, held).factor)

        return variances(self._before) > _DUE_TO_SMOOTHING * variances(self._stage)

    def _curved(self, u: Array, held: Array) -> Array | None:
        """The covariance factor from the curvature at `u`, if that is a maximum's."""
        information = _factor(self._barrier, u, held)
        return information.factor if information.is_definite else None

    def _at_kink(self, kinked: Array, held: Array, on_edge: bool) -> Array | None:
        """The mean of the covariances on the two sides or, if a density has the kink, the scores'.

        Such a density has no curvature. The outer product of the terms' slopes estimates the same.
        """
        objective, u = self._objective, self._stage.run.point.u
        scores = replace(objective, variant="outer_product")
        if not self._diagnostics.geometry.has_kinks:
            products = scores.at(u).information
            both = [self._curved(x, held) for x in (u, 2 * self._point.u - u)]
            most = _SCORES_OVER_CURVATURE * len(u)
            sides = [x for x in both if x is not None and np.sum(x * (products @ x)) < most]
            if sides:
                mean: Array = np.hstack(sides) / np.sqrt(len(sides))
                return mean
        # The term at a cusp has an unbounded slope, which the first stage's maximum is clear of.
        outer = scores.at(self._point.u)
        beside = scores.at(np.where(kinked, self._first.u, outer.u))
        # Beyond a standard error, though, a skewed law's slopes differ without any cusp.
        error = np.where(kinked, beside.information.diagonal(), np.inf) ** -0.5
        if np.any(np.abs(beside.u - outer.u) > error):
            beside = scores.at(beside.u.clip(outer.u - error, outer.u + error))
        is_steep = outer.information.diagonal() > _STEEPER_AT_A_CUSP * beside.information.diagonal()
        outer = beside if beside.is_finite and np.any(is_steep & kinked) else outer
        if self._diagnostics.is_unresolved(outer):
            return None
        own = _factor(scores, outer.u, ~kinked)
        others = _factor(self._barrier, u if on_edge else self._point.u, kinked | held)
        if not (own.signs.all() and others.is_definite):
            return None
        # Each block is now an identity. They are coupled by curvature, which a kink leaves alone.
        axes: Array = np.hstack([own.factor, others.factor])
        size = own.factor.shape[1]
        coupling = np.zeros((axes.shape[1],) * 2)
        coupling[:size, size:] = own.factor.T @ self._stage.run.point.information @ others.factor
        joint = factored(np.eye(len(coupling)) + coupling + coupling.T)
        if joint.is_definite:
            factor: Array = axes @ joint.factor
            return factor
        if on_edge:  # The edge holds the kink, as at the corner of a right triangle.
            return axes
        return whole.factor if (whole := _factor(scores, outer.u, held)).is_definite else None


def _variances(objective: Unconstrained, u: Array, factor: Array) -> Array:
    """Those of the bounded coordinates, given a covariance factor of the unconstrained ones."""
    variances: Array = np.square(objective.bounds.expand(u)[1][:, None] * factor).sum(1)
    return variances


def _factor(objective: Unconstrained, u: Array, held: Array) -> Information:
    """The information in the coordinates that are not held, with rows of zeros for the others."""
    rest = objective.restricted(u, held)
    if not (point := rest.at(u[~held])).is_finite:
        return Information(np.zeros((len(u), 1)), np.zeros(1))
    information = information_at(rest, point)
    inflation = np.square(axes := information.factor).sum(1) * point.information.diagonal()
    if information.is_definite and np.any(inflation > _CANCELLING):
        # Beside an edge, large terms cancel in the Hessian, but not in its products with these.
        again = factored(axes.T @ rest.information_times(point.u, axes))
        information = again._replace(factor=axes @ again.factor)
    factor = np.zeros((len(u), len(point.u)))
    factor[~held] = information.factor
    return information._replace(factor=factor)
