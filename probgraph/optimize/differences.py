"""An objective with an exact gradient and no Hessian: differences for it, and steps without it."""

from collections.abc import Callable

import numpy as np
from scipy import linalg

from probgraph.compiler import Request, Sums
from probgraph.graph import Array
from probgraph.graph.floats import LEAST_NORMAL
from probgraph.optimize.newton import BACKTRACKING, LONGEST_LOG_STEP, Report, is_sufficient
from probgraph.optimize.objective import Bounds, Objective, Point, Unconstrained

# A step, in standard errors, or as a share of the way to a bound if that is less.
_STEP = 1e-4
# A coordinate that is this share of its size from a bound has no room for a step.
_NO_ROOM = 1e-10
# Steps are taken again, at most so often, if their squares were wrong by more than this factor.
_ROUNDS, _MISJUDGED = 3, 1e6
# A forward difference errs by a share of the greatest curvature, which could hide a ridge. So it is
# made central if the least is below this share of that, so many standard errors from a maximum.
_RESOLVED, _NEAR = 0.03, 0.01
# A Hessian serves this many standard errors away, if it predicts the gradient there to this share.
_NEARBY = 2e-3
# Of a matrix with a unit diagonal, the least eigenvalue and the largest entry that are believed.
_LEAST_EIGENVALUE, _LARGEST = 1e-13, 1e3
# Quasi-Newton steps end at this decrement, from which one Hessian can verify a maximum. They also
# end after so many, or once a logarithm has gone this far, which Newton's method must diagnose.
_CLOSE, _MOST_STEPS, _FARTHEST_LOG = 1e-7, 60, 6.0


class Differenced(Objective):
    """Adds a Hessian, from differences of the gradient.

    Steps go along axes in which the last Hessian is the identity, so that neither units nor
    correlations cost accuracy. `guess` gives a matrix that stands in for it the first time.
    """

    has_terms, is_costly = False, True

    def __init__(self, objective: Objective, bounds: Bounds, guess: Callable[[Array], Array]):
        self._objective, self._bounds, self._guess = objective, bounds, guess
        self.weight, self.unit = objective.weight, objective.unit
        self._last: tuple[Array, Array, Array] | None = None  # A point, its gradient and Hessian.
        self._first: tuple[Array, Sums] | None = None  # The last point that had a gradient.

    def evaluate(self, request: Request) -> Sums:
        z, order, directions = request[:3]
        if self._first and np.array_equal(self._first[0], z):
            sums = self._first[1]
        else:
            sums = self._objective.evaluate(Request(z, min(order, 1)))
            self._first = (z.copy(), sums) if order else self._first
        if order < 2:
            return sums
        hessian = np.full((len(z), len(z)), np.nan)
        if np.isfinite(sums.value + sums.gradient.sum()):
            hessian = self._hessian(z, sums.gradient)
        return sums._replace(hessian=hessian if directions is None else hessian @ directions)

    def _hessian(self, z: Array, gradient: Array) -> Array:
        room = np.minimum(z - self._bounds.low, self._bounds.high - z)
        free = np.flatnonzero((room > _NO_ROOM * abs(z)) & (room**-2 < np.inf))
        among, hessian = np.ix_(free, free), np.zeros((len(z), len(z)))
        if not free.size:
            return hessian

        def root_of(matrix: Array) -> Array:
            """R, for which the columns of R^-1 are the axes."""
            is_unknown = (matrix.diagonal() == 0) & np.isinf(room)
            limits = np.where(is_unknown, np.maximum(abs(z), 1), room)
            return _root(matrix[among], limits[free] ** -2.0)

        root = root_of(self._last[2] if self._last else np.nan_to_num(self._guess(z)))
        if self._last and _still_holds(self._last, z, gradient, room):
            return self._last[2]
        for _ in range(_ROUNDS):
            measured = self._measured(z, gradient, free, axes := _inverse(root))
            if not np.isfinite(measured).all():
                return np.full_like(hessian, np.nan)
            hessian[among] = measured
            if not np.isfinite(whitened := (root := root_of(hessian)) @ axes).all():
                return np.full_like(hessian, np.nan)
            ratios = linalg.svdvals(whitened) ** 2
            if 1 / _MISJUDGED < ratios.min() <= ratios.max() < _MISJUDGED:
                break
        sizes = abs(np.linalg.eigvalsh(axes.T @ measured @ axes))
        is_near = np.linalg.norm(gradient[free] @ _inverse(root)) < _NEAR
        if is_near and sizes.min() < _RESOLVED * sizes.max():
            hessian[among] = (measured + self._measured(z, gradient, free, -axes)) / 2
        self._last = z.copy(), gradient, hessian
        return hessian

    def _measured(self, z: Array, gradient: Array, free: Array, axes: Array) -> Array:
        points = np.tile(z, (len(free), 1))
        points[:, free] += _STEP * axes.T
        steps = (points - z)[:, free].T
        changes = [self._objective.evaluate(Request(x, 1)).gradient - gradient for x in points]
        whitened = steps.T @ np.transpose(changes)[free]
        # Of an entry and its mirror image, the one from the flatter axis's slope has less error.
        sizes = abs(whitened.diagonal()) + LEAST_NORMAL
        weighted = whitened * (sizes / np.add.outer(sizes, sizes))
        back = _inverse(steps)
        return np.asarray(back.T @ (weighted + weighted.T) @ back)


def _still_holds(last: tuple[Array, Array, Array], z: Array, gradient: Array, room: Array) -> bool:
    """Whether the Hessian at the last point serves at z."""
    move, change, root = z - last[0], gradient - last[1], _root(last[2])
    axes, length = _inverse(root), np.linalg.norm(root @ move)
    miss = np.linalg.norm((change - last[2] @ move) @ axes)
    # On a ridge that bends with a bound, the curvature is all a slope's, and changes with that.
    bend = np.max(abs(change) * room, where=room < np.inf, initial=0)
    bend *= np.max(np.vecdot(axes, axes) / room**2)
    return bool(length <= _NEARBY and miss <= _NEARBY * length and bend <= _NEARBY)


def _root(matrix: Array, added: Array | float = 0.0) -> Array:
    """The upper Cholesky factor of a matrix with its eigenvalues made positive, plus a diagonal."""
    scale = np.sqrt(abs(matrix.diagonal()) + added)
    scale[scale == 0] = 1
    values, vectors = np.linalg.eigh((matrix / scale / scale[:, None]).clip(-_LARGEST, _LARGEST))
    positive = (
        vectors * np.maximum(abs(values), _LEAST_EIGENVALUE * abs(values).max(initial=1))
    ) @ vectors.T
    return np.asarray(np.linalg.cholesky(positive + np.diag(added / scale**2)).T * scale)


def _inverse(triangle: Array) -> Array:
    return np.asarray(linalg.lapack.dtrtri(triangle)[0])


def _covariance(objective: Unconstrained, point: Point) -> Array:
    """The inverse information, made positive, with no logarithm's variance above 1."""
    factor = _inverse(_root(point.information, 1.0 * objective.is_bounded))
    return np.asarray(factor @ factor.T)


def approached(objective: Unconstrained, start: Array, report: Report) -> Array:
    """A point nearer to a maximum, by BFGS steps from the Hessian at the start."""
    if not (start.size and (point := objective.at(start)).is_finite):
        return start
    covariance = _covariance(objective, point)
    for _ in range(_MOST_STEPS):
        step = covariance @ point.gradient
        is_close = point.gradient @ step < _CLOSE * objective.unit
        if is_close or objective.log_step(point.u - start) > _FARTHEST_LOG:
            break
        step /= max(2 * objective.log_step(step) / LONGEST_LOG_STEP, 1)
        for move in (share * step for share in (1, *BACKTRACKING[:4])):
            value, gradient = objective.value_and_gradient(point.u + move)
            if is_sufficient(point, value, point.gradient @ move) and np.isfinite(gradient).all():
                break
        else:
            break
        fall = point.gradient - gradient
        point = point._replace(u=point.u + move, value=value, gradient=gradient)
        if (curvature := move @ fall) > 0:
            projection = np.eye(len(move)) - np.outer(move, fall) / curvature
            covariance = projection @ covariance @ projection.T + np.outer(move, move) / curvature
        elif (measured := objective.at(point.u)).is_finite:
            point, covariance = measured, _covariance(objective, measured)
        report()
    return point.u
