"""One pass over the data, which refuses bad rows and notes what the fit needs to know."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from probgraph.distributions.starting_values import Sample, resampled
from probgraph.fitting.columns import bad_rows, rows_with
from probgraph.fitting.observations import Observations
from probgraph.fitting.reading import in_column
from probgraph.graph import Array
from probgraph.pickling import Stored

Kind: TypeAlias = Literal["exact", "right", "left", "interval"]

# Events are written as 0 and 1, or in R's way as 1 and 2.
_EVENT_CODES = (0, 1, 2)
_DROP = 'Drop those rows with missing="drop"'
_SAYS_NOTHING = "data says nothing: every row runs from -inf to inf."
EVENTS_AS_ENDS = (
    "Censored takes the two ends of each row, but its `upper` looks like events. For times and "
    "events, write pg.Censored.right(time, event)."
)


class Fault(NamedTuple):
    """Some rows that are wrong in one way."""

    what: str
    problem: str
    rows: int
    first: int
    value: str
    hint: str


@dataclass(frozen=True)
class DataSummary(Stored):
    """Facts about the rows that have weight."""

    weight: float  # The sum of the weights.
    kinds: frozenset[Kind]  # The kinds of row that occur.
    least: float  # The support must reach down to this: the smallest value or upper end.
    most: float  # The support must reach up to this: the largest value or lower end.

    @property
    def is_constant(self) -> bool:
        """Whether one value would account for all the rows."""
        return self.most <= self.least

    @property
    def finite_ends(self) -> list[float]:
        return [end for end in (self.least, self.most) if np.isfinite(end)]


def summarise(observations: Observations, workers: int = 1) -> DataSummary:
    """Check every row, and summarise them."""
    results = observations.map_pieces(_validated, workers)
    raise_first(fault for _, faults in results for fault in faults)
    weights, kinds, leasts, mosts = zip(*(each for each, _ in results), strict=True)
    if not 0 < sum(weights) < np.inf:
        raise ValueError(f"weights sum to {sum(weights)}. The sum must be positive and finite.")
    return DataSummary(sum(weights), frozenset().union(*kinds), min(leasts), max(mosts))


def raise_first(faults: Iterable[Fault]) -> None:
    if found := list(faults):
        raise first_error(found)


def first_error(faults: list[Fault]) -> ValueError:
    """The error for the first sort of fault, counted over all chunks."""
    what, problem, _, first, value, hint = faults[0]
    count = sum(fault.rows for fault in faults if fault[:2] == (what, problem))
    return bad_rows(what, problem, count, first, value, hint)


def kinds_of(rows: Observations) -> dict[Kind, Array | None]:
    """A mask for each kind of row that occurs with weight; None stands for all rows."""
    counted = None if rows.weights is None or rows.weights.all() else rows.weights > 0
    if rows.upper is None:
        return {"exact": counted} if counted is None or counted.any() else {}
    exact, right = rows.lower == rows.upper, rows.upper == np.inf
    masks: dict[Kind, Array] = {"exact": exact, "right": right}
    if not (exact | right).all():
        left = (rows.lower == -np.inf) & ~right
        masks.update({"left": left, "interval": ~(exact | right | left)})
    if counted is not None:
        masks = {kind: mask & counted for kind, mask in masks.items()}
    return {kind: mask for kind, mask in masks.items() if mask.any()}


def fault(
    what: str, problem: str, wrong: Array, values: list[Array], first: int, hint: str
) -> Iterator[Fault]:
    """The fault of the rows where `wrong` is true, if there are any."""
    if wrong.any():
        rows = rows_with(wrong)
        shown = " to ".join(str(x[rows[0]] if x.ndim else x) for x in values)
        yield Fault(what, problem, len(rows), first + int(rows[0]), shown, hint)


def _nan_faults(
    rows: Observations, what: str, column: Array, first: int, hint: str
) -> Iterator[Fault]:
    """The rows with NaN, for each column of a frame in turn."""
    if not (names := (rows.column_names or {}).get(what)):
        yield from fault(what, "with NaN", np.isnan(column), [column], first, hint)
    for position, name in enumerate(names or ()):
        part = column[:, position] if column.ndim > 1 else column
        yield from fault(in_column(what, name), "with NaN", np.isnan(part), [part], first, hint)


def _validated(rows: Observations, first: int) -> tuple[tuple[Any, ...], list[Fault]]:
    lower, upper = rows.lower, rows.top
    least, most = float(upper.min()), float(lower.max())
    faults = [*_data_faults(rows, first, least, most), *_other_faults(rows, first)]
    if rows.weights is not None and not rows.weights.all():
        kept = rows.weights > 0
        least, most = upper[kept].min(initial=np.inf), lower[kept].max(initial=-np.inf)
    weight = len(rows) if rows.weights is None else float(rows.weights.sum())
    return (weight, set(kinds_of(rows)), least, most), faults


def _data_faults(rows: Observations, first: int, least: float, most: float) -> Iterator[Fault]:
    ends = [rows.lower] if rows.upper is None else [rows.lower, rows.upper]
    lower, upper = ends[0], ends[-1]
    if not (least > -np.inf and most < np.inf):
        if rows.upper is None:
            yield from _nan_faults(rows, "data", lower, first, f"{_DROP}.")
        else:
            wrong = np.isnan(lower) | np.isnan(upper)
            hint = f"Write an open end as -inf or inf. Is a value or an event missing? {_DROP}."
            yield from fault("data", "with NaN", wrong, ends, first, hint)
        hint = "A value that is only known to be large is pg.Censored(limit, inf)."
        infinite = (lower == np.inf) | (upper == -np.inf)
        yield from fault("data", "with an infinite value", infinite, ends, first, hint)
    if rows.upper is not None and (crossed := lower > upper).any():
        hint = EVENTS_AS_ENDS if np.isin(upper, _EVENT_CODES).all() else "Swap the ends."
        yield from fault("data", "with lower > upper", crossed, ends, first, hint)
    if rows.low is None and rows.high is None:
        return
    if lower.ndim > 1:
        raise ValueError(f"truncation needs univariate data, but its shape is {lower.shape}.")
    low, high = window = rows.window
    hint = "Write an open end as None, -inf or inf."
    yield from fault("truncation", "with NaN", np.isnan(low) | np.isnan(high), window, first, hint)
    yield from fault("truncation", "with low > high", low > high, window, first, "Swap the ends.")
    outside = (upper < low) | (lower > high) | ((lower == high) & (lower < upper))
    if rows.weights is not None:
        outside &= rows.weights != 0
    hint = "Truncation means that such rows are never seen: drop them, or widen the window."
    yield from fault("data", "outside the truncation window", outside, ends, first, hint)


def _other_faults(rows: Observations, first: int) -> Iterator[Fault]:
    weights = rows.weights
    if weights is not None and not (weights.min() >= 0 and weights.max() < np.inf):
        hint = "Weights are frequencies."
        yield from fault("weights", "with a negative value", weights < 0, [weights], first, hint)
        wrong = ~np.isfinite(weights)
        yield from fault("weights", "with NaN or infinity", wrong, [weights], first, hint)
    for name, column in rows.covariates.items():
        if column.dtype.kind == "f" and np.isnan(column.min(initial=0)):
            hint = f"{_DROP}, or fill the values in."
            yield from _nan_faults(rows, f"covariate {name!r}", column, first, hint)


def representatives(sample: Observations, summary: DataSummary) -> tuple[Array, dict[str, Array]]:
    """Exact, unweighted values that resemble the data, and the covariates that go with them."""
    points, columns = sample.points(), dict(sample.covariates)
    rows: Array | slice = slice(None)
    if sample.weights is not None and sample.weights.any():
        rows = resampled(sample.weights)
    if sample.upper is not None and not np.isfinite(points).all():
        rows = np.arange(len(points))[rows]
        rows = rows[np.isfinite(points[rows])]
        if not rows.size:
            raise ValueError(_SAYS_NOTHING)
    points, columns = points[rows], {name: column[rows] for name, column in columns.items()}
    if points.ndim == 1 and not columns:
        # A start must have all the data in its support.
        low, high = summary.least < points.min(), summary.most > points.max()
        points = np.append(points, [summary.least] * bool(low) + [summary.most] * bool(high))
    return points, columns


def weighted_sample(rows: Observations, summary: DataSummary, known: Mapping[str, Any]) -> Sample:
    """The same with weights and censoring, for a family that gives each part its own rows."""
    points, weights = rows.points(), rows.frequencies
    is_event = np.ones(len(rows), bool) if rows.upper is None else rows.upper < np.inf
    kept = (weights > 0) & np.isfinite(points).reshape(len(rows), -1).all(axis=1)
    if not kept.any():
        raise ValueError(_SAYS_NOTHING)
    points, weights, is_event = points[kept], weights[kept], is_event[kept]
    if points.ndim == 1 and not rows.covariates:
        beyond = [x for x in summary.finite_ends if not points.min() <= x <= points.max()]
        points = np.append(points, beyond)
        weights = np.append(weights, [weights.min()] * len(beyond))
        is_event = np.append(is_event, np.ones(len(beyond), bool))
    return Sample(
        points, weights, is_event, known, {k: x[kept] for k, x in rows.covariates.items()}
    )
