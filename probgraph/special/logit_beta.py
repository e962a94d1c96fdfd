"""The density of the logit of a Beta(a, b) draw, right at any size of the shapes."""

import numpy as np

from probgraph import ops
from probgraph.graph import Tensor, Value, elementwise
from probgraph.special.definition import in_float64
from probgraph.special.gamma import betaln, log_rising
from probgraph.special.kernels import saddle_point
from probgraph.special.kernels.branches import Floats


@elementwise
@in_float64
def log_logit_beta_density(a: Floats, b: Floats, y: Floats) -> Floats:
    """a log(p) + b log(1 - p) - log B(a, b), for p = sigmoid(y)."""
    mass: Floats = saddle_point.log_binomial(a, b, *_shares(y))
    return mass - np.log(1 / a + 1 / b)


@log_logit_beta_density.vjp
def _density_vjp(g: Tensor, _: Tensor, a: Tensor, b: Tensor, y: Tensor) -> tuple[Value, ...]:
    slopes = _score(a, b, y), _score(b, a, -y), a * ops.sigmoid(-y) - b * ops.sigmoid(y)
    return tuple(ops.chain(g, slope) for slope in slopes)


@log_logit_beta_density.expansion
def _density_expansion(a: Value, b: Value, y: Value) -> Value:
    return -a * ops.softplus(-y) - b * ops.softplus(y) - betaln(a, b)


@elementwise
@in_float64
def _score(a: Floats, b: Floats, y: Floats) -> Floats:
    """The derivative in a."""
    return saddle_point.beta_score(a, b, *_shares(y)[:3])


@_score.vjp
def _score_vjp(g: Tensor, _: Tensor, a: Tensor, b: Tensor, y: Tensor) -> tuple[Value, ...]:
    slopes = log_rising(a, b, order=2), ops.polygamma(1, a + b), ops.sigmoid(-y)
    return tuple(ops.chain(g, slope) for slope in slopes)


def _shares(y: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    """p, 1 - p and their logarithms, from one exponential."""
    odds, is_low = np.exp(-abs(y)), y < 0
    larger, log_larger = 1 / (1 + odds), -np.log1p(odds)
    p, q = np.where(is_low, odds, 1.0) * larger, np.where(is_low, 1.0, odds) * larger
    return p, q, log_larger + np.minimum(y, 0), log_larger - np.maximum(y, 0)
