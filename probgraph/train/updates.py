"""The update rules, as TensorFlow 1 defines them. Every setting may be a Tensor."""

from __future__ import annotations

import math
from collections.abc import Sequence

from probgraph import ops
from probgraph.graph import (
    Array,
    Tensor,
    Value,
    ValueLike,
    Variable,
    as_value,
    assign,
    assign_add,
    assign_sub,
    compatible,
    elementwise,
)
from probgraph.train.optimizer import Optimizer


def _setting(name: str, value: ValueLike, below: float = math.inf) -> Value:
    setting = as_value(value, name)
    is_in_range = isinstance(setting, Tensor) or ((setting >= 0) & (setting < below)).all()
    if not (is_in_range and compatible(setting.shape, ())):
        raise ValueError(
            f"{name} must be one number, at least 0 and below {below}, but it is {value!r}."
        )
    return setting


def _like(variable: Variable, *settings: Value) -> list[Value]:
    """Settings in a Variable's dtype, so that a float32 step is computed in float32."""
    return [ops.cast(each, variable.dtype) for each in settings]


class GradientDescentOptimizer(Optimizer):
    """x -= learning_rate * g."""

    def __init__(self, learning_rate: ValueLike, *, name: str = "GradientDescent") -> None:
        super().__init__(name)
        self._rate = _setting("learning_rate", learning_rate)

    def _updates(self, grads: Sequence[Tensor], variables: Sequence[Variable]) -> list[Tensor]:
        pairs = zip(grads, variables, strict=True)
        return [assign_sub(x, g * ops.cast(self._rate, x.dtype)) for g, x in pairs]


class MomentumOptimizer(Optimizer):
    """a = momentum * a + g, then x -= learning_rate * a.

    With `use_nesterov`, x -= learning_rate * (g + momentum * a). The slot for a is "momentum".
    """

    def __init__(
        self,
        learning_rate: ValueLike,
        momentum: ValueLike,
        *,
        use_nesterov: bool = False,
        name: str = "Momentum",
    ) -> None:
        super().__init__(name)
        self._settings = _setting("learning_rate", learning_rate), _setting("momentum", momentum)
        self._use_nesterov = use_nesterov

    def _updates(self, grads: Sequence[Tensor], variables: Sequence[Variable]) -> list[Tensor]:
        return list(map(self._update, grads, variables))

    def _update(self, g: Tensor, x: Variable) -> Tensor:
        rate, momentum = _like(x, *self._settings)
        slot = self._slot(x, "momentum")
        velocity = assign(slot, slot * momentum + g)
        return assign_sub(x, (g + velocity * momentum if self._use_nesterov else velocity) * rate)


class AdamOptimizer(Optimizer):
    """Adam (Kingma and Ba, 2015), with epsilon outside the bias correction.

    On step t = 1, 2, ..., with the slots "m" and "v":

        m = beta1 * m + (1 - beta1) * g
        v = beta2 * v + (1 - beta2) * g**2
        x -= learning_rate * sqrt(1 - beta2**t) / (1 - beta1**t) * m / (sqrt(v) + epsilon)
    """

    def __init__(
        self,
        learning_rate: ValueLike = 0.001,
        beta1: ValueLike = 0.9,
        beta2: ValueLike = 0.999,
        epsilon: ValueLike = 1e-8,
        *,
        name: str = "Adam",
    ) -> None:
        super().__init__(name)
        self._rate = _setting("learning_rate", learning_rate)
        self._betas = _setting("beta1", beta1, below=1), _setting("beta2", beta2, below=1)
        self._epsilon = _setting("epsilon", epsilon)

    def _updates(self, grads: Sequence[Tensor], variables: Sequence[Variable]) -> list[Tensor]:
        # A count for each set of Variables, so that steps which take turns are each corrected.
        t = assign_add(self._kept(frozenset(variables), 0.0, "t"), 1)
        corrected = _corrected_rate(self._rate, *self._betas, t)
        shares = [1 - beta for beta in self._betas]
        updates = []
        for g, x in zip(grads, variables, strict=True):
            rate, share1, share2, epsilon = _like(x, corrected, *shares, self._epsilon)
            m, v = self._slot(x, "m"), self._slot(x, "v")
            first = assign(m, _running_mean(m, g, share1))
            second = assign(v, _running_mean(v, g * g, share2))
            updates.append(assign_sub(x, _adam_step(rate, first, second, epsilon)))
        return updates


class RMSPropOptimizer(Optimizer):
    """Steps divided by the root of a running mean square of the gradient.

    With the slots "rms", which starts at one, and "momentum" for a:

        rms = decay * rms + (1 - decay) * g**2
        a = momentum * a + learning_rate * g / sqrt(rms + epsilon)
        x -= a

    If `centered`, the square of g's running mean, the slot "mg", is taken from rms in the root.
    """

    def __init__(
        self,
        learning_rate: ValueLike,
        decay: ValueLike = 0.9,
        momentum: ValueLike = 0.0,
        epsilon: ValueLike = 1e-10,
        *,
        centered: bool = False,
        name: str = "RMSProp",
    ) -> None:
        super().__init__(name)
        self._settings = (
            _setting("learning_rate", learning_rate),
            1 - _setting("decay", decay, below=1),
            _setting("momentum", momentum),
            _setting("epsilon", epsilon),
        )
        self._centered = centered

    def _updates(self, grads: Sequence[Tensor], variables: Sequence[Variable]) -> list[Tensor]:
        return list(map(self._update, grads, variables))

    def _update(self, g: Tensor, x: Variable) -> Tensor:
        rate, share, momentum, epsilon = _like(x, *self._settings)
        rms, velocity = self._slot(x, "rms", start=1), self._slot(x, "momentum")
        spread = assign(rms, _running_mean(rms, g * g, share))
        if self._centered:
            mg = self._slot(x, "mg")
            # Under a steady gradient, rounding can take this variance below zero.
            spread = ops.maximum(spread - ops.square(assign(mg, _running_mean(mg, g, share))), 0)
        step = g * rate / ops.sqrt(spread + epsilon)
        return assign_sub(x, assign(velocity, velocity * momentum + step))


# On a small model a call costs more than the arithmetic, so these are written into the plan.


@elementwise(code="{0} * (1.0 - {2} ** {3}) ** 0.5 / (1.0 - {1} ** {3})", keeps_nan=True)
def _corrected_rate(rate: Array, beta1: Array, beta2: Array, t: Array) -> Array:
    corrected: Array = rate * (1.0 - beta2**t) ** 0.5 / (1.0 - beta1**t)
    return corrected


@elementwise(code="{0} + ({1} - {0}) * {2}", keeps_nan=True)
def _running_mean(mean: Array, value: Array, share: Array) -> Array:
    moved: Array = mean + (value - mean) * share
    return moved


@elementwise(code="{0} * {1} / ({2} ** 0.5 + {3})", keeps_nan=True)
def _adam_step(rate: Array, m: Array, v: Array, epsilon: Array) -> Array:
    step: Array = rate * m / (v**0.5 + epsilon)
    return step
