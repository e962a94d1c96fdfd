"""NumPy's `einsum` and its relatives, as transposes, sums and matrix products."""

from __future__ import annotations

import itertools
import math
import re
import string
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from probgraph.graph import (
    Array,
    Tensor,
    as_axes,
    as_value,
    as_values,
    compatible,
    conformed,
    implements,
    normalize_axes,
)
from probgraph.ops.arithmetic import multiply
from probgraph.ops.arrays import range as arange
from probgraph.ops.indexing import getitem
from probgraph.ops.logic import cast, maximum
from probgraph.ops.products import matmul
from probgraph.ops.reductions import reduce_sum
from probgraph.ops.reshaping import expand_dims, squeeze, transpose
from probgraph.ops.sizes import size_along

# A subscript is a letter, or a number for an axis that has none.
Labels = Sequence[str | int]

_TERM = r"[a-zA-Z]*(\.\.\.[a-zA-Z]*)?"
_SUBSCRIPTS = re.compile(f"{_TERM}(,{_TERM})*(->{_TERM})?")
# In choosing the order of products, an axis of unknown size is taken to be long, as rows are.
_UNKNOWN_SIZE = 10**6


class _Factor(NamedTuple):
    """A value with a label for each axis."""

    value: Tensor | Array
    labels: Labels

    def arranged(self, labels: Labels) -> Tensor | Array:
        """The value with its axes in that order, and of size one for the labels that it lacks."""
        order = [self.labels.index(each) for each in labels if each in self.labels]
        value: Tensor | Array = (
            self.value if order == sorted(order) else transpose(self.value, order)
        )
        new = [axis for axis, each in enumerate(labels) if each not in self.labels]
        return expand_dims(value, new) if new else value

    def reduced(self, kept: Labels, reduction: Any = reduce_sum) -> _Factor:
        """Without the axes whose labels are not kept."""
        axes = [axis for axis, each in enumerate(self.labels) if each not in kept]
        labels = [each for each in self.labels if each in kept]
        return _Factor(reduction(self.value, axes), labels) if axes else self

    def diagonal(self) -> _Factor:
        """With one axis for each label."""
        for first, second in itertools.combinations(range(len(self.labels)), 2):
            if (label := self.labels[first]) == self.labels[second]:
                rest = [axis for axis in range(len(self.labels)) if axis not in (first, second)]
                # Up to the larger size, so that a run fails if they differ.
                at = arange(maximum(size_along(self.value, first), size_along(self.value, second)))
                value = getitem(transpose(self.value, [*rest, first, second]), (..., at, at))
                return _Factor(value, [*(self.labels[axis] for axis in rest), label]).diagonal()
        return self


def _product(a: _Factor, b: _Factor, kept: Labels) -> _Factor:
    """The product of two factors, summed over the labels that are not kept."""
    a, b = a.reduced([*kept, *b.labels]), b.reduced([*kept, *a.labels])
    a, b = (b, a) if set(a.labels) < set(b.labels) else (a, b)
    labels = list(dict.fromkeys([*a.labels, *b.labels]))
    inner = [each for each in labels if each not in kept][-1:]
    rows = [each for each in a.labels if each not in b.labels][-1:]
    columns = [each for each in b.labels if each not in a.labels][-1:]
    value: Tensor | Array
    if inner and list(b.labels) == inner:
        labels = [each for each in labels if each not in inner]
        value = matmul(a.arranged([*labels, *inner]), b.value)
    elif inner and rows and columns:
        batch = [each for each in labels if each not in (*rows, *inner, *columns)]
        value = matmul(a.arranged([*batch, *rows, *inner]), b.arranged([*batch, *inner, *columns]))
        labels = [*batch, *rows, *columns]
    else:
        value = multiply(a.arranged(labels), b.arranged(labels))
    return _Factor(value, labels).reduced(kept)


def _contracted(factors: Sequence[_Factor], output: Labels) -> Any:
    """The product of all factors, summed over the labels that the output lacks."""
    dtype = np.result_type(*(each.value.dtype for each in factors))
    sizes: dict[str | int, int] = {}
    for value, labels in factors:
        for label, size in zip(labels, value.shape or (), strict=True):
            sizes[label] = max(sizes.get(label, 0), _UNKNOWN_SIZE if size is None else size)

    def prepared(factor: _Factor) -> _Factor:
        value, labels = factor.diagonal()
        # An axis of size one broadcasts, which it would not inside a matrix product.
        full = [
            x for x, n in zip(labels, value.shape or (), strict=True) if n != 1 or sizes[x] == 1
        ]
        return _Factor(cast(value, dtype), labels).reduced(full, squeeze)

    left = list(map(prepared, factors))

    def needed(pair: tuple[int, int]) -> Labels:
        others = [x for i, each in enumerate(left) if i not in pair for x in each.labels]
        return [*output, *others]

    def result_size(pair: tuple[int, int]) -> int:
        own = {label for index in pair for label in left[index].labels}
        return math.prod(sizes[label] for label in own.intersection(needed(pair)))

    while len(left) > 1:
        i, j = pair = min(itertools.combinations(range(len(left)), 2), key=result_size)
        left[i] = _product(left[i], left[j], needed(pair))
        del left[j]
    return cast(left[0].reduced(output).arranged(output), dtype)


def _with_subscripts(operands: Sequence[Any]) -> tuple[str, Sequence[Any]]:
    """The subscripts and the values, from either of NumPy's two ways to write a call."""
    if isinstance(operands[0], str):
        return operands[0].replace(" ", ""), operands[1:]

    def term(numbers: Sequence[Any]) -> str:
        letters = string.ascii_uppercase + string.ascii_lowercase
        return "".join("..." if each is ... else letters[each] for each in numbers)

    output = f"->{term(operands[-1])}" if len(operands) % 2 else ""
    return ",".join(map(term, operands[1::2])) + output, operands[:-1:2]


@implements(np.einsum)
def _einsum(*operands: Any, optimize: object = False) -> Any:
    """Products are always taken in pairs, the one with the smallest result first."""
    subscripts, given = _with_subscripts(operands)
    inputs, arrow, result = subscripts.partition("->")
    values: list[Any] = as_values(given)

    def refuse(problem: str) -> ValueError:
        shapes = ", ".join(str(each.shape) for each in values)
        return ValueError(f"einsum: subscripts {subscripts!r} {problem}. The shapes are {shapes}.")

    def labelled(term: str, rank: int) -> Labels:
        before, dots, after = term.partition("...")
        return [*before, *range(len(before + after) - rank if dots else 0, 0), *after]

    if not _SUBSCRIPTS.fullmatch(subscripts) or inputs.count(",") != len(values) - 1:
        raise refuse("must be a term of letters for each operand, as in 'ij,j->i'")
    factors = []
    for term, value in zip(inputs.split(","), values, strict=True):
        if value.shape is None and "..." not in term:
            value = conformed(value, (None,) * len(term))
        factors.append(_Factor(value, labelled(term, value.ndim)))
        if len(factors[-1].labels) != value.ndim:
            raise refuse(f"give {term!r} to an operand with {value.ndim} axes")
    axes = [
        (label, size, index)
        for index, (value, labels) in enumerate(factors)
        for label, size in zip(labels, value.shape or (), strict=True)
    ]
    for (label, m, i), (other, n, j) in itertools.combinations(axes, 2):
        if label == other and not compatible((m,), (n,)) and (i == j or 1 not in (m, n)):
            raise refuse(f"give {label if isinstance(label, str) else '...'} sizes {m} and {n}")
    if not arrow:
        result = "..." + "".join(sorted(x for x in inputs if x.isalpha() and inputs.count(x) == 1))
    present = {label for label, _, _ in axes}
    unnamed = {label for label in present if isinstance(label, int)}
    output = labelled(result, len(result.replace("...", "")) + len(unnamed))
    if len(set(output)) < len(output) or not unnamed <= set(output) <= present:
        raise refuse("must have in the output only letters of the inputs, once each, and any '...'")
    return _contracted(factors, output)


@implements(np.tensordot)
def tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    """The sum of products over some axes of `a` and as many of `b`."""
    a, b = as_value(a), as_value(b)
    pair = (range(-axes, 0), range(axes)) if isinstance(axes, int | np.integer) else axes
    first, second = (normalize_axes(as_axes(x), y.ndim) for x, y in zip(pair, (a, b), strict=True))
    if not compatible(tuple(a.shape[i] for i in first), tuple(b.shape[i] for i in second)):
        raise ValueError(
            f"Cannot sum over axes {first} of shape {a.shape} and axes {second} of shape "
            f"{b.shape} together: their sizes must be equal."
        )
    shared = dict(zip(second, first, strict=True))
    left, right = range(a.ndim), [shared.get(axis, a.ndim + axis) for axis in range(b.ndim)]
    output = [label for label in (*left, *right) if label not in first]
    return _contracted([_Factor(a, left), _Factor(b, right)], output)


@implements(np.dot)
def _dot(a: Any, b: Any) -> Any:
    a, b = as_value(a), as_value(b)
    if () in (a.shape, b.shape):
        return a * b
    return tensordot(a, b, (-1, -2)) if len(b.shape or ()) > 2 else matmul(a, b)


@implements(np.inner)
def _inner(a: Any, b: Any) -> Any:
    a, b = as_value(a), as_value(b)
    return a * b if () in (a.shape, b.shape) else tensordot(a, b, (-1, -1))
