"""The native law that each of SciPy's families is, where there is one, and its traits."""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from typing import Any, TypeAlias

import numpy as np

from probgraph import bijectors, ops
from probgraph.distributions import univariate as native
from probgraph.distributions.compound.truncated import Truncated
from probgraph.distributions.distribution import Distribution
from probgraph.distributions.transformed import TransformedDistribution
from probgraph.graph import Value, as_value
from probgraph.parameters import Interval, Traits

# A law with loc=0 and scale=1, as a function of SciPy's shapes.
Twin: TypeAlias = Callable[..., Distribution]
# A triangle's search starts with its peak at least this share of the width from each end.
_INSIDE = 1e-3


def _mirrored(law: Distribution) -> Distribution:
    return TransformedDistribution(law, bijectors.Scale(-1.0))


def _logarithm(law: Distribution) -> Distribution:
    return TransformedDistribution(law, bijectors.Log())


def _root(law: Distribution) -> Distribution:
    return TransformedDistribution(law, bijectors.Power(0.5))


def _log_uniform(a: Value, b: Value) -> Distribution:
    return TransformedDistribution(native.Uniform(ops.log(a), ops.log(b)), bijectors.Exp())


def _symmetric_beta(concentration: Value) -> Distribution:
    """The law on -1 to 1 whose density is a power of 1 - x^2."""
    stretch = bijectors.Chain([bijectors.Shift(-1.0), bijectors.Scale(2.0)])
    return TransformedDistribution(native.Beta(concentration, concentration), stretch)


class _Triangle(native.Triangular):
    """SciPy's `triang` by its three corners, in which a search can reach a right triangle."""

    @classmethod
    def at(cls, c: Value, loc: Value, scale: Value) -> "_Triangle":
        return cls(loc, loc + scale, loc + scale * ops.clip_by_value(c, _INSIDE, 1 - _INSIDE))

    @property
    def c(self) -> Value:
        return ops.subtract(self.peak, self.low) / self.scale

    @property
    def loc(self) -> Value:
        return as_value(self.low)

    @property
    def scale(self) -> Value:
        return ops.subtract(self.high, self.low)


# By SciPy's name, a family's `_search_form` as a function of SciPy's parameters.
SEARCH_FORMS: Mapping[str | None, Callable[..., Distribution]] = {"triang": _Triangle.at}
# The families that no listing names, because they are special cases or transforms of native ones.
_DERIVED: Mapping[str, Twin] = {
    "arcsine": lambda: native.Beta(0.5, 0.5),
    "chi": lambda df: _root(native.Chi2(df)),
    "erlang": lambda a: native.Gamma(a, 1.0),
    "f": lambda dfn, dfd: native.GeneralizedBetaPrime(1.0, dfn / 2, dfd / 2, dfd / dfn),
    "geom": lambda p: TransformedDistribution(native.Geometric(probs=p), bijectors.Shift(1.0)),
    "gibrat": lambda: native.LogNormal(0.0, 1.0),
    "halfcauchy": lambda: Truncated(native.Cauchy(0.0, 1.0), low=0.0),
    "halflogistic": lambda: Truncated(native.Logistic(0.0, 1.0), low=0.0),
    "kappa3": lambda a: native.Dagum(a, 1 / a, a ** (1 / a)),
    "levy": lambda: native.InverseGamma(0.5, 0.5),
    "levy_l": lambda: _mirrored(native.InverseGamma(0.5, 0.5)),
    "loggamma": lambda c: _logarithm(native.Gamma(c, 1.0)),
    "loglaplace": lambda c: TransformedDistribution(native.Laplace(0.0, 1 / c), bijectors.Exp()),
    "loguniform": _log_uniform,
    "maxwell": lambda: _root(native.Chi2(3.0)),
    "mielke": lambda k, s: native.Dagum(s, k / s, 1.0),
    "moyal": lambda: _mirrored(_logarithm(native.Chi2(1.0))),
    "planck": lambda rate: native.Geometric(probs=-ops.expm1(-rate)),
    "powerlaw": lambda a: native.Beta(a, 1.0),
    "rdist": lambda c: _symmetric_beta(c / 2),
    "reciprocal": _log_uniform,
    "semicircular": lambda: _symmetric_beta(1.5),
    "truncexpon": lambda b: Truncated(native.Exponential(1.0), high=b),
    "truncnorm": lambda a, b: Truncated(native.Normal(0.0, 1.0), a, b),
    "truncweibull_min": lambda c, a, b: Truncated(native.Weibull(c, 1.0), a, b),
    "wald": lambda: native.InverseGaussian(1.0, 1.0),
    "weibull_max": lambda c: _mirrored(native.Weibull(c, 1.0)),
    # The classes of the newer interface.
    "Binomial": lambda n, p: native.Binomial(n, probs=p),
    "Logistic": lambda: native.Logistic(0.0, 1.0),
    "Normal": native.Normal,
    "StandardNormal": lambda: native.Normal(0.0, 1.0),
    "Uniform": native.Uniform,
}
# How a twin's parameter may follow from one shape. Each is its own inverse.
_RELATIONS: list[Callable[[Any], Any]] = [np.positive, np.negative, np.reciprocal]


@cache
def twins() -> dict[str, Twin]:
    """Each twin, by the name that its family has in `scipy.stats`."""
    listings = (family._listing.from_scipy for family in native._FAMILIES.values())
    return {**_DERIVED, **{name: twin for each in listings for name, twin in each.items()}}


def translated_traits(twin: Twin, ranges: Mapping[str, Interval]) -> Traits:
    """What a twin declares about those of its parameters that stand for one of SciPy's shapes."""
    limits: dict[tuple[str, float], str] = {}
    thresholds: dict[str, Any] = {}
    for traits, field, name, relation in _counterparts(twin, ranges):
        for (own, end), law in traits.limits.items():
            limits |= {(name, float(relation(float(end))) + 0.0): law} if own == field else {}
        for kind in ("irregular", "unbounded"):
            for sign, _, limit in traits._thresholds(field, unbounded=kind == "unbounded"):
                side = "above" if (sign > 0) == (relation is np.positive) else "below"
                thresholds.setdefault(f"{kind}_{side}", {})[name] = float(relation(float(limit)))
    return Traits(limits=limits, **thresholds)


@np.errstate(all="ignore")
def _counterparts(
    twin: Twin, ranges: Mapping[str, Interval]
) -> list[tuple[Traits, str, str, Callable[[Any], Any]]]:
    """A twin's fields that equal a shape, its negative or its reciprocal, at unrelated values."""
    values = {
        name: 7.0 if allowed.integer else float(np.asarray(allowed.constrain(math.e / (3 + index))))
        for index, (name, allowed) in enumerate(ranges.items())
    }
    with suppress(ValueError):  # Those values may not suit each other.
        return [
            (part.traits, field, name, relation)
            for _, part in twin(*values.values())._parts()
            for field, own in part.parameters.items()
            for name, value in values.items()
            for relation in _RELATIONS
            if np.array_equal(np.asarray(own), relation(value))
        ]
    return []
