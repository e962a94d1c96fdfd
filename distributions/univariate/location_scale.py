"""Families that shift and stretch a standard law, on the data's own axis or on its logarithm."""

from typing import ClassVar

from probgraph import ops, special
from probgraph.distributions.distribution import Distribution
from probgraph.graph import Array, Value
from probgraph.ops import RandomSource, RuntimeShape
from probgraph.parameters import Field, positive, real


class _Located:
    """The two fields, which each family declares in its own order among its shapes."""

    loc: Field
    scale: Field


class LocationScale(_Located, Distribution):
    """The law of loc + scale Z. A family gives the formulas of Z, which may use its shapes.

    The density and one tail are needed. A formula that returns None is found numerically. For a
    symmetric law, the lower tail and its inverse also serve for the upper.
    """

    support = real
    _is_symmetric: ClassVar[bool] = False

    def _standard_log_prob(self, z: Value) -> Value:
        raise self._missing("a density", "_standard_log_prob")

    def _standard_log_cdf(self, z: Value) -> Value:
        return special.log1mexp(self._standard_log_survival_function(z))

    def _standard_log_survival_function(self, z: Value) -> Value:
        if self._is_symmetric:
            return self._standard_log_cdf(-z)
        return special.log1mexp(self._standard_log_cdf(z))

    def _standard_log_hazard(self, z: Value) -> Value | None:
        return None

    def _standard_quantile(self, p: Value) -> Value | None:
        return None

    def _standard_inverse_survival_function(self, p: Value) -> Value | None:
        z = self._standard_quantile(p) if self._is_symmetric else None
        return None if z is None else -z

    def _standard_quantile_guess(self, p: Array, *, upper: bool) -> Value | None:
        return self._standard_quantile(1 - p) if upper else None

    def _standard_sample(self, shape: RuntimeShape, source: RandomSource) -> Value | None:
        return None

    def _standard_mean(self) -> Value | None:
        return 0.0 if self._is_symmetric else None

    def _standard_variance(self) -> Value | None:
        return None

    def _standard_mode(self) -> Value | None:
        return 0.0 if self._is_symmetric else None

    def _standard_entropy(self) -> Value | None:
        return None

    def _standardize(self, x: Value) -> Value:
        return (x - self.loc) / self.scale

    def _located(self, z: Value) -> Value:
        return self.loc + self.scale * z

    def _defines(self, formula: str) -> bool:
        def overrides(name: str) -> bool:
            return getattr(type(self), name, None) is not getattr(LocationScale, name, None)

        if formula == "_inverse_survival_function" and self._is_symmetric:
            return overrides(formula) or overrides("_standard_quantile")
        is_centre = self._is_symmetric and formula in ("_mean", "_mode")
        return is_centre or overrides(formula) or overrides(f"_standard{formula}")

    def _log_prob(self, x: Value) -> Value:
        return self._standard_log_prob(self._standardize(x)) - ops.log(self.scale)

    def _log_cdf(self, x: Value) -> Value:
        return self._standard_log_cdf(self._standardize(x))

    def _log_survival_function(self, x: Value) -> Value:
        return self._standard_log_survival_function(self._standardize(x))

    def _log_hazard(self, x: Value) -> Value:
        hazard = self._standard_log_hazard(self._standardize(x))
        return super()._log_hazard(x) if hazard is None else hazard - ops.log(self.scale)

    def _quantile(self, p: Value) -> Value:
        z = self._standard_quantile(p)
        return super()._quantile(p) if z is None else self._located(z)

    def _inverse_survival_function(self, p: Value) -> Value:
        z = self._standard_inverse_survival_function(p)
        return super()._inverse_survival_function(p) if z is None else self._located(z)

    def _quantile_guess(self, p: Array, *, upper: bool) -> Value | None:
        z = self._standard_quantile_guess(p, upper=upper)
        return None if z is None else self._located(z)

    def _sample(self, shape: RuntimeShape, source: RandomSource) -> Value:
        z = self._standard_sample(shape, source)
        return super()._sample(shape, source) if z is None else self._located(z)

    def _mean(self) -> Value:
        z = self._standard_mean()
        return super()._mean() if z is None else self._located(z)

    def _variance(self) -> Value:
        variance = self._standard_variance()
        return super()._variance() if variance is None else ops.square(self.scale) * variance

    def _mode(self) -> Value:
        z = self._standard_mode()
        return super()._mode() if z is None else self._located(z)

    def _entropy(self) -> Value:
        entropy = self._standard_entropy()
        return super()._entropy() if entropy is None else entropy + ops.log(self.scale)


class LogLocationScale(_Located, Distribution):
    """The law of exp(loc + scale Z), where Z has the standard law of the family `_standard`.

    A family with other parameters, such as a power and a scale, overrides the three methods that
    relate X to Z. Each gives its own mean, variance and mode.
    """

    support = positive

    @property
    def _standard(self) -> LocationScale:
        """A law whose standard formulas are those of Z; its own loc and scale are not used."""
        raise self._missing("a standard law", "_standard")

    def _standardize(self, x: Value) -> Value:
        return (ops.log(x) - self.loc) / self.scale

    def _located(self, z: Value) -> Value:
        return ops.exp(self.loc + self.scale * z)

    def _log_stretch(self) -> Value:
        """The logarithm of the slope of log X in Z."""
        return ops.log(self.scale)

    def _defines(self, formula: str) -> bool:
        if formula in ("_quantile", "_inverse_survival_function"):
            is_own = getattr(type(self), formula) is not getattr(LogLocationScale, formula)
            return is_own or self._standard._defines(formula)
        return super()._defines(formula)

    def _log_prob(self, x: Value) -> Value:
        density = self._standard._standard_log_prob(self._standardize(x))
        return density - self._log_stretch() - ops.log(x)

    def _log_cdf(self, x: Value) -> Value:
        return self._standard._standard_log_cdf(self._standardize(x))

    def _log_survival_function(self, x: Value) -> Value:
        return self._standard._standard_log_survival_function(self._standardize(x))

    def _log_hazard(self, x: Value) -> Value:
        hazard = self._standard._standard_log_hazard(self._standardize(x))
        if hazard is None:
            return super()._log_hazard(x)
        return hazard - self._log_stretch() - ops.log(x)

    def _quantile(self, p: Value) -> Value:
        z = self._standard._standard_quantile(p)
        return super()._quantile(p) if z is None else self._located(z)

    def _inverse_survival_function(self, p: Value) -> Value:
        z = self._standard._standard_inverse_survival_function(p)
        return super()._inverse_survival_function(p) if z is None else self._located(z)

    def _quantile_guess(self, p: Array, *, upper: bool) -> Value | None:
        z = self._standard._standard_quantile_guess(p, upper=upper)
        return None if z is None else self._located(z)

    def _sample(self, shape: RuntimeShape, source: RandomSource) -> Value:
        z = self._standard._standard_sample(shape, source)
        return super()._sample(shape, source) if z is None else self._located(z)

    def _entropy(self) -> Value:
        entropy, mean = self._standard._standard_entropy(), self._standard._standard_mean()
        if entropy is None or mean is None:
            return super()._entropy()
        # The mean of log X, from the z at which it is zero.
        log_stretch = self._log_stretch()
        return entropy + log_stretch + ops.exp(log_stretch) * (mean - self._standardize(1.0))
