"""Rewrites a summand as elementwise layers between linear maps, on arrays with the rows last.

Each element of a layer depends on few of the inner coordinates, which are the elements of what
depends on parameters alone. So its Jacobian is kept sparse, and the Hessian is a sum of small Gram
matrices, J' (adjoint * second derivative) J. For a mixture, that is Louis' identity.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from probgraph import graph, ops
from probgraph.autodiff import backward
from probgraph.autodiff.reverse import differentiable_paths
from probgraph.compiler import jacobians
from probgraph.compiler.graphs import MixesRows, row_axes
from probgraph.compiler.jacobians import NOWHERE, Gram, Jacobian, Sizes
from probgraph.compiler.reference import pulled_back
from probgraph.compiler.rewrites import Dependence
from probgraph.compiler.summand import FLOAT, NoPlan, Summand
from probgraph.graph import Array, Spec, Tensor
from probgraph.ops import arrays, indexing, linalg, products, reductions, reshaping
from probgraph.ops.broadcasting import broadcast_op
from probgraph.runtime.speculation import conjuncts
from probgraph.special.definition import equivalent

_RESHAPES = {reshaping.expand_dims_op, reshaping.squeeze_op}
_MOVES = {
    *(indexing.getitem_op, reshaping.reshape_op),
    *(reshaping.transpose_op, reshaping.matrix_transpose),
}
_OF_ONE_ARRAY = {
    *(*_RESHAPES, *_MOVES, reductions.sum_op, reductions.logsumexp_op, reductions.peak_op),
    *(reductions.max_op, reductions.min_op, reductions.all_op, reductions.any_op),
}


class Layer(NamedTuple):
    """An elementwise expression of some sizes, and an array that has its adjoint."""

    element: Tensor
    sizes: Sizes
    tap: Tensor


class Layers:
    """A summand in layers. Build it in the scratch graph.

    An expression is held as the scalar graph of one element, whose symbols stand for arrays.

    Attributes:
        parameters: A symbol for each node of parameters alone that meets the rows.
        places: For those that move, each element's number among the `size` inner coordinates.
        data: A symbol for each node of data alone that meets the parameters, with the rows last.
        assumptions: The conditions of guards that depend on "parameters", "data" or "both".
        totals: The results of the sums along small axes.
        rows: Each row's weighted value.
    """

    def __init__(self, summand: Summand) -> None:
        self._known = Dependence(summand.columns, [*summand.coordinates, summand.smoothing], ())
        self._coordinates, self.size = summand.coordinates, 0
        self.parameters, self.data = dict[Tensor, Tensor](), dict[Tensor, Tensor]()
        self.places, self.totals = dict[Tensor, Array](), list[Tensor]()
        self.assumptions: dict[str, list[Tensor]] = {"parameters": [], "data": [], "both": []}
        self._elements, self._arrays = dict[Tensor, Tensor](), dict[Tensor, Tensor]()
        self._jacobians, self._layers = dict[Tensor, Callable[[], Jacobian]](), list[Layer]()
        self._partials: dict[Tensor, dict[Tensor, Tensor]] = {}
        self._units: dict[tuple[Tensor, int], Tensor] = {}
        self.weights = graph.symbol(Spec(FLOAT, (None,)), "weights")
        moved, moving = differentiable_paths([summand.rows], summand.coordinates)
        self._sloped = moving.intersection(moved)
        self._root = self._tapped(self._element(summand.rows, 1), ())
        self.rows: Tensor = self._root * self.weights

    def slopes(self, symbols: Sequence[Tensor]) -> list[Tensor]:
        """The gradient of the sum of `rows`, in some of the symbols for parameters."""
        return pulled_back([self._root], symbols, [self.weights])

    def grams(self) -> Iterator[Gram]:
        """The terms of the Hessian of the sum of `rows`, in the inner coordinates."""
        adjoints = backward([self._root], [x.tap for x in self._layers], [self.weights])
        for (element, sizes, _), adjoint in zip(self._layers, adjoints, strict=True):
            first = {} if adjoint is None else self._slopes(element)
            # An op that is given both x and log(x) may have a slope in only one of them, so the
            # two orders of a mixed derivative may differ. In the coordinates they add up the same.
            pairs: dict[tuple[Tensor, Tensor], Tensor] = {}
            for x, slope in first.items():
                for y, second in self._slopes(slope).items():
                    pair = (y, x) if (y, x) in pairs else (x, y)
                    pairs[pair] = pairs[pair] + second if pair in pairs else second
            for (x, y), second in pairs.items():
                weight = ops.chain(adjoint, self._array(second))
                yield jacobians.gram(weight, self._jacobians[x](), self._jacobians[y](), sizes)

    # Elements, and the arrays that they stand for.

    def _symbol(self, array: Tensor, jacobian: Callable[[], Jacobian] | None = None) -> Tensor:
        element = graph.symbol(Spec(array.dtype, ()), "element")
        self._arrays[element] = array
        if jacobian:
            self._jacobians[element] = cache(jacobian)
        return element

    def _element(self, node: Tensor, ndim: int) -> Tensor:
        """The element of an input to a node that has `ndim` axes, of which the rows are first."""
        if not self._known.is_per_row(node):
            if node.op is graph.constant_op and node.shape == ():
                return node
            if (node, ndim) not in self._units:
                array, places = self._inner(node, ndim - 1)
                unit = None if places is None else partial(Jacobian, None, places[..., None])
                self._units[node, ndim] = self._symbol(
                    array[..., None] if array.ndim else array, unit
                )
            return self._units[node, ndim]
        if len(_sizes(node)) + 1 != ndim:
            raise NoPlan.at(node)
        known = self._elements
        if node not in known and not self._known.is_varying(node):
            self.data[node] = graph.symbol(Spec(node.dtype, (*_sizes(node), None)), "data")
            known[node] = self._symbol(self.data[node])
        for each in graph.topological_order(
            [node], lambda x: () if x in known else _used_inputs(x)
        ):
            if each not in known and self._known.is_mixed(each):
                known[each] = self._translated(each)
        return known[node]

    def _inner(
        self, node: Tensor, ndim: int, is_free: Array | bool = True
    ) -> tuple[Tensor, Array | None]:
        """The array for a node of parameters, in up to `ndim` axes, and its places if it moves."""
        if (
            node._parts
            or not graph.is_static(node.shape)
            or math.prod(node.shape[: -ndim or None]) != 1
        ):
            raise NoPlan.at(node)
        if node not in self.parameters:
            self.parameters[node] = graph.symbol_like(node, "inner")
            if node in differentiable_paths([node], self._coordinates)[1]:
                is_free = np.broadcast_to(is_free, node.shape)
                numbers = self.size - 1 + np.cumsum(is_free).reshape(node.shape)
                self.places[node] = np.where(is_free, numbers, NOWHERE)
                self.size += int(is_free.sum())
        array, places = self.parameters[node], self.places.get(node)
        if node.ndim <= ndim:
            return array, places
        return array[0], None if places is None else places[0]

    def _array(self, element: Tensor) -> Tensor:
        """The array of an element. It may lack axes along which it is constant."""
        known = self._arrays
        for node in graph.topological_order([element], lambda x: () if x in known else x.inputs):
            if node in known or not node.inputs:
                continue
            if not node.op.is_elementwise or "shape" in node.attrs:
                raise NoPlan.at(node)
            inputs = tuple(known.get(x, x) for x in node.inputs)
            shape = graph.broadcast_shapes(*(x.shape for x in inputs))
            parts = tuple(Spec(x.dtype, shape) for x in node._parts)
            spec = Spec(node.dtype, shape)
            known[node] = Tensor(node.op, inputs, node.attrs, spec, graph.SCRATCH, parts=parts)
        return known.get(element, element)

    def _whole(self, element: Tensor, sizes: Sizes) -> Tensor:
        return jacobians.spread(self._array(element), sizes, self.weights)

    def _tapped(self, element: Tensor, sizes: Sizes) -> Tensor:
        """The whole array of an element that ends a layer."""
        tap: Tensor = ops.identity(self._whole(element, sizes))
        self._layers.append(Layer(element, sizes, tap))
        return tap

    def _slopes(self, element: Tensor) -> dict[Tensor, Tensor]:
        """An element's derivative in each symbol that moves it."""
        if element not in self._partials:
            symbols = [x for x in graph.topological_order([element]) if x in self._jacobians]
            found = zip(symbols, backward([element], symbols, [graph.constant(1.0)]), strict=True)
            self._partials[element] = {x: slope for x, slope in found if slope is not None}
        return self._partials[element]

    def _jacobian(self, element: Tensor, sizes: Sizes, axes: Sizes = ()) -> Jacobian:
        """That of an element's sums along some axes, which are kept."""
        terms = [(self._array(y), self._jacobians[x]()) for x, y in self._slopes(element).items()]
        return jacobians.summed(terms, sizes, axes, self.weights)

    def _is_moving(self, *elements: Tensor) -> bool:
        return not differentiable_paths(elements, list(self._jacobians))[1].isdisjoint(elements)

    # The rules.

    def _translated(self, node: Tensor) -> Tensor:
        op, sizes, first = node.op, _sizes(node), node.inputs[0]
        if op is ops.guard and node.dtype == node.inputs[1].dtype:
            self._assume(first)
            return self._element(node.inputs[1], node.ndim)
        if op in (broadcast_op, equivalent):
            return self._element(first, node.ndim)
        if op.is_elementwise:
            inputs = tuple(self._element(x, node.ndim) for x in node.inputs)
            spec, parts = Spec(node.dtype, ()), tuple(Spec(x.dtype, ()) for x in node._parts)
            return Tensor(op, inputs, node.attrs, spec, graph.SCRATCH, parts=parts)
        if op in (graph.pack, arrays.concat_op):
            return self._joined(node)
        if op in (products.matmul_op, linalg._solve, linalg._shared_product):
            return self._product(node)
        if op not in _OF_ONE_ARRAY or not self._known.is_per_row(first):
            raise NoPlan.at(node)
        old, element = _sizes(first), self._element(first, first.ndim)
        if op in _RESHAPES:
            return self._reshaped(element, old, sizes)
        if op in _MOVES:
            return self._moved(element, old, _positions(node))
        axes = tuple(x - 1 for x in graph.normalize_axes(node.attrs["axis"], first.ndim))
        if -1 in axes:
            raise NoPlan.at(node)
        if op is reductions.sum_op:
            return self._sum(element, old, axes, sizes)
        whole = self._whole(element, old)
        reduced = jacobians.resized(op(whole, axis=axes, keepdims=True), sizes)
        if node not in self._sloped:
            return self._symbol(reduced)
        if op is not reductions.logsumexp_op:
            raise NoPlan.at(node)
        peak = self._symbol(ops.stop_gradient(reductions.peak_op(whole, axis=axes, keepdims=True)))
        log = ops.log(self._sum(ops.exp(element - peak), old, axes, sizes))
        # The op's own value keeps a small remainder, and the plain formula has the derivatives.
        return self._symbol(ops.stop_gradient(reduced)) + (log - ops.stop_gradient(log))

    def _assume(self, ok: Tensor) -> None:
        for each in conjuncts(ok):
            if self._known.is_mixed(each):
                self.assumptions["both"].append(self._array(self._elements[each]))
            else:
                self.assumptions["data" if self._known.is_data(each) else "parameters"].append(each)

    def _sum(self, element: Tensor, sizes: Sizes, axes: Sizes, new: Sizes) -> Tensor:
        total = ops.reduce_sum(self._whole(element, sizes), axes, keepdims=True)
        if not self._is_moving(element):
            return self._symbol(jacobians.resized(total, new))
        self._layers.append(Layer(element, sizes, total))
        self.totals.append(total)
        kept = tuple(1 if axis in axes else n for axis, n in enumerate(sizes))
        return self._symbol(
            jacobians.resized(total, new),
            lambda: jacobians.reshaped(self._jacobian(element, sizes, axes), kept, new),
        )

    def _reshaped(self, element: Tensor, old: Sizes, new: Sizes) -> Tensor:
        """With other axes of size one."""
        array = jacobians.resized(self._tapped(element, old), new)
        if not self._is_moving(element):
            return self._symbol(array)
        return self._symbol(
            array, lambda: jacobians.reshaped(self._jacobian(element, old), old, new)
        )

    def _moved(self, element: Tensor, old: Sizes, positions: Array) -> Tensor:
        array = jacobians.rearranged(self._tapped(element, old), positions)
        if not self._is_moving(element):
            return self._symbol(array)
        return self._symbol(
            array,
            lambda: jacobians.taken(self._jacobian(element, old), old, positions, self.weights),
        )

    def _joined(self, node: Tensor) -> Tensor:
        axis = graph.normalize_axis(node.attrs["axis"], node.ndim) - 1
        elements, sizes = [self._element(x, x.ndim) for x in node.inputs], map(_sizes, node.inputs)
        parts = list(zip(elements, sizes, strict=True))
        array = node.op(*(self._tapped(*each) for each in parts), axis=axis)

        def jacobian() -> Jacobian:
            found = [(self._jacobian(x, own), own) for x, own in parts]
            return jacobians.joined(node.op, found, axis, self.weights)

        return self._symbol(array, jacobian if self._is_moving(*elements) else None)

    def _product(self, node: Tensor) -> Tensor:
        """A matrix of parameters and each row's vectors. Any other product goes term by term."""
        (a, b), sizes = node.inputs, _sizes(node)
        is_solve = node.op is linalg._solve
        if not self._known.is_per_row(a) and min(a.ndim, b.ndim - 1) >= 2 and sizes[-1] == 1:
            is_expanded = b.op is reshaping.expand_dims_op and b.attrs["axis"] == (-1,)
            vectors = b.inputs[0] if is_expanded else ops.squeeze(b, -1)
            product = self._applied(a, vectors, node.attrs if is_solve else None)
            return self._reshaped(product, sizes[:-1], sizes)
        if is_solve:
            raise NoPlan.at(node)
        if (
            not self._known.is_per_row(b)
            and b.ndim <= 2
            and not (a in self._sloped and b.ndim == 1)
        ):
            product = self._applied(b[None] if b.ndim == 1 else ops.matrix_transpose(b), a, None)
            return self._reshaped(product, (*sizes, 1) if b.ndim == 1 else sizes, sizes)
        if min(a.ndim, b.ndim) == 1:
            terms, axis = (a * b, -1) if b.ndim == 1 else (a[:, None] * b, -2)
        else:
            terms, axis = a[..., None] * b[..., None, :, :], -2
        return self._element(ops.reduce_sum(terms, axis), node.ndim)

    def _applied(self, matrix: Tensor, vectors: Tensor, solve: Mapping[str, Any] | None) -> Tensor:
        """M v as M v0 + M (v - v0), where v0 has no slope. To `solve`, M is the matrix's inverse.

        M v0 is then (M / M0) (M0 v0), so that the design is standardised, and no term cancels.
        """
        ndim, sizes, element = vectors.ndim, _sizes(vectors), self._element(vectors, vectors.ndim)
        design, factor = ops.stop_gradient(self._whole(element, sizes)), matrix
        is_free: Array | bool = True
        if solve is not None:
            factor, present, is_free = _inverted(matrix, sizes[-1], **solve)
            design, matrix = self._inner(present, ndim)[0] @ design, factor @ present
        array, places = self._inner(factor, ndim, is_free)
        jacobian = None if places is None else partial(Jacobian, design[..., None, :, :], places)
        product = self._symbol(array @ design, jacobian)
        if not self._is_moving(element):
            return product
        if (shift := self._shift(vectors)) is None:
            change = ops.expand_dims(vectors - ops.stop_gradient(vectors), -2)
            return product + self._element(ops.reduce_sum(matrix * change, -1), ndim)
        rest = (shift + np.zeros(sizes[-1]))[..., None]
        rest = matrix @ rest if solve is None else factor @ (present @ rest)
        return product + self._element(rest[..., 0], ndim)

    def _shift(self, node: Tensor) -> Tensor | None:
        """For a sum of data and parameters, how far it moves from its present value."""
        if not self._known.is_varying(node):
            return graph.constant(0.0)
        if not self._known.is_per_row(node):
            return node - ops.stop_gradient(node)
        if node.op not in (ops.add, ops.subtract):
            return None
        a, b = map(self._shift, node.inputs)
        return None if a is None or b is None else graph.convert_to_tensor(node.op(a, b))


def _inverted(
    matrix: Tensor, size: int, lower: bool | None, keep_zeros: bool
) -> tuple[Tensor, Tensor, Array]:
    """An inverse to second order, as a factor times its present value; and the pattern of both."""
    identity, whole = np.eye(size), np.ones((size, size), bool)
    pattern = whole if lower is None else np.tril(whole) if lower else np.triu(whole)
    fixed = ops.stop_gradient(matrix)
    present = linalg._solve(fixed, identity, lower=lower, keep_zeros=keep_zeros)
    change = present @ ((matrix - fixed) * pattern)
    return identity - change + change @ change, present, pattern


def _used_inputs(node: Tensor) -> Sequence[Tensor]:
    """Not the branch that a guard is assumed to skip, nor what only gives a shape."""
    if node.op is ops.guard and node.dtype == node.inputs[1].dtype:
        return [node.inputs[1], *conjuncts(node.inputs[0])]
    return node.inputs[:1] if node.op in (broadcast_op, equivalent) else node.inputs


def _sizes(node: Tensor) -> Sizes:
    """The shape of one row of a node."""
    rows, *_ = shape = node.shape or (0,)
    if rows is not None or not graph.is_static(sizes := shape[1:]) or 0 in sizes:
        raise NoPlan.at(node)
    return sizes


def _positions(node: Tensor) -> Array:
    """For an op that moves elements, where in one row of its input each of them was."""
    source, *others = node.inputs
    try:
        row_axes([node], [source])
    except MixesRows as error:
        raise NoPlan(str(error)) from None
    if any(x.op is not graph.constant_op for x in others):
        raise NoPlan.at(node)
    every = np.arange(math.prod(sizes := _sizes(source))).reshape(1, *sizes)
    return np.asarray(node.op.kernel(every, *(x.attrs["value"] for x in others), **node.attrs)[0])
