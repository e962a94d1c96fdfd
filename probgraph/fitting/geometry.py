"""What the traits and the data tell the optimizer about the shape of a likelihood."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from probgraph.compiler.specialised import SpecialisedPlan
from probgraph.compiler.summand import LARGEST_HESSIAN
from probgraph.distributions import Distribution
from probgraph.fitting.evaluation import row_values
from probgraph.fitting.joint import JointLikelihood
from probgraph.fitting.numerical_derivatives import Rationed, derivative_error
from probgraph.fitting.terms import DataTerm
from probgraph.graph import Array
from probgraph.optimize import Geometry, Optimum
from probgraph.optimize.diagnostics import CERTAIN
from probgraph.parameters import Parameterized, Traits, simplex

# A family with a location, a scale and a shape can have several maxima on so few rows.
_SHAPED_SIZE, _FEW_ROWS = 3, 100
# A search that the edge of the support has stopped ends this far short of a family's threshold.
_THRESHOLD_MARGIN = 0.02
# A parameter tends to an end if it comes this share closer or, for an infinite end, grows by it.
_APPROACH = 0.01
# A search that takes a share to zero ends with it below this.
_VANISHED = 1e-8
# The Hessian holds the inverse square of the data's size, and must stay among the floats.
LARGEST_DATA = 1e140
# The density is measured this share of the data's spread from an end, or so many floats if that is
# more, and again this many times as far. Its power there is then known to within the margin.
_NEAR_AN_END, _ULPS_FROM_AN_END, _PROBE_RATIO, POWER_MARGIN = 1e-8, 1e3, 100, 1e-3
# Numerical derivatives may move an estimate, or change its standard error, by this share of that.
LARGEST_DERIVATIVE_ERROR = 0.01
NO_MAXIMUM = "The likelihood has no maximum"
AS_INTERVALS = "give the data as intervals, pg.Censored(x - h, x + h) for a rounding error h"
_MAKE_SMOOTH = "Try another start in `init`, or write the density with pg's ops."
ENDS = {"low": "lower", "high": "upper"}


class LawParameter(NamedTuple):
    """A parameter of some part of a fitted law, with the traits of that part."""

    term: DataTerm
    traits: Traits
    field: str
    name: str
    value: Array
    is_free: bool


class MovingEnd(NamedTuple):
    """An end of a fitted support, near which the density is some `power` of the distance."""

    side: str
    names: list[str]  # The parameters that move it.
    power: float
    is_at_a_row: bool

    @property
    def is_a_jump(self) -> bool:
        """Whether the density is positive and finite there."""
        return abs(self.power) <= POWER_MARGIN


def moving_ends(joint: JointLikelihood, z: Array) -> Iterator[MovingEnd]:
    """Each finite end that the parameters move, at the exact row that is nearest to it."""
    for term in joint.data:
        rows = term.sample
        if not term.traits.moving_ends or "exact" not in term.summary.kinds:
            continue
        try:
            law = term.law(joint.space.params(z))
        except ValueError:
            continue
        x = np.where((rows.lower == rows.top) & (rows.frequencies > 0), rows.lower, np.nan)
        if law._has_atoms or np.isnan(x).all():
            continue
        width = np.nanmedian(np.abs(x - np.nanmedian(x)))
        for side in term.traits.moving_ends:
            end, inward = np.asarray(getattr(law._range, side)), 1 if side == "low" else -1
            gaps = np.nan_to_num(inward * (x - end), nan=np.inf, posinf=np.inf)
            if gaps[row := gaps.argmin()] < np.inf:
                near = np.maximum(_NEAR_AN_END * width, _ULPS_FROM_AN_END * np.spacing(abs(end)))
                rise = law.log_prob(end + inward * near * _PROBE_RATIO)
                rise = rise - law.log_prob(end + inward * near)
                power = np.broadcast_to(rise, x.shape)[row] / np.log(_PROBE_RATIO)
                is_at_a_row = gaps[row] < np.broadcast_to(near, x.shape)[row] * _PROBE_RATIO
                yield MovingEnd(side, term.traits.end_movers[side], power, is_at_a_row)


class LikelihoodGeometry(Geometry):
    """The shape of a joint likelihood."""

    def __init__(self, joint: JointLikelihood, ration: Rationed | None = None) -> None:
        self._joint, self._ration, data = joint, ration, joint.data
        models = [term.model for term in data]
        self.has_kinks = any(term.traits.has_kink for term in joint.parts)
        self.has_knots = any(model.traits.has_knots for model in models)
        self.has_moving_edges = any(x.traits.moving_ends and not x.effects for x in data)
        # A moving end makes a cusp at each interval's end. Every start then takes the same path.
        has_cusps = any(x.traits.moving_ends and "interval" in x.summary.kinds for x in data)
        self.is_logarithmic = joint.space.is_tied
        self.is_degenerate = not joint.functions and all(term.summary.is_constant for term in data)
        self.is_symmetric = any(x.is_function and x.traits.extra_components for x in models)
        is_shaped = joint.has_one_law and joint.space.size == _SHAPED_SIZE and not has_cusps
        if is_shaped and joint.n_obs <= _FEW_ROWS and not models[0].traits.extra_components:
            self.is_multimodal = models[0].is_guessed or models[0].can_guess

    def has_surfaces(self) -> bool:
        found = (each.surfaces for term in self._joint.parts for each in term.row_functions)
        if self._joint.effects:  # A marginal likelihood has no smoothed variant.
            return False
        return self.has_kinks or any(each.edges or each.kinks for each in found)

    def has_cheap_hessian(self) -> bool:
        # A network is better served by L-BFGS, whichever plan sums its rows.
        return not (self._joint.obstacles or any(x.traits.is_network for x in self._joint.data))

    def has_sparse_hessian(self) -> bool:
        joint = self._joint
        if joint.effects or joint.obstacles or joint.differenced:
            return False
        for prior in joint.priors:
            span = prior.traits.independent or slice(0, 0)
            if prior.space.size - (span.stop - span.start) > LARGEST_HESSIAN:
                return False
        pairs = [(x, y.observations.weights) for y in joint.data for x in y.separated.row_functions]
        pairs += [
            (x.separated[0], x.weights) for x in joint.functions if isinstance(x.separated, tuple)
        ]
        plans = (each.plans("exact", weights is not None).quickest for each, weights in pairs)
        return any(isinstance(x, SpecialisedPlan) and x.assembly.is_sparse for x in plans)

    def image(self, z: Array) -> Array:
        return np.concatenate([np.ravel(each) for each in self._joint.space.params(z).values()])

    def together(self, z: Array) -> list[Array]:
        """Where the last share of a simplex vanishes, the logits of the shares that do not."""
        groups, space = [], self._joint.space
        for _, span, shape, _ in space.slots.values():
            if space.is_logit[span].any():
                positions = np.arange(span.start, span.stop).reshape(-1, shape[-1])
                is_kept = np.asarray(simplex.constrain(z[positions])) > _VANISHED
                rows = zip(positions, is_kept, strict=True)
                groups += [row[kept[:-1]] for row, kept in rows if not kept[-1]]
        return groups

    def limit(self, z: Array, further: Array) -> str | None:
        with suppress(ValueError):
            for old, new in zip(self.parameters(z), self.parameters(further), strict=True):
                for (field, end), law in old.traits.limits.items():
                    if field == old.field and _approaches(old.value, new.value, end):
                        return f"as {old.name} goes to {end:g}, the law becomes {law}"
            return self._escape(further)
        return None

    def _escape(self, z: Array) -> str | None:
        """The limit in which a mixture's component lies beyond every right-censored row."""
        for term in self._joint.data:
            is_censored_mixture = term.traits.extra_components and "right" in term.summary.kinds
            if not is_censored_mixture or term.model.covariates:
                continue
            parts = [part for _, part in term.law(self._joint.space.params(z))._parts()]
            laws = [x for x in parts[1:] if isinstance(x, Distribution) and not x._has_atoms]
            if any(
                np.max(np.asarray(x.log_survival_function(term.points.max()))) > CERTAIN
                for x in laws
            ):
                return "a component moves beyond all the data, as a share that never fails"
        return None

    def _parts(self, z: Array) -> Iterator[tuple[DataTerm, str, Parameterized, list[str]]]:
        """Every part of every law at a point, between its prefix and its estimated parameters."""
        params = self._joint.space.params(z)
        for term in self._joint.data:
            for prefix, part in term.law(params)._parts():
                free = [x for x in part.parameters if prefix + x in term.traits.moving_leaves]
                yield term, prefix, part, free

    def parameters(self, z: Array) -> Iterator[LawParameter]:
        """Every parameter of every law at a point. Raises ValueError if a law is invalid there."""
        for term, prefix, part, free in self._parts(z):
            traits = part._traits_of_fit(free)
            for field, value in part.parameters.items():
                name = term.model.leaf_names.get(prefix + field, prefix + field)
                yield LawParameter(term, traits, field, name, np.asarray(value), field in free)

    def is_conclusive(self, optimum: Optimum) -> bool:
        """Separation is too, but for a compound law, whose other parts may explain those rows."""
        joint = self._joint
        if optimum.reason != "recession" or not joint.has_one_law or joint.priors:
            return super().is_conclusive(optimum)
        is_linear = bool(np.any(np.asarray(optimum.involved) & ~joint.bounds.is_bounded))
        is_plain = len(joint.data[0].model.trace.parts) == 1
        return is_linear and is_plain and is_separated(joint, optimum.z)

    def review(self, optimum: Optimum) -> Optimum:
        joint = self._joint
        for name in (name for term in joint.parts for name in term.traits.thresholds):
            return optimum.overruled(
                "failed",
                f"The likelihood has no slope in {name}, which changes the model only in jumps. "
                "Pass it in `fixed`, and fit once for each value worth trying.",
            )
        if any(term.traits.has_caveats for term in joint.data):
            with suppress(ValueError):  # A failed search may end where a law is not valid.
                if cause := self._collapse(optimum) or self._unbounded(optimum):
                    return optimum.overruled("no_maximum", f"{NO_MAXIMUM}: {cause}")
        with suppress(ValueError):
            may_diverge = not (optimum.converged or self.is_degenerate)
            for *_, part, free in self._parts(optimum.z) if may_diverge else ():
                if cause := part._divergence(free):
                    return optimum.overruled("no_maximum", f"{NO_MAXIMUM}: {cause}")
        for term in () if optimum.converged else joint.data:
            size = max(map(abs, term.summary.finite_ends), default=0)
            if size and not 1 / LARGEST_DATA < size < LARGEST_DATA:
                why = f"Data of size {size:.0e} overflow the Hessian. Rescale them."
                return optimum.overruled("failed", why)
        ends = [] if optimum.converged else list(moving_ends(joint, optimum.z))
        for end in ends:
            if end.is_at_a_row and end.power < -POWER_MARGIN:
                return optimum.overruled(
                    "no_maximum",
                    f"{NO_MAXIMUM}: it grows without bound through {', '.join(end.names)}, as the "
                    f"{ENDS[end.side]} end of the support nears a row, where the density is "
                    f"infinite. Fix or bound a parameter, or {AS_INTERVALS}.",
                )
        if not (ends or joint.differenced):
            return optimum
        is_clear = self._is_clear_of_edges(ends)
        if joint.differenced:
            optimum = self._by_differences(optimum, is_clear)
        is_hopeless = joint.differenced or optimum.reason == "exhausted"
        # Any new verdict spares the search along the edges, which is long and would find none.
        return replace(optimum) if is_clear and is_hopeless and not optimum.converged else optimum

    def _is_clear_of_edges(self, ends: Sequence[MovingEnd]) -> bool:
        """Whether this is a plain law on exact rows, none of which is at an end of its support."""
        joint = self._joint
        is_plain = joint.has_one_law and not joint.priors and joint.data[0].model.is_direct
        is_smooth = is_plain and joint.data[0].summary.kinds == {"exact"} and not self.has_kinks
        return is_smooth and not any(end.is_at_a_row for end in ends)

    def _by_differences(self, optimum: Optimum, is_clear: bool) -> Optimum:
        """The review of a point at which some derivatives were numerical."""
        joint = self._joint
        if self._ration and self._ration.is_spent:
            return optimum.overruled(
                "failed",
                "No maximum was verified in the steps allowed, so some parameters may not be "
                "identified, or may tend to a limit. Fix one, or pass max_iterations to go on.",
            )
        if self.has_kinks or optimum.reason == "corner":
            return optimum
        if optimum.converged:
            error = derivative_error(joint.sum_of(joint.parts), optimum, joint.space.origin)
            if error is None or error <= LARGEST_DERIVATIVE_ERROR:
                return optimum
            return optimum.overruled(
                "failed",
                "The likelihood is too noisy to verify a maximum: its values and its derivatives "
                f"disagree by {error:.0e} standard errors. {_MAKE_SMOOTH}",
            )
        if not (is_clear and optimum.reason == "stalled"):
            return optimum
        return optimum.overruled(
            "failed",
            "No step gains, but no maximum can be verified: the density may be noisy here or have "
            f"a corner, or the shapes may be at the edge of the valid ones. {_MAKE_SMOOTH}",
        )

    def _unbounded(self, optimum: Optimum) -> str | None:
        for term, traits, field, name, value, is_free in self.parameters(optimum.z):
            margin = _THRESHOLD_MARGIN if is_free and optimum.status != "optimum" else 0
            is_doubtful = not optimum.converged or (is_free and "exact" in term.summary.kinds)
            for sign, side, limit in (
                traits._thresholds(field, unbounded=True) if is_doubtful else ()
            ):
                if np.any(sign * (value - limit) > -margin) and not term.model.trace.law._has_atoms:
                    cure = "Fix or bound" if is_free else "Raise" if sign < 0 else "Lower"
                    return (
                        f"{name} {'runs' if is_free else 'is held'} {side} {limit:g}, where it "
                        f"grows without bound as the end of the support nears a row. {cure} it, "
                        f"choose another family, or {AS_INTERVALS}."
                    )
        return None

    def _collapse(self, optimum: Optimum) -> str | None:
        joint = self._joint
        if optimum.status == "optimum" and (joint.priors or joint.terms[1:]):
            return None  # Another term may rightly hold a narrow component on one row.
        for term in joint.data:
            model = term.model
            if not model.traits.extra_components or model.covariates:
                continue
            law = term.law(joint.space.params(optimum.z))
            is_dense = "exact" in term.summary.kinds and not law._has_atoms
            if is_dense and (name := law._collapse(term.points)):
                return (
                    f"a component has collapsed onto a point ({model.leaf_names.get(name, name)}). "
                    "Use fewer components, bound that parameter, or say how the data were rounded "
                    "with dist.QuantizedDistribution."
                )
        return None


def _approaches(before: Array, after: Array, end: float) -> bool:
    if np.isinf(end):
        return bool(np.any((np.sign(end) * before > 0) & (after / before > 1 + _APPROACH)))
    return bool(np.any(np.abs(after - end) < (1 - _APPROACH) * np.abs(before - end)))


def is_separated(joint: JointLikelihood, z: Array) -> bool:
    """Whether covariates make some row certain, among those that have a probability."""
    for term in joint.data:
        if term.observations.covariates:
            rows = term.sample
            is_censored = rows.upper is not None and rows.lower != rows.upper
            has_mass = term.model.trace.law._has_atoms | is_censored
            values = row_values(term.model, rows, z[joint.positions(term)])
            if np.any((values > CERTAIN) & (rows.frequencies > 0) & has_mass):
                return True
    return False
