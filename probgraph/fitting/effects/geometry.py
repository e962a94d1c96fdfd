"""The ways in which a marginal likelihood ends that its derivatives do not show."""

from dataclasses import replace

import numpy as np

from probgraph.fitting.geometry import NO_MAXIMUM, LikelihoodGeometry
from probgraph.fitting.joint import JointLikelihood
from probgraph.fitting.terms import DataTerm
from probgraph.graph import Array
from probgraph.optimize import SAME_VALUE, TO_THE_END, Optimum, Unconstrained
from probgraph.optimize.diagnostics import Diagnostics
from probgraph.optimize.probes import rest_of


class MarginalGeometry(LikelihoodGeometry):
    """That of an `objective` with effects, whose fit without them left `collinear` unidentified."""

    def __init__(
        self, joint: JointLikelihood, objective: Unconstrained, start: Array, collinear: Array
    ) -> None:
        super().__init__(joint)
        self._objective, self._start, self._collinear = objective, start, collinear

    def review(self, optimum: Optimum) -> Optimum:
        if cause := self._separation_by_level():
            return optimum.overruled("no_maximum", f"{NO_MAXIMUM}: {cause}")
        optimum = super().review(optimum)
        if optimum.reason == "ridge" and self._collinear.any():
            # The exact Hessian of the fit without effects names collinear columns more sharply.
            return replace(optimum, involved=self._collinear)
        return self._on_an_edge(optimum) if optimum.reason in ("ridge", "recession") else optimum

    def _separation_by_level(self) -> str | None:
        """The words for a grouping in each of whose levels all outcomes are at the same extreme.

        The likelihood then rises with the effects' spread for ever. Laplace's approximation, and
        quadrature on any set number of nodes, lose ever more of the integral, and so show a peak.
        """
        joint = self._joint
        if not joint.has_one_law or joint.priors:
            return None
        ((term, effects),) = joint.effects
        if (extremes := _extremes(term)) is None:
            return None
        sides, trials = extremes
        for title, spread, codes in effects.intercepts(term):
            counts, sums = np.bincount(codes, trials), np.bincount(codes, trials * sides)
            # A level of one trial is at an extreme whatever the spread.
            has_repeats = np.median(counts[counts > 0]) > 1
            is_free = np.isinf(joint.space.high[joint.space.mask([spread])]).all()
            if has_repeats and is_free and (abs(sums) == counts).all():
                return (
                    f"each level of {title} has only the lowest outcome or only the highest, so it "
                    f"keeps rising as {spread} grows. Fit one row for each level, without the "
                    f"effect, or give {spread} a prior."
                )
        return None

    def _on_an_edge(self, ridge: Optimum) -> Optimum:
        """A level stretch is a boundary if correlations have run to 1, or their effects to 0."""
        joint, objective = self._joint, self._objective
        space, u = joint.space, ridge.u.copy()
        names = [name for term, each in joint.effects for name in each.variances(term)]
        names = [name for name in names if name.endswith((".sd", ".correlation"))]
        at_end, idle = np.zeros((2, space.size), bool)
        for name in sorted(names, key=lambda name: not name.endswith(".sd")):
            group, _, kind = name.rpartition(".")
            for index in np.flatnonzero(space.mask([name]) & ~idle):
                end = u.copy()
                end[index] = -TO_THE_END if kind == "sd" else np.copysign(TO_THE_END, u[index])
                if objective.value(end) >= ridge.value - SAME_VALUE * objective.unit:
                    u, at_end[index] = end, True
                    idle |= space.mask({f"{group}.correlation"}.intersection(names))
        if not (idle.any() or (at_end.any() and ridge.reason == "recession")):
            return ridge
        if (ends := at_end & idle).any():  # A true ridge leads back inside.
            inside = rest_of(objective, np.where(ends, np.sign(u), ridge.u), ends)
            if inside and inside[0].point.value >= ridge.value - SAME_VALUE * objective.unit:
                return ridge
        if not (rest := rest_of(objective, ridge.u, at_end | idle)) or rest[1].unidentified.any():
            return ridge
        diagnostics = Diagnostics(objective, self, self._start)
        found = diagnostics.boundary(objective.at(ridge.u), at_end | idle, "bound")
        return replace(
            found, z=joint.bounds.constrain(u), value=objective.value(u), involved=at_end
        )


def _extremes(term: DataTerm) -> tuple[Array, Array] | None:
    """For each row, -1 at the lowest outcome and 1 at the highest, and its number of trials.

    It is None unless both occur, and no other outcome does.
    """
    rows = term.observations
    if rows.lower.ndim > 1:
        return None
    low, high = np.array(-np.inf), np.array(np.inf)
    trials = np.asarray(rows.frequencies, float)
    if term.model.trace.law._has_atoms:
        try:
            ends = term.law(term.space.start, rows)._range
        except ValueError:
            return None
        low, high = np.asarray(ends.low), np.asarray(ends.high)
        trials = trials * np.where(np.isfinite(high - low), high - low, 1)
    sides = 1.0 * (rows.top >= high) - (rows.lower <= low)
    return (sides, trials) if set(np.unique(sides[trials > 0])) == {-1, 1} else None
