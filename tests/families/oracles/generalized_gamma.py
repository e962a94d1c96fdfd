import numpy as np
from scipy import stats

from benchmarks.oracle import mp
from tests.families.oracles.mapped import mapped


def oracle(loc, scale, concentration):
    """By way of the gamma law or its inverse: the scale of `gengamma` underflows for a small q."""
    if concentration == 0:
        return stats.lognorm(scale, scale=np.exp(loc))
    q, a, power = concentration, concentration**-2, abs(concentration) / scale

    def moment(n):
        t = n * mp.mpf(scale) / q
        return mp.exp(n * mp.mpf(loc)) * mp.rf(a, t) / mp.mpf(a) ** t if a + t > 0 else mp.inf

    return mapped(
        stats.gamma(a, scale=1 / a) if q > 0 else stats.invgamma(a, scale=a),
        lambda y: np.exp(loc + np.log(y) / power),
        lambda x: np.exp(power * (np.log(x) - loc)),
        lambda x: np.log(power / x) + power * (np.log(x) - loc),
        moment,
    )
