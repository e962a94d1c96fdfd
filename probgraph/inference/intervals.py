"""Confidence intervals from profile likelihoods or from standard errors."""

import math
import warnings
from collections.abc import Iterable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from probgraph.fitting.arguments import progress_bar
from probgraph.fitting.diagnosis import ConvergenceWarning
from probgraph.fitting.labels import ByLabel, Entry, entries_of, entry_called
from probgraph.fitting.reports import Table, Tabular, entry_frame, entry_rows
from probgraph.fitting.result import FitResult
from probgraph.fitting.tables import half_width
from probgraph.graph import Array
from probgraph.inference.profile import Neighbourhood, Profile, ProfileConstraint, ProfilePoint
from probgraph.optimize.factors import SparseFactor, row_lengths

_Names: TypeAlias = str | Iterable[str] | None

# Beyond these many entries in one call, or parameters in the model, profiles would take hours.
_MOST_ENTRIES, _MOST_PARAMETERS = 200, 500
# The deviance at which a start is clear of a plateau.
_OFF_THE_PLATEAU = 1.0
# A curve has this many points, and a logarithmic axis if its ends differ by this factor.
_CURVE_POINTS, _LOGARITHMIC_RATIO = 61, 8
# It goes to this multiple of the interval's deviance or, if it levels off, so far in logarithms or
# in its own scale.
_VIEW, _LOGS_IN_VIEW, _SCALES_IN_VIEW = 1.9, 3.0, 4.0
# For each caller, how to ask for fewer profiles, and how to do without them.
_CURES = {
    "confint": ("Choose some with `names`", 'method="wald"'),
    "estimate": ("Ask for fewer", 'method="delta"'),
    "plot_profile": ("Name one entry by its label", "confint or summary"),
}


class Intervals(Tabular, ByLabel):
    """A dict of `(low, high)` by name, each shaped like its parameter. A label is a key too.

    It prints as a table.
    """

    def to_frame(self) -> Any:
        """A pandas frame of `low` and `high`, by label."""
        return entry_frame(self.axis_names, {"low": self._ends(0), "high": self._ends(1)})

    def _ends(self, side: int) -> dict[str, Array]:
        return {name: np.asarray(pair[side]) for name, pair in self.items()}

    @np.errstate(all="ignore")
    def _table(self) -> Table:
        low, high = self._ends(0), self._ends(1)
        # A quarter of the width is about a standard error, which decides the digits.
        errors = {name: (high[name] - low[name]) / 4 for name in self}
        rows = [[*row[:2], row[3]] for row in entry_rows(self.axis_names, low, errors, high)]
        return Table("Confidence intervals", [], ["parameter", "low", "high"], rows)


@np.errstate(all="ignore")
def confint(
    result: FitResult, level: float, method: str, names: _Names, progress: bool | None
) -> Intervals:
    if not isinstance(method, str) or method not in ("profile", "wald"):
        raise ValueError(f'method must be "profile" or "wald", but it is {method!r}.')
    params, errors = result.params, result.stderr
    if not isinstance(names, Iterable | None):
        raise TypeError(f"names must be a name or a list of names, but it is {names!r}.")
    keys = [names] if isinstance(names, str) else params if names is None else names
    chosen = {key: entries_called(result, key) for key in keys}
    result._require_maximum("confint")
    entries = list(dict.fromkeys(each for found in chosen.values() for each in found))
    if method == "wald":
        reach = half_width(level) * np.array([-1, 1])
        ends = {x: params[x.name][x.where] + reach * errors[x.name][x.where] for x in entries}
    else:
        profiles, ends = Profiles(result, level, len(entries), "confint", holds_one=True), {}
        with progress_bar(progress, "Profiling", len(entries)) as tick:
            for entry in entries:
                ends[entry] = profiles.interval(entry, profiles.of(entry))
                tick()
        profiles.warn()
    intervals = Intervals().labelled(result._joint.axis_names)
    for key, found in chosen.items():
        shape = params[key].shape if key in params else ()
        intervals[key] = tuple(np.transpose([ends[each] for each in found]).reshape(2, *shape))
    return intervals


class Curve(NamedTuple):
    """A profile to be drawn: its `deviances` at `values`, NaN where they are unknown."""

    label: str
    estimate: float
    stderr: float
    values: Array
    deviances: Array
    level: float
    cutoff: float
    interval: tuple[float, float]
    is_log: bool


def is_wide(first: float, last: float) -> bool:
    """Whether the values from `first` to `last` are better seen on a logarithmic axis."""
    return 0 < _LOGARITHMIC_RATIO * first < last


def entries_called(result: FitResult, name: str) -> list[Entry]:
    """The entries of a parameter, or the one with a label."""
    shapes = {each: value.shape for each, value in result.params.items()}
    if not isinstance(name, str):
        raise TypeError(f"A name must be text, such as one of {[*shapes]}, but it is {name!r}.")
    if name in shapes:
        return entries_of(name, shapes[name])
    try:
        return [entry_called(name, shapes, result._joint.axis_names)]
    except KeyError as error:
        raise ValueError(*error.args) from None


@np.errstate(all="ignore")
def profile_curves(result: FitResult, name: str, level: float) -> list[Curve]:
    """The profiles of a parameter's entries, or of the one with a label."""
    chosen = entries_called(result, name)
    result._require_maximum("plot_profile")
    profiles = Profiles(result, level, len(chosen), "plot_profile", holds_one=True)
    curves = [profiles.curve(entry) for entry in chosen]
    profiles.warn()
    return curves


class Profiles:
    """The profiles of one fit. If each `holds_one` entry, a sparse information stays sparse."""

    def __init__(
        self, result: FitResult, level: float, count: int, caller: str, holds_one: bool = False
    ) -> None:
        result._require_likelihood("A profile")
        is_sparse = holds_one and isinstance(result._optimum.covariance_factor, SparseFactor)
        fewer, instead = _CURES[caller]
        if result.n_params > _MOST_PARAMETERS and not is_sparse:
            raise ValueError(
                f"Profiling is limited to a model with {_MOST_PARAMETERS} parameters, but this "
                f"has {result.n_params:,}. Use {instead}."
            )
        if count > _MOST_ENTRIES:
            raise ValueError(
                f"Profiling is limited to {_MOST_ENTRIES} entries, but this is {count:,}. "
                f"{fewer}, or use {instead}."
            )
        held = np.isnan(row_lengths(result._covariance_factor)).sum()
        if is_sparse and held > _MOST_PARAMETERS:
            raise ValueError(
                f"A profile must first follow each parameter that is on a boundary, and {held:,} "
                f"are too many. Use {instead}."
            )
        result._require_unchanged()
        self._result, self._level, self._space = result, level, result._joint.space
        self.near = Neighbourhood(result._joint, result._optimum)
        self._doubts: dict[str, str] = {}
        self.on_rows = np.zeros(self._space.size, bool)  # The support's ends that rest on a row.
        self.cutoff_on_a_row = -2 * math.log1p(-level)
        for name, errors in result.stderr.items():
            for where in np.argwhere(np.isnan(errors)):
                profile = self.of(entry := Entry(name, tuple(where)))
                self.on_rows[profile.constraint.span] = self._rests_on_a_row(
                    entry, profile.constraint
                )
                self._leave_plateau(profile)

    def _leave_plateau(self, profile: Profile) -> None:
        """Move the start of later searches to where the likelihood responds to this entry."""
        points = (profile.crossing(side, _OFF_THE_PLATEAU) for side in (-1, 1))
        if point := next((x for x in points if x and x.deviance > _OFF_THE_PLATEAU / 2), None):
            self.near.inside[profile.constraint.span] = point.u[profile.constraint.span]

    def of(self, entry: Entry) -> Profile:
        errors, slot = self._result.stderr[entry.name], self._space.slots[entry.name]
        index = int(np.ravel_multi_index(entry.where, errors.shape)) if entry.where else 0
        return Profile(self.near, self.near.constraint(slot, index), bool(errors[entry.where] > 0))

    def cutoff(self, profile: Profile) -> float:
        """The deviance that a true value exceeds with probability 1 - level.

        It is chi-square with one degree of freedom. But for an end of the support that rests on a
        row it has two, since the gap from the true end is exponential.
        """
        is_on_a_row = self.on_rows[profile.constraint.span].all()
        return self.cutoff_on_a_row if is_on_a_row else half_width(self._level) ** 2

    def _rests_on_a_row(self, entry: Entry, constraint: ProfileConstraint) -> bool:
        space, index, estimate = self._space, constraint.span.start, self._numbers(entry)[0]
        if space.is_tied[index] or not self.near.geometry.has_moving_edges:
            return False
        if estimate in constraint.ends:
            return estimate not in (space.low[index], space.high[index])
        # Against a row the likelihood is still steep, where on the way to a limit it is flat.
        is_steep = self.near.local_scale(np.eye(1, space.size, index)[0]) < 1
        return is_steep or not constraint.is_logarithmic

    def interval(self, entry: Entry, profile: Profile) -> tuple[float, float]:
        """The two crossings, or the end of the range on a side that has none."""
        estimate, ends = self._numbers(entry)[0], list(profile.constraint.ends)
        label = entry.label(self._result._joint.axis_names)
        for which, side in enumerate((-1, 1)):
            if ends[which] != estimate:
                point = self.crossing(label, profile, side, self.cutoff(profile))
                ends[which] = point.value if point else ends[which]
        return min(ends[0], estimate), max(ends[1], estimate)

    def crossing(
        self, label: str, profile: Profile, side: int, goal: float, hint: Array | None = None
    ) -> ProfilePoint | None:
        """That of a profile, with any doubt about it noted."""
        if (point := profile.crossing(side, goal, hint)) and not point.is_verified:
            self._doubts[label] = "the other parameters could not be fitted at an end"
        if any(each.is_higher for each in profile.points):
            self._doubts[label] = "it rises above the fit's maximum, so that side is left open"
        return point

    def curve(self, entry: Entry) -> Curve:
        """The profile at evenly spaced values."""
        profile, label = self.of(entry), entry.label(self._result._joint.axis_names)
        interval, cutoff = self.interval(entry, profile), self.cutoff(profile)
        if interval[0] == interval[1]:
            raise ValueError(f"{label} is always {interval[0]:g}, so it has no profile.")
        (estimate, stderr), (low, high) = self._numbers(entry), profile.constraint.ends
        first, last = (_edge_of_view(profile, side, cutoff, stderr > 0) for side in (-1, 1))
        is_log = is_wide(first, last)
        values = (np.geomspace if is_log else np.linspace)(first, last, _CURVE_POINTS)
        points = [profile.at(profile.constraint.position_of(x)) for x in values if low < x < high]
        found = [(each.value, each.deviance if each.is_verified else math.nan) for each in points]
        x, deviances = np.transpose(sorted(found + [(estimate, 0.0)] * (first <= estimate <= last)))
        return Curve(label, estimate, stderr, x, deviances, self._level, cutoff, interval, is_log)

    def warn(self, depth: int = 5) -> None:
        """Say which profiles are in doubt, to the caller of the result's method."""
        for label, doubt in self._doubts.items():
            message = f"The profile of {label} is unreliable: {doubt}. Try bootstrap()."
            warnings.warn(message, ConvergenceWarning, stacklevel=depth)

    def _numbers(self, entry: Entry) -> tuple[float, float]:
        name, where = entry
        return float(self._result.params[name][where]), float(self._result.stderr[name][where])


def _edge_of_view(profile: Profile, side: int, cutoff: float, has_error: bool) -> float:
    """A value beyond an interval's end or, if there is no end, some way along the level part."""
    if point := profile.crossing(side, _VIEW * cutoff):
        return point.value
    if math.isfinite(end := profile.constraint.ends[side > 0]):
        return end
    last = profile.crossing(side, cutoff)
    if last is None and not has_error:
        last = profile.crossing(-side, _OFF_THE_PLATEAU)
    position = (last or profile.points[0]).position
    reach = _SCALES_IN_VIEW * (profile.scale if has_error else abs(position))
    reach = _LOGS_IN_VIEW if profile.constraint.is_logarithmic else reach
    return profile.constraint.value_at(position + side * reach)
