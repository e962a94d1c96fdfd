"""Plain values that stand for the data when a start is guessed."""

import numpy as np

from probgraph.fitting.data.observations import Observations
from probgraph.fitting.data.survey import Survey
from probgraph.graph import Array

_RESAMPLED_ROWS = 4096


def representatives(sample: Observations, facts: Survey) -> tuple[Array, dict[str, Array]]:
    """Exact, unweighted values that resemble the data, and the covariates that go with them."""
    points, columns = sample.points(), dict(sample.covariates)
    rows: Array | slice = slice(None)
    if sample.weights is not None and sample.weights.any():
        shares = np.cumsum(sample.weights)
        size = int(min(_RESAMPLED_ROWS, max(shares[-1], len(sample))))
        rows = np.searchsorted(shares, (np.arange(size) + 0.5) * (shares[-1] / size))
    if sample.upper is not None and not np.isfinite(points).all():
        rows = np.arange(len(points))[rows]
        rows = rows[np.isfinite(points[rows])]
        if not rows.size:
            raise ValueError("data says nothing: every row runs from -inf to inf.")
    points, columns = points[rows], {name: column[rows] for name, column in columns.items()}
    if points.ndim == 1 and not columns:
        # A start must have all the data in its support.
        low, high = facts.least < points.min(), facts.most > points.max()
        points = np.append(points, [facts.least] * bool(low) + [facts.most] * bool(high))
    return points, columns
