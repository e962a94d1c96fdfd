"""The chi-squared law."""

from typing import Self

import numpy as np

from probgraph.distributions.listing import Listing, Range
from probgraph.distributions.univariate.gamma import GammaFormulas
from probgraph.distributions.univariate.guesses import positive_part
from probgraph.graph import Array, Value
from probgraph.parameters import Field, Traits, parameter, positive
from probgraph.special.logarithms import LOG_2


class Chi2(GammaFormulas):
    """The law Gamma(df / 2, rate=1 / 2): for whole df, a sum of df squared standard normals."""

    df: Field = parameter(positive)
    traits = Traits(single_peak=True)
    _listing = Listing(
        {"df": Range(0.5, 4.5, 40, wide=(0.5, 200))},
        to_scipy=lambda stats, df: stats.chi2(df),
        from_scipy={"chi2": lambda df: Chi2(df)},
        is_candidate=False,  # It has no scale, and Gamma holds it.
    )

    def _shape_and_rate(self) -> tuple[Value, Value]:
        return self.df / 2, 0.5

    @classmethod
    def initial_guess(cls, data: Array, **known: Value) -> Self:
        """Nearly solve the likelihood equation, digamma(df / 2) = mean of log(x / 2)."""
        level = float(np.mean(np.log(positive_part(data)))) - LOG_2
        return cls(2 * (np.exp(level) + 0.5 if level > -2.22 else -1 / (level + np.euler_gamma)))
