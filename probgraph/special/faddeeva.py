"""Faddeeva's function w(z) = exp(-z^2) erfc(-i z), whose real part is the Voigt profile."""

from math import pi, sqrt

import numpy as np
from numpy.typing import NDArray
from scipy import special

from probgraph import ops
from probgraph.graph import Array, Tensor, Value, elementwise
from probgraph.special.kernels.branches import Floats, piecewise

Complex = NDArray[np.complex128]

# From this |z| on, so many terms of the asymptotic series give 17 digits.
_SERIES_START = 7.0
_SERIES_TERMS = 26
# The series lacks exp(-z^2), which counts in the real part next to the real axis.
_NEAR_AXIS = 0.5


@elementwise(outputs=2, dtype=lambda *_, **__: np.dtype(np.float64))
def faddeeva(x: Array, y: Array, *, n: int = 0) -> tuple[Array, Array]:
    """The real and imaginary parts of the nth derivative of w at x + i y, for y >= 0."""

    def near(x: Floats, y: Floats) -> Floats:
        z = x + 1j * y
        return _parts(_derivative(z, special.wofz(z), 2j / sqrt(pi), n))

    def far(x: Floats, y: Floats) -> Floats:
        # The recurrence would lose the digits of z^2 at each step; DLMF 7.12.1 loses none.
        z = x + 1j * y
        inverse_square, total = z**-2, np.zeros((), complex)
        for k in range(_SERIES_TERMS, -1, -1):
            total = special.poch(2 * k + 1, n) + (k + 0.5) * inverse_square * total
        gaussian = np.where(y < _NEAR_AXIS, _derivative(z, np.exp(-z * z), 0, n), 0)
        return _parts(1j / sqrt(pi) * (-1) ** n * total / z ** (n + 1) + gaussian)

    # SciPy's own value is accurate everywhere.
    real, imaginary = piecewise((np.hypot(x, y) > _SERIES_START) & (n > 0), far, near, x, y)
    return real, imaginary


@faddeeva.vjp
def _faddeeva_vjp(
    g: tuple[Tensor | None, ...], _: tuple[Tensor, ...], x: Tensor, y: Tensor, *, n: int = 0
) -> tuple[Value, Value]:
    by_real, by_imaginary = (0.0 if each is None else each for each in g)
    real, imaginary = faddeeva(x, y, n=n + 1)
    return (
        ops.chain(by_real, real) + ops.chain(by_imaginary, imaginary),
        ops.chain(by_imaginary, real) - ops.chain(by_real, imaginary),
    )


def _derivative(z: Complex, value: Complex, constant: complex, n: int) -> Complex:
    """The nth derivative of a solution of w' = constant - 2 z w."""
    term: Complex | complex = constant
    for k in range(1, n + 1):
        value, term = term - 2 * z * value, -2 * k * value
    return value


def _parts(w: Complex) -> Floats:
    return np.array([w.real, w.imag])
