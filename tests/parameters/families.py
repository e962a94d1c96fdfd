"""Families written as a user would write them, with as little as the base class asks for."""

import numpy as np

from probgraph import distributions as dist
from probgraph import ops
from probgraph.distributions import parameter, positive, real, unit_interval
from probgraph.graph import Value
from probgraph.parameters import alternative


class DensityOnly(dist.Distribution):
    """Rayleigh's law, given by its density alone."""

    scale: Value = parameter(positive)
    support = positive

    def _log_prob(self, x):
        return np.log(x) - 2 * np.log(self.scale) - 0.5 * (x / self.scale) ** 2


class Rayleigh(DensityOnly):
    """The same with a cdf."""

    def _log_cdf(self, x):
        return np.log(-np.expm1(-0.5 * (x / self.scale) ** 2))


class Bell(dist.Distribution):
    """The logistic law, given by its density and its cdf."""

    loc: Value = parameter(real)
    scale: Value = parameter(positive, default=1.0)
    support = real

    def _log_prob(self, x):
        z = (x - self.loc) / self.scale
        return ops.log_sigmoid(z) + ops.log_sigmoid(-z) - ops.log(self.scale)

    def _log_cdf(self, x):
        return ops.log_sigmoid((x - self.loc) / self.scale)


class Flat(dist.Distribution):
    """A uniform law: its support and one range depend on parameters, and its density ignores x."""

    low: Value = parameter(real)
    high: Value = parameter(real)

    @property
    def support(self):
        return dist.Interval(self.low, self.high)

    def _relations(self):
        return {"high": dist.greater_than(self.low, "low")}

    def _log_prob(self, x):
        return -ops.log(self.high - self.low)

    def _log_cdf(self, x):
        return ops.log((x - self.low) / (self.high - self.low))


class Failures(dist.Distribution):
    """A geometric law in two forms, given by its mass and its survival function."""

    probs: Value = parameter(unit_interval, default=None, kw_only=True)
    logits: Value = alternative(real, to="probs", default=None, kw_only=True)
    support = dist.nonnegative_integers

    @property
    def _success(self):
        return self.probs if self.logits is None else ops.sigmoid(self.logits)

    def _log_prob(self, x):
        return ops.log(self._success) + x * ops.log1p(-self._success)

    def _log_survival_function(self, x):
        return (x + 1) * ops.log1p(-self._success)
