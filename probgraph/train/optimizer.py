"""What all optimizers share: from a loss to gradients, and from gradients to one node."""

from __future__ import annotations

import abc
from collections.abc import Iterable, Sequence
from typing import Any

from probgraph import ops
from probgraph.autodiff.reverse import building, gradients
from probgraph.graph import (
    Tensor,
    ValueLike,
    Variable,
    assign_add,
    compatible,
    conformed,
    control_dependencies,
    group,
    operand_for,
    trainable_variables,
)


class Optimizer(abc.ABC):
    """Builds the node that takes one step downhill.

    An optimizer's state is held in Variables, so initialize them after building the step.

    Examples:
        >>> x, session = pg.Variable(0.0), pg.Session()
        >>> step = pg.train.GradientDescentOptimizer(0.25).minimize((x - 8) ** 2)
        >>> _ = session.run(pg.global_variables_initializer())
        >>> _ = session.run(step)
        >>> float(session.run(x))
        4.0
    """

    def __init__(self, name: str) -> None:
        self._name = name
        self._state: dict[object, Variable] = {}

    def minimize(
        self,
        loss: Tensor,
        global_step: Variable | None = None,
        var_list: Iterable[Variable] | None = None,
        *,
        name: str | None = None,
        grad_loss: ValueLike | None = None,
    ) -> Tensor:
        """A node that takes one step: `compute_gradients`, then `apply_gradients`."""
        pairs = self.compute_gradients(loss, var_list, grad_loss=grad_loss)
        return self.apply_gradients(pairs, global_step, name)

    def compute_gradients(
        self,
        loss: Tensor,
        var_list: Iterable[Variable] | None = None,
        *,
        grad_loss: ValueLike | None = None,
    ) -> list[tuple[Any, Variable]]:
        """(gradient, Variable) pairs, with None for a Variable that `loss` does not depend on.

        `var_list` defaults to the trainable floating-point Variables of the loss's graph.
        """
        if not isinstance(loss, Tensor):
            raise TypeError(f"loss must be a Tensor built from Variables, but it is {loss!r}.")
        if var_list is None:
            with loss.graph.as_default():
                var_list = [each for each in trainable_variables() if each.dtype.kind == "f"]
        variables = [var_list] if isinstance(var_list, Variable) else list(var_list)
        return list(zip(gradients([loss], variables, [grad_loss]), variables, strict=True))

    def apply_gradients(
        self,
        grads_and_vars: Iterable[tuple[ValueLike | None, Variable]],
        global_step: Variable | None = None,
        name: str | None = None,
    ) -> Tensor:
        """A node that updates each Variable whose gradient is not None, and counts the step."""
        given = list(grads_and_vars)
        for each in given:
            if not isinstance(each, tuple | list) or len(each) != 2:
                raise TypeError(
                    f"grads_and_vars must hold (gradient, Variable) pairs, but it has {each!r}. "
                    "Pass zip(gradients, variables)."
                )
        moved = [(g, variable) for g, variable in given if g is not None]
        variables = _distinct([variable for _, variable in moved], given)
        with building(name or self._name, variables):
            updates = self._updates([_gradient_for(x, g) for g, x in moved], variables)
            if global_step is not None:
                with control_dependencies(updates):
                    updates = [assign_add(global_step, 1)]
            return group(updates, name="step")

    def get_slot(self, var: Variable, name: str) -> Variable | None:
        """The Variable in which the optimizer keeps `name` for `var`, if there is one."""
        return self._state.get((var, name))

    def variables(self) -> list[Variable]:
        """The Variables that hold the optimizer's state."""
        return list(self._state.values())

    @abc.abstractmethod
    def _updates(self, grads: Sequence[Tensor], variables: Sequence[Variable]) -> list[Tensor]:
        """The assignments of one step."""

    def _slot(self, variable: Variable, name: str, start: float = 0) -> Variable:
        first = ops.fill(ops.shape_of(variable), variable.dtype.type(start))
        return self._kept((variable, name), first, f"{variable.name}/{name}")

    def _kept(self, key: object, initial_value: ValueLike, name: str) -> Variable:
        """A Variable that is made on first use, and shared by all steps that use the same key."""
        if key not in self._state:
            self._state[key] = Variable(initial_value, trainable=False, name=name)
        return self._state[key]


def _distinct(variables: list[Variable], given: Sequence[tuple[Any, Any]]) -> list[Variable]:
    for each in variables:
        if not isinstance(each, Variable) or each.dtype.kind != "f":
            raise TypeError(
                f"An optimizer updates floating-point Variables, but got {each!r}. "
                "Pass (gradient, Variable) pairs, in that order."
            )
    if not variables:
        raise ValueError(
            "There is nothing to optimize: no gradient was given for any of the Variables "
            f"{[getattr(each, 'name', each) for _, each in given]}. Build the loss from "
            "trainable floating-point Variables."
        )
    if len(set(variables)) < len(variables):
        raise ValueError(
            f"A Variable is listed twice among {[each.name for each in variables]}. "
            "Add its gradients first."
        )
    return variables


def _gradient_for(variable: Variable, gradient: ValueLike) -> Tensor:
    value = ops.cast(operand_for(variable, gradient), variable.dtype)
    if not compatible(value.shape, variable.shape):
        raise ValueError(
            f"The gradient for Variable {variable.name!r} must have shape {variable.shape}, but "
            f"has {value.shape}. Check that gradients and Variables are in the same order."
        )
    return conformed(value, variable.shape)
