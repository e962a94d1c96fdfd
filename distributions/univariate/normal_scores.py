"""Families that a rising function of the data makes standard normal."""

from probgraph import special
from probgraph.distributions.distribution import Distribution
from probgraph.graph import Value
from probgraph.ops import RandomSource, RuntimeShape
from probgraph.special.normal import log_normal_density, log_normal_hazard


class NormalScores(Distribution):
    """The cdf Phi(w(x)). A family gives the score w, the logarithm of its slope and its inverse."""

    def _score(self, x: Value) -> Value:
        raise NotImplementedError

    def _log_slope(self, x: Value) -> Value:
        raise NotImplementedError

    def _point_at(self, score: Value) -> Value:
        raise NotImplementedError

    def _log_prob(self, x: Value) -> Value:
        return log_normal_density(self._score(x)) + self._log_slope(x)

    def _log_cdf(self, x: Value) -> Value:
        return special.log_ndtr(self._score(x))

    def _log_survival_function(self, x: Value) -> Value:
        return special.log_ndtr(-self._score(x))

    def _log_hazard(self, x: Value) -> Value:
        return log_normal_hazard(self._score(x)) + self._log_slope(x)

    def _quantile(self, p: Value) -> Value:
        return self._point_at(special.ndtri(p))

    def _inverse_survival_function(self, p: Value) -> Value:
        return self._point_at(-special.ndtri(p))

    def _sample(self, shape: RuntimeShape, source: RandomSource) -> Value:
        return self._point_at(source.normal(shape))
