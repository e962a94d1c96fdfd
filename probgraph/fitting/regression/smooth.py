"""The basis of `s(x)`: a natural cubic spline, as a line and independent random effects."""

import numbers
from functools import partial
from typing import Any

import numpy as np

from probgraph.extras import require
from probgraph.graph import Array

# With fewer knots, a natural spline is a straight line.
_FEWEST_KNOTS = 3


def smooth_basis(column: Any, k: int = 10, *, _state: Any, **others: Any) -> Array:
    """k - 1 columns that sum to zero in the fit's rows. The first is the line.

    The others are orthogonal to it, and the sum of their squared coefficients is proportional to
    the integral of the curve's squared second derivative. Beyond the knots, all go on straight.
    """
    if others:
        raise ValueError(
            f"s takes one column and k, but not {', '.join(others)}. Write (1 | g) for a random "
            "effect, and g * cr(x, df=5) for a curve in each level."
        )
    if getattr(column, "dtype", np.dtype(float)).kind not in "fiub":
        raise ValueError(
            "s needs numbers, but this is a factor. Write (1 | column) for its levels."
        )
    x = np.asarray(column, float)
    if not _state:
        _state.update(_fitted(x, k))
    x = (x - _state["centre"]) / _state["unit"]
    spline, inside = _state["spline"], x.clip(*_state["spline"].x[[0, -1]])
    return np.asarray(spline(inside) + (x - inside)[:, None] * spline(inside, 1))


def _fitted(x: Array, k: int) -> dict[str, Any]:
    if not np.isfinite(x).all():
        raise ValueError("s needs finite numbers. Change the transform, or leave those rows out.")
    if not (isinstance(k, numbers.Integral) and _FEWEST_KNOTS <= k <= len(np.unique(x))):
        raise ValueError(
            f"k must be a whole number from {_FEWEST_KNOTS} up to the number of distinct values "
            f"({len(np.unique(x))}), but it is {k!r}. Pass another, as in s(x, k=5)."
        )
    natural = partial(require("scipy.interpolate", "formula").CubicSpline, bc_type="natural")
    centre, unit = x.mean(), x.std()
    x = (x - centre) / unit
    knots = np.quantile(np.unique(x), np.linspace(0, 1, k))
    # The second derivative is linear between knots, so this is the integral of its products.
    gaps = np.diff(knots)
    mass = (
        np.diag(gaps[:-1] + gaps[1:]) / 3 + (np.diag(gaps[1:-1], 1) + np.diag(gaps[1:-1], -1)) / 6
    )
    # Second derivatives of inv(L).T, for mass = L L.T, are orthonormal; slopes then change by L.
    slopes = np.cumsum(np.linalg.cholesky(mass), axis=0)
    values = np.pad(np.cumsum(slopes * gaps[1:, None], axis=0), [(2, 0), (0, 0)])
    at_rows = natural(knots, values)(x)
    level, trend = at_rows.mean(axis=0), x @ at_rows / len(x)
    size = np.sqrt(np.sum(at_rows.var(axis=0) - trend**2))
    values = np.column_stack([knots, (values - level - np.outer(knots, trend)) / size])
    return {"centre": centre, "unit": unit, "spline": natural(knots, values)}
