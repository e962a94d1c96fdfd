"""Functions of the parameters or of the fitted law, with profile or delta intervals."""

import math
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, TypeAlias

import numpy as np
from scipy import special

from probgraph.distributions import Distribution
from probgraph.distributions.batches import members
from probgraph.fitting.labels import AxisNames, entries_of
from probgraph.fitting.reports import Record, Table, entry_frame, entry_rows, read_only
from probgraph.fitting.result import FitResult, RobustResult
from probgraph.graph import Array, ValueLike
from probgraph.inference.delta import Quantity, TracedQuantity, standard_errors, warn_of_constants
from probgraph.inference.intervals import Profiles
from probgraph.inference.prediction import law_of_parameters, row_labels, warn_of_modes
from probgraph.inference.profile import Neighbourhood, Penalised, Profile
from probgraph.optimize import Bounds

Property: TypeAlias = Callable[[Distribution], "ValueLike | Mapping[str, ValueLike]"]
Method: TypeAlias = Literal["profile", "delta"]
Side: TypeAlias = Literal["both", "lower", "upper"]
Link: TypeAlias = Literal["log", "logit"]

_LINE = np.array([-math.inf, math.inf])
_RANGES = {None: _LINE, "log": np.array([0, math.inf]), "logit": np.array([0.0, 1])}
# A quantity's range is judged so many standard errors away, in so many directions, but with no
# logarithm moved further than this.
_PROBED_ERRORS, _PROBED_DIRECTIONS, _PROBED_LOGS = 4.0 ** np.arange(5), 3, 10
# A quantity has met a bound of its own if it follows less than this share of the way it is pulled.
_FOLLOWING = 0.5
# Values that agree to this share differ by rounding, or by the tolerance of a root.
_SAME = 1e-9
# A row whose covariates take more characters than this is known by its number.
_LONGEST_LABEL = 60
_UNDEFINED = (
    "An estimate is nan where fn has no value, as for a moment that does not exist or the quantile "
    "of a probability outside 0 to 1."
)


@dataclass(frozen=True, eq=False, repr=False)
class Derived(Record):
    """A quantity's `estimate` and `stderr`, and its interval from `low` to `high`.

    Each has the quantity's shape. Where it depends on a parameter that has no standard error,
    `stderr` is NaN, and so are the limits of the delta method. With one `side`, the other limit is
    the end of the quantity's range.
    """

    estimate: Array
    stderr: Array
    low: Array
    high: Array
    level: float
    method: Method = "delta"
    side: Side = "both"
    _axis_names: AxisNames | None = None

    def to_frame(self) -> Any:
        """A pandas frame with a row for each entry: estimate, stderr, low and high."""
        columns = {k: {"value": getattr(self, k)} for k in ("estimate", "stderr", "low", "high")}
        return entry_frame(self._axis_names or {}, columns).rename_axis("quantity")

    def _table(self) -> Table:
        limits = {"low": self.low, "high": self.high}
        limits.pop({"lower": "high", "upper": "low"}.get(self.side, ""), None)
        rows = entry_rows(
            self._axis_names or {},
            *({"value": x} for x in (self.estimate, self.stderr, *limits.values())),
        )
        how = "the delta method" if self.method == "delta" else "the profile likelihood"
        which = "" if self.side == "both" else f"one-sided {self.side} "
        title = f"Derived by {how}, with {which}{100 * self.level:g}% limits"
        notes = [_UNDEFINED] * bool(np.isnan(self.estimate).any())
        return Table(title, [], ["", "estimate", "std. error", *limits], rows, notes)


def derive(result: FitResult, fn: Quantity, level: float, method: Method, side: Side) -> Derived:
    result._require_maximum("derive")
    note = (
        f"derive calls fn with one dict of Tensors, named {', '.join(result.params)}. What the fit "
        "held fixed is not in the dict: pass that yourself, as in Law(**p, loc=0.0), or call "
        "estimate, which gives fn the whole law."
    )
    _require_function(fn, "the dict of parameters")
    with _explained(note):
        quantity = TracedQuantity(result, fn)
    return derived(result, fn, quantity, level, method, side, None)


def estimate(
    result: FitResult,
    fn: Property,
    at: Any,
    level: float,
    method: Method | None,
    side: Side,
    link: Link | None,
) -> Derived:
    result._require_maximum("estimate")
    _require_function(fn, "the law, such as lambda law: law.quantile(0.1)")
    plain, law = law_of_parameters(result, at)
    warn_of_modes(result, at)
    with _explained("estimate calls fn with a law whose parameters are Tensors."):
        quantity = TracedQuantity(result, lambda params: fn(law(params)))
    if method is None:
        method = "delta" if isinstance(result, RobustResult) else "profile"
    found = derived(result, fn, quantity, level, method, side, link)
    if at is None or found._axis_names or not _is_by_row(fn, plain, quantity.estimate):
        return found
    labels = row_labels(result._joint.data[0], at, len(found.estimate))
    if len(set(labels)) == len(found.estimate) and max(map(len, labels)) <= _LONGEST_LABEL:
        return replace(found, _axis_names={"value": labels})
    return found


@np.errstate(all="ignore")
def _is_by_row(fn: Property, law: Distribution, values: Array) -> bool:
    """Whether there is a value for each row, and the outer ones are those of their rows alone."""
    if values.ndim != 1 or law.batch_shape != values.shape:
        return False
    with suppress(ValueError, TypeError, IndexError):
        ends = [0, len(values) - 1]
        alone = np.array([fn(members(law, values.shape, index)) for index in ends], float)
        return alone.shape == (2,) and np.allclose(alone, values[ends], _SAME, 0, equal_nan=True)
    return False


def _require_function(fn: object, argument: str) -> None:
    if not callable(fn):
        raise TypeError(f"fn must be a function of {argument}, but it is {fn!r}.")


@contextmanager
def _explained(note: str) -> Iterator[None]:
    try:
        with np.errstate(all="ignore"):
            yield
    except (AttributeError, KeyError, TypeError) as error:
        error.add_note(
            f"{note} It must return a number, an array or a dict of those, made with operators, "
            "NumPy functions or a law's methods."
        )
        raise


@np.errstate(all="ignore")
def derived(
    result: FitResult,
    fn: object,
    quantity: TracedQuantity,
    level: float,
    method: Method,
    side: Side,
    link: Link | None,
) -> Derived:
    _require_one_of("method", method, ["profile", "delta"])
    _require_one_of("side", side, ["both", "lower", "upper"])
    _require_one_of("link", link, _RANGES)
    stderr, linear = standard_errors(result, quantity)
    warn_of_constants(result, fn, stderr)
    values, errors = quantity.estimate.ravel(), stderr.ravel()
    # How many standard errors above the estimate each wanted limit lies, by its row in `limits`.
    reach = -float(special.ndtri((1 - level) / (2 if side == "both" else 1)))
    wanted = {row: x for row, x in enumerate((-reach, reach)) if side != ("upper", "lower")[row]}
    limits = _delta_limits(values, errors, wanted, link)
    if method == "profile" and result.n_params:
        profiles = Profiles(result, level, values.size, "estimate")
        limits = _QuantityProfiles(profiles, quantity, errors, linear.ravel()).limits(
            wanted, limits
        )
        profiles.warn(depth=6)
    numbers = (quantity.estimate, stderr, *limits.reshape(2, *stderr.shape))
    value, stderr, low, high = map(read_only, numbers)
    names = quantity.entry_names(result._joint.axis_names)
    return Derived(value, stderr, low, high, level, method, side, names)


def _require_one_of(name: str, given: object, options: Iterable[str | None]) -> None:
    if not (isinstance(given, str | None) and given in options):
        raise ValueError(f"{name} must be {' or '.join(map(repr, options))}, but it is {given!r}.")


def _delta_limits(values: Array, errors: Array, wanted: dict[int, float], link: Any) -> Array:
    """Limits that are symmetric on the scale of a link. An unwanted one is the end of its range."""
    limits = np.outer(_RANGES[link], np.ones(values.size))
    inside = (limits[0] < values) & (values < limits[1])
    if link and (wrong := ~inside & (errors != 0) & np.isfinite(values)).any():
        raise ValueError(
            f"link={link!r} needs a quantity strictly between {_RANGES[link][0]:g} and "
            f"{_RANGES[link][1]:g}, but fn gives {values[wrong][0]:g}. Choose another link."
        )
    scale = Bounds(*limits.copy())
    centre = scale.unconstrain(values)
    for row, reach in wanted.items():
        moved = scale.constrain(centre + reach * errors / scale.expand(centre)[1])
        limits[row] = np.where(errors == 0, values, moved)
    return limits


class _QuantityProfiles:
    """The profile of each entry of a quantity. Each search starts where the one before ended."""

    def __init__(
        self, profiles: Profiles, quantity: TracedQuantity, errors: Array, linear: Array
    ) -> None:
        self._profiles, self._quantity = profiles, quantity
        self._values, self._errors, self._linear = quantity.estimate.ravel(), errors, linear
        self._labels = [x.label({}) for x in entries_of("value", quantity.estimate.shape)]
        self._near = profiles.near.without_plateaus()
        self._ranges = _probed_ranges(self._near, quantity)
        self._hints: dict[int, Array | None] = {}

    def limits(self, wanted: dict[int, float], by_delta: Array) -> Array:
        """The limits at some signed roots of the deviance, or `by_delta` if there is no profile."""
        limits, has_slope = self._ranges.copy(), (self._linear > 0) | np.isnan(self._errors)
        for row, reach in wanted.items():
            limits[row] = by_delta[row].clip(*self._ranges)
            for index in np.flatnonzero(has_slope & np.isfinite(self._values)):
                limits[row, index] = self._limit(int(index), reach)
        if (steps := np.flatnonzero(~has_slope & (self._errors > 0))).size:
            warnings.warn(
                f"There is no profile for {self._labels[steps[0]]}, which has no slope at the "
                "estimate. Its limits come from its simulated standard error.",
                stacklevel=6,
            )
        return limits

    def _limit(self, index: int, reach: float) -> float:
        side, value = 1 if reach > 0 else -1, float(self._values[index])
        ends = self._ranges[:, index]
        if not reach or value == ends[int(side > 0)]:
            return value
        limit = self._end(index, ends, side, reach**2)
        return max(limit, value) if side > 0 else min(limit, value)

    def _end(self, index: int, ends: Array, side: int, goal: float) -> float:
        """Where the profile crosses the goal or, if it does not, as far as the quantity goes."""
        profiles, near, end = self._profiles, self._near, float(ends[int(side > 0)])
        function, bounds = partial(self._quantity.expansion, index), near.objective.bounds
        constraint = Penalised(function, slice(0, len(near.u)), bounds, ends)
        profile = Profile(near, constraint, has_error=True)
        if not self._linear[index] and constraint.locate(near.u)[1][profiles.on_rows].any():
            goal = profiles.cutoff_on_a_row
        point = profiles.crossing(self._labels[index], profile, side, goal, self._hints.get(side))
        self._hints[side] = point and point.u
        if point:
            return point.value
        origin, last = profile.points[0], profile.points[-1]
        way = side * (constraint.position_of(last.value) - origin.position)
        if not last.is_higher and way < _FOLLOWING * side * (last.position - origin.position):
            return last.value
        # The probes may have missed that the quantity passes this end.
        beyond = self._quantity.values(bounds.constrain(2 * last.u - origin.u))[index]
        return self._end(index, _LINE, side, goal) if side * beyond > side * end else end


def _probed_ranges(near: Neighbourhood, quantity: TracedQuantity) -> Array:
    """For each entry, the ends among 0 and 1 that it is not seen to pass, or else infinities.

    A profile does not depend on them, but is far easier to follow on a scale that has no end.
    """
    bounds, factor = near.objective.bounds, np.asarray(near.covariance_factor)
    directions = (
        np.random.default_rng(0).normal(size=(_PROBED_DIRECTIONS, factor.shape[1])) @ factor.T
    )
    moves = np.concatenate([x * directions for x in (*_PROBED_ERRORS, *-_PROBED_ERRORS)])
    moves = np.where(bounds.is_bounded, moves.clip(-_PROBED_LOGS, _PROBED_LOGS), moves)
    seen = [quantity.estimate.ravel(), *map(quantity.values, bounds.constrain(near.inside + moves))]
    least, most = np.fmin.reduce(seen), np.fmax.reduce(seen)
    high = np.where(most <= 0, 0, np.where((least >= 0) & (most <= 1), 1, np.inf))
    return np.array([np.where(least >= 0, 0, -np.inf), high])
