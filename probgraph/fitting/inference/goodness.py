"""Whether the data could have come from the fitted model."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from probgraph.fitting.inference import coarse, replicates
from probgraph.fitting.inference.checks import all_rows
from probgraph.fitting.inference.distances import cells_for, continuous_distances
from probgraph.fitting.inference.evidence import Evidence
from probgraph.fitting.inference.tables import Table, Tabular, p_value_text
from probgraph.fitting.inference.values import Frozen, plain
from probgraph.fitting.problem import Problem
from probgraph.fitting.search.outcome import Outcome
from probgraph.graph import Array

_Measure: TypeAlias = Callable[[Evidence], dict[str, float]]

_TITLES = {
    "ks": "Kolmogorov-Smirnov",
    "anderson_darling": "Anderson-Darling",
    "chi_square": "Chi-square",
}


@dataclass(frozen=True, eq=False, repr=False)
class GoodnessOfFit(Tabular):
    """Distances between the data and the fitted law. A small p-value speaks against the model.

    Attributes:
        statistics: By name: "ks" and "anderson_darling", or for counts "chi_square".
        p_values: By the same names, the share of replicates that lie at least as far out,
            counting the data as one of them.
        method: "parametric bootstrap" or "multiplier bootstrap".
        n: The number of replicates, failed ones included.
        failures: How many replicates ended with each status, without converging.
    """

    statistics: dict[str, float]
    p_values: dict[str, float]
    method: str
    n: int
    failures: dict[str, int]

    def to_dict(self) -> dict[str, Any]:
        """The fields as plain JSON data."""
        return {name: plain(value) for name, value in vars(self).items()}

    def _table(self) -> Table:
        rows = [
            [_TITLES[name], f"{value:#.4g}".rstrip("."), p_value_text(self.p_values[name])]
            for name, value in self.statistics.items()
        ]
        lead = [f"P-values by {self.method}, from {self.n:,} replicates."]
        lead += [replicates.failure_note(self.failures, self.n)] if self.failures else []
        least = 1 / (1 + self.n - sum(self.failures.values()))
        is_floor = least in self.p_values.values()
        notes = [f"{p_value_text(least)} is the least that so many replicates can show."] * is_floor
        return Table("Goodness of fit", lead, ["test", "statistic", "p-value"], rows, notes)


@np.errstate(all="ignore")
def goodness_of_fit(
    problem: Problem, outcome: Outcome, n: int, rng: np.random.Generator, progress: bool | None
) -> GoodnessOfFit:
    """Simulate and refit where the model says how the data arose; otherwise use multipliers."""
    rows = all_rows(problem, "goodness_of_fit")
    evidence = Evidence.of(problem, outcome.z, rows)
    if evidence.law.event_shape:
        raise ValueError(
            f"goodness_of_fit needs a cdf, which {type(evidence.law).__name__} lacks because it "
            "is multivariate. Look at plot(), or rank it against other models with pg.compare."
        )
    if replicates.obstacle_to_simulating(problem, rows):
        grid = coarse.Grid.over(evidence)
        spread = coarse.null_spread(problem, outcome, rows, evidence, grid)
        null = grid.distances(rng.normal(size=(n, len(spread))) @ spread.T, problem.survey.weight)
        return _judged(grid.observed(evidence), null, "multiplier bootstrap", n, {})

    evidence = replicates.one_row_each(evidence)
    measure = _measure(evidence, problem.layout.size)
    observed = measure(evidence)
    draw = partial(replicates.simulated, evidence, rng)
    refits = replicates.Refits(problem, outcome, draw, n, progress)
    found = [measure(Evidence.of(problem, z, new)) for new, z in refits]
    refits.report()
    null = {name: np.array([each[name] for each in found]) for name in observed}
    return _judged(observed, null, "parametric bootstrap", n, refits.failures)


def _measure(evidence: Evidence, parameters: int) -> _Measure:
    """The statistics that suit the law. Their classes and grid are the same for all replicates."""
    if not evidence.law._has_atoms:
        return continuous_distances
    grid = coarse.Grid.over(evidence)
    if not evidence.law._range.integer:
        return grid.observed
    cells = cells_for(evidence, parameters)
    if evidence.seen.batch_shape not in ((), (1,)):
        # Pooling rows that have different laws hides much, which the other two tests see.
        return lambda each: {"chi_square": cells.chi_square(each), **grid.observed(each)}
    if cells.freedom <= parameters:
        raise coarse.saturated()
    return lambda each: {"chi_square": cells.chi_square(each)}


def _judged(
    observed: Mapping[str, float],
    null: Mapping[str, Array],
    method: str,
    n: int,
    failures: Mapping[str, int],
) -> GoodnessOfFit:
    # Counts tie, and rounding must not decide on which side a tie falls.
    p_values = {
        name: (1 + int(np.sum(~(null[name] < value * (1 - 1e-7))))) / (1 + len(null[name]))
        for name, value in observed.items()
    }
    return GoodnessOfFit(Frozen(observed), Frozen(p_values), method, n, Frozen(failures))
