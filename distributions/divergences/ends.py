"""What an end of p's support adds to a divergence, beyond the last point that floats can reach.

The distance is taken from a finite end, and else from the median. Beyond that point, the mass of p
is taken to follow a power of the distance, and log(p / q) a power or the logarithm of it.
"""

from typing import NamedTuple

import numpy as np

from probgraph.distributions.batches import Floats, flat
from probgraph.distributions.distribution import Distribution
from probgraph.graph import Array
from probgraph.graph.floats import NEAR_OVERFLOW, NEAR_UNDERFLOW
from probgraph.special.logarithms import LOG_2

# So many doublings keep the square of a distance within the range of floats.
_DOUBLINGS = 480
# A mass that underflows is negligible beside any log density up to this size.
_LARGEST_LOG = 1e290
# Nodes stay this share of the spread from an end, which is many floats if there is room for them.
_NEAREST, _FEWEST_ULPS, _MOST_ULPS = 2.0**-34, 2**4, 2**16
# So many find the last point to within a hundredth of a doubling.
_BISECTIONS = 16
# The first panels' edges, as shares of the doublings. They are densest where the mass is.
_FIRST_EDGES = np.linspace(0, 1, 49)[:, None] ** 2
# A log density that goes from below this to -inf has left the range of floats, not the support.
_OUT_OF_RANGE = -600.0
# Two powers that are this close are equal, which makes the integral diverge.
_POWER_NOISE = 1e-6
# A ratio of two powers that grows by this factor from point to point has no bound.
_GAINING = 1.01
# An integrand that is this large and still rising counts as infinite, wherever it may turn.
_VAST = 1e100


class End(NamedTuple):
    """For each pair of a vector: edges for panels up to the last point, and what lies beyond."""

    edges: Floats
    mass: Floats
    log_ratio: Floats  # The mean of log(p / q) over that mass; inf if it diverges.
    error: Floats  # By how much their product changes if it is judged from further in.


def explore(p: Distribution, q: Distribution, centre: Floats, spread: Floats, side: int) -> End:
    """The upper end if `side` is 1, and the lower if it is -1."""
    low, high = (flat(x, centre.shape) for x in (p._range.low, p._range.high))
    end = high if side > 0 else low
    is_far, is_whole = np.isinf(end), p._range.integer
    unit = np.exp2(np.floor(np.log2(np.fmin(spread, (high - low) / 4))))
    ulp = np.maximum(np.spacing(np.abs(end)), NEAR_UNDERFLOW)
    nearest = np.clip(_NEAREST * unit, _FEWEST_ULPS * ulp, _MOST_ULPS * ulp)
    farthest = np.minimum(np.maximum(unit, 1) * 2.0**_DOUBLINGS, NEAR_OVERFLOW)
    room = np.log2(np.where(is_far, farthest, unit)) - np.log2(np.where(is_far, unit, nearest))
    limit = np.floor(np.where(is_far, room, np.clip(room, 0, _DOUBLINGS)))
    start = np.where(is_far, 0.0, np.log2(unit / np.maximum(np.abs(centre - end), unit)))

    def distance(steps: Floats) -> Floats:
        return np.asarray(np.exp2(np.log2(unit) + np.where(is_far, steps, -steps)))

    def point(steps: Floats) -> Floats:
        x: Floats = np.where(is_far, centre + side * distance(steps), end - side * distance(steps))
        return np.rint(x) if is_whole else x

    def log_densities(steps: Floats) -> Floats:
        return np.array([law.log_prob(point(steps)) for law in (p, q)])

    def is_reached(steps: Floats) -> Array:
        return np.asarray((np.abs(log_densities(steps)) < _LARGEST_LOG).all(axis=0))

    last, beyond = np.where(is_reached(limit), limit, start), limit
    for _ in range(_BISECTIONS * bool(np.any(last < beyond))):
        middle = (last + beyond) / 2
        last, beyond = np.where(is_reached(middle), [middle, beyond], [last, middle])
    # The four points that judge the trend keep to the outer half of the way from the median.
    stride = np.where(is_far, 1.0, np.minimum((last - start) / 6, 1))
    outermost = last - stride * np.arange(4)[:, None]
    log_p, log_q = logs = log_densities(outermost)
    is_lost = ~(np.abs(log_densities(beyond)) < _LARGEST_LOG)
    # Where a density simply stops, and at the last of some counts, the panels go all the way.
    stops = (is_lost & (logs[:, 0] > _OUT_OF_RANGE)).any(axis=0) | ~np.isfinite(logs).all((0, 1))
    stops |= ~is_far & is_whole
    edges = point(start + (np.where(stops, limit, last) - start) * _FIRST_EDGES)
    edges[-1] = np.where(stops & ~is_far, end, edges[-1])

    log_masses = log_p + np.log(distance(outermost))
    decay, growth, means = _extrapolated(log_masses, log_p - log_q, stride * LOG_2)
    masses = np.exp(log_masses[0]) / decay
    size = np.exp(log_masses[0] + np.log1p(np.abs(log_q[0])))
    diverges = _diverges(decay, growth, is_lost[1], size)
    error = np.abs(masses[0] * means[0] - masses[1] * means[1])
    error = np.where((decay > growth).all(axis=0), error, size * _DOUBLINGS)
    is_empty = stops | (masses[0] == 0) | ~(decay[0] > growth[0])
    return End(
        edges,
        np.where(is_empty, 0.0, masses[0]),
        np.where(diverges & ~stops, np.inf, np.where(is_empty, 0.0, means[0])),
        np.where(stops | diverges | (size == 0), 0.0, error),
    )


def _extrapolated(
    log_masses: Floats, log_ratios: Floats, step: Floats
) -> tuple[Floats, Floats, Floats]:
    """The power by which the mass falls, that by which the log ratio rises, and its mean beyond.

    The rows are four points, from the outermost in, whose log distances differ by `step`. Each
    result has a row from the first three of them, and another from the last three.
    """
    decay = np.diff(log_masses, axis=0)[:2] / step
    rises = -np.diff(log_ratios, axis=0)
    # Smaller rises may be rounding, and their ratio would then be anything.
    is_power = (rises[:2] > rises[1:]) & (rises[1:] > 1)
    growth = np.where(is_power, np.log(rises[:2] / rises[1:]) / step, 0.0)
    slope = np.where(growth > 0, growth / -np.expm1(-growth * step), 1 / step)
    return decay, growth, log_ratios[0] + rises[0] * (slope / (decay - growth))


def _diverges(decay: Floats, growth: Floats, overflows: Array, size: Floats) -> Array:
    """Whether the log ratio outgrows the mass in the end, given the integrand's last `size`.

    Where q's log density `overflows`, the last point is near, and the powers' trend must tell.
    """
    margin = decay - growth
    rises = (growth[0] > 0) & (margin[0] < _POWER_NOISE)
    may_turn = overflows & (margin[0] - margin[1] > _GAINING - 1) & (size < _VAST)
    gains = (growth[1] > 1) & (growth[0] * decay[1] > _GAINING * growth[1] * decay[0])
    verdict: Array = (rises & ~may_turn) | (gains & overflows)
    return verdict
