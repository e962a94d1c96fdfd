"""Rows of data beside the fitted law from which each of them should have come."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import special

from probgraph.distributions import Distribution
from probgraph.distributions.batches import members
from probgraph.distributions.compound.truncated import windowed
from probgraph.distributions.interval_mass import just_below
from probgraph.fitting.observations import Observations
from probgraph.fitting.terms import DataTerm
from probgraph.graph import Array


@dataclass(frozen=True, eq=False)
class FittedData:
    """Rows in memory that all have weight, and one law for them all or one for each."""

    rows: Observations
    law: Distribution

    @classmethod
    def of(cls, term: DataTerm, params: Mapping[str, Array], rows: Observations) -> Self:
        """Some of a term's rows, with its law at some parameters."""
        whole = cls(rows, term.law(params, rows))
        return whole if whole.weights.all() else whole.take(np.flatnonzero(whole.weights))

    def take(self, positions: Array) -> Self:
        """The rows at some positions, which may repeat."""
        return type(self)(
            self.rows.take(positions), members(self.law, (len(self.rows),), positions)
        )

    def weighted(self, weights: Array | None) -> Self:
        """The same rows with other weights."""
        return replace(self, rows=replace(self.rows, weights=weights))

    def one_row_each(self) -> Self:
        """Rows with whole weights, as one unweighted row for each observation."""
        positions = np.repeat(np.arange(len(self.rows)), self.weights.astype(np.intp))
        return self.take(positions).weighted(None)

    @property
    def weights(self) -> Array:
        """How many times each row counts."""
        return np.asarray(self.rows.frequencies)

    @property
    def upper(self) -> Array:
        """The upper end of each row, which is its value if it is exact."""
        upper: Array = self.rows.lower if self.rows.upper is None else self.rows.upper
        return upper

    @property
    def is_exact(self) -> Array:
        """Which rows are not censored."""
        exact: Array = self.rows.lower == self.upper
        return exact

    @cached_property
    def seen(self) -> Distribution:
        """The law of each row, given that it lay in its truncation window."""
        return windowed(self.law, self.rows.low, self.rows.high)

    def log_tails(self) -> tuple[Array, Array]:
        """The log cdf and the log survival function at the two ends of each row.

        Each has shape (2, rows). The ends of an exact value differ only if it has mass.
        """
        lower = self.rows.lower
        if self.law._has_atoms:
            lower = np.where(self.is_exact, np.asarray(just_below(self.law, lower)), lower)
        ends = self.upper[None] if lower is self.upper else np.stack([lower, self.upper])
        tails = self.seen.log_cdf(ends), self.seen.log_survival_function(ends)
        below, above = (np.broadcast_to(np.asarray(each), (2, len(lower))) for each in tails)
        return below, above

    def normal_scores(self, *places: Array | float) -> list[Array]:
        """The standard normal quantile of a point in each row's range of probabilities.

        A place is 0 at the lower end and 1 at the upper. Uniform places give the randomised
        quantile residuals of Dunn and Smyth (1996), which are standard normal if the law is right.
        """
        tails, scores = self.log_tails(), []
        for place in places:
            below, above = (
                np.logaddexp(np.log1p(-place) + tail[0], np.log(place) + tail[1]) for tail in tails
            )
            smaller = special.ndtri_exp(np.minimum(below, above))
            scores.append(np.where(below < above, smaller, -smaller))
        return scores

    def fitted_values(self) -> Array:
        """The centre of each row's law: its median or, for counts, its mean, which has no steps.

        For counts out of totals that differ between rows, it is the mean share of the total.
        """
        law, most = self.law, np.asarray(self.law._range.high)
        centre = law.mean() if law._has_atoms and law._defines("_mean") else law.quantile(0.5)
        if law._range.integer and 0 < np.ptp(most) < np.inf:
            centre = centre / np.maximum(most, 1)
        return np.broadcast_to(np.asarray(centre), len(self.rows))
