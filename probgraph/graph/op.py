"""The definition of an op: a NumPy kernel, with its shape, dtype and gradient rules."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar, overload

import numpy as np
from numpy.typing import DTypeLike

from probgraph.graph.graph import SCRATCH, Graph, graph_of
from probgraph.graph.shapes import Shape, broadcast_shapes, merge_shapes, normalize_axis
from probgraph.graph.tensor import Spec, Tensor
from probgraph.graph.values import Array, Value, ValueFunction, adapted, as_array, holds_tensor

_F = TypeVar("_F", bound=Callable[..., Any])
Kernel = Callable[..., Any]
ShapeRule = Callable[..., Shape | list[Shape]]
DtypeRule = Callable[..., DTypeLike | list[DTypeLike]]

_READY_TYPES = frozenset([np.ndarray, np.float64, np.float32, np.int64, np.bool_])
_READY_DTYPES = frozenset(map(np.dtype, ["float64", "float32", "int64", "bool"]))
_PYTHON_NUMBERS = (int, float)
_TUPLE = np.dtype(object)


class Op(ValueFunction):
    """An operation that computes at once on arrays and builds a node from Tensors.

    Made by `op` and `elementwise`. Inputs are positional and attributes are keyword-only.
    """

    def __init__(
        self,
        kernel: Kernel,
        shape: ShapeRule,
        dtype: DtypeRule | None = None,
        *,
        name: str | None = None,
        outputs: int | Callable[..., int] | None = None,
        is_elementwise: bool = False,
        shape_only: Iterable[int] = (),
        shaped_like: int | None = None,
        code: str | None = None,
        hasty_code: str | None = None,
        keeps_nan: bool = False,
        is_native: bool = False,
    ) -> None:
        """Define an op.

        Args:
            kernel: Computes the result from NumPy values. It must not change them.
            shape: Maps the inputs' static shapes, and the attributes, to the result's.
            dtype: The same for dtypes. By default the kernel is tried on ones if the op is
                elementwise, and the inputs' dtypes are promoted if not.
            name: What nodes are called, if not after the kernel.
            outputs: For a kernel that returns a tuple, its length or a rule from the attributes.
                The shape and dtype rules then give one answer for all, or a list.
            is_elementwise: Whether each result depends only on the matching input elements.
            shape_only: The positions of inputs whose values are not used.
            shaped_like: The position of an input whose shape the result always has.
            code: An expression in `{0}`, `{1}`, ... that generated code uses for the kernel.
            hasty_code: A cheaper expression that is right unless it gives NaN.
            keeps_nan: Whether a NaN input that matters always shows as NaN in the result.
            is_native: Whether the kernel is its own native form; see `native`.
        """
        self.name = self.__name__ = (name or kernel.__name__).strip("_")
        self.__doc__ = kernel.__doc__
        self.kernel = kernel
        self.is_elementwise = is_elementwise
        self.shape_only, self.shaped_like = frozenset(shape_only), shaped_like
        self.code, self.hasty_code, self.keeps_nan = code, hasty_code, keeps_nan
        self.gradient_rule: Callable[..., Any] | None = None
        self.expansion_rule: Callable[..., Any] | None = None
        self.native_form: Kernel | None = kernel if is_native else None
        self.takes_wanted = False
        self._shape_rule, self._dtype_rule, self._outputs = shape, dtype, outputs
        self._quiet_kernel = np.errstate(all="ignore")(kernel)
        self._dtypes_seen: dict[object, Any] = {}
        self.__signature__ = _kernel_signature(kernel)
        self._input_names = [
            each.name
            for each in self.__signature__.parameters.values()
            if each.kind is each.POSITIONAL_OR_KEYWORD
        ]

    def vjp(self, rule: _F) -> _F:
        """Register the gradient rule, `rule(g, y, *inputs, **attrs)`.

        It maps the upstream gradient `g` of the result `y` to a gradient for each input (None
        for no dependence), is made of ops, and is linear in `g`. Broadcasting is undone for it.
        A rule with an argument `wanted` is told which inputs' gradients will be used.
        """
        self.gradient_rule = rule
        self.takes_wanted = "wanted" in inspect.signature(rule).parameters
        return rule

    def expansion(self, rule: _F) -> _F:
        """Register an equal form in plain arithmetic, which may cancel where the kernel does not.

        `fit` uses it to find sufficient statistics, while a bound on the error allows.
        """
        self.expansion_rule = rule
        return rule

    def native(self, form: _F) -> _F:
        """Register the form from which machine code is written: the kernel in plain NumPy calls.

        It is traced on stand-ins for arrays, so it chooses with `np.where` and never with `if`.
        """
        self.native_form = form
        return form

    if not TYPE_CHECKING:

        def __call__(self, *inputs, name=None, **attrs):
            return self._call(inputs, attrs, name)

    def _call(self, inputs: Sequence[Any], attrs: dict[str, Any], name: str | None) -> Any:
        if attrs and len(inputs) < len(self._input_names):
            named = [attrs.pop(key) for key in self._input_names[len(inputs) :] if key in attrs]
            inputs = (*inputs, *named)
        if not len(self._input_names) <= len(inputs) <= getattr(self.kernel, "nin", np.inf):
            raise TypeError(f"{self.name} takes the inputs {', '.join(self._input_names)}.")
        if not _are_ready(inputs):
            inputs = as_values(inputs) if self.is_elementwise else list(map(as_value, inputs))
            for each in inputs:
                if isinstance(each, Tensor):
                    return self.build(inputs, attrs, name)
        result = self._quiet_kernel(*inputs, **attrs)
        return result[()] if type(result) is np.ndarray and not result.ndim else result

    def build(
        self, values: Sequence[Any], attrs: Mapping[str, Any], name: str | None = None
    ) -> Any:
        """Add a node, even if no input is a Tensor. Several outputs come as a tuple."""
        graph = graph_of([each for each in values if isinstance(each, Tensor)])
        inputs = tuple([x if isinstance(x, Tensor) else new_constant(x, graph) for x in values])
        after = graph._building.control_inputs
        if after:
            inputs = tuple(read_after(each, after, graph) for each in inputs)
        try:
            spec, parts = self._infer(inputs, attrs)
        except (ValueError, IndexError, TypeError) as error:
            listing = ", ".join(f"{x.name!r} ({x.dtype}, shape {x.shape})" for x in inputs)
            kind = next(k for k in (ValueError, IndexError, TypeError) if isinstance(error, k))
            reason = str(error).removesuffix(".")
            raise kind(f"Cannot build {name or self.name} from {listing}: {reason}.") from None
        keep = name is not None
        node = Tensor(
            self, inputs, attrs, spec, graph, name, parts=parts, control_inputs=after, keep=keep
        )
        if self._outputs is None:
            return node
        return tuple(Tensor(item, (node,), {"index": i}, x, graph) for i, x in enumerate(parts))

    def _infer(
        self, inputs: Sequence[Tensor], attrs: Mapping[str, Any]
    ) -> tuple[Spec, tuple[Spec, ...]]:
        shape: Any = self._shape_rule(*[each.shape for each in inputs], **attrs)
        count = self._outputs(**attrs) if callable(self._outputs) else self._outputs
        dtype = self._result_dtype(tuple([each.dtype for each in inputs]), attrs, count)
        if count is None:
            return Spec(np.dtype(dtype), shape), ()
        shapes = shape if isinstance(shape, list) else [shape] * count
        dtypes = dtype if isinstance(dtype, list) else [dtype] * count
        parts = tuple(Spec(np.dtype(d), s) for d, s in zip(dtypes, shapes, strict=True))
        return Spec(_TUPLE, shape if self.is_elementwise else None), parts

    def _result_dtype(
        self, dtypes: tuple[np.dtype[Any], ...], attrs: Mapping[str, Any], count: int | None
    ) -> Any:
        if self._dtype_rule is not None:
            return self._dtype_rule(*dtypes, **attrs)
        if not self.is_elementwise:
            return np.result_type(*dtypes)
        if (dtypes, count) not in self._dtypes_seen:
            trial = self._quiet_kernel(*(np.ones(1, dtype) for dtype in dtypes), **attrs)
            found = trial.dtype if count is None else [each.dtype for each in trial]
            self._dtypes_seen[dtypes, count] = found
        return self._dtypes_seen[dtypes, count]

    def __repr__(self) -> str:
        return f"<op {self.name}>"


def _are_ready(inputs: Sequence[Any]) -> bool:
    """Whether all inputs are NumPy values of the usual kinds, which need no conversion."""
    is_numpy = _READY_TYPES.issuperset(map(type, inputs))
    return is_numpy and _READY_DTYPES.issuperset([each.dtype for each in inputs])


def _kernel_signature(kernel: Kernel) -> inspect.Signature:
    if not isinstance(kernel, np.ufunc):
        return inspect.signature(kernel)
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    return inspect.Signature([inspect.Parameter(name, kind) for name in "xyzw"[: kernel.nin]])


def op(
    *,
    shape: ShapeRule,
    dtype: DtypeRule | None = None,
    **options: Any,
) -> Callable[[Kernel], Op]:
    """Decorate a NumPy kernel to make it an op; `Op` describes the arguments."""
    return lambda kernel: Op(kernel, shape, dtype, **options)


@overload
def elementwise(kernel: Kernel, /, **options: Any) -> Op: ...
@overload
def elementwise(**options: Any) -> Callable[[Kernel], Op]: ...
def elementwise(kernel: Kernel | None = None, /, **options: Any) -> Op | Callable[[Kernel], Op]:
    """Decorate a NumPy kernel that broadcasts and treats each element on its own."""
    if kernel is None:
        return functools.partial(elementwise, **options)
    return Op(kernel, broadcast_shapes, is_elementwise=True, **options)


def first_dtype(dtype: np.dtype[Any], *_: object, **__: object) -> np.dtype[Any]:
    """The dtype rule of an op whose result has the dtype of its first input."""
    return dtype


# The ops that calling an op itself needs.


def leaf_op(name: str) -> Op:
    """An op without a kernel: its nodes get their values from the runtime."""
    return Op(lambda: None, broadcast_shapes, name=name)


constant_op = leaf_op("constant")
variable_op = leaf_op("Variable")


def new_constant(value: Any, graph: Graph, name: str | None = None) -> Tensor:
    """A node that holds a NumPy value. Only the library's private graph shares its memory."""
    if isinstance(value, np.ndarray):
        value = (value.view() if graph is SCRATCH else value.copy()) if value.ndim else value[()]
        if value.ndim:
            value.flags.writeable = False
    spec = Spec(value.dtype, value.shape)
    return Tensor(constant_op, (), {"value": value}, spec, graph, name, keep=name is not None)


@elementwise(keeps_nan=True, is_native=True)
def item(values: tuple[Array, ...], *, index: int) -> Array:
    """One output of an op that has several."""
    return values[index]


@elementwise(code="{0}", keeps_nan=True, is_native=True)
def read(variable: Array) -> Array:
    """A Variable's value after the assignments that this node waits for."""
    return variable


read.vjp(lambda g, y, variable: g)


def read_after(tensor: Tensor, after: tuple[Tensor, ...], graph: Graph) -> Tensor:
    """A Variable as it is once `after` has run; any other Tensor as it is."""
    if tensor.op is not variable_op:
        return tensor
    spec = Spec(tensor.dtype, tensor.shape)
    return Tensor(read, (tensor,), {}, spec, graph, control_inputs=after)


def _stacked_shape(*shapes: Shape, axis: int) -> Shape:
    shape = functools.reduce(merge_shapes, shapes)
    if shape is None:
        return None
    axis = normalize_axis(axis, len(shape) + 1)
    return (*shape[:axis], len(shapes), *shape[axis:])


@op(shape=_stacked_shape, name="stack", keeps_nan=True)
def pack(*values: Array, axis: int) -> Array:
    """Values of one shape, along a new axis."""
    return np.array(values) if axis == 0 else np.stack(values, axis)


pack.native(lambda *values, axis: np.stack(values, axis))


@pack.vjp
def _pack_vjp(g: Tensor, y: Tensor, *values: Tensor, axis: int) -> tuple[Tensor, ...]:
    whole = (slice(None),) * (axis if axis >= 0 else -1 - axis)
    return tuple(g[(*whole, i) if axis >= 0 else (..., i, *whole)] for i in range(len(values)))


def as_value(value: object, what: str = "A value") -> Tensor | Array:
    """A Tensor if `value` is one or is a list that holds one, else a NumPy value."""
    if isinstance(value, Tensor):
        return value
    if isinstance(value, list | tuple) and holds_tensor(value):
        stacked: Tensor = pack.build(as_values(value), {"axis": 0})
        return stacked
    return as_array(value, what)


def as_values(values: Sequence[Any]) -> list[Value]:
    """Convert values that will be combined. As in NumPy, Python numbers adapt to the rest."""
    converted = [x if type(x) in _PYTHON_NUMBERS else as_value(x) for x in values]
    dtypes = tuple([x.dtype for x in converted if type(x) not in _PYTHON_NUMBERS])
    if len(dtypes) == len(converted):
        return converted
    return [adapted(x, dtypes) if type(x) in _PYTHON_NUMBERS else x for x in converted]
