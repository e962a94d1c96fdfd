"""The recursions of a hidden Markov model, as ops whose graphs do not grow with its length.

States lie along the last axis but one and steps along the last, which keeps NumPy's loops long.
`start` and `transition` are log probabilities, and `evidence` holds the log density of each
step's observation in each state.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from probgraph import ops
from probgraph.autodiff import backward
from probgraph.graph import Array, Shape, Tensor, Value, broadcast_shapes, op
from probgraph.graph.floats import LEAST_NORMAL
from probgraph.ops.reductions import peak_op

# A step of a loop costs as much as about this many terms of a matrix product.
_TERMS_PER_CALL = 2000
# An infinite density counts as one with this logarithm, which leaves no inf - inf.
_LOG_INFINITY = 1e300
# Transitions that are all likelier than this can be multiplied without logarithms.
_LOG_RARE = math.log(1e-50)
# So many of them in a row cannot underflow; and up to so many steps are taken one by one.
_UNSCALED_STEPS, _STRETCH = 4, 32
_BACKWARDS = np.s_[..., ::-1]

_Product = Callable[[Array, Array], Array]


def _peak(x: Value, axis: int) -> Value:
    return ops.stop_gradient(peak_op(x, axis=axis, keepdims=True))


def _log_sum(terms: Array, axis: int) -> Array:
    """`reduce_logsumexp` in fewer passes, without its care for results near zero."""
    peak = peak_op.kernel(terms, axis=axis, keepdims=True)
    return np.asarray(np.log(np.exp(terms - peak).sum(axis)) + peak.squeeze(axis))


def _plain_product(left: Array, right: Array) -> Array:
    """Matrix products, each divided by its largest entry."""
    product = np.einsum("...ijt,...jkt->...ikt", left, right)
    product /= np.maximum.reduce(product, (-3, -2), keepdims=True, initial=LEAST_NORMAL)
    return np.asarray(product)


def _log_product(left: Array, right: Array, total: Callable[..., Array] = _log_sum) -> Array:
    """The same in logarithms."""
    product = total(left[..., None, :] + right[..., None, :, :, :], -3)
    return np.asarray(product - peak_op.kernel(product, axis=(-3, -2), keepdims=True))


def _running_products(first: Array, matrices: Array, times: _Product) -> Array:
    """A row vector, and its products with the first 1, 2, ... matrices along the last axis.

    Multiplying neighbours in pairs halves the steps, so n of them need only log(n) calls. That
    takes k^3 terms for k states where a loop takes k^2, so large batches and matrices get the loop.
    """
    *batch, states, _, count = matrices.shape
    rows = np.empty((*batch, 1, states, count + 1))
    if count > 1 and math.prod(batch) * states**3 < _TERMS_PER_CALL:
        pairs = times(matrices[..., :-1:2], matrices[..., 1::2])
        rows[..., ::2] = _running_products(first, pairs, times)
        rows[..., 1::2] = times(rows[..., :-1:2], matrices[..., ::2])
        return rows
    rows[..., :1] = first
    for t in range(count):
        rows[..., t + 1, None] = times(rows[..., t, None], matrices[..., t, None])
    return rows


def _messages(start: Array, transition: Array, evidence: Array, *, likeliest: bool) -> Array:
    """The sum over the paths to each state at each step or, if `likeliest`, its largest term."""
    shape = np.broadcast_shapes((*start.shape, 1), evidence.shape)
    seen = np.broadcast_to(np.minimum(evidence, _LOG_INFINITY), shape)[..., None, :-1]
    first, moves = start[..., None, :, None], transition[..., None]
    if likeliest or not moves.min(initial=0) > _LOG_RARE:
        times: _Product = partial(_log_product, total=np.max) if likeliest else _log_product
        return _running_products(first, seen + moves, times)[..., 0, :, :]
    # Every state is now within reach of every other, so what underflows never matters again. Only
    # the start can be zero, so it joins the first step's evidence.
    seen = seen.copy()
    seen[..., :1] += start[..., None, None]
    matrices = np.exp(seen - peak_op.kernel(seen, axis=-3, keepdims=True)) * np.exp(moves)
    messages: Array = np.log(_running_products(np.ones(1), matrices, _plain_product)[..., 0, :, :])
    messages[..., 0] = start
    return messages


def _per_step(start: Shape, transition: Shape, evidence: Shape) -> Shape:
    if start is None or transition is None:
        return None
    return broadcast_shapes((*start, 1), (*transition[:-1], 1), evidence)


@op(shape=_per_step)
def _forward(start: Array, transition: Array, evidence: Array) -> Array:
    """log P[state at t, observations before t], less a constant for each t that has no gradient."""
    return _messages(start, transition, evidence, likeliest=False)


@_forward.vjp
def _forward_vjp(
    g: Tensor, y: Tensor, start: Tensor, transition: Tensor, evidence: Tensor
) -> tuple[Value, Value, Value]:
    origins = _origins(y + evidence, transition)
    total = _recurrence(origins, ops.stop_gradient(_banded(origins)), g, backwards=True)
    by_transition = ops.reduce_sum(ops.chain(origins, total[..., None, :, 1:]), axis=-1)
    return total[..., 0], by_transition, total - g


def _origins(joint: Value, transition: Value) -> Value:
    """P[state at t | state at t + 1, observations so far], which carries a gradient backwards."""
    terms = ops.getitem(joint, np.s_[..., None, :-1]) + ops.expand_dims(transition, -1)
    terms = ops.exp(terms - _peak(terms, -3))
    return ops.chain(terms, 1 / ops.reduce_sum(terms, axis=-3, keepdims=True))


@op(shape=lambda matrices: None)
def _banded(matrices: Array) -> Array:
    """The system of `_recurrence`, as LAPACK stores it. Every direction of a Hessian shares it."""
    *batch, states, _, moves = matrices.shape
    band = np.zeros((*batch, moves + 1, states, 2 * states))
    for i in range(states):
        np.negative(matrices[..., i, :, :].mT, out=band[..., :-1, i, states - i : 2 * states - i])
    # The sequences share the system, so one that is not finite must be kept from the others. It
    # is marked on the diagonal, which is not read.
    is_lost = ~np.isfinite(matrices.sum(axis=(-3, -2, -1)))
    band[is_lost] = 0
    band[..., 0, 0, 0] = is_lost
    return band


@op(shape=lambda matrices, band, terms, *, backwards: terms)
def _recurrence(matrices: Array, band: Array, terms: Array, *, backwards: bool) -> Array:
    """x[t + 1] = x[t] @ matrices[t] + terms[t + 1], or x[t] = matrices[t] @ x[t + 1] + terms[t].

    The two are a banded triangular system and its transpose, which LAPACK solves in one call.
    """
    from scipy.linalg import lapack  # Imported late, since it would slow `import probgraph`.

    states = terms.shape[-2]
    is_finite = (band[..., 0, 0, 0] == 0) & np.isfinite(terms.sum(axis=(-2, -1)))
    known = terms.mT.copy()
    known[~is_finite] = 0
    if known.size:
        system, column = band.reshape(-1, 2 * states).T, known.reshape(-1, 1)
        column, _ = lapack.dtbtrs(system, column, "L", "T" if backwards else "N", "U")
        known = column.reshape(known.shape)
    x: Array = known.mT.copy()
    if not is_finite.all():
        x[~is_finite & terms.any(axis=(-2, -1))] = np.nan
    return x


@_recurrence.vjp
def _recurrence_vjp(
    g: Tensor, y: Tensor, matrices: Tensor, band: Tensor, terms: Tensor, *, backwards: bool
) -> tuple[Value, None, Value]:
    adjoint = _recurrence(matrices, band, g, backwards=not backwards)
    earlier, later = (adjoint, y) if backwards else (y, adjoint)
    return ops.chain(earlier[..., None, :-1], later[..., None, :, 1:]), None, adjoint


def _backward(transition: Value, evidence: Value) -> Value:
    """log P[observations after t | state at t], less such a constant."""
    nothing = ops.zeros_like(ops.getitem(transition, np.s_[..., 0]))
    reverse = ops.matrix_transpose(transition), ops.getitem(evidence, _BACKWARDS)
    after: Value = ops.getitem(_forward(nothing, *reverse), _BACKWARDS)
    return after


def _relative(evidence: Value) -> Value:
    """The evidence less each step's largest, so that an outlier's size rounds nothing else away."""
    return evidence - _peak(evidence, -2)


def _normalized(x: Value) -> Value:
    x = _relative(x)
    return x - ops.reduce_logsumexp(x, axis=-2, keepdims=True)


def log_marginals(start: Value, transition: Value, evidence: Value) -> Value:
    """log P[state at t | all the observations]."""
    evidence = _relative(evidence)
    before = _forward(start, transition, evidence)
    return _normalized(before + evidence + _backward(transition, evidence))


def _sequence_shape(start: Shape, transition: Shape, evidence: Shape, *_: Shape) -> Shape:
    shape = _per_step(start, transition, evidence)
    return None if shape is None else shape[:-2]


@op(shape=_sequence_shape)
def log_likelihood(start: Array, transition: Array, evidence: Array, *probs: Array) -> Array:
    """The log density of each sequence. `probs` are the exponentials of the first two arguments."""
    shape = np.broadcast_shapes((*start.shape, 1), (*transition.shape[:-1], 1), evidence.shape)
    total = np.full(shape[:-2], np.nan)
    if transition.min(initial=0) > _LOG_RARE and 0 < total.size * shape[-2] ** 3 < _TERMS_PER_CALL:
        total = _by_products(start, transition, np.broadcast_to(evidence, shape))
        if np.isfinite(total).all():
            return total
    # The sum of each step's predictive log density.
    before = np.asarray(_forward(start, transition, _relative(evidence)))
    joint = np.where(before == -np.inf, before, before + evidence)
    given, alone = (_log_sum(x, -2) for x in (joint, before))
    careful = np.where(alone == -np.inf, alone, given - alone).sum(axis=-1)
    return np.where(np.isfinite(total), total, careful)[()]


def _by_products(start: Array, transition: Array, evidence: Array) -> Array:
    """The same from the product of all the steps' matrices, if no transition is rare.

    Stretches of the sequence are multiplied out side by side, and then joined in pairs.
    """
    *batch, states, steps = evidence.shape
    count = 1 << (steps // _STRETCH).bit_length()
    # Steps that are added with no evidence change nothing.
    seen = np.zeros((*batch, states, -(-steps // count) * count))
    seen[..., :steps] = evidence
    seen[..., 0] += start
    peak = seen.max(axis=-2, keepdims=True)
    seen = np.moveaxis(np.exp(seen - peak).reshape(*batch, 1, states, count, -1), -1, 0).copy()
    moves, scales = np.exp(transition).mT[..., None, :, :], list[Array]()
    matrices = np.eye(states)[..., None]
    for step, each in enumerate(seen, 1):
        matrices = moves @ (matrices * each)
        if step % _UNSCALED_STEPS == 0 or step == len(seen):
            scales.append(np.maximum.reduce(matrices, (-3, -2), keepdims=True))
            matrices /= scales[-1]
    while matrices.shape[-1] > 1:
        matrices = np.einsum("...ijt,...jkt->...ikt", matrices[..., ::2], matrices[..., 1::2])
        scales.append(np.maximum.reduce(matrices, (-3, -2), keepdims=True))
        matrices /= scales[-1]
    logs = np.log(np.concatenate(scales, -1)).sum(axis=(-3, -2, -1))
    return np.asarray(peak.sum(axis=(-2, -1)) + logs + np.log(matrices.sum(axis=(-3, -2, -1))))


@log_likelihood.vjp
def _log_likelihood_vjp(g: Tensor, y: Tensor, *inputs: Tensor) -> tuple[Value | None, ...]:
    # But for constants that have no gradient, it is the sum over the states at the last step.
    start, transition, evidence = given = [ops.identity(x) for x in inputs[:3]]
    relative = _relative(evidence)
    before = _forward(start, transition, relative)
    last = ops.getitem(before, np.s_[..., -1]) + ops.getitem(relative, np.s_[..., -1])
    slopes = backward([ops.reduce_logsumexp(last, axis=-1)], given, [g])
    at_zero = _slopes_at_zero(before, transition, evidence, *inputs[3:])
    by_start, by_transition = map(ops.stop_gradient, at_zero)
    return *slopes, ops.chain(g[..., None], by_start), ops.chain(g[..., None, None], by_transition)


def _slope_shapes(before: Shape, *_: Shape) -> list[Shape]:
    return [None, None] if before is None else [before[:-1], (*before[:-1], before[-2])]


@op(shape=_slope_shapes, outputs=2)
def _slopes_at_zero(
    before: Array, transition: Array, evidence: Array, start_probs: Array, transition_probs: Array
) -> tuple[Array, Array]:
    """The slopes in the probabilities that are zero, which no gradient in a logarithm carries."""
    shape = before.shape[:-1]
    if start_probs.all() and transition_probs.all():
        return np.zeros(shape), np.zeros((*shape, shape[-1]))
    evidence = np.asarray(_relative(evidence))
    # log P[observations from t on | state at t], and log(P[move at t | all] / P[move]).
    onward = np.asarray(evidence + _backward(transition, evidence))
    pairs = (before + evidence)[..., None, :-1] + onward[..., None, :, 1:]
    pairs -= _log_sum(_log_sum(pairs + transition[..., None], -2), -2)[..., None, None, :]
    by_start = np.exp(onward[..., 0] - _log_sum((before + onward)[..., :1], -2))
    by_transition = np.where(transition_probs == 0, np.exp(pairs).sum(axis=-1), 0)
    return np.where(start_probs == 0, by_start, 0), by_transition


def expectations(start: Value, transition: Value, evidence: Array) -> tuple[float, Array, Array]:
    """For plain values: the total log-likelihood, the states' probabilities and the expected moves.

    One forward pass serves all three. The probabilities go back from the last step by the chance
    of each state given the next, which needs no second pass in logarithms.
    """
    peak = np.asarray(_peak(evidence, -2))
    before = np.asarray(_forward(start, transition, relative := evidence - peak))
    joint = before + relative
    given = _log_sum(joint, -2)
    total = peak.sum() + (given - _log_sum(before, -2)).sum()
    origins = np.asarray(_origins(joint, transition))
    last = np.zeros_like(joint)
    last[..., -1] = np.exp(joint[..., -1] - given[..., -1:])
    states = np.asarray(_recurrence(origins, _banded(origins), last, backwards=True))
    return float(total), states, np.vecdot(origins, states[..., None, :, 1:])


def _path_shape(*shapes: Shape) -> Shape:
    shape = _per_step(*shapes)
    return None if shape is None else (*shape[:-2], shape[-1])


@op(shape=_path_shape)
def likeliest_path(start: Array, transition: Array, evidence: Array) -> Array:
    """Viterbi's path, as floats."""
    evidence = np.asarray(_relative(evidence))
    best = _messages(start, transition, evidence, likeliest=True) + evidence
    if (lost := np.argwhere(~(best.max(axis=-2) > -np.inf))).size:
        raise ValueError(
            f"HiddenMarkovModel: no path of states can give the observation at {lost[0].tolist()}"
            ": it is NaN or impossible. Leave it out with `mask`."
        )
    origins = (best[..., None, :-1] + transition[..., None]).argmax(axis=-3)
    last = best[..., -1].argmax(axis=-1).astype(np.float64)
    return np.asarray(follow(last, origins[..., ::-1].mT))[..., ::-1]


def _path_from(first: Shape, successors: Shape) -> Shape:
    steps = successors and successors[-2]
    return None if first is None else (*first, steps + 1 if isinstance(steps, int) else None)


@op(shape=_path_from)
def follow(first: Array, successors: Array) -> Array:
    """The path from the state `first`, on which successors[..., t, i] comes after i at step t."""
    *batch, count, states = successors.shape
    table = successors.reshape(first.size, count, states).astype(np.intp)
    path, rows = [first.ravel().astype(np.intp)], np.arange(first.size)
    for t in range(count):
        path.append(table[rows, t, path[-1]])
    return np.array(path, first.dtype).T.reshape(*batch, count + 1)
