"""Johnson's bounded law."""

from math import inf
from typing import Self

import numpy as np

from probgraph import ops
from probgraph.distributions.listing import LOCATION, SCALE, Listing, Range
from probgraph.distributions.univariate.normal_scores import NormalScores
from probgraph.distributions.univariate.shape_grid import likeliest, order_statistics
from probgraph.distributions.univariate.summaries import mean_and_deviation, typical
from probgraph.graph import Array, Value
from probgraph.parameters import Field, Interval, Traits, parameter, positive, real
from probgraph.special.logarithms import log_quotient
from probgraph.special.tanh_crossing import tanh_crossing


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
        return self.skewness + self.tailweight * log_quotient(*self._gaps(x))

    def _log_slope(self, x: Value) -> Value:
        below, above = self._gaps(x)
        return ops.log(self.tailweight) + ops.log(self.scale) - ops.log(below) - ops.log(above)

    def _point_at(self, score: Value) -> Value:
        return self._at_logit((score - self.skewness) / self.tailweight)

    def _at_logit(self, logit: Value) -> Value:
        from_high = (self.loc + self.scale) - self.scale * ops.sigmoid(-logit)
        return ops.where(logit < 0, self.loc + self.scale * ops.sigmoid(logit), from_high)

    def _mode(self) -> Value:
        half = tanh_crossing(-2 * ops.square(self.tailweight), self.skewness * self.tailweight)
        return self._at_logit(2 * half)

    @classmethod
    def initial_guess(cls, data: Array, **known: Value) -> Self:
        """The likeliest of some pairs of ends, each with the shapes that are then best."""
        least, most = float(data.min()), float(data.max())
        width = max(most - least, mean_and_deviation(data)[1])
        # Much nearer to the data than this, the likelihood rises to its poles.
        margins = np.geomspace(0.3 / data.size, 10, 10) * width
        margins = np.maximum(margins, 4 * np.spacing(max(-least, most)))
        below, above = map(np.ravel, np.meshgrid(margins, margins))
        if "scale" in known and (room := typical(known["scale"]) - (most - least)) > 0:
            below, above = room * (below / (below + above)), room * (above / (below + above))
        if "loc" in known and (room := least - typical(known["loc"])) > 0:
            below = np.full_like(below, room)
        x = order_statistics(data)[:, None]
        logits = np.log(x - least + below) - np.log(most - x + above)
        tailweight = 1 / np.where(x[0] < x[-1], logits.std(axis=0), 1.0)
        tailweight = typical(known["tailweight"]) if "tailweight" in known else tailweight
        skewness = -tailweight * logits.mean(axis=0)
        skewness = typical(known["skewness"]) if "skewness" in known else skewness
        scale = most - least + below + above
        return likeliest(cls(skewness, tailweight, least - below, scale), data)
