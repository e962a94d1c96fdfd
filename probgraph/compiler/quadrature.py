"""Sums a function over many points or intervals at far fewer nodes, checked at each evaluation."""

from collections.abc import Callable, Iterator
from typing import TypeAlias

import numpy as np

from probgraph.compiler.blocks import BlockSum, Columns, Load, tallied
from probgraph.compiler.panels import PanelRule
from probgraph.compiler.plans import RowFunction
from probgraph.compiler.summand import Request, Sums, Variant, total
from probgraph.graph import Array

# Prepares a variant's sum over some columns, given the way to load them again.
Prepare: TypeAlias = Callable[[Variant, Columns, Load], list[BlockSum]]
_ByVariant: TypeAlias = dict[Variant, list[BlockSum]]

# With fewer rows, checking a rule costs about what it saves.
ROWS_WORTH_SORTING = 2**15
# Sorting and weighing the rows costs about as much as so many passes of plain arithmetic.
_PASSES_BEFORE_SORTING = 6


class QuadratureSum:
    """The sum of any variant over points or intervals and any weights, which `reload` gives again.

    It goes by a rule from the start if it `is_eager`, and else once the passes have been many, or
    one would need the reference plan. Where no rule is good enough, it visits every row.
    """

    def __init__(
        self,
        function: RowFunction,
        columns: Columns,
        reload: Load,
        prepare: Prepare,
        is_eager: bool,
    ) -> None:
        self._rank = len(function.columns)
        if tally := tallied(columns, weighted=len(columns) > self._rank):
            columns, reload = tally, tally.copy
        self._function, self._reload, self._prepare = function, reload, prepare
        self._by_rule: _ByVariant = {}
        self._by_rows: _ByVariant = {}
        self._is_long = len(columns[0]) >= ROWS_WORTH_SORTING
        self._rule = PanelRule(columns, self._rank) if is_eager and self._is_long else None
        # The passes to make over every row before the rule is tried, and how often it has failed.
        self._wait, self._failures = 0 if self._rule else _PASSES_BEFORE_SORTING, 0
        if not self._rule:
            self._by_rows["exact"] = prepare("exact", columns, reload)

    @property
    def is_summarised(self) -> bool:
        """Whether an evaluation touches few rows."""
        return bool(self._rule) or all(each.is_summarised for each in self._by_rows["exact"])

    def arrays(self) -> Iterator[Array]:
        yield from [self._rule.rows] if self._rule else ()
        yield from (x for sums in self._by_rows.values() for each in sums for x in each.arrays())

    def evaluate(self, request: Request) -> Sums:
        self._wait -= 1
        if self._is_long and not self._rule:
            if self._wait >= 0 or self.is_summarised:
                sums = self._kept(self._by_rows, self._reload, request.variant)
                if len(parts := [x for each in sums if (x := each.quickly(request))]) == len(sums):
                    return total(parts)
            self._by_rows.clear()
            self._rule, self._wait = PanelRule(self._reload(), self._rank), -1
        if self._wait < 0 and self._rule:
            if found := self._by_quadrature(self._rule, request):
                return found
            # A wild trial point soon passes, but a noisy function fails every time.
            self._wait, self._failures = 2**self._failures - 1, self._failures + 1
        return self._summed(self._by_rows, self._reload, request)

    def _by_quadrature(self, rule: PanelRule, request: Request) -> Sums | None:
        # The outer product's own values are all zero.
        variant = "exact" if request.variant == "outer_product" else request.variant
        plan, panels = self._function.plans(variant, weighted=True).reference, rule.panels

        def function(columns: Columns) -> Array:
            ones = np.ones(len(columns[0]))
            values = plan.row_values(request.z, [*columns, ones], request.smoothing)
            return np.broadcast_to(values, ones.shape)

        if not np.isfinite(values := rule.values(function, panels)).all():
            # If that is so at some of the rows themselves, they decide the sum.
            rows = [*rule.rows[: self._rank, (panels.spans - [0, 1]).ravel()]]
            if not np.isfinite(function(rows)).all():
                return plan.evaluate(request, [*rows, np.ones(panels.spans.size)])
        if not rule.refine(function, values):
            return None
        if rule.panels is not panels:
            self._by_rule.clear()
        return self._summed(self._by_rule, rule.columns, request)

    def _kept(self, kept: _ByVariant, load: Load, variant: Variant) -> list[BlockSum]:
        if variant not in kept:
            kept[variant] = self._prepare(variant, load(), load)
        return kept[variant]

    def _summed(self, kept: _ByVariant, load: Load, request: Request) -> Sums:
        return total([each.evaluate(request) for each in self._kept(kept, load, request.variant)])
