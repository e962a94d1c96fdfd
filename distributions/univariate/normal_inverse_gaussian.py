"""Barndorff-Nielsen's normal inverse Gaussian law."""

from math import inf, log, pi, sqrt
from typing import TYPE_CHECKING, ClassVar, Self, cast

import numpy as np

from probgraph import ops, special
from probgraph.distributions.listing import LOCATION, Listing, Range
from probgraph.distributions.numerical import modes
from probgraph.distributions.numerical.tails import TailsByQuadrature
from probgraph.distributions.univariate.guesses import mean_and_deviation, typical
from probgraph.distributions.univariate.inverse_gaussian import InverseGaussian
from probgraph.graph import Array, Value, ValueLike
from probgraph.graph.floats import NEAR_OVERFLOW, NEAR_UNDERFLOW
from probgraph.ops import RandomSource, RuntimeShape
from probgraph.parameters import (
    Constraint,
    Field,
    Interval,
    Traits,
    parameter,
    positive,
    real,
    renamed,
)
from probgraph.parameters.interval import WordedInterval
from probgraph.special.bessel import log_k1e
from probgraph.special.normal import normal_quantile

# A start keeps off the limits: it has this much excess kurtosis, and a smaller |b / a| than that.
_LEAST_KURTOSIS, _MOST_TILT = 0.1, 0.9
# Any closer to one, and a - |b| would keep too few digits.
_LARGEST_RATIO = 1 - 1e-10
# By here the exponent has its final slope, and further out cosh(u) overflows.
_LARGEST_U = 300.0


class NormalInverseGaussian(TailsByQuadrature):
    """The density a scale K1(a r) exp(scale g + b (x - loc)) / (pi r), for `|b| < a`.

    Here a = tailweight, b = skewness, g = sqrt(a^2 - b^2) and r = hypot(scale, x - loc). This is
    the law of loc + b V + sqrt(V) Z, with Z standard normal and
    V drawn from InverseGaussian(scale / g, scale^2).
    """

    loc: Field = parameter(real)
    scale: Field = parameter(positive)
    tailweight: Field = parameter(positive)
    skewness: Field = parameter(real)
    support = real
    traits = Traits(
        limits={
            ("scale", inf): "Normal",
            ("tailweight", 0.0): "Cauchy",
            ("skewness", inf): "shifted InverseGaussian",
            ("skewness", -inf): "mirrored InverseGaussian",
        }
    )
    _listing = Listing(
        {
            "loc": LOCATION,
            "scale": Range(0.1, 0.8, 10, wide=(0.03, 3), power=1),
            "tailweight": Range(1, 1.4, 6, wide=(1, 2), power=-1),
            "skewness": Range(-0.9, 0.5, 0.9, power=-1),
        },
        to_scipy=lambda stats, loc, scale, tailweight, skewness: stats.norminvgauss(
            tailweight * scale, skewness * scale, loc, scale
        ),
        from_scipy={"norminvgauss": lambda a, b: NormalInverseGaussian(0.0, 1.0, a, b)},
    )

    def _relations(self) -> dict[str, Constraint]:
        bound, words = self.tailweight, "smaller in size than tailweight"
        return {
            "skewness": WordedInterval(-bound, bound, open_low=True, open_high=True, words=words)
        }

    @property
    def _rate(self) -> Value:
        """The g of the formula."""
        return ops.sqrt(self.tailweight - self.skewness) * ops.sqrt(self.tailweight + self.skewness)

    @property
    def _tilt(self) -> Value:
        """The t for which a = g cosh(t) and b = g sinh(t)."""
        return ops.asinh(self.skewness / self._rate)

    @property
    def _pivot(self) -> Value:
        # The mean near the normal limit, and close to the mode where the tails are heavy.
        damped = 2 / self.scale + self._rate
        return self.skewness / damped * self.scale + self.loc

    def _log_bessel(self, gap: Value) -> Value:
        r = ops.hypot(self.scale, gap)
        return log_k1e(self.tailweight, r) - ops.log(r)

    def _log_prob(self, x: Value) -> Value:
        # With x - loc = scale sinh(u), the exponent a r - b (x - loc) - scale g is
        # scale g (cosh(u - t) - 1). Its three terms cancel near each limit of the family.
        gap, size = x - self.loc, ops.sqrt(2 * self.scale) * ops.sqrt(self._rate)
        half = (ops.asinh(gap / self.scale) - self._tilt) / 2
        fall = ops.square(ops.sinh(half) * size)
        constant = ops.log(self.tailweight) + ops.log(self.scale) - log(pi)
        return constant + self._log_bessel(gap) - fall

    def _log_density_ratio(self, x: Value, step: Value) -> Value:
        gap = x - self.loc
        first, last = ops.asinh(gap / self.scale), ops.asinh((gap + step) / self.scale)
        u = ops.clip_by_value((first + last) / 2, -_LARGEST_U, _LARGEST_U)
        fall = ops.sinh(u - self._tilt) / ops.cosh(u) * self._rate * step
        return self._log_bessel(gap + step) - self._log_bessel(gap) - fall

    def _quantile_guess(self, p: Array, *, upper: bool) -> Value:
        # Where the exponent is that of a normal law with the same tail.
        z = normal_quantile(p, upper=upper)
        size = 2 * ops.sqrt(self.scale * self._rate)
        u = 2 * ops.asinh(z / size) + self._tilt
        guess: Value = ops.sinh(u) * self.scale + self.loc
        return guess

    def _sample(self, shape: RuntimeShape, source: RandomSource) -> Value:
        # The mixing law in units of scale / g, which is its mean.
        rate = self._rate
        mixing = InverseGaussian._unchecked(loc=1.0, concentration=self.scale * rate)
        spread = ops.sqrt(mixing._sample(shape, source)) * (ops.sqrt(self.scale) / ops.sqrt(rate))
        return (self.skewness * spread + source.normal(shape)) * spread + self.loc

    def _mean(self) -> Value:
        return self.skewness / self._rate * self.scale + self.loc

    def _variance(self) -> Value:
        return self.scale / self._rate * ops.square(self.tailweight / self._rate)

    def _mode(self) -> Value:
        return modes.smooth_peak(self, _slope)

    def _search_form(self) -> "_Straightened | None":
        ratio = np.clip(
            np.asarray(self.skewness / self.tailweight), -_LARGEST_RATIO, _LARGEST_RATIO
        )
        spread = self.scale * (self.tailweight / self._rate)
        return _Straightened(ratio, self.scale * self._rate, self._pivot, spread)

    @classmethod
    def initial_guess(cls, data: Array, **known: Value) -> Self:
        """Match four moments, as nearly as the family can."""
        mean, deviation = mean_and_deviation(data)
        z = (data - mean) / deviation
        third, excess = float(np.mean(z**3)), float(np.mean(z**4)) - 3
        # With rho = b / a, these are 3 rho / sqrt(scale g) and 3 (1 + 4 rho^2) / (scale g).
        size = 3 / max(excess - 4 * third**2 / 3, (third / _MOST_TILT) ** 2 / 3, _LEAST_KURTOSIS)
        rho = third * sqrt(size) / 3
        scale = deviation * sqrt(size * (1 - rho**2))
        tailweight = sqrt(size) / (deviation * (1 - rho**2))
        if "skewness" in known:
            tailweight += float(np.max(np.abs(known["skewness"])))
        tailweight = float(np.asarray(known.get("tailweight", tailweight)).min())
        skewness = typical(known.get("skewness", rho * tailweight))
        return cls(mean - deviation * rho * sqrt(size), scale, tailweight, skewness)


class _Straightened(NormalInverseGaussian):
    """The same law in parameters in which the way to each limit is straight.

    In the usual ones, skewed data lead a search along a bent valley, too narrow to follow.
    """

    ratio: Field = renamed(Interval(-_LARGEST_RATIO, _LARGEST_RATIO), name="skewness / tailweight")
    shape: Field = renamed(positive, name="scale sqrt(tailweight^2 - skewness^2)")
    centre: Field = parameter(real)
    spread: Field = parameter(positive)
    traits = Traits(
        limits={
            ("skewness / tailweight", _LARGEST_RATIO): "shifted InverseGaussian",
            ("skewness / tailweight", -_LARGEST_RATIO): "mirrored InverseGaussian",
            ("scale sqrt(tailweight^2 - skewness^2)", inf): "Normal",
            ("scale sqrt(tailweight^2 - skewness^2)", 0.0): "Cauchy",
        }
    )

    if TYPE_CHECKING:

        def __init__(
            self, ratio: ValueLike, shape: ValueLike, centre: ValueLike, spread: ValueLike
        ) -> None: ...

    else:
        # Declaring the inherited fields as class variables takes them out of the constructor.
        loc: ClassVar = property(lambda x: x.centre - x.spread * x.ratio / (1 + 2 / x.shape))
        scale: ClassVar = property(lambda x: x.spread / ops.cosh(x._tilt))
        tailweight: ClassVar = property(lambda x: x._rate * ops.cosh(x._tilt))
        skewness: ClassVar = property(lambda x: x.tailweight * x.ratio)

    @property
    def _rate(self) -> Value:
        return self.shape / cast(Value, self.scale)

    @property
    def _tilt(self) -> Value:
        return ops.atanh(self.ratio)

    def _relations(self) -> dict[str, Constraint]:
        return {}

    def _search_form(self) -> None:
        return None


def _slope(law: NormalInverseGaussian, x: Array) -> Value:
    """The slope of the log density."""
    gap = x - law.loc
    r = np.hypot(np.asarray(law.scale), np.asarray(gap))
    product = np.clip(law.tailweight * r, NEAR_UNDERFLOW, NEAR_OVERFLOW)
    ratio = special.kve(0.0, product) / special.kve(1.0, product)
    decay = law.tailweight * ratio + 2 / r
    slope: Value = law.skewness - gap / r * decay
    return slope
