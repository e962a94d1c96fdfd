"""Rows with a gap: refused by the name of their column, or dropped and counted."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Literal, TypeAlias

import numpy as np

from probgraph.fitting.columns import Column, computed
from probgraph.fitting.observations import Gathered, Observations
from probgraph.fitting.reports import counted
from probgraph.graph import Array

Missing: TypeAlias = Literal["raise", "drop"]


def check_missing(missing: object) -> None:
    if not (isinstance(missing, str) and missing in ("raise", "drop")):
        raise ValueError(f'missing must be "raise" or "drop", but it is {missing!r}.')


def unmasked(value: Any) -> Any:
    """A masked array of numbers with NaN under its mask. Anything else is left as it is."""
    is_masked = isinstance(value, np.ma.MaskedArray) and value.dtype.kind in "biuf"
    return value.astype(float).filled(np.nan) if is_masked and np.ma.is_masked(value) else value


def gaps(rows: Observations, covariates: Mapping[str, Any]) -> dict[str, Array]:
    """Which rows are missing, for each column that has any, by what messages call it."""
    data = "data" if rows.name is None else f"data ({rows.name})"
    own = {data: [rows.lower, rows.upper], "weights": [rows.weights]}
    own["truncation"] = [end for end in (rows.low, rows.high) if end is not None and end.ndim]
    for name, column in rows.covariates.items():
        own[f"the column {name!r}" if name in covariates else f"fixed[{name!r}]"] = [column]
    found: dict[str, Any] = {}
    for what, columns in own.items():
        for column in (x for x in columns if x is not None and x.dtype.kind == "f"):
            is_gap = np.isnan(np.asarray(column)).reshape(len(rows), -1).any(axis=1)
            found[what] = found.get(what, False) | is_gap
    return {what: is_gap for what, is_gap in found.items() if is_gap.any()}


def complete_rows(found: Mapping[str, Array], missing: Missing) -> Array:
    """The rows that have none of those gaps, if the others may be dropped and some remain."""
    is_complete: Array = ~np.logical_or.reduce([*found.values()])
    if missing == "drop" and is_complete.any():
        return is_complete
    listed = "; ".join(
        f"{what} has {counted(x.sum(), 'row')} with NaN or no value, from row {x.argmax()}"
        for what, x in found.items()
    )
    if missing == "drop":
        raise ValueError(f"Every row has a missing value: {listed}. Use fewer columns.")
    raise ValueError(
        f'Some values are missing: {listed}. Pass missing="drop" to leave out '
        f"{counted((~is_complete).sum(), 'row')}, or fill the values in."
    )


def dropped_note(count: int) -> str:
    """The end of a table's title."""
    return f", with {counted(count, 'incomplete row')} dropped" if count else ""


def in_memory(given: Gathered, what: str) -> Gathered:
    """The same with no lazy column, since rows must stay paired while they are coded or dropped."""
    if not given.rows.is_remote:
        return given
    return _with_rows(given, given.rows.with_values(computed(given.rows.small(what).columns)))


def only(given: Gathered, kept: Array) -> Gathered:
    def chosen(column: Column) -> Array:
        return np.asarray(column[kept])

    return _with_rows(given, given.rows.with_columns(chosen))


def _with_rows(given: Gathered, rows: Observations) -> Gathered:
    inputs = {k: replace(x, values=rows.covariates[k]) for k, x in given.covariates.items()}
    return replace(given, rows=rows, covariates=inputs)


def labels_of_kept(labels: Array, kept: Array | None, what: str) -> Array:
    """From a label for each row as it was given, those of the rows that were not dropped."""
    if kept is None:
        return labels
    if labels.shape[:1] != kept.shape:
        raise ValueError(
            f"{what} must have one label for each of the {len(kept)} rows as they were given, the "
            f"{np.count_nonzero(~kept)} dropped ones included, but its shape is {labels.shape}."
        )
    return np.asarray(labels[kept])


@contextmanager
def numbered_among(kept: Array | None) -> Iterator[None]:
    """Say, of an error that names a row, that dropped rows are not counted."""
    try:
        yield
    except ValueError as error:
        if kept is not None and "the first is row" in str(error):
            error.add_note(
                f"Rows are numbered among the {kept.sum():,} that have no missing value."
            )
        raise
