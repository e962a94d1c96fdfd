"""Johnson's bounded law."""

from collections.abc import Mapping
from math import inf
from typing import Self

import numpy as np

from probgraph import ops
from probgraph.distributions.listing import LOCATION, SCALE, Listing, Range
from probgraph.distributions.univariate.bases import NormalScores
from probgraph.distributions.univariate.guesses import mean_and_deviation, refined, typical
from probgraph.distributions.univariate.johnson import (
    LARGEST_ANGLE,
    NEARLY_NORMAL,
    centred_traits,
    solve_tanh,
)
from probgraph.graph import Array, Value
from probgraph.parameters import Field, Interval, Traits, parameter, positive, real
from probgraph.parameters.fields import renamed
from probgraph.special.logarithms import log_quotient

# The search for a start tries so many positions of each end, and narrows them so many times.
_POSITIONS, _PASSES = 16, 4


class JohnsonSB(NormalScores):
    """The law for which skewness + tailweight logit(z) is standard normal; z = (x - loc) / scale.

    It lies between loc and loc + scale. A positive skewness moves its mass towards loc, and a
    tailweight below 1 / sqrt(2) can give it two modes.
    """

    skewness: Field = parameter(real)
    tailweight: Field = parameter(positive)
    loc: Field = parameter(real)
    scale: Field = parameter(positive)
    traits = Traits(
        limits={
            ("skewness", inf): "shifted LogNormal",
            ("skewness", -inf): "mirrored, shifted LogNormal",
            ("tailweight", inf): "Normal",
        }
    )
    _listing = Listing(
        {
            "skewness": Range(-3, 0.6, 3, wide=(-2, 2)),
            "tailweight": Range(0.5, 1.2, 8, wide=(0.5, 3)),
            "loc": LOCATION,
            "scale": SCALE,
        },
        to_scipy=lambda stats, skewness, tailweight, loc, scale: stats.johnsonsb(
            skewness, tailweight, loc, scale
        ),
        from_scipy={"johnsonsb": lambda a, b: JohnsonSB(a, b, 0.0, 1.0)},
    )

    @property
    def support(self) -> Interval:
        """Between `loc` and `loc + scale`."""
        return Interval(self.loc, self.loc + self.scale, open_low=True, open_high=True)

    def _gaps(self, x: Value) -> tuple[Value, Value]:
        """The distances to the two ends. Knuth's two-sum restores what the upper loses."""
        high = self.loc + self.scale
        added = high - self.loc
        rounding = (self.loc - (high - added)) + (self.scale - added)
        return x - self.loc, (high - x) + ops.stop_gradient(rounding)

    def _score(self, x: Value) -> Value:
        below, above = self._gaps(x)
        return self.skewness + self.tailweight * log_quotient(below, above)

    def _log_slope(self, x: Value) -> Value:
        below, above = self._gaps(x)
        return ops.log(self.tailweight) + ops.log(self.scale) - ops.log(below) - ops.log(above)

    def _point_at(self, score: Value) -> Value:
        return self._at_logit((score - self.skewness) / self.tailweight)

    def _at_logit(self, logit: Value) -> Value:
        from_high = (self.loc + self.scale) - self.scale * ops.sigmoid(-logit)
        return ops.where(logit < 0, self.loc + self.scale * ops.sigmoid(logit), from_high)

    def _mode(self) -> Value:
        half = solve_tanh(-2 * ops.square(self.tailweight), self.skewness * self.tailweight)
        return self._at_logit(2 * half)

    def _search_form(self) -> "_CentredSB | None":
        # With the data far from the lower end, loc and scale can only move together.
        angle = self.skewness / self.tailweight
        is_curved = typical(self.tailweight) > NEARLY_NORMAL or typical(angle) < -1
        if not is_curved or abs(typical(angle)) > LARGEST_ANGLE:
            return None
        spread = self.scale * ops.sigmoid(angle) * ops.sigmoid(-angle) / self.tailweight
        return _CentredSB(ops.exp(-angle), self.tailweight, self._point_at(0.0), spread)

    @classmethod
    def initial_guess(cls, data: Array, **known: Value) -> Self:
        """Close to the regular maximum: the best pair of ends, with the shapes that suit them."""
        x = np.sort(data, axis=None)
        given = {name: typical(value) for name, value in known.items()}
        unit = max(x[-1] - x[0], mean_and_deviation(x)[1])
        up, down = (x - x[0]) / unit, (x[-1] - x) / unit
        finest = 4 * np.spacing(max(-x[0], x[-1])) / unit
        below, above = _margins(up, finest), _margins(down[::-1], finest)
        if given.get("loc", inf) < x[0]:
            below = np.array([(x[0] - given["loc"]) / unit])
        room = given.get("scale", 0.0) / unit - up[-1]
        if room > 0:
            odds = np.geomspace(1e-4, 1e4, 4 * _POSITIONS)
            below = below if below.size == 1 and below < room else room / (1 + odds)
            above = room - below
        for _ in range(1 if room > 0 else _PASSES):
            scores, skewness, tailweight = _profile(up, down, below, above, given)
            # With a known scale, each lower end has its own upper one.
            scores = np.where(np.eye(*scores.shape) > 0, scores, -inf) if room > 0 else scores
            best = i, j = np.unravel_index(np.argmax(scores), scores.shape)
            loc, scale = x[0] - unit * below[i], unit * (up[-1] + below[i] + above[j])
            below, above = refined(below, np.array(i)), refined(above, np.array(j))
        return cls(skewness[best], tailweight[best], loc, scale)


class _CentredSB(NormalScores):
    """The same law by its median and spread, for a fit to search."""

    tilt: Field = renamed(positive, name="exp(-skewness / tailweight)")
    tailweight: Field = parameter(positive)
    centre: Field = parameter(real)
    spread: Field = parameter(positive)
    traits = centred_traits("exp(-skewness / tailweight)")

    @property
    def skewness(self) -> Value:
        return -self.tailweight * ops.log(self.tilt)

    @property
    def loc(self) -> Value:
        return self.centre - self.spread * self.tailweight * (1 + self.tilt)

    @property
    def scale(self) -> Value:
        return self.spread * self.tailweight * (2 + self.tilt + 1 / self.tilt)

    @property
    def support(self) -> Interval:
        high = self.centre + self.spread * self.tailweight * (1 + 1 / self.tilt)
        return Interval(self.loc, high, open_low=True, open_high=True)

    def _log_gaps(self, x: Value) -> tuple[Value, Value]:
        """The logarithms of the distances to the two ends, as shares of the median's."""
        y = (x - self.centre) / (self.spread * self.tailweight)
        to_low, to_high = 1 + self.tilt, 1 + 1 / self.tilt
        return ops.log1p(y / to_low), ops.log1p(-y / to_high)

    def _score(self, x: Value) -> Value:
        below, above = self._log_gaps(x)
        return self.tailweight * (below - above)

    def _log_slope(self, x: Value) -> Value:
        below, above = self._log_gaps(x)
        return -ops.log(self.spread) - below - above


def _margins(distances: Array, finest: float) -> Array:
    """How far an end may lie beyond rows at sorted distances from the outermost."""
    inner = distances[distances > 0][:3]
    # Much nearer than the rows are to each other, the likelihood rises to a pole.
    nearest = max(inner[-1] / 30 if inner.size else 1.0, finest)
    return np.geomspace(nearest, max(nearest, 30), _POSITIONS)


def _profile(
    up: Array, down: Array, below: Array, above: Array, given: Mapping[str, float]
) -> tuple[Array, Array, Array]:
    """By the two margins: the mean log-likelihood but for a constant, and the shapes."""
    rising, falling = np.log(up + below[:, None]), np.log(down + above[:, None])
    first, second = rising.mean(axis=1, keepdims=True), falling.mean(axis=1, keepdims=True)
    rising, falling = rising - first, falling - second
    variance = np.mean(rising**2, axis=1, keepdims=True) + np.mean(falling**2, axis=1)
    variance = variance - 2 * rising @ falling.T / up.size if up[-1] else np.ones_like(variance)
    mean = first - second.T
    tailweight = np.broadcast_to(given.get("tailweight", variance**-0.5), mean.shape)
    skewness = np.broadcast_to(given.get("skewness", -tailweight * mean), mean.shape)
    squares = tailweight**2 * variance + (skewness + tailweight * mean) ** 2
    slope = np.log(tailweight * (up[-1] + below[:, None] + above)) - first - second.T
    return slope - squares / 2, skewness, tailweight
