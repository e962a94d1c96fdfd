"""The negative binomial log mass in terms of its mean."""

import numpy as np

from probgraph import ops
from probgraph.graph import Tensor, Value, elementwise
from probgraph.special.definition import in_float64
from probgraph.special.gamma import log_rising, stirling_error
from probgraph.special.kernels.branches import Floats
from probgraph.special.kernels.remainders import log_ratio
from probgraph.special.kernels.saddle_point import log_binomial
from probgraph.special.logarithms import log1pmx, log_quotient


@elementwise
@in_float64
def log_negative_binomial_mass(count: Floats, mean: Floats, r: Floats) -> Floats:
    """The log mass of `count` under the law with that mean and the variance mean + mean^2 / r.

    As r grows the law tends to Poisson's, and the slope in r falls as 1 / r^2. Going through the
    probability would find that slope as a difference of terms of size 1 / r.
    """
    total = mean + r
    log_p, log_q = log_ratio(mean, total, -r, np.log(mean)), log_ratio(r, total, -mean, np.log(r))
    return log_binomial(count, r, mean / total, r / total, log_p, log_q) - np.log1p(count / r)


@log_negative_binomial_mass.vjp
def _log_negative_binomial_mass_vjp(
    g: Tensor, y: Tensor, count: Tensor, mean: Tensor, r: Tensor
) -> tuple[Value, Value, Value]:
    t = (count - mean) / (r + mean)
    deviance = ops.where(t > -0.5, log1pmx(t), log_quotient(r + count, r + mean) - t)
    remainders = stirling_error(r + count, order=1) - stirling_error(r, order=1)
    return (
        ops.chain(g, log_rising(count + 1, r - 1, order=1) - ops.log1p(r / mean)),
        ops.chain(g, (count - mean) / mean / (1 + mean / r)),
        ops.chain(g, deviance + (0.5 * count / (r + count) / r + remainders)),
    )
