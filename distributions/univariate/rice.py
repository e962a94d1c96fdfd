"""Rice's law: the length of a fixed vector plus normal noise in the plane."""

from math import sqrt
from typing import Self

import numpy as np

from probgraph import ops, special
from probgraph.distributions.listing import SCALE, Listing, Range
from probgraph.distributions.numerical import modes
from probgraph.distributions.numerical.tails import TailsByQuadrature
from probgraph.distributions.univariate.guesses import mean_and_deviation, positive_part
from probgraph.graph import Array, Value
from probgraph.graph.floats import LARGEST
from probgraph.ops import RandomSource, RuntimeShape
from probgraph.parameters import Field, Traits, nonnegative, parameter, positive
from probgraph.special.bessel import log_i0e
from probgraph.special.normal import normal_quantile

# The largest share of the power that a start gives to noise. With all of it the amplitude would
# be zero, where the likelihood is level.
_MOST_NOISE = 0.8


class Rice(TailsByQuadrature):
    """The law of the length of (amplitude + scale U, scale V), for standard normal U and V.

    Its density is x exp(-(x^2 + amplitude^2) / (2 scale^2)) I0(x amplitude / scale^2) / scale^2.
    """

    amplitude: Field = parameter(positive)
    scale: Field = parameter(positive)
    support = nonnegative
    traits = Traits(limits={("amplitude", 0.0): "Rayleigh"})
    _listing = Listing(
        {"amplitude": Range(0.1, 3.1, 10, wide=(1, 1000), power=1), "scale": SCALE},
        to_scipy=lambda stats, amplitude, scale: stats.rice(amplitude / scale, scale=scale),
        from_scipy={"rice": lambda b: Rice(b, 1.0)},
    )

    @property
    def _pivot(self) -> Value:
        return ops.hypot(self.amplitude, self.scale)

    def _log_bessel(self, x: Value) -> Value:
        return log_i0e(x / self.scale, self.amplitude / self.scale)

    def _log_prob(self, x: Value) -> Value:
        z = (x - self.amplitude) / self.scale
        return ops.log(x) - 2 * ops.log(self.scale) + self._log_bessel(x) - 0.5 * ops.square(z)

    def _log_density_ratio(self, x: Value, step: Value) -> Value:
        z, stride = (x - self.amplitude) / self.scale, step / self.scale
        slow = self._log_bessel(x + step) - self._log_bessel(x) + ops.log1p(step / x)
        fall = (stride / 2 + z) * stride
        return slow - fall

    def _quantile_guess(self, p: Array, *, upper: bool) -> Value:
        # The larger of a normal quantile about the amplitude and Rayleigh's, which are bounds.
        normal = normal_quantile(p, upper=upper) * self.scale + self.amplitude
        guess: Value = ops.maximum(
            normal, self.scale * np.sqrt(-2 * (np.log(p) if upper else np.log1p(-p)))
        )
        return guess

    def _sample(self, shape: RuntimeShape, source: RandomSource) -> Value:
        along, across = self.scale * source.normal(shape), self.scale * source.normal(shape)
        return ops.hypot(self.amplitude + along, across)

    def _mean(self) -> Value:
        return self._body_moments()[0]

    def _variance(self) -> Value:
        # Not the mean square less the squared mean, which cancel for a large amplitude.
        return self._body_moments()[1]

    def _mode(self) -> Value:
        return modes.smooth_peak(self, _slope)

    @classmethod
    def initial_guess(cls, data: Array, **known: Value) -> Self:
        """Match the mean and the variance of the square, which is a noncentral chi-square."""
        data = positive_part(data)
        size = float(data.max())
        power, deviation = mean_and_deviation(np.square(data / size))
        ratio = min(deviation / power, 1.0) ** 2
        noise = min(ratio / (1 + sqrt(1 - ratio)), _MOST_NOISE)
        return cls(size * sqrt(power * (1 - noise)), size * sqrt(power * noise / 2))


def _slope(law: Rice, x: Array) -> Value:
    """A positive multiple of the slope of the log density."""
    product = np.asarray(x / law.scale) * np.asarray(law.amplitude / law.scale)
    product = np.minimum(product, LARGEST)
    ratio = special.i1e(product) / special.i0e(product)
    slope: Value = law.scale * (law.scale / x) - x + law.amplitude * ratio
    return slope
