"""What the traits and the data tell the optimizer about a likelihood, and its answer in words."""

from collections.abc import Iterator, Mapping, Sequence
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
from probgraph.optimize import Geometry, Optimum, Status
from probgraph.optimize.diagnostics import CERTAIN
from probgraph.parameters import Parameterized, Traits, simplex

# A family with a location, a scale and a shape can have several maxima on so few rows.
_SHAPED_SIZE, _FEW_ROWS = 3, 100
# A search that the edge of the support has stopped ends this far short of a family's threshold.
_THRESHOLD_MARGIN = 0.02
# A parameter tends to an end if it comes this share closer or, for an infinite end, grows by it.
_APPROACH = 0.01
# An end of the support is on a row once it is within this share of the data's spread.
_ON_A_ROW = 1e-6
# A search that takes a share to zero ends with it below this.
_VANISHED = 1e-8
# The Hessian holds the inverse square of the data's size, and must stay among the floats.
LARGEST_DATA = 1e140
# The density is measured this share of the data's spread from an end, or so many floats if that is
# more, and again this many times as far. Its power there is then known to within the margin.
_NEAR_AN_END, _ULPS_FROM_AN_END, _PROBE_RATIO, _POWER_MARGIN = 1e-8, 1e3, 100, 1e-3
# Numerical derivatives may move an estimate, or change its standard error, by this share of that.
_LARGEST_DERIVATIVE_ERROR = 0.01
STATUS_WORDS: Mapping[Status, str] = {
    "optimum": "converged to an optimum",
    "boundary": "converged on a boundary",
    "stopped": "stopped, not verified",
    "no_maximum": "NO MAXIMUM",
    "not_identified": "NOT IDENTIFIED",
    "failed": "FAILED",
}
VERIFIED = "A local maximum, verified by its gradient and curvature."
_NO_MAXIMUM = "The likelihood has no maximum"
_AS_INTERVALS = "give the data as intervals, pg.Censored(x - h, x + h) for a rounding error h"
_MAKE_SMOOTH = "Try another start in `init`, or write the density with pg's ops."
_UNRELIABLE = "where the usual theory does not hold: standard errors and intervals are unreliable."
_ENDS = {"low": "lower", "high": "upper"}
_PLAIN = {
    "regular": VERIFIED,
    "matrix_free": "A local maximum, verified by products with the Hessian. Standard errors are "
    f"limited to {LARGEST_HESSIAN:,} parameters, besides the levels of one factor.",
    "barrier": "The best fit has an end of the support at a row.",
    "domain": "The best value is at the edge of the valid parameters.",
    "saddle": "The search ended at a saddle point. Pass another start in `init`.",
    "overflow": "The search ran to where the Hessian overflows: there may be no maximum.",
}
# More names than this make a message too long to read.
_MOST_NAMED = 8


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
        return abs(self.power) <= _POWER_MARGIN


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
        return is_linear and is_plain and _is_separated(joint, optimum.z)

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
                    return optimum.overruled("no_maximum", f"{_NO_MAXIMUM}: {cause}")
        with suppress(ValueError):
            may_diverge = not (optimum.converged or self.is_degenerate)
            for *_, part, free in self._parts(optimum.z) if may_diverge else ():
                if cause := part._divergence(free):
                    return optimum.overruled("no_maximum", f"{_NO_MAXIMUM}: {cause}")
        for term in () if optimum.converged else joint.data:
            size = max(map(abs, term.summary.finite_ends), default=0)
            if size and not 1 / LARGEST_DATA < size < LARGEST_DATA:
                why = f"Data of size {size:.0e} overflow the Hessian. Rescale them."
                return optimum.overruled("failed", why)
        ends = [] if optimum.converged else list(moving_ends(joint, optimum.z))
        for end in ends:
            if end.is_at_a_row and end.power < -_POWER_MARGIN:
                return optimum.overruled(
                    "no_maximum",
                    f"{_NO_MAXIMUM}: it grows without bound through {', '.join(end.names)}, as the "
                    f"{_ENDS[end.side]} end of the support nears a row, where the density is "
                    f"infinite. Fix or bound a parameter, or {_AS_INTERVALS}.",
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
            if error is None or error <= _LARGEST_DERIVATIVE_ERROR:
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
                        f"choose another family, or {_AS_INTERVALS}."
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


class ConvergenceWarning(UserWarning):
    """A fit found no verified maximum. The result's `message` says the same as the warning."""


def describe(joint: JointLikelihood, optimum: Optimum) -> str:
    message = _PLAIN.get(optimum.reason) or _reason(joint, optimum)
    if optimum.singular is not None:
        message += f" There is no standard error for {_names(joint, optimum.singular)}."
        if optimum.reason == "corner":
            message += " A function that returns each row's term gets one."
    if optimum.converged and any(x.traits.has_caveats or x.traits.moving_ends for x in joint.data):
        with suppress(ValueError):
            for each in LikelihoodGeometry(joint).parameters(optimum.z):
                for sign, side, limit in each.traits._thresholds(each.field, unbounded=False):
                    if np.any(sign * (each.value - limit) > 0):
                        message += f" But {each.name} is {side} {limit:g}, {_UNRELIABLE}"
    if optimum.status == "optimum" and _UNRELIABLE not in message:
        # Unless the density vanishes faster than linearly, the information on an end is infinite.
        steep = [
            x for x in moving_ends(joint, optimum.z) if _POWER_MARGIN < x.power < 1 + _POWER_MARGIN
        ]
        if steep:
            message += (
                f" But the density rises from the {_ENDS[steep[0].side]} end of the support as a "
                f"power of {steep[0].power:.2g}, {_UNRELIABLE}"
            )
    if names := joint.differenced:
        message += f" The derivatives of {' and '.join(names)} are numerical"
        error = derivative_error(joint.sum_of(joint.parts), optimum, joint.space.origin)
        if error is not None and error <= _LARGEST_DERIVATIVE_ERROR:
            message += f", with an estimated error of {error:.0e} standard errors"
        message += "."
    return message


def _reason(joint: JointLikelihood, optimum: Optimum) -> str:
    reason, involved, detail = optimum.reason, optimum.involved, optimum.detail
    if involved is None:
        return str(detail)
    names = _names(joint, involved)
    match reason:
        case "corner":
            return f"A local maximum, at a corner in {names}."
        case "limit":
            return f"The best fit is a limit: {detail}."
        case "bound":
            places = _each(joint, involved, optimum.z, "{} = {:.14g}", None)
            limit = detail or _point_mass(joint, optimum.z)
            limit = f": {limit}" if limit else ""
            return f"The best value is at an edge, {'; '.join(places)}{limit}."
        case "recession":
            going = _each(joint, involved, detail, "{} goes to {:g}", "{} degenerates")
            others = np.count_nonzero(involved & ~joint.space.is_tied) - _MOST_NAMED
            going += [f"{others:,} more diverge"] * int(others > 0)
            course = " and ".join(going) or f"the law narrows in {_names(joint, ~involved)}"
            cause = _likely_cause(joint, involved, optimum.z, detail)
            return f"{_NO_MAXIMUM}: it keeps rising as {course}. {cause}"
        case "pole":
            return (
                f"{_NO_MAXIMUM}: it grows without bound through {names}, as the density at a row "
                f"becomes infinite. Fix or bound a parameter, or {_AS_INTERVALS}."
            )
        case "ridge":
            cause, which = "it has no effect on these rows", "it"
            if np.count_nonzero(involved) > 1:
                cause = "only a combination of them matters, as with collinear covariates"
                which = "one"
            cure = f"Remove {which} from the model, or pass it in `fixed`."
            if which == "one" and any(
                involved[joint.space.mask(x.variances(term))].any() for term, x in joint.effects
            ):
                cause = "a random effect cannot be told from the residual, or from another effect"
            if any(
                involved[joint.space.slots[x.name].span].any() for x in joint.predictors if x.labels
            ):
                cure = "Remove a term from the formula, or merge levels."
            return f"The data do not identify {names}: {cause}. {cure}"
        case "unverified":
            return (
                f"No maximum could be verified, above all in {names}, which may not be identified "
                "or may need a larger max_iterations."
            )
    return f"The likelihood still rises in {names} {_obstacle(joint, optimum)}"


def _names(joint: JointLikelihood, mask: Array) -> str:
    labels = list(dict.fromkeys(map(joint.label, np.flatnonzero(mask))))
    others = len(labels) - _MOST_NAMED
    return ", ".join(labels[:_MOST_NAMED]) + (f" and {others} more" if others > 0 else "")


def _each(
    joint: JointLikelihood, mask: Array, values: Array, plain: str, tied: str | None
) -> list[str]:
    """A phrase for each coordinate in a mask. By default, a tied one's says it is on its edge."""
    slots, chosen = joint.space.slots.values(), np.flatnonzero(mask)[:_MOST_NAMED]
    form = [(tied or x.tie._on_edge) if x.tie else plain for x in slots for _ in values[x.span]]
    phrases = (form[i].format(joint.label(i), values[i]) for i in chosen)
    return list(dict.fromkeys(phrases))


def _is_separated(joint: JointLikelihood, z: Array) -> bool:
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


def _likely_cause(joint: JointLikelihood, moving: Array, z: Array, ends: Array) -> str:
    if not joint.has_one_law:
        return "Check the sign of each term and its normalising constant, or add a `prior`."
    (term,) = joint.data
    if term.summary.kinds in ({"right"}, {"left"}):
        return "All rows are censored on one side, so the data give only a bound."
    if term.summary.is_constant:
        return "The data are constant, or all rows allow one value, so they show no spread."
    if "exact" in term.summary.kinds and _has_an_end_on_a_row(term, joint.space.params(z)):
        return f"An end of the support nears a row. Fix or bound a parameter, or {_AS_INTERVALS}."
    if not _is_separated(joint, z):
        # Some limits are approached too slowly to be reached within the range of floats.
        further = np.where(moving & np.isin(ends, [0, np.inf]), np.where(ends, 2, 0.5) * z, z)
        if limit := LikelihoodGeometry(joint).limit(z, further):
            return f"Fit the limit instead: {limit}."
        return "The law may be collapsing onto some rows, or tending to one outside the family."
    free = moving & ~joint.bounds.is_bounded
    names = [name for name, slot in joint.space.slots.items() if free[slot.span].any()]
    example = ", ".join(f"{name!r}: dist.Normal(0.0, 2.5)" for name in names)
    return (
        "The likely cause is separation: the covariates predict some rows exactly. A prior gives "
        f"finite estimates{f', such as prior={{{example}}}' if example else ''}."
    )


def _has_an_end_on_a_row(term: DataTerm, params: Mapping[str, Array]) -> bool:
    with suppress(ValueError):
        support, x = term.law(params).support, term.sample.points()
        gaps = (np.abs(x - getattr(support, side)).min() for side in term.traits.moving_ends)
        return any(gap <= _ON_A_ROW * np.abs(x - np.median(x)).mean() for gap in gaps)
    return False


def _obstacle(joint: JointLikelihood, optimum: Optimum) -> str:
    if any(term.traits.is_network for term in joint.data):
        return "and a network seldom has a maximum. Train it with method=pg.Minibatch()."
    if any(term.traits.has_knots for term in joint.data):
        return (
            "but a spline's knot may be on a row, where the likelihood has a corner. Pass its "
            "bin_heights in `fixed`, or train it with method=pg.Minibatch()."
        )
    if optimum.reason == "exhausted":
        return "at the last iteration. Raise max_iterations, or start closer with `init`."
    words = "but no step gains. The model may jump or overflow here; try another start in `init`."
    if _is_separated(joint, optimum.z):
        words += " Separation does that, and the covariates do predict some rows exactly."
    return words


def _point_mass(joint: JointLikelihood, z: Array) -> str | None:
    with suppress(ValueError, NotImplementedError, ArithmeticError):
        law = joint.only_term("A point mass").law(joint.space.params(z))
        if law.batch_shape == law.event_shape == () and law.variance() == 0:
            return f"the law becomes a point mass at {law.mean():g}"
    return None
