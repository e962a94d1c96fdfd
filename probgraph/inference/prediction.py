"""The fitted law at new covariates."""

import warnings
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from probgraph.distributions import Distribution
from probgraph.distributions.batches import members
from probgraph.fitting.columns import Covariate, as_column, column_names
from probgraph.fitting.result import FitResult
from probgraph.fitting.terms import DataTerm
from probgraph.graph import Array

# Parameters that agree to this share differ by the order of a sum at most.
_SAME = 1e-9


def predict(result: FitResult, given: Mapping[str, Any]) -> Distribution:
    """A batch with one law for each new row; one law, if every covariate is a single row."""
    term, params = result._joint.only_term("predict"), result.params
    model, known = term.model, term.observations.covariates
    _check_names(given, known)
    if not known:
        return result.distribution
    result._require_same_model(for_new_rows=True)
    shapes = {name: column.shape[1:] for name, column in known.items()}
    columns = {k: _converted(k, given[k], model.covariates[k], x) for k, x in shapes.items()}
    lengths = {name: len(x) for name, x in columns.items() if x.shape != shapes[name]}
    if len(set(lengths.values())) > 1:
        listed = " and ".join(f"{name} has {length}" for name, length in lengths.items())
        raise ValueError(f"predict: the covariates must have equally many rows, but {listed}.")
    count = max(lengths.values(), default=1)
    rows = {k: np.array(np.broadcast_to(x, (count, *shapes[k]))) for k, x in columns.items()}
    if model.mixes_rows and _depends_on_other_rows(term, params):
        warnings.warn(
            f"The model {model.name} mixes rows, so its means, lags and sums are now those "
            "of the new rows. To keep the original ones, compute them before the fit.",
            stacklevel=3,
        )
    law = model.distribution(params, rows)
    if law.batch_shape not in ((), (1,), (count,)):
        raise ValueError(
            f"predict was given {count} rows, but the model made a batch of shape "
            f"{law.batch_shape}. It closes over an array of the data: pass that as a covariate."
        )
    return law if lengths else members(law, (1,), 0)


def _check_names(given: Mapping[str, Any], known: Mapping[str, Any]) -> None:
    if unknown := [name for name in given if name not in known]:
        raise ValueError(
            f"predict got {unknown[0]!r}, but the covariates are: {', '.join(known) or 'none'}."
        )
    if missing := [name for name in known if name not in given]:
        raise ValueError(
            f"predict needs {', '.join(missing)}, which had one value per row in the fit. "
            f"Pass {missing[0]}=..., as one row or as many."
        )


def _converted(name: str, value: Any, shown: Covariate, shape: tuple[int, ...]) -> Array:
    """New values as an array of one row's `shape`, or of several such rows."""
    what = f"predict: {name}"
    column = np.asarray(as_column(_in_order(what, value, shown.names), what))
    if shape == (1,) and column.ndim < 2 and column.shape != shape:
        column = column[..., None]
    if shape == () and column.shape[1:] == (1,):
        column = column[:, 0]
    if shape not in (column.shape, column.shape[1:]):
        raise ValueError(
            f"{what} has shape {column.shape}, but each of its rows had shape {shape} in the fit."
        )
    if np.isnan(column).any():
        raise ValueError(f"{what} has NaN. Drop those rows, or fill the values in.")
    with np.errstate(all="ignore"):
        if shown.dtype.kind != "f" and (column.astype(shown.dtype) != column).any():
            raise ValueError(f"{what} must hold {shown.dtype} values, as in the fit: got {column}.")
    return column


def _in_order(what: str, value: Any, names: tuple[str, ...] | None) -> Any:
    """The columns of a frame, a dict or a labelled row, in the order that they had in the fit."""
    if names is None:
        return value
    if column_names(value) is not None:
        keys = {str(key): key for key in value.columns}
    elif hasattr(value, "keys") and any(isinstance(key, str) for key in list(value.keys())):
        keys = {str(key): key for key in list(value.keys())}
    else:
        return value
    if missing := [name for name in names if name not in keys]:
        raise ValueError(
            f"{what} lacks the column {missing[0]!r}. The fit used: {', '.join(names)}."
        )
    columns = [np.asarray(as_column(value[keys[name]], f"{what}[{name!r}]")) for name in names]
    return np.stack(np.broadcast_arrays(*columns), axis=-1)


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
