"""The asymmetric Laplace law."""

from math import inf
from typing import Self

import numpy as np

from probgraph import ops
from probgraph.distributions.listing import LOCATION, SCALE, Listing, Range
from probgraph.distributions.univariate.guesses import mean_and_deviation, typical
from probgraph.distributions.univariate.two_piece import TwoPiece
from probgraph.graph import Array, Value
from probgraph.parameters import Field, Traits, parameter, positive, real
from probgraph.special.logarithms import LOG_2

# A start at an exponential limit is this far below it in log-likelihood, to within a factor.
_SHORT_OF_THE_LIMIT = 1e-3


class AsymmetricLaplace(TwoPiece):
    """The density proportional to exp(skewness z) below loc and exp(-z / skewness) above it.

    Here z = (x - loc) / scale. The law is Laplace's for a skewness of one, and is skewed to the
    right for a greater one. SciPy's `laplace_asymmetric` has kappa = 1 / skewness.
    """

    loc: Field = parameter(real)
    scale: Field = parameter(positive)
    skewness: Field = parameter(positive)
    traits = Traits(
        limits={
            ("skewness", inf): "shifted Exponential",
            ("skewness", 0): "mirrored, shifted Exponential",
        }
    )
    _listing = Listing(
        {"loc": LOCATION, "scale": SCALE, "skewness": Range(0.2, 1.6, 5, wide=(0.25, 4))},
        to_scipy=lambda stats, loc, scale, skewness: stats.laplace_asymmetric(
            1 / skewness, loc, scale
        ),
        from_scipy={"laplace_asymmetric": lambda kappa: AsymmetricLaplace(0.0, 1.0, 1 / kappa)},
    )

    @property
    def _kink(self) -> Value:
        return self.loc

    def _log_prob(self, x: Value) -> Value:
        below, above = self._sides(x)
        return -below - above - (ops.log(self.scale) + self._log_stretch() + LOG_2)

    def _log_beyond(self, distance: Value, width: Value) -> Value:
        return -distance / width

    def _distance_at(self, log_beyond: Value) -> Value:
        return -log_beyond

    def _log_hazard(self, x: Value) -> Value:
        constant = -ops.log(self.scale) - ops.log(self.skewness)
        return ops.where(x < self.loc, super()._log_hazard(x), constant)

    def _standard_quantile(self, p: Value) -> Value:
        return self._standard_point(p, upper=False)

    def _standard_inverse_survival_function(self, p: Value) -> Value:
        return self._standard_point(p, upper=True)

    def _standard_mean(self) -> Value:
        return self.skewness - 1 / self.skewness

    def _standard_variance(self) -> Value:
        return ops.square(self.skewness) + ops.square(1 / self.skewness)

    def _standard_mode(self) -> Value:
        return 0.0

    def _standard_entropy(self) -> Value:
        return self._log_stretch() + LOG_2 + 1

    def _alternative_starts(self, data: Array, rng: np.random.Generator) -> list[Self]:
        # Many rows are local maxima in loc, and the guess is the best of them.
        return [self._restarted(data)]

    @classmethod
    def initial_guess(cls, data: Array, **known: Value) -> Self:
        """The estimate of maximum likelihood: loc is at a row, and every row is tried."""
        x, deviation = np.sort(data, axis=None), mean_and_deviation(data)[1]
        if x[0] == x[-1]:
            return cls(x[0], deviation, 1.0)
        # The mean shortfall below each candidate and the mean excess above it, in deviations.
        if "loc" in known:
            locs = np.array([typical(known["loc"])])
            gaps = (x - locs) / deviation
            below, above = (np.maximum(each, 0).mean(keepdims=True) for each in (-gaps, gaps))
        else:
            locs, steps, shares = x, np.diff(x) / deviation, np.arange(1, x.size) / x.size
            below = np.append(0, np.cumsum(steps * shares))
            above = np.append(np.cumsum(steps[::-1] * shares)[::-1], 0)
        floor = (_SHORT_OF_THE_LIMIT / x.size) ** 2
        below, above = np.maximum(below, floor), np.maximum(above, floor)
        skewness = (above / below) ** 0.25
        if "skewness" in known:
            skewness = np.full_like(skewness, typical(known["skewness"]))
        scale = losses = above / skewness + below * skewness
        if "scale" in known:
            scale = np.full_like(losses, typical(known["scale"]) / deviation)
        best = np.argmin(losses / scale + np.log(scale * (skewness + 1 / skewness)))
        return cls(locs[best], deviation * scale[best], skewness[best])
