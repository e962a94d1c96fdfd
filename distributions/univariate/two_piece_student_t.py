"""Fernández and Steel's skewed t law."""

from math import inf, nan
from typing import Self

import numpy as np
import scipy.special

from probgraph import ops
from probgraph.distributions.listing import LOCATION, SCALE, Listing, Range
from probgraph.distributions.univariate.guesses import matching_quantiles
from probgraph.distributions.univariate.student_t import StudentT, log_t_beyond, log_t_peak
from probgraph.distributions.univariate.two_piece import TwoPiece
from probgraph.graph import Array, Value
from probgraph.parameters import Field, Traits, parameter, positive, real


class TwoPieceStudentT(TwoPiece):
    """The density proportional to Student's at skewness z below loc and at z / skewness above it.

    Here z = (x - loc) / scale. The law is StudentT for a skewness of one, and is skewed to the
    right for a greater one.
    """

    df: Field = parameter(positive)
    loc: Field = parameter(real)
    scale: Field = parameter(positive)
    skewness: Field = parameter(positive)
    traits = Traits(
        limits={
            ("df", inf): "two-piece Normal",
            ("skewness", inf): "half-t",
            ("skewness", 0): "mirrored half-t",
        }
    )
    _listing = Listing(
        {
            "df": Range(0.5, 4.5, 40, wide=(1, 30)),
            "loc": LOCATION,
            "scale": SCALE,
            "skewness": Range(0.2, 1.4, 5, wide=(0.3, 3)),
        }
    )

    @property
    def _symmetric(self) -> StudentT:
        return StudentT(self.df, 0.0, 1.0)

    def _log_prob(self, x: Value) -> Value:
        below, above = self._sides(x)
        density = self._symmetric._standard_log_prob(above - below)
        return density - (ops.log(self.scale) + self._log_stretch())

    def _log_beyond(self, distance: Value, width: Value) -> Value:
        return log_t_beyond(self.df, distance, width)

    def _distance_at(self, log_beyond: Value) -> Value:
        lower: Array = scipy.special.stdtrit(np.asarray(self.df), np.exp(log_beyond) / 2)
        return -lower

    def _standard_quantile_guess(self, p: Array, *, upper: bool) -> Value:
        return self._standard_point(p, upper=upper)

    def _mean_distance(self) -> Value:
        """The mean of |T|, for df > 1."""
        return 2 * ops.exp(log_t_peak(self.df)) * (self.df / (self.df - 1))

    def _standard_mean(self) -> Value:
        finite = self._mean_distance() * (self.skewness - 1 / self.skewness)
        return ops.where(self.df > 1, finite, nan)

    def _standard_variance(self) -> Value:
        square = self._symmetric._standard_variance()
        spread = square - ops.square(self._mean_distance())
        lean = ops.square(self.skewness - 1 / self.skewness)
        return ops.where(self.df > 2, square + spread * lean, square)

    def _standard_mode(self) -> Value:
        return 0.0

    def _standard_entropy(self) -> Value:
        return self._symmetric._standard_entropy() + self._log_stretch()

    @classmethod
    def initial_guess(cls, data: Array, **known: Value) -> Self:
        """Match quantiles for the likeliest of some shapes."""
        df, skewness = [0.5, 1, 2, 3.5, 7, 20], np.geomspace(0.2, 5, 15)
        return matching_quantiles(cls, data, known, df=df, skewness=skewness)
