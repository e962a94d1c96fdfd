"""Probes the surroundings of a stationary point, where derivatives alone cannot be trusted."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from probgraph.graph import Array
from probgraph.graph.floats import EPSILON
from probgraph.optimize.factors import SparseFactor, row_lengths, with_columns
from probgraph.optimize.information import information_at
from probgraph.optimize.newton import STEADY, Run, newton
from probgraph.optimize.objective import Point, Unconstrained

# Two values are equal within this share of a unit, and this multiple of their rounding error.
_EQUAL, _ROUNDING_MULTIPLE = 1e-7, 200
# The quadratic model is tested by moves that should fall this far, and at least this many times
# the rounding error. Their mean fall must be between these multiples of that.
_TEST_FALL, _TEST_FALL_IN_NOISE, _QUADRATIC_FALLS = 1e-5, 1e3, (0.7, 1.4)
# Along a curved valley the fall is larger, since the other coordinates are only searched for.
_VALLEY_FALL = 1e-3
# A fall of this share of a unit is clear, and this share of a clear fall is no longer level.
_CLEAR_FALL, _LEVEL_SHARE = 1e-2, 0.1
# Once a logarithm has moved further, overflow may be all that a fall shows.
_TRUSTED_LOG_STEP = 8
# Multiples of a direction to try: finely spaced, so as not to step over a hill on a plateau.
_DISTANCES = 1.3 ** np.arange(-8, 26)
# Fewer serve along Newton's step on a concave asymptote, which has no hill behind it.
_STRIDES = _DISTANCES[11::4]
# A coordinate with no unit of its own is moved by this share of its size.
RELATIVE_STEP = 1 / 16
# Moves along a profile, in units of what one term could resolve; and where that is not known.
_PROFILE_DISTANCES, _DECADES = (0.1, 0.3, 1.0), 10.0 ** np.arange(-12, 13)
# Limits on the work: the coordinates that are profiled, and the steps of each search for the rest.
MOST_PROFILED, _PROFILE_STEPS, _REST_STEPS = 6, 15, 60
# With more coordinates than this, they are tested in groups, and fewer profiles are followed.
_FEW_COORDINATES, _PROFILED_AMONG_MANY = 16, 2
# Two profiles are the same if the cosine between them is this close to one.
_PARALLEL = 1e-6
# A move is negligible below this share of each coordinate, and of a standard error.
_NEGLIGIBLE = 1e-4
# A sum of slopes that is below this share of their size is zero.
_CANCELLED = 1e-9


class Surroundings(NamedTuple):
    """What lies around a stationary point."""

    unidentified: Array  # The coordinates along whose profiles the objective is not quadratic.
    # A direction in which the objective rises for ever, if there is one.
    recession: Array | None = None
    is_quadratic: bool = False  # Whether it falls on all sides just as its information says.
    higher: Array | None = None  # A better point, if one was seen; then the rest is not known.
    is_redundant: bool = False  # Whether the unidentified matter nowhere but in combination.


def tolerance(objective: Unconstrained, point: Point) -> float:
    """The difference within which a value counts as equal to that of a point."""
    return float(_EQUAL * objective.unit + _ROUNDING_MULTIPLE * point.noise)


def surroundings(objective: Unconstrained, run: Run, start: Array) -> Surroundings:
    """Look around the end of a run that began at `start`."""
    probe, none = _Probe(objective, run), np.zeros(len(start), bool)
    try:
        if probe.is_redundant(start):
            return Surroundings(probe.flat_coordinates(), is_redundant=True)
        unidentified = probe.not_quadratic()
        for direction, distances in probe.candidates(start, unidentified):
            if probe.is_recession(direction, distances):
                return Surroundings(unidentified, direction)
        is_peak = run.information.is_definite and unidentified.sum() <= MOST_PROFILED
        most = MOST_PROFILED if is_peak or len(start) <= _FEW_COORDINATES else _PROFILED_AMONG_MANY
        chosen = np.flatnonzero(unidentified)[:most]
        for index, is_new in zip(chosen, probe.are_distinct(chosen), strict=True):
            if is_peak or is_new:  # Once it is no peak, a profile can only show a higher point.
                is_peak &= probe.profile_falls(index)
    except _Higher as higher:
        return Surroundings(none, higher=higher.args[0])
    if is_peak:
        return Surroundings(none, is_quadratic=not unidentified.any())
    return Surroundings(unidentified)


def rest_of(
    objective: Unconstrained, u: Array, held: Array, known: Point | None = None
) -> tuple[Run, Surroundings] | None:
    """The maximum over the coordinates not `held`, if one is reached, and its surroundings.

    The objective at `u` may be `known`.
    """
    rest = objective.restricted(u, held)
    run = newton(rest, known.among(~held) if known else rest.at(u[~held]), _REST_STEPS)
    if run.termination == "converged":
        return run, Surroundings(np.zeros(len(run.point.u), bool))
    around = surroundings(rest, run, u[~held]) if run.is_stationary else None
    return (run, around) if around and around.higher is None else None


def profiled(
    objective: Unconstrained, u: Array, index: int, is_rough: bool = False
) -> tuple[Array, float]:
    """The best point near `u` with the same value of one coordinate, and the value there."""
    held = np.arange(len(u)) == index
    rest, moved = objective.restricted(u, held), u.copy()
    if not (point := rest.at(u[~held])).is_finite:
        return u, -np.inf
    point = newton(rest, point, _PROFILE_STEPS, is_rough=is_rough).point
    moved[~held] = point.u
    return moved, point.value


class _Higher(Exception):
    """A better point was seen."""


class _Probe:
    def __init__(self, objective: Unconstrained, run: Run) -> None:
        self._objective, self._point, self._information = objective, run.point, run.information
        self._sharpness = np.sqrt(np.abs(self._point.information.diagonal()))
        self._tolerance = tolerance(objective, run.point)
        self._expected = max(_TEST_FALL * objective.unit, _TEST_FALL_IN_NOISE * run.point.noise)
        self._factor, self._errors = run.information.factor, row_lengths(run.information.factor)
        self._rng, self._values = np.random.default_rng(0), dict[bytes, float]()

    def _heading(self, index: int | np.intp) -> Array:
        """The unit vector, among the factor's axes, along a coordinate's profile."""
        heading: Array = self._factor[index] / self._errors[index]
        return heading

    def _fall(self, move: Array) -> float:
        if (key := move.tobytes()) not in self._values:
            self._values[key] = self._objective.value(self._point.u + move)
        value = self._values[key]
        if self._is_higher(self._point.u + move, value):
            # The nearest better point is the least likely to lie on another plateau.
            while self._is_higher(u := self._point.u + move / 2, self._objective.value(u)):
                move = move / 2
            raise _Higher(self._point.u + move)
        return float(self._point.value - value)

    def _is_higher(self, u: Array, value: float) -> bool:
        rounding = _ROUNDING_MULTIPLE * EPSILON * float(np.abs(u) @ self._sharpness)
        return bool(self._point.value + self._tolerance + rounding < value < np.inf)

    def _is_quadratic(self, heading: Array) -> bool:
        """Whether the fall along some of the factor's axes is what the information says."""
        move = np.sqrt(2 * self._expected) * (self._factor @ heading)
        falls, (least, most) = (self._fall(move), self._fall(-move)), _QUADRATIC_FALLS
        ratio = float(sum(falls) / (2 * self._expected * heading @ heading))
        return min(falls) > 0 and least < ratio < most

    def _at_random(self, among: Array) -> Array:
        return np.where(among, self._rng.choice([-1.0, 1.0], len(among)), 0)

    def flat_coordinates(self) -> Array:
        """Those whose profiles run so far along flat or convex axes as to spoil their fall."""
        concave = row_lengths(with_columns(self._factor, self._information.signs == 1))
        found: Array = ~((concave / self._errors) ** 2 > _QUADRATIC_FALLS[0])
        return found

    def is_redundant(self, start: Array) -> bool:
        """Whether it is a peak but for flat axes, along which it has no slope far away either."""
        objective, signs = self._objective, self._information.signs
        if signs.all() or (signs < 0).any() or self._expected > _TEST_FALL * objective.unit:
            return False
        flat, heading = self._factor @ self._at_random(signs == 0), self._at_random(signs == 1)
        far = np.sqrt(objective.weight / len(signs)) / 2 * (self._factor @ heading)
        far /= max(objective.log_step(far), 1)
        slopes = objective.value_and_gradient(self._point.u + far)[1] * flat
        # A coordinate with no slope at all may be on a plateau, unless it is a level without rows.
        unfelt, has_levels = self._sharpness == 0, isinstance(self._factor, SparseFactor)
        is_plateau = (unfelt & (self._point.u != start) if has_levels else unfelt).any()
        is_level = abs(slopes.sum()) <= _CANCELLED * abs(slopes).sum() < np.inf
        return bool(is_level and not is_plateau and heading.any()) and self._is_quadratic(heading)

    def not_quadratic(self) -> Array:
        """The coordinates along whose profiles the fall is not what the information says."""
        every = np.arange(len(self._errors))
        if len(every) <= _FEW_COORDINATES:
            return ~np.array([self._is_quadratic(self._heading(x)) for x in every], bool)
        found = self.flat_coordinates()
        for among in filter(np.any, (self._information.signs < 0, self._information.signs == 0)):
            self._is_quadratic(self._at_random(among))  # It is not, but may show a higher point.
        changing = np.flatnonzero(self._are_changing() & ~found)
        sample = self._rng.permutation(changing)[:_PROFILED_AMONG_MANY]
        found[changing] = not any(self._is_quadratic(self._heading(x)) for x in sample)
        groups = [every[~found]]
        while groups:
            group = groups.pop()
            mixed = self._at_random(np.isin(every, group)) / self._errors @ self._factor
            if group.size and not self._is_quadratic(mixed):
                found[group] = len(group) == 1
                groups += np.array_split(group, 2) if len(group) > 1 else []
        return found

    def _are_changing(self) -> Array:
        """Which errors change over another of Newton's steps, as they do on an asymptote."""
        point = self._objective.at(self._point.u + self._information.solve(self._point.gradient))
        errors = row_lengths(information_at(self._objective, point).factor)
        found: Array = abs(errors / self._errors - 1) > STEADY
        return found

    def candidates(self, start: Array, unidentified: Array) -> Iterator[tuple[Array, Array]]:
        """Possible directions of recession, each with its multiples to try.

        They are Newton's step, the way come, and single coordinates.
        """
        u, objective = self._point.u, self._objective
        step = np.where(unidentified, self._information.solve(self._point.gradient), 0)
        if self._information.is_definite and step.any():
            yield step / max(objective.log_step(step), 1), _STRIDES
        for direction in (step, np.where(unidentified, u - start, 0)):
            if direction.any():
                yield direction / max(objective.log_step(direction), 1), _DISTANCES
        for index in np.flatnonzero(unidentified)[:MOST_PROFILED]:
            direction = np.zeros(len(u))
            direction[index] = 1 if objective.is_bounded[index] else RELATIVE_STEP * u[index] or 1
            yield from ((direction, _DISTANCES), (-direction, _DISTANCES))

    def is_recession(self, direction: Array, distances: Array) -> bool:
        """Whether the objective falls clearly behind the point, and not at all ahead of it."""
        clear = _CLEAR_FALL * self._objective.unit + self._tolerance / _LEVEL_SHARE
        sizes = np.maximum(abs(self._point.u), self._objective.is_bounded)
        sizes = np.fmin(sizes, 1 / self._sharpness)
        least = _NEGLIGIBLE / np.max(abs(direction) / sizes, where=direction != 0, initial=0)
        log_step = self._objective.log_step(direction)
        for distance in distances[distances > least]:
            ahead, behind = self._fall(distance * direction), self._fall(-distance * direction)
            if ahead > _LEVEL_SHARE * clear and distance * log_step < _TRUSTED_LOG_STEP:
                return False
            if behind > clear:
                return True
        return False

    def are_distinct(self, indexes: Array) -> Array:
        """Whose profiles do not lie along an earlier one's."""
        headings = np.reshape([*map(self._heading, indexes)], (len(indexes), len(self._errors)))
        return np.asarray(~np.tril(abs(headings @ headings.T) > 1 - _PARALLEL, -1).any(axis=1))

    def profile_falls(self, index: int) -> bool:
        """Whether moving one coordinate either way loses something, however the rest respond."""
        sharpness, error = self._sharpness[index], self._errors[index]
        along = self._factor @ self._heading(index) / error
        unit = np.sqrt(self._objective.weight) / sharpness if sharpness else self._reach(along)

        def fall(distance: float) -> float:
            # Unless this may be a peak, only a higher point is sought, and rough steps serve.
            u, is_rough = self._point.u + distance * along, not self._information.is_definite
            u, value = profiled(self._objective, u, index, is_rough)
            if self._is_higher(u, value):
                raise _Higher(u)
            return float(self._point.value - value)

        shares = (
            _PROFILE_DISTANCES[-1:] if self._objective.objective.is_costly else _PROFILE_DISTANCES
        )
        falls = [fall(x) for x in np.outer(shares, [unit, -unit]).ravel()]
        if min(falls[-2:]) > self._tolerance or not self._information.is_definite:
            return min(falls[-2:]) > self._tolerance
        # A straight line leaves a narrow, curved valley at once, but its profile is quadratic.
        expected = max(_VALLEY_FALL * self._objective.unit, _TEST_FALL_IN_NOISE * self._point.noise)
        distance, (least, most) = np.sqrt(2 * expected) * error, _QUADRATIC_FALLS
        return all(least < fall(x) / expected < most for x in (distance, -distance))

    def _reach(self, direction: Array) -> float:
        """A distance along a direction without curvature at which the objective has fallen."""
        return next((x for x in _DECADES if self._fall(x * direction) > self._objective.unit), 1.0)
