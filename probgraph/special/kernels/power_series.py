"""Power series for the incomplete gamma and beta functions."""

from itertools import count

import numpy as np

from probgraph.graph.floats import NEGLIGIBLE
from probgraph.special.kernels import jets
from probgraph.special.kernels.branches import Floats

# With x <= 1/2 and b x < 2 the terms end up halving, so about 60 always suffice.
_MOST_TERMS = 100
# So many terms of a polynomial are one matrix product.
_RUN = 12
# OpenBLAS wakes its threads for more multiplications than this, which is slow on a busy machine.
_LARGEST_SERIAL_PRODUCT = 2**18


def log_series(a: Floats, b: Floats | None, x: Floats, *, derivatives: bool) -> Floats:
    """The logarithm of a * integral of t^(a - 1) (1 - x t)^(b - 1) over [0, 1].

    That is log(1 + a * sum of c_n / (a + n)) with c_n = (1 - b)_n x^n / n!, or (-x)^n / n! for the
    gamma function, where b is None (DLMF 8.7.1 and 8.17.7). The leading 1 is kept apart, so the
    result has full relative accuracy as a goes to zero. With `derivatives` it is a jet in a and b.
    """
    # c_n with its first and second derivatives in b, and the sums of each over (a + n).
    term = np.ones_like(x)
    slope = curvature = total = by_a = by_aa = by_b = by_ab = by_bb = np.zeros(())
    for n in count(1):
        scaled, inverse = x / n, 1 / (a + n)
        factor = -scaled if b is None else (n - b) * scaled
        if derivatives and b is not None:
            curvature = curvature * factor - 2 * scaled * slope
            slope = slope * factor - scaled * term
            by_b = by_b + slope * inverse
            by_ab = by_ab + slope * (n * inverse**2)
            by_bb = by_bb + curvature * inverse
        term = term * factor
        total = total + term * inverse
        if derivatives:
            by_a = by_a + term * (n * inverse**2)
            by_aa = by_aa - term * (2 * n * inverse**3)
        if n % 4 == 0 and not np.count_nonzero(
            (abs(term) > NEGLIGIBLE * abs(total))
            | (abs(slope) + abs(curvature) > NEGLIGIBLE * abs(by_b))
        ):
            break
        if n == _MOST_TERMS:
            raise ArithmeticError("the series of an incomplete gamma or beta function diverged")

    if not derivatives:
        return jets.stack(np.log1p(a * total))
    rows = (by_a, by_aa) if b is None else (by_a, a * by_b, by_aa, by_ab, a * by_bb)
    jet = jets.logarithm([1 + a * total, *rows])
    jet[0] = np.log1p(a * total)
    return jet


def polynomials(coefficients: Floats, x: Floats) -> Floats:
    """Several long polynomials, one in each row with its lowest power first, at a vector of points.

    By the scheme of Paterson and Stockmeyer (1973): a matrix product evaluates every run of
    `_RUN` terms, and Horner's rule in x^_RUN joins the runs.
    """
    rows, length = coefficients.shape
    padded = np.zeros((rows, length + -length % _RUN))
    padded[:, :length] = coefficients
    matrix = padded.reshape(-1, _RUN)
    powers = np.empty((_RUN + 1, x.size))
    powers[0] = 1
    for n in range(_RUN):
        np.multiply(powers[n], x, out=powers[n + 1])
    runs = np.empty((len(matrix), x.size))
    width = _LARGEST_SERIAL_PRODUCT // matrix.size
    for start in range(0, x.size, width):
        part = slice(start, start + width)
        np.matmul(matrix, powers[:_RUN, part], out=runs[:, part])
    total, *earlier = runs.reshape(rows, -1, x.size).swapaxes(0, 1)[::-1]
    for run in earlier:
        total *= powers[_RUN]
        total += run
    return np.asarray(total)
