"""The normal law."""

from typing import Self

from probgraph import special
from probgraph.distributions import weighted
from probgraph.distributions.listing import LOCATION, SCALE, Listing
from probgraph.distributions.univariate.guesses import mean_and_deviation
from probgraph.distributions.univariate.location_scale import LocationScale
from probgraph.graph import Array, Value
from probgraph.ops import RandomSource, RuntimeShape
from probgraph.parameters import Field, Traits, parameter, positive, real
from probgraph.special.kernels.remainders import HALF_LOG_2PI
from probgraph.special.normal import log_normal_density, log_normal_hazard


class Normal(LocationScale):
    """The density exp(-z^2 / 2) / (scale sqrt(2 pi)), for z = (x - loc) / scale.

    Examples:
        >>> print(dist.Normal(loc=10.0, scale=2.0).cdf(13.0).round(4))
        0.9332
        >>> fitted = pg.fit(dist.Normal, [4.1, 5.2, 6.3, 4.8, 5.6]).distribution
        >>> print(f"{fitted.loc:.2f} {fitted.scale:.2f}")
        5.20 0.74
    """

    loc: Field = parameter(real)
    scale: Field = parameter(positive)
    _is_symmetric = True
    traits = Traits(single_peak=True)
    _listing = Listing(
        {"loc": LOCATION, "scale": SCALE},
        to_scipy=lambda stats, loc, scale: stats.norm(loc, scale),
        from_scipy={"norm": lambda: Normal(0.0, 1.0)},
    )

    def _standard_log_prob(self, z: Value) -> Value:
        return log_normal_density(z)

    def _cdf(self, x: Value) -> Value:
        return special.ndtr(self._standardize(x))

    def _survival_function(self, x: Value) -> Value:
        return special.ndtr(-self._standardize(x))

    def _standard_log_cdf(self, z: Value) -> Value:
        return special.log_ndtr(z)

    def _standard_log_hazard(self, z: Value) -> Value:
        return log_normal_hazard(z)

    def _standard_quantile(self, p: Value) -> Value:
        return special.ndtri(p)

    def _standard_sample(self, shape: RuntimeShape, source: RandomSource) -> Value:
        return source.normal(shape)

    def _standard_variance(self) -> Value:
        return 1.0

    def _stddev(self) -> Value:
        return self.scale

    def _standard_entropy(self) -> Value:
        return HALF_LOG_2PI + 0.5

    @classmethod
    def initial_guess(cls, data: Array, **known: Value) -> Self:
        """The estimate of maximum likelihood: the mean and standard deviation."""
        return cls(*mean_and_deviation(data))

    def _reweighted(self, data: Array, weights: Array) -> Self:
        loc, deviations = weighted.centred(data, weights, self.loc)
        return self._replace(loc=loc, scale=weighted.deviation(deviations, weights, self.scale))
