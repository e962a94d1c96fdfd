import numpy as np

from tests.families.oracles import generalized_gamma


def oracle(concentration, scale):
    """`invweibull` gives finite values, even negative ones, for moments that diverge."""
    return generalized_gamma.oracle(np.log(scale), 1 / concentration, -1.0)
