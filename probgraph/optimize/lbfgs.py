"""Maximising and verifying without a Hessian, for objectives with many coordinates."""

from collections.abc import Callable
from typing import Any

import numpy as np

from probgraph.graph import Array
from probgraph.optimize.newton import STEADY, Report
from probgraph.optimize.objective import Unconstrained

# The coordinates are scaled anew after so many steps, unless those gained less than this.
_STEPS_IN_A_ROUND, _LEAST_GAIN = 300, 1e-8
# Tighter than SciPy's defaults, so that the rounds decide when to stop.
_SCIPY_OPTIONS = {"ftol": 1e-15, "gtol": 1e-7, "maxcor": 20}
# Each round takes the root of the scales' error, so that six bring 1e30 down to a factor of three.
_SCALING_ROUNDS, _PROBES = 6, 4
# Conjugate gradients end at this squared relative residual, and take a lower curvature for none.
_SOLVER_STEPS, _SOLVER_TOLERANCE = 500, 1e-10
# The largest decrement at a verified maximum, and one that is zero but for underflow.
_LARGEST_DECREMENT, _NO_DECREMENT = 1e-6, 1e-30


def lbfgs(objective: Unconstrained, u: Array, limit: int, report: Report) -> tuple[Array, int]:
    """Run SciPy's L-BFGS in rescaled coordinates until it stops gaining; count its steps."""
    from scipy import optimize

    def loss(t: Array, origin: Array, scale: Array, base: float) -> tuple[float, Array]:
        value, gradient = objective.value_and_gradient(origin + scale * t)
        if np.isfinite(value + gradient.sum()):
            return base - value, -scale * gradient
        # The line search cannot back away from an infinity, but does from a steep bowl.
        return objective.unit + t @ t, 2 * t

    used, value = 0, objective.value(u)
    while used < limit:
        scale = _scales(objective, u)
        options = {"maxiter": min(_STEPS_IN_A_ROUND, limit - used), **_SCIPY_OPTIONS}
        settings: Any = {"jac": True, "callback": lambda _: report(), "options": options}
        found = optimize.minimize(loss, np.zeros(len(u)), (u, scale, value), "L-BFGS-B", **settings)
        used += max(found.nit, 1)
        if found.fun < 0:
            u, value = u + scale * found.x, value - found.fun
        if not found.fun < -_LEAST_GAIN * objective.unit:
            break
    return u, used


def _scales(objective: Unconstrained, u: Array) -> Array:
    """Units that give the Hessian's rows about unit length: Ruiz's scaling, by random probes."""
    rng, scale = np.random.default_rng(0), np.ones(len(u))
    for _ in range(_SCALING_ROUNDS):
        probes = scale[:, None] * rng.choice([-1.0, 1.0], (len(u), _PROBES))
        images = scale[:, None] * objective.information_times(u, probes)
        lengths = np.sqrt(np.square(images).mean(1))
        scale = scale / np.sqrt(np.where((lengths > 0) & (lengths < np.inf), lengths, 1))
    return np.where(objective.is_bounded, np.minimum(scale, 1), scale)


def irregular_direction(objective: Unconstrained, u: Array) -> Array | None:
    """None at a regular maximum, and otherwise a direction along which it is not one.

    Conjugate gradients converge on a random vector only if the information is positive definite.
    Newton's step must then gain nothing, and leave the information as it was.
    """
    scale = _scales(objective, u)

    def times(v: Array, at: Array = u) -> Array:
        return scale * objective.information_times(at, (scale * v)[:, None])[:, 0]

    solution, solved = _conjugate_gradients(times, np.random.default_rng(0).normal(size=len(u)))
    if not solved:
        return solution
    gradient = scale * objective.value_and_gradient(u)[1]
    step, solved = _conjugate_gradients(times, gradient)
    decrement = step @ gradient
    change = abs(step @ times(step, u + scale * step) - decrement)
    is_regular = solved and change <= STEADY * decrement + _NO_DECREMENT
    return None if is_regular and decrement < _LARGEST_DECREMENT * objective.unit else step


def _conjugate_gradients(times: Callable[[Array], Array], target: Array) -> tuple[Array, bool]:
    # SciPy's solver does not report negative curvature, which is the point here.
    solution, residual, direction = np.zeros(len(target)), target, target
    for _ in range(_SOLVER_STEPS):
        size = residual @ residual
        if size <= _SOLVER_TOLERANCE * (target @ target):
            return solution, True
        image = times(direction)
        if not (curvature := direction @ image) > _SOLVER_TOLERANCE * (direction @ direction):
            break
        solution = solution + size / curvature * direction
        residual = residual - size / curvature * image
        direction = residual + (residual @ residual) / size * direction
    return direction, False
