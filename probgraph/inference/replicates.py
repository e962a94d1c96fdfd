"""New data sets like the one that was fitted, and the refits to them."""

import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.random import Generator

from probgraph.fitting.arguments import progress_bar
from probgraph.fitting.diagnosis import ConvergenceWarning
from probgraph.fitting.effects.search import solved
from probgraph.fitting.geometry import LikelihoodGeometry
from probgraph.fitting.groups import batch_of
from probgraph.fitting.joint import JointLikelihood
from probgraph.fitting.observations import Observations
from probgraph.fitting.result import FitResult
from probgraph.fitting.terms import DataTerm, Term
from probgraph.graph import Array
from probgraph.inference.fitted_data import FittedData
from probgraph.optimize import Optimum, Options

# The most observations that NumPy can resample, and that are worth simulating one by one.
_MOST_RESAMPLED, _MOST_SIMULATED = 2**62, 200_000
# With more failures than this share, the replicates that remain may not represent the rest.
_TOLERATED_FAILURES = 0.05

# Replicates of up to so many rows are fitted together, and so many rows in all at a time. A longer
# one already spreads the cost of each NumPy call.
_LONGEST_BATCHED, _ROWS_IN_A_BATCH = 8192, 2**17


class Drawn(NamedTuple):
    """A term's `rows` in some replicates, each of which has new `weights` or else new `values`."""

    term: Term
    rows: Observations | None = None
    weights: Array | None = None
    values: Array | None = None

    def replicate(self, index: int) -> Term:
        """Raises ValueError if its data cannot be fitted."""
        if self.weights is not None:
            return self.term.reweighted(self.weights[index])
        assert isinstance(self.term, DataTerm)
        assert self.rows is not None
        assert self.values is not None
        return self.term.with_rows(with_values(self.rows, self.values[index]))

    def together(self, count: int) -> DataTerm:
        """A term with the weighted rows of all replicates, one after another."""
        assert isinstance(self.term, DataTerm)
        term = self.term if self.rows is None else replace(self.term, observations=self.rows)
        rows = (term := term.separated).observations.in_memory("bootstrap")
        rows = rows.take(np.tile(np.arange(len(rows)), count))
        if self.values is not None:
            rows = with_values(rows, self.values.reshape(rows.lower.shape))
        weights = rows.frequencies if self.weights is None else self.weights.ravel()
        return replace(term, observations=replace(rows, weights=weights))


# Draws so many replicates of each term.
Draw: TypeAlias = Callable[[int], list[Drawn]]


def with_values(rows: Observations, values: Array) -> Observations:
    return replace(rows, lower=values, upper=None if rows.upper is None else values)


def by_rows(joint: JointLikelihood, rng: Generator) -> Draw:
    """Observations drawn with replacement within each term, as new weights for the same rows.

    Each row thus keeps its censoring, its window, its covariates and its place among the others.
    """
    pairs = list(zip(joint.terms, joint.frequencies(), strict=True))
    if not 2 <= (total := sum(weights.sum() for _, weights in pairs)) <= _MOST_RESAMPLED:
        raise ValueError(
            f"bootstrap cannot resample {total:g} observations. Weights are frequencies: "
            "scale them to sum to the size of the sample."
        )
    return lambda count: [
        Drawn(x, weights=1.0 * rng.multinomial(round(w.sum()), w / w.sum(), count))
        for x, w in pairs
    ]


def by_clusters(joint: JointLikelihood, clusters: Array, rng: Generator) -> Draw:
    """Whole clusters drawn with replacement, as multiples of their rows' weights."""
    frequencies = joint.frequencies()
    weights, edges = np.concatenate(frequencies), np.cumsum([len(x) for x in frequencies])[:-1]
    is_present = np.bincount(clusters, weights) > 0

    def draw(count: int) -> list[Drawn]:
        copies = rng.multinomial(is_present.sum(), is_present / is_present.sum(), count)
        parts = np.split(weights * copies[:, clusters], edges, axis=1)
        return [Drawn(term, weights=each) for term, each in zip(joint.terms, parts, strict=True)]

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

    def simulated(term: DataTerm, data: FittedData, count: int) -> Drawn:
        if term.effects:
            data = fitted(term := term.effects.drawn(term, term.space.coordinates(params), rng))
        law, rows = data.seen, data.rows
        shape = (count,) if law.batch_shape == (len(rows),) else (count, len(rows))
        draws = np.asarray(law.sample(shape, seed=rng), float)
        return Drawn(term, rows, values=draws.reshape(count, *rows.lower.shape))

    return lambda count: [simulated(*pair, count) for pair in pairs]


class Refitted(NamedTuple):
    """The replicates at some `places` among those `drawn`, and the coordinates of their maxima."""

    drawn: list[Drawn]
    places: Array
    z: Array


class Refits:
    """The verified fits to `count` data sets from `draw`. Use it with NumPy's warnings off.

    Small ones are fitted together, by one batched Newton's method from the original estimate. Any
    that reaches no regular maximum there is fitted alone.

    Attributes:
        failures: How many of the others ended in each way.
    """

    def __init__(self, result: FitResult, draw: Draw, count: int, progress: bool | None) -> None:
        self._joint, self._draw, self._count, self._progress = result._joint, draw, count, progress
        # An estimate on an edge or a plateau is no place from which to start.
        self._estimate = result._optimum.z
        self._starts = [self._estimate, None] if result.status == "optimum" else [None]
        self._is_batched = result._optimum.reason == "regular" and _is_plain(self._joint)
        self.failures: Counter[str] = Counter()

    def __iter__(self) -> Iterator[Refitted]:
        done, size = 0, 1
        with progress_bar(self._progress, "Refitting", self._count) as tick:
            while count := min(size, self._count - done):
                drawn, z = self._draw(count), np.full((count, self._joint.space.size), np.nan)
                is_found = np.zeros(count, bool)
                if self._is_batched and (found := self._together(drawn[0], count)):
                    z, is_found, size = found
                for index in range(count):
                    if not is_found[index] and (alone := self._alone(drawn, index)) is not None:
                        z[index], is_found[index] = alone, True
                    tick()
                done += count
                yield Refitted(drawn, np.flatnonzero(is_found), z[is_found])

    def _together(self, drawn: Drawn, count: int) -> tuple[Array, Array, int] | None:
        """The maxima, which of them are verified, and how many replicates suit one batch."""
        term = drawn.together(count)
        length, batch = len(term.observations) // count, None
        if length <= _LONGEST_BATCHED:
            batch = batch_of(term, term.observations, np.repeat(np.arange(count), length), count)
        if batch is None:
            self._is_batched = False
            return None
        z, values, _ = batch.maximize(np.arange(count), np.tile(self._estimate, (count, 1)))
        is_found = np.isfinite(values)
        for index in np.flatnonzero(is_found).tolist() if term.traits.has_caveats else ():
            u = batch.bounds.unconstrain(z[index])
            geometry = LikelihoodGeometry(self._joint.with_terms([drawn.replicate(index)]))
            optimum = Optimum(z[index], u, values[index], "optimum", "regular")
            is_found[index] = geometry.review(optimum).converged
        return z, is_found, _ROWS_IN_A_BATCH // length

    def _alone(self, drawn: list[Drawn], index: int) -> Array | None:
        status = "invalid_data"
        with suppress(ValueError):  # A draw may round to a point where the density is zero.
            joint = self._joint.with_terms(each.replicate(index) for each in drawn)
            for start in self._starts:
                _, optimum = solved(joint, Options(seed=joint.seed), start)
                if optimum.converged:
                    return optimum.z
                status = optimum.status
        self.failures[status] += 1
        return None

    def report(self) -> None:
        """Raise if next to none converged; warn the user's own code if many failed."""
        failed, note = self.failures.total(), failure_note(self.failures, self._count)
        if self._count - failed < 2:
            raise ValueError(f"{note} The data say too little for this model.")
        if failed > _TOLERATED_FAILURES * self._count:
            message = f"{note} Those that remain may not be representative."
            warnings.warn(message, ConvergenceWarning, stacklevel=5)


def _is_plain(joint: JointLikelihood) -> bool:
    """Whether it is nothing but a sum over one model's rows, with exact derivatives."""
    return joint.has_one_law and not (joint.priors or joint.effects or joint.differenced)


def failure_note(failures: Mapping[str, int], count: int) -> str:
    if not failures:
        return f"All {count:,} replicates converged."
    ways = ", ".join(f"{number:,} {status}" for status, number in failures.items())
    return f"{sum(failures.values()):,} of {count:,} replicates FAILED and are left out: {ways}."
