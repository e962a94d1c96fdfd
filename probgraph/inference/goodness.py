"""Whether the data could have come from the fitted model."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from probgraph.fitting.reports import Frozen, Table, Tabular, p_value_text, plain
from probgraph.fitting.result import FitResult
from probgraph.graph import Array
from probgraph.inference import multiplier
from probgraph.inference.distances import cells_for, continuous_distances
from probgraph.inference.fitted_data import FittedData
from probgraph.inference.resampling import Refits, failure_note, obstacle_to_simulating, simulation

_Measure: TypeAlias = Callable[[FittedData], dict[str, float]]

# Counts tie, and rounding must not decide on which side a tie falls.
_TIED = 1e-7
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
        lead += [failure_note(self.failures, self.n)] if self.failures else []
        least = 1 / (1 + self.n - sum(self.failures.values()))
        is_floor = least in self.p_values.values()
        notes = [f"{p_value_text(least)} is the least that so many replicates can show."] * is_floor
        return Table("Goodness of fit", lead, ["test", "statistic", "p-value"], rows, notes)


@np.errstate(all="ignore")
def goodness_of_fit(
    result: FitResult, n: int, rng: np.random.Generator, progress: bool | None
) -> GoodnessOfFit:
    """Simulate and refit where the model says how the data arose; otherwise use multipliers."""
    joint, term = result._joint, result._joint.only_term("goodness_of_fit")
    result._require_maximum("goodness_of_fit")
    result._require_unchanged()
    rows = term.observations.in_memory("goodness_of_fit")
    data = FittedData.of(term, result.params, rows)
    if data.law.event_shape:
        raise ValueError(
            f"goodness_of_fit needs a cdf, which {type(data.law).__name__} lacks because it "
            "is multivariate. Look at plot(), or rank it against other models with pg.compare."
        )
    if obstacle := obstacle_to_simulating(term):
        if (factor := result._optimum.covariance_factor) is None or joint.priors:
            raise ValueError(
                f"goodness_of_fit cannot simulate these data, since {obstacle}. Its other method "
                "needs a fit with standard errors and without a prior."
            )
        scores = joint.scores(result._optimum.z)[rows.frequencies > 0]
        grid = multiplier.Grid.over(data)
        factor = multiplier.null_factor(data, np.where(factor.any(1), scores, 0) @ factor, grid)
        null = grid.distances(rng.normal(size=(n, len(factor))) @ factor.T, term.n_obs)
        return _with_p_values(grid.observed(data), null, "multiplier bootstrap", n, {})

    data = data.one_row_each()
    measure = _measure(data, result.n_params)
    observed = measure(data)
    refits = Refits(result, simulation(joint, result.params, rng), n, progress)
    replicates = ((new.data[0], params) for new, params in refits)
    found = [measure(FittedData.of(new, params, new.observations)) for new, params in replicates]
    refits.report()
    null = {name: np.array([each[name] for each in found]) for name in observed}
    return _with_p_values(observed, null, "parametric bootstrap", n, refits.failures)


def _measure(data: FittedData, parameters: int) -> _Measure:
    """The statistics that suit the law. Their classes and grid are the same for all replicates."""
    if not data.law._has_atoms:
        return continuous_distances
    grid = multiplier.Grid.over(data)
    if not data.law._range.integer:
        return grid.observed
    cells = cells_for(data, parameters)
    if data.seen.batch_shape not in ((), (1,)):
        # Pooling rows that have different laws hides much, which the other two tests see.
        return lambda each: {"chi_square": cells.chi_square(each), **grid.observed(each)}
    if cells.freedom <= parameters:
        raise multiplier.saturated()
    return lambda each: {"chi_square": cells.chi_square(each)}


def _with_p_values(
    observed: Mapping[str, float],
    null: Mapping[str, Array],
    method: str,
    n: int,
    failures: Mapping[str, int],
) -> GoodnessOfFit:
    p_values = {
        name: (1 + int(np.sum(~(null[name] < value * (1 - _TIED))))) / (1 + len(null[name]))
        for name, value in observed.items()
    }
    return GoodnessOfFit(Frozen(observed), Frozen(p_values), method, n, Frozen(failures))
