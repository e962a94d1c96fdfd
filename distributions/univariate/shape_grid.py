"""Starting values for families with a location, a scale and shapes that no formula estimates."""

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


def matched(
    family: type[Family], data: Array, known: Mapping[str, Value], **shapes: ArrayLike
) -> Family:
    """The likeliest combination of `shapes`, each with the data's median and central spread."""
    grid = combinations(known, **shapes)
    standard = family(**grid, loc=0.0, scale=1.0)
    z = np.asarray(rough(standard, _LEVELS[:, None], upper=False))
    low, median, high = np.quantile(data, _LEVELS)
    scale = (high - low or 2 * mean_and_deviation(data)[1]) / (z[2] - z[0])
    scale = typical(known["scale"]) if "scale" in known else scale
    loc = typical(known["loc"]) if "loc" in known else median - scale * z[1]
    return likeliest(standard.with_parameters({"loc": loc, "scale": scale}), data)


def combinations(known: Mapping[str, Value], **choices: ArrayLike) -> dict[str, Array]:
    """Every combination of the choices, as vectors. A known parameter has no choice."""
    axes = [typical(known[name]) if name in known else each for name, each in choices.items()]
    return dict(zip(choices, map(np.ravel, np.meshgrid(*axes)), strict=True))


def likeliest(laws: Family, data: Array) -> Family:
    """The member of a vector of laws that suits the data best."""
    ends = np.array([data.min(), data.max()])
    scores = np.mean(laws.log_prob(order_statistics(data)[:, None]), axis=0)
    scores += np.sum(laws.log_prob(ends[:, None]), axis=0) / data.size
    best = np.argmax(np.where(scores < np.inf, scores, -np.inf))
    vectors = {name: np.broadcast_to(x, scores.shape) for name, x in laws.parameters.items()}
    return laws.with_parameters({name: float(x[best]) for name, x in vectors.items()})


def order_statistics(data: Array) -> Array:
    """Evenly spaced values that stand for all the data."""
    count = min(data.size, _SCORED_ROWS)
    ranks = (2 * np.arange(count) + 1) * data.size // (2 * count)
    chosen: Array = np.sort(data, axis=None)[ranks]
    return chosen
