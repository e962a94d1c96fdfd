"""The function to maximise: in its own bounded coordinates z, and in unconstrained ones u."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.special import expit

from probgraph.compiler import NOT_ASKED, Request, Sums, Variant
from probgraph.compiler.assembly import sparse_sum
from probgraph.compiler.summand import LARGEST_HESSIAN
from probgraph.graph import Array
from probgraph.graph.floats import EPSILON

# A start on or beyond an end is moved inside by this share of the range, or of the end's size.
_INSET = 1e-2
# The rounding error of a sum, as a share of its terms' size: a few ulps from each term's formula.
_SUM_ERROR = 4 * EPSILON


class Bounds:
    """Maps the real line onto each coordinate's range, by exp or by a sigmoid.

    A wide range around zero is measured from zero. Measured from an end such as 1e15, it could
    not resolve an estimate of ordinary size. The coordinates lie along the last axis.

    Attributes:
        is_bounded: Which coordinates have a finite end, and so become logarithms or logits, or
            are logits already.
        is_identity: Whether none has.
    """

    def __init__(self, low: Array, high: Array, is_logit: Array | bool = False) -> None:
        self.low, self.high = low, high
        below, above = low > -np.inf, high < np.inf
        self.is_bounded = below | above | is_logit
        self.is_identity = not np.count_nonzero(self.is_bounded)
        wide = (below | above) & (low <= -1) & (high >= 1)
        self._wide, self._between = wide.nonzero()[0], ((below & above) > wide).nonzero()[0]
        self._half = (below != above) > wide
        # The way into a half-line from its end. Both are 0 for any other range.
        self._sign = np.subtract(below, above, dtype=float) * self._half
        self._end = np.where(self._half, np.where(below, low, high), 0.0)

    def constrain(self, u: Array) -> Array:
        return self.expand(u)[0]

    def expand(self, u: Array) -> tuple[Array, Array, Array]:
        """The coordinates z, with their first and second derivatives in u."""
        first = np.exp(self._sign * u)
        second = self._sign * first
        z = np.where(self._half, self._end + second, u)
        if (both := self._between).size:
            low, high, logit = self.low[both], self.high[both], u.take(both, -1)
            width, p, q = high - low, expit(logit), expit(-logit)
            z[..., both] = np.where(p < q, low + width * p, high - width * q)
            first[..., both] = slope = width * p * q
            second[..., both] = slope * (q - p)
        if (wide := self._wide).size:
            low, high, logit = self.low[wide], self.high[wide], u.take(wide, -1)
            ahead, behind = np.where(logit > 0, high, low), np.where(logit > 0, low, high)
            near, far, decay = 1 / ahead, -1 / behind, np.exp(-np.abs(logit))
            divisor = near + far * decay
            from_zero = -np.expm1(-np.abs(logit)) / divisor
            share_left = decay / divisor * (near + far)
            z[..., wide] = np.where(share_left < 0.5, ahead - ahead * share_left, from_zero)
            first[..., wide] = slope = share_left / np.abs(divisor)
            second[..., wide] = slope * (far * decay - near) / np.abs(divisor)
        return z, first, second

    def unconstrain(self, z: Array) -> Array:
        """The inverse of `constrain`, with a coordinate on or beyond an end moved inside."""
        gap = np.where(self._half, z - self._end, 1.0) * (self._sign + ~self._half)
        if np.count_nonzero(gap > 0) < gap.size:
            least = _INSET * (abs(self._end) + (self._end == 0))
            gap = np.where(gap > 0, gap, np.maximum(-gap, least))
        u = np.where(self._half, self._sign * np.log(gap), z)
        if (both := self._between).size:
            low, high, within = self.low[both], self.high[both], z.take(both, -1)
            gaps, width = np.array([within - low, high - within]), high - low
            logs = np.log(np.where(gaps > 0, np.minimum(gaps, width), _INSET * width))
            u[..., both] = logs[0] - logs[1]
        if (wide := self._wide).size:
            shares = np.array([z.take(wide, -1) / end[wide] for end in (self.low, self.high)])
            logs = np.log1p(-np.where(shares < 1, shares, 1 - _INSET))
            u[..., wide] = logs[0] - logs[1]
        return u

    def log_step(self, move: Array, among: Array | slice = slice(None)) -> Array:
        """The most that a move, `among` some coordinates, changes any logarithm or logit."""
        longest: Array = np.maximum.reduce(abs(move), -1, initial=0, where=self.is_bounded[among])
        return longest


class Objective(ABC):
    """A log density, up to a constant. Evaluate it with NumPy's floating-point warnings off."""

    # The number of terms that it sums, which sets the scale of its information.
    weight: float = 0.0
    # A change of value that matters statistically: 1, unless the terms have tiny weights.
    unit: float = 1.0
    # Whether its terms are known one by one, as the outer-product variant needs.
    has_terms: bool = True
    # Whether its Hessian takes a search for each coordinate, so that probes must be few.
    is_costly: bool = False

    @abstractmethod
    def evaluate(self, request: Request) -> Sums:
        """The value and the derivatives at a point."""


class Sum(Objective):
    """The sum of objectives, each in the coordinates at some positions."""

    def __init__(self, parts: Sequence[tuple[Objective, Array]]) -> None:
        self.parts = parts
        self.weight = sum(part.weight for part, _ in parts)
        self.unit = min(part.unit for part, _ in parts)
        self.is_costly = any(part.is_costly for part, _ in parts)
        self.has_terms = all(part.has_terms for part, _ in parts)

    def evaluate(self, request: Request) -> Sums:
        z, order, directions = request[:3]
        value, magnitude, gradient = 0.0, 0.0, np.zeros(len(z))
        hessian, blocks = NOT_ASKED if directions is None else np.zeros(directions.shape), []
        for part, at in self.parts:
            along = None if directions is None else directions[at]
            sums = part.evaluate(request._replace(z=z[at], directions=along))
            value, magnitude = value + sums.value, magnitude + sums.magnitude
            gradient[at] += sums.gradient
            if directions is not None:
                hessian[at] += sums.hessian
            elif order == 2:
                blocks.append((at, at, sums.hessian))
        if blocks:
            is_sparse = not all(isinstance(block, np.ndarray) for *_, block in blocks)
            hessian = (sparse_sum if is_sparse else _dense_sum)(blocks, len(z))
        return Sums(value, magnitude, gradient, hessian)


def _dense_sum(blocks: Sequence[tuple[Array, Array, Array]], size: int) -> Array:
    whole = np.zeros((size, size))
    for rows, columns, block in blocks:
        whole[np.ix_(rows, columns)] += block
    return whole


class Point(NamedTuple):
    """The objective at `u`. In a batch, every field has the members along its first axis."""

    u: Array
    value: Any
    gradient: Array
    information: Any  # Minus the Hessian: an array, or a sparse one in CSR form.
    noise: Any  # A bound on the value's rounding error.
    resolution: Any  # One ulp of the coordinates, in standard errors.

    @classmethod
    def of(cls, u: Array, sums: Sums, z: Array, first: Array, second: Array) -> Self:
        """Carry sums at z over to u, given the first and second derivatives of z in u."""
        value, magnitude, gradient, hessian = sums
        resolution = EPSILON * np.vecdot(abs(z), np.sqrt(abs(diagonal(hessian))))
        if isinstance(hessian, np.ndarray):
            information = np.multiply(hessian * first[..., None], -first[..., None, :], order="C")
            flat = information.reshape(*u.shape[:-1], u.shape[-1] ** 2)
            flat[..., :: u.shape[-1] + 1] -= gradient * second
        else:
            information = _sparse_information(hessian, first, gradient * second)
        noise = _SUM_ERROR * magnitude + resolution + resolution * resolution
        return cls(u, value, gradient * first, information, noise, resolution)

    def among(self, free: Array) -> Self:
        """A single point, in the coordinates that a mask leaves free."""
        information = self.information[free][:, free]
        return self._replace(u=self.u[free], gradient=self.gradient[free], information=information)

    @property
    def is_finite(self) -> bool:
        """Whether the value and both derivatives of a single point are."""
        return math.isfinite(self.value + self.information.sum() + np.add.reduce(self.gradient))


def _sparse_information(hessian: Any, first: Array, added: Array) -> Any:
    information = -hessian.tocsr()
    information.data *= np.repeat(first, np.diff(information.indptr))
    information.data *= first[information.indices]
    return information - sparse.diags_array(added, format="csr") if added.any() else information


def diagonal(matrices: Any) -> Array:
    found: Array = matrices.diagonal() if matrices.ndim == 2 else matrices.diagonal(0, -2, -1)
    return found


@dataclass(frozen=True, eq=False)
class Unconstrained:
    """An objective as the optimizers see it: in unconstrained numbers, some of them held."""

    objective: Objective
    bounds: Bounds
    variant: Variant = "exact"
    smoothing: float = 0.0
    anchor: Array | None = None  # With `free`, the point at which the other coordinates are held.
    # The positions of the coordinates that vary.
    free: Array | slice = field(default_factory=lambda: slice(None))
    keeps_sparse: bool = False  # Whether a sparse Hessian stays so, even if it need not.

    @property
    def unit(self) -> float:
        return self.objective.unit

    @property
    def weight(self) -> float:
        return self.objective.weight

    @cached_property
    def is_bounded(self) -> Array:
        """Which free coordinates are logarithms or logits, so that a step of 1 has a meaning."""
        return self.bounds.is_bounded[self.free]

    def log_step(self, move: Array) -> float:
        """The most that a move changes any of those."""
        return 0.0 if self.bounds.is_identity else float(self.bounds.log_step(move, self.free))

    def restricted(self, u: Array, held: Array) -> Self:
        """The objective in the coordinates that the mask `held` leaves free."""
        free = np.arange(len(self.bounds.low))[self.free]
        return replace(self, anchor=self.whole(u), free=free[~held])

    def whole(self, u: Array) -> Array:
        """All the unconstrained coordinates, given the free ones."""
        if self.anchor is None:
            return u
        result = self.anchor.copy()
        result[self.free] = u
        return result

    def value(self, u: Array) -> float:
        """The value; -inf where it is undefined."""
        value = float(self._sums(u, 0)[0].value)
        return value if value == value else -math.inf

    def value_and_gradient(self, u: Array) -> tuple[float, Array]:
        sums, _, first, _ = self._sums(u, 1)
        return float(sums.value), sums.gradient[self.free] * first

    def at(self, u: Array) -> Point:
        sums, z, first, second = self._sums(u, 2)
        if not (
            isinstance(sums.hessian, np.ndarray) or self.keeps_sparse or len(u) > LARGEST_HESSIAN
        ):
            sums = sums._replace(hessian=sums.hessian.toarray())
        if self.anchor is not None:
            hessian = sums.hessian[self.free][:, self.free]
            sums = sums._replace(gradient=sums.gradient[self.free], hessian=hessian)
        return Point.of(u, sums, z, first, second)

    def information_times(self, u: Array, directions: Array) -> Array:
        """The information times some columns, without forming it."""
        sums, _, first, second = self._sums(u, 2, directions)
        own = (sums.gradient[self.free] * second)[:, None] * directions
        product: Array = -first[:, None] * sums.hessian[self.free] - own
        return product

    def _sums(self, u: Array, order: int, along: Any = None) -> tuple[Sums, Array, Array, Array]:
        z, first, second = self.bounds.expand(self.whole(u))
        directions = None
        if along is not None:
            directions = np.zeros((len(z), along.shape[1]))
            directions[self.free] = first[self.free, None] * along
        sums = self.objective.evaluate(Request(z, order, directions, self.variant, self.smoothing))
        return sums, z[self.free], first[self.free], second[self.free]
