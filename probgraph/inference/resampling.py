"""The bootstrap: new data sets like the one that was fitted, and the refits to them."""

import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np
from numpy.random import Generator

from probgraph.fitting.arguments import check_level, progress_bar
from probgraph.fitting.diagnosis import ConvergenceWarning
from probgraph.fitting.effects.search import solved
from probgraph.fitting.joint import JointLikelihood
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
from probgraph.fitting.terms import DataTerm, Term
from probgraph.graph import Array
from probgraph.inference.fitted_data import FittedData
from probgraph.inference.intervals import Intervals
from probgraph.inference.sandwich import cluster_numbers
from probgraph.optimize import Options

# Gives the terms of a replicate. Raises ValueError if its data cannot be fitted.
Draw: TypeAlias = Callable[[], list[Term]]

# The most observations that NumPy can resample, and that are worth simulating one by one.
_MOST_RESAMPLED, _MOST_SIMULATED = 2**62, 200_000
# With more failures than this share, the replicates that remain may not represent the rest.
_TOLERATED_FAILURES = 0.05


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
        draw = _by_rows(joint, rng) if clusters is None else _by_clusters(joint, clusters, rng)
    refits = Refits(result, draw, n, progress)
    fits = [params for _, params in refits]
    refits.report()
    params = Frozen({name: np.stack([each[name] for each in fits]) for name in result.params})
    units = "the rows" if clusters is None else counted(clusters.max() + 1, "cluster")
    shown: Any = {"_estimates": result.params, "_axis_names": joint.axis_names, "_units": units}
    return Bootstrap(params, Frozen(refits.failures), n, parametric, **shown)


def _by_rows(joint: JointLikelihood, rng: Generator) -> Draw:
    """Observations drawn with replacement within each term, as new weights for the same rows.

    Each row thus keeps its censoring, its window, its covariates and its place among the others.
    """
    pairs = list(zip(joint.terms, joint.frequencies(), strict=True))
    if not 2 <= (total := sum(weights.sum() for _, weights in pairs)) <= _MOST_RESAMPLED:
        raise ValueError(
            f"bootstrap cannot resample {total:g} observations. Weights are frequencies: "
            "scale them to sum to the size of the sample."
        )
    return lambda: [
        x.reweighted(1.0 * rng.multinomial(round(w.sum()), w / w.sum())) for x, w in pairs
    ]


def _by_clusters(joint: JointLikelihood, clusters: Array, rng: Generator) -> Draw:
    """Whole clusters drawn with replacement, as multiples of their rows' weights."""
    frequencies = joint.frequencies()
    weights, edges = np.concatenate(frequencies), np.cumsum([len(x) for x in frequencies])[:-1]
    is_present = np.bincount(clusters, weights) > 0

    def draw() -> list[Term]:
        copies = rng.multinomial(is_present.sum(), is_present / is_present.sum())
        parts = np.split(weights * copies[clusters], edges)
        return [term.reweighted(each) for term, each in zip(joint.terms, parts, strict=True)]

    return draw


def obstacle_to_simulating(term: Term) -> str | None:
    """Why the fitted law is not enough to make data like a term's, if it is not."""
    if not isinstance(term, DataTerm):
        return "a bare function has no law to draw from"
    weights = term.frequencies()
    if term.summary.kinds != {"exact"}:
        return "the model does not say how the rows came to be censored"
    if (weights % 1).any():
        return "the weights are not whole numbers"
    if term.model.mixes_rows and (weights != 1).any():
        return "the rows have weights, and the model mixes them"
    if term.n_obs > _MOST_SIMULATED:
        return f"there are more than {_MOST_SIMULATED:,} observations"
    return None


def simulation(joint: JointLikelihood, params: Mapping[str, Array], rng: Generator) -> Draw:
    """A new value for each observation, from its own law and inside its own window.

    Random effects are drawn anew.
    """
    for obstacle in filter(None, map(obstacle_to_simulating, joint.terms)):
        cure = "confint" if any(x.is_random for _, x in joint.effects) else "parametric=False"
        raise ValueError(f"There is no parametric bootstrap: {obstacle}. Use {cure}.")

    def fitted(term: DataTerm) -> FittedData:
        return FittedData.of(term, params, term.observations.in_memory("bootstrap")).one_row_each()

    pairs = [(term, fitted(term)) for term in joint.data]

    def simulated(term: DataTerm, data: FittedData) -> Term:
        if term.effects:
            data = fitted(term := term.effects.drawn(term, term.space.coordinates(params), rng))
        law, rows = data.seen, data.rows
        draws = law.sample(() if law.batch_shape == (len(rows),) else len(rows), seed=rng)
        values = np.asarray(draws, float).reshape(rows.lower.shape)
        upper = None if rows.upper is None else values
        return term.with_rows(replace(rows, lower=values, upper=upper))

    return lambda: [simulated(*pair) for pair in pairs]


class Refits:
    """The verified fits to `count` data sets from `draw`. Use it with NumPy's warnings off.

    Attributes:
        failures: How many of the others ended in each way.
    """

    def __init__(self, result: FitResult, draw: Draw, count: int, progress: bool | None) -> None:
        self._joint, self._draw, self._count, self._progress = result._joint, draw, count, progress
        # An estimate on an edge or a plateau is no place from which to start.
        self._starts = [result._optimum.z, None] if result.status == "optimum" else [None]
        self.failures: Counter[str] = Counter()

    def __iter__(self) -> Iterator[tuple[JointLikelihood, dict[str, Array]]]:
        """Each replicate that could be fitted, with its estimates."""
        with progress_bar(self._progress, "Refitting", self._count) as tick:
            for _ in range(self._count):
                yield from self._refit()
                tick()

    def _refit(self) -> list[tuple[JointLikelihood, dict[str, Array]]]:
        status = "invalid_data"
        with suppress(ValueError):  # A draw may round to a point where the density is zero.
            joint = self._joint.with_terms(self._draw())
            for start in self._starts:
                settled, optimum = solved(joint, Options(seed=joint.seed), start)
                if optimum.converged:
                    return [(settled, joint.space.params(optimum.z))]
                status = optimum.status
        self.failures[status] += 1
        return []

    def report(self) -> None:
        """Raise if next to none converged; warn the user's own code if many failed."""
        failed, note = self.failures.total(), failure_note(self.failures, self._count)
        if self._count - failed < 2:
            raise ValueError(f"{note} The data say too little for this model.")
        if failed > _TOLERATED_FAILURES * self._count:
            message = f"{note} Those that remain may not be representative."
            warnings.warn(message, ConvergenceWarning, stacklevel=5)


def failure_note(failures: Mapping[str, int], count: int) -> str:
    if not failures:
        return f"All {count:,} replicates converged."
    ways = ", ".join(f"{number:,} {status}" for status, number in failures.items())
    return f"{sum(failures.values()):,} of {count:,} replicates FAILED and are left out: {ways}."
