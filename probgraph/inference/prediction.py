"""The fitted law at new covariates."""

import warnings
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from probgraph import ops
from probgraph.distributions import Distribution
from probgraph.distributions.batches import members
from probgraph.fitting.arguments import briefly
from probgraph.fitting.columns import computed
from probgraph.fitting.covariates import Covariate
from probgraph.fitting.lookups import NEGATIVE
from probgraph.fitting.reading import Input, in_column, level_of, mispaired, named_columns, read
from probgraph.fitting.regression.model import RegressionModel
from probgraph.fitting.result import FitResult
from probgraph.fitting.terms import DataTerm
from probgraph.fitting.validation import first_error, raise_first
from probgraph.graph import Array, Value

# Parameters that agree to this share differ by the order of a sum at most.
_SAME = 1e-9


def predict(result: FitResult, rows: Any, named: Mapping[str, Any]) -> Distribution:
    """A batch with one law for each new row; one law, if every covariate is a single row."""
    term = result._joint.only_term("predict")
    _refuse_unknown(named, needed_columns(term))
    return law_and_rows(
        result, {**given_columns(term, {} if rows is None else rows, "rows"), **named}
    )[0]


def needed_columns(term: DataTerm) -> list[str]:
    """The names of what new rows must give."""
    if isinstance(model := term.model, RegressionModel):
        groupings = (each for predictor in model.predictors for each in predictor.groupings)
        random = [name for each in groupings for name in (*each.columns, *each.variables)]
        return list(dict.fromkeys([*model.variables, *random, *model.baseline.covariates]))
    return list(term.observations.covariates)


def given_columns(term: DataTerm, rows: Any, what: str) -> dict[str, Any]:
    needed = needed_columns(term)
    if (columns := rows if isinstance(rows, Mapping) else named_columns(rows, what)) is None:
        raise TypeError(
            f"{what} must be a dict or a data frame with the covariates "
            f"({', '.join(needed) or 'none'}) by name, but it is {briefly(rows)}."
            + " For a quantile, call estimate(lambda law: law.quantile(0.1))."
            * (not needed)
        )
    if isinstance(term.model, RegressionModel):
        return dict(columns)
    # A frame may have other columns, but a dict's are more likely misspelt.
    return {k: x for k, x in columns.items() if k in needed or isinstance(rows, Mapping)}


def row_labels(term: DataTerm, at: Any, count: int) -> list[str]:
    """For `count` new rows, such as "age = 60", from the columns in which they differ."""
    given = given_columns(term, at, "at")
    columns = {k: np.asarray(given[k]) for k in needed_columns(term) if k in given}
    texts = [
        [f"{name} = {x:.7g}" if isinstance(x, float) else f"{name} = {x}" for x in column.tolist()]
        for name, column in columns.items()
        if column.shape == (count,)
    ]
    return [", ".join(row) for row in zip(*(x for x in texts if len({*x}) > 1), strict=True)]


def warn_of_modes(result: FitResult, at: Any) -> None:
    """Say so if the law at some rows depends on random effects, whose errors are not carried."""
    for term, effects in result._joint.effects:
        uses_modes = effects.is_random
        if at is not None and isinstance(term.model, RegressionModel):
            columns = given_columns(term, at, "at").keys()
            groupings = (each for x in term.model.predictors for each in x.groupings)
            uses_modes = any(columns >= {*each.columns} for each in groupings)
        if uses_modes:
            warnings.warn(
                "These limits take the random effects as known, at their modes. For a typical "
                "group of a Regression, pass `at` without the grouping's column.",
                stacklevel=4,
            )


def law_of_parameters(
    result: FitResult, at: Any
) -> tuple[Distribution, Callable[[Mapping[str, Any]], Distribution]]:
    """The fitted law, at new rows or for None at those of the fit, and its function of Tensors."""
    term = result._joint.only_term("estimate")
    known = term.observations.covariates
    if at is None:
        plain, rows = result.distribution, None if term.model.mixes_rows else known
    else:
        plain, rows = law_and_rows(result, given_columns(term, at, "at"))

    def law(params: Mapping[str, Any]) -> Distribution:
        shapes = (np.asarray(leaf.value).shape for leaf in plain._leaves())
        return term.model.distribution(params, rows)._map(lambda x: _shaped(x.value, next(shapes)))

    return plain, law


def _shaped(value: Value, shape: tuple[int, ...]) -> Value:
    return value if getattr(value, "shape", ()) == shape else ops.reshape(value, shape)


def law_and_rows(result: FitResult, given: Mapping[str, Any]) -> tuple[Distribution, Any]:
    """The law at new rows, and those rows as the model takes them."""
    term, params = result._joint.only_term("predict"), result.params
    model, known = term.model, term.observations.covariates
    given = model.new_covariates(given) if isinstance(model, RegressionModel) else given
    given = {**given, **term.effects.for_new_rows(given)} if term.effects else given
    _refuse_unknown(given, known)
    if missing := [name for name in known if name not in given]:
        raise ValueError(
            f"predict needs {', '.join(missing)}, which had one value per row in the fit. "
            f"Pass {missing[0]}=..., as one row or as many."
        )
    if not known:
        return result.distribution, None if model.mixes_rows else {}
    result._require_same_model(for_new_rows=True)
    shapes = {name: column.shape[1:] for name, column in known.items()}
    parts = {name: _parts(name, given[name], model.covariates[name]) for name in shapes}
    inputs = {what: x for each in parts.values() for what, x in each.items()}
    values = dict(zip(inputs, computed([x.values for x in inputs.values()]), strict=True))
    columns = {
        name: _converted(name, {k: values[k] for k in parts[name]}, model.covariates[name], shape)
        for name, shape in shapes.items()
    }
    lengths = {name: len(x) for name, x in columns.items() if x.shape != shapes[name]}
    if len(set(lengths.values())) > 1:
        listed = " and ".join(f"{name} has {length}" for name, length in lengths.items())
        raise ValueError(f"predict: the covariates must have equally many rows, but {listed}.")
    count = max(lengths.values(), default=1)
    rows = {k: np.array(np.broadcast_to(x, (count, *shapes[k]))) for k, x in columns.items()}
    doubts = mispaired({what: x.index for what, x in inputs.items()})[:1]
    faults = list(model.lookups.faults(rows, are_new=True)) if model.lookups else []
    raise_first(each for each in faults if each.problem != NEGATIVE)
    for doubt in doubts + ([str(first_error(faults))] if faults else []):
        warnings.warn(doubt, stacklevel=4)
    if model.mixes_rows and _depends_on_other_rows(term, params):
        warnings.warn(
            f"The model {model.name} mixes rows, so its means, lags and sums are now those "
            "of the new rows. To keep the original ones, compute them before the fit.",
            stacklevel=4,
        )
    law = model.distribution(params, rows)
    if law.batch_shape not in ((), (1,), (count,)):
        raise ValueError(
            f"predict was given {count} rows, but the model made a batch of shape "
            f"{law.batch_shape}. It closes over an array of the data: pass that as a covariate."
        )
    return law if lengths else members(law, (1,), 0), rows


def _refuse_unknown(given: Mapping[str, Any], known: Collection[str]) -> None:
    if unknown := [name for name in given if name not in known]:
        raise ValueError(
            f"predict got {unknown[0]!r}, but the covariates are: {', '.join(known) or 'none'}."
        )


def _parts(name: str, value: Any, shown: Covariate) -> dict[str, Input]:
    """A covariate, or its named columns in the order of the fit, by what messages call each."""
    what, levels = f"predict: {name}", shown.levels or {}
    if shown.names is None or (columns := named_columns(value, what)) is None:
        if shown.names and levels:
            raise ValueError(f"{what} had text in the fit, so pass it as a frame or a dict.")
        return {name: read(value, what, shown.levels)}
    if missing := [each for each in shown.names if each not in columns]:
        raise ValueError(
            f"{what} lacks the column {missing[0]!r}. The fit used: {', '.join(shown.names)}."
        )
    if len(set(shown.names)) < len(shown.names):
        raise ValueError(f"{what} had a repeated column name in the fit, so pass it as an array.")
    return {
        in_column(name, k): read(columns[k], in_column(what, k), level_of(levels, j))
        for j, k in enumerate(shown.names)
    }


def _converted(name: str, parts: Mapping[str, Array], shown: Covariate, shape: Any) -> Array:
    """New values as an array of one row's `shape`, or of several such rows."""
    what = f"predict: {name}"
    if wrong := [title for title, part in parts.items() if np.isnan(part).any()]:
        raise ValueError(f"predict: {wrong[0]} has NaN. Drop those rows, or fill the values in.")
    column = parts[name] if name in parts else np.stack(np.broadcast_arrays(*parts.values()), -1)
    if shape == (1,) and column.ndim < 2 and column.shape != shape:
        column = column[..., None]
    if shape == () and column.shape[1:] == (1,):
        column = column[:, 0]
    if shape not in (column.shape, column.shape[1:]):
        raise ValueError(
            f"{what} has shape {column.shape}, but each of its rows had shape {shape} in the fit."
        )
    with np.errstate(all="ignore"):
        if shown.dtype.kind != "f" and (column.astype(shown.dtype) != column).any():
            raise ValueError(f"{what} must hold {shown.dtype} values, as in the fit: got {column}.")
    return column


def _depends_on_other_rows(term: DataTerm, params: Mapping[str, Array]) -> bool:
    """Whether the laws of the later rows change when the earlier rows are left out."""
    rows = term.observations
    later = np.arange(len(rows) // 2, len(rows))
    with suppress(ValueError, IndexError), np.errstate(all="ignore"):
        together = members(term.law(params, rows), (len(rows),), later)
        alone = term.model.distribution(params, rows.take(later).covariates)
        return not all(
            np.allclose(np.asarray(a.value), np.asarray(b.value), rtol=_SAME, atol=0)
            for a, b in zip(together._leaves(), alone._leaves(), strict=True)
        )
    return False
