"""Families whose tail index bends a standard law, by the inverse of the Box-Cox transformation."""

from math import inf

from probgraph import ops
from probgraph.distributions.distribution import Distribution
from probgraph.graph import Value
from probgraph.parameters import Field, Interval
from probgraph.special.box_cox import scaled_expm1, scaled_log1p


class TailIndexed(Distribution):
    """The law of loc + scale (exp(c Y) - 1) / c, for c = concentration and Y on the whole line."""

    loc: Field
    scale: Field
    concentration: Field

    @property
    def support(self) -> Interval:
        """The side of loc - scale / concentration on which `loc` lies."""
        c = self.concentration
        end = self.loc - ops.divide(self.scale, c)
        return Interval(ops.where(c > 0, end, -inf), ops.where(c < 0, end, inf), open_low=True)

    def _to_standard(self, x: Value) -> Value:
        """The matching point of Y. It is infinite at an end, where rounding too may put x."""
        return scaled_log1p(x - self.loc, self.scale, self.concentration)

    def _from_standard(self, y: Value) -> Value:
        return self.loc + self.scale * scaled_expm1(y, self.concentration)
