"""The mean, variance and entropy of a univariate law with plain parameters, found numerically.

Panels reach out to some 1e144 interquartile ranges. What lies beyond is either negligible, or a
power law that is summed in closed form or found to diverge; anything else is an error.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from probgraph.distributions.batches import Floats, Indices, flat, in_blocks
from probgraph.distributions.interval_mass import just_below
from probgraph.distributions.numerical.panels import Integrand, Panels, estimate, expectation
from probgraph.graph import Value

if TYPE_CHECKING:
    from probgraph.distributions.distribution import Distribution

_REACHES = 2.0 ** np.array(
    [0, 1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256, 352, 480]
)
_LARGEST = 1e300
# A tail index that is this close to the order of a moment counts as equal to it.
_INDEX_NOISE = 1e-10
# A node that adds less than this to a standardized moment adds nothing to its derivatives either.
_NEGLIGIBLE_TERM = 1e-30
# Nodes cannot stand in for a law if more than this of the moment lies beyond them.
_NEGLIGIBLE_REMAINDER = 1e-12


class _Frame(NamedTuple):
    """A vector of laws, with the median and a measure of the spread of each."""

    law: Distribution
    centre: Floats
    spread: Floats


def mean(law: Distribution) -> Floats:
    """E[X]: infinite if one tail diverges, and NaN if both do."""
    return _for_each(law, lambda frame: frame.centre + frame.spread * _moment(frame, 1))


def variance(law: Distribution) -> Floats:
    """E[(X - E[X])**2]: infinite if it diverges, and NaN if the mean is undefined."""

    def of_frame(frame: _Frame) -> Floats:
        # The median is within one standard deviation of the mean, so this does not cancel.
        first, second = _moment(frame, 1), _moment(frame, 2)
        return np.where(np.isinf(first), np.inf, (second - first**2) * frame.spread**2)

    return _for_each(law, of_frame)


def entropy(law: Distribution) -> Floats:
    """E[-log_prob(X)]."""

    def of_frame(frame: _Frame) -> Floats:
        if not frame.law._has_atoms:
            _require_representable(frame)
        return _integrate(frame, None, order=0)

    return _for_each(law, of_frame)


def rules(law: Distribution, order: int) -> list[Floats]:
    """For each member of the batch, a row of nodes above a row of their probabilities.

    They resolve the log density, and so its derivatives, and the moment of the given `order`. The
    probabilities are NaN if that moment diverges, or still counts beyond the last node.
    """
    found: list[Floats] = []

    def collect(frame: _Frame) -> Floats:
        some, centre, _ = frame
        power = _power(frame, order)
        panels, remainder = _layout(frame, order, some._breakpoints())
        for integrand in (None, power):
            _, panels = expectation(some, integrand, panels, centre)
        *_, nodes, shares = estimate(some, power, panels, centre.size)
        counts = shares * (1 + np.abs(power(nodes, panels.owner))) > _NEGLIGIBLE_TERM
        shares = np.where(np.abs(remainder[panels.owner]) < _NEGLIGIBLE_REMAINDER, shares, np.nan)
        table = np.array([nodes, shares])
        found.extend(table[:, counts & (panels.owner == i)] for i in range(centre.size))
        return remainder

    _for_each(law, collect)
    return found


def _for_each(law: Distribution, quantity: Callable[[_Frame], Floats]) -> Floats:
    def of_block(some: Distribution, count: int) -> Floats:
        levels = np.broadcast_to([[0.25], [0.5], [0.75]], (3, count))
        first, centre, third = some.quantile(levels)
        # Where the quartiles coincide, or nearly so, they say nothing of the scale.
        spread = np.where(third - first > 1e-100, third - first, 1.0)
        return quantity(_Frame(some, centre, spread))

    return in_blocks(law, of_block)


def _moment(frame: _Frame, order: int) -> Floats:
    """E[z**order] for z = (X - centre) / spread."""
    return _integrate(frame, _power(frame, order), order)


def _power(frame: _Frame, order: int) -> Callable[[Floats, Indices], Floats]:
    return lambda x, owner: ((x - frame.centre[owner]) / frame.spread[owner]) ** order


def _integrate(frame: _Frame, integrand: Integrand, order: int) -> Floats:
    """The expected value of an integrand that grows like z**order."""
    panels, remainder = _layout(frame, order)
    return expectation(frame.law, integrand, panels, frame.centre)[0] + remainder


def _layout(frame: _Frame, order: int, cuts: Sequence[Value] = ()) -> tuple[Panels, Floats]:
    """The first panels, which do not straddle the `cuts`, and E[z**order] beyond them."""
    law, centre, spread = frame
    support = law._range
    low, high = flat(just_below(law, support.low), centre.shape), flat(support.high, centre.shape)
    offsets = np.concatenate([-_REACHES[::-1], [0.0], _REACHES])[:, None]
    edges = np.clip((centre + spread * offsets).clip(-_LARGEST, _LARGEST), low, high)
    first = np.where(np.isfinite(low), low, edges[0])
    last = np.where(np.isfinite(high), high, edges[-1])
    edges = np.vstack([first, edges, last])
    total = np.zeros(centre.size)
    for side, end, outermost in ((-1.0, low, edges[1:4]), (1.0, high, edges[-2:-5:-1])):
        if np.isinf(end).any():
            total += side**order * _remainder(frame, outermost, np.isinf(end), order)
    inner = [flat(cut, centre.shape).clip(first, last) for cut in cuts]
    edges = np.sort(np.vstack([edges, *inner]), axis=0)
    owner = np.broadcast_to(np.arange(centre.size), edges[1:].shape)
    panels = Panels(owner.ravel(), edges[:-1].ravel(), edges[1:].ravel())
    return panels.select(panels.lower < panels.upper), total


def _remainder(frame: _Frame, points: Floats, unbounded: Floats, order: int) -> Floats:
    """E[|z|**order] over one tail beyond `points[0]`, judged by the density at three points."""
    law, centre, spread = frame
    log_z = np.log(np.abs(points - centre) / spread)
    log_density = law.log_prob(points) + np.log(spread)
    index, inner_index = -np.diff(log_density, axis=0) / np.diff(log_z, axis=0) - 1
    weight = np.exp(log_density[0] + (order + 1) * log_z[0])
    power_law = np.abs(index - inner_index) < 1e-6
    # An index that falls outwards, as a logarithmic factor makes it, only diverges the more.
    diverges = (index > 0) & (index <= order + _INDEX_NOISE) & (index < inner_index + 1e-6)
    negligible = ~(weight > 1e-15)
    if np.any(unbounded & ~(negligible | (order > 0) & (power_law | diverges))):
        raise ArithmeticError(
            f"{type(law).__name__}: the tail is too heavy for quadrature, since it still counts "
            f"at {np.abs(points[0]).max():.0e} and cannot be extrapolated."
        )
    rest = np.where(diverges, np.inf, np.where(negligible, 0.0, weight / (index - order)))
    return np.where(unbounded, rest, 0.0)


def _require_representable(frame: _Frame) -> None:
    """Refuse an entropy that depends on mass lying within one float of a pole."""
    law, support = frame.law, frame.law._range
    at_low = law.cdf(np.nextafter(np.asarray(support.low), np.inf))
    at_high = law.survival_function(np.nextafter(np.asarray(support.high), -np.inf))
    if np.any(np.maximum(at_low, at_high) > 1e-7):
        raise ArithmeticError(
            f"{type(law).__name__}: the entropy cannot be found by quadrature, since part of the "
            "mass is closer to an end of the support than floats can tell."
        )
