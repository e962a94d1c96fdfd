"""Draws that several families are built from."""

from math import inf, nan

import numpy as np

from probgraph import ops
from probgraph.graph import Array, Tensor, Value, elementwise
from probgraph.ops import RandomSource, RuntimeShape
from probgraph.special.chance import Chance
from probgraph.special.incomplete import log_gamma_tail_gradient

# NumPy's Poisson sampler compares log masses that cancel, and above 9e18 it refuses.
_LARGEST_EXACT_RATE = 1e10


def log_gamma_draw(concentration: Value, shape: RuntimeShape, source: RandomSource) -> Value:
    """The logarithms of Gamma(concentration, 1) draws, which themselves may underflow.

    They carry gradients by the implicit reparameterisation of Figurnov, Mohamed and Mnih (2018):
    as the concentration changes, each draw moves so as to keep its cdf.
    """
    return _following(source.draw(_log_gamma, shape, concentration), concentration)


def logit_beta_draw(a: Value, b: Value, shape: RuntimeShape, source: RandomSource) -> Value:
    """The logits of Beta(a, b) draws, with gradients."""
    return log_gamma_draw(a, shape, source) - log_gamma_draw(b, shape, source)


def poisson_draw(rate: Value, shape: RuntimeShape, source: RandomSource) -> Value:
    """Poisson counts, as floats."""
    return source.draw(_poisson, shape, rate)


def binomial_draw(total: Value, chance: Chance, shape: RuntimeShape, source: RandomSource) -> Value:
    """Binomial counts, as floats."""
    return source.draw(_binomial, shape, total, chance.p, chance.q)


def whole_trials(total: Array, valid: Array) -> Array:
    """Numbers of trials as the integers that NumPy's samplers take, and zero where not `valid`."""
    if np.any(valid & (total >= 2.0**63)):
        raise ValueError(f"To draw samples, total_count must be below 2**63, not {np.max(total)}.")
    return np.where(valid, total, 0).astype(np.int64)


@elementwise
def _following(log_draw: Array, concentration: Array) -> Array:
    return np.where(concentration > 0, log_draw, nan)


@_following.vjp
def _following_vjp(g: Tensor, y: Tensor, _: Tensor, concentration: Tensor) -> tuple[None, Value]:
    by_shape, by_log_draw = log_gamma_tail_gradient(concentration, ops.exp(y), y, upper=False)
    return None, ops.chain(g, -by_shape / by_log_draw)


# A Tensor parameter may be invalid, and must then give NaN where NumPy's samplers would raise.


def _log_gamma(rng: np.random.Generator, a: Array, size: tuple[int, ...]) -> Array:
    # Gamma(a) is Gamma(a + 1) times a uniform draw to the power 1 / a.
    a = np.where(a > 0, a, nan)
    draws: Array = np.log(rng.standard_gamma(a + 1, size)) - rng.standard_exponential(size) / a
    return draws


def _poisson(rng: np.random.Generator, rate: Array, size: tuple[int, ...]) -> Array:
    exact = (rate >= 0) & (rate <= _LARGEST_EXACT_RATE)
    counts = rng.poisson(np.where(exact, rate, 0), size)
    if exact.all():
        return np.asarray(counts)
    # The Cornish-Fisher expansion, whose error in the cdf is below 1 / rate.
    z = rng.standard_normal(size)
    large = np.rint(rate + np.sqrt(rate) * z + (z * z - 1) / 6)
    return np.where(exact, counts, np.where(rate == inf, inf, large))


def _binomial(
    rng: np.random.Generator, total: Array, p: Array, q: Array, size: tuple[int, ...]
) -> Array:
    valid = (total >= 0) & (total < inf) & (p >= 0) & (q >= 0)
    rarer = rng.binomial(whole_trials(total, valid), np.where(valid, np.minimum(p, q), 0), size)
    return np.where(valid, np.where(p <= q, rarer, total - rarer), nan)
