"""Reverse-mode derivatives, added to the graph as ordinary nodes."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeAlias

from probgraph import ops
from probgraph.graph import (
    SCRATCH,
    Tensor,
    ValueLike,
    as_value,
    collector_paused,
    convert_to_tensor,
    graph_of,
    item,
    new_constant,
    same_shape,
    topological_order,
    value_inputs,
)

Tensors: TypeAlias = Tensor | Sequence[Tensor]
Seeds: TypeAlias = "ValueLike | Sequence[ValueLike | None] | None"


def gradients(
    ys: Tensors,
    xs: Tensors,
    grad_ys: Seeds = None,
    stop_gradients: Tensors | None = None,
    name: str = "gradients",
) -> list[Any]:
    """The derivative of the sum of all `ys` with respect to each of `xs`.

    Args:
        ys: What to differentiate.
        xs: Floating-point Tensors.
        grad_ys: A weight for each element of each y; ones by default.
        stop_gradients: Tensors to treat as constants.
        name: The name scope of the new nodes.

    Returns:
        A Tensor shaped like each x, or None where `ys` does not depend on it.

    Examples:
        >>> x = pg.constant([1.0, 2.0])
        >>> (slope,) = pg.gradients(x**3, [x])
        >>> slope.eval()
        array([ 3., 12.])
    """
    outputs, inputs = as_outputs(ys), as_inputs(xs)
    with building(name, [*outputs, *inputs]):
        seeds = as_seeds(grad_ys, ys, outputs, "grad_ys")
        return backward(outputs, inputs, seeds, as_stops(stop_gradients))


@collector_paused()
def backward(
    ys: Sequence[Tensor],
    xs: Sequence[Tensor],
    seeds: Sequence[Tensor],
    stops: Collection[Tensor] = frozenset(),
) -> list[Tensor | None]:
    """The walk behind `gradients`, for arguments that are already in order."""
    order, active = differentiable_paths(ys, xs, stops)
    found: dict[Tensor, Tensor] = {}
    parts: dict[Tensor, list[Tensor | None]] = {}
    for y, seed in zip(ys, seeds, strict=True):
        if y in active:
            _add(found, y, seed)
    for node in reversed(order):
        g = tuple(parts[node]) if node in parts else found.get(node)
        wanted = tuple(each in active for each in node.inputs)
        if g is None or active.isdisjoint(_followed(node, stops)):
            continue
        if node.op is item:
            _add_part(parts, node, found[node])
            continue
        for each, is_wanted, part in zip(node.inputs, wanted, _apply(node, g, wanted), strict=True):
            if is_wanted and part is not None:
                _add(found, each, part)
    return [found.get(x) for x in xs]


def differentiable_paths(
    ys: Sequence[Tensor], xs: Sequence[Tensor], stops: Collection[Tensor] = frozenset()
) -> tuple[list[Tensor], set[Tensor]]:
    """The ancestors of `ys` in order, and the nodes through which `xs` can move them."""
    order = topological_order(ys, lambda node: _followed(node, stops))
    active = set(xs)
    for node in order:
        if node.dtype.kind in "fO" and not active.isdisjoint(_followed(node, stops)):
            active.add(node)
    return order, active


def _followed(node: Tensor, stops: Collection[Tensor]) -> Sequence[Tensor]:
    return () if node.op is ops.stop_gradient or node in stops else value_inputs(node)


def _apply(node: Tensor, g: Any, wanted: tuple[bool, ...]) -> Sequence[Any]:
    rule = node.op.gradient_rule
    if rule is None:
        raise LookupError(
            f"Op {node.op.name} (node {node.name!r}) has no gradient rule. Register one with "
            f"@{node.op.name}.vjp, or wrap the node in pg.stop_gradient."
        )
    y: Any = node
    if node._parts:
        y = tuple(
            Tensor(item, (node,), {"index": index}, spec, graph_of([node]))
            for index, spec in enumerate(node._parts)
        )
    extra = {"wanted": wanted} if node.op.takes_wanted else {}
    result = rule(g, y, *node.inputs, **node.attrs, **extra)
    results = result if isinstance(result, tuple | list) else [result]
    if len(results) != len(node.inputs):
        raise ValueError(
            f"The gradient rule of {node.op.name} gave {len(results)} gradients for "
            f"{len(node.inputs)} inputs. Return one for each, with None for no dependence."
        )
    return results


def _add(found: dict[Tensor, Tensor], x: Tensor, part: ValueLike) -> None:
    """Add one contribution to the gradient for `x`, in the shape and dtype of `x`."""
    g = convert_to_tensor(part)
    if not same_shape(g, x):
        g = ops.unbroadcast(g, x)
    if g.dtype != x.dtype:
        g = ops.cast(g, x.dtype)
    found[x] = ops.accumulate(found[x], g) if x in found else g


def _add_part(parts: dict[Tensor, list[Tensor | None]], node: Tensor, g: Tensor) -> None:
    (whole,), index = node.inputs, node.attrs["index"]
    gathered = parts.setdefault(whole, [None] * len(whole._parts))
    previous = gathered[index]
    gathered[index] = g if previous is None else ops.accumulate(previous, g)


@contextmanager
def building(name: str, tensors: Sequence[Tensor]) -> Iterator[None]:
    """Build in the graph of some Tensors, under a name scope."""
    graph = graph_of(tensors)
    with graph.as_default(), graph.name_scope(name):
        yield


def _listed(values: Any) -> list[Any]:
    return list(values) if isinstance(values, list | tuple) else [values]


def as_outputs(ys: Tensors) -> list[Tensor]:
    """What is to be differentiated, as a list. A plain value depends on nothing."""
    if any(y is None for y in _listed(ys)):
        raise TypeError(
            "ys holds None, which `gradients` returns where there is no dependence. "
            "That derivative is zero: leave it out."
        )
    values = [as_value(y) for y in _listed(ys)]
    return [y if isinstance(y, Tensor) else new_constant(y, SCRATCH) for y in values]


def as_inputs(xs: Tensors) -> list[Tensor]:
    """What to differentiate with respect to, as a list."""
    for x in _listed(xs):
        if not isinstance(x, Tensor):
            raise TypeError(
                f"xs must be Tensors, but it holds {x!r}. Make it a pg.Variable, pg.placeholder "
                "or pg.constant, and build ys from that."
            )
        if x.dtype.kind != "f":
            raise TypeError(
                f"Cannot differentiate with respect to {x.name!r}, which is {x.dtype}. "
                "Give it a float dtype (write 1.0, not 1)."
            )
    return _listed(xs)


def as_stops(stop_gradients: Tensors | None) -> set[Tensor]:
    """The Tensors to treat as constants, as a set."""
    return set() if stop_gradients is None else set(_listed(stop_gradients))


def as_seeds(seeds: Any, given: Tensors, targets: Sequence[Tensor], what: str) -> list[Tensor]:
    """One Tensor in the shape and dtype of each target; None stands for ones."""
    if seeds is None:
        seeds = [None] * len(targets)
    elif isinstance(given, Tensor) and not (isinstance(seeds, list | tuple) and len(seeds) == 1):
        seeds = [seeds]
    if len(_listed(seeds)) != len(targets):
        raise ValueError(
            f"{what} has {len(_listed(seeds))} entries for {len(targets)} Tensors. "
            "Pass a list with one for each."
        )
    return [_seed(*pair, what) for pair in zip(_listed(seeds), targets, strict=True)]


def _seed(seed: ValueLike | None, target: Tensor, what: str) -> Tensor:
    value = ops.cast(convert_to_tensor(1 if seed is None else seed), target.dtype)
    if value.shape == () or same_shape(value, target):
        return ops.broadcast_like(value, target)
    try:
        return ops.broadcast_to(value, ops.shape_of(target))
    except ValueError:
        raise ValueError(
            f"{what} for {target.name!r} must have shape {target.shape}, but has {value.shape}."
        ) from None
