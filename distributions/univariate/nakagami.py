"""The Nakagami law."""

from math import hypot, log
from typing import Self

import numpy as np

from probgraph import ops
from probgraph.distributions.listing import Listing, Range
from probgraph.distributions.univariate.gamma import gamma_shape_and_mean
from probgraph.distributions.univariate.generalized_gamma import GeneralizedGammaFormulas
from probgraph.distributions.univariate.guesses import finite_exp, mean_and_deviation, positive_part
from probgraph.graph import Array, Value
from probgraph.graph.floats import ROOT_OF_UNDERFLOW
from probgraph.parameters import Field, Traits, parameter, positive
from probgraph.special.definition import with_expansion
from probgraph.special.logarithms import LOG_2, log_quotient


class Nakagami(GeneralizedGammaFormulas):
    """The law of sqrt(Y), where Y has the gamma law of shape `concentration` and mean `spread`."""

    concentration: Field = parameter(positive)
    spread: Field = parameter(positive)
    traits = Traits(single_peak=True)
    _listing = Listing(
        {
            "concentration": Range(0.3, 1.7, 40, wide=(0.2, 200)),
            "spread": Range(0.1, 1.3, 10, wide=(1, 1), power=2),
        },
        to_scipy=lambda stats, concentration, spread: stats.nakagami(
            concentration, scale=np.sqrt(spread)
        ),
        from_scipy={"nakagami": lambda nu: Nakagami(nu, 1.0)},
    )

    def _scale_and_shape(self) -> tuple[Value, Value]:
        q = ops.rsqrt(self.concentration)
        return q / 2, q

    def _centred_log(self, x: Value) -> Value:
        return log_quotient(x, ops.sqrt(self.spread))

    def _from_centred_log(self, y: Value) -> Value:
        return ops.sqrt(self.spread) * ops.exp(y)

    def _leading_term(self) -> tuple[Value, Value]:
        # The same power, without the rounding that would miss the half-normal law.
        return 2 * self.concentration, super()._leading_term()[1]

    def _log_prob_of_log(self, x: Value) -> Value:
        def plain() -> Value:
            m, rate = self.concentration, self.concentration / self.spread
            constant = LOG_2 + m * ops.log(rate) - ops.lgamma(m)
            return constant + 2 * m * ops.log(x) - rate * ops.square(x)

        return with_expansion(super()._log_prob_of_log(x), plain)

    def _mode(self) -> Value:
        m = self.concentration
        return ops.where(m > 0.5, ops.sqrt(self.spread * ((m - 0.5) / m)), 0.0)

    @classmethod
    def initial_guess(cls, data: Array, **known: Value) -> Self:
        """The estimate of maximum likelihood, from the gamma law of the squares."""
        values = positive_part(data)
        size = hypot(*mean_and_deviation(values))
        shape, _ = gamma_shape_and_mean(np.square(np.maximum(values / size, ROOT_OF_UNDERFLOW)))
        return cls(shape, finite_exp(2 * log(size)))
