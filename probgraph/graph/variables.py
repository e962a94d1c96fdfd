"""Variables, assignments and their order."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import AbstractContextManager
from typing import Any, ClassVar

import numpy as np
from numpy.typing import DTypeLike

from probgraph.graph.graph import get_default_graph, graph_of
from probgraph.graph.nests import flatten
from probgraph.graph.op import as_value, constant_op, new_constant, op, read_after, variable_op
from probgraph.graph.shapes import compatible, is_static
from probgraph.graph.sources import convert_to_tensor
from probgraph.graph.tensor import Tensor, spec_of
from probgraph.graph.values import Array, ValueLike, convert_exactly
from probgraph.graph.walk import substitute, topological_order


class Variable(Tensor):
    """A value that a Session keeps from run to run.

    Attributes:
        initial_value: The Tensor that `initializer` assigns.
        initializer: The node that gives the Variable its first value in a Session.
        trainable: Whether optimizers update it by default.

    Examples:
        >>> count, session = pg.Variable(1), pg.Session()
        >>> _ = session.run(pg.global_variables_initializer())
        >>> [int(session.run(count.assign_add(2))) for _ in range(2)]
        [3, 5]
    """

    __slots__ = ("initial_value", "initializer", "trainable")
    _is_kept: ClassVar[bool] = True

    def __init__(
        self,
        initial_value: ValueLike,
        trainable: bool = True,
        *,
        name: str | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        if isinstance(trainable, str):
            raise TypeError(f"Variable: trainable is {trainable!r}. Write name={trainable!r}.")
        value = convert_to_tensor(initial_value, dtype)
        if value.op is constant_op and value.control_inputs:
            # An initializer waits for nothing, not even inside a branch.
            value = new_constant(value.attrs["value"], value.graph)
        if not is_static(value.shape):
            raise ValueError(
                f"A Variable needs a fully known shape, but {value.name!r} has {value.shape}. "
                "Call set_shape on the initial value."
            )
        graph = graph_of([value])
        super().__init__(variable_op, (), {}, spec_of(value), graph, name, keep=self._is_kept)
        self.trainable = trainable
        with graph.control_dependencies(None):
            # Other Variables are still empty in the run that initializes them all.
            others = [x for x in topological_order([value]) if type(x) is Variable]
            starts: dict[Tensor, Tensor] = {each: each.initial_value for each in others}
            self.initial_value: Tensor = substitute([value], starts)[0]
            self.initializer = assign(self, self.initial_value)

    def assign(self, value: ValueLike, name: str | None = None) -> Tensor:
        """A node that sets the Variable, and whose value is the new one."""
        return assign(self, value, name)

    def assign_add(self, delta: ValueLike, name: str | None = None) -> Tensor:
        """A node that adds to the Variable, and whose value is the new one."""
        return assign_add(self, delta, name)

    def assign_sub(self, delta: ValueLike, name: str | None = None) -> Tensor:
        """A node that subtracts from the Variable, and whose value is the new one."""
        return assign_sub(self, delta, name)


class Stream(Variable):
    """The key and position of a random stream.

    Unlike other Variables it needs no initializer, and it is freed with the draws that use it.
    """

    __slots__ = ()
    _is_kept = False


@op(
    shape=lambda _, *, variable: variable.shape,
    dtype=lambda _, *, variable: variable.dtype,
    name="assign",
)
def assign_op(value: Array, *, variable: Variable) -> Array:
    """The value that a Variable is to take. `purify` replaces these nodes before a run."""
    return value


assign_op.vjp(lambda g, y, value, *, variable: g)


def assign(ref: Variable, value: ValueLike, name: str | None = None) -> Tensor:
    """A node that sets the Variable `ref`, and whose value is the new one."""
    new = operand_for(ref, value)
    if not compatible(ref.shape, new.shape):
        raise ValueError(
            f"Variable {ref.name!r} has shape {ref.shape} and cannot take a value of shape "
            f"{new.shape}. Reshape or broadcast the value first."
        )
    node: Tensor = assign_op.build([new], {"variable": ref}, name)
    return node


def assign_add(ref: Variable, value: ValueLike, name: str | None = None) -> Tensor:
    """A node that adds to the Variable `ref`, and whose value is the new one."""
    delta = operand_for(ref, value)
    return assign(ref, current_value(ref, delta) + delta, name)


def assign_sub(ref: Variable, value: ValueLike, name: str | None = None) -> Tensor:
    """A node that subtracts from the Variable `ref`, and whose value is the new one."""
    delta = operand_for(ref, value)
    return assign(ref, current_value(ref, delta) - delta, name)


def current_value(variable: Variable, *after: Tensor) -> Tensor:
    """A Variable once `after`, and the open control dependencies, have run."""
    graph = graph_of([variable, *after])
    return read_after(variable, graph._building.control_inputs + after, graph)


def operand_for(variable: Variable, value: ValueLike) -> Tensor:
    """`value` as a Tensor that the Variable can take without loss."""
    if not isinstance(variable, Variable):
        raise TypeError(f"Only a Variable can be assigned to, but ref is {variable!r}.")
    what = f"A value for Variable {variable.name!r}"
    converted = as_value(value, what)
    if not isinstance(converted, Tensor):
        with graph_of([variable]).as_default():
            return convert_to_tensor(convert_exactly(converted, variable.dtype, what))
    graph_of([variable, converted])
    if variable.dtype.kind != "f" and not np.can_cast(converted.dtype, variable.dtype):
        raise TypeError(
            f"{what} must be {variable.dtype}, but {converted.name!r} is {converted.dtype}. "
            "Use pg.cast, or create the Variable with that dtype."
        )
    return converted


def _tensors_in(nest: object) -> list[Tensor]:
    """The Tensors in a nest; its plain values have been computed already."""
    values = [as_value(leaf) for leaf in flatten(nest) if leaf is not None]
    return [value for value in values if isinstance(value, Tensor)]


def control_dependencies(control_inputs: Iterable[Any] | None) -> AbstractContextManager[None]:
    """Run the nodes built in this block after `control_inputs`, so they see its assignments.

    None lifts the dependencies of enclosing blocks.
    """
    if control_inputs is None:
        return get_default_graph().control_dependencies(None)
    tensors = _tensors_in(
        control_inputs if isinstance(control_inputs, Tensor) else [*control_inputs]
    )
    return graph_of(tensors).control_dependencies(tensors)


@op(shape=lambda: (), dtype=lambda: bool, name="group")
def group_op() -> np.bool_:
    """Nothing, once the control inputs have run."""
    return np.True_


def group(*inputs: Any, name: str | None = None) -> Tensor:
    """A node that runs all of `inputs`. Fetching it gives None."""
    tensors = _tensors_in(inputs)
    with graph_of(tensors).as_default(), control_dependencies(tensors):
        node: Tensor = group_op.build([], {}, name)
    return node


def no_op(name: str | None = None) -> Tensor:
    """A node that does nothing."""
    return group(name=name)


def global_variables() -> list[Variable]:
    """The Variables of the default graph, oldest first."""
    return [node for node in get_default_graph()._kept if isinstance(node, Variable)]


def trainable_variables() -> list[Variable]:
    """The Variables of the default graph that optimizers update."""
    return [variable for variable in global_variables() if variable.trainable]


def variables_initializer(var_list: Iterable[Variable], name: str | None = None) -> Tensor:
    """A node that gives these Variables their initial values."""
    variables: list[Any] = [var_list] if isinstance(var_list, Tensor) else list(var_list)
    for each in variables:
        if not isinstance(each, Variable):
            raise TypeError(f"var_list must hold Variables, but it has {each!r}.")
    return group([each.initializer for each in variables], name=name)


def global_variables_initializer(name: str | None = None) -> Tensor:
    """A node that gives every Variable built so far its initial value."""
    return variables_initializer(global_variables(), name)
