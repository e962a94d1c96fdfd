"""The registry of univariate families: each has a file, and one line here.

The exports, the conformance tests, the sweep, the manual's tables and the candidates of
`compare("auto")` follow from that line and from the family's `_listing`.
"""

from typing import TYPE_CHECKING

from .asymmetric_laplace import AsymmetricLaplace as AsymmetricLaplace
from .bernoulli import Bernoulli as Bernoulli
from .beta import Beta as Beta
from .beta_binomial import BetaBinomial as BetaBinomial
from .binomial import Binomial as Binomial
from .birnbaum_saunders import BirnbaumSaunders as BirnbaumSaunders
from .burr import Burr as Burr
from .cauchy import Cauchy as Cauchy
from .chi2 import Chi2 as Chi2
from .conway_maxwell_poisson import ConwayMaxwellPoisson as ConwayMaxwellPoisson
from .crystal_ball import CrystalBall as CrystalBall
from .dagum import Dagum as Dagum
from .exponential import Exponential as Exponential
from .exponentially_modified_gaussian import (
    ExponentiallyModifiedGaussian as ExponentiallyModifiedGaussian,
)
from .exponentiated_weibull import ExponentiatedWeibull as ExponentiatedWeibull
from .frechet import Frechet as Frechet
from .gamma import Gamma as Gamma
from .generalized_beta_prime import GeneralizedBetaPrime as GeneralizedBetaPrime
from .generalized_extreme_value import GeneralizedExtremeValue as GeneralizedExtremeValue
from .generalized_gamma import GeneralizedGamma as GeneralizedGamma
from .generalized_logistic import GeneralizedLogistic as GeneralizedLogistic
from .generalized_normal import GeneralizedNormal as GeneralizedNormal
from .generalized_pareto import GeneralizedPareto as GeneralizedPareto
from .generalized_poisson import GeneralizedPoisson as GeneralizedPoisson
from .geometric import Geometric as Geometric
from .gompertz import Gompertz as Gompertz
from .gumbel import Gumbel as Gumbel
from .gumbel_min import GumbelMin as GumbelMin
from .half_normal import HalfNormal as HalfNormal
from .inverse_gamma import InverseGamma as InverseGamma
from .inverse_gaussian import InverseGaussian as InverseGaussian
from .johnson_sb import JohnsonSB as JohnsonSB
from .johnson_su import JohnsonSU as JohnsonSU
from .kumaraswamy import Kumaraswamy as Kumaraswamy
from .laplace import Laplace as Laplace
from .log_logistic import LogLogistic as LogLogistic
from .log_normal import LogNormal as LogNormal
from .log_series import LogSeries as LogSeries
from .logistic import Logistic as Logistic
from .logit_normal import LogitNormal as LogitNormal
from .lomax import Lomax as Lomax
from .nakagami import Nakagami as Nakagami
from .negative_binomial import NegativeBinomial as NegativeBinomial
from .normal import Normal as Normal
from .normal_inverse_gaussian import NormalInverseGaussian as NormalInverseGaussian
from .pareto import Pareto as Pareto
from .pearson_iii import PearsonIII as PearsonIII
from .poisson import Poisson as Poisson
from .rayleigh import Rayleigh as Rayleigh
from .rice import Rice as Rice
from .skellam import Skellam as Skellam
from .skew_normal import SkewNormal as SkewNormal
from .student_t import StudentT as StudentT
from .triangular import Triangular as Triangular
from .tweedie import Tweedie as Tweedie
from .two_piece_student_t import TwoPieceStudentT as TwoPieceStudentT
from .uniform import Uniform as Uniform
from .voigt import Voigt as Voigt
from .von_mises import VonMises as VonMises
from .weibull import Weibull as Weibull
from .zipf import Zipf as Zipf

_FAMILIES = {name: x for name, x in globals().items() if hasattr(x, "_listing")}
if not TYPE_CHECKING:  # Type checkers read the exports from the imports.
    __all__ = list(_FAMILIES)
