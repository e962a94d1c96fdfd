"""The spread of the estimates over refits to resampled or simulated data."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from probgraph.fitting.inference import replicates
from probgraph.fitting.inference.checks import all_rows, check_level
from probgraph.fitting.inference.evidence import Evidence
from probgraph.fitting.inference.intervals import Intervals
from probgraph.fitting.inference.labels import AxisNames, entry_rows
from probgraph.fitting.inference.tables import Table, Tabular
from probgraph.fitting.inference.values import Frozen, plain
from probgraph.graph import Array

if TYPE_CHECKING:
    from probgraph.fitting.result import FitResult

_MOST_OBSERVATIONS = 2**62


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
        return {name: (low, high) for name, (low, high) in ends.items()}

    def to_dict(self) -> dict[str, Any]:
        """The replicates and their summaries, as plain JSON data."""
        names = ("n", "n_failed", "failures", "parametric", "stderr", "params")
        return {name: plain(getattr(self, name)) for name in names}

    def _table(self) -> Table:
        stderr, limits = self.stderr, self.confint()
        rows = [
            row
            for name, estimate in self._estimates.items()
            for row in entry_rows(name, estimate, stderr[name], limits[name], self._axis_names)
        ]
        source = "drawn from the fitted law" if self.parametric else "resampled from the rows"
        return Table(
            f"Bootstrap of data {source}",
            [replicates.failure_note(self.failures, self.n)],
            ["parameter", "estimate", "std. error", "2.5%", "97.5%"],
            rows,
        )


@np.errstate(all="ignore")
def bootstrap(
    result: FitResult, n: int, rng: np.random.Generator, parametric: bool, progress: bool | None
) -> Bootstrap:
    """Refit `n` times."""
    problem, outcome = result._problem, result._outcome
    rows = all_rows(problem, "bootstrap")
    if parametric:
        if obstacle := replicates.obstacle_to_simulating(problem, rows):
            raise ValueError(f"There is no parametric bootstrap: {obstacle}. Use parametric=False.")
        evidence = replicates.one_row_each(Evidence.of(problem, outcome.z, rows))
        draw = partial(replicates.simulated, evidence, rng)
    elif 2 <= result.n_obs <= _MOST_OBSERVATIONS:
        draw = partial(replicates.resampled, rows, rng)
    else:
        raise ValueError(
            f"bootstrap cannot resample {result.n_obs:g} observations. Weights are frequencies: "
            "scale them to sum to the size of the sample."
        )
    refits = replicates.Refits(problem, outcome, draw, n, progress)
    fits = [problem.layout.params(z) for _, z in refits]
    refits.report()
    return Bootstrap(
        Frozen({name: np.stack([each[name] for each in fits]) for name in result.params}),
        Frozen(refits.failures),
        n,
        parametric,
        _estimates=result.params,
        _axis_names=result._axis_names,
    )
