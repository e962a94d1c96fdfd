"""From the spread of the coordinates to that of the user's parameters."""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from probgraph.autodiff import forward
from probgraph.fitting.layout import Layout
from probgraph.fitting.likelihood.tracing import FLOAT
from probgraph.fitting.search.outcome import Outcome
from probgraph.graph import Array, Program, Spec, convert_to_tensor, scratch, symbol
from probgraph.parameters import Constraint
from probgraph.runtime import Compiled, compile_program


def parameter_spread(layout: Layout, outcome: Outcome, params: dict[str, Array]) -> Array:
    """A matrix S for which the flattened parameters' covariance is S S'.

    The row of a parameter that has no standard error is NaN.
    """
    if outcome.spread is None or not layout.slots:
        return np.full((sum(value.size for value in params.values()), 1), np.nan)
    spread = np.column_stack([outcome.spread, np.zeros(layout.size)])
    loose = np.zeros(layout.size, bool) if outcome.loose is None else outcome.loose
    blocks = []
    for slot, coordinates in zip(layout.slots, layout.split(outcome.z), strict=True):
        block, missing = spread[slot.span], loose[slot.span]
        if slot.tie is not None:
            block = _through_tie(slot.tie, coordinates, block)
            missing = np.logical_and(missing.any(), np.count_nonzero(block, axis=1) == 0)
        blocks.append(np.where(missing[:, None], np.nan, block))
    return np.concatenate(blocks)


def _through_tie(tie: Constraint, coordinates: Array, block: Array) -> Array:
    carry = _tangent(tie, coordinates.shape)
    directions = block.T.reshape(block.shape[1], *coordinates.shape)
    return np.column_stack([carry(coordinates, each)[0].ravel() for each in directions])


@lru_cache(maxsize=16)
def _tangent(tie: Constraint, shape: tuple[int, ...]) -> Compiled:
    with scratch():
        x, direction = (symbol(Spec(FLOAT, shape)) for _ in range(2))
        (tangent,) = forward([convert_to_tensor(tie.constrain(x))], [x], [direction])
    return compile_program(Program((x, direction), (tangent,)))
