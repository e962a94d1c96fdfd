"""Climbing and verifying without a Hessian, for models with many parameters."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from probgraph.fitting.search.objective import Objective
from probgraph.graph import Array

_ROUND = 300
_SCALING_ROUNDS, _PROBES = 6, 4
_SOLVER_STEPS = 500


def approach(
    objective: Objective, u: Array, limit: int, report: Callable[[], object]
) -> tuple[Array, int]:
    """Run SciPy's L-BFGS in rescaled coordinates until it stops gaining; count its steps."""
    from scipy import optimize

    used, value = 0, objective.value(u)
    while used < limit:
        origin, scale, base = u, _scales(objective, u), value

        def loss(
            t: Array, origin: Array = origin, scale: Array = scale, base: float = base
        ) -> tuple[float, Array]:
            height, gradient = objective.value_and_gradient(origin + scale * t)
            if np.isfinite(height + gradient.sum()):
                return base - height, -scale * gradient
            # The line search cannot back away from an infinity, but does from a steep bowl.
            return objective.unit + t @ t, 2 * t

        options = {"maxiter": min(_ROUND, limit - used), "ftol": 1e-15, "gtol": 1e-7, "maxcor": 20}
        found = optimize.minimize(  # type: ignore[call-overload]
            loss,
            np.zeros(len(u)),
            jac=True,
            method="L-BFGS-B",
            callback=lambda _: report(),
            options=options,
        )
        used += max(found.nit, 1)
        if found.fun < 0:
            u, value = origin + scale * found.x, base - found.fun
        if not found.fun < -1e-8 * objective.unit:
            break
    return u, used


def _scales(objective: Objective, u: Array) -> Array:
    """Units that give the Hessian's rows about unit length: Ruiz's scaling, by random probes."""
    rng, scale = np.random.default_rng(0), np.ones(len(u))
    for _ in range(_SCALING_ROUNDS):
        probes = scale[:, None] * rng.choice([-1.0, 1.0], (len(u), _PROBES))
        lengths = np.sqrt(np.square(scale[:, None] * objective.curvature_times(u, probes)).mean(1))
        scale = scale / np.sqrt(np.where((lengths > 0) & (lengths < np.inf), lengths, 1))
    return np.where(objective.is_bounded, np.minimum(scale, 1), scale)


def doubt(objective: Objective, u: Array) -> Array | None:
    """None at a regular maximum, and otherwise a direction along which it is not one.

    Conjugate gradients converge on a random vector only if the curvature is positive in every
    direction. Newton's step must then gain nothing, and leave the curvature as it was.
    """
    scale = _scales(objective, u)

    def times(v: Array, at: Array = u) -> Array:
        return scale * objective.curvature_times(at, (scale * v)[:, None])[:, 0]

    solution, solved = _conjugate_gradients(times, np.random.default_rng(0).normal(size=len(u)))
    if not solved:
        return solution
    gradient = scale * objective.value_and_gradient(u)[1]
    step, solved = _conjugate_gradients(times, gradient)
    promise = step @ gradient
    steady = abs(step @ times(step, u + scale * step) - promise) <= 0.1 * promise + 1e-30
    return None if solved and steady and promise < 1e-6 * objective.unit else step


def _conjugate_gradients(times: Callable[[Array], Array], target: Array) -> tuple[Array, bool]:
    # SciPy's solver does not report negative curvature, which is the point here.
    solution, residual, direction = np.zeros(len(target)), target, target
    for _ in range(_SOLVER_STEPS):
        size = residual @ residual
        if size <= 1e-10 * (target @ target):
            return solution, True
        image = times(direction)
        if not (curvature := direction @ image) > 1e-10 * (direction @ direction):
            break
        solution, residual = (
            solution + size / curvature * direction,
            residual - size / curvature * image,
        )
        direction = residual + (residual @ residual) / size * direction
    return direction, False
