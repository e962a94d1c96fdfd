"""Whether a node depends on the rows, on the parameters, or on both."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from operator import or_

from probgraph.graph import Tensor, topological_order

_ROWS, _PARAMETERS = 1, 2
_BOTH = _ROWS | _PARAMETERS


class Dependence:
    """Answers for any node built from these symbols."""

    def __init__(
        self, columns: Sequence[Tensor], scalars: Sequence[Tensor], predictors: Sequence[Tensor]
    ) -> None:
        self._known = dict.fromkeys(columns, _ROWS) | dict.fromkeys(scalars, _PARAMETERS)
        self._known |= dict.fromkeys(predictors, _BOTH)

    def _of(self, node: Tensor) -> int:
        known = self._known
        if node not in known:
            for each in topological_order([node], lambda x: () if x in known else x.inputs):
                if each not in known:
                    known[each] = reduce(or_, [known[x] for x in each.inputs], 0)
        return known[node]

    def is_per_row(self, node: Tensor) -> bool:
        """Whether a node may differ between rows."""
        return bool(self._of(node) & _ROWS)

    def is_data(self, node: Tensor) -> bool:
        """Whether a node depends on the rows alone."""
        return self._of(node) == _ROWS

    def is_mixed(self, node: Tensor) -> bool:
        """Whether a node depends on the rows and on the parameters."""
        return self._of(node) == _BOTH

    def frontiers(self, outputs: Sequence[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        """What the outputs need from the data alone, and from the parameters alone."""
        order = topological_order(outputs, lambda x: x.inputs if self.is_mixed(x) else ())
        return [*filter(self.is_data, order)], [x for x in order if self._of(x) == _PARAMETERS]
