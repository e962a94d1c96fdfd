"""The total size of a branching process, by the hitting time theorem."""

import numpy as np
from scipy import stats

from tests.families.oracles.tabulated import from_masses


def oracle(rate, dispersion):
    k = np.arange(20_000)
    mean = rate + dispersion * k
    return from_masses(rate / mean * stats.poisson.pmf(k, mean))
