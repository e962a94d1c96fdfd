"""Functions that state their own gradient."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from probgraph import ops
from probgraph.graph import (
    Array,
    Tensor,
    ValueLike,
    Variable,
    all_inputs,
    as_value,
    convert_to_tensor,
    flatten,
    holds_tensor,
    identity,
    is_list_of_numbers,
    is_local,
    map_nest,
    next_serial,
    op,
    substitute,
    symbol_like,
    topological_order,
    unflatten,
)


@dataclass(frozen=True, eq=False)
class _Rule:
    """A user's gradient function, traced, so that it can follow its node into any copy of a graph.

    The node's inputs are the results, then the targets, then whatever else the gradient uses.
    """

    seeds: list[Tensor]
    gradients: list[Tensor | None]
    results: list[Tensor]
    arguments: list[Tensor]
    used: list[Tensor]


@op(
    shape=lambda *shapes, rule: list(shapes[: len(rule.seeds)]),
    dtype=lambda *dtypes, rule: list(dtypes[: len(rule.seeds)]),
    outputs=lambda rule: len(rule.seeds),
    name="custom_gradient",
    is_native=True,
)
def _custom(*values: Array, rule: _Rule) -> tuple[Array, ...]:
    return values[: len(rule.seeds)]


@_custom.vjp
def _custom_vjp(
    g: Sequence[Tensor | None], y: Sequence[Tensor], *inputs: Tensor, rule: _Rule
) -> list[Tensor | None]:
    seeds = [ops.zeros_like(b) if a is None else a for a, b in zip(g, y, strict=True)]
    actual = dict(zip(rule.used, inputs[len(inputs) - len(rule.used) :], strict=True))
    # A gradient that is written in terms of a result is differentiated by the same rule.
    actual |= {a: b for a, b in zip(rule.results, y, strict=True) if a not in set(rule.arguments)}
    actual |= dict(zip(rule.seeds, seeds, strict=True))
    found = iter(substitute([each for each in rule.gradients if each is not None], actual))
    gradients = [None if each is None else next(found) for each in rule.gradients]
    return [*g, *gradients, *[None] * len(rule.used)]


def custom_gradient(f: Callable[..., tuple[Any, Callable[..., Any]]]) -> Callable[..., Any]:
    """Decorate `f(*xs) -> (y, grad_fn)` so that `grad_fn` takes the place of its derivative.

    `grad_fn(*dys)` gets the upstream gradient of each result, and returns a gradient for each
    positional argument, or None. It is made of ops and linear in `dys`, which gives higher
    orders and forward mode. Keyword arguments are settings, and have no gradient from it.

    If `grad_fn` has an argument `variables`, it gets the trainable Variables that `f` uses, and
    returns `(grad_xs, grad_variables)`. Whatever else `f` closes over is differentiated as usual.
    """

    @functools.wraps(f)
    def decorated(*args: Any, **kwargs: Any) -> Any:
        since = next_serial()
        # New nodes, to tell a use of an argument from a use of the same Tensor by closure.
        given = map_nest(lambda x: identity(x) if isinstance(x, Tensor) else x, _arrays(args))
        y, grad_fn = _pair(f, f(*given, **kwargs))
        if not holds_tensor(flatten([given, y])):
            return y
        results = [convert_to_tensor(each) for each in flatten(y)]
        arguments = [convert_to_tensor(each) for each in flatten(given) if _is_numeric(each)]
        variables = (
            _variables(results, since, set(arguments)) if _takes_variables(grad_fn) else None
        )
        rule = _traced(grad_fn, results, arguments, variables)
        targets = [*arguments, *(variables or [])]
        held = substitute(results, {each: ops.stop_gradient(each) for each in targets})
        return unflatten(y, _custom.build([*held, *targets, *rule.used], {"rule": rule}))

    return decorated


def _is_numeric(leaf: object) -> bool:
    """Other arguments, such as a method's `self`, have no gradient."""
    return isinstance(leaf, int | float) or hasattr(leaf, "__array__")


def _arrays(args: Sequence[Any]) -> list[Any]:
    """A list of plain numbers is one argument, with one gradient."""
    return [as_value(x) if is_list_of_numbers(x) else x for x in args]


def _pair(f: Callable[..., Any], returned: Any) -> tuple[Any, Callable[..., Any]]:
    if not (isinstance(returned, tuple | list) and len(returned) == 2 and callable(returned[1])):
        raise TypeError(
            f"custom_gradient: {getattr(f, '__name__', f)} must return (result, grad_fn), but it "
            f"returned {returned!r}."
        )
    return returned[0], returned[1]


def _takes_variables(grad_fn: Callable[..., Any]) -> bool:
    return "variables" in inspect.signature(grad_fn).parameters


def _frontier(outputs: Sequence[Tensor], since: int, ends: set[Tensor]) -> list[Tensor]:
    """What the nodes built after `since` take from outside, other than `ends`."""

    def edges(node: Tensor) -> Sequence[Tensor]:
        return all_inputs(node) if is_local(node, since) and node not in ends else ()

    order = topological_order(outputs, edges)
    return [node for node in order if not is_local(node, since) and node not in ends]


def _variables(results: Sequence[Tensor], since: int, arguments: set[Tensor]) -> list[Tensor]:
    outer = _frontier(results, since, arguments)
    return [each for each in outer if isinstance(each, Variable) and each.trainable]


def _traced(
    grad_fn: Callable[..., Any],
    results: list[Tensor],
    arguments: list[Tensor],
    variables: list[Tensor] | None,
) -> _Rule:
    seeds = [symbol_like(each, "upstream") for each in results]
    since = next_serial()
    returned = grad_fn(*seeds) if variables is None else grad_fn(*seeds, variables=variables)
    targets, leaves = [*arguments, *(variables or [])], flatten(returned)
    if len(leaves) != len(targets):
        raise ValueError(
            f"custom_gradient: grad_fn returned {len(leaves)} gradients, but must return "
            f"{len(targets)}: one for each positional argument, with None for no dependence."
        )
    gradients = list(map(_gradient_for, targets, leaves))
    used = _frontier([each for each in gradients if each is not None], since, set(seeds))
    return _Rule(seeds, gradients, results, arguments, used)


def _gradient_for(x: Tensor, gradient: ValueLike | None) -> Tensor | None:
    """At least as large as `x`; the backward walk sums over what was broadcast."""
    if gradient is None:
        return None
    value = convert_to_tensor(gradient)
    try:
        return ops.broadcast_like(value, x)
    except ValueError:
        raise ValueError(
            f"custom_gradient: grad_fn returned a gradient of shape {value.shape} for a value of "
            f"shape {x.shape}. Return the gradients in the order of the arguments."
        ) from None
