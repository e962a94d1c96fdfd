"""The generalized normal, or exponential power, law."""

from math import inf, isqrt
from typing import Self

import numpy as np
import scipy.special

from probgraph import ops, special
from probgraph.distributions.listing import LOCATION, SCALE, Listing, Range
from probgraph.distributions.univariate.gamma import Gamma
from probgraph.distributions.univariate.guesses import mean_and_deviation, refined, typical
from probgraph.distributions.univariate.location_scale import LocationScale
from probgraph.distributions.univariate.sampling import log_gamma_draw
from probgraph.graph import Array, Tensor, Value
from probgraph.ops import RandomSource, RuntimeShape
from probgraph.parameters import Field, Traits, parameter, positive, real
from probgraph.special.incomplete import log_gamma_tail
from probgraph.special.logarithms import LOG_2

# Below this |z|^power, two terms of the series about the centre give the cdf to rounding.
_CENTRE = 1e-8
# Those among which a guess chooses: from a sharp peak to nearly a uniform law.
_POWERS = np.geomspace(0.2, 20, 15)
_LARGEST_EXPONENT = 700  # Beyond this, exp overflows.
_MOST_ROWS_TRIED = 64  # On each side of the median; each costs a pass over the data.


class GeneralizedNormal(LocationScale):
    """The density exp(-|z|^power) / (2 scale Gamma(1 + 1 / power)), for z = (x - loc) / scale.

    The law is Laplace's for a power of one, and Normal(loc, scale / sqrt(2)) for a power of two.
    """

    loc: Field = parameter(real)
    scale: Field = parameter(positive)
    power: Field = parameter(positive)
    _is_symmetric = True
    traits = Traits(limits={("power", inf): "Uniform"}, irregular_below={"power": 0.5})
    _listing = Listing(
        {"loc": LOCATION, "scale": SCALE, "power": Range(0.5, 2.6, 10, wide=(0.6, 8))},
        to_scipy=lambda stats, loc, scale, power: stats.gennorm(power, loc, scale),
        from_scipy={"gennorm": lambda beta: GeneralizedNormal(0.0, 1.0, beta)},
    )

    @property
    def _kink(self) -> Value | None:
        is_smooth = not isinstance(self.power, Tensor) and np.all(self.power >= 2)
        return None if is_smooth else self.loc

    def _log_peak(self) -> Value:
        return -LOG_2 - ops.lgamma(1 + 1 / self.power)

    def _standard_log_prob(self, z: Value) -> Value:
        return self._log_peak() - ops.pow(ops.abs(z), self.power)

    def _standard_log_cdf(self, z: Value) -> Value:
        # Not abs, which the fitter would round as a kink.
        distance = ops.where(z < 0, -z, z)
        decay, log_decay = ops.pow(distance, self.power), self.power * ops.log(distance)
        outward = log_gamma_tail(1 / self.power, decay, log_decay, upper=True) - LOG_2
        tails = ops.where(z < 0, outward, special.log1mexp(outward))
        # That form depends on log |z|, which has no derivatives at zero.
        series = 1 - decay / (1 + self.power)
        inner = ops.exp(self._log_peak()) * z * series
        centre = ops.log(0.5 + inner)
        return ops.where(decay < _CENTRE, centre, tails)

    def _standard_log_hazard(self, z: Value) -> Value:
        of_decay = Gamma(1 / self.power, 1.0)._log_hazard(ops.pow(z, self.power))
        far = of_decay + ops.log(self.power) + ops.xlogy(self.power - 1, z)
        return ops.where(z > 1, far, self._standard_log_prob(z) - self._standard_log_cdf(-z))

    def _standard_quantile_guess(self, p: Array, *, upper: bool) -> Value:
        shape, beyond = 1 / np.asarray(self.power), 2 * np.minimum(p, 1 - p)
        decay = scipy.special.gammainccinv(shape, beyond)
        flat = (1 - beyond) * scipy.special.gamma(1 + shape)
        z: Array = np.sign(p - 0.5) * np.where(decay < _CENTRE, flat, decay**shape)
        return -z if upper else z

    def _standard_sample(self, shape: RuntimeShape, source: RandomSource) -> Value:
        distance = ops.exp(log_gamma_draw(1 / self.power, shape, source) / self.power)
        return ops.where(source.uniform(shape) < 0.5, -distance, distance)

    def _standard_variance(self) -> Value:
        return ops.exp(ops.lgamma(1 + 3 / self.power) - ops.lgamma(1 + 1 / self.power)) / 3

    def _standard_entropy(self) -> Value:
        return 1 / self.power - self._log_peak()

    @classmethod
    def initial_guess(cls, data: Array, **known: Value) -> Self:
        """Maximize over power and loc in turn. Below a power of one, each row is a maximum."""
        x, (mean, deviation) = np.sort(data, axis=None), mean_and_deviation(data)
        if x[0] == x[-1]:
            return cls(x[0], deviation, 2.0)
        powers = np.array([typical(known["power"])]) if "power" in known else _POWERS
        given = typical(known["scale"]) / deviation if "scale" in known else None
        loc = typical(known.get("loc", np.median(x)))
        power, scale = _power_and_scale(np.abs(x - loc) / deviation, powers, given)
        if "loc" not in known:
            # The rank of the best row is within some sqrt(n) / 2 of the middle.
            middle, reach = x.size // 2, min(2 * isqrt(x.size), _MOST_ROWS_TRIED)
            rows = x[max(middle - reach, 0) : middle + reach + 1]
            locs = rows if power <= 1 else np.array([loc, mean, x[0] / 2 + x[-1] / 2])
            distances = np.abs(x - locs[:, None]) / deviation
            best = np.argmin(np.sum(distances**power, axis=1))
            loc, (power, scale) = locs[best], _power_and_scale(distances[best], powers, given)
        return cls(loc, deviation * scale, power)


def _power_and_scale(distances: Array, powers: Array, scale: float | None) -> tuple[float, float]:
    """The likeliest pair, with the rise to the pole at a power of zero left out."""
    farthest = distances.max()
    for is_coarse in True, False, False:
        means = np.mean((distances / farthest) ** powers[:, None], axis=1)
        log_scales = np.log(powers * means) / powers
        if scale is not None:
            log_scales = np.full_like(powers, np.log(scale / farthest))
        decays = means * np.exp(np.minimum(-powers * log_scales, _LARGEST_EXPONENT))
        scores = -log_scales - scipy.special.gammaln(1 + 1 / powers) - decays
        first = np.argmax(np.diff(scores, prepend=inf) > 0) if is_coarse else 0
        best = first + np.argmax(scores[first:])
        power, powers = powers[best], refined(powers, np.array(best))
    return power, farthest * np.exp(log_scales[best])
