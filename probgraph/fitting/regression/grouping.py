"""The levels of a random effect, and the terms that vary between them."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from probgraph.extras import require
from probgraph.fitting.columns import computed
from probgraph.fitting.limits import require_room
from probgraph.fitting.reading import Input, read
from probgraph.fitting.regression.design import (
    Design,
    Variables,
    covariate_name,
    new_variables,
    tidied,
)
from probgraph.fitting.regression.formula import Bar, Formula
from probgraph.fitting.reports import counted
from probgraph.graph import Array
from probgraph.pickling import Stored

# More unknown levels than this make a warning too long to read.
_MOST_NAMED = 5


@dataclass(frozen=True, eq=False)
class Grouping(Stored):
    """All the terms that a formula lets vary with one column, or with a combination of columns."""

    parameter: str
    columns: tuple[str, ...]
    keys: tuple[Array, ...]  # For each column, its value at each level.
    designs: tuple[Design, ...]
    correlated: tuple[int, ...]  # The positions of the terms that are.

    @classmethod
    def of(
        cls, formula: Formula, bars: Sequence[Bar], given: Variables, count: int
    ) -> tuple[Self, dict[str, Array]]:
        """That of some bars with the same columns, and the covariates of `count` rows."""
        columns, title = bars[0].columns, ":".join(bars[0].columns)
        inputs = [tidied(name, given[name], formula) for name in columns]
        codes = np.zeros(count, np.intp)
        for each in inputs:
            distinct, own = np.unique(each.values, return_inverse=True)
            pairs = codes * len(distinct) + own
            codes = own if each is inputs[0] else np.unique(pairs, return_inverse=True)[1]
        examples = np.empty(codes.max() + 1, np.intp)
        examples[codes] = np.arange(count)
        keys = tuple(_labels(each, each.values[examples]) for each in inputs)
        if len(examples) == 1:
            only = ":".join(str(each[0]) for each in keys)
            raise formula.error(
                f"the grouping {title} has only one level ({only}), so "
                "its variance cannot be estimated. Remove it from the formula."
            )
        designs, matrices, correlated = [], list[Array](), list[int]()
        for bar in bars:
            design, parts = Design.of(bar.terms, given, count)
            if "offset" in parts or design.smooths or not design.names:
                raise formula.error(f"the effects of {title} need terms, but no offset or smooth.")
            # The gradient gives each row its level's covariance.
            size = len(matrices) + len(design.names)
            what = f"In {formula.parameter}={formula.text!r}, the covariance of {size:,} terms"
            require_room(what, size**2, count, f"For a factor f, write (1 | {title}/f).")
            if bar.is_correlated and design.names[1:]:
                if correlated:
                    raise formula.error(f"{title} has two sets of correlated terms. Join them.")
                correlated = [len(matrices) + index for index in range(len(design.names))]
            designs.append(design)
            matrices += list(design.columns(parts))
        grouping = cls(formula.parameter, columns, keys, tuple(designs), tuple(correlated))
        for term in (x for index, x in enumerate(grouping.terms) if x in grouping.terms[:index]):
            raise formula.error(
                f"{term} varies with {title} twice. Leave it out once, as in (0 + x | g)."
            )
        return grouping, grouping._covariates(codes, np.transpose(matrices))

    @property
    def title(self) -> str:
        return ":".join(self.columns)

    @property
    def count(self) -> int:
        """The number of levels."""
        return len(self.keys[0])

    @property
    def terms(self) -> tuple[str, ...]:
        return tuple(name for design in self.designs for name in design.names)

    @cached_property
    def levels(self) -> tuple[Any, ...]:
        """Each as it was given or, for several columns, as text such as "A:b"."""
        rows = zip(*(each.tolist() for each in self.keys), strict=True)
        return tuple(":".join(map(str, row)) if row[1:] else row[0] for row in rows)

    @property
    def variables(self) -> dict[str, Input]:
        """Those that its terms read."""
        return {name: x for design in self.designs for name, x in design.variables.items()}

    def _name_of(self, part: str) -> str:
        return covariate_name(f"{self.parameter}.{self.title}", part)

    def _covariates(self, codes: Any, design: Array) -> dict[str, Array]:
        return {self._name_of("level"): 1.0 * codes, self._name_of("terms"): design}

    def codes_in(self, covariates: Mapping[str, Any]) -> Array:
        """Each row's level, which is -1 if it has none."""
        return np.asarray(covariates[self._name_of("level")], np.intp)

    def rows_in(self, covariates: Mapping[str, Any]) -> tuple[Array, Array]:
        """The same, and the design with its terms first."""
        design = np.transpose(covariates[self._name_of("terms")])
        return self.codes_in(covariates), np.ascontiguousarray(design)

    def new_covariates(self, columns: Mapping[str, Any]) -> dict[str, Array]:
        """Those of new rows, each as one row if it is made of single values."""
        if not all(name in columns for name in self.columns):
            return self._covariates(-1, np.zeros(len(self.terms)))
        variables, sizes = new_variables(self.variables, columns)
        count = max(sizes.values(), default=1)
        design = np.hstack([x.coding(variables, count).matrix.toarray() for x in self.designs])
        codes = self._codes([read(columns[name], f"predict: {name}", {}) for name in self.columns])
        if sizes and codes.ndim and len(codes) != count:
            raise ValueError(
                f"predict: the columns must have equally many rows, but {self.title} has "
                f"{len(codes)} and {next(iter(sizes))} has {count}."
            )
        return self._covariates(codes, design if sizes else design[0])

    def _codes(self, given: Sequence[Input]) -> Array:
        index = require("pandas", "formula").MultiIndex.from_arrays
        values = np.broadcast_arrays(*computed([each.values for each in given]))
        is_given = ~np.isnan(values).any(axis=0).ravel()
        labels = [_labels(each, x.ravel()[is_given]) for each, x in zip(given, values, strict=True)]
        codes = np.full(len(is_given), -1)
        codes[is_given] = found = index(self.keys).get_indexer(index(labels))
        rows = zip(*(each[found < 0] for each in labels), strict=True)
        if unknown := list(dict.fromkeys(":".join(map(str, row)) for row in rows)):
            listed = ", ".join(unknown[:_MOST_NAMED]) + ", ..." * bool(unknown[_MOST_NAMED:])
            warnings.warn(
                f"{self.title} has {counted(len(unknown), 'unknown level')} ({listed}), whose "
                "effects are taken as 0.",
                stacklevel=7,
            )
        return codes if values[0].ndim else np.asarray(codes[0])


def _labels(column: Input, values: Array) -> Array:
    """Some of a column's values as they were given. Whole numbers may have become floats."""
    if column.levels:
        return np.fromiter(column.levels[0], object)[values.astype(np.intp)]
    is_whole = values.dtype.kind == "f" and (values.astype(np.int64) == values).all()
    return values.astype(np.int64) if is_whole else values
