import numpy as np
from scipy import stats

from benchmarks.oracle import mp
from tests.families.oracles.mapped import mapped


def oracle(concentration1, concentration0):
    """-log(1 - X^a) is exponential, with the rate b."""
    a, b = concentration1, concentration0
    return mapped(
        stats.expon(scale=1 / b),
        lambda y: np.minimum((-np.expm1(-y)) ** (1 / a), 1 - 2.0**-53),
        lambda x: -np.log1p(-(x**a)),
        lambda x: np.log(a * x ** (a - 1) / -np.expm1(a * np.log(x))),
        lambda n: b * mp.beta(1 + mp.mpf(n) / a, b),
        high=1,
    )
