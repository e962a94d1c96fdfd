"""Laws whose two tails are found together."""

from probgraph.distributions.distribution import Distribution
from probgraph.graph import Value
from probgraph.special.logarithms import log_tail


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
