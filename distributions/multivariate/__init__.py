"""Laws whose draws are vectors or larger arrays."""

from probgraph.distributions.multivariate.dirichlet import Dirichlet
from probgraph.distributions.multivariate.independent import Independent
from probgraph.distributions.multivariate.multinomial import Multinomial
from probgraph.distributions.multivariate.normal import (
    MultivariateNormalDiag,
    MultivariateNormalTriL,
)

__all__ = [
    "Dirichlet",
    "Independent",
    "Multinomial",
    "MultivariateNormalDiag",
    "MultivariateNormalTriL",
]
