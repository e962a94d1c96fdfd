"""Whether the data could have come from the fitted model.

If the law is right, a row's probability U = F(X) is uniform. Censored rows and counts fix only a
range for it, but r(t) = P[U <= t | row] - t still has mean zero for every t, provided the censoring
says nothing more about X. The mean of r then takes the place of the empirical cdf's error.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.random import Generator

from probgraph.distributions.batches import members
from probgraph.fitting.reports import Frozen, Record, Table, data_frame, p_value_text
from probgraph.fitting.result import FitResult
from probgraph.fitting.terms import DataTerm
from probgraph.graph import Array
from probgraph.inference.fitted_data import FittedData
from probgraph.inference.replicates import (
    Refits,
    Refitted,
    failure_note,
    obstacle_to_simulating,
    simulation,
    with_values,
)
from probgraph.inference.sandwich import require_few_scores

# Counts tie, and rounding must not decide on which side a tie falls.
_TIED = 1e-7
_SATURATED = (
    "goodness_of_fit has nothing to test: the data fall into so few classes that the model's "
    "parameters can match them all."
)
_TITLES = {
    "ks": "Kolmogorov-Smirnov",
    "anderson_darling": "Anderson-Darling",
    "chi_square": "Chi-square",
}
# Cochran's rule. A small sample gets smaller classes, which the bootstrap allows for, so as to have
# two for each parameter and these to spare.
_EXPECTED_IN_A_CELL, _SPARE_CELLS = 5.0, 6
# Hosmer and Lemeshow's ten groups, or fewer so that each has this many rows.
_MOST_GROUPS, _ROWS_IN_A_GROUP = 10, 20
# With more distinct values than this, the classes grow as n^0.4, by Mann and Wald's rule: more
# would leave the test no power.
_MANY_VALUES, _CLASS_EXPONENT = 30, 0.4
# A limit on the work of finding the classes.
_CANDIDATE_EDGES = 200
# Fine enough for a distance to three digits; a block of them stays within megabytes.
_GRID_POINTS, _ROWS_IN_A_BLOCK = 200, 4096
# Scores with a smaller singular value are collinear. Residuals that keep less than this share of
# their variance are explained altogether.
_COLLINEAR, _EXPLAINED = 1e-5, 1e-9
# The correction for leverage would otherwise blow up a row that decides a parameter alone.
_LARGEST_LEVERAGE = 0.9


@dataclass(frozen=True, eq=False, repr=False)
class GoodnessOfFit(Record):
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

    def to_frame(self) -> Any:
        """A pandas frame, by test: statistic and p_value."""
        columns = {"statistic": self.statistics, "p_value": self.p_values}
        return data_frame({k: dict(x) for k, x in columns.items()}, [*self.statistics], "test")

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
def goodness_of_fit(result: FitResult, n: int, rng: Generator, progress: Any) -> GoodnessOfFit:
    """Simulate and refit where the model says how the data arose; otherwise use multipliers."""
    joint, term = result._joint, result._joint.only_term("goodness_of_fit")
    result._require_maximum("goodness_of_fit")
    joint.require_no_effects("goodness_of_fit", "Look at the residuals in plot().")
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
        require_few_scores(joint, "goodness_of_fit needs them, so look at plot() instead.")
        factor = np.asarray(factor)
        scores = joint.scores(result._optimum.z)[rows.frequencies > 0]
        grid = Grid.over(data)
        factor = null_factor(data, np.where(factor.any(1), scores, 0) @ factor, grid)
        null = grid.distances(rng.normal(size=(n, len(factor))) @ factor.T, term.n_obs)
        observed = _numbers(grid.observed(data))
        p_values = _p_values(observed, null)
        return GoodnessOfFit(observed, p_values, "multiplier bootstrap", n, Frozen({}))

    data = data.one_row_each()
    measure = _measure(data, result.n_params)
    observed = _numbers(measure(data))
    refits = Refits(result, simulation(joint, result.params, rng), n, progress)
    found = [measure(new) for each in refits for new in _fitted(term, each)]
    refits.report()
    null = {name: np.hstack([each[name] for each in found]) for name in observed}
    p_values, failures = _p_values(observed, null), Frozen(refits.failures)
    return GoodnessOfFit(observed, p_values, "parametric bootstrap", n, failures)


def _fitted(term: DataTerm, refitted: Refitted) -> Iterator[FittedData]:
    """Replicates with their laws: along a first axis if they can be stacked, or else one by one."""
    (drawn,), params = refitted.drawn, [term.space.params(z) for z in refitted.z]
    assert drawn.rows is not None
    assert drawn.values is not None
    own = replace(term, observations=drawn.rows).separated
    trace, values = own.model.trace, drawn.values[refitted.places]
    if params[1:] and trace.is_built_in and not own.model.mixes_rows:
        law = trace.stacked(params, own.observations.covariates)
        yield FittedData(with_values(drawn.rows, values), law)
    else:
        for each, new in zip(params, values, strict=True):
            yield FittedData.of(term, each, with_values(drawn.rows, new))


def _measure(data: FittedData, parameters: int) -> Callable[[FittedData], dict[str, Any]]:
    """The statistics that suit the law. Their classes and grid are the same for all replicates."""
    if not data.law._has_atoms:
        return continuous_distances
    grid = Grid.over(data)
    if not data.law._range.integer:
        return grid.observed
    cells = cells_for(data, parameters)
    if data.seen.batch_shape not in ((), (1,)):
        # Pooling rows that have different laws hides much, which the other two tests see.
        return lambda each: {"chi_square": cells.chi_square(each), **grid.observed(each)}
    if cells.freedom <= parameters:
        raise ValueError(_SATURATED)
    return lambda each: {"chi_square": cells.chi_square(each)}


def _numbers(statistics: Mapping[str, Any]) -> dict[str, float]:
    return Frozen({name: float(x) for name, x in statistics.items()})


def _p_values(observed: Mapping[str, float], null: Mapping[str, Array]) -> dict[str, float]:
    beyond = {name: ~(null[name] < value * (1 - _TIED)) for name, value in observed.items()}
    return Frozen({name: (1 + int(x.sum())) / (1 + len(x)) for name, x in beyond.items()})


def continuous_distances(data: FittedData) -> dict[str, Array]:
    """Kolmogorov and Smirnov's D and Anderson and Darling's A², of exact rows without weights."""
    x, law = data.rows.lower, data.seen
    below, above = np.asarray(law.log_cdf(x)), np.asarray(law.log_survival_function(x))
    # One rises as the other falls, so each may be sorted alone.
    below, above, count = np.sort(below), np.sort(above)[..., ::-1], x.shape[-1]
    excess = np.arange(1, count + 1) / count - np.exp(below)
    ks = np.maximum(excess.max(-1), 1 / count - excess.min(-1))
    # A² is infinite with a row at a fitted end of the support. Given those, the rest are uniform.
    inside = np.isfinite(below + above)
    ranks, total = 2 * np.cumsum(inside, -1) - 1, inside.sum(-1, keepdims=True)
    terms = 1 + (ranks * below + (2 * total - ranks) * above) / total
    return {"ks": ks, "anderson_darling": -np.sum(terms, -1, where=inside)}


class Cells(NamedTuple):
    """Classes for counts: the `rows` of each group, and the `edges` that end its classes."""

    rows: list[Array]
    edges: list[Array]

    @property
    def freedom(self) -> int:
        """The number of classes, less one for each group's total."""
        return sum(map(len, self.edges))

    def chi_square(self, data: FittedData) -> Any:
        """Pearson's sum of (observed - expected)² / expected."""
        total = 0.0
        for rows, edges in zip(self.rows, self.edges, strict=True):
            classes = np.searchsorted(edges, data.rows.lower[..., rows])
            observed = _tallies(classes, len(edges) + 1)
            expected = np.diff(_expected_up_to(data, rows, edges), prepend=0, append=len(rows))
            total += np.sum((observed - expected) ** 2 / expected, -1, where=observed != expected)
        return total


def _tallies(classes: Array, count: int, weights: Array | None = None) -> Array:
    """How often each of `count` classes occurs along the last axis."""
    lines = classes.reshape(-1, classes.shape[-1])
    cells = (lines + count * np.arange(len(lines))[:, None]).ravel()
    totals = np.bincount(cells, None if weights is None else weights.ravel(), count * len(lines))
    return totals.reshape(*classes.shape[:-1], count)


def cells_for(data: FittedData, parameters: int) -> Cells:
    """Neighbouring counts of unweighted rows, pooled until each class expects about five.

    In a regression the rows are first grouped by their fitted values, as by Hosmer and Lemeshow.
    """
    count = len(data.rows)
    groups = [np.arange(count)]
    if data.law.batch_shape not in ((), (1,)):
        fitted, many = data.fitted_values(), min(max(count // _ROWS_IN_A_GROUP, 2), _MOST_GROUPS)
        group = np.searchsorted(np.quantile(fitted, np.arange(1, many) / many), fitted)
        groups = [np.flatnonzero(group == each) for each in np.unique(group)]
    least = min(_EXPECTED_IN_A_CELL, count / (2 * parameters + _SPARE_CELLS))
    return Cells(groups, [np.array([*_pooled(data, rows, least)]) for rows in groups])


def _pooled(data: FittedData, rows: Array, least: float) -> Iterator[float]:
    values = np.unique(data.rows.lower[rows])
    candidates = np.unique(np.concatenate([values - 1, values]))
    enough = max(least, len(rows) ** (1 - _CLASS_EXPONENT) / 2 if len(values) > _MANY_VALUES else 0)
    candidates = candidates[:: math.ceil(len(candidates) / _CANDIDATE_EDGES)]
    used = 0.0
    for edge, expected in zip(candidates, _expected_up_to(data, rows, candidates), strict=True):
        if expected - used >= enough and len(rows) - expected >= enough:
            used = expected
            yield edge


def _expected_up_to(data: FittedData, rows: Array, edges: Array) -> Array:
    law = data.seen
    if (law.batch_shape or ())[-1:] in ((), (1,)):
        return np.asarray(len(rows) * law.cdf(edges))
    shape, total = data.rows.lower.shape, np.zeros(len(edges))
    places, ends = np.arange(math.prod(shape)).reshape(shape), edges.reshape(-1, *[1] * len(shape))
    for block in np.array_split(rows, math.ceil(len(rows) / _ROWS_IN_A_BLOCK)):
        total = total + np.sum(members(law, shape, places[..., block]).cdf(ends), axis=-1).T
    return total


class Grid(NamedTuple):
    """Evenly spaced probabilities at which the two cdfs are compared."""

    points: Array
    spacing: float

    @classmethod
    def over(cls, data: FittedData) -> Self:
        """The range about which the rows say anything."""
        ends = np.exp(data.log_tails()[0])
        inner = ends[(ends > 0) & (ends < 1)]
        first, last = (inner.min(), inner.max()) if inner.size and np.ptp(inner) else (0, 1)
        spacing = (last - first) / _GRID_POINTS
        return cls(first + spacing * (np.arange(_GRID_POINTS) + 0.5), spacing)

    def residuals(self, data: FittedData) -> Iterator[tuple[Array, Array]]:
        """Blocks of positions, with r at every point for each of those rows."""
        ends, count = np.exp(data.log_tails()[0]), len(data.rows)
        for block in np.array_split(np.arange(count), math.ceil(count / _ROWS_IN_A_BLOCK)):
            lower, upper = ends[:, block, None]
            within = np.where(upper > lower, (self.points - lower) / (upper - lower), 0)
            yield block, np.where(self.points >= upper, 1, within.clip(0, 1)) - self.points

    def distances(self, sums: Array, total: float) -> dict[str, Array]:
        """D and A², from the sums of r over `total` observations, along the last axis."""
        squares = sums**2 @ (self.spacing / (self.points * (1 - self.points))) / total
        return {"ks": np.abs(sums).max(axis=-1) / total, "anderson_darling": squares}

    def observed(self, data: FittedData) -> dict[str, Any]:
        """The distances of some rows from their laws.

        A row's P[U <= t] steps up at the first point in its range, climbs evenly to the last, and
        steps up to 1 after it. Summing those changes costs nothing for each point.
        """
        lower, upper = np.exp(data.log_tails()[0])
        weights, points = 1.0 if data.rows.weights is None else data.weights, self.points
        after = np.searchsorted(points, upper)
        first = np.minimum(np.searchsorted(points, lower), after)
        later = np.maximum(after - first - 1, 0)
        entry = np.where(
            after > first, (points.take(first, mode="clip") - lower) / (upper - lower), 0
        )
        climb = np.where(later > 0, self.spacing / (upper - lower), 0)

        def up_to(places: Array, amounts: Array) -> Array:
            totals = _tallies(places, len(points) + 2, weights * amounts)
            return np.cumsum(totals, -1)[..., : len(points)]

        climbs = np.cumsum(up_to(first + 1, climb) - up_to(after, climb), -1)
        sums = up_to(first, entry) + climbs + up_to(after, 1 - entry - later * climb)
        total = lower.shape[-1] if data.rows.weights is None else data.weights.sum()
        return self.distances(sums - total * points, total)


def null_factor(data: FittedData, scores: Array, grid: Grid) -> Array:
    """A matrix F for which the sums of r have covariance F F' if the model is right.

    Estimation removes from r its regression on the rows' scores. Normal draws with the covariance
    of what is left are the multiplier bootstrap of Lin, Wei and Ying (1993).
    """
    roots = np.sqrt(data.weights)[:, None]
    scores = np.where(np.isfinite(scores), roots * scores, 0)
    scores = scores[:, scores.any(axis=0)]
    basis, sizes, _ = np.linalg.svd(scores / np.linalg.norm(scores, axis=0), full_matrices=False)
    basis = basis[:, sizes > _COLLINEAR]
    slopes = sum(basis[block].T @ (roots[block] * r) for block, r in grid.residuals(data))
    # A regression fits its own rows too well, as much as they have leverage on it.
    leverage = np.square(basis / np.maximum(roots, 1)).sum(axis=1, keepdims=True)
    leverage = leverage.clip(max=_LARGEST_LEVERAGE)
    covariance, before = np.zeros((_GRID_POINTS, _GRID_POINTS)), 0.0
    for block, r in grid.residuals(data):
        left = (roots[block] * r - basis[block] @ slopes) / (1 - leverage[block])
        covariance += left.T @ left
        before += np.square(roots[block] * r).sum()
    if np.trace(covariance) <= _EXPLAINED * before:
        raise ValueError(_SATURATED)
    variances, axes = np.linalg.eigh(covariance)
    factor: Array = axes * np.sqrt(variances.clip(0))
    return factor
