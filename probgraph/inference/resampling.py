"""The bootstrap: the spread of the estimates over refits to new data."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy import sparse

from probgraph.fitting.arguments import check_level
from probgraph.fitting.labels import AxisNames
from probgraph.fitting.reports import (
    Frozen,
    Table,
    Tabular,
    counted,
    entry_frame,
    entry_rows,
    labels_by_name,
    plain,
)
from probgraph.fitting.result import FitResult, RobustResult
from probgraph.fitting.scores import sparse_scores
from probgraph.graph import Array
from probgraph.inference.clusters import cluster_numbers, with_clusters
from probgraph.inference.intervals import Intervals
from probgraph.inference.replicates import Refits, by_clusters, by_rows, failure_note, simulation
from probgraph.optimize.factors import SparseFactor

# If a resample is expected to lose more levels than this, under one in a hundred keeps them all.
_MOST_LOST = 5.0


@dataclass(frozen=True, eq=False, repr=False)
class Bootstrap(Tabular):
    """The estimates from refits to new data. It prints as a table.

    Attributes:
        params: By name, the estimates from the replicates that converged, along the first axis.
        failures: How many of the other replicates ended with each status.
        n: The number of replicates, failed ones included.
        parametric: Whether the data were drawn from the fitted law, and not from the rows.
    """

    params: dict[str, Array]
    failures: dict[str, int]
    n: int
    parametric: bool
    _estimates: dict[str, Array] = field(kw_only=True)
    _axis_names: AxisNames = field(kw_only=True)
    _units: str = field(kw_only=True)

    @property
    def n_failed(self) -> int:
        """The number of replicates that did not converge."""
        return sum(self.failures.values())

    @property
    def stderr(self) -> dict[str, Array]:
        """The standard deviation of each parameter over the replicates that converged."""
        with np.errstate(all="ignore"):
            return Frozen({name: x.std(axis=0, ddof=1) for name, x in self.params.items()})

    def confint(self, level: float = 0.95) -> Intervals:
        """Percentile intervals, as `(low, high)` by name."""
        check_level(level)
        tails = [(1 - level) / 2, (1 + level) / 2]
        ends = {name: np.quantile(x, tails, axis=0) for name, x in self.params.items()}
        return Intervals({name: tuple(x) for name, x in ends.items()}).labelled(self._axis_names)

    def to_frame(self, level: float = 0.95) -> Any:
        """A pandas frame, by label: estimate, and the replicates' stderr, low and high."""
        return entry_frame(self._axis_names, self._columns(level))

    def to_dict(self) -> dict[str, Any]:
        """The replicates and their summaries, as plain JSON data."""
        names = ("n", "n_failed", "failures", "parametric", "stderr", "params")
        labels = labels_by_name(self._axis_names, self._estimates)
        return {name: plain(getattr(self, name)) for name in names} | labels

    def _columns(self, level: float) -> dict[str, Mapping[str, Array]]:
        low, high = ({k: x[side] for k, x in self.confint(level).items()} for side in (0, 1))
        return {"estimate": self._estimates, "stderr": self.stderr, "low": low, "high": high}

    def _table(self) -> Table:
        rows = entry_rows(self._axis_names, *self._columns(0.95).values())
        source = "drawn from the fitted law" if self.parametric else f"resampled from {self._units}"
        header = ["parameter", "estimate", "std. error", "2.5%", "97.5%"]
        lead = [failure_note(self.failures, self.n)]
        return Table(f"Bootstrap of data {source}", lead, header, rows)


@np.errstate(all="ignore")
def bootstrap(
    result: FitResult, n: int, rng: Generator, parametric: bool, cluster: Any, progress: Any
) -> Bootstrap:
    result, cluster = with_clusters(result, cluster, "bootstrap")
    result._require_maximum("bootstrap")
    result._require_unchanged()
    joint, clusters = result._joint, None
    if parametric:
        if cluster is not None:
            raise ValueError("A parametric bootstrap draws independent rows. Leave out `cluster`.")
        draw = simulation(joint, result.params, rng)
    elif any(effects.is_random for _, effects in joint.effects):
        raise ValueError(
            "Random effects make the rows dependent, so bootstrap cannot resample them. Pass "
            "parametric=True, which draws new effects, or use confint."
        )
    else:
        if cluster is not None:
            clusters = cluster_numbers(cluster, np.concatenate(joint.frequencies()))
        elif isinstance(result, RobustResult):
            clusters = result._clusters
        _require_levels_kept(result, clusters)
        draw = by_rows(joint, rng) if clusters is None else by_clusters(joint, clusters, rng)
    refits = Refits(result, draw, n, progress)
    fits = [joint.space.params(z) for each in refits for z in each.z]
    refits.report()
    params = Frozen({name: np.stack([each[name] for each in fits]) for name in result.params})
    units = "the rows" if clusters is None else counted(clusters.max() + 1, "cluster")
    shown: Any = {"_estimates": result.params, "_axis_names": joint.axis_names, "_units": units}
    return Bootstrap(params, Frozen(refits.failures), n, parametric, **shown)


def _require_levels_kept(result: FitResult, clusters: Array | None) -> None:
    """Refuse a factor with so many small levels that nearly every resample would lack some."""
    joint, factor = result._joint, result._optimum.covariance_factor
    if joint.priors or not isinstance(factor, SparseFactor):
        return
    if (scores := sparse_scores(joint, result._optimum.z, factor)) is None:
        return
    weights = np.concatenate(joint.frequencies())
    if clusters is not None:
        scores = sparse.csr_array((weights, (clusters, np.arange(len(weights))))) @ abs(scores)
        weights = 1.0 * (np.bincount(clusters, weights) > 0)
    shares = weights @ (scores != 0) / weights.sum()
    if (lost := np.sum((1 - shares[shares > 0]) ** weights.sum())) > _MOST_LOST:
        raise ValueError(
            f"bootstrap cannot resample these rows: about {lost:,.0f} levels would have none in "
            "each replicate, and so no estimate. Use robust(), or parametric=True."
        )
