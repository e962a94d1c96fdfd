"""Laws whose draws are vectors or larger arrays."""

from probgraph.distributions.multivariate.dirichlet import Dirichlet
from probgraph.distributions.multivariate.dirichlet_multinomial import DirichletMultinomial
from probgraph.distributions.multivariate.hidden_markov import HiddenMarkovModel
from probgraph.distributions.multivariate.independent import Independent
from probgraph.distributions.multivariate.multinomial import Multinomial
from probgraph.distributions.multivariate.normal import (
    MultivariateNormalDiag,
    MultivariateNormalTriL,
)
from probgraph.distributions.multivariate.student_t import MultivariateStudentT

__all__ = [
    "Dirichlet",
    "DirichletMultinomial",
    "HiddenMarkovModel",
    "Independent",
    "Multinomial",
    "MultivariateNormalDiag",
    "MultivariateNormalTriL",
    "MultivariateStudentT",
]
