"""Whether the likelihoods of several fits can be set against each other."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

import numpy as np

from probgraph.distributions.interval_mass import is_atom
from probgraph.fitting.result import FitResult
from probgraph.fitting.terms import DataTerm
from probgraph.graph import Array
from probgraph.inference.fitted_data import FittedData

# Sums of weights that agree to this share differ by their order alone.
_SAME = 1e-9

MIXED_MEASURES = (
    "Some of these likelihoods are made of probabilities and others of densities, which depend on "
    "the data's units, so they cannot be compared. Wrap the continuous laws in "
    "dist.QuantizedDistribution, or give the values as pg.Censored intervals."
)


def require_same_data(results: Mapping[str, FitResult], what: str) -> None:
    """Refuse fits to different values, weights or truncation windows. Order does not matter.

    Of a bare function's data, only the number of rows can be checked.
    """
    first = next(iter(results), "")
    for name, result in list(results.items())[1:]:
        one, other = results[first]._joint, result._joint
        is_same = not abs(one.n_obs - other.n_obs) > _SAME * one.n_obs
        if len(one.data) == len(one.terms) and len(other.data) == len(other.terms):
            is_same &= _agree(one.data, other.data)
        elif len(one.data) == len(other.data):
            is_same &= not one.data or _agree(one.data, other.data)
        if not is_same:
            raise ValueError(
                f"{what} needs fits to the same data, with the same weights and truncation, but "
                f"{first} ({one.n_obs:g} observations) and {name} ({other.n_obs:g}) differ in them."
            )


def _tally(terms: list[DataTerm]) -> tuple[Array, Array] | None:
    """The distinct rows and their weights; None for data too large to be all in the sample."""
    if any(len(term.sample) < len(term.observations) for term in terms):
        return None
    tables = []
    for rows in (term.sample for term in terms):
        ends = [rows.lower, rows.lower if rows.upper is None else rows.upper]
        window = [
            -np.inf if rows.low is None else rows.low,
            np.inf if rows.high is None else rows.high,
        ]
        columns = [x.reshape(len(rows), -1) for x in ends] + [np.full(len(rows), x) for x in window]
        tables.append(np.column_stack(columns))
    width = max(table.shape[1] for table in tables)
    table = np.concatenate([np.pad(x, [(0, 0), (0, width - x.shape[1])]) for x in tables])
    distinct, which = np.unique(table, axis=0, return_inverse=True)
    weights = np.bincount(which.ravel(), np.concatenate([x.sample.frequencies for x in terms]))
    return distinct[weights > 0], weights[weights > 0]


def _agree(one: list[DataTerm], other: list[DataTerm]) -> bool:
    if (a := _tally(one)) and (b := _tally(other)):
        return np.array_equal(a[0], b[0]) and np.allclose(a[1], b[1], rtol=_SAME, atol=0)
    first, second = ({(x.summary.kinds, x.summary.span) for x in terms} for terms in (one, other))
    return first == second


def share_a_measure(results: Iterable[FitResult]) -> bool:
    """Whether the fits agree on which of the exact rows are atoms. Bare functions are left out."""
    shares = [_share_of_atoms(x) for x in results if len(x._joint.data) == len(x._joint.terms)]
    return not shares or max(shares) - min(shares) < _SAME


@np.errstate(all="ignore")
def _share_of_atoms(result: FitResult) -> float:
    shares = []
    for term in result._joint.data:
        data = FittedData.of(term, result.params, term.sample)
        if data.law.event_shape or not data.law._has_atoms:
            shares.append(float(data.law._has_atoms))
        else:
            atoms = data.is_exact & np.asarray(is_atom(data.law, data.rows.lower))
            shares.append(float(np.average(atoms, weights=data.weights)))
    return float(np.average(shares, weights=[term.n_obs for term in result._joint.data]))
