"""Confidence intervals from profile likelihoods or from standard errors."""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np
from scipy import special

from probgraph.fitting.inference.labels import Entry
from probgraph.fitting.inference.pins import pin_for
from probgraph.fitting.inference.profile import Profile, Spot
from probgraph.fitting.inference.summit import Summit
from probgraph.fitting.progress import progress_bar
from probgraph.fitting.search.outcome import ConvergenceWarning
from probgraph.graph import Array

if TYPE_CHECKING:
    from probgraph.fitting.result import FitResult

Intervals: TypeAlias = dict[str, tuple[Array, Array]]

# The most entries profiled in one call, and the most parameters of a model that is profiled.
_MOST_ENTRIES, _MOST_PARAMETERS = 200, 500
_CURVE_POINTS = 61
# How far down the profile a start lies that is clear of a plateau.
_OFF_THE_PLATEAU = 0.5


def half_width(level: float) -> float:
    """The number of standard errors on each side of a Wald interval."""
    return -float(special.ndtri((1 - level) / 2))


def wald_intervals(result: FitResult, names: Iterable[str], level: float) -> Intervals:
    """Each estimate, less and plus a multiple of its standard error."""
    reach = {name: half_width(level) * result.stderr[name] for name in names}
    return {name: (result.params[name] - x, result.params[name] + x) for name, x in reach.items()}


@np.errstate(all="ignore")
def profile_intervals(
    result: FitResult, names: Iterable[str], level: float, progress: bool | None
) -> Intervals:
    """The values at which each entry's profile has fallen as far as the level requires."""
    ends = {name: tuple(np.empty(result.params[name].shape) for _ in range(2)) for name in names}
    entries = [Entry(name, i) for name in ends for i in np.ndindex(result.params[name].shape)]
    profiles = Profiles(result, level, len(entries))
    with progress_bar(progress, "Profiling", len(entries)) as tick:
        for entry in entries:
            low, high = ends[entry.name]
            low[entry.where], high[entry.where] = profiles.interval(entry, profiles.of(entry))
            tick()
    profiles.warn()
    return {name: (low[()], high[()]) for name, (low, high) in ends.items()}


class Curve(NamedTuple):
    """A profile to be drawn: it lies `drops` below the maximum at `values`, NaN where unknown."""

    label: str
    estimate: float
    stderr: float
    values: Array
    drops: Array
    level: float
    cutoff: float
    interval: tuple[float, float]
    is_log: bool


@np.errstate(all="ignore")
def profile_curves(result: FitResult, entries: list[Entry], level: float) -> list[Curve]:
    """The profiles of some entries, to somewhat beyond their intervals."""
    profiles = Profiles(result, level, len(entries))
    curves = [profiles.curve(entry) for entry in entries]
    profiles.warn()
    return curves


class Profiles:
    """The profiles of one fit. Use it with NumPy's floating-point warnings off."""

    def __init__(self, result: FitResult, level: float, count: int) -> None:
        if count > _MOST_ENTRIES or result.n_params > _MOST_PARAMETERS:
            raise ValueError(
                f"Profiling is limited to {_MOST_ENTRIES} entries of a model with "
                f"{_MOST_PARAMETERS} parameters, but this is {count:,} of {result.n_params:,}. "
                'Choose some with `names`, or use method="wald".'
            )
        self._result, self._level = result, level
        self._summit = Summit(result._problem, result._outcome)
        self._slots = {slot.name: slot for slot in result._problem.layout.slots}
        self._doubts: dict[str, str] = {}
        for name, errors in result.stderr.items():
            for index in np.argwhere(np.isnan(errors)):
                self._leave_plateau(self.of(Entry(name, tuple(index))))

    def _leave_plateau(self, profile: Profile) -> None:
        """Move the start of later searches to where the likelihood responds to this entry."""
        spots = (profile.crossing(side, _OFF_THE_PLATEAU) for side in (-1, 1))
        if spot := next(
            (each for each in spots if each and each.drop > _OFF_THE_PLATEAU / 2), None
        ):
            self._summit.inside[profile.pin.span] = spot.u[profile.pin.span]

    def of(self, entry: Entry) -> Profile:
        """An entry's profile, not yet explored."""
        errors = self._result.stderr[entry.name]
        position = int(np.ravel_multi_index(entry.where, errors.shape)) if entry.where else 0
        pin = pin_for(self._slots[entry.name], position, self._summit)
        return Profile(self._summit, pin, has_error=bool(errors[entry.where] > 0))

    def cutoff(self, entry: Entry, profile: Profile) -> float:
        """The drop that a true value exceeds with probability 1 - level.

        Twice the drop is chi-square with one degree of freedom. But for an end of the support
        that rests on a row it has two, since the gap from the true end is exponential.
        """
        if self._rests_on_a_row(entry, profile):
            return -math.log1p(-self._level)
        return half_width(self._level) ** 2 / 2

    def _rests_on_a_row(self, entry: Entry, profile: Profile) -> bool:
        problem, pin = self._result._problem, profile.pin
        layout, index = problem.layout, pin.span.start
        has_error = not np.isnan(self._result.stderr[entry.name][entry.where])
        if has_error or layout.is_tied[index] or not problem.formulas.moving_ends:
            return False
        if self._estimate(entry) in pin.ends:
            return self._estimate(entry) not in (layout.low[index], layout.high[index])
        # Against a row the likelihood is still steep, where on the way to a limit it is flat.
        return not pin.is_logarithmic or self._summit.reach(np.eye(layout.size)[index]) < 1

    def interval(self, entry: Entry, profile: Profile) -> tuple[float, float]:
        """The two crossings, or the end of the range on a side that has none."""
        estimate, ends = self._estimate(entry), list(profile.pin.ends)
        for which, side in enumerate((-1, 1)):
            if ends[which] == estimate:
                continue
            if spot := profile.crossing(side, self.cutoff(entry, profile)):
                ends[which] = spot.value
            if spot and not spot.is_verified:
                self._doubt(entry, "the other parameters could not be fitted at an end")
        if any(spot.is_higher for spot in profile.spots):
            self._doubt(entry, "it rises above the fit's local maximum, so that side is left open")
        return min(ends[0], estimate), max(ends[1], estimate)

    def curve(self, entry: Entry) -> Curve:
        """The profile at evenly spaced values."""
        profile, label = self.of(entry), entry.label(self._result._axis_names)
        interval, cutoff = self.interval(entry, profile), self.cutoff(entry, profile)
        if interval[0] == interval[1]:
            raise ValueError(f"{label} is always {interval[0]:g}, so it has no profile.")
        estimate, stderr = (
            self._estimate(entry),
            float(self._result.stderr[entry.name][entry.where]),
        )
        first, last = (_edge_of_view(profile, side, cutoff, stderr > 0) for side in (-1, 1))
        is_log = 0 < 8 * first < last
        values = (np.geomspace if is_log else np.linspace)(first, last, _CURVE_POINTS)
        inside = values[(values > profile.pin.ends[0]) & (values < profile.pin.ends[1])]
        spots = [profile.at(profile.pin.place_of(value)) for value in inside]
        top = [(estimate, 0.0)] if first <= estimate <= last else []
        found = [(spot.value, spot.drop if spot.is_verified else math.nan) for spot in spots]
        x, drops = np.transpose(sorted(found + top))
        return Curve(label, estimate, stderr, x, drops, self._level, cutoff, interval, is_log)

    def warn(self) -> None:
        """Say which profiles are in doubt, to the caller of the result's method."""
        for label, doubt in self._doubts.items():
            message = f"The profile of {label} is unreliable: {doubt}. Try bootstrap()."
            warnings.warn(message, ConvergenceWarning, stacklevel=5)

    def _doubt(self, entry: Entry, doubt: str) -> None:
        self._doubts[entry.label(self._result._axis_names)] = doubt

    def _estimate(self, entry: Entry) -> float:
        return float(self._result.params[entry.name][entry.where])


def _edge_of_view(profile: Profile, side: int, cutoff: float, has_error: bool) -> float:
    """A value beyond an interval's end or, if there is no end, some way along the level part."""
    if spot := profile.crossing(side, 1.9 * cutoff):
        return spot.value
    if math.isfinite(end := profile.pin.ends[side > 0]):
        return end
    last: Spot | None = profile.crossing(side, cutoff)
    if last is None and not has_error:
        last = profile.crossing(-side, _OFF_THE_PLATEAU)
    place = (last or profile.spots[0]).place
    reach = 3.0 if profile.pin.is_logarithmic else 4 * (profile.scale if has_error else abs(place))
    return profile.pin.value_at(place + side * reach)
