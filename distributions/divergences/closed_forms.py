"""KL(p || q) for the pairs that have a formula. It gives None for laws that it cannot serve."""

import math
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias, TypeVar

import numpy as np

from probgraph import ops
from probgraph.distributions import univariate as uni
from probgraph.distributions.compound import Categorical
from probgraph.distributions.distribution import Distribution
from probgraph.distributions.divergences.terms import (
    bregman,
    expm1mx,
    log_mass_term,
    mass_term,
    shape_term,
)
from probgraph.distributions.multivariate import (
    Dirichlet,
    Multinomial,
    MultivariateNormalDiag,
    MultivariateNormalTriL,
)
from probgraph.graph import Value
from probgraph.ops import diagonals, linalg
from probgraph.parameters.values import known_equal
from probgraph.special.bessel import i0e, i1e, ive_derivative
from probgraph.special.gamma import log_rising
from probgraph.special.logarithms import log_quotient

Formula: TypeAlias = Callable[[Any, Any], "Value | None"]
_Formula = TypeVar("_Formula", bound=Formula)

_FORMULAS: dict[tuple[type, type], Formula] = {}
# A subclass may set these and still have its parent's density.
_HARMLESS = {"_roles", "_listing", "traits", "initial_guess"}


def closed_form(p: Distribution, q: Distribution) -> Value | None:
    """The divergence, if there is a formula for it."""
    pairs = ((first, second) for first in families(p) for second in families(q))
    formula = next((_FORMULAS[pair] for pair in pairs if pair in _FORMULAS), None)
    return formula(p, q) if formula else None


def families(law: Distribution) -> Iterator[type]:
    """The class of a law, and those of its ancestors of which it overrides nothing."""
    ancestors = type(law).__mro__
    for family in ancestors:
        added = {name for x in ancestors if x not in family.__mro__ for name in vars(x)}
        if any(hasattr(family, name) for name in added - _HARMLESS if not name.endswith("__")):
            return
        yield family


def between(*groups: type | tuple[type, ...]) -> Callable[[_Formula], _Formula]:
    """Register a formula for any two laws from the same family, or the same tuple of families."""

    def register(formula: _Formula) -> _Formula:
        for group in groups:
            members = group if isinstance(group, tuple) else (group,)
            _FORMULAS.update({(p, q): formula for p in members for q in members})
        return formula

    return register


# Location and scale. A map of both laws by one bijection leaves their divergence as it is.


def _normal_terms(gap: Value, p_scale: Value, q_scale: Value) -> Value:
    spread = expm1mx(2 * log_quotient(p_scale, q_scale))
    return 0.5 * (spread + ops.square(gap / q_scale))


@between(uni.Normal, uni.LogNormal, uni.LogitNormal)
def _normal(p: uni.Normal, q: uni.Normal) -> Value:
    return _normal_terms(p.loc - q.loc, p.scale, q.scale)


@between(uni.HalfNormal)
def _half_normal(p: uni.HalfNormal, q: uni.HalfNormal) -> Value:
    return _normal_terms(0.0, p.scale, q.scale)


@between(uni.Laplace)
def _laplace(p: uni.Laplace, q: uni.Laplace) -> Value:
    gap = (p.loc - q.loc) / p.scale
    # Not abs, whose slope of zero in a tie would lose the curvature there.
    shift = expm1mx(ops.where(gap < 0, gap, -gap))
    return expm1mx(log_quotient(p.scale, q.scale)) + ops.chain(p.scale / q.scale, shift)


@between(uni.Cauchy)
def _cauchy(p: uni.Cauchy, q: uni.Cauchy) -> Value:
    unit = 2 * ops.sqrt(p.scale) * ops.sqrt(q.scale)
    shift, stretch = (p.loc - q.loc) / unit, (p.scale - q.scale) / unit
    squares = ops.square(shift) + ops.square(stretch)
    return ops.where(squares < math.inf, ops.log1p(squares), 2 * ops.log(ops.hypot(shift, stretch)))


@between(uni.Uniform)
def _uniform(p: uni.Uniform, q: uni.Uniform) -> Value:
    below, above = p.low - q.low, q.high - p.high
    excess = (below + above) / (p.high - p.low)
    return ops.where((below >= 0) & (above >= 0), ops.log1p(excess), math.inf)


@between(uni.Pareto)
def _pareto(p: uni.Pareto, q: uni.Pareto) -> Value:
    unused = q.concentration * log_quotient(p.scale, q.scale)
    slopes = expm1mx(log_quotient(q.concentration, p.concentration))
    return ops.where(p.scale >= q.scale, unused + slopes, math.inf)


@between(uni.VonMises)
def _von_mises(p: uni.VonMises, q: uni.VonMises) -> Value:
    def log_i0e(x: Value, order: int) -> Value:
        first, second = (ive_derivative(0.0, x, n=n) / i0e(x) for n in (1, 2))
        derivatives: list[Value] = [ops.log(i0e(x)), first, second - ops.square(first)]
        return derivatives[order]

    a, b = p.concentration, q.concentration
    turn = 2 * b * ops.square(ops.sin((p.loc - q.loc) / 2))
    return bregman(log_i0e, a, b, b - a, a + 1) + turn * i1e(a) / i0e(a)


# Extremes. In the units of q, p's standard variable Z of minima is r Z + shift.


def _log_gamma_1p(t: Value) -> Value:
    """log Gamma(1 + r), for r = exp(t)."""
    return log_rising(2.0, ops.expm1(t))


def _extremes(shift: Value, t: Value) -> Value:
    r = ops.exp(t)
    return expm1mx(shift + _log_gamma_1p(t)) + shape_term(1.0, r, t) + mass_term(r, 1.0, -t)


@between(uni.Gumbel)
def _gumbel(p: uni.Gumbel, q: uni.Gumbel) -> Value:
    return _extremes((q.loc - p.loc) / q.scale, log_quotient(p.scale, q.scale))


@between(uni.GumbelMin)
def _gumbel_min(p: uni.GumbelMin, q: uni.GumbelMin) -> Value:
    return _extremes((p.loc - q.loc) / q.scale, log_quotient(p.scale, q.scale))


@between(uni.Weibull)
def _weibull(p: uni.Weibull, q: uni.Weibull) -> Value:
    shift = q.concentration * log_quotient(p.scale, q.scale)
    return _extremes(shift, log_quotient(q.concentration, p.concentration))


# Gamma laws, and shares of them.

_GAMMAS = (uni.Gamma, uni.Chi2, uni.Exponential)


def _shape_and_rate(law: Any) -> tuple[Value, Value]:
    if isinstance(law, uni.InverseGamma):
        return law.concentration, law.scale
    return (1.0, law.rate) if isinstance(law, uni.Exponential) else law._shape_and_rate()


@between(_GAMMAS, uni.InverseGamma)
def _gamma(p: Distribution, q: Distribution) -> Value:
    (a, p_rate), (b, q_rate) = _shape_and_rate(p), _shape_and_rate(q)
    t = log_quotient(b, a)
    return shape_term(a, b, t) + b * expm1mx(log_quotient(q_rate, p_rate) - t)


def _weibull_and_gamma(p: uni.Weibull, q: Distribution) -> Value:
    """By way of the exponential law with the mean of p, to which both may be close."""
    (a, rate), t = _shape_and_rate(q), -ops.log(p.concentration)
    log_gamma, log_a = _log_gamma_1p(t), ops.log(a)
    log_means = log_gamma + ops.log(p.scale * rate) - log_a
    onwards = shape_term(1.0, a, log_a) + a * expm1mx(log_means)
    mean_logs = log_gamma + np.euler_gamma * ops.expm1(t)
    return _extremes(-log_gamma, t) + onwards + (a - 1) * mean_logs


_FORMULAS.update({(uni.Weibull, family): _weibull_and_gamma for family in _GAMMAS})


def _shares_of_gammas(a: Value, b: Value) -> Value:
    """The divergence of Dirichlet laws with these concentrations."""
    a_sum, b_sum, gap = (ops.reduce_sum(x, axis=-1) for x in (a, b, b - a))
    each = log_quotient(b, a)
    # The sums are rounded, so a small difference is taken before them.
    total = ops.where(ops.abs(gap) < a_sum / 2, ops.log1p(gap / a_sum), log_quotient(b_sum, a_sum))
    means = b * expm1mx(ops.expand_dims(total, -1) - each)
    return ops.reduce_sum(means + shape_term(a, b, each), -1) - shape_term(a_sum, b_sum, total)


@between(Dirichlet)
def _dirichlet(p: Dirichlet, q: Dirichlet) -> Value:
    return _shares_of_gammas(p.concentration, q.concentration)


@between(uni.Beta)
def _beta(p: uni.Beta, q: uni.Beta) -> Value:
    def concentrations(law: uni.Beta) -> Value:
        ones, zeros = (ops.expand_dims(x, -1) for x in (law.concentration1, law.concentration0))
        pair: Value = ops.where(np.array([True, False]), ones, zeros)
        return pair

    return _shares_of_gammas(concentrations(p), concentrations(q))


# Counts.


@between(uni.Poisson)
def _poisson(p: uni.Poisson, q: uni.Poisson) -> Value:
    (a, log_a), (b, log_b) = p._rate_and_log(), q._rate_and_log()
    is_logged = p.rate is None or q.rate is None
    return mass_term(a, b, log_b - log_a if is_logged else log_quotient(b, a))


@between(uni.Bernoulli)
def _trial(p: Any, q: Any) -> Value:
    a, b = p._chance, q._chance
    return mass_term(a.p, b.p, b.log_p - a.log_p) + mass_term(a.q, b.q, b.log_q - a.log_q)


@between(uni.Binomial)
def _binomial(p: uni.Binomial, q: uni.Binomial) -> Value | None:
    is_alike = known_equal(p.total_count, q.total_count)
    return ops.chain(p.total_count, _trial(p, q)) if is_alike else None


@between(uni.Geometric)
def _geometric(p: uni.Geometric, q: uni.Geometric) -> Value:
    return _trial(p, q) / p._chance.p


def _one_draw(p: Categorical, q: Categorical) -> Value:
    return ops.reduce_sum(log_mass_term(p._log_shares(), q._log_shares()), axis=-1)


@between(Categorical)
def _categorical(p: Categorical, q: Categorical) -> Value | None:
    return _one_draw(p, q) if known_equal(p._count, q._count) else None


@between(Multinomial)
def _multinomial(p: Multinomial, q: Multinomial) -> Value:
    draws = (Categorical._unchecked(probs=law.probs, logits=law.logits) for law in (p, q))
    alike = ops.chain(p.total_count, _one_draw(*draws))
    return ops.where(ops.equal(p.total_count, q.total_count), alike, math.inf)


# Normal vectors.


@between((MultivariateNormalDiag, MultivariateNormalTriL))
def _multivariate_normal(p: Any, q: Any) -> Value:
    """With the factors P and Q: the terms of single normals, and Q^-1 P below its diagonal."""
    shift = q._standardized(p._mean() - q._mean())
    squares = expm1mx(2 * log_quotient(p._diagonal(), q._diagonal())) + ops.square(shift)
    if any(getattr(law, "scale_tril", None) is not None for law in (p, q)):
        first, second = _factor(p), _factor(q)
        change = linalg.triangular_solve(second, first - second)
        below = change - diagonals.band_part(change, 0, 0)
        squares = squares + ops.reduce_sum(ops.square(below), axis=-1)
    total: Value = ops.reduce_sum(squares, axis=-1)
    return 0.5 * total


def _factor(law: Any) -> Value:
    is_diagonal = getattr(law, "scale_tril", None) is None
    factor: Value = diagonals.diag(law._stddev()) if is_diagonal else law._triangle()
    return factor
