"""Families that skew a symmetric law by stretching its halves, as Fernández and Steel do."""

from probgraph import ops, special
from probgraph.distributions.univariate.location_scale import LocationScale
from probgraph.graph import Array, Tensor, Value, elementwise
from probgraph.parameters import Field
from probgraph.special.logarithms import log1p_square


class _Skewed:
    """The field, which each family declares in its own order."""

    skewness: Field


class TwoPiece(_Skewed, LocationScale):
    """Z is skewness |S| or -|S| / skewness, for a symmetric S, at odds of skewness^2 to 1."""

    def _log_beyond(self, distance: Value, width: Value) -> Value:
        """log P[width |S| > distance], with full relative accuracy near zero."""
        raise NotImplementedError

    def _distance_at(self, log_beyond: Value) -> Value:
        """The inverse of `_log_beyond` for a width of one."""
        raise NotImplementedError

    def _breakpoints(self) -> list[Value]:
        return [self.loc]

    def _log_stretch(self) -> Value:
        """The logarithm of the mean of the two halves' widths."""
        return ops.log((self.skewness + 1 / self.skewness) / 2)

    def _sides(self, x: Value) -> tuple[Value, Value]:
        """The value of |S| at x if that is below loc, and if it is above; the other is zero."""
        below, above = ramp(self.loc - x) * self.skewness, ramp(x - self.loc) / self.skewness
        return below / self.scale, above / self.scale

    def _log_cdf(self, x: Value) -> Value:
        is_below, outward = self._log_outward(x)
        return ops.where(is_below, outward, special.log1mexp(outward))

    def _log_survival_function(self, x: Value) -> Value:
        is_below, outward = self._log_outward(x)
        return ops.where(is_below, special.log1mexp(outward), outward)

    def _log_outward(self, x: Value) -> tuple[Value, Value]:
        """Whether x is below loc, and the logarithm of the tail that leads away from loc."""
        is_below = x < self.loc
        distance = ops.where(is_below, self.loc - x, x - self.loc)
        narrowing = ops.where(is_below, self.skewness, 1 / self.skewness)
        beyond = self._log_beyond(distance, self.scale / narrowing)
        return is_below, beyond - log1p_square(narrowing)

    def _standard_point(self, p: Value, *, upper: bool) -> Value:
        """The z with `p` in its lower or `upper` tail."""
        lean = 1 / self.skewness if upper else self.skewness
        near, far = ops.log(p) + log1p_square(lean), ops.log1p(-p) + log1p_square(1 / lean)
        z = self._distance_at(ops.where(near < 0, near, far)) * ops.where(near < 0, -1 / lean, lean)
        return -z if upper else z


def ramp(x: Value) -> Value:
    """max(x, 0), for a density that changes its formula at a point which moves.

    It goes by way of the abs that the fitter rounds where it meets a kink.
    """
    return _midpoint(ops.abs(x), x)


@elementwise(is_native=True)
def _midpoint(a: Array, b: Array) -> Array:
    """(a + b) / 2. As one op, it is not expanded into sums over the rows that cancel."""
    return a / 2 + b / 2


@_midpoint.vjp
def _midpoint_vjp(g: Tensor, y: Tensor, a: Tensor, b: Tensor) -> tuple[Value, Value]:
    half = g / 2
    return half, half
