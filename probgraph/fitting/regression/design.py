"""A formula's design matrix: coded by formulaic, and kept as a dense part and an indexed part."""

import itertools
import numbers
import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial, wraps
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np

from probgraph.extras import require
from probgraph.fitting.arguments import choices
from probgraph.fitting.columns import bad_rows, computed
from probgraph.fitting.limits import TooLarge, require_dense_block
from probgraph.fitting.reading import Input, coded, read
from probgraph.fitting.regression.formula import SMOOTH, Formula, formulaic, smooth_title
from probgraph.fitting.regression.materializer import (
    IS_DENSE,
    WIDEST_DENSE,
    in_columns,
    materializer,
)
from probgraph.fitting.regression.smooth import smooth_basis
from probgraph.graph import Array
from probgraph.pickling import Stored

# Columns of one value for each row, by name.
Variables: TypeAlias = Mapping[str, Input]

PARTS = "dense", "offset", "positions", "entries"

# formulaic's transforms whose `df` or `degree` is about their number of columns.
_BASES = "bs", "cc", "cr", "cs", "poly"
# A wide term is indexed if no row fills more than this share of its columns.
_FULLEST_INDEXED = 0.25
# Beyond this, floats would merge neighbouring integers.
_LARGEST_WHOLE = 2**53
# Enough rows to tell whether a row's coding depends on the others, and the share that it may move.
_PROBED_ROWS, _SAME = 64, 1e-9


def covariate_name(predictor: str, part: str) -> str:
    """That of a part of a design. It is no identifier, so no argument of a function has it."""
    return f"{part} of {predictor}"


@dataclass(frozen=True)
class DesignTerm(Stored):
    """The columns of one term, and the variables that they are made of."""

    label: str
    variables: tuple[str, ...]
    span: range
    slots: int  # If it is indexed, the most entries that a row has. Otherwise 0.


class Coding(NamedTuple):
    """What formulaic makes of some rows."""

    matrix: Any  # Sparse, with a column for each coefficient.
    offset: Array | None
    spec: Any  # The levels, knots and centres, with which other rows are coded alike.


@dataclass(frozen=True, eq=False)
class Design(Stored):
    """How a formula codes rows. A pickle holds the variables, and nothing of formulaic's."""

    formula: Formula
    variables: Variables  # Those of the fit.
    names: tuple[str, ...]
    terms: tuple[DesignTerm, ...]
    unit: Array  # The coefficients that come nearest to a predictor of 1 in every row.

    @classmethod
    def of(cls, formula: Formula, given: Variables, count: int) -> tuple[Self, dict[str, Array]]:
        """The design of `count` rows, and those rows as `laid_out` gives them."""
        variables = {name: tidied(name, given[name], formula) for name in formula.columns(given)}
        coding = _coding(formula, variables, count)
        for factor, (_, state) in coding.spec.encoder_state.items():
            if len(levels := state.get("categories", ())) == 1:
                raise formula.error(
                    f"the factor {factor} has only one level ({levels[0]}) in these rows, so it "
                    "explains nothing. Remove it from the formula."
                )
        names: list[str] = []
        terms = []
        for term, _, columns in coding.spec.structure:
            if not formula.is_offset(term):
                span = range(len(names), len(names) + len(columns))
                used = tuple(formula.columns(given, [term]))
                terms.append(DesignTerm(str(term), used, span, _slots(coding.matrix, span)))
                names += columns
        design = cls(formula, variables, tuple(names), tuple(terms), _unit(coding.matrix, terms))
        vars(design)["_spec"] = coding.spec
        return design, design.laid_out(coding)

    @property
    def has_intercept(self) -> bool:
        """Whether the first column is the intercept."""
        return bool(self.terms) and self.terms[0].label == "1"

    @property
    def smooths(self) -> dict[str, range]:
        """The columns of each smooth that are penalised, which are all but its first."""
        titles = {each: smooth_title(each.label) for each in self.terms}
        return {title: each.span[1:] for each, title in titles.items() if title}

    def columns(self, parts: Mapping[str, Array]) -> Array:
        """The whole matrix, with its columns along the first axis, given the `PARTS`."""
        count = len(next(iter(parts.values()), ()))
        found = np.zeros((len(self.names), count))
        if "dense" in parts:
            found[self.positions(indexed=False)] = parts["dense"].T
        if "entries" in parts:
            places = self.positions(indexed=True)[parts["positions"].astype(np.intp)]
            np.add.at(found, (places, np.arange(count)[:, None]), parts["entries"])
        return found

    def positions(self, indexed: bool) -> Array:
        """Where the columns of the indexed terms, or of the others, lie among all."""
        spans = (each.span for each in self.terms if bool(each.slots) == indexed)
        return np.array([position for span in spans for position in span], np.intp)

    def coding(self, variables: Variables, count: int) -> Coding:
        """Other rows, with the levels, knots and centres of the fit."""
        return _coding(self.formula, {k: variables[k] for k in self.variables}, count, self._spec)

    def laid_out(self, coding: Coding) -> dict[str, Array]:
        """Those of the `PARTS` that it has, row by row.

        The last two hold the nonzero cells of the indexed columns, padded with entries of zero.
        """
        matrix, dense = coding.matrix, self.positions(indexed=False)
        parts = {} if coding.offset is None else {"offset": coding.offset}
        if dense.size:
            chosen = matrix[:, dense] if dense.size < len(self.names) else matrix
            parts["dense"] = chosen.toarray()
        cells, first = [], 0
        for term in (each for each in self.terms if each.slots):
            positions, entries = self._padded(matrix[:, term.span].tocsr(), term)
            cells.append((first + positions, entries))
            first += len(term.span)
        if cells:
            parts["positions"], parts["entries"] = map(np.hstack, zip(*cells, strict=True))
        return parts

    def _padded(self, block: Any, term: DesignTerm) -> tuple[Array, Array]:
        counts = np.diff(block.indptr)
        if counts.max() > term.slots:
            raise self.formula.error(
                f"row {counts.argmax()} fills {term.label} as no fitted row did."
            )
        is_filled = np.arange(term.slots) < counts[:, None]
        positions, entries = np.zeros((2, *is_filled.shape))
        positions[is_filled], entries[is_filled] = block.indices, block.data
        return positions, entries

    @cached_property
    def mixes_rows(self) -> bool:
        """Whether a row's coding depends on the other rows, as with `I(x - x.mean())`."""
        has_code = any(x.eval_method.value == "python" for x in self._spec.factors)
        if not (has_code and self.variables):
            return False

        def first_row(count: int) -> Array:
            head = {k: replace(x, values=x.values[:count]) for k, x in self.variables.items()}
            matrix, offset, _ = self.coding(head, count)
            return np.append(matrix[[0]].toarray(), 0 if offset is None else offset[0])

        with suppress(ValueError):
            return not np.allclose(first_row(1), first_row(min(self._count, _PROBED_ROWS)), _SAME)
        return True

    @property
    def _count(self) -> int:
        return max((len(each.values) for each in self.variables.values()), default=1)

    @cached_property
    def _spec(self) -> Any:
        return _coding(self.formula, self.variables, self._count).spec


def tidied(name: str, given: Input, formula: Formula) -> Input:
    """A column in memory and of its own, whose levels are those that occur."""
    values = np.array(given.values)
    if values.shape[1:] not in ((), (1,)):
        raise formula.error(f"{name} has shape {values.shape}. Give each of its columns a name.")
    values = values.ravel()
    if given.categories:
        given = replace(given, levels=given.categories)
        places, distinct = require("pandas", "formula").factorize(values, use_na_sentinel=False)
        values = coded(distinct, given.levels[0], name)[places]
    if not given.levels:
        return Input(values)
    is_used = np.bincount(codes := values.astype(np.intp)) > 0
    levels = tuple(itertools.compress(given.levels[0], is_used))
    return Input((np.cumsum(is_used) - 1)[codes], levels={0: levels})


def new_variables(
    variables: Variables, columns: Mapping[str, Any]
) -> tuple[dict[str, Input], dict[str, int]]:
    """Those of new rows, with the levels of the fit, and the lengths of any that are columns."""
    found = {}
    for name, fitted in variables.items():
        if name not in columns:
            raise ValueError(
                f"The new rows lack the column {name!r}, which a formula reads. "
                + choices(name, columns, "columns given")
            )
        given = read(columns[name], f"predict: {name}", fitted.levels or None)
        (values,) = computed([given.values])
        if values.shape[1:] not in ((), (1,)) or not values.size:
            raise ValueError(f"predict: {name} has shape {values.shape}. Pass one column.")
        if (count := np.count_nonzero(np.isnan(values))) > 0:
            raise ValueError(
                f"predict: {name} is missing in {count} of {values.size} rows. Drop those "
                "rows, or fill the values in."
            )
        is_boolean = fitted.values.dtype == bool and np.isin(values, (0, 1)).all()
        values = values.astype(bool) if is_boolean else values
        found[name] = replace(given, values=values.ravel() if values.ndim else values)
    sizes = {name: len(each.values) for name, each in found.items() if each.values.ndim}
    if len(set(sizes.values())) > 1:
        listed = " and ".join(f"{name} has {size}" for name, size in sizes.items())
        raise ValueError(f"predict: the columns must have equally many rows, but {listed}.")
    return found, sizes


def as_frame(variables: Variables, count: int) -> Any:
    """A pandas frame. Integers become floats, whose powers cannot wrap around."""
    pandas, columns = require("pandas", "formula"), {}
    for name, each in variables.items():
        values = np.broadcast_to(each.values, count)
        if each.levels:
            values = pandas.Categorical.from_codes(values.astype(int), each.levels[0], ordered=True)
        elif values.dtype.kind == "f" or (values.dtype != bool and values.max() < _LARGEST_WHOLE):
            values = values.astype(float)
        columns[name] = values
    return pandas.DataFrame(columns, index=range(count))


def _coding(formula: Formula, variables: Variables, count: int, spec: Any = None) -> Coding:
    library = formulaic()
    floats = {name for name, each in variables.items() if each.values.dtype.kind == "f"}
    stateful, known = library.transforms.stateful_transform, library.transforms.TRANSFORMS
    bases = {SMOOTH: stateful(smooth_basis), **{name: known[name] for name in _BASES}}
    own = {name: _limited(basis, count) for name, basis in bases.items()}
    own["C"] = stateful(partial(_factor, floats))
    spec = spec or library.ModelSpec(formula.terms, output="sparse", na_action="ignore")
    mismatch = library.errors.DataMismatchWarning
    try:
        with warnings.catch_warnings(action="error", category=mismatch), np.errstate(all="ignore"):
            coder = materializer()(as_frame(variables, count), {**formula.context, **own})
            found = coder.get_model_matrix(spec)
    except mismatch as warning:
        levels = str(warning).partition(": ")[2].partition(". They")[0]
        raise formula.error(f"some rows have an unknown level: {levels}.") from None
    except TooLarge as error:
        raise formula.error(str(error)) from None
    except (library.errors.FormulaicError, TypeError, ValueError) as error:
        raise formula.error(_failure(error)) from error
    matrix, spec = found.__wrapped__.astype(float, copy=False), found.model_spec
    matrix.eliminate_zeros()
    _require_finite(formula, matrix, spec)
    offsets = [span for term, span in spec.term_indices.items() if formula.is_offset(term)]
    if not offsets:
        return Coding(matrix, None, spec)
    if any(formula.is_offset(x) and spec.factor_contrasts.keys() & x.factors for x in spec.terms):
        raise formula.error("an offset must be a number, but it is a factor. Convert it.")
    is_offset = np.isin(range(matrix.shape[1]), np.concatenate(offsets))
    return Coding(matrix[:, ~is_offset], matrix[:, is_offset].toarray().sum(axis=1), spec)


def _failure(error: Exception) -> str:
    """The words for an error from formulaic, which wraps that of a factor's own code."""
    code = str(error).partition("`")[2].rpartition("`. [")[0]
    cause = error.__cause__ if code else error
    hint = " Inside a call, a power is written x ** 2." * ("^" in code)
    return f"{code or 'a term'} cannot be evaluated: {str(cause).rstrip('.')}.{hint}"


def _limited(basis: Callable[..., Any], rows: int) -> Callable[..., Any]:
    """The same transform, which refuses a size that could not be fitted before it allocates."""

    @wraps(basis)
    def limited(data: Any, *arguments: Any, **options: Any) -> Any:
        sizes = [*arguments[:1], *map(options.get, ["k", "df", "degree"])]
        for size in (each for each in sizes if isinstance(each, numbers.Integral)):
            if int(size) > WIDEST_DENSE:
                require_dense_block("the basis", int(size), rows, "Ask for fewer, such as 20.")
        return basis(data, *arguments, **options)

    return limited


def _factor(floats: set[str], data: Any, *contrasts: Any, _state: Any, **options: Any) -> Any:
    """formulaic's `C`, which also refuses unknown levels, and shows integers as they were given."""
    data = require("pandas", "formula").Series(data)
    if data.isna().any():
        raise ValueError(f"it is missing in {data.isna().sum()} rows.")
    if data.dtype.kind == "f" and data.name not in floats and not (data % 1).any():
        data = data.astype(np.int64)
    seen = data.unique().tolist()
    levels = _state.setdefault("levels", options.get("levels") or seen)
    if unknown := set(seen).difference(levels):
        listed = ", ".join(map(str, sorted(levels)))
        raise ValueError(f"it has an unknown level ({min(unknown)}). The levels are: {listed}.")
    data.attrs[IS_DENSE] = _fills_rows(*contrasts[:1] or [options.get("contrasts")])
    marked = formulaic(".transforms").C(data, *contrasts, **options)
    encode = marked.__formulaic_metadata__.encoder
    return formulaic().FactorValues(marked, encoder=lambda *x, **k: in_columns(encode(*x, **k)))


def _fills_rows(contrasts: Any) -> bool:
    """Whether some row will have an entry for each level, as with all but treatment contrasts."""
    kinds = formulaic(".transforms.contrasts")
    kind = contrasts if isinstance(contrasts, type) else type(contrasts)
    is_narrow = issubclass(kind, kinds.TreatmentContrasts | kinds.CustomContrasts)
    return issubclass(kind, kinds.Contrasts) and not is_narrow


def _require_finite(formula: Formula, matrix: Any, spec: Any) -> None:
    if np.isfinite(matrix.data).all():
        return
    for term, span in spec.term_indices.items():
        block = matrix[:, span].tocsr().tocoo()
        if (wrong := ~np.isfinite(block.data)).any():
            what = f"the term {'offset' * formula.is_offset(term)}{term}"
            rows, value = np.unique(block.row[wrong]), block.data[wrong][0]
            hint = "Change the transform, or leave those rows out."
            found = bad_rows(what, "with NaN or infinity", len(rows), rows[0], value, hint)
            raise formula.error(str(found))


def _slots(matrix: Any, span: range) -> int:
    if len(span) <= WIDEST_DENSE:
        return 0
    most = int(np.bincount(matrix[:, span].indices, minlength=1).max())
    return most if most <= _FULLEST_INDEXED * len(span) else 0


def _unit(matrix: Any, terms: list[DesignTerm]) -> Array:
    if not terms or terms[0].label == "1":
        return np.eye(1, matrix.shape[1]).ravel()
    solvers = require("scipy.sparse.linalg", "formula")
    lengths = solvers.norm(matrix, axis=0)
    lengths[lengths == 0] = 1
    return np.asarray(
        solvers.lsqr(matrix.multiply(1 / lengths), np.ones(matrix.shape[0]))[0] / lengths
    )
