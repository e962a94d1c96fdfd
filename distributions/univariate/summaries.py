"""Summaries of data for starting values: finite in any units, and usable for constant data."""

from math import sqrt

import numpy as np

from probgraph.graph import Array, Value

# The spread given to constant data, as a share of their size.
_NOMINAL_SPREAD = 1e-3


def mean_and_deviation(data: Array) -> tuple[float, float]:
    """The mean and a positive standard deviation, whose squares never overflow on the way."""
    least, most = float(data.min()), float(data.max())
    size = max(-least, most) or 1.0
    scaled = data / size
    mean = float(scaled.sum()) / data.size
    variance = np.square(scaled - mean).sum() / data.size
    return size * mean, size * (_NOMINAL_SPREAD if least == most else sqrt(variance))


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
    margin = max(0.5 / max(mean_trials * successes.size, 1), 1e-15)
    return float(np.clip(np.mean(successes) / (mean_trials or 1), margin, 1 - margin))
