"""Families that a rising function of the data makes standard normal."""

from math import inf

from probgraph import special
from probgraph.distributions.distribution import Distribution
from probgraph.graph import Value
from probgraph.ops import RandomSource, RuntimeShape
from probgraph.parameters import Traits
from probgraph.special.normal import log_normal_density, log_normal_hazard

# From this tailweight up, Johnson's four parameters can only move together, along a curved valley.
NEARLY_NORMAL = 2.5
LARGEST_ANGLE = 20  # Beyond this size of skewness / tailweight, his laws are lognormal to rounding.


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


def centred_traits(tilt: str) -> Traits:
    """The limits of either of Johnson's laws, in the parameters that a fit searches.

    Those are a `tilt` that skews to the left above one, the tailweight, the median, and the slope
    of x in the score there. Only one of them moves towards each limit.
    """
    return Traits(
        limits={
            (tilt, 0): "shifted LogNormal",
            (tilt, inf): "mirrored, shifted LogNormal",
            ("tailweight", inf): "Normal",
        }
    )
