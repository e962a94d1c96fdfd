"""`while_loop`: steps that go on while a condition holds."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from probgraph.control.iteration import UNLIMITED
from probgraph.control.loop_body import trace_loop
from probgraph.control.states import as_states
from probgraph.control.tracing import as_condition, require_callable, scoped
from probgraph.graph import (
    Tensor,
    Value,
    ValueLike,
    as_value,
    compatible,
    flatten,
    flatten_like,
    unflatten,
)


def while_loop(
    cond: Callable[..., ValueLike],
    body: Callable[..., Any],
    loop_vars: Any,
    shape_invariants: Any = None,
    *,
    maximum_iterations: ValueLike | None = None,
    return_same_structure: bool = False,
    name: str | None = None,
) -> Any:
    """Repeat `loop_vars = body(*loop_vars)` while `cond(*loop_vars)` holds.

    Args:
        cond: Returns one truth value.
        body: Returns the next loop variables, with the same structure, dtypes and shapes. It may
            assign to Variables, and its random draws are fresh on each step.
        loop_vars: A list or tuple of first values, which may be nested. A Python number takes the
            dtype that `body` returns for it.
        shape_invariants: A shape for each loop variable, with None for a size that changes.
        maximum_iterations: The most steps to take, a number or a Tensor.
        return_same_structure: Return a list of one loop variable as a list too.
        name: The name scope of the new nodes.

    Returns:
        The last loop variables, as Tensors. As in TensorFlow, one alone is not put in a list.

    Examples:
        >>> steps, x = pg.while_loop(lambda n, x: x < 100, lambda n, x: (n + 1, 3 * x), (0, 1.0))
        >>> int(steps.eval()), float(x.eval())
        (5, 243.0)
    """
    require_callable("while_loop: cond", cond)
    require_callable("while_loop: body", body)
    is_sequence = isinstance(loop_vars, list | tuple)
    nest = loop_vars if is_sequence else [loop_vars]
    if not flatten(nest):
        raise ValueError("while_loop: loop_vars is empty. Pass at least one first value.")

    def step(arguments: list[Tensor], _: object) -> list[Any]:
        returned = body(*unflatten(nest, arguments))
        if len(nest) == 1 and not (isinstance(returned, list | tuple) and len(returned) == 1):
            returned = [returned]
        what = "while_loop: body must return the structure of loop_vars"
        return flatten_like(nest, returned, what)

    with scoped(name or "while", [nest, maximum_iterations]):
        invariants = None
        if shape_invariants is not None:
            what = "while_loop: shape_invariants must have the structure of loop_vars"
            invariants = flatten_like(loop_vars, shape_invariants, what)
        limit = UNLIMITED if maximum_iterations is None else _as_limit(maximum_iterations)
        traced, results = trace_loop(step, as_states("while_loop", flatten(nest), invariants))
        with traced.closure.tracing() as finish:
            condition = cond(*unflatten(nest, traced.arguments))
            test = finish([as_condition(condition, "while_loop: the result of cond")])
        if test.updates:
            raise ValueError(
                f"while_loop: cond assigns to Variable {next(iter(test.updates)).name!r}. "
                "Assign in body instead."
            )
        last = unflatten(nest, traced.run(traced.finish(results), test, limit)[0])
    return last if len(nest) > 1 or (return_same_structure and is_sequence) else last[0]


def _as_limit(maximum_iterations: ValueLike) -> Value:
    limit = as_value(maximum_iterations)
    is_negative = not isinstance(limit, Tensor) and (limit < 0).any()
    if limit.dtype.kind not in "iu" or not compatible(limit.shape, ()) or is_negative:
        raise ValueError(
            "while_loop: maximum_iterations must be one integer, 0 or more, but it is "
            f"{maximum_iterations!r}."
        )
    return limit
