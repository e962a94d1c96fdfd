"""Probability distributions, and what it takes to write a new one."""

from probgraph.distributions import compound, multivariate, univariate
from probgraph.distributions.compound import *
from probgraph.distributions.distribution import Distribution
from probgraph.distributions.divergences import cross_entropy, kl_divergence
from probgraph.distributions.multivariate import *
from probgraph.distributions.scipy_families.conversion import from_scipy
from probgraph.distributions.storage import from_dict
from probgraph.distributions.transformed import TransformedDistribution
from probgraph.distributions.univariate import *
from probgraph.parameters import (
    Interval,
    Traits,
    greater_than,
    integers,
    lower_cholesky,
    nonnegative,
    nonnegative_integers,
    open_unit_interval,
    parameter,
    positive,
    real,
    real_vector,
    simplex,
    unit_interval,
)

__all__ = [
    "Distribution",
    "Interval",
    "Traits",
    "TransformedDistribution",
    "cross_entropy",
    "from_dict",
    "from_scipy",
    "greater_than",
    "integers",
    "kl_divergence",
    "lower_cholesky",
    "nonnegative",
    "nonnegative_integers",
    "open_unit_interval",
    "parameter",
    "positive",
    "real",
    "real_vector",
    "simplex",
    "unit_interval",
]
__all__ += compound.__all__
__all__ += multivariate.__all__
__all__ += univariate._FAMILIES
