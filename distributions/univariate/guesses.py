"""What the families' initial guesses share.

The summaries of data are finite in any units, and usable for constant data. Parameters that no
formula estimates are chosen from a grid.
"""

from collections.abc import Mapping
from math import sqrt
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from probgraph.distributions.distribution import Distribution
from probgraph.distributions.numerical.quantiles import rough
from probgraph.distributions.starting_values import LEAST_MARGIN
from probgraph.graph import Array, Value

Family = TypeVar("Family", bound=Distribution)

# The spread given to constant data, as a share of their size.
_NOMINAL_SPREAD = 1e-3
# The quantiles that set a location and a scale: far enough in that outliers do not move them.
_LEVELS = np.array([0.15, 0.5, 0.85])
# So many order statistics stand for the data, which is enough to rank the laws of a grid.
_ROWS = 128
_LARGEST_LOG = 700.0  # Soon after this, exp overflows.


def mean_and_deviation(data: Array) -> tuple[float, float]:
    """The mean and a positive standard deviation, whose squares never overflow on the way."""
    least, most = float(data.min()), float(data.max())
    size = max(-least, most) or 1.0
    scaled = data / size
    mean = float(scaled.sum()) / data.size
    variance = np.square(scaled - mean).sum() / data.size
    return size * mean, size * (_NOMINAL_SPREAD if least == most else sqrt(variance))


def positive_mean(data: Array) -> float:
    """The mean, moved off zero by half a count."""
    return max(mean_and_deviation(data)[0], 0.5 / data.size)


def median_and_spread(data: Array) -> tuple[float, float]:
    """The median and a positive median absolute deviation, which outliers do not move."""
    median = float(np.median(data))
    return median, float(np.median(np.abs(data - median))) or mean_and_deviation(data)[1]


def positive_part(data: Array) -> Array:
    """The positive values, or a single 1 if there are none. Rounded data may hold others."""
    kept: Array = data[data > 0]
    return kept.astype(np.float64) if kept.size else np.ones(1)


def typical(known: Value) -> float:
    """One number for a known parameter, which may have a value for each row."""
    return float(np.mean(np.asarray(known)))


def success_rate(successes: Array, trials: Value) -> float:
    """The share of trials that succeeded, moved off 0 and 1 by half a trial."""
    mean_trials = typical(trials)
    margin = max(0.5 / max(mean_trials * successes.size, 1), LEAST_MARGIN)
    return float(np.clip(np.mean(successes) / (mean_trials or 1), margin, 1 - margin))


def refined(grid: Array, chosen: Array) -> Array:
    """A finer geometric grid that spans the chosen points and their neighbours."""
    first, last = np.clip([chosen.min() - 1, chosen.max() + 1], 0, len(grid) - 1)
    return np.geomspace(grid[first], grid[last], len(grid))


def order_statistics(data: Array) -> tuple[Array, Array]:
    """A column of order statistics, closest together in the tails, and the share of each."""
    values = np.sort(data, axis=None)
    spaced = values.size * np.sin(np.linspace(0, np.pi / 2, _ROWS)) ** 2
    edges = np.unique(np.rint([1, *spaced, values.size - 1]).astype(np.intp))
    return values[(edges[:-1] + edges[1:]) // 2, None], np.diff(edges) / values.size


def known_or(known: Mapping[str, Value], name: str, values: Array) -> Array:
    """The values to try for a parameter: its own if it is known."""
    return np.array([typical(known[name])]) if name in known else values


def finite_exp(x: Array | float) -> Array:
    """exp(x), kept among the positive floats."""
    result: Array = np.exp(np.clip(x, -_LARGEST_LOG, _LARGEST_LOG))
    return result


def likeliest(
    family: type[Family], data: Array, known: Mapping[str, Value], **candidates: Array
) -> Family:
    """The likeliest law among `candidates`, which broadcast together, with the `known` values."""
    grids = np.broadcast_arrays(*(known_or(known, name, x) for name, x in candidates.items()))
    columns = {name: grid.ravel() for name, grid in zip(candidates, grids, strict=True)}
    rows, shares = order_statistics(data)
    with np.errstate(all="ignore"):
        scores = shares @ family(**columns).log_prob(rows)
    best = np.where(np.isfinite(scores), scores, -np.inf).argmax()
    return family(**{name: column[best] for name, column in columns.items()})


def matching_quantiles(
    family: type[Family], data: Array, known: Mapping[str, Value], **shapes: ArrayLike
) -> Family:
    """The likeliest combination of `shapes`, each with the data's median and central spread."""
    axes = [known_or(known, name, np.asarray(each)) for name, each in shapes.items()]
    grid = dict(zip(shapes, map(np.ravel, np.meshgrid(*axes)), strict=True))
    standard = family(**grid | {"loc": np.zeros(()), "scale": np.ones(())})
    z = np.asarray(rough(standard, _LEVELS[:, None], upper=False))
    low, median, high = np.quantile(data, _LEVELS)
    spread = high - low or 2 * mean_and_deviation(data)[1]
    scale = known_or(known, "scale", spread / (z[2] - z[0]))
    return likeliest(family, data, known, loc=median - scale * z[1], scale=scale, **grid)
