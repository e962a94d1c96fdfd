"""Masses from their ratios, rate / k^concentration."""

import numpy as np
from scipy import special

from tests.families.oracles.tabulated import from_masses


def oracle(rate, concentration):
    ratios = rate / np.arange(1.0, 20_000) ** concentration
    return from_masses(special.softmax(np.append(0, np.cumsum(np.log(ratios)))))
