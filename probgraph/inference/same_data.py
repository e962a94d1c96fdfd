"""Whether fits may be compared: the same rows, and the same measure under their likelihoods."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import cache

import numpy as np

from probgraph.distributions.interval_mass import is_atom
from probgraph.fitting.observations import Observations
from probgraph.fitting.result import FitResult
from probgraph.graph import Array
from probgraph.inference.fitted_data import FittedData

# Sums of weights that agree to this share differ by their order alone.
_SAME = 1e-9
# Enough that one row in 1e12 distinct ones is more than that share of its bucket.
_BUCKETS = 4096

MIXED_MEASURES = (
    "Some of these likelihoods are made of probabilities and others of densities, which depend on "
    "the data's units, so they cannot be compared. Wrap the continuous laws in "
    "dist.QuantizedDistribution, or give the values as pg.Censored intervals."
)


def require_same_data(results: Mapping[str, FitResult], what: str) -> None:
    """Refuse fits to different values, weights or truncation windows. Order does not matter.

    Of a bare function's data, only the number of rows can be checked.
    """
    first, tally = next(iter(results), ""), cache(_tally)
    for name, result in list(results.items())[1:]:
        one, other = results[first]._joint, result._joint
        if _dropped_others(one.kept, other.kept):
            raise ValueError(
                f"{what} needs fits to the same data, but {first} ({one.n_obs:g} observations) and "
                f"{name} ({other.n_obs:g}) dropped different rows. Drop the rows that any of the "
                "models lacks, and fit them all again."
            )
        is_same = not abs(one.n_obs - other.n_obs) > _SAME * one.n_obs
        if is_same and one.data and other.data and len(one.functions) == len(other.functions):
            is_same = np.allclose(tally(results[first]), tally(result), rtol=_SAME, atol=0)
        if is_same:
            require_same_criterion({first: results[first], name: result}, what)
        else:
            raise ValueError(
                f"{what} needs fits to the same data, with the same weights and truncation, but "
                f"{first} ({one.n_obs:g} observations) and {name} ({other.n_obs:g}) differ in "
                "them. Fit every model to the same rows."
            )


def require_same_criterion(results: Mapping[str, FitResult], what: str) -> None:
    """Refuse REML beside maximum likelihood, or beside REML over other coefficients."""
    kinds = {
        tuple(x for term, each in result._joint.effects for x in each.criterion(term)): name
        for name, result in results.items()
    }
    if len(kinds) > 1:
        raise ValueError(
            f"{what} cannot compare {' and '.join(kinds.values())}: a REML likelihood compares "
            "only with others that have the same fixed effects. Fit them all with reml=False."
        )


def _dropped_others(one: Array | None, other: Array | None) -> bool:
    """Whether two masks over as many rows differ. The values alone might match, as 0s and 1s do."""
    if one is None or other is None:
        return False
    return one.shape == other.shape and not np.array_equal(one, other)


def _tally(result: FitResult) -> Array:
    """A count-min sketch of the rows of a fit, which their order and grouping do not affect."""
    if result.converged:
        # A fit has no copy of large data, and the caller may have refilled them for the next one.
        result._require_unchanged()
    tables = [term.observations for term in result._joint.data]
    return np.asarray(sum(part for rows in tables for part in rows.map_chunks(_sketch)))


def _sketch(rows: Observations, first: int) -> Array:
    """The weight in each bucket, for four independent ways to hash rows into buckets."""
    lower = _bits(rows.lower).reshape(len(rows), -1)
    # Zero for an exact row, however it was given.
    upper = _bits(0.0) if rows.upper is None else _bits(rows.upper) ^ _bits(rows.lower)
    window = -np.inf if rows.low is None else rows.low, np.inf if rows.high is None else rows.high
    hashes = np.zeros(1, np.uint64)
    for column in (upper, *map(_bits, window), *lower.T):
        hashes = _mixed(hashes + column.ravel())
    buckets = hashes.view(np.uint16).reshape(-1, 4) % _BUCKETS
    return np.stack([np.bincount(each, rows.weights, _BUCKETS) for each in buckets.T])


def _bits(x: Array | float) -> Array:
    """Floats as integers. Adding zero turns -0.0 into 0.0."""
    return np.asarray(np.atleast_1d(x) + 0.0).view(np.uint64)


def _mixed(x: Array) -> Array:
    """SplitMix64's finaliser: a one-to-one map in which each bit affects all the others."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        x = (x ^ (x >> shift)) * np.uint64(factor)
    return x


def share_a_measure(results: Iterable[FitResult]) -> bool:
    """Whether the fits agree on which of the exact rows are atoms. Bare functions are left out."""
    shares = [_share_of_atoms(x) for x in results if not x._joint.functions]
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
