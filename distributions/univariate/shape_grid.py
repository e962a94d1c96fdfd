"""Starting values from a grid, for parameters that no formula estimates."""

from collections.abc import Mapping
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from probgraph.distributions.distribution import Distribution
from probgraph.distributions.numerical.quantiles import rough
from probgraph.distributions.univariate.summaries import mean_and_deviation, typical
from probgraph.graph import Array, Value

Family = TypeVar("Family", bound=Distribution)

_LEVELS = np.array([0.15, 0.5, 0.85])
_SCORED_ROWS = 200  # Enough to rank the shapes of a coarse grid.
# So many order statistics stand for the data, where the tails decide between laws.
_ROWS = 128
_LARGEST_LOG = 700.0


def matched(
    family: type[Family], data: Array, known: Mapping[str, Value], **shapes: ArrayLike
) -> Family:
    """The likeliest combination of `shapes`, each with the data's median and central spread."""
    axes = [typical(known[name]) if name in known else each for name, each in shapes.items()]
    grid = dict(zip(shapes, map(np.ravel, np.meshgrid(*axes)), strict=True))
    grid |= {"loc": np.zeros(()), "scale": np.ones(())}
    standard = family(**grid)
    z = np.asarray(rough(standard, _LEVELS[:, None], upper=False))
    low, median, high = np.quantile(data, _LEVELS)
    scale = (high - low or 2 * mean_and_deviation(data)[1]) / (z[2] - z[0])
    scale = typical(known["scale"]) if "scale" in known else scale
    loc = typical(known["loc"]) if "loc" in known else median - scale * z[1]
    return likeliest(standard.with_parameters({"loc": loc, "scale": scale}), data)


def likeliest(laws: Family, data: Array) -> Family:
    """The member of a vector of laws that suits the data best."""
    x, count = np.sort(data, axis=None)[:, None], min(data.size, _SCORED_ROWS)
    ranks = (2 * np.arange(count) + 1) * data.size // (2 * count)
    scores = np.mean(laws.log_prob(x[ranks]), axis=0)
    scores += np.sum(laws.log_prob(x[[0, -1]]), axis=0) / data.size  # These decide the support.
    best = np.argmax(np.where(scores < np.inf, scores, -np.inf))
    vectors = {k: np.broadcast_to(np.asarray(x), scores.shape) for k, x in laws.parameters.items()}
    return laws.with_parameters({name: float(x[best]) for name, x in vectors.items()})


def around(grid: Array, chosen: Array) -> Array:
    """A finer geometric grid that spans the chosen points and their neighbours."""
    first, last = np.clip([chosen.min() - 1, chosen.max() + 1], 0, len(grid) - 1)
    return np.geomspace(grid[first], grid[last], len(grid))


def representatives(data: Array) -> tuple[Array, Array]:
    """A column of order statistics, closest together in the tails, and the share of each."""
    values = np.sort(data, axis=None)
    spaced = values.size * np.sin(np.linspace(0, np.pi / 2, _ROWS)) ** 2
    edges = np.unique(np.rint([1, *spaced, values.size - 1]).astype(np.intp))
    return values[(edges[:-1] + edges[1:]) // 2, None], np.diff(edges) / values.size


def tried(known: Mapping[str, Value], name: str, values: Array) -> Array:
    """The values to try for a parameter: its own if it is known."""
    return np.array([typical(known[name])]) if name in known else values


def finite_exp(x: Array | float) -> Array:
    """exp(x), kept among the positive floats."""
    result: Array = np.exp(np.clip(x, -_LARGEST_LOG, _LARGEST_LOG))
    return result


def best_combination(
    family: type[Family], data: Array, known: Mapping[str, Value], **candidates: Array
) -> Family:
    """The best law among `candidates`, which broadcast together, with the `known` values."""
    grids = np.broadcast_arrays(*(tried(known, name, x) for name, x in candidates.items()))
    columns = {name: grid.ravel() for name, grid in zip(candidates, grids, strict=True)}
    rows, shares = representatives(data)
    with np.errstate(all="ignore"):
        scores = shares @ family(**columns).log_prob(rows)
    best = np.where(np.isfinite(scores), scores, -np.inf).argmax()
    return family(**{name: column[best] for name, column in columns.items()})
