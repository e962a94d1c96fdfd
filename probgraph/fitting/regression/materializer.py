"""formulaic's coding of a frame as a sparse matrix, without a matrix of SciPy's for each column.

Those cost more than the fit for a factor of many levels, and its interactions a pass for each.
"""

import itertools
from collections.abc import Iterable
from functools import cache, reduce
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from probgraph.fitting.regression.formula import formulaic
from probgraph.graph import Array
from probgraph.optimize.sparse import entries_of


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
    methods = _encode_constant, _encode_numerical, _encode_categorical
    own = {
        x.__name__: base.override(x) for x in (*methods, _get_columns_for_term, _combine_columns)
    }
    return type(base)("_Materializer", (base,), own)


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
