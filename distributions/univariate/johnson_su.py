"""Johnson's unbounded law."""

from math import inf
from typing import Self

import numpy as np

from probgraph import ops
from probgraph.distributions.listing import LOCATION, SCALE, Listing, Range
from probgraph.distributions.univariate.bases import NormalScores
from probgraph.distributions.univariate.guesses import matching_quantiles, typical
from probgraph.distributions.univariate.johnson import (
    LARGEST_ANGLE,
    NEARLY_NORMAL,
    centred_traits,
    solve_tanh,
)
from probgraph.graph import Array, Value
from probgraph.parameters import Field, Traits, parameter, positive, real
from probgraph.parameters.fields import renamed
from probgraph.special.logarithms import log1p_square


class JohnsonSU(NormalScores):
    """The law for which skewness + tailweight asinh(z) is standard normal; z = (x - loc) / scale.

    A positive skewness skews it to the left, and a smaller tailweight makes both tails heavier.
    """

    skewness: Field = parameter(real)
    tailweight: Field = parameter(positive)
    loc: Field = parameter(real)
    scale: Field = parameter(positive)
    support = real
    traits = Traits(
        limits={
            ("skewness", -inf): "shifted LogNormal",
            ("skewness", inf): "mirrored, shifted LogNormal",
            ("tailweight", inf): "Normal",
        }
    )
    _listing = Listing(
        {
            "skewness": Range(-3, 0.6, 3, wide=(-2, 2)),
            "tailweight": Range(0.5, 1.2, 8, wide=(0.5, 4)),
            "loc": LOCATION,
            "scale": SCALE,
        },
        to_scipy=lambda stats, skewness, tailweight, loc, scale: stats.johnsonsu(
            skewness, tailweight, loc, scale
        ),
        from_scipy={"johnsonsu": lambda a, b: JohnsonSU(a, b, 0.0, 1.0)},
    )

    def _score(self, x: Value) -> Value:
        z = (x - self.loc) / self.scale
        return self.skewness + self.tailweight * ops.asinh(z)

    def _log_slope(self, x: Value) -> Value:
        z = (x - self.loc) / self.scale
        return ops.log(self.tailweight) - ops.log(self.scale) - 0.5 * log1p_square(z)

    def _point_at(self, score: Value) -> Value:
        z = ops.sinh((score - self.skewness) / self.tailweight)
        return self.loc + self.scale * z

    def _mean(self) -> Value:
        growth = ops.exp(0.5 / ops.square(self.tailweight))
        lean = ops.chain(growth, ops.sinh(self.skewness / self.tailweight))
        return self.loc - self.scale * lean

    def _variance(self) -> Value:
        spread = 1 / ops.square(self.tailweight)
        tilt = ops.exp(spread) * ops.cosh(2 * self.skewness / self.tailweight)
        return ops.square(self.scale) * ops.expm1(spread) * (tilt + 1) / 2

    def _mode(self) -> Value:
        angle = solve_tanh(ops.square(self.tailweight), -self.skewness * self.tailweight)
        return self.loc + self.scale * ops.sinh(angle)

    def _search_form(self) -> "_CentredSU | None":
        angle = self.skewness / self.tailweight
        if typical(self.tailweight) < NEARLY_NORMAL or abs(typical(angle)) > LARGEST_ANGLE:
            return None
        spread = self.scale * ops.cosh(angle) / self.tailweight
        return _CentredSU(ops.exp(angle), self.tailweight, self._point_at(0.0), spread)

    @classmethod
    def initial_guess(cls, data: Array, **known: Value) -> Self:
        """Match quantiles for the likeliest of some shapes."""
        skewness, tailweight = np.sinh(np.linspace(-2, 2, 13)), np.geomspace(0.3, 5, 10)
        return matching_quantiles(cls, data, known, skewness=skewness, tailweight=tailweight)


class _CentredSU(NormalScores):
    """The same law by its median and spread, for a fit to search."""

    tilt: Field = renamed(positive, name="exp(skewness / tailweight)")
    tailweight: Field = parameter(positive)
    centre: Field = parameter(real)
    spread: Field = parameter(positive)
    traits = centred_traits("exp(skewness / tailweight)")
    support = real

    @property
    def skewness(self) -> Value:
        return self.tailweight * ops.log(self.tilt)

    @property
    def loc(self) -> Value:
        return self.centre + self.spread * self.tailweight * ops.tanh(ops.log(self.tilt))

    @property
    def scale(self) -> Value:
        return self.spread * self.tailweight / ops.cosh(ops.log(self.tilt))

    def _bend(self, x: Value) -> tuple[Value, Value]:
        """The distance y from the median, and the slope of y in score / tailweight."""
        y = (x - self.centre) / (self.spread * self.tailweight)
        lean = 2 * ops.tanh(ops.log(self.tilt))
        growth = y * (y - lean)
        return y, ops.sqrt(1 + growth)

    def _score(self, x: Value) -> Value:
        # The usual form cancels, ever more as the tailweight grows.
        y, slope = self._bend(x)
        return 2 * self.tailweight * ops.atanh(y / (1 + slope))

    def _log_slope(self, x: Value) -> Value:
        return -ops.log(self.spread) - ops.log(self._bend(x)[1])
