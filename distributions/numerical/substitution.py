"""Pass a law through an op: its Tensors are the inputs, and the law itself is an attribute."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from probgraph import ops
from probgraph.autodiff import gradients
from probgraph.distributions.batches import (
    Floats,
    Law,
    are_valid,
    members,
)
from probgraph.graph import Array, Shape, Tensor, Value, convert_to_tensor, op
from probgraph.parameters.results import spanned_shape

if TYPE_CHECKING:
    from probgraph.distributions.distribution import Distribution

    # One number for each member of a plain batch.
    Summary = Callable[[Distribution], Floats]
    Rule = Callable[[Distribution, Tensor, Tensor], tuple[Value, Value]]


def substitute(law: Law, values: Sequence[Value]) -> Law:
    """The law with `values` in the place of its Tensors."""
    if not values:
        return law
    replacements = dict(zip(map(id, law._tensors()), values, strict=True))
    return law._map(lambda leaf: replacements.get(id(leaf.value), leaf.value))


def require_fixed_atoms(law: Distribution) -> None:
    """Refuse to differentiate a law whose atoms a bijector with Tensors may move."""
    movers = (part for _, part in law._parts() if part._symbolic and not hasattr(part, "log_prob"))
    if law._has_atoms and (mover := next(movers, None)) is not None:
        raise NotImplementedError(
            f"{type(law).__name__}: a numerical summary has no derivative while the Tensors of "
            f"{type(mover).__name__} move the law's atoms. Give that bijector plain parameters."
        )


def partials(
    y: Value, weights: Value, copies: Sequence[Tensor], wanted: Sequence[bool]
) -> tuple[Value | None, ...]:
    """The gradient of sum(weights * y) in each of the `copies` that is `wanted`."""
    needed = list(itertools.compress(copies, wanted))
    spread = convert_to_tensor(ops.broadcast_like(y, weights))
    found = iter(gradients(spread, needed, weights) if needed else [])
    slopes = (next(found) if want else None for want in wanted)
    pairs = zip(slopes, copies, strict=True)
    return tuple(ops.zeros_like(copy) if slope is None else slope for slope, copy in pairs)


def summarize(law: Distribution, summary: Summary, rule: Rule) -> Value:
    """A summary that is found for plain laws, made differentiable in the Tensors of `law`.

    `rule(law, y, g)` gives an expression and weights. The gradient of their inner product in the
    law's parameters must be that of the summary `y` under the upstream gradient `g`.
    """
    if not law._symbolic:
        return summary(law)
    return numerical_summary(*law._tensors(), law=law, summary=summary, rule=rule)


def _batch_shape(*_: Shape, law: Distribution, summary: Summary, rule: Rule) -> Shape:
    return law.batch_shape


@op(shape=_batch_shape)
def numerical_summary(*values: Array, law: Distribution, summary: Summary, rule: Rule) -> Array:
    """The `summary` of `law`, whose Tensors have the given `values`; NaN where they are invalid."""
    law = substitute(law, values)
    result = np.full(spanned_shape(law), np.nan)
    if (positions := np.flatnonzero(are_valid(law, result.shape))).size:
        result.flat[positions] = summary(members(law, result.shape, positions))
    return result


@numerical_summary.vjp
def _numerical_summary_vjp(
    g: Tensor,
    y: Tensor,
    *values: Tensor,
    law: Distribution,
    summary: Summary,
    rule: Rule,
    wanted: Sequence[bool],
) -> tuple[Value | None, ...]:
    # y does not depend on these copies, so gradients in them are partial derivatives.
    copies = [ops.identity(value) for value in values]
    with np.errstate(all="ignore"):
        return partials(*rule(substitute(law, copies), y, g), copies, wanted)
