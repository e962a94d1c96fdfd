import numpy as np
from scipy import stats

from benchmarks.oracle import mp
from tests.families.oracles.mapped import mapped


def oracle(power, concentration1, concentration0, scale):
    """(X / scale)^power has the beta prime law."""
    a, b = concentration1, concentration0

    def moment(n):
        t = mp.mpf(n) / power
        return mp.mpf(scale) ** n * mp.beta(a + t, b - t) / mp.beta(a, b) if t < b else mp.inf

    base = stats.betaprime(a, b)
    base.isf = lambda p: 1 / stats.betaprime(b, a).ppf(p)  # SciPy's own goes through 1 - p.
    return mapped(
        base,
        lambda y: scale * y ** (1 / power),
        lambda x: (x / scale) ** power,
        lambda x: np.log(power / scale) + (power - 1) * np.log(x / scale),
        moment,
    )
