import numpy as np
from scipy import stats


def oracle(loc, scale, skewness):
    """SciPy's, but for its entropy, a quadrature that takes the logarithm of a density of zero."""
    law, a = stats.pearson3(skewness, loc, scale), 4 / skewness**2 if skewness else np.inf
    same = stats.gamma(a, scale=scale / np.sqrt(a)) if skewness else stats.norm(scale=scale)
    law.entropy = same.entropy
    return law
