"""Cut the support of a vector of plain laws into panels that resolve the density, in log space.

Nothing is known of the density but its formula. Its anchors, which are the ends of the support and
the roots of its switching functions, may be poles. So a panel's nodes are evenly spread in the
logarithm of the distance to the nearest anchor, and a panel that touches an anchor, or infinity, is
taken for a power law. Panels are split until each is accurate for every tail that holds it.
"""

from __future__ import annotations

from functools import cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.polynomial import legendre
from scipy import special

from probgraph.distributions.batches import (
    Floats,
    Indices,
    flat,
    members,
    padded,
    parameter_rows,
    ranks,
)
from probgraph.distributions.numerical.panels import Panels, power_law_shares
from probgraph.distributions.numerical.traced import compiled_switches, roots
from probgraph.graph import Array
from probgraph.graph.floats import FORMULA_ERROR, NEAR_OVERFLOW, NEAR_UNDERFLOW
from probgraph.special.kernels.remainders import unit_quadrature

if TYPE_CHECKING:
    from probgraph.distributions.distribution import Distribution

# The nodes in a panel.
ORDER = 20
_NODES, _WEIGHTS = unit_quadrature(ORDER)
# The nodes and the two ends, at which the polynomial through the nodes is put to the test.
_PLACES = np.append(_NODES, [0.0, 1.0])[:, None]
_AT_ENDS = legendre.legvander([-1, 1], ORDER - 1) @ np.linalg.inv(
    legendre.legvander(2 * _NODES - 1, ORDER - 1)
)
# The share of a tail by which that polynomial may miss; the integral is far more accurate.
_TOLERANCE = 1e-10
# A power law has no such reserve, so its error is counted this many times.
_POWER_PENALTY = 1e3
# A panel holds at least this share of its miss, so that its neighbours are not split in vain.
_LEAST_SHARE = 1e-6
# The first edges lie so many times each parameter from each anchor.
_SCALES = 2.0 ** np.array([-14, -3, 0, 3, 14])
# A power law is fitted at distances in this ratio, and split at that one.
_POWER_STEP, _POWER_SPLIT = 4.0, 2.0**8
# So many nodes give its mass three derivatives.
_POWER_NODES = 4
# It must span so many floats, and be clear of their limits, for its exponent to be measured.
_POWER_FLOATS = 2.0**12
# A log density that falls further than this across a panel says nothing of its local slope.
_STEEPEST = 1e3
# From so many whole numbers on, the nodes round to distinct ones.
_DISTINCT = 256
# A density that needs more, besides so many for each point, is noisy.
_MOST_PANELS, _PANELS_FOR_A_POINT = 4000, 64
# A formula for larger counts must avoid the cancellation of x log x, or it has no digits left.
_LARGEST_NOISY_COUNT = 1e8
# While so few panels are rough, a round costs hardly more if each is cut into several.
_FEW = 32


class Partition(NamedTuple):
    """Panels in order, along the last axis of each field."""

    owner: Indices
    lower: Floats
    upper: Floats
    origin: Floats  # The nearest anchor.
    log_mass: Floats
    log_error: Floats
    nodes: Floats
    shares: Floats  # Of the panel's mass; for a power law some are negative.

    def running(self, values: Floats, operation: np.ufunc, count: int, *, back: bool) -> Floats:
        """Accumulate logarithms over the panels of each law, from its start or `back` to there."""
        step = -1 if back else 1
        table = padded(values[::step], self.owner[::step], count, 0.0)
        found: Floats = operation.accumulate(table)[ranks(self.owner[::step]), self.owner[::step]]
        return found[::step]

    def log_tails(self, count: int) -> tuple[Floats, Floats]:
        """The log mass up to each panel and from it on, both with the panel itself."""
        below, above = (
            self.running(self.log_mass, np.logaddexp, count, back=back) for back in (False, True)
        )
        return below, above

    def locate(self, x: Floats, owner: Indices) -> Indices:
        """The panels whose upper ends are these edges."""
        return np.searchsorted(_keys(self.upper, self.owner), _keys(x, owner))


def _keys(x: Floats, owner: Indices) -> Array:
    """Numbers that NumPy orders by owner, and then by x."""
    keys = owner.astype(np.complex128)
    keys.imag = x
    return keys


def partition(law: Distribution, count: int, x: Floats, owner: Indices) -> tuple[Partition, Floats]:
    """Panels with an edge at each `x` of the law numbered `owner`, and a table of the anchors.

    A law that needs too many panels has NaN for their masses.
    """
    panels, anchors = _first_panels(law, count, x, owner)
    middle = np.clip(panels.lower / 2 + panels.upper / 2, -NEAR_OVERFLOW, NEAR_OVERFLOW)
    ends = np.where(np.isfinite(anchors), anchors, 0.0)[:, panels.owner]
    distance = np.where(np.isfinite(anchors[:, panels.owner]), np.abs(ends - middle), np.inf)
    origin = ends[distance.argmin(axis=0), np.arange(middle.size)]
    found = _measured(law, count, panels, origin)
    allowed = _MOST_PANELS + _PANELS_FOR_A_POINT * np.bincount(owner, minlength=count)
    while (rough := _is_rough(found, count, found.locate(x, owner))).any():
        if (failed := np.bincount(found.owner, minlength=count) > allowed).any():
            found.log_mass[failed[found.owner]] = found.log_error[failed[found.owner]] = np.nan
            allowed[failed] = found.owner.size
            continue
        pieces = 4 if rough.sum() <= _FEW else 2
        lower, upper, anchor = (field[rough] for field in found[1:4])
        edges = _subdivided(lower, upper, anchor, pieces, law._range.integer)
        row, column = np.nonzero(edges[:-1] < edges[1:])
        parts = Panels(found.owner[rough][column], edges[row, column], edges[row + 1, column])
        new = _measured(law, count, parts, anchor[column])
        # A panel that floats cannot split stays as it is.
        new.log_error[np.bincount(column)[column] < 2] = -np.inf
        fields = [np.append(a[..., ~rough], b, axis=-1) for a, b in zip(found, new, strict=True)]
        order = np.lexsort((fields[1], fields[0]))
        found = Partition(*(field[..., order] for field in fields))
    return found, anchors


def _first_panels(
    law: Distribution, count: int, x: Floats, owner: Indices
) -> tuple[Panels, Floats]:
    """Edges wherever the parameters suggest that mass may be, and the anchors, padded with NaN."""
    integer = law._range.integer
    low, high = flat(law._range.low, (count,)) - integer, flat(law._range.high, (count,))
    values = np.vstack([np.ones(count), parameter_rows(law, (count,))])
    sizes = np.vstack([np.abs(values), 1 / np.abs(values), np.exp(values)])
    # Sizes that differ little would only add panels.
    sizes = 16 ** np.rint(np.log2(_SCALES[:, None, None] * sizes).reshape(-1, count) / 4)
    sizes = np.where((sizes > NEAR_UNDERFLOW) & (sizes < NEAR_OVERFLOW), sizes, np.nan)

    def around(anchors: Floats) -> Panels:
        zero_if_none = np.where(np.isnan(anchors).all(axis=0), 0, np.nan)
        origins = np.sort(np.vstack([anchors, zero_if_none]), axis=0)
        reach = np.maximum(sizes, _POWER_FLOATS * np.spacing(np.abs(origins))[:, None])
        steps = [(origins[:, None] + side * reach).reshape(-1, count) for side in (-1, 1)]
        halfway = origins[1:] / 2 + origins[:-1] / 2
        edges = np.vstack([low, high, values, origins, halfway, *steps]).clip(low, high)
        edges = np.floor(edges) if integer else edges
        laws = np.arange(edges.size) % count
        return Panels.between(np.append(edges, x), np.append(laws, owner))

    anchors = np.array([low, high, *(flat(point, (count,)) for point in law._breakpoints())])
    anchors = np.where(np.isfinite(anchors) & (low <= anchors) & (anchors <= high), anchors, np.nan)
    panels = around(anchors)
    cuts, cut_owner = roots(compiled_switches(law._log_prob, count), *panels.edges)
    if cuts.size:
        cuts = np.floor(cuts) if integer else cuts
        anchors = np.vstack([anchors, padded(cuts, cut_owner, count, np.nan)])
        panels = around(anchors)
    return panels, anchors


def _is_rough(found: Partition, count: int, marked: Indices) -> Array:
    """Which panels err by too much for the whole, or for a tail from the end of a `marked` one."""
    below, above = found.log_tails(count)
    up_to, beyond = np.full((2, below.size), np.inf)
    up_to[marked], beyond[marked + 1] = below[marked], above[marked + 1]
    least = np.minimum(
        found.running(up_to, np.minimum, count, back=True),
        found.running(beyond, np.minimum, count, back=False),
    )
    least = np.minimum(least, np.minimum(np.logaddexp(below, above), 0.0))
    rough: Array = found.log_error > least + np.log(_TOLERANCE)
    return rough


def _is_power(lower: Floats, upper: Floats, origin: Floats, integer: bool) -> Array:
    touches = ((lower == origin) | (upper == origin)) & (not integer)
    return np.asarray(touches | np.isinf(lower) | np.isinf(upper))


def _spread(lower: Floats, upper: Floats, origin: Floats, places: Array) -> tuple[Floats, Floats]:
    """Points at `places` from 0 to 1 in log distance from the origin, and that distance's range."""
    near, far = np.where(lower < origin, [upper, lower], [lower, upper])
    span = np.log1p((far - near) / (near - origin))
    x = near + (near - origin) * np.expm1(places * span)
    # The ratio of the two distances may overflow.
    start, stop = np.log(np.abs([near - origin, far - origin]))
    wide = origin + np.sign(near - origin) * np.exp(start + places * (stop - start))
    return np.where(span < np.inf, x, wide), np.where(span < np.inf, span, stop - start)


def _subdivided(lower: Floats, upper: Floats, origin: Floats, pieces: int, integer: bool) -> Floats:
    """The edges of the parts of each panel, in a column. Parts may be empty."""
    steps = np.arange(1, pieces)[:, None]
    inner, _ = _spread(lower, upper, origin - integer * (lower == origin), steps / pieces)
    is_endless = np.isinf(lower) | np.isinf(upper)
    edge = np.where((lower == origin) | (lower == -np.inf), upper, lower)
    distance = (edge - origin) * _POWER_SPLIT ** np.where(is_endless, steps, -steps)
    nearest = np.maximum(_POWER_FLOATS * np.spacing(np.abs(origin)), NEAR_UNDERFLOW)
    is_measurable = (nearest <= np.abs(distance)) & (np.abs(distance) <= NEAR_OVERFLOW)
    power = np.where(is_measurable, origin + distance, edge)
    inner = np.where(_is_power(lower, upper, origin, integer), power, inner)
    inner = np.rint(inner) if integer else inner
    return np.sort(np.vstack([lower, np.fmax(inner, lower).clip(max=upper), upper]), axis=0)


def _measured(law: Distribution, count: int, panels: Panels, origin: Floats) -> Partition:
    """Apply to each panel the rule that suits it."""
    integer, (owner, lower, upper) = law._range.integer, panels
    is_power = _is_power(lower, upper, origin, integer)
    fields = [*np.empty((2, owner.size)), *np.empty((2, ORDER, owner.size))]
    for rule, chosen in ((_power_law, is_power), (_sum if integer else _gauss, ~is_power)):
        if chosen.any():
            some = members(law, (count,), owner[chosen])
            found = rule(some, lower[chosen], upper[chosen], origin[chosen])
            for field, part in zip(fields, found, strict=True):
                field[..., chosen] = part
    return Partition(owner, lower, upper, origin, *fields)


def _log_density(law: Distribution, x: Floats) -> Floats:
    """A formula that overflows to NaN or inf counts as zero, which the total mass must bear out."""
    logs = np.broadcast_to(np.asarray(law._log_prob(x)), x.shape)
    return np.where(logs < np.inf, logs, -np.inf)


def _gauss(law: Distribution, lower: Floats, upper: Floats, origin: Floats) -> tuple[Floats, ...]:
    x, span = _spread(lower, upper, origin, _PLACES)
    x = x.clip(np.nextafter(lower, np.inf), np.maximum(np.nextafter(upper, -np.inf), lower))
    distance = np.abs(x - origin)
    logs = _log_density(law, x) + np.log(distance)
    # Rounding moves the nodes. Undo that along the chord, which is exact for a power law.
    near = np.where(lower < origin, upper, lower)
    places = np.log1p((x - near) / (near - origin)) / span
    chord = (logs[-1] - logs[-2]) / (places[-1] - places[-2])
    logs += np.where(np.abs(chord) < _STEEPEST, np.nan_to_num(chord * (_PLACES - places)), 0.0)
    top = logs.max(axis=0)
    heights = np.exp(logs - np.where(top > -np.inf, top, 0.0))
    miss = np.abs(_AT_ENDS @ heights[:ORDER] - heights[ORDER:]).sum(axis=0)
    # The formula's own rounding, of x or of its value, is no reason to split a panel.
    jitter = np.max(np.spacing(np.abs(x)) / distance, axis=0) / span
    noise = FORMULA_ERROR * (1 + np.abs(top)) + 16 * jitter * np.ptp(heights, axis=0)
    return _summed(x[:ORDER], _WEIGHTS[:, None] * heights[:ORDER], top + np.log(span), miss, noise)


def _sum(law: Distribution, lower: Floats, upper: Floats, origin: Floats) -> tuple[Floats, ...]:
    """Few terms are added; many are stood for by the polynomial through some of them."""
    width, rows = upper - lower, np.arange(ORDER + 2)[:, None]
    is_short, first = width <= ORDER, lower + 1
    x = np.where(is_short, np.minimum(first + rows, upper), first + np.rint(_PLACES * (width - 1)))
    logs = _log_density(law, x)
    top = logs.max(axis=0)
    heights = np.exp(logs - np.where(top > -np.inf, top, 0.0))
    weights = np.where(is_short, (rows[:ORDER] < width) / width, _WEIGHTS[:, None])
    miss = np.where(is_short, 0.0, 1.0)
    (long,) = np.nonzero((width >= _DISTINCT) & (width >= _DISTINCT * np.spacing(np.abs(x[0]))))
    places = (x[:, long] - first[long] + 0.5) / width[long]
    basis = legendre.legvander(2 * places.T - 1, ORDER - 1).swapaxes(1, 2)
    means = (width[long, None] ** -np.arange(0, ORDER, 2.0)) @ _euler_maclaurin()
    targets = np.concatenate([means[..., None], basis[..., ORDER:]], axis=-1)
    weights[:, long], *at_ends = np.linalg.solve(basis[..., :ORDER], targets).T
    fitted = (np.array(at_ends) * heights[:ORDER, long]).sum(axis=1)
    miss[long] = np.abs(fitted - heights[ORDER:, long]).sum(axis=0)
    # A log mass is often a difference of terms of the size of x log x.
    terms = np.minimum(np.abs(x[0]), _LARGEST_NOISY_COUNT) * np.log(2 + np.abs(x[0]))
    noise = FORMULA_ERROR * (1 + np.abs(top) + terms) * (miss < 1)
    return _summed(x[:ORDER], weights * heights[:ORDER], top + np.log(width), miss, noise)


@cache
def _euler_maclaurin() -> Floats:
    """Row j holds the terms in n**-2j of the means of Legendre's polynomials at n midpoints."""
    rows, bernoulli = [np.eye(ORDER)[0]], special.bernoulli(ORDER)
    for k in range(2, ORDER, 2):
        slopes = legendre.legval([-1, 1], legendre.legder(np.eye(ORDER), k - 1))
        rows.append((2 - 2**k) * bernoulli[k] / special.factorial(k) * (slopes @ [-0.5, 0.5]))
    return np.array(rows)


def _summed(
    x: Floats, terms: Floats, log_unit: Floats, miss: Floats, noise: Floats
) -> tuple[Floats, ...]:
    total = terms.sum(axis=0).clip(0)
    log_error = log_unit + np.log(np.where(miss > noise, miss, 0.0))
    # Where the nodes miss a steep rise at an end, zero would be a far worse guess at the mass.
    log_mass = log_unit + np.log(np.maximum(total, _LEAST_SHARE * miss))
    return log_mass, log_error, x, np.where(total > 0, terms / total, 0.0)


def _power_law(
    law: Distribution, lower: Floats, upper: Floats, origin: Floats
) -> tuple[Floats, ...]:
    """The mass beyond an edge, if it falls as exp(-index * s) in the log distance s from there."""
    is_endless = np.isinf(lower) | np.isinf(upper)
    edge = np.where((lower == origin) | (lower == -np.inf), upper, lower)
    # With too few floats inside the panel, the nodes lie behind its edge.
    is_cramped = np.abs(edge - origin) < _POWER_FLOATS * np.spacing(np.abs(origin))
    is_cramped = np.where(is_endless, np.abs(edge) > NEAR_OVERFLOW, is_cramped)
    ratio = np.where(is_endless != is_cramped, _POWER_STEP, 1 / _POWER_STEP)
    x = origin + (edge - origin) * ratio ** np.arange(_POWER_NODES)[:, None]
    x[0] = np.nextafter(edge, x[1], where=~is_cramped, out=edge.copy())
    x = np.ceil(x) if law._range.integer else x
    log_distance = np.log(np.abs(x - origin))
    logs = _log_density(law, x) + log_distance
    s = (log_distance - np.log(np.abs(edge - origin))) * np.where(is_endless, 1, -1)
    index, further, *_ = -np.diff(logs, axis=0) / np.diff(s, axis=0)
    falls = (index > 0) & (index < np.inf)
    log_mass = np.where(falls, logs[0] + index * s[0] - np.log(index), logs[0])
    miss = np.abs(further - index) * (1 + 1 / index) / index
    if law._range.integer:  # A sum differs from the integral by about half a term.
        miss = miss + index / np.abs(edge - origin)
    miss = np.where(miss > FORMULA_ERROR * (1 + np.abs(logs[0])) * (1 + index**-2), miss, 0 * miss)
    log_error = np.where(
        falls,
        log_mass + np.log(_POWER_PENALTY * np.fmin(miss, 1.0)),
        # A density that rises outwards may lead to any mass at all.
        np.where(logs[1:].max(axis=0) > logs[0], np.inf, logs[0]),
    )
    shares = np.zeros((ORDER, edge.size))
    shares[:_POWER_NODES] = np.where(
        falls & np.isfinite(logs).all(axis=0),
        power_law_shares(s, index),
        np.eye(_POWER_NODES)[:, :1],
    )
    return log_mass, log_error, x[np.minimum(np.arange(ORDER), _POWER_NODES - 1)], shares
