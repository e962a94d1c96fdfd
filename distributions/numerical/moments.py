"""The expected value of a function, for a vector of univariate laws with plain parameters.

Panels reach out to some 1e144 interquartile ranges. What lies beyond is either negligible, or a
power law that is summed in closed form or found to diverge; anything else is an error.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from probgraph.distributions.batches import Floats, Indices, flat, members
from probgraph.distributions.interval_mass import is_atom, just_below
from probgraph.distributions.numerical.panels import (
    FEW_FLOATS,
    NEGLIGIBLE_TERM,
    Estimate,
    Panels,
    QuadratureError,
    power_law_shares,
    refine,
)
from probgraph.distributions.numerical.traced import Pointwise, compiled_switches, roots
from probgraph.graph import Array
from probgraph.graph.floats import NEAR_OVERFLOW

if TYPE_CHECKING:
    from probgraph.distributions.distribution import Distribution

# The first panels' edges, in interquartile ranges. The square of the last is still a float.
_REACHES = 2.0 ** np.array(
    [0, 1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256, 352, 480]
)
# Only an integrand that overflows takes values from here up to `NEAR_OVERFLOW`.
_OVERFLOWING = 1e270
# Only this far out does a rising integrand show that it will not turn.
_ASYMPTOTIC = 2.0**24
# Exponents that are this close count as equal: to tell a power law, and to tell that it diverges.
_SAME_POWER, _INDEX_NOISE = 1e-6, 1e-10
# Shares of E[|f(X)|]. So little may be left out of the value, and nodes cannot stand in for a law
# if more than the second lies beyond them.
_NEGLIGIBLE_PART, _NEGLIGIBLE_REMAINDER = 1e-15, 1e-12
# Quartiles that are closer than this say nothing of the scale.
_LEAST_SPREAD = 1e-100
# More mass than this within one float of an end would show in an entropy.
_MOST_UNRESOLVED = 1e-7
# Panels of few floats may hold this share, beyond this multiple of their mass, but no more.
_SINGULAR_SHARE, _SINGULAR_RATIO = 1e-5, 1e3
# A pole is probed so many floats away, or at zero this share of the spread, and so many times
# further. Between the two, a logarithm that changes by less than the last counts as level.
_POLE_FLOATS, _POLE_SHARE, _POLE_RATIO, _LEVEL = 2.0**10, 1e-60, 2.0**10, 0.01
# Towards a pole, a logarithm rises alike over both steps between these multiples of a distance.
# That of a smooth integrand rises 32 times less over the inner one; the share divides the two.
_APPROACH, _SUSTAINED = np.array([1 / 32, 1, 32]), 0.5


class Integral(NamedTuple):
    """A value for each law, the rule that gave it, and where the integrand is not smooth.

    A law's weights are NaN if its value diverges, or if mass is left beyond the last node.
    """

    value: Floats
    nodes: Floats
    weights: Floats
    owner: Indices
    cuts: Floats
    cut_owner: Indices


class _Tail(NamedTuple):
    """One side of each law, as seen at the edges of the first panels."""

    end: Floats  # Where the panels stop.
    rest: Floats  # The closed form of what lies beyond.
    unknown: Floats  # The size of what lies beyond and has no closed form.
    mass: Floats  # The probability beyond.
    nodes: Floats  # Three points, whose weights stand in for the rest.
    weights: Floats


def integrate(
    law: Distribution, count: int, functions: Sequence[Pointwise], for_derivatives: bool
) -> Integral:
    """E[f(X) | X is finite], given f and its switching functions; with none, the entropy."""
    integrand, switches = next(iter(functions), None), functions[1:]
    if integrand is None and not law._has_atoms:
        _require_representable(law)
    if law._hides_breakpoints and not law._range.integer:
        switches = [*switches, *compiled_switches(law.log_prob, count)]
    centre, spread = _centre_and_spread(law, count)
    below, above = (_tail(law, integrand, centre, side * spread) for side in (-1, 1))
    steps = spread * np.concatenate([-_REACHES, [0.0], _REACHES])[:, None]
    known = np.reshape([flat(x, (count,)) for x in law._breakpoints()], (-1, count))
    edges = np.vstack([below.end, above.end, centre + steps]).clip(below.end, above.end)
    panels = Panels.between(edges.ravel(), np.arange(edges.size) % count)
    given = known.ravel(), np.arange(known.size) % count
    # Refining may bring to light more roots of a switching function that is not monotone.
    found: Estimate | None = None
    for _ in range(2):
        cuts, cut_owner = map(np.append, given, roots(switches, *panels.edges))
        inside = (below.end[cut_owner] < cuts) & (cuts < above.end[cut_owner])
        split = _split(law, count, panels, cuts[inside], cut_owner[inside])
        if found is None or split.owner.size > panels.owner.size:
            panels, found = refine(law, integrand, split, centre)
    assert found is not None
    mass, size, value = (
        np.bincount(panels.owner, x, count) for x in (found.mass, found.size, found.value)
    )
    rest, beyond = below.rest + above.rest, below.mass + above.mass
    unknown = below.unknown + above.unknown
    value = _checked(law, integrand, panels, found, value + rest, size, unknown)
    value = value / (mass + beyond)
    if integrand is not None and not law._range.integer:
        _require_integrable(
            law, integrand, cuts, cut_owner, np.where(np.isfinite(value), spread, np.nan)
        )
    if for_derivatives and integrand is not None:
        # What resolves the log density also resolves its derivatives.
        panels, found = refine(law, None, panels, centre)
    nodes = np.hstack([found.nodes.ravel(), below.nodes.ravel(), above.nodes.ravel()])
    weights = np.hstack([found.shares.ravel(), below.weights.ravel(), above.weights.ravel()])
    owner = np.append(np.tile(panels.owner, len(found.nodes)), np.tile(np.arange(count), 6))
    nodes, weights, owner = (each[weights != 0] for each in (nodes, weights, owner))
    heights = 0.0 if integrand is None else np.abs(integrand(nodes, owner))
    keep = np.abs(weights) * (1 + np.nan_to_num(heights / size[owner])) > NEGLIGIBLE_TERM
    usable = np.isfinite(value) & (beyond <= _NEGLIGIBLE_REMAINDER)
    weights = np.where(usable[owner], weights, np.nan)
    return Integral(value, nodes[keep], weights[keep], owner[keep], cuts, cut_owner)


def _centre_and_spread(law: Distribution, count: int) -> tuple[Floats, Floats]:
    """The median and the interquartile range of the finite values."""
    never = law._log_mass_at_infinity
    finite = 1.0 if never is None else -np.expm1(np.asarray(never))
    levels = np.broadcast_to([[0.25], [0.5], [0.75]], (3, count))
    first, centre, third = law.quantile(levels * finite).clip(-NEAR_OVERFLOW, NEAR_OVERFLOW)
    return centre, np.where(third - first > _LEAST_SPREAD, third - first, 1.0)


def _split(law: Distribution, count: int, panels: Panels, cuts: Floats, owner: Indices) -> Panels:
    """The panels, cut at some points, so that an atom at one of those has a panel of its own."""
    cuts = np.floor(cuts) if law._range.integer else cuts
    before = np.asarray(just_below(members(law, (count,), owner), cuts))
    return Panels.between(*map(np.append, panels.edges, ([cuts, before], [owner, owner])))


def _tail(law: Distribution, integrand: Pointwise | None, centre: Floats, unit: Floats) -> _Tail:
    """Judge one side by the integrand times the density, at points that recede by `unit`."""
    is_upper, support, laws = unit[0] > 0, law._range, np.arange(centre.size)
    end = flat(support.high if is_upper else just_below(law, support.low), centre.shape)
    if np.isfinite(end).all():
        return _Tail(end, *np.zeros((3, centre.size)), *np.zeros((2, 3, centre.size)))
    x = (centre + unit * _REACHES[:, None]).clip(-NEAR_OVERFLOW, NEAR_OVERFLOW)
    x = np.rint(x) if support.integer else x
    log_distance = np.log(np.abs(x - centre))
    log_mass = law.log_prob(x) + log_distance
    heights = np.ones(x.shape) if integrand is None else integrand(x, laws)
    fits = (np.abs(heights) < NEAR_OVERFLOW) & (np.abs(x) < NEAR_OVERFLOW)
    terms = log_mass + _log_heights(heights, fits, np.abs(x - centre))

    last = _last_three(fits & (log_mass > -np.log(NEAR_OVERFLOW)))
    run = np.diff(log_distance[last, laws], axis=0)
    inner, decay = -np.diff(terms[last, laws], axis=0) / run
    is_far = (_REACHES[last[-1]] >= _ASYMPTOTIC) & (integrand is not None)
    # A decay that slows outwards, as a logarithmic factor makes it, only diverges the more.
    thins = log_mass[last[-1], laws] < log_mass[last[-2], laws]
    diverges = is_far & thins & (decay <= _INDEX_NOISE) & (decay < inner + _SAME_POWER)
    is_power = np.isinf(end) & (diverges | is_far & (np.abs(decay - inner) < _SAME_POWER))
    rest = np.where(diverges, np.inf, np.exp(terms[last[-1], laws]) / decay)
    # Panels see no further than the last edge, nor where the density or the integrand is no float.
    rows = np.arange(len(x))[:, None]
    unseen = np.where((rows > last[-1]) | (rows == len(x) - 1), terms, -np.inf)
    stop = np.where(is_power, x[last[-1], laws], np.where(np.isinf(end), x[-1], end))
    beyond = law.survival_function(stop) - law.prob(np.inf) if is_upper else law.cdf(stop)
    shares = power_law_shares(log_distance[last, laws] - log_distance[last[-1], laws], decay)
    return _Tail(
        stop,
        np.where(is_power, np.copysign(rest, heights[last[-1], laws]), 0.0),
        np.where(is_power | np.isfinite(end), 0.0, np.exp(np.fmax.reduce(unseen))),
        np.where(np.isinf(end), beyond, 0.0),
        x[last, laws],
        np.where(is_power, shares * rest / np.abs(heights[last, laws]), 0.0),
    )


def _last_three(holds: Array) -> Indices:
    """In each column, the last row where a condition holds, after the two before it."""
    last = np.maximum(len(holds) - 1 - holds[::-1].argmax(axis=0), 2)
    rows: Indices = last + np.arange(-2, 1)[:, None]
    return rows


def _log_heights(heights: Floats, fits: Array, distance: Floats) -> Floats:
    """log |heights|, continued past an overflow if they grow at least exponentially."""
    logs, last, laws = np.log(np.abs(heights)), _last_three(fits), np.arange(heights.shape[1])
    inner, rate = np.diff(logs[last, laws], axis=0) / np.diff(distance[last, laws], axis=0)
    continued = logs[last[-1], laws] + rate * (distance - distance[last[-1], laws])
    floor = np.minimum(logs, np.log(NEAR_OVERFLOW))
    return np.where(~fits & (rate > (1 - _LEVEL) * inner), np.fmax(continued, floor), floor)


def _checked(
    law: Distribution,
    integrand: Pointwise | None,
    panels: Panels,
    found: Estimate,
    value: Floats,
    size: Floats,
    unknown: Floats,
) -> Floats:
    """The value, infinite if the integrand is so with some probability; or else an error."""

    def total(terms: Array) -> Array:
        return np.bincount(panels.owner, np.atleast_2d(terms).sum(axis=0), value.size)

    def refuse(wrong: Array, reason: str) -> None:
        if np.any(wrong & np.isfinite(value)):
            raise QuadratureError(
                f"{type(law).__name__}: quadrature finds that this may be infinite, since {reason}."
            )

    heights = np.abs(found.heights)
    above, below = (total(found.shares * (found.heights == x * NEAR_OVERFLOW)) for x in (1, -1))
    # An overflow, unlike a true infinity, is approached by degrees.
    overflows = total((heights > _OVERFLOWING) & (heights < NEAR_OVERFLOW)) > 0
    unknown = unknown + np.where(overflows, (above + below) * NEAR_OVERFLOW, 0.0)
    for mass, infinity in ((above, np.inf), (below, -np.inf)):
        value = value + np.where((mass > 0) & ~overflows, infinity, 0.0)
    refuse(unknown > _NEGLIGIBLE_PART * size, "the tail is too heavy, or the integrand overflows")
    if not law._range.integer:
        is_narrow = panels.upper - panels.lower < FEW_FLOATS * np.spacing(np.abs(panels.upper))
        atoms = np.asarray(is_atom(members(law, value.shape, panels.owner), panels.upper))
        excess = found.size - _SINGULAR_RATIO * found.mass * size[panels.owner]
        excess = (is_narrow & ~atoms) * np.maximum(excess, 0)
        singular = total(excess)
        # A law that itself spans few floats has no pole for that.
        singular = np.where(total(is_narrow * ~atoms * found.mass) < 0.5, singular, 0.0)
        is_singular = singular > _SINGULAR_SHARE * size
        if integrand is not None and (at := is_singular[panels.owner] & (excess > 0)).any():
            peaks, owner = found.nodes[heights[:, at].argmax(axis=0), at], panels.owner[at]
            away = np.array([[-1], [1]]) * _POLE_FLOATS * np.spacing(np.abs(peaks))
            poles = _keeps_rising(law, value.size, integrand, peaks, away, owner).any(axis=0)
            is_singular = np.bincount(owner, poles, value.size) > 0
        refuse(is_singular, "floats cannot resolve a pole of the integrand")
    return value


def _keeps_rising(
    law: Distribution, count: int, integrand: Pointwise, x: Floats, away: Floats, owner: Indices
) -> Array:
    """Whether the integrand rises as it does at a pole, on the way to `x` from `x + away`."""
    low, high = (flat(end, (count,))[owner] for end in (law._range.low, law._range.high))
    points = (x + np.multiply.outer(_APPROACH, away)).clip(low, high)
    heights = integrand(points.reshape(-1, owner.size), owner).reshape(points.shape)
    inner, outer = -np.diff(np.log(np.abs(heights)), axis=0)
    rises = (inner > _SUSTAINED * outer) & (outer > _SUSTAINED * _LEVEL / 2)
    return np.where(np.isinf(heights[0]), True, rises)


def _require_integrable(
    law: Distribution, integrand: Pointwise, cuts: Floats, owner: Indices, spread: Floats
) -> None:
    """Refuse a pole at a cut, however little mass is near it, unless the integral there shrinks."""
    nearest = np.maximum(_POLE_FLOATS * np.spacing(np.abs(cuts)), _POLE_SHARE * spread[owner])
    distance = np.array([1, _POLE_RATIO])[:, None, None] * nearest
    x = cuts + np.array([[-1], [1]]) * distance
    log_mass = members(law, spread.shape, owner).log_prob(x) + np.log(distance)
    inside = np.isfinite(log_mass).all(axis=0)
    if inside.any():
        owner = np.broadcast_to(owner, inside.shape)[inside]
        near, far = np.log(np.abs(integrand(x[:, inside], owner)))
        rise = near - far + np.subtract(*log_mass[:, inside])
        poles = (near - far > _LEVEL) & (far > -np.inf) & (rise > -_LEVEL)
        at = np.broadcast_to(cuts, inside.shape)[inside]
        if poles.any():
            poles &= _keeps_rising(law, spread.size, integrand, at, x[0, inside] - at, owner)
        if poles.any():
            raise QuadratureError(
                f"{type(law).__name__}: this expectation diverges, since its integrand has a pole "
                f"at {at[poles][0]:g}. Truncate the law."
            )


def _require_representable(law: Distribution) -> None:
    """Refuse an entropy that depends on mass lying within one float of a pole."""
    support = law._range
    at_low = law.cdf(np.nextafter(np.asarray(support.low), np.inf))
    at_high = law.survival_function(np.nextafter(np.asarray(support.high), -np.inf))
    if np.any(np.maximum(at_low, at_high) > _MOST_UNRESOLVED):
        raise QuadratureError(
            f"{type(law).__name__}: the entropy cannot be found by quadrature, since part of the "
            "mass is closer to an end of the support than floats can tell."
        )
