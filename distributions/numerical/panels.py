"""Expected values by adaptive quadrature, or summation, for a vector of plain laws at once."""

from __future__ import annotations

from itertools import pairwise
from math import factorial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from probgraph import ops
from probgraph.distributions.batches import Floats, Indices, members
from probgraph.distributions.interval_mass import is_atom, quadrature_rule
from probgraph.distributions.numerical.traced import Pointwise
from probgraph.graph import Array
from probgraph.graph.floats import NEAR_OVERFLOW

if TYPE_CHECKING:
    from probgraph.distributions.distribution import Distribution

# A node that adds this share of an integral adds nothing to its derivatives either.
NEGLIGIBLE_TERM = 1e-30
# In a panel of fewer floats than this, the integrand is known only roughly.
FEW_FLOATS = 1e4
# Where the mass is, an integrand changes across a panel by at most this many times itself.
_STEEPEST = 1e3
# The relative error of a panel, a little above the rounding of its sum.
_TOLERANCE = 1e-13
# Masses may differ by this much from rounding alone, even in a family with a naive cdf. Nodes may
# miss the second share of a panel's mass, and rounding its ends may explain up to the third.
_MASS_NOISE, _MASS_TOLERANCE, _MOST_ROUNDING = 1e-14, 1e-9, 1e-3
# A panel whose ends are this many times as far from an origin is split in proportion. One that ends
# at zero is split at the second share of its middle, or it would take a thousand rounds.
_WIDE_RATIO, _NEAR_ZERO = 8, 1 / 128
# An integrand that needs more is noisy, or has jumps that no cut has found.
_MOST_PANELS = 50_000
# Lobatto's rule has the degree of Gauss's four nodes, and sees a jump or a steep rise that lies
# outside those. Its ends are moved in a little, to be on this side of a cut.
_CHECK_NODES = np.array([1e-12, (1 - (3 / 7) ** 0.5) / 2, 0.5, (1 + (3 / 7) ** 0.5) / 2, 1 - 1e-12])
_CHECK_WEIGHTS = np.array([9, 49, 64, 49, 9]) / 180


class QuadratureError(ArithmeticError, ValueError):
    """An integral that cannot be found. As a ValueError, it makes a search avoid the parameters."""


class Panels(NamedTuple):
    """Intervals lower < x <= upper, each of the law numbered `owner`."""

    owner: Indices
    lower: Floats
    upper: Floats

    @classmethod
    def between(cls, edges: Floats, owner: Indices) -> Panels:
        """The panels between the neighbouring edges of each law, in order."""
        order = np.lexsort((edges, owner))
        edges, owner = edges[order], owner[order]
        panels = cls(owner[1:], edges[:-1], edges[1:])
        return panels.select((owner[1:] == owner[:-1]) & (panels.lower < panels.upper))

    @property
    def edges(self) -> tuple[Floats, Indices]:
        """All the ends, and the number of the law of each."""
        return np.append(self.lower, self.upper), np.tile(self.owner, 2)

    def select(self, keep: NDArray[np.bool_]) -> Panels:
        """The panels for which `keep` holds."""
        return Panels(self.owner[keep], self.lower[keep], self.upper[keep])


class Estimate(NamedTuple):
    """What a rule finds, with the panels along the last axis."""

    value: Floats
    size: Floats  # The same sum with absolute values.
    noise: Floats  # What rounding the nodes to floats may do to the value.
    mass: Floats
    bound: Floats  # The most by which the value can be wrong.
    check: Floats  # The value by a rule that includes the ends.
    resolved: NDArray[np.bool_]  # The nodes account for the panel's mass.
    nodes: Floats
    shares: Floats  # The probability that each node stands for.
    heights: Floats


def refine(
    law: Distribution, integrand: Pointwise | None, panels: Panels, centre: Floats
) -> tuple[Panels, Estimate]:
    """Panels that resolve the integrand, or else minus the log density, and the sums over them.

    A panel is split until its halves agree with it, and until its nodes account for the mass
    that the tails give it; so no spike, atom or singular end can hide between the nodes.
    """
    count = centre.size
    size, spent = np.zeros((2, count))
    whole = _estimate(law, integrand, panels, count).check
    final: list[tuple[Array, ...]] = []
    while panels.owner.size or not final:
        spent += np.bincount(panels.owner, minlength=count)
        if spent.max() > _MOST_PANELS:
            raise QuadratureError(
                f"{type(law).__name__}: quadrature did not settle within {_MOST_PANELS:,} panels. "
                "The integrand is too rough, or the law's density and cdf disagree; average a "
                "sample instead."
            )
        owner, lower, upper = panels
        middle = _middle(law, panels, centre)
        halves = Panels(np.tile(owner, 2), np.append(lower, middle), np.append(middle, upper))
        parts = _estimate(law, integrand, halves, count)
        value, extent, noise, _, bound = (field.reshape(2, -1).sum(axis=0) for field in parts[:5])
        extent = np.nan_to_num(extent)
        scale = size + np.bincount(owner, extent, count)
        settled = np.abs(value - whole) <= _TOLERANCE * (scale[owner] / 10 + extent) + noise
        settled &= parts.resolved.reshape(2, -1).all(axis=0)
        if integrand is not None:
            settled |= bound <= _TOLERANCE * scale[owner] / 100
        settled |= (middle <= lower) | (middle >= upper) | np.isnan(value)
        size += np.bincount(owner[settled], extent[settled], count)
        unsettled = np.tile(~settled, 2)
        done = ~unsettled & (halves.lower < halves.upper)
        final.append(tuple(field[..., done] for field in (*halves, *parts)))
        panels, whole = halves.select(unsettled), parts.check[unsettled]
    fields = [np.concatenate(field, axis=-1) for field in zip(*final, strict=True)]
    return Panels(*fields[:3]), Estimate(*fields[3:])


def power_law_shares(s: Floats, index: Floats) -> Floats:
    """Weights on n rows of `s` that give its first n powers their means under exp(-index * s).

    With s the log distance, a change of a power law is exp(a + b s), so they give n - 1
    derivatives. Each is the mean of one of Lagrange's polynomials.
    """
    # The means of s**k times the factors so far, for k = 0, 1, ...
    means = [factorial(k) / index**k for k in range(len(s))]
    for shift in range(1, len(s)):
        other = np.roll(s, shift, axis=0)
        means = [(higher - other * lower) / (s - other) for lower, higher in pairwise(means)]
    shares: Floats = means[0]
    return shares


def _middle(law: Distribution, panels: Panels, centres: Floats) -> Floats:
    """Split panels in half, or in proportion if they span several powers of ten."""
    owner, lower, upper = panels
    centre = centres[owner]
    middle = lower / 2 + upper / 2
    for origin in (np.zeros_like(centre), centre):
        near, far = np.sort(np.abs([lower - origin, upper - origin]), axis=0)
        wide = ((lower > origin) | (upper < origin)) & (far > _WIDE_RATIO * near)
        split = origin + np.sign(lower - origin) * np.sqrt(near) * np.sqrt(far)
        middle = np.where(wide, split, middle)
    middle = np.where((lower == 0) | (upper == 0), middle * _NEAR_ZERO, middle)
    middle = np.where((lower < 0) & (upper > 0), 0.0, middle)
    first, last = np.nextafter(lower, np.inf), np.nextafter(upper, -np.inf)
    if law._range.integer:
        middle, first, last = np.rint(middle), np.ceil(first), np.floor(last)
    elif law._has_atoms:
        # Atoms mostly sit on whole numbers, and halving would take fifty rounds to isolate one.
        whole = np.clip(np.rint(middle), np.ceil(first), np.floor(last))
        has_atom = np.asarray(is_atom(members(law, centres.shape, owner), upper))
        middle = np.where(has_atom, last, np.where(whole >= first, whole, middle))
    # A panel with nothing between its ends gets its lower end, and so stays whole.
    return np.clip(middle, first, last)


def _estimate(
    law: Distribution, integrand: Pointwise | None, panels: Panels, count: int
) -> Estimate:
    """Apply the four-point rule, and its check, to each panel of a vector of `count` laws."""
    owner, lower, upper = panels
    law = members(law, (count,), owner)
    integer = law._range.integer
    rule = quadrature_rule(lower, upper, integer=integer)
    ours, checks = slice(len(rule)), slice(0 if integer else len(rule), None)
    if not integer:  # The rule for sums has the ends among its nodes.
        pairs = zip(_CHECK_NODES, _CHECK_WEIGHTS, strict=True)
        rule += [(lower + (upper - lower) * x, (upper - lower) * weight) for x, weight in pairs]
    nodes, weights = np.array(rule).swapaxes(0, 1)
    # Between neighbouring floats there is only the upper one, or the lower if that is a pole.
    single = np.nextafter(lower, np.inf) >= upper
    nodes = np.clip(nodes, np.nextafter(lower, np.inf), upper)
    # The first panel starts a little below an atom at the end of the support.
    nodes = np.maximum(nodes, np.asarray(law._range.low))
    log_density = np.asarray(law.log_prob(nodes))
    if (poles := np.isposinf(log_density)).any():
        nodes = np.where(poles, np.nextafter(nodes, -np.inf), nodes)
        log_density = law.log_prob(nodes)
    masses = np.where(weights > 0, np.exp(np.log(weights) + log_density), 0.0)
    found, seen = masses[ours].sum(axis=0), masses[checks].sum(axis=0)
    mass = np.exp(np.asarray(law._log_interval_mass(lower, upper)))
    # Rounding moves the nodes by up to this share of the width, which blurs the density.
    jitter = np.minimum(np.spacing(np.maximum(np.abs(lower), np.abs(upper))) / (upper - lower), 1)
    blur = np.nan_to_num(4 * jitter * np.ptp(log_density[ours], axis=0), posinf=0)
    blur = np.minimum(blur, _MOST_ROUNDING)
    # A tail's own rounding moves the ends too, which beside a pole shifts more than noise.
    slip = np.minimum(4 * jitter, _MOST_ROUNDING)
    # The tails have the last word on the mass, unless it is so small that they may have lost it.
    excess = np.abs(found - mass)
    by_tails = (excess <= mass * blur) | (excess > _MASS_NOISE)
    shares, check_shares = (
        np.where(single | (total == 0), 1 / len(part), part / total)
        * np.where(by_tails, mass, total)
        for part, total in ((masses[ours], found), (masses[checks], seen))
    )
    heights = -log_density if integrand is None else integrand(nodes, owner)
    # Sums then stay finite, and an overflow can be told afterwards.
    heights = heights.clip(-NEAR_OVERFLOW, NEAR_OVERFLOW)
    if (failed := ~(np.abs(heights) < NEAR_OVERFLOW) & (jitter > 1 / FEW_FLOATS)).any():
        # A node has met a pole of the integrand, which has no mass unless it is an atom.
        heights = np.where(failed & ~np.asarray(is_atom(law, nodes)), 0.0, heights)
    reach = np.where(by_tails, np.ptp(heights, axis=0), np.abs(heights).max(axis=0))
    check = ops.chain(check_shares, heights[checks]).sum(axis=0)
    heights = np.where(shares > 0, heights[ours], 0.0)
    size = (shares * np.abs(heights)).sum(axis=0)
    swing = np.minimum(np.ptp(heights, axis=0) * shares.sum(axis=0), _STEEPEST * size)
    return Estimate(
        value=(shares * heights).sum(axis=0),
        size=size,
        noise=4 * jitter * swing,
        mass=shares.sum(axis=0),
        bound=ops.chain(np.where(by_tails, mass, found + seen), reach),
        check=check,
        resolved=single | (excess <= _MASS_NOISE + mass * (_MASS_TOLERANCE + blur + slip)),
        nodes=nodes[ours],
        shares=shares,
        heights=heights,
    )
