"""Von Mises' law of an angle."""

from math import log, nan, pi
from typing import Self

import numpy as np

from probgraph import ops, special
from probgraph.distributions.listing import Listing, Range
from probgraph.distributions.numerical import quantiles
from probgraph.distributions.numerical.tails import TailsByQuadrature
from probgraph.distributions.univariate.guesses import typical
from probgraph.graph import Array, Value
from probgraph.ops import RandomSource, RuntimeShape
from probgraph.parameters import Field, Interval, Traits, parameter, positive, real
from probgraph.special.bessel import log_i0e
from probgraph.special.normal import normal_quantile

# A start's mean resultant length keeps this far from 0 and from 1, to have a valid concentration.
_LEAST_LENGTH, _LEAST_GAP = 1e-6, 1e-24
# From here on NumPy draws from a normal law, whose cdf is off by less than 1 / concentration.
_NORMAL_FROM = 1e6


class VonMises(TailsByQuadrature):
    """The density exp(concentration cos(x - loc)) / (2 pi I0(concentration)), for x in radians.

    The density is periodic, so angles may be given in any turn. The tails, quantiles, draws and
    moments are those of the one turn from loc - pi to loc + pi.
    """

    loc: Field = parameter(real)
    concentration: Field = parameter(positive)
    support = real
    traits = Traits(limits={("concentration", 0.0): "uniform on the circle"})
    _listing = Listing(
        {"loc": Range(-3, 0.7, 3), "concentration": Range(0.1, 2.5, 40, wide=(0.3, 1e4))},
        to_scipy=lambda stats, loc, concentration: stats.vonmises(concentration, loc),
        from_scipy={"vonmises": lambda kappa: VonMises(0.0, kappa)},
        is_candidate=False,  # The data do not show whether they are angles.
    )

    @property
    def _range(self) -> Interval:
        return Interval(self.loc - pi, self.loc + pi)

    @property
    def _pivot(self) -> Value:
        return self.loc

    def _room(self, x: Value, upper: Value) -> Value:
        return ops.where(upper, pi, -pi) - (x - self.loc)

    def _log_prob(self, x: Value) -> Value:
        # Not from x - loc, whose rounding would move the angles about if loc is many turns away.
        half, middle = x / 2, self.loc / 2
        sine = ops.sin(half) * ops.cos(middle) - ops.cos(half) * ops.sin(middle)
        fall = 2 * ops.square(sine) * self.concentration
        return -fall - (log_i0e(self.concentration, 1.0) + log(2 * pi))

    def _log_density_ratio(self, x: Value, step: Value) -> Value:
        half = step / 2
        return -2 * ops.sin(x - self.loc + half) * (self.concentration * ops.sin(half))

    def _quantile_guess(self, p: Array, *, upper: bool) -> Value:
        # 2 sqrt(concentration) sin((x - loc) / 2) is close to normal.
        root = 2 * ops.sqrt(self.concentration)
        kept = special.ndtr(-root)
        level = (1 - 2 * kept) * p + kept
        z = normal_quantile(level, upper=upper)
        return self.loc + 2 * ops.asin(z / root)

    def _sample(self, shape: RuntimeShape, source: RandomSource) -> Value:
        angles = source.draw(_centred_angles, shape, self.concentration)
        return self.loc + quantiles.keeping_cdf(self._replace(check=False, loc=0.0), angles)

    def _mean(self) -> Value:
        return self.loc

    def _mode(self) -> Value:
        return self.loc

    def _variance(self) -> Value:
        return self._body_moments()[1]

    @classmethod
    def initial_guess(cls, data: Array, **known: Value) -> Self:
        """The mean direction, in the turn of the data, and nearly the likeliest concentration."""
        middle = float(np.median(data))
        loc = middle + float(np.angle(np.mean(np.exp(1j * (data - middle)))))
        loc = typical(known.get("loc", loc))
        # One minus the mean resultant length, which does not cancel in this form.
        gap = max(2 * float(np.mean(np.sin((data - loc) / 2) ** 2)), _LEAST_GAP)
        length = max(1 - gap, _LEAST_LENGTH)
        return cls(loc, length * (2 - length**2) / (gap * (1 + length)))


def _centred_angles(rng: np.random.Generator, concentration: Array, size: tuple[int, ...]) -> Array:
    # NumPy raises where a Tensor is invalid, and rounds a tiny angle to zero by adding pi to it.
    is_normal = concentration > _NORMAL_FROM
    angles = rng.vonmises(0.0, np.where((concentration > 0) & ~is_normal, concentration, nan), size)
    if not is_normal.any():
        return angles
    chords = rng.standard_normal(size) / np.sqrt(concentration)
    return np.where(is_normal, 2 * np.arcsin(chords / 2), angles)
