"""The divergence of any two univariate laws, by quadrature or summation over the first."""

import math
from collections.abc import Iterator

import numpy as np

from probgraph import ops
from probgraph.distributions.batches import (
    Floats,
    Indices,
    are_valid,
    flat,
    in_pieces,
    members,
)
from probgraph.distributions.distribution import Distribution
from probgraph.distributions.divergences.ends import End, explore
from probgraph.distributions.divergences.terms import expm1mx
from probgraph.distributions.interval_mass import is_atom, just_below
from probgraph.distributions.numerical import expectations
from probgraph.distributions.numerical.panels import NEGLIGIBLE_TERM, Estimate, Panels, refine
from probgraph.distributions.numerical.substitution import substitute
from probgraph.distributions.numerical.traced import Traced, roots
from probgraph.graph import Array, Value, op
from probgraph.parameters import Interval, part
from probgraph.parameters.results import spanned_shape

# Each pair takes thousands of nodes, so this bounds the memory.
_PAIRS_PER_BLOCK = 64
_QUARTILES = np.array([[0.25], [0.5], [0.75]])
# The rounding of a log density, and the error of the quadrature, as shares of what is summed.
_ROUNDING, _QUADRATURE_ERROR = 1e-15, 1e-12
# As shares of one plus the result: the error allowed in what lies beyond the nodes, and the size
# of that part up to which the nodes still give the derivatives.
_MOST_ERROR, _MOST_BEYOND = 1e-8, 1e-6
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

    @property
    def _log_mass_at_infinity(self) -> Value | None:
        return self.p._log_mass_at_infinity

    def _log_prob(self, x: Value) -> Value:
        return self.p.log_prob(x)

    def _log_window_mass(self, low: Value | None, high: Value | None) -> Value:
        return self.p._log_window_mass(low, high)

    @property
    def _hides_breakpoints(self) -> bool:
        return self.p._hides_breakpoints or self.q._hides_breakpoints

    def _log_ratio(self, x: Value) -> Value:
        return self.p.log_prob(x) - self.q.log_prob(x)


def by_quadrature(p: Distribution, q: Distribution) -> Value:
    """KL(p || q), differentiable in the Tensors of both."""
    pairs = _Pair(p, q)
    function = Traced(pairs._log_ratio, pairs.batch_shape) if pairs._symbolic else None
    values = [*pairs._tensors(), *(function.captured if function else [])]
    result: Value = divergence(*values, law=pairs, function=function)[0]
    return result


@op(shape=expectations.output_shapes, dtype=lambda *_, **__: np.float64, outputs=4)
def divergence(*values: Array, law: _Pair, function: Traced | None) -> tuple[Array, ...]:
    """`expectation` of the log ratio, which may be infinite and must not cancel near zero."""
    law = substitute(law, values[: len(law._tensors())])
    shape = spanned_shape(law)
    result = np.full(math.prod(shape), np.nan)
    nodes, points = [np.empty((3, 0))], [np.empty((2, 0))]
    positions = np.flatnonzero(are_valid(law, shape))
    for block in in_pieces(positions, _PAIRS_PER_BLOCK):
        rules = _rules(members(law, shape, block), block.size)
        for at, (value, x, weights, cuts) in zip(block, rules, strict=True):
            result[at] = value
            nodes.append(np.array([np.full(x.size, at), x, weights]))
            points.append(np.array([np.full(cuts.size, at), cuts]))
    tables = expectations.rule_tables(np.hstack(nodes), np.hstack(points), shape)
    return result.reshape(shape), *tables


divergence.vjp(expectations.expectation_vjp)


def _rules(pairs: _Pair, count: int) -> Iterator[tuple[float, Floats, Floats, Floats]]:
    """For each pair: its divergence, and the nodes, weights and cuts that give its derivatives."""
    p, q = pairs.p, pairs.q
    at_infinity = flat(p.prob(math.inf), (count,))
    first, centre, third = quartiles = p.quantile(_QUARTILES * (1 - at_infinity))
    spread = np.where(third > first, third - first, 1.0)
    ends = [explore(p, q, centre, spread, side) for side in (-1, 1)]
    is_infinite = _escapes(p, q) | np.isposinf(ends[0].log_ratio + ends[1].log_ratio)

    panels, cuts, cut_owner = _first_panels(pairs, quartiles, ends)
    panels, found = _refined(pairs, panels.select(~is_infinite[panels.owner]), centre)
    nodes, shares = found.nodes, found.shares
    owner = np.append(np.tile(panels.owner, len(nodes)), np.arange(count))
    nodes, shares = np.append(nodes, np.full(count, np.inf)), np.append(shares, at_infinity)
    log_p, log_q = _log_densities(members(pairs, (count,), owner), nodes)
    is_infinite |= np.bincount(owner, (log_p > -np.inf) & (log_q == -np.inf), count) > 0

    for index in range(count):
        if is_infinite[index]:
            yield math.inf, centre[[index]], np.array([np.nan]), np.empty(0)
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
        counts = weights * (1 + np.abs(log_ratios)) > NEGLIGIBLE_TERM
        is_covered = mass @ (1 + np.abs(beyond)) <= _MOST_BEYOND * (1 + value)
        weights = np.where(is_covered, weights, np.nan)
        yield value, x[counts], weights[counts], cuts[cut_owner == index]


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
    high = np.asarray(law._range.high)
    return bool(np.any((high + 1 > high) & (law.prob(high + 1) > 0)))


def _escapes(p: Distribution, q: Distribution) -> Array:
    """Whether p has mass beyond the ends of q, however little."""
    low, high = q._range.low, q._range.high
    if _is_periodic(q):
        turns = (p._range.high - p._range.low) / (high - low)
        return np.asarray(turns > 1 + _QUADRATURE_ERROR)
    tails = p.log_cdf(just_below(p, low)), p.log_survival_function(high)
    return np.asarray(ops.maximum(*tails) > -np.inf)


def _first_panels(
    pairs: _Pair, quartiles: Floats, ends: list[End]
) -> tuple[Panels, Floats, Indices]:
    """Panels between the last points and on any atom at an end, and the cuts that they keep to."""
    p, shape, count = pairs.p, quartiles[0].shape, quartiles[0].size
    first, last = (end.edges[-1] for end in ends)
    edges = np.vstack([ends[0].edges, ends[1].edges, quartiles]).clip(first, last).ravel()
    known = np.ravel([flat(x, shape) for x in pairs._breakpoints()])
    owner, cuts, cut_owner = np.arange(edges.size) % count, known, np.arange(known.size) % count
    if pairs._hides_breakpoints and not p._range.integer:
        switches = Traced(pairs._log_ratio, shape).compiled([], shape)[1][1:]
        found = roots(switches, *Panels.between(edges, owner).edges)
        cuts, cut_owner = map(np.append, (cuts, cut_owner), found)
    inside = (np.floor(cuts) if p._range.integer else cuts).clip(first[cut_owner], last[cut_owner])
    body = Panels.between(np.append(edges, inside), np.append(owner, cut_owner))
    bounds = np.append(flat(p._range.low, shape), flat(p._range.high, shape))
    atoms = Panels(np.arange(2 * count) % count, np.asarray(just_below(p, bounds)), bounds)
    is_left_out = np.append(np.full(count, True), last < bounds[count:])
    atoms = atoms.select(is_left_out & np.isfinite(bounds) & (atoms.lower < atoms.upper))
    return Panels(*map(np.append, body, atoms)), cuts, cut_owner


def _refined(pairs: _Pair, panels: Panels, centre: Floats) -> tuple[Panels, Estimate]:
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
        panels, _ = refine(q, None, panels, centre)
    return refine(p, size, panels, centre)


def _log_densities(pairs: _Pair, x: Floats) -> tuple[Floats, Floats]:
    """The two, where a mere density of q is nothing beside an atom of p."""
    p, q = pairs.p, pairs.q
    log_p = p.log_prob(x)
    is_unmatched = np.asarray(is_atom(p, x)) & ~np.asarray(is_atom(q, x))
    is_unmatched = is_unmatched & (np.abs(x) < _FARTHEST_ATOM) & (log_p > -_FARTHEST_ATOM)
    return log_p, np.where(is_unmatched, -np.inf, q.log_prob(x))
