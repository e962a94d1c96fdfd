"""Rewrites that hold under an assumption, which the generated code checks as it runs.

If one fails, the call is repeated by code that assumes nothing, so they change no result by more
than rounding.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from probgraph import ops
from probgraph.graph import Array, Op, Program, Tensor, constant_op, op, same_shape, scratch
from probgraph.graph.floats import NEAR_OVERFLOW
from probgraph.ops.broadcasting import broadcast_op
from probgraph.ops.logic import bitwise_and
from probgraph.ops.reductions import sum_op
from probgraph.runtime.rewrites import Rewrite, rewrites_for, scalar_value
from probgraph.runtime.simplify import Simplifier

# A longer dot product wakes the threads of BLAS, which is ruinous on a busy machine.
LONGEST_DOT = 8192
_PRODUCTS = (ops.multiply, ops.chain)
# Terms that have underflowed are negligible in a sum of this size.
_LEAST_SUM = 1e-250


@op(shape=lambda _: (), dtype=lambda _: bool)
def assume(condition: Array) -> bool:
    """Whether a condition holds throughout. Generated code gives up if it does not."""
    return bool(np.count_nonzero(condition) == condition.size)


def speculated(program: Program) -> Program:
    """A program that does less work, and is equal if its `assume` checks hold."""
    speculator = _Speculator()
    with scratch():
        for check in program.checks:
            speculator.checks[speculator.simplify(check)] = None
        outputs = tuple(map(speculator.simplify, program.outputs))
    return Program(program.inputs, outputs, tuple(speculator.checks))


def conjuncts(condition: Tensor) -> Iterator[Tensor]:
    """The conditions that must all hold for this one to, without those that are known to."""
    pending = [condition]
    while pending:
        node = pending.pop()
        if node.op in (ops.logical_and, bitwise_and) and node.dtype == bool:
            pending += node.inputs
        elif not scalar_value(node):
            yield node


class _Speculator:
    """Collects assumptions in the order of the graph, so each is checked before it is relied on."""

    def __init__(self) -> None:
        self.checks: dict[Tensor, None] = {}
        self.simplify = Simplifier(self._rewrites_for)

    def _rewrites_for(self, op: Op) -> Sequence[Rewrite]:
        if op is ops.guard:
            return [self._take_usual_branch]
        return [*rewrites_for(op), self._factor_sum] if op is sum_op else rewrites_for(op)

    def _assume(self, condition: Tensor) -> None:
        self.checks[self.simplify(assume(condition))] = None

    def _take_usual_branch(self, node: Tensor) -> Tensor | None:
        ok, value, _ = node.inputs
        usual = value if same_shape(node, value) else broadcast_op(value, ok)
        conditions = _joined(list(conjuncts(ok)))
        if value.dtype != node.dtype or not same_shape(node, usual):
            return None
        if any(each.op is constant_op for each in conditions):
            return None
        for each in conditions:
            self._assume(each)
        return usual

    def _factor_sum(self, node: Tensor) -> Tensor | None:
        """Take scalars out of a sum, and sum a product as a dot product."""
        if node.shape != () or node.dtype != np.float64:
            return None
        steps: list[tuple[Op, Tensor]] = []
        match core := _peeled(node.inputs[0], steps):
            case Tensor(ops.multiply | ops.chain, [x, y]) if _is_like(core, x, y):
                total = _dot(_peeled(x, steps), _peeled(y, steps))
            case Tensor(ops.square, [x]) if _is_like(core, x):
                total = _dot(x, x)
            case Tensor(_, [x, like]) if core.op is broadcast_op and x.shape == ():
                return ops.chain(x, _count(like))
            case _ if steps:
                total = sum_op(core, **node.attrs)
            case _:
                return None
        result = total
        for step, scalar in reversed(steps):
            result = step(result, scalar)
        self._assume(_are_ordinary(total, result))
        return result


def _joined(conditions: list[Tensor]) -> list[Tensor]:
    """The conditions, with one test of an array in place of -inf < x and x < inf."""
    match conditions:
        case [Tensor(ops.less, [x, top]), Tensor(ops.greater, [y, bottom])] if x is y and x.shape:
            if (scalar_value(bottom), scalar_value(top)) == (-np.inf, np.inf):
                return [ops.is_finite(x)]
    return conditions


def _is_like(product: Tensor, *factors: Tensor) -> bool:
    return all(each.dtype == product.dtype and same_shape(each, product) for each in factors)


def _peeled(node: Tensor, steps: list[tuple[Op, Tensor]]) -> Tensor:
    """What is left of an array without its scalar factors and divisors, which join `steps`."""
    while node.op in (*_PRODUCTS, ops.divide) and node.shape != ():
        x, y = node.inputs
        x, y = (y, x) if x.shape == () and node.op in _PRODUCTS else (x, y)
        if y.shape != () or x.dtype != node.dtype:
            break
        steps.append((ops.divide if node.op is ops.divide else ops.multiply, y))
        node = x
    return node


@op(shape=lambda *_: (), keeps_nan=True, name="dot")
def _dot(x: Array, y: Array) -> np.float64:
    return np.float64(np.vdot(x, y) if x.size <= LONGEST_DOT else np.add.reduce(x * y, None))


@op(shape=lambda _: (), dtype=lambda _: np.float64, shape_only=[0], name="count")
def _count(x: Array) -> np.float64:
    return np.float64(x.size)


@op(shape=lambda *_: (), dtype=lambda *_: bool)
def _are_ordinary(total: float, result: float) -> bool:
    """Whether a sum is safely far from underflow and overflow, with its factors and without."""
    return _LEAST_SUM < abs(total) < NEAR_OVERFLOW and _LEAST_SUM < abs(result) < NEAR_OVERFLOW
