"""Base classes, each of which derives a family's formulas from a few simpler ones."""

from math import inf

from probgraph import ops, special
from probgraph.distributions.distribution import Distribution
from probgraph.distributions.masking import unless
from probgraph.graph import Value
from probgraph.ops import RandomSource, RuntimeShape
from probgraph.parameters import Field, Interval, nonnegative
from probgraph.special.box_cox import scaled_expm1, scaled_log1p
from probgraph.special.normal import log_normal_density, log_normal_hazard
from probgraph.special.tails import log_tail


class NormalScores(Distribution):
    """The cdf Phi(w(x)). A family gives the score w, the logarithm of its slope and its inverse."""

    def _score(self, x: Value) -> Value:
        raise NotImplementedError

    def _log_slope(self, x: Value) -> Value:
        raise NotImplementedError

    def _point_at(self, score: Value) -> Value:
        raise NotImplementedError

    def _log_prob(self, x: Value) -> Value:
        return log_normal_density(self._score(x)) + self._log_slope(x)

    def _log_cdf(self, x: Value) -> Value:
        return special.log_ndtr(self._score(x))

    def _log_survival_function(self, x: Value) -> Value:
        return special.log_ndtr(-self._score(x))

    def _log_hazard(self, x: Value) -> Value:
        return log_normal_hazard(self._score(x)) + self._log_slope(x)

    def _quantile(self, p: Value) -> Value:
        return self._point_at(special.ndtri(p))

    def _inverse_survival_function(self, p: Value) -> Value:
        return self._point_at(-special.ndtri(p))

    def _sample(self, shape: RuntimeShape, source: RandomSource) -> Value:
        return self._point_at(source.normal(shape))


class PairedTails(Distribution):
    """A law that takes each tail from the smaller of the two."""

    def _log_tails(self, x: Value) -> tuple[Value, Value]:
        """The log cdf and log survival function, each accurate while its tail is the smaller."""
        raise NotImplementedError

    def _log_cdf(self, x: Value) -> Value:
        lower, upper = self._log_tails(x)
        return log_tail(lower, upper)

    def _log_survival_function(self, x: Value) -> Value:
        lower, upper = self._log_tails(x)
        return log_tail(upper, lower)


class PowerAtZero(Distribution):
    """A law of positive values whose density starts from zero as a power of x.

    A family gives the density and hazard of log X. At x = 0, those of X are their limits.
    """

    support = nonnegative

    def _log_prob_of_log(self, x: Value) -> Value:
        """The logarithm of x times the density at x."""
        raise NotImplementedError

    def _log_hazard_of_log(self, x: Value) -> Value:
        """The logarithm of x times the hazard at x."""
        raise NotImplementedError

    def _leading_term(self) -> tuple[Value, Value]:
        """The k for which the density starts as c x^(k - 1), and what log(c) is if k = 1."""
        raise NotImplementedError

    def _log_prob(self, x: Value) -> Value:
        return unless(x > 0, self._log_prob_of_log(x) - ops.log(x), self._at_zero)

    def _log_hazard(self, x: Value) -> Value:
        return unless(x > 0, self._log_hazard_of_log(x) - ops.log(x), self._at_zero)

    def _at_zero(self) -> Value:
        power, log_height = self._leading_term()
        return ops.where(power == 1, log_height, ops.xlogy(power - 1, 0.0))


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
