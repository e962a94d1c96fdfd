"""Forward-mode derivatives, by applying reverse mode twice (Townsend, 2017)."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from probgraph import ops
from probgraph.autodiff.reverse import (
    Seeds,
    Tensors,
    as_inputs,
    as_outputs,
    as_seeds,
    as_stops,
    backward,
    building,
)
from probgraph.graph import (
    Tensor,
    control_dependencies,
    convert_to_tensor,
    descendants,
    substitute,
    symbol_like,
    topological_order,
    value_inputs,
)

_NOT_LINEAR = (
    "fwd_gradients: the result depends on the dummy gradient, so a gradient rule (perhaps a "
    "custom_gradient) is not linear in its upstream gradient."
)


def fwd_gradients(
    ys: Tensors,
    xs: Tensors,
    grad_xs: Seeds = None,
    stop_gradients: Tensors | None = None,
    assert_unused: bool = False,
    *,
    name: str | None = None,
) -> list[Tensor]:
    """How each of `ys` changes as `xs` move along `grad_xs`: the Jacobian times a vector.

    `g(u) = gradients(ys, xs, grad_ys=u)` is linear in a dummy `u`, so its own gradient in `u`,
    weighted by `grad_xs`, is the answer, and no op needs a second rule.

    Args:
        ys: What to differentiate.
        xs: Floating-point Tensors.
        grad_xs: The direction, shaped like each x; ones by default.
        stop_gradients: Tensors to treat as constants.
        assert_unused: Check that the result does not depend on the dummy.
        name: The name scope of the new nodes.

    Returns:
        A Tensor shaped like each y, which is zero if it depends on no x.
    """
    outputs, inputs = as_outputs(ys), as_inputs(xs)
    with building(name or "fwd_gradients", [*outputs, *inputs]):
        directions = as_seeds(grad_xs, xs, inputs, "grad_xs")
        return forward(outputs, inputs, directions, as_stops(stop_gradients), assert_unused)


def forward(
    ys: Sequence[Tensor],
    xs: Sequence[Tensor],
    directions: Sequence[Tensor],
    stops: Collection[Tensor] = frozenset(),
    assert_unused: bool = False,
) -> list[Tensor]:
    """The work of `fwd_gradients`, for arguments that are already in order."""
    dummies = [symbol_like(y, "dummy") for y in ys]
    pairs = zip(backward(ys, xs, dummies, stops), directions, strict=True)
    moving = [(g, direction) for g, direction in pairs if g is not None]
    found = backward([g for g, _ in moving], dummies, [direction for _, direction in moving])
    tangents = [ops.zeros_like(y) if t is None else t for y, t in zip(ys, found, strict=True)]

    # What is left of a dummy, such as its shape, can come from any value.
    def with_dummies(value: float) -> list[Tensor]:
        filled = [convert_to_tensor(ops.full_like(y, value)) for y in ys]
        return substitute(tangents, dict(zip(dummies, filled, strict=True)))

    results = with_dummies(0)
    if not assert_unused:
        return results
    users = descendants(dummies, topological_order(tangents, value_inputs))
    if users.isdisjoint(tangents):
        return results
    if not any(node._parts for node in users):
        raise ValueError(_NOT_LINEAR)
    # A loop or a branch may take the dummy in and not use it, which only a run can tell.
    agree = [(a == b) | (a != a) for a, b in zip(results, with_dummies(1), strict=True)]
    with control_dependencies([ops.Assert(each, _NOT_LINEAR) for each in agree]):
        return [ops.identity(each) for each in results]
