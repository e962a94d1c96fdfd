"""Whether the likelihoods of several fits can be set against each other."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

import numpy as np

from probgraph.distributions.interval_mass import is_atom
from probgraph.fitting.inference.evidence import Evidence
from probgraph.fitting.result import FitResult
from probgraph.graph import Array

MIXED_MEASURES = (
    "Some of these likelihoods are made of probabilities and others of densities, which depend on "
    "the data's units, so they cannot be compared. Wrap the continuous laws in "
    "dist.QuantizedDistribution, or give the values as pg.Censored intervals."
)


def require_same_data(results: Mapping[str, FitResult], what: str) -> None:
    """Refuse fits to different values, weights or truncation windows. Order does not matter."""
    tallies = {name: _tally(result) for name, result in results.items()}
    first = next(iter(tallies), "")
    for name, tally in tallies.items():
        if not _agree(results[first], results[name], tallies[first], tally):
            raise ValueError(
                f"{what} needs fits to the same data, with the same weights and truncation, but "
                f"{first} ({results[first].n_obs:g} observations) and {name} "
                f"({results[name].n_obs:g}) differ in them."
            )


def _tally(result: FitResult) -> tuple[Array, Array] | None:
    """The distinct rows and their weights; None for data too large to be all in the sample."""
    rows = result._problem.sample
    if len(rows) < len(result._problem.observations):
        return None
    ends = [rows.lower, rows.lower if rows.upper is None else rows.upper]
    window = [-np.inf if rows.low is None else rows.low, np.inf if rows.high is None else rows.high]
    columns = [x.reshape(len(rows), -1) for x in ends] + [np.full(len(rows), x) for x in window]
    distinct, which = np.unique(np.column_stack(columns), axis=0, return_inverse=True)
    weights = np.bincount(which.ravel(), rows.weights)
    return distinct[weights > 0], weights[weights > 0]


def _agree(
    one: FitResult, other: FitResult, a: tuple[Array, Array] | None, b: tuple[Array, Array] | None
) -> bool:
    if a is not None and b is not None:
        return np.array_equal(a[0], b[0]) and np.allclose(a[1], b[1], rtol=1e-9, atol=0)
    facts, others = one._problem.survey, other._problem.survey
    return facts[1:] == others[1:] and bool(np.isclose(facts.weight, others.weight, rtol=1e-9))


def share_a_measure(results: Iterable[FitResult]) -> bool:
    """Whether the fits agree on which of the exact rows are atoms."""
    shares = [_share_of_atoms(result) for result in results]
    return not shares or max(shares) - min(shares) < 1e-9


@np.errstate(all="ignore")
def _share_of_atoms(result: FitResult) -> float:
    problem = result._problem
    evidence = Evidence.of(problem, result._outcome.z, problem.sample)
    law = evidence.law
    if law.event_shape or not law._has_atoms:
        return float(law._has_atoms)
    atoms = evidence.is_exact & np.asarray(is_atom(law, evidence.rows.lower))
    return float(np.average(atoms, weights=evidence.weights))
