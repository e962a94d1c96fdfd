"""Laws of positive values whose density starts from zero as a power of x."""

from probgraph import ops
from probgraph.distributions.distribution import Distribution
from probgraph.distributions.masking import unless
from probgraph.graph import Value
from probgraph.parameters import nonnegative


class PowerAtZero(Distribution):
    """A family gives the density and hazard of log X. At x = 0, those of X are their limits."""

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
