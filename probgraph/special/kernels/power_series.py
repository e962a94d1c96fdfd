"""The series of the incomplete gamma and beta functions near zero, for a small first shape."""

from itertools import count

import numpy as np

from probgraph.special.kernels import jets
from probgraph.special.kernels.branches import Floats

# With x <= 1/2 and b x < 2 the terms end up halving, so about 60 always suffice.
_MOST_TERMS = 100


def log_series(a: Floats, b: Floats | None, x: Floats, *, derivatives: bool) -> Floats:
    """The logarithm of a * integral of t^(a - 1) (1 - x t)^(b - 1) over [0, 1].

    That is log(1 + a * sum of c_n / (a + n)) with c_n = (1 - b)_n x^n / n!, or (-x)^n / n! for the
    gamma function, where b is None (DLMF 8.7.1 and 8.17.7). The leading 1 is kept apart, so the
    result has full relative accuracy as a goes to zero. With `derivatives` it is a jet in a and b.
    """
    # c_n with its first and second derivatives in b, and the sums of each over (a + n).
    term, slope, curvature = np.float64(1), np.float64(0), np.float64(0)
    total = by_a = by_aa = by_b = by_ab = by_bb = np.float64(0)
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
            (abs(term) > 1e-17 * abs(total)) | (abs(slope) + abs(curvature) > 1e-17 * abs(by_b))
        ):
            break
        if n == _MOST_TERMS:
            raise ArithmeticError("the series of an incomplete gamma or beta function diverged")

    if not derivatives:
        return np.log1p(a * total)[None]
    rows = (by_a, by_aa) if b is None else (by_a, a * by_b, by_aa, by_ab, a * by_bb)
    jet = jets.logarithm([1 + a * total, *rows])
    jet[0] = np.log1p(a * total)
    return jet
