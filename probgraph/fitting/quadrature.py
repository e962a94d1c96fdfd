"""Which rows of a likelihood are summed by quadrature, and when that pays from the start."""

from weakref import WeakValueDictionary

import numpy as np

from probgraph import graph
from probgraph.compiler.blocks import Columns, Load
from probgraph.compiler.quadrature import ROWS_WORTH_SORTING, Prepare, QuadratureSum
from probgraph.fitting.model import Model
from probgraph.fitting.validation import Kind

# Few nodes do not average out rounding as many rows do. That shows in data that lie further from
# zero than this many times their range, as seen in so many rows.
_LARGEST_OFFSET, _GLIMPSED_ROWS = 1e6, 256


class Quadratures:
    """The sums by quadrature of a model's rows. Each serves every variant while one is kept.

    Unless it `is_lasting`, as with rows in memory, a sum may have to be made again for each pass.
    """

    def __init__(self, model: Model, is_lasting: bool) -> None:
        self._model, self._is_lasting = model, is_lasting
        self._kept: WeakValueDictionary[tuple[Kind, int], QuadratureSum] = WeakValueDictionary()

    def sums(
        self, kind: Kind, chunk: int, columns: Columns, reload: Load, prepare: Prepare
    ) -> list[QuadratureSum]:
        """The sum over one kind of row in a chunk; none if quadrature cannot serve."""
        # A search along corners makes too many passes to sort for each.
        if not self._is_possible(kind, columns) or (self._has_corners and not self._is_lasting):
            return []
        if (found := self._kept.get((kind, chunk))) is None:
            function = self._model.compiled.rows(kind)[0]
            with graph.scratch():
                is_count = self._model.trace.law._range.integer

            def whole(columns: Columns) -> Columns:
                """The tails of a count are level between whole numbers."""
                floored = len(function.columns) if is_count and kind != "exact" else 0
                return [*map(np.floor, columns[:floored]), *columns[floored:]]

            # Counts that are too many to tally are large, so each takes a gamma function.
            is_eager = is_count or self._is_eager()
            found = self._kept[kind, chunk] = QuadratureSum(
                function, whole(columns), lambda: whole(reload()), prepare, is_eager
            )
        return [found]

    def _is_possible(self, kind: Kind, columns: Columns) -> bool:
        """Whether the rows are many and bare, and their function has no peak between two nodes.

        A tail is monotone, so it has none, and nor has the density of a listed family. Another
        density may, as a mixture with a narrow component does.
        """
        x, model = columns[0], self._model
        if len(x) < ROWS_WORTH_SORTING or x.ndim > 1 or model.covariates or model.mixes_rows:
            return False
        if len(model.compiled.rows(kind)[0].columns) != (2 if kind == "interval" else 1):
            return False
        if abs(x[0]) > _LARGEST_OFFSET * np.ptp(x[:: len(x) // _GLIMPSED_ROWS]):
            return False
        is_listed = model.trace.is_built_in and hasattr(model.trace.law, "_listing")
        return is_listed or kind in ("left", "right")

    def _is_eager(self) -> bool:
        """Whether the passes will be many, or costly."""
        model = self._model
        functions = (model.compiled.rows(kind)[0] for kind in model.kinds)
        return self._has_corners or "interval" in model.kinds or any(x.is_costly for x in functions)

    @property
    def _has_corners(self) -> bool:
        traits = self._model.traits
        return traits.has_kink or bool(traits.moving_ends)
