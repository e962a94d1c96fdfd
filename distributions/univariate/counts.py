"""What the laws on the counts share."""

from collections.abc import Callable
from functools import wraps
from typing import TypeVar, cast

import numpy as np

from probgraph import ops, special
from probgraph.distributions.distribution import Distribution
from probgraph.distributions.log_odds import TailsFromOdds
from probgraph.graph import Array, Value, op
from probgraph.parameters import Interval
from probgraph.special.normal import normal_quantile

Formula = TypeVar("Formula", bound=Callable[..., Value])

positive_integers = Interval(1.0, np.inf, integer=True)

_LONG = 1000  # From so many points on, a table of the distinct counts saves time.
_NEGLIGIBLE_TAIL = 1e-20  # So little mass adds nothing to an entropy.
_MOST_TERMS = 10**7  # Each array of such a sum takes 80 MB.


class CountDistribution(Distribution):
    """A law on the counts with no formula for its quantiles or entropy."""

    def _quantile_guess(self, p: Array, *, upper: bool) -> Value:
        return self._mean() + self._stddev() * normal_quantile(p, upper=upper)

    def _entropy(self) -> Value:
        if not self._symbolic:
            return super()._entropy()
        ends = self.quantile(_NEGLIGIBLE_TAIL), self.inverse_survival_function(_NEGLIGIBLE_TAIL)
        log_mass = self.log_prob(ops.stop_gradient(_counts_between(*ends)))
        return -ops.reduce_sum(ops.chain(ops.exp(log_mass), log_mass), 0)


@op(shape=lambda first, _: None if first is None else (None, *first))
def _counts_between(first: Array, last: Array) -> Array:
    """Along a new first axis, the counts from `first` to at least `last`."""
    length = np.max(last - first, initial=0, where=~np.isnan(first)) + 1
    if length * first.size > _MOST_TERMS:
        raise ValueError(
            f"With Tensor parameters the entropy is a sum, here of {length * first.size:g} terms, "
            f"and the limit is {_MOST_TERMS:g}. With plain parameters there is no limit."
        )
    return np.add.outer(np.arange(length), first)


def once_per_count(formula: Formula) -> Formula:
    """Make a formula look up long arrays, which hold few distinct counts, in a table."""

    @wraps(formula)
    def tabulated(law: Distribution, x: Value) -> Value:
        if isinstance(x, np.ndarray) and x.size >= _LONG and not law._symbolic:
            least, most = np.floor(x.min()), x.max()
            if law.batch_shape == () and most - least < x.size / 2:
                table = np.asarray(formula(law, least + np.arange(most - least + 1)))
                # A fraction reads the entry below it, which the caller discards.
                return table.take(np.asarray(x - least, np.intp))
        return formula(law, x)

    return cast(Formula, tabulated)


class SummedCounts(CountDistribution, TailsFromOdds):
    """A law on the integers whose tails are sums. Their log odds keep the digits of both."""

    @staticmethod
    def _log_odds_from(log_tail: Value, is_lower: Value) -> Value:
        """The log odds, from one tail that is not close to 1."""
        odds = log_tail - special.log1mexp(log_tail)
        return ops.where(is_lower, odds, -odds)

    @once_per_count
    def _log_cdf(self, x: Value) -> Value:
        return super()._log_cdf(x)

    @once_per_count
    def _log_survival_function(self, x: Value) -> Value:
        return super()._log_survival_function(x)
