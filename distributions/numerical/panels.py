"""Expected values by adaptive quadrature, or summation, for a vector of plain laws at once."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from probgraph.distributions.batches import Floats, Indices, members
from probgraph.distributions.interval_mass import is_atom, quadrature_rule

if TYPE_CHECKING:
    from probgraph.distributions.distribution import Distribution

# Maps points, and the numbers of their laws, to the value to average. It must be monotone on each
# panel. None stands for minus the log density, which need not be.
Integrand = Callable[[Floats, Indices], Floats] | None

_TOLERANCE = 1e-13
# Masses may differ by this much from rounding alone, even in a family with a naive cdf.
_MASS_NOISE = 1e-14
_MOST_PANELS = 50_000


class Panels(NamedTuple):
    """Intervals lower < x <= upper, each of the law numbered `owner`."""

    owner: Indices
    lower: Floats
    upper: Floats

    def select(self, keep: NDArray[np.bool_]) -> Panels:
        """The panels for which `keep` holds."""
        return Panels(self.owner[keep], self.lower[keep], self.upper[keep])


class Estimate(NamedTuple):
    value: Floats
    size: Floats  # The same sum with absolute values.
    noise: Floats  # What rounding the nodes to floats may do to the value.
    mass: Floats
    resolved: NDArray[np.bool_]  # The nodes account for the panel's mass.
    nodes: Floats
    shares: Floats  # The probability that each node stands for.


def expectation(
    law: Distribution, integrand: Integrand, panels: Panels, centre: Floats
) -> tuple[Floats, Panels]:
    """For each law, the sum of the integrand times the probability; and the panels that gave it.

    A panel is split until its halves agree with it, and until its nodes account for the mass
    that the tails give it; so no spike, atom or singular end can hide between the nodes.
    """
    count = centre.size
    total, size, spent = np.zeros((3, count))
    whole = estimate(law, integrand, panels, count).value
    final = []
    while panels.owner.size:
        spent += np.bincount(panels.owner, minlength=count)
        if spent.max() > _MOST_PANELS:
            raise ArithmeticError(
                f"{type(law).__name__}: quadrature did not settle within {_MOST_PANELS:,} panels. "
                "The law is too rough, or its density and cdf disagree; average a sample instead."
            )
        owner, lower, upper = panels
        middle = _middle(law, panels, centre)
        halves = Panels(np.tile(owner, 2), np.append(lower, middle), np.append(middle, upper))
        parts = estimate(law, integrand, halves, count)
        value, extent, noise, mass = (field.reshape(2, -1).sum(axis=0) for field in parts[:4])
        scale = size + np.bincount(owner, np.nan_to_num(extent, posinf=0.0), count)
        settled = np.abs(value - whole) <= _TOLERANCE * (scale[owner] / 10 + extent) + noise
        settled &= parts.resolved.reshape(2, -1).all(axis=0)
        if integrand is not None:
            swing = np.abs(integrand(upper, owner) - integrand(lower, owner))
            settled |= mass * swing <= _TOLERANCE * scale[owner] / 100
        settled |= (middle <= lower) | (middle >= upper)
        total += np.bincount(owner[settled], value[settled], count)
        size += np.bincount(owner[settled], extent[settled], count)
        unsettled = np.tile(~settled, 2)
        final.append(halves.select(~unsettled & (halves.lower < halves.upper)))
        panels, whole = halves.select(unsettled), parts.value[unsettled]
    return total, Panels(*map(np.concatenate, zip(panels, *final, strict=True)))


def _middle(law: Distribution, panels: Panels, centres: Floats) -> Floats:
    """Split panels in half, or in proportion if they span several powers of ten."""
    owner, lower, upper = panels
    centre = centres[owner]
    middle = lower / 2 + upper / 2
    for origin in (np.zeros_like(centre), centre):
        near, far = np.sort(np.abs([lower - origin, upper - origin]), axis=0)
        wide = ((lower > origin) | (upper < origin)) & (far > 8 * near)
        split = origin + np.sign(lower - origin) * np.sqrt(near) * np.sqrt(far)
        middle = np.where(wide, split, middle)
    # Floats are so dense at zero that halving would take a thousand rounds to get there.
    middle = np.where((lower == 0) | (upper == 0), middle / 128, middle)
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


def estimate(law: Distribution, integrand: Integrand, panels: Panels, count: int) -> Estimate:
    """Apply the four-point rule to each panel of a vector of `count` laws."""
    owner, lower, upper = panels
    law = members(law, (count,), owner)
    integer = law._range.integer
    nodes, weights = np.array(quadrature_rule(lower, upper, integer=integer)).swapaxes(0, 1)
    # Between neighbouring floats there is only the upper one, or the lower if that is a pole.
    single = np.nextafter(lower, np.inf) >= upper
    nodes = np.clip(nodes, np.nextafter(lower, np.inf), upper)
    # The first panel starts a little below an atom at the end of the support.
    nodes = np.maximum(nodes, np.asarray(law._range.low))
    log_density = np.asarray(law.log_prob(nodes))
    if (poles := np.isposinf(log_density)).any():
        nodes = np.where(poles, np.nextafter(nodes, -np.inf), nodes)
        log_density = law.log_prob(nodes)
    shares = np.where(weights > 0, np.exp(np.log(weights) + log_density), 0.0)
    found = shares.sum(axis=0)
    mass = np.exp(np.asarray(law._log_interval_mass(lower, upper)))
    # Rounding moves the nodes by up to this share of the width, which blurs the density.
    jitter = np.minimum(np.spacing(np.maximum(np.abs(lower), np.abs(upper))) / (upper - lower), 1)
    blur = np.minimum(np.nan_to_num(4 * jitter * np.ptp(log_density, axis=0), posinf=0.0), 1e-3)
    # The tails have the last word on the mass, unless it is so small that they may have lost it.
    excess = np.abs(found - mass)
    shares = np.where(single | (found == 0), 0.25, shares / found)
    shares *= np.where((excess <= mass * blur) | (excess > _MASS_NOISE), mass, found)
    heights = -log_density if integrand is None else integrand(nodes, owner)
    heights = np.where(shares > 0, heights, 0.0)
    return Estimate(
        value=(shares * heights).sum(axis=0),
        size=(shares * np.abs(heights)).sum(axis=0),
        noise=4 * jitter * np.ptp(heights, axis=0) * shares.sum(axis=0),
        mass=shares.sum(axis=0),
        resolved=single | (excess <= _MASS_NOISE + mass * (1e-9 + blur)),
        nodes=nodes,
        shares=shares,
    )
