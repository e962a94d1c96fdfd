"""The Birnbaum-Saunders, or fatigue life, law."""

from math import log
from typing import Self

import numpy as np
import scipy.special

from probgraph import ops
from probgraph.distributions.listing import SCALE, Listing, Range
from probgraph.distributions.univariate.bases import NormalScores
from probgraph.distributions.univariate.guesses import mean_and_deviation, positive_part, typical
from probgraph.graph import Array, Value
from probgraph.parameters import Field, Traits, parameter, positive
from probgraph.special.definition import with_expansion
from probgraph.special.logarithms import log_cosh, log_quotient

_NEWTON_STEPS = 7  # From the start used below, enough for any concentration.


class BirnbaumSaunders(NormalScores):
    """The cdf Phi((sqrt(x / scale) - sqrt(scale / x)) / concentration), for x > 0.

    Phi is the standard normal cdf, so the median is `scale`.
    """

    concentration: Field = parameter(positive)
    scale: Field = parameter(positive)
    support = positive
    traits = Traits(single_peak=True)
    _listing = Listing(
        {"concentration": Range(0.05, 0.6, 5, wide=(0.02, 5)), "scale": SCALE},
        to_scipy=lambda stats, concentration, scale: stats.fatiguelife(concentration, scale=scale),
        from_scipy={"fatiguelife": lambda c: BirnbaumSaunders(c, 1.0)},
    )

    def _score(self, x: Value) -> Value:
        return (x - self.scale) / ops.sqrt(x) / ops.sqrt(self.scale) / self.concentration

    def _point_at(self, score: Value) -> Value:
        return self.scale * ops.exp(2 * ops.asinh(self.concentration * score / 2))

    def _log_slope(self, x: Value) -> Value:
        scale, log_x = self.scale, ops.log(x)

        def plain() -> Value:
            log_product = log_x + ops.log(4 * scale)
            return ops.log(x + scale) - log_product / 2

        bend = with_expansion(log_cosh(log_quotient(x, scale) / 2), plain)
        return bend - log_x - ops.log(self.concentration)

    def _mean(self) -> Value:
        return self.scale * (1 + ops.square(self.concentration) / 2)

    def _variance(self) -> Value:
        c = self.concentration
        return ops.square(self.scale * c) * (1 + 1.25 * ops.square(c))

    def _mode(self) -> Value:
        # It is at scale k t, where k^3 t^3 + k t^2 + (3 - 4 k) t = 1, a convex equation in t <= 1.
        k = 1 / (1 + ops.square(self.concentration))
        cubic, linear = k * k * k, 3 - 4 * k
        t: Value = 1.0
        for _ in range(_NEWTON_STEPS):
            square, cube = k * t * t, cubic * t * t * t
            t = t * (1 + square + 2 * cube) / (linear * t + 2 * square + 3 * cube)
        return self.scale * k * t

    @classmethod
    def initial_guess(cls, data: Array, **known: Value) -> Self:
        """The scale is the geometric mean of the arithmetic and harmonic means."""
        logs = np.log(positive_part(data))
        centre = (scipy.special.logsumexp(logs) - scipy.special.logsumexp(-logs)) / 2
        centre = log(typical(known["scale"])) if "scale" in known else centre
        return cls(np.hypot(*mean_and_deviation(2 * np.sinh((logs - centre) / 2))), np.exp(centre))
