"""The beta-binomial log mass, and its tails by summation."""

from functools import lru_cache, partial

import numpy as np

from probgraph import ops
from probgraph.graph import Tensor, Value, elementwise
from probgraph.special.definition import gradient_from_jet, in_float64
from probgraph.special.gamma import log_rising
from probgraph.special.kernels import jets, remainders
from probgraph.special.kernels.branches import Floats, piecewise
from probgraph.special.kernels.incomplete_beta import spread
from probgraph.special.kernels.saddle_point import log_binomial
from probgraph.special.kernels.third_order import Differenced

# Limits on the memory for one law's table, and on the time for all of them.
_MOST_TRIALS, _MOST_TERMS = 2 * 10**6, 3 * 10**7
_TERMS_AT_ONCE = 2**16  # Small laws are tabulated together, in blocks that stay in cache.


@elementwise
@in_float64
def log_beta_binomial_mass(k: Floats, n: Floats, a: Floats, b: Floats) -> Floats:
    """log(C(n, k) B(a + k, b + n - k) / B(a, b))."""
    # By Bayes' rule the mass is likelihood times prior over posterior, at any probability. At the
    # posterior mean none of the three is much smaller than the result, so nothing cancels.
    ones, zeros, total = a + k, b + (n - k), a + b + n
    chance = (
        ones / total,
        zeros / total,
        remainders.log_ratio(ones, total, -zeros, np.log(ones)),
        remainders.log_ratio(zeros, total, -ones, np.log(zeros)),
    )
    prior = log_binomial(a, b, *chance) - np.log(1 / a + 1 / b)
    posterior = log_binomial(ones, zeros, *chance) - np.log(1 / ones + 1 / zeros)
    return log_binomial(k, n - k, *chance) + (prior - posterior)


@log_beta_binomial_mass.vjp
def _log_beta_binomial_mass_vjp(
    g: Tensor, y: Tensor, k: Tensor, n: Tensor, a: Tensor, b: Tensor
) -> tuple[Value, ...]:
    by_ones, by_zeros = log_rising(k + 1, a - 1, order=1), log_rising(n - k + 1, b - 1, order=1)
    shared = log_rising(a + b, n, order=1)
    slopes = (
        by_ones - by_zeros,
        by_zeros - log_rising(n + 1, a + b - 1, order=1),
        log_rising(a, k, order=1) - shared,
        log_rising(b, n - k, order=1) - shared,
    )
    return tuple(ops.chain(g, slope) for slope in slopes)


@elementwise
@in_float64
def log_beta_binomial_cdf(k: Floats, n: Floats, a: Floats, b: Floats) -> Floats:
    """The logarithm of the sum of the masses from 0 to k, for whole numbers 0 <= k < n."""
    return jets.value(_cdf_jet(k, n, a, b, derivatives=False))


def _cdf_jet(k: Floats, n: Floats, a: Floats, b: Floats, *, derivatives: bool) -> Floats:
    """A jet in (a, b), and NaN for arguments that make no sense."""
    valid = (k >= 0) & (k < n) & (a > 0) & (b > 0) & (n + a + b < np.inf)

    def invalid(*arguments: Floats) -> Floats:
        return np.full((6 if derivatives else 1, *np.broadcast(*arguments).shape), np.nan)

    if not valid.any():
        return invalid(k, n, a, b)
    return piecewise(valid, partial(_look_up, derivatives=derivatives), invalid, k, n, a, b)


_log_cdf_gradient = gradient_from_jet(
    "log_beta_binomial_cdf",
    partial(_cdf_jet, derivatives=True),
    [
        Differenced(2, lambda k, n, a, b: a * spread(n, a, b)),
        Differenced(3, lambda k, n, a, b: b * spread(n, a, b)),
    ],
)


@log_beta_binomial_cdf.vjp
def _log_beta_binomial_cdf_vjp(g: Tensor, y: Tensor, *inputs: Tensor) -> tuple[Value | None, ...]:
    return None, None, *(ops.chain(g, slope) for slope in _log_cdf_gradient(*inputs))


def _look_up(k: Floats, n: Floats, a: Floats, b: Floats, *, derivatives: bool) -> Floats:
    """Tabulate each distinct law once, however many points ask about it."""
    listed = np.stack(np.broadcast_arrays(n, a, b), axis=-1)
    laws, which = np.unique(listed.reshape(-1, 3), axis=0, return_inverse=True)
    which, counts = np.broadcast_arrays(which.reshape(listed.shape[:-1]), k)
    widest = laws[-1, 0]
    if widest > _MOST_TRIALS or len(laws) * widest > _MOST_TERMS:
        raise ValueError(
            f"BetaBinomial: the tails are sums over the support, which is too much work for "
            f"{len(laws)} distinct laws with a total_count of up to {widest:g}. The limits are "
            f"{_MOST_TRIALS:g} trials and {_MOST_TERMS:g} terms in all; so many trials make "
            "count / total_count close to Beta(concentration1, concentration0)."
        )
    result = np.empty((6 if derivatives else 1, *which.shape))
    step = max(1, _TERMS_AT_ONCE // int(widest))
    for start in range(0, len(laws), step):
        table = _tabulate(laws[start : start + step].tobytes(), derivatives=derivatives)
        here = (which >= start) & (which < start + step)
        result[:, here] = table[:, which[here] - start, counts[here].astype(np.intp)]
    return result


@lru_cache(maxsize=2)  # A search for a quantile asks about the same laws many times.
def _tabulate(laws: bytes, *, derivatives: bool) -> Floats:
    """The jets of the log cdf at 0, 1, 2, ..., for each packed triple (n, a, b)."""
    n, a, b = np.frombuffer(laws).reshape(-1, 3).T[..., None]
    counts = np.arange(n.max() + 1)
    k = np.minimum(counts, n)
    log_mass = np.where(counts <= n, log_beta_binomial_mass(k, n, a, b), -np.inf)
    features: list[Floats] = []
    if derivatives:
        # Derivatives of the rising factorials over themselves: positive, so they sum in logs.
        ones, zeros = remainders.log_rising(a, k, 1), remainders.log_rising(b, n - k, 1)
        features = [ones, zeros, ones**2 + remainders.log_rising(a, k, 2), ones * zeros]
        features.append(zeros**2 + remainders.log_rising(b, n - k, 2))

    def running_jet(order: slice) -> Floats:
        total = np.logaddexp.accumulate(log_mass[:, order], axis=1)
        if not derivatives:
            return total[None, :, order]
        terms = log_mass + np.log(np.maximum(features, 0))
        means = np.exp(np.logaddexp.accumulate(terms[..., order], axis=-1) - total)
        jet = jets.logarithm([np.ones_like(total), *means])
        jet[0] = total
        jet[1:3] -= remainders.log_rising(a + b, n, 1)
        jet[3:] -= remainders.log_rising(a + b, n, 2)
        return jet[..., order]

    lower, upper = running_jet(slice(None))[..., :-1], running_jet(slice(None, None, -1))[..., 1:]
    return np.where(lower[0] < upper[0], lower, jets.complement(upper))
