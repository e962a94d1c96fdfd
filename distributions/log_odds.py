"""Both tails of a law from the ratio of the masses on the two sides of a point."""

from probgraph import ops
from probgraph.distributions.distribution import Distribution
from probgraph.graph import Value


class TailsFromOdds(Distribution):
    """A law whose tails are sums or ratios of other masses.

    Such a tail loses its digits where it is near one. The odds need no normalising, and give
    each tail accurately at both ends.
    """

    def _log_odds(self, x: Value) -> Value:
        """log(P[X <= x] / P[X > x]), with each side found in its own right."""
        raise NotImplementedError

    def _log_cdf(self, x: Value) -> Value:
        return ops.log_sigmoid(self._log_odds(x))

    def _log_survival_function(self, x: Value) -> Value:
        return ops.log_sigmoid(-self._log_odds(x))
