"""Skellam's law."""

from math import inf
from typing import Self

import numpy as np

from probgraph import ops
from probgraph.distributions.listing import Listing, Range
from probgraph.distributions.univariate.counts import SummedCounts, once_per_count
from probgraph.distributions.univariate.guesses import mean_and_deviation, typical
from probgraph.distributions.univariate.sampling import poisson_draw
from probgraph.graph import Array, Value, elementwise
from probgraph.graph.floats import ROOT_OF_UNDERFLOW
from probgraph.ops import RandomSource, RuntimeShape
from probgraph.parameters import Field, Traits, integers, parameter, positive
from probgraph.special.definition import from_jet
from probgraph.special.kernels.branches import Floats
from probgraph.special.kernels.series import Rows, Series, log_poisson_term
from probgraph.special.kernels.third_order import Differenced
from probgraph.special.poisson_gamma import poisson_gamma_log_odds


class Skellam(SummedCounts):
    """The law of N1 - N2, for independent Poisson counts with the means `rate1` and `rate2`."""

    rate1: Field = parameter(positive)
    rate2: Field = parameter(positive)
    support = integers
    traits = Traits(limits={("rate1", 0.0): "a mirrored Poisson", ("rate2", 0.0): "Poisson"})
    _listing = Listing(
        {
            "rate1": Range(0.3, 4.5, 40, wide=(0.2, 1e4)),
            "rate2": Range(0.3, 2.5, 40, wide=(0.2, 1e4)),
        },
        to_scipy=lambda stats, rate1, rate2: stats.skellam(rate1, rate2),
        from_scipy={"skellam": lambda mu1, mu2: Skellam(mu1, mu2)},
    )

    def _rates(self, x: Value) -> tuple[Value, Value]:
        """The rates of the count that is ahead at `x`, and of the one that is behind."""
        return ops.where(x < 0, self.rate2, self.rate1), ops.where(x < 0, self.rate1, self.rate2)

    @once_per_count
    def _log_prob(self, x: Value) -> Value:
        ahead, behind = self._rates(x)
        return _log_skellam_mass(ops.log(ahead), ops.log(behind), ahead, behind, ops.abs(x))

    def _log_odds(self, x: Value) -> Value:
        ahead, behind = self._rates(x)
        # One count leads another, N, by `lead` or more if its event number N + lead comes in time.
        lead = ops.where(x < 0, -x, x + 1)
        peak = ops.stop_gradient(_likeliest_behind(ahead, behind, lead))
        logs = ops.log(behind), 1.0, ops.log(ahead)
        odds = poisson_gamma_log_odds(*logs, behind, ahead, lead, peak)
        return ops.where(x < 0, odds, -odds)

    def _sample(self, shape: RuntimeShape, source: RandomSource) -> Value:
        return poisson_draw(self.rate1, shape, source) - poisson_draw(self.rate2, shape, source)

    def _mean(self) -> Value:
        return self.rate1 - self.rate2

    def _variance(self) -> Value:
        return self.rate1 + self.rate2

    def _mode(self) -> Value:
        # The mode is a whole number next to the mean.
        below = ops.floor(self._mean())
        return ops.where(self._log_prob(below + 1) > self._log_prob(below), below + 1, below)

    @classmethod
    def initial_guess(cls, data: Array, **known: Value) -> Self:
        """Match the mean, and the variance as far as it exceeds the size of the mean."""
        mean, deviation = mean_and_deviation(data)
        smaller = (min(deviation, 1 / ROOT_OF_UNDERFLOW) ** 2 - abs(mean)) / 2
        for name, sign in ("rate1", 1), ("rate2", -1):
            smaller = typical(known[name]) - max(sign * mean, 0) if name in known else smaller
        smaller = max(smaller, 0.01 * abs(mean), 0.5 / data.size)
        return cls(smaller + max(mean, 0), smaller + max(-mean, 0))


@elementwise
def _likeliest_behind(ahead: Floats, behind: Floats, lead: Floats) -> Floats:
    """The root of k (k + lead) = ahead behind."""
    middle = np.sqrt(ahead) * np.sqrt(behind)
    divisor = lead / 2 + np.hypot(lead / 2, middle)
    root: Floats = middle * (middle / divisor)
    return root


@from_jet(Differenced(0, tied={2: np.exp}), Differenced(1, tied={3: np.exp}))
def _log_skellam_mass(*arguments: Floats, derivatives: bool) -> Floats:
    """The sum over k of P[ahead = k + lead] P[behind = k], for the arguments of `_terms`."""
    ahead, behind, lead = arguments[2:]
    peak = np.asarray(_likeliest_behind(ahead, behind, lead))
    width = (1 / peak + 1 / (peak + lead)) ** -0.5
    series = Series("Skellam", _terms, arguments, 0.0, inf, peak, width)
    return series.log_sum(derivatives=derivatives)


def _terms(
    anchor: Floats,
    offset: Floats,
    log_ahead: Floats,
    log_behind: Floats,
    ahead: Floats,
    behind: Floats,
    lead: Floats,
    *,
    derivatives: bool,
) -> Rows:
    k = anchor + offset
    gap, other_gap = (ahead - lead - anchor) - offset, (behind - anchor) - offset
    term = log_poisson_term(k + lead, ahead, gap, log_ahead)
    term += log_poisson_term(k, behind, other_gap, log_behind)
    return [term, -gap, -other_gap, -ahead, np.zeros(()), -behind] if derivatives else [term]
