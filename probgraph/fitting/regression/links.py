"""The maps between a parameter and its linear predictor."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import scipy.special

from probgraph import ops, special
from probgraph.fitting.space import entrywise
from probgraph.graph import Array, Value
from probgraph.parameters import Constraint, Parameterized
from probgraph.pickling import Stored


class _Maps(NamedTuple):
    to_parameter: Callable[[Any], Value]
    to_predictor: Callable[[Any], Value]


# A probability is the sigmoid of its logit, from which a law reads both of its tails.
_NAMED = {
    "identity": _Maps(lambda x: x, lambda value: value),
    "log": _Maps(ops.exp, np.log),
    "logit": _Maps(ops.sigmoid, scipy.special.logit),
    "probit": _Maps(
        lambda x: ops.sigmoid(special.log_ndtr(x) - special.log_ndtr(-x)), scipy.special.ndtri
    ),
    "cloglog": _Maps(
        lambda x: ops.sigmoid(special.log1mexp_of_exp(x) + ops.exp(x)),
        lambda value: np.log(-np.log1p(-value)),
    ),
    "inverse": _Maps(lambda x: 1 / x, np.reciprocal),
}
_BY_RANGE = {(-math.inf, math.inf): "identity", (0, math.inf): "log", (0, 1): "logit"}


@dataclass(frozen=True, eq=False)
class Link(Stored):
    """A link by its name, as a bijector to the parameter, or as the parameter's own range."""

    given: Any

    @classmethod
    def of(cls, given: object, parameter: str) -> Self:
        is_bijector = isinstance(given, Parameterized) and hasattr(given, "forward")
        if not (is_bijector or (isinstance(given, str) and given in _NAMED)):
            raise ValueError(
                f"links[{parameter!r}] must be {', '.join(map(repr, _NAMED))}, or a bijector from "
                f"the predictor to the parameter, such as bij.Softplus(), but it is {given!r}."
            )
        return cls(given)

    @classmethod
    def usual(cls, allowed: Constraint) -> Self:
        """The link that maps a range onto the line."""
        if (interval := entrywise(allowed)) is None:
            return cls(allowed)
        low, high = np.unique(np.asarray(interval.low)), np.unique(np.asarray(interval.high))
        return cls(_BY_RANGE.get((*low, *high), interval))

    @property
    def name(self) -> str:
        """Its name if it has one, and otherwise what it does."""
        if isinstance(self.given, str):
            return self.given
        if not isinstance(self.given, Constraint):
            return f"inverse {type(self.given).__name__}"
        if (ends := entrywise(self.given)) is None:
            return "multinomial logit"
        return (
            "scaled logit" if np.isfinite(np.asarray(ends.high - ends.low)).all() else "shifted log"
        )

    @property
    def gives_ratios(self) -> bool:
        """Whether exp of a coefficient is a ratio of values or of odds."""
        return self.name in ("log", "logit", "multinomial logit")

    @property
    def _maps(self) -> _Maps:
        if isinstance(given := self.given, Constraint):
            return _Maps(given.constrain, given.unconstrain)
        return _NAMED[given] if isinstance(given, str) else _Maps(given.forward, given.inverse)

    def parameter(self, predictor: Value) -> Value:
        return self._maps.to_parameter(predictor)

    def predictor(self, value: Value) -> Array:
        """The link of a plain value, or 0 if that is not finite, which serves as a start."""
        with np.errstate(all="ignore"):
            found = np.asarray(self._maps.to_predictor(np.asarray(value, float)))
        return np.where(np.isfinite(found), found, 0.0)
