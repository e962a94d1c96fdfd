"""The divergence of any two univariate laws, by quadrature or summation over the first."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from probgraph import ops
from probgraph.distributions.batches import Floats, Indices, flat, in_blocks, members
from probgraph.distributions.distribution import Distribution
from probgraph.distributions.divergences.ends import End, explore
from probgraph.distributions.divergences.terms import expm1mx
from probgraph.distributions.interval_mass import is_atom, just_below
from probgraph.distributions.numerical import expectations
from probgraph.distributions.numerical.panels import Panels, estimate, expectation
from probgraph.distributions.numerical.substitution import substitute, summarize, valid_members
from probgraph.graph import Array, Shape, Tensor, Value, op
from probgraph.parameters import Interval, part
from probgraph.parameters.results import spanned_shape

_QUARTILES = np.array([[0.25], [0.5], [0.75]])
# The rounding of a log density, and the error of the quadrature, as shares of what is summed.
_ROUNDING, _QUADRATURE_ERROR = 1e-15, 1e-12
# As shares of one plus the result: the error allowed in what lies beyond the nodes, and the size
# of that part up to which the nodes still give the derivatives.
_MOST_ERROR, _MOST_BEYOND = 1e-8, 1e-6
_NEGLIGIBLE_TERM = 1e-30
# Beyond this size, of a point or of its log density, rounding makes a density look like an atom.
_FARTHEST_ATOM = 1e12


class _Pair(Distribution):
    """The law `p`, with the batch, the Tensors and the breakpoints of `q` as well as its own."""

    p: Distribution = part(Distribution)
    q: Distribution = part(Distribution)

    @property
    def support(self) -> Interval:
        return self.p._range

    @property
    def _has_atoms(self) -> bool:
        return self.p._has_atoms

    def _log_prob(self, x: Value) -> Value:
        return self.p.log_prob(x)

    def _log_window_mass(self, low: Value | None, high: Value | None) -> Value:
        return self.p._log_window_mass(low, high)


class _Rule(NamedTuple):
    """The divergence of one pair, and nodes with their probabilities that give its derivatives."""

    value: float
    nodes: Floats
    shares: Floats


def by_quadrature(p: Distribution, q: Distribution) -> Value:
    """KL(p || q), differentiable in the Tensors of both."""
    return summarize(_Pair(p, q), _values, _derivative_rule)


def _values(pairs: _Pair) -> Floats:
    return np.reshape([rule.value for rule in _rules(pairs)], spanned_shape(pairs))


def _derivative_rule(pairs: _Pair, y: Tensor, g: Tensor) -> tuple[Value, Value]:
    table = _nodes(*map(ops.stop_gradient, pairs._tensors()), pairs=pairs)
    x, stretch = (
        (table[0], 1.0) if pairs._range.integer else expectations._following(pairs, table[0])
    )
    log_p = pairs.p.log_prob(x)
    weights = table[1] * stretch * ops.exp(log_p - ops.stop_gradient(log_p))
    excess = log_p - pairs.q.log_prob(x) - ops.stop_gradient(y)
    return ops.reduce_sum(weights * excess, 0) / ops.reduce_sum(weights, 0), g


def _nodes_shape(*_: Shape, pairs: _Pair) -> Shape:
    return None if pairs.batch_shape is None else (2, None, *pairs.batch_shape)


@op(name="divergence_nodes", shape=_nodes_shape, dtype=lambda *_, **__: np.dtype(np.float64))
def _nodes(*values: Array, pairs: _Pair) -> Array:
    pairs = substitute(pairs, values)
    shape = spanned_shape(pairs)
    valid, positions = valid_members(pairs)
    rules = _rules(valid) if positions.size else []
    length = max((rule.nodes.size for rule in rules), default=1)
    table = np.full((2, length, math.prod(shape)), np.nan)
    for position, (_, nodes, shares) in zip(positions, rules, strict=True):
        table[:, :, position] = [[nodes[shares.argmax()]], [0.0]]
        table[:, : nodes.size, position] = nodes, shares
    return table.reshape(2, length, *shape)


def _rules(pairs: _Pair) -> list[_Rule]:
    found: list[_Rule] = []

    def collect(some: _Pair, count: int) -> Floats:
        found.extend(_block(some, count))
        return np.zeros(count)

    in_blocks(pairs, collect)
    return found


def _block(pairs: _Pair, count: int) -> Iterator[_Rule]:
    p, q = pairs.p, pairs.q
    at_infinity = flat(p.prob(math.inf), (count,))
    first, centre, third = quartiles = p.quantile(_QUARTILES * (1 - at_infinity))
    spread = np.where(third > first, third - first, 1.0)
    ends = [explore(p, q, centre, spread, side) for side in (-1, 1)]
    is_infinite = _escapes(p, q) | np.isposinf(ends[0].log_ratio + ends[1].log_ratio)

    panels = _first_panels(pairs, quartiles, ends)
    panels = _refined(pairs, panels.select(~is_infinite[panels.owner]), centre)
    *_, nodes, shares = estimate(p, None, panels, count)
    owner = np.append(np.tile(panels.owner, len(nodes)), np.arange(count))
    nodes, shares = np.append(nodes, np.full(count, np.inf)), np.append(shares, at_infinity)
    log_p, log_q = _log_densities(members(pairs, (count,), owner), nodes)
    is_infinite |= np.bincount(owner, (log_p > -np.inf) & (log_q == -np.inf), count) > 0

    for index in range(count):
        if is_infinite[index]:
            yield _Rule(math.inf, centre[[index]], np.array([np.nan]))
            continue
        own = (owner == index) & (shares > 0) & (log_p > -np.inf)
        last, mass, beyond, error = np.array([(x.edges[-1], *x[1:]) for x in ends])[..., index].T
        x, weights = np.append(nodes[own], last), np.append(shares[own], mass)
        log_ratios = np.append(log_p[own] - log_q[own], beyond)
        value = _total(weights, log_ratios, shares[own] @ (1 + np.abs(log_p[own])))
        if not error.sum() <= _MOST_ERROR * (1 + value):
            raise ArithmeticError(
                f"The divergence of {p._title} from {q._title} cannot be found by quadrature: it "
                f"still counts beyond {last[error.argmax()]:.17g}, where floats give out, and does "
                "not follow a power law there."
            )
        counts = weights * (1 + np.abs(log_ratios)) > _NEGLIGIBLE_TERM
        is_covered = mass @ (1 + np.abs(beyond)) <= _MOST_BEYOND * (1 + value)
        yield _Rule(value, x[counts], np.where(is_covered, weights[counts], np.nan))


def _total(weights: Floats, log_ratios: Floats, size: float) -> float:
    """E[log(p / q)], where the log densities have about the given `size`."""
    value = float(weights @ log_ratios)
    # If the nodes hold all the mass of q, E[q / p - 1] is zero, and with it no term is negative.
    missed = weights @ np.expm1(-log_ratios)
    if abs(missed) <= _ROUNDING * size + _QUADRATURE_ERROR * (weights @ np.abs(log_ratios)):
        return float(weights @ np.asarray(expm1mx(-log_ratios)))
    return value


def _is_periodic(law: Distribution) -> bool:
    """Whether the density goes on beyond the range of the cdf, as that of an angle does."""
    return bool(np.any(np.asarray(law.prob(law._range.high + 1.0)) > 0))


def _escapes(p: Distribution, q: Distribution) -> Array:
    """Whether p has mass beyond the ends of q, however little."""
    low, high = q._range.low, q._range.high
    if _is_periodic(q):
        turns = (p._range.high - p._range.low) / (high - low)
        return np.asarray(turns > 1 + _QUADRATURE_ERROR)
    tails = p.log_cdf(just_below(p, low)), p.log_survival_function(high)
    return np.asarray(np.maximum(*tails) > -np.inf)


def _first_panels(pairs: _Pair, quartiles: Floats, ends: list[End]) -> Panels:
    """Panels that straddle no breakpoint, between the last points and on any atom at an end."""
    p, shape = pairs.p, quartiles[0].shape
    low, high = flat(p._range.low, shape), flat(p._range.high, shape)
    before, under = (flat(just_below(p, x), shape) for x in (low, high))
    first, last = (end.edges[-1] for end in ends)
    cuts = [flat(x, shape) for x in pairs._breakpoints()]
    inner = np.vstack([ends[0].edges, ends[1].edges, quartiles, *cuts]).clip(first, last)
    edges = np.sort(inner, axis=0)
    lower = np.vstack([before, edges[:-1], np.where(last < high, under, high)])
    upper = np.vstack([low, edges[1:], high])
    owner = np.broadcast_to(np.arange(low.size), lower.shape)
    panels = Panels(owner.ravel(), lower.ravel(), upper.ravel())
    return panels.select((panels.lower < panels.upper) & np.isfinite(panels.upper - panels.lower))


def _refined(pairs: _Pair, panels: Panels, centre: Floats) -> Panels:
    """Panels on which the rule is right for both log densities, under p."""

    def size(x: Floats, owner: Indices) -> Floats:
        # The two are resolved and not their difference, which may be little more than rounding.
        some = members(pairs, centre.shape, owner)
        sizes = np.hypot([some.p.log_prob(x), some.q.log_prob(x)], 1.0)
        total: Floats = np.where(np.isfinite(sizes), sizes, 0.0).sum(axis=0)
        return total

    p, q = pairs.p, pairs.q
    if p._range.integer == q._range.integer and not _is_periodic(q):
        # A narrow peak of q could hide between the nodes of p.
        _, panels = expectation(q, None, panels, centre)
    return expectation(p, size, panels, centre)[1]


def _log_densities(pairs: _Pair, x: Floats) -> tuple[Floats, Floats]:
    """The two, where a mere density of q is nothing beside an atom of p."""
    p, q = pairs.p, pairs.q
    log_p = p.log_prob(x)
    is_unmatched = np.logical_and(is_atom(p, x), np.logical_not(is_atom(q, x)))
    is_unmatched &= (np.abs(x) < _FARTHEST_ATOM) & (log_p > -_FARTHEST_ATOM)
    return log_p, np.where(is_unmatched, -np.inf, q.log_prob(x))
