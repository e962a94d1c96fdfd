"""`cond`, and the op behind it, which runs one of several programs."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from probgraph import ops
from probgraph.autodiff import backward
from probgraph.control.derived import Flags, derived
from probgraph.control.pieces import assemble, in_pieces, no_pieces
from probgraph.control.tracing import Closure, as_condition, require_callable, scoped
from probgraph.graph import (
    Array,
    Program,
    Shape,
    Tensor,
    ValueLike,
    as_values,
    control_dependencies,
    convert_to_tensor,
    flatten,
    flatten_like,
    group,
    group_op,
    map_nest,
    op,
    symbol_like,
)


def _common_shape(first: Shape, second: Shape) -> Shape:
    if first is None or second is None or len(first) != len(second):
        return None
    return tuple(a if a == b else None for a, b in zip(first, second, strict=True))


def _result_shapes(*_: Shape, branches: Sequence[Program]) -> list[Shape]:
    columns = zip(*(branch.outputs for branch in branches), strict=True)
    return [functools.reduce(_common_shape, (each.shape for each in column)) for column in columns]


@op(
    shape=_result_shapes,
    dtype=lambda *_, branches: [each.dtype for each in branches[0].outputs],
    outputs=lambda branches: len(branches[0].outputs),
    name="branch",
)
def branch_op(first: Array, *values: Array, branches: Sequence[Callable[..., Any]]) -> Any:
    """The results of the first program if `first` is true, and of the last if not."""
    return branches[0 if first else -1](*values)


class _Pullback(NamedTuple):
    """Branches that map their inputs and upstream gradients to the gradients at `positions`."""

    branches: tuple[Program, ...]
    positions: list[int]
    in_pieces: list[bool]


@branch_op.vjp
def _branch_vjp(
    g: Sequence[Tensor | None],
    y: Sequence[Tensor],
    first: Tensor,
    *values: Tensor,
    branches: tuple[Program, ...],
    wanted: Flags,
) -> list[Tensor | None]:
    seeded = tuple(each is not None for each in g)
    pullback = derived(branches[0], (seeded, wanted), lambda: _pullback(branches, seeded, wanted))
    seeds = [each for each in g if each is not None]
    results = branch_op.build([first, *values, *seeds], {"branches": pullback.branches})
    found: list[Tensor | None] = [None] * len(values)
    for position, is_pieces, result in zip(*pullback[1:], results, strict=True):
        found[position] = assemble(result, values[position]) if is_pieces else result
    return [None, *found]


def _pullback(branches: Sequence[Program], seeded: Flags, wanted: Flags) -> _Pullback:
    """Each branch computes its values again, so that the one not taken is never run."""
    candidates = [index for index, is_wanted in enumerate(wanted[1:]) if is_wanted]
    inputs, found = [], []
    for branch in branches:
        ys = list(itertools.compress(branch.outputs, seeded))
        seeds = [symbol_like(y) for y in ys]
        gradients = zip(
            candidates, backward(ys, [branch.inputs[i] for i in candidates], seeds), strict=True
        )
        inputs.append((*branch.inputs, *seeds))
        found.append({i: each for i, each in gradients if each is not None})
    positions = sorted(set().union(*found))
    pieces = [
        {i: p for i, g in own.items() if (p := in_pieces(g, xs[i])) is not None}
        for xs, own in zip(inputs, found, strict=True)
    ]
    flags = [any(i in own for own in pieces) for i in positions]
    programs = []
    for xs, whole, parts in zip(inputs, found, pieces, strict=True):
        zeros = {
            i: no_pieces(xs[i]) if flag else ops.zeros_like(xs[i])
            for i, flag in zip(positions, flags, strict=True)
        }
        programs.append(Program(xs, tuple((zeros | whole | parts).values())))
    return _Pullback(tuple(programs), positions, flags)


def cond(
    pred: ValueLike,
    true_fn: Callable[[], Any],
    false_fn: Callable[[], Any],
    *,
    name: str | None = None,
) -> Any:
    """What `true_fn()` builds if `pred` holds, and what `false_fn()` builds if not.

    Both functions are called once, now. A run computes only the branch that is taken, with the
    assignments and Asserts that its results depend on. What was built outside them always runs.

    Args:
        pred: One truth value.
        true_fn: Returns values, perhaps nested in lists, tuples and dicts.
        false_fn: Returns the same structure and dtypes. The shapes may differ.
        name: The name scope of the new nodes.

    Returns:
        That structure, of Tensors.

    Examples:
        >>> x = pg.constant(-4.0)
        >>> float(pg.cond(x > 0, lambda: pg.sqrt(x), lambda: -x).eval())
        4.0
    """
    require_callable("cond: true_fn", true_fn)
    require_callable("cond: false_fn", false_fn)
    with scoped(name or "cond", [pred]):
        condition = as_condition(pred, "cond: pred")
        closure = Closure()
        inside = closure.marker()
        with closure.tracing() as finish_true, control_dependencies([inside]):
            nest = true_fn()
        with closure.tracing() as finish_false, control_dependencies([inside]):
            other = false_fn()
        what = "cond: false_fn must return the same structure as true_fn"
        leaves = list(zip(flatten(nest), flatten_like(nest, other, what), strict=True))
        pairs = [_alike(*pair) for pair in leaves if pair[0] is not None or pair[1] is not None]
        bodies = finish_true([a for a, _ in pairs]), finish_false([b for _, b in pairs])
        branches = tuple(closure.program([], body) for body in bodies)
        outputs = branch_op.build(
            [condition, *closure.operands([condition])], {"branches": branches}
        )
        results = closure.stored(outputs[: len(pairs)], outputs[len(pairs) :])
        return rebuilt_nest(nest, results)


def rebuilt_nest(nest: Any, results: Sequence[Tensor]) -> Any:
    """A traced function's nest around new results. None stays None, and a group a group."""
    remaining = iter(results)

    def leaf(old: object) -> Tensor | None:
        if old is None:
            return None
        is_group = isinstance(old, Tensor) and old.op is group_op
        return group(next(remaining)) if is_group else next(remaining)

    return map_nest(leaf, nest)


def _alike(first: Any, second: Any) -> tuple[Tensor, Tensor]:
    """The two branches' values for one result. A Python number takes the other's dtype."""
    if first is None or second is None or isinstance(second, list | tuple | dict):
        raise ValueError(
            f"cond: true_fn returns {first!r} where false_fn returns {second!r}. Return the same "
            "structure from both; pg.no_op() pairs with pg.group(...)."
        )
    are_numbers = {type(first), type(second)} == {int, float}
    values = [float(first), float(second)] if are_numbers else [first, second]
    a, b = map(convert_to_tensor, as_values(values))
    if a.dtype != b.dtype:
        raise TypeError(
            f"cond: true_fn returns {a.name!r}, which is {a.dtype}, where false_fn returns "
            f"{b.name!r}, which is {b.dtype}. Use pg.cast, or pg.group for an assignment."
        )
    return a, b
