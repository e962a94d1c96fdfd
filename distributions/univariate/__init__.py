"""The univariate families, one in each file."""

from probgraph.distributions.univariate.bernoulli import Bernoulli
from probgraph.distributions.univariate.beta import Beta
from probgraph.distributions.univariate.beta_binomial import BetaBinomial
from probgraph.distributions.univariate.binomial import Binomial
from probgraph.distributions.univariate.cauchy import Cauchy
from probgraph.distributions.univariate.chi2 import Chi2
from probgraph.distributions.univariate.exponential import Exponential
from probgraph.distributions.univariate.gamma import Gamma
from probgraph.distributions.univariate.generalized_extreme_value import GeneralizedExtremeValue
from probgraph.distributions.univariate.generalized_pareto import GeneralizedPareto
from probgraph.distributions.univariate.geometric import Geometric
from probgraph.distributions.univariate.gumbel import Gumbel
from probgraph.distributions.univariate.half_normal import HalfNormal
from probgraph.distributions.univariate.inverse_gamma import InverseGamma
from probgraph.distributions.univariate.inverse_gaussian import InverseGaussian
from probgraph.distributions.univariate.laplace import Laplace
from probgraph.distributions.univariate.log_logistic import LogLogistic
from probgraph.distributions.univariate.log_normal import LogNormal
from probgraph.distributions.univariate.logistic import Logistic
from probgraph.distributions.univariate.negative_binomial import NegativeBinomial
from probgraph.distributions.univariate.normal import Normal
from probgraph.distributions.univariate.pareto import Pareto
from probgraph.distributions.univariate.poisson import Poisson
from probgraph.distributions.univariate.skew_normal import SkewNormal
from probgraph.distributions.univariate.student_t import StudentT
from probgraph.distributions.univariate.uniform import Uniform
from probgraph.distributions.univariate.weibull import Weibull

__all__ = [
    "Bernoulli",
    "Beta",
    "BetaBinomial",
    "Binomial",
    "Cauchy",
    "Chi2",
    "Exponential",
    "Gamma",
    "GeneralizedExtremeValue",
    "GeneralizedPareto",
    "Geometric",
    "Gumbel",
    "HalfNormal",
    "InverseGamma",
    "InverseGaussian",
    "Laplace",
    "LogLogistic",
    "LogNormal",
    "Logistic",
    "NegativeBinomial",
    "Normal",
    "Pareto",
    "Poisson",
    "SkewNormal",
    "StudentT",
    "Uniform",
    "Weibull",
]
