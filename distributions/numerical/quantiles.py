"""Quantiles by root finding, differentiable by the implicit function theorem."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from probgraph import ops
from probgraph.distributions.batches import Floats, Indices, are_valid, flat, in_pieces, members
from probgraph.distributions.interval_mass import just_below
from probgraph.distributions.numerical.roots import first_crossing
from probgraph.distributions.numerical.substitution import partials, substitute
from probgraph.graph import Array, Shape, Tensor, Value, op
from probgraph.graph.floats import EPSILON, LEAST_NORMAL
from probgraph.parameters.construction import common_shape
from probgraph.parameters.results import spanned_shape

if TYPE_CHECKING:
    from probgraph.distributions.distribution import Distribution

# So many roots are sought together, which keeps their arrays in the cache.
_BLOCK = 2**15
# A log tail that changes by more than this share within a few floats has an atom there.
_JUMP = 1e-9
# The first stride from a family's own guess, as a share of that. Most guesses are about as good.
_GUESS_ERROR = 1e-7


def solve(law: Distribution, p: Value, *, upper: bool) -> Value:
    """The least x whose lower tail is at least `p`, or whose `upper` tail is at most `p`."""
    return tail_inverse(p, *law._tensors(), law=law, upper=upper)


def rough(law: Distribution, p: Array, *, upper: bool) -> Value | None:
    """The quantile of a plain law if it has a formula, or else its guess: never a search."""
    if law._defines("_inverse_survival_function" if upper else "_quantile"):
        return law.inverse_survival_function(p) if upper else law.quantile(p)
    return law._quantile_guess(p, upper=upper)


def _result_shape(p: Shape, *_: Shape, law: Distribution, upper: bool) -> Shape:
    return common_shape({"p": p, "the parameters": law.batch_shape}, type(law).__name__)


@op(shape=_result_shape)
def tail_inverse(p: Array, *values: Array, law: Distribution, upper: bool) -> Array:
    """Invert one tail of `law`, whose Tensors have the given `values`."""
    law = substitute(law, values)
    shape = np.broadcast_shapes(np.shape(p), spanned_shape(law))
    levels = flat(p, shape)
    solvable = (levels > 0) & (levels < 1)
    if values:
        solvable &= are_valid(law, shape)
    positions = np.flatnonzero(solvable)
    roots = np.full(levels.shape, np.nan)
    for block in in_pieces(positions, _BLOCK):
        roots[block] = _search(members(law, shape, block), levels[block], upper)
    return roots.reshape(shape)


@tail_inverse.vjp
def _tail_inverse_vjp(
    g: Tensor,
    x: Tensor,
    p: Tensor,
    *values: Tensor,
    law: Distribution,
    upper: bool,
    wanted: Sequence[bool],
) -> tuple[Value | None, ...]:
    if law._range.integer:
        return tuple(ops.zeros_like(value) for value in (p, *values))
    # x solves log_tail(x, values) = log(p). It does not depend on these copies, so gradients
    # with respect to them are partial derivatives, and remain functions of x for higher orders.
    copies = tuple(ops.identity(value) for value in values)
    law = substitute(law, copies)
    log_tail = law.log_survival_function if upper else law.log_cdf
    level, log_density = log_tail(x), law.log_prob(x)
    g = -g if upper else g
    if law._has_atoms:
        # At an atom the tail jumps past p, and the quantile stays where it is.
        jump = ops.abs(level - log_tail(just_below(law, x)))
        g = ops.where(jump < _JUMP * ops.abs(level), g, 0.0)
    by_level = ops.chain(g, ops.exp(level - log_density))
    return ops.chain(g, ops.exp(-log_density)), *partials(level, -by_level, copies, wanted[1:])


def keeping_cdf(law: Distribution, draws: Value) -> Value:
    """Draws from a continuous law, which move with its Tensors so as to keep their cdf."""
    return at_fixed_cdf(draws, *law._tensors(), law=law) if law._symbolic else draws


@op(shape=lambda draws, *_, law: draws)
def at_fixed_cdf(draws: Array, *values: Array, law: Distribution) -> Array:
    """The `draws`, as quantiles of `law`, whose Tensors have the given `values`."""
    return draws


@at_fixed_cdf.vjp
def _at_fixed_cdf_vjp(
    g: Tensor, x: Tensor, draws: Tensor, *values: Tensor, law: Distribution, wanted: Sequence[bool]
) -> tuple[Value | None, ...]:
    _, *by_values = _tail_inverse_vjp(g, x, draws, *values, law=law, upper=False, wanted=wanted)
    return None, *by_values


def _search(law: Distribution, p: Floats, upper: bool) -> Floats:
    """Solve for a vector of probabilities, given one law or a vector of as many."""
    support = law._range
    low, high = flat(support.low, p.shape), flat(support.high, p.shape)
    direction = -1.0 if upper else 1.0
    target = _log_odds(np.log(p))

    def whole_residual(x: Floats, active: Indices) -> Floats:
        some = members(law, p.shape, active)
        tail = some.survival_function if upper else some.cdf
        if some.batch_shape == ():
            distinct, positions = np.unique(x, return_inverse=True)
            mass = tail(distinct)[positions]
        else:
            mass = tail(x)
        # Comparing the probabilities themselves makes quantile(cdf(k)) equal k. The slack keeps
        # a tie, such as the median of a symmetric law, from being lost to rounding.
        wanted = p[active]
        reached = direction * (mass - wanted) >= -8 * EPSILON * np.minimum(wanted, 1 - wanted)
        distance = np.abs(_log_odds(np.log(mass)) - target[active]) + LEAST_NORMAL
        return np.asarray(np.where(reached, distance, -distance))

    def real_residual(x: Floats, active: Indices) -> Floats:
        some = members(law, p.shape, active)
        log_tail = some.log_survival_function(x) if upper else some.log_cdf(x)
        # Log odds are close to linear in x through the body and through exponential tails.
        distance = direction * (_log_odds(log_tail) - target[active])
        hits = np.abs(distance) <= 2 * EPSILON * np.maximum(1, np.abs(target[active]))
        if hits.any():
            # In a gap of the support every point is a hit, and only the first is the quantile.
            density = members(law, p.shape, active[hits]).log_prob(np.nextafter(x[hits], -np.inf))
            distance[hits] = np.where(density > -np.inf, 0.0, LEAST_NORMAL)
        return np.asarray(distance)

    start, step = _start(law._quantile_guess(p, upper=upper), low, high)
    if support.integer:
        start, step = np.floor(start), np.ceil(step)
    elif law._has_atoms:
        low = flat(just_below(law, low), p.shape)
    residual = whole_residual if support.integer else real_residual
    return first_crossing(residual, start, step, low, high, integer=support.integer) + 0.0


def _start(guess: Value | None, low: Floats, high: Floats) -> tuple[Floats, Floats]:
    """The first point to try, and the first stride from it."""
    bounded = np.isfinite(low) & np.isfinite(high)
    start = np.where(bounded, low / 2 + high / 2, np.clip(0.0, low + 1, high - 1))
    step = np.maximum(1, np.abs(start) / 16)
    if guess is None:
        return start, step
    point = flat(guess, low.shape)
    usable = np.isfinite(point) & (low <= point) & (point <= high)
    near = np.where(point == 0, 1.0, np.maximum(np.abs(point) * _GUESS_ERROR, LEAST_NORMAL))
    return np.where(usable, point, start), np.where(usable, near, step)


def _log_odds(log_p: Array) -> Floats:
    # A formula may round to just above one.
    log_p = np.minimum(log_p, 0.0)
    odds: Floats = log_p - np.log(-np.expm1(log_p))
    return odds
