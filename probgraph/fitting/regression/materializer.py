"""formulaic's coding of a frame as a sparse matrix, without a matrix of SciPy's for each column.

Those cost more than the fit for a factor of many levels, and its interactions a pass for each.
The methods are protected ones of formulaic's `PandasMaterializer`, whose metaclass checks their
signatures when the class is made.
"""

import itertools
import math
from collections.abc import Iterable
from functools import cache, reduce
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from probgraph.extras import require
from probgraph.fitting.limits import TooLarge, is_saturated, require_room
from probgraph.fitting.regression.formula import formulaic
from probgraph.graph import Array
from probgraph.optimize.sparse import entries_of

# The attribute of a factor's pandas Series which says that its contrasts fill each row.
IS_DENSE = "is_dense"
# A term of up to so many columns takes little more memory than the data, and is kept dense.
WIDEST_DENSE = 16


class _Cells(NamedTuple):
    """The cells of a column that may not be zero."""

    rows: Array
    values: Array


def in_columns(encoded: Any) -> Any:
    """A factor's CSC matrix, as the columns by name that formulaic would make of it."""
    about = encoded.__formulaic_metadata__
    columns = dict(zip(about.column_names, _split(encoded.__wrapped__), strict=True))
    return formulaic().FactorValues(columns, metadata=about)


@cache
def materializer() -> Any:
    """The class, which cannot be defined until formulaic is needed."""
    base = formulaic(".materializers").PandasMaterializer
    encoders = _encode_constant, _encode_numerical, _encode_categorical
    methods = _build_model_matrix, *encoders, _get_columns_for_term, _combine_columns
    return type(base)("_Materializer", (base,), {x.__name__: base.override(x) for x in methods})


def _build_model_matrix(self: Any, spec: Any, drop_rows: Any) -> Any:
    for term in () if spec.structure else spec.formula:  # New rows have the fit's structure.
        sizes = [_sizes(self.factor_cache[factor.expr]) for factor in term.factors]
        _require_size(str(term), *map(math.prod, zip(*sizes, strict=True)), rows=self.nrows)
    return super(type(self), self)._build_model_matrix(spec, drop_rows)


def _sizes(factor: Any) -> tuple[int, int]:
    """How many columns an evaluated factor will have, and how many of them one row may fill."""
    values = factor.values.__wrapped__
    if factor.metadata.kind.value == "categorical":
        levels = require("pandas", "formula").Series(values).nunique()
        return levels, levels if getattr(values, "attrs", {}).get(IS_DENSE) else 1
    width = len(values) if isinstance(values, dict) else math.prod(np.shape(values)[1:])
    return width, width


def _require_size(term: str, columns: int, filled: int, *, rows: int) -> None:
    if is_saturated(columns, rows):
        raise TooLarge(
            f"the term {term} has {columns:,} columns for {rows:,} rows, which are too few to "
            "estimate them. Leave an identifier out, give a measurement as numbers and without "
            "C(), merge levels, or make an interaction a random effect, as in (1 | a:b)."
        )
    if filled > WIDEST_DENSE:
        cure = "Use the default contrasts, which need one number for each row, or a smaller basis."
        require_room(f"the term {term}", filled, rows, cure)


def _encode_constant(
    self: Any, value: Any, metadata: Any, encoder_state: Any, spec: Any, drop_rows: Any
) -> Any:
    return np.full(self.nrows, value)


def _encode_numerical(
    self: Any, values: Any, metadata: Any, encoder_state: Any, spec: Any, drop_rows: Any
) -> Any:
    return np.asarray(values, float).reshape(self.nrows)


def _encode_categorical(
    self: Any,
    values: Any,
    metadata: Any,
    encoder_state: Any,
    spec: Any,
    drop_rows: Any,
    reduced_rank: bool = False,
) -> Any:
    encode = formulaic(".transforms").encode_contrasts
    return in_columns(encode(values, _metadata=metadata, _state=encoder_state, _spec=spec))


def _get_columns_for_term(self: Any, factors: Any, spec: Any, scale: float = 1) -> Any:
    if len(factors) == 1 and scale == 1:
        return factors[0]
    names = (":".join(reversed(each)) for each in itertools.product(*reversed(factors)))
    matrices = (_joined(each.values(), self.nrows).tocsr() for each in factors)
    return dict(zip(names, _split(scale * reduce(_interaction, matrices)), strict=True))


def _combine_columns(self: Any, cols: Any, spec: Any, drop_rows: Any) -> Any:
    return _joined((column for _, column in cols), self.nrows)


def _interaction(left: Any, right: Any) -> Any:
    """The product of each pair of columns of two CSR matrices; the left one varies fastest."""
    rows = np.repeat(np.arange(left.shape[0]), np.diff(left.indptr))
    first, second = entries_of(right, rows)
    columns = left.indices[first] + left.shape[1] * right.indices[second].astype(np.intp)
    shape = left.shape[0], left.shape[1] * right.shape[1]
    return sparse.csr_matrix((left.data[first] * right.data[second], (rows[first], columns)), shape)


def _split(matrix: Any) -> list[_Cells]:
    matrix = sparse.csc_matrix(matrix)
    ends = itertools.pairwise(matrix.indptr.tolist())
    return [_Cells(matrix.indices[a:b], matrix.data[a:b]) for a, b in ends]


def _joined(columns: Iterable[Any], count: int) -> Any:
    """The CSC matrix of some columns, each whole or as its cells."""
    every = np.arange(count, dtype=np.int32)
    cells = [x if isinstance(x, _Cells) else _Cells(every, np.asarray(x)) for x in columns]
    rows, values = map(np.concatenate, zip(_Cells(every[:0], np.zeros(0)), *cells, strict=True))
    ends = np.cumsum([0, *(len(each.rows) for each in cells)])
    return sparse.csc_matrix((values, rows, ends), (count, len(cells)))
