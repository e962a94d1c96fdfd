"""A value with its first and second derivatives, as the rows of one array.

The rows are the value, the gradient, and the upper triangle of the Hessian row by row. A jet in
no variables has one row, so the same code serves callers that need only the value.
"""

from collections.abc import Sequence
from functools import cache
from itertools import combinations_with_replacement
from math import isqrt

import numpy as np

from probgraph.special.kernels.branches import Floats, choose

_LOG_HALF = -np.log(2)


@cache
def pairs(variables: int) -> list[tuple[int, int]]:
    """The two variables of each Hessian row."""
    return [(i, j) for i, j in combinations_with_replacement(range(variables), 2)]


def variable_count(rows: int) -> int:
    """The number of variables of a jet with so many rows."""
    return (isqrt(8 * rows + 1) - 3) // 2


def stack(*rows: Floats | float) -> Floats:
    """A jet from its rows, which are broadcast together."""
    jet = np.empty((len(rows), *np.broadcast(*rows).shape))
    for index, row in enumerate(rows):
        jet[index] = row
    return jet


def value(jet: Floats) -> Floats:
    """The first row."""
    row: Floats = jet[0]
    return row


def logarithm(jet: Floats | Sequence[Floats]) -> Floats:
    """The jet of log(f) from that of f."""
    f, gradient, hessian = split(jet)
    slopes = [row / f for row in gradient]
    curvatures = [row / f - slopes[i] * slopes[j] for (i, j), row in hessian]
    return stack(np.log(f), *slopes, *curvatures)


def complement(jet: Floats | Sequence[Floats]) -> Floats:
    """The jet of log(1 - p) from that of log(p)."""
    log_p, gradient, hessian = split(jet)
    if not gradient:
        return stack(log1mexp(log_p))
    minus_odds = -1 / np.expm1(-log_p)
    slopes = [minus_odds * row for row in gradient]
    curvatures = [
        slopes[i] * (gradient[j] - slopes[j]) + minus_odds * row for (i, j), row in hessian
    ]
    result = stack(log1mexp(log_p), *slopes, *curvatures)
    # The derivatives of a vanishing p may have overflowed, but they count for nothing.
    vanishing = minus_odds == 0
    return np.where(vanishing, 0.0, result) if vanishing.any() else result


def log1mexp(x: Floats) -> Floats:
    """log(1 - exp(x)), by the two forms of Maechler (2012)."""
    return choose(x < _LOG_HALF, np.log1p(-np.exp(x)), np.log(-np.expm1(x)))


def split(
    jet: Floats | Sequence[Floats],
) -> tuple[Floats, list[Floats], list[tuple[tuple[int, int], Floats]]]:
    """The value, the gradient's rows, and the Hessian's rows with their variables."""
    variables = variable_count(len(jet))
    first, *rows = jet
    return first, rows[:variables], list(zip(pairs(variables), rows[variables:], strict=True))
