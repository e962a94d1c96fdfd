"""The logit-normal law."""

from typing import Self

import numpy as np
import scipy.special

from probgraph import ops
from probgraph.distributions.listing import Listing, Range
from probgraph.distributions.univariate.bases import NormalScores
from probgraph.distributions.univariate.guesses import mean_and_deviation
from probgraph.distributions.univariate.johnson import solve_tanh
from probgraph.graph import Array, Value
from probgraph.parameters import Field, Traits, open_unit_interval, parameter, positive, real
from probgraph.special.logarithms import log_quotient


class LogitNormal(NormalScores):
    """The law of 1 / (1 + exp(-Y)) for Y ~ Normal(loc, scale)."""

    loc: Field = parameter(real)
    scale: Field = parameter(positive)
    support = open_unit_interval
    traits = Traits(single_peak=True)
    _listing = Listing(
        {"loc": Range(-3, -0.7, 3, wide=(-5, 5)), "scale": Range(0.1, 0.8, 2, wide=(0.05, 4))},
        to_scipy=lambda stats, loc, scale: stats.johnsonsb(-loc / scale, 1 / scale),
    )

    def _score(self, x: Value) -> Value:
        return (log_quotient(x, 1 - x) - self.loc) / self.scale

    def _log_slope(self, x: Value) -> Value:
        return -ops.log(self.scale) - ops.log(x) - ops.log1p(-x)

    def _point_at(self, score: Value) -> Value:
        return ops.sigmoid(self.loc + self.scale * score)

    def _mode(self) -> Value:
        precision = 1 / ops.square(self.scale)
        return ops.sigmoid(2 * solve_tanh(-2 * precision, -self.loc * precision))

    @classmethod
    def initial_guess(cls, data: Array, **known: Value) -> Self:
        """The estimate of maximum likelihood: the mean and standard deviation of the logits."""
        inside = data[(data > 0) & (data < 1)]  # Rounded data may hold other values.
        return cls(*mean_and_deviation(scipy.special.logit(inside) if inside.size else np.zeros(1)))
