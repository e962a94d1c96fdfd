"""The bijectors that the shared suite checks. A bijector gets every test by being listed."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy import special

import probgraph as pg
from probgraph import bijectors as bij

TRIANGLE = np.array([[1.5, 0.0, 0.0], [-0.4, 0.7, 0.0], [0.3, 2.0, 1.1]])


class Cubic(bij.Bijector):
    """A user's bijector with no log-determinant, direction or range."""

    def forward(self, x):
        return -np.sinh(3 * np.arcsinh(x))

    def inverse(self, y):
        return np.sinh(np.arcsinh(-y) / 3)


class BoxCox(bij.Bijector):
    """A user's bijector with a parameter and a domain."""

    power: pg.Value = bij.parameter(bij.positive)
    domain = bij.positive

    def forward(self, x):
        return (x**self.power - 1) / self.power

    def inverse(self, y):
        return (1 + self.power * y) ** (1 / self.power)


class OwnSoftplus(bij.Bijector):
    """A user's bijector with all three formulas."""

    domain = bij.real
    codomain = bij.positive

    def forward(self, x):
        return pg.softplus(x)

    def inverse(self, y):
        return y + pg.log(-pg.expm1(-y))

    def forward_log_det_jacobian(self, x):
        return -pg.softplus(-x)


def network(size=3, hidden=(5, 4)):
    return enlarged(bij.AutoregressiveNetwork(size, hidden, seed=0))


def enlarged(small):
    """A network whose weights are large enough to matter."""
    rng = np.random.default_rng(1)
    return small.with_parameters(
        {k: rng.normal(0, 0.5, v.shape) for k, v in small.parameters.items()}
    )


@dataclass
class Case:
    name: str
    bijector: bij.Bijector
    oracle: Callable | None = None
    event: tuple = ()
    positive: bool = False
    batch: tuple = ()

    def points(self, *leading):
        x = np.random.default_rng(2).uniform(-1.5, 1.5, (*leading, *self.event))
        return np.exp(x) if self.positive else x

    def __str__(self):
        return self.name


def _filled(x):
    a, b, c, d, e, f = np.moveaxis(x, -1, 0)
    zero, (d, e, a) = 0 * a, np.logaddexp(0, [d, e, a]) + 1e-5
    return np.moveaxis([[d, zero, zero], [f, e, zero], [c, b, a]], (0, 1), (-2, -1))


def _softmax(x):
    return special.softmax(np.concatenate([x, 0 * x[..., :1]], -1), -1)


def spline(x, widths, heights, slopes, start=-1.0):
    """Equation 4 of Durkan et al. (2019), for one number of any type."""
    left, bottom, slopes = start, start, [1, *slopes, 1]
    for w, h, (d0, d1) in zip(widths, heights, pairwise(slopes), strict=True):
        if left <= x < left + w:
            s, t = h / w, (x - left) / w
            cross = t * (1 - t)
            return bottom + h * (s * t**2 + d0 * cross) / (s + (d1 + d0 - 2 * s) * cross)
        left, bottom = left + w, bottom + h
    return x


def sheared(masked, size):
    """A user's `shift_and_log_scale_fn`."""
    return pg.sin(masked), pg.tanh(masked)


def mixed(masked, size):
    """A user's `bijector_fn`, which maps whole vectors."""
    return bij.Chain([bij.Shift(pg.sin(masked)), bij.ScaleMatvecTriL(TRIANGLE[:size, :size])])


KNOTS = [0.5, 1.2, 0.3], [1.1, 0.2, 0.7], [0.4, 2.5]

CASES = [
    Case("Identity", bij.Identity(), lambda x: x),
    Case("Shift", bij.Shift(2.5), lambda x: x + 2.5),
    Case("Shift batch", bij.Shift([1.0, -2.0]), lambda x: x + np.array([1, -2]), batch=(2,)),
    Case("Scale", bij.Scale(-0.3), lambda x: -0.3 * x),
    Case("Scale batch", bij.Scale([2.0, -3.0]), lambda x: x * [2, -3], batch=(2,)),
    Case("Scale by logarithm", bij.Scale(log_scale=0.4), lambda x: np.exp(0.4) * x),
    Case("Exp", bij.Exp(), np.exp),
    Case("Log", bij.Log(), np.log, positive=True),
    Case("Softplus", bij.Softplus(), lambda x: np.logaddexp(0, x)),
    Case("Softplus hinged", bij.Softplus(0.5, low=-1.0), lambda x: np.logaddexp(0, 2 * x) / 2 - 1),
    Case("Sigmoid", bij.Sigmoid(), special.expit),
    Case("Sigmoid ends", bij.Sigmoid(low=-2.0, high=5.0), lambda x: 7 * special.expit(x) - 2),
    Case("Tanh", bij.Tanh(), np.tanh),
    Case("NormalCDF", bij.NormalCDF(), special.ndtr),
    Case("Power", bij.Power(2.5), lambda x: x**2.5, positive=True),
    Case("Power negative", bij.Power(-0.5), lambda x: x**-0.5, positive=True),
    Case("Reciprocal", bij.Reciprocal(), lambda x: 1 / x, positive=True),
    Case(
        "SinhArcsinh",
        bij.SinhArcsinh(0.4, 1.7),
        lambda x: 2 * np.sinh((np.arcsinh(x) + 0.4) * 1.7) / np.sinh(np.arcsinh(2) * 1.7),
    ),
    Case("SoftmaxCentered", bij.SoftmaxCentered(), _softmax, (3,)),
    Case(
        "Ascending",
        bij.Ascending(),
        lambda x: np.cumsum(np.where([True, False, False], x, np.exp(x)), -1),
        (3,),
    ),
    Case("Permute", bij.Permute([2, 0, 1]), lambda x: x[..., [2, 0, 1]], (3,)),
    Case("Permute rows", bij.Permute([1, 0], axis=-2), lambda x: x[..., ::-1, :], (2, 3)),
    Case("ScaleMatvecTriL", bij.ScaleMatvecTriL(TRIANGLE), lambda x: x @ TRIANGLE.T, (3,)),
    Case(
        "ScaleMatvecTriL batch",
        bij.ScaleMatvecTriL([TRIANGLE, 2 * TRIANGLE], adjoint=True),
        lambda x: x @ TRIANGLE * [[1], [2]],
        (3,),
        batch=(2,),
    ),
    Case("FillScaleTriL", bij.FillScaleTriL(), _filled, (6,)),
    Case("FillScaleTriL exp", bij.FillScaleTriL(bij.Exp(), diag_shift=None), event=(3,)),
    Case("Invert", bij.Invert(bij.Softplus()), lambda x: np.log(np.expm1(x)), positive=True),
    Case("Chain empty", bij.Chain([]), lambda x: x),
    Case("Chain", bij.Chain([bij.Exp(), bij.Scale(-2.0)]), lambda x: np.exp(-2 * x)),
    Case(
        "Chain of ranks",
        bij.Chain([bij.Shift([1.0, 2.0, 3.0]), bij.ScaleMatvecTriL(TRIANGLE), bij.Scale(2.0)]),
        lambda x: 2 * x @ TRIANGLE.T + [1, 2, 3],
        (3,),
    ),
    Case(
        "Chain of sizes",
        bij.Chain([bij.SoftmaxCentered(), bij.Tanh()]),
        lambda x: _softmax(np.tanh(x)),
        (2,),
    ),
    Case(
        "Chain to matrices",
        bij.Chain([bij.FillScaleTriL(), bij.Scale(3.0)]),
        lambda x: _filled(3 * x),
        (6,),
    ),
    Case("flow", bij.MaskedAutoregressiveFlow(network()), event=(3,)),
    Case("flow unrolled", bij.MaskedAutoregressiveFlow(network(), unroll_loop=True), event=(3,)),
    Case("inverse flow", bij.Invert(bij.MaskedAutoregressiveFlow(network())), event=(3,)),
    Case("spline", bij.RationalQuadraticSpline(*KNOTS), np.vectorize(lambda x: spline(x, *KNOTS))),
    Case(
        "spline batch",
        bij.RationalQuadraticSpline([[1, 2], [2, 0.5]], [[2.5, 0.5], [1, 1.5]], 0.7, [-2, -1]),
        batch=(2,),
    ),
    Case(
        "coupling",
        bij.RealNVP(1, shift_and_log_scale_fn=sheared),
        lambda x: np.where([1, 0, 0], x, x * np.exp(np.tanh(x[..., :1])) + np.sin(x[..., :1])),
        (3,),
    ),
    Case(
        "coupling of vectors",
        bij.RealNVP(fraction_masked=-0.3, bijector_fn=mixed),
        lambda x: np.concatenate(
            [x[..., :2] @ TRIANGLE[:2, :2].T + np.sin(x[..., 2:]), x[..., 2:]], -1
        ),
        (3,),
    ),
    Case(
        "coupling network",
        bij.RealNVP(-2, shift_and_log_scale_fn=enlarged(bij.CouplingNetwork(2, 1, [4]))),
        event=(3,),
    ),
    Case(
        "coupled splines",
        bij.RealNVP(1, bijector_fn=enlarged(bij.SplineNetwork(1, 2, [3], bins=3))),
        event=(3,),
    ),
    Case("user's", Cubic(), lambda x: -(4 * x**3 + 3 * x)),
    Case("user's batch", BoxCox([0.5, 2.0]), positive=True, batch=(2,)),
    Case("user's in full", OwnSoftplus(), lambda x: np.logaddexp(0, x)),
]
