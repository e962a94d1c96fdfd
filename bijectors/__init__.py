"""Invertible maps with their log-determinants, and what it takes to write a new one."""

from probgraph.bijectors.affine import Identity, Scale, Shift
from probgraph.bijectors.autoregressive import MaskedAutoregressiveFlow
from probgraph.bijectors.bijector import Bijector
from probgraph.bijectors.composition import Chain, Invert
from probgraph.bijectors.coupling import RealNVP
from probgraph.bijectors.exponential import Exp, Log, Softplus
from probgraph.bijectors.fill_scale_tril import FillScaleTriL
from probgraph.bijectors.network import AutoregressiveNetwork, CouplingNetwork, SplineNetwork
from probgraph.bijectors.powers import Power, Reciprocal, SinhArcsinh
from probgraph.bijectors.sigmoids import NormalCDF, Sigmoid, Tanh
from probgraph.bijectors.spline import RationalQuadraticSpline
from probgraph.bijectors.vectors import Ascending, Permute, ScaleMatvecTriL, SoftmaxCentered
from probgraph.parameters import Interval, parameter, positive, real, real_vector

__all__ = [
    "Ascending",
    "AutoregressiveNetwork",
    "Bijector",
    "Chain",
    "CouplingNetwork",
    "Exp",
    "FillScaleTriL",
    "Identity",
    "Interval",
    "Invert",
    "Log",
    "MaskedAutoregressiveFlow",
    "NormalCDF",
    "Permute",
    "Power",
    "RationalQuadraticSpline",
    "RealNVP",
    "Reciprocal",
    "Scale",
    "ScaleMatvecTriL",
    "Shift",
    "Sigmoid",
    "SinhArcsinh",
    "SoftmaxCentered",
    "Softplus",
    "SplineNetwork",
    "Tanh",
    "parameter",
    "positive",
    "real",
    "real_vector",
]
