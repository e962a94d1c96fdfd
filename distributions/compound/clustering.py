"""Ways to split rows into groups, from which the components of a mixture are guessed."""

from collections.abc import Iterator

import numpy as np

from probgraph.graph import Array
from probgraph.graph.floats import LEAST_NORMAL

# More rows would only refine starts, which the search does anyway.
_ROWS_FOR_STARTS = 5000
# So many runs of k-means, of at most so many rounds, since a start need not have converged.
_CLUSTERINGS, _LLOYD_ROUNDS = 3, 10
# Among many groups some centre is nearly always drawn badly, so each is the best of several.
_GROUPS_PER_DRAW = 5


def some_rows(data: Array, rng: np.random.Generator, most: int = _ROWS_FOR_STARTS) -> Array:
    """As many rows as it takes to choose among starts."""
    return data if len(data) <= most else data[rng.choice(len(data), most, replace=False)]


def clusterings(rows: Array, count: int, rng: np.random.Generator) -> Iterator[Array]:
    """Ways to label the rows with `count` groups: by position, by remoteness and by k-means."""
    rows = rows - np.median(rows, axis=0)
    rows = rows / np.where(rows.any(axis=0), np.abs(rows).mean(axis=0), 1.0)
    direction = np.linalg.svd(rows, full_matrices=False)[2][0]
    along = rows @ (direction * np.sign(direction[np.abs(direction).argmax()]))
    position, remoteness = _ranks(along), _ranks(np.square(rows).sum(axis=1))
    for ranks in (position, 1 - 1 / len(rows) - position, remoteness):
        yield (ranks * count).astype(np.intp)
    for _ in range(_CLUSTERINGS):
        yield _k_means(rows, count, rng)
    cuts = np.sort(rng.uniform(0.05, 0.95, count - 1))
    yield rng.permutation(count)[np.searchsorted(cuts, position)]


def _ranks(scores: Array) -> Array:
    """The share of the scores that come before each."""
    ranks = np.empty(len(scores))
    ranks[np.argsort(scores, kind="stable")] = np.arange(len(scores)) / len(scores)
    return ranks


def _k_means(rows: Array, count: int, rng: np.random.Generator) -> Array:
    """Lloyd's rounds, from centres that are drawn with a preference for remote rows."""

    def distances(centres: Array) -> Array:
        """A row for each centre, which keeps the long axis last."""
        return np.asarray(np.square(columns - centres[..., None]).sum(axis=1))

    columns = np.ascontiguousarray(rows.T)
    centres = rows[[rng.integers(len(rows))]]
    nearest = distances(centres)[0]
    for _ in range(count - 1):
        odds = nearest + LEAST_NORMAL
        drawn = rows[rng.choice(len(rows), 1 + count // _GROUPS_PER_DRAW, p=odds / odds.sum())]
        options = np.minimum(nearest, distances(drawn))
        best = options.sum(axis=1).argmin()
        centres, nearest = np.vstack([centres, drawn[best]]), options[best]
    for _ in range(_LLOYD_ROUNDS):
        squares = distances(centres)
        membership = squares == squares.min(axis=0)
        if np.count_nonzero(membership) != len(rows):  # Only ties need argmin, which is far slower.
            membership = squares.argmin(axis=0) == np.arange(count)[:, None]
        before, centres = centres, membership @ rows / np.maximum(membership.sum(1), 1)[:, None]
        if np.array_equal(before, centres):
            break
    labels: Array = membership.argmax(axis=0)
    return labels
