"""Starting values for families whose shapes have no simple estimate: the best of a few laws."""

from collections.abc import Mapping
from typing import TypeVar

import numpy as np

from probgraph.distributions.distribution import Distribution
from probgraph.distributions.univariate.summaries import typical
from probgraph.graph import Array, Value

Family = TypeVar("Family", bound=Distribution)

# So many order statistics stand for the data.
_ROWS = 128
_LARGEST_LOG = 700.0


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


def likeliest(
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
