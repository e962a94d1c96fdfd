"""Numerical moments are right, infinite, undefined or refused."""

import numpy as np
import pytest
from numpy import inf, nan
from numpy.testing import assert_allclose
from scipy import special, stats

from probgraph import bijectors as bij
from probgraph import distributions as dist

Quantized, Truncated = dist.QuantizedDistribution, dist.Truncated

# A window that leaves out nothing hides the closed forms, which then serve as the oracle.
FAMILIES = [
    dist.Normal(1e9, 1.0),
    dist.Normal(0.0, [1e-120, 1e120]),
    dist.LogNormal(0.0, [1.0, 6.0]),
    dist.Gamma([0.05, 1.0, 1e6], 3.0),
    dist.Beta([0.7, 2.0], [5.0, 0.7]),
    dist.Weibull([0.2, 30.0], 2.0),
    dist.StudentT([1.001, 2.0, 2.001, 5.0], 3.0, 2.0),
    dist.Pareto([0.5, 1.0, 1.01, 2.0, 2.5], 1.0),
    dist.Poisson([1e-6, 3.0, 1e9]),
    dist.Bernoulli(probs=[1e-30, 0.4, 1.0]),
    dist.NegativeBinomial(0.01, probs=0.9999),
]


@pytest.mark.slow
@pytest.mark.parametrize("inner", FAMILIES, ids=str)
def test_quadrature_reproduces_closed_forms(inner):
    law = Truncated(inner, low=-inf)
    # Floats near 1e9 are 1e-7 apart, which blurs a law of unit width.
    rtol = 1e-7 if np.max(np.abs(inner.quantile(0.5))) >= 1e9 else 1e-9
    spread = inner.quantile(0.75) - inner.quantile(0.25)
    assert np.isclose(law.mean(), inner.mean(), rtol=rtol, atol=1e-14 * spread).all()
    assert_allclose(law.variance(), inner.variance(), rtol=rtol)
    assert_allclose(law.entropy(), inner.entropy(), rtol=rtol, atol=1e-15)


def test_divergent_and_undefined_moments():
    cauchy = dist.Cauchy(0.0, 1.0)
    laws = [Truncated(cauchy, low=0), Truncated(cauchy, high=0), Quantized(cauchy)]
    assert_allclose([law.mean() for law in laws], [inf, -inf, nan])
    assert_allclose([law.variance() for law in laws], [inf, inf, nan])
    assert_allclose(Truncated(cauchy, 0, 1e100).mean(), 2 * np.log(1e100) / np.pi, rtol=1e-10)
    pair = dist.Categorical(probs=[[0.5, 0.5], [1.0, 0.0]])
    mixture = dist.Mixture(pair, [dist.Normal(1.0, 2.0), dist.Pareto(0.5, 1.0)])
    assert_allclose([mixture.mean(), mixture.variance()], [[inf, 1], [inf, 4]])


def test_sums_over_heavy_tails_and_wide_laws():
    # E[ceil(X)] is the sum of the survival function over the whole numbers.
    index = np.array([1.05, 1.5, 4.0])
    assert_allclose(Quantized(dist.Pareto(index, 1.0)).mean(), 1 + special.zeta(index), rtol=1e-9)
    wide = Quantized(dist.Normal(0.25, [30.0, 1e9]))
    assert_allclose(wide.variance(), np.array([30.0, 1e9]) ** 2 + 1 / 12, rtol=1e-11)


def test_a_batch_of_windows_matches_scipy():
    low = np.linspace(-3, 6, 100)
    law, oracle = Truncated(dist.Normal(0.0, 1.0), low, low + 2), stats.truncnorm(low, low + 2)
    assert_allclose(law.mean(), oracle.mean(), rtol=1e-10, atol=1e-13)
    assert_allclose(law.variance(), oracle.var(), rtol=1e-9)
    assert_allclose(law.mode(), np.clip(0, low, low + 2), rtol=0, atol=0)


def test_a_small_remote_spike_is_not_missed():
    weights = dist.Categorical(probs=[1 - 1e-6, 1e-6])
    inner = dist.MixtureSameFamily(weights, dist.Normal([0.0, 12345.0], [1.0, 1e-7]))
    law = Truncated(inner, low=-50.0)
    assert_allclose([law.mean(), law.variance()], [inner.mean(), inner.variance()], rtol=1e-7)
    assert law.mode() == 12345.0


def test_mass_piled_against_zero():
    shape = np.array([1e-5, 1e-3])
    expected = shape * special.gammainc(shape + 1, 2) / special.gammainc(shape, 2)
    assert_allclose(Truncated(dist.Gamma(shape, 1.0), high=2.0).mean(), expected, rtol=1e-9)


def test_entropy_with_atoms_and_a_density():
    parts = [dist.Poisson(50.0), dist.Normal(3.0, 1.0)]
    law = dist.Mixture(dist.Categorical(probs=[0.5, 0.5]), parts)
    expected = np.log(2) + (stats.poisson(50).entropy() + stats.norm.entropy()) / 2
    assert_allclose(law.entropy(), expected, rtol=1e-10)


def test_the_lowest_atom_of_a_transformed_law_counts():
    counts = dist.Binomial(6, probs=0.5)
    law = Truncated(dist.TransformedDistribution(counts, bij.Scale(0.7)), low=0.7)
    assert_allclose([law.mean(), law.quantile(0.01)], [0.7 * 3 * 64 / 63, 0.7], rtol=1e-12)
    assert_allclose(law.entropy(), Truncated(counts, low=1).entropy(), rtol=1e-12)


def test_a_law_that_spans_few_floats_has_a_variance_of_their_size():
    law = Truncated(dist.Exponential(1.0), low=1e18)
    assert 0 <= law.variance() <= np.spacing(1e18) ** 2


def test_what_floats_cannot_reach_is_refused():
    with pytest.raises(ArithmeticError, match="too heavy"):
        Truncated(dist.LogNormal(0.0, 15.0), low=1.0).variance()
    with pytest.raises(ArithmeticError, match="closer to an end"):
        Truncated(dist.Gamma(1e-3, 1.0), high=1.0).entropy()
