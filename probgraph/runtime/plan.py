"""A compiled run: what to pass in, and what comes out."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from probgraph.graph import (
    Program,
    Tensor,
    Variable,
    collector_paused,
    placeholder_op,
    purify,
    scratch,
    spec_of,
    symbol,
)
from probgraph.runtime.codegen import compile_program


class Plan:
    """Computes some fetches from some feeds and the Variables.

    Attributes:
        function: Takes the feeds, then the values of `reads`. Returns the fetches, then the new
            values of `writes`.
    """

    @collector_paused()
    def __init__(self, fetches: Sequence[Tensor], feeds: Sequence[Tensor]) -> None:
        with scratch():
            inputs = {each: symbol(spec_of(each), each.name) for each in feeds}
            self.reads: list[Variable] = []

            def boundary(node: Tensor) -> Tensor | None:
                if node not in inputs and isinstance(node, Variable):
                    inputs[node] = symbol(spec_of(node), node.name)
                    self.reads.append(node)
                elif node not in inputs and node.op is placeholder_op:
                    raise ValueError(
                        f"Placeholder {node.name!r} ({node.dtype}, shape {node.shape}) is needed "
                        "but was not fed. Give it a value in feed_dict."
                    )
                return inputs.get(node)

            outputs, updates, checks = purify(fetches, boundary)
        self.feeds = feeds
        self.writes = list(updates)
        self.read_keys = [variable._serial for variable in self.reads]
        self.write_keys = [variable._serial for variable in self.writes]
        program = Program(tuple(inputs.values()), (*outputs, *updates.values()), tuple(checks))
        self.function = np.errstate(all="ignore")(compile_program(program))
