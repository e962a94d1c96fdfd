"""What `fit` returns."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NoReturn, Self

import numpy as np

from probgraph.distributions import Distribution
from probgraph.fitting.problem import Problem
from probgraph.fitting.search.outcome import Outcome, Status
from probgraph.fitting.uncertainty import parameter_spread
from probgraph.graph import Array

_LARGEST_COVARIANCE = 20_000


class _Frozen(dict[str, Array]):
    """A dict that cannot be changed, with arrays that cannot either."""

    def __init__(self, values: Mapping[str, Array]) -> None:
        super().__init__({name: _read_only(value) for name, value in values.items()})

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError("A fit's result cannot be changed. Take a copy with dict(...).")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (dict(self),)


def _read_only(value: Array) -> Array:
    if not value.ndim:
        return value[()]
    copy = value.copy()
    copy.flags.writeable = False
    return copy


@dataclass(frozen=True, eq=False, repr=False)
class FitResult:
    """Estimates, their uncertainty, and a verdict. It prints as a table.

    Attributes:
        params: The estimate of each free parameter, by name.
        stderr: Standard errors from the observed information; NaN where there is none.
        log_likelihood: The log-likelihood at `params`, with all its constants.
        status: "optimum" or "boundary" for a verified maximum; "stopped" after minibatch
            training; otherwise "no_maximum", "not_identified" or "failed".
        message: The status in words.
    """

    params: dict[str, Array]
    stderr: dict[str, Array]
    log_likelihood: float
    status: Status
    message: str
    _problem: Problem = field(kw_only=True)
    _outcome: Outcome = field(kw_only=True)
    _spread: Array = field(kw_only=True)

    @classmethod
    def _of(cls, problem: Problem, outcome: Outcome) -> Self:
        params = problem.layout.params(outcome.z)
        spread = parameter_spread(problem.layout, outcome, params)
        errors, stderr = np.hypot.reduce(np.abs(spread), axis=1), {}
        for name, value in params.items():
            stderr[name], errors = errors[: value.size].reshape(value.shape), errors[value.size :]
        return cls(
            _Frozen(params),
            _Frozen(stderr),
            float(outcome.value),
            outcome.status,
            outcome.message,
            _problem=problem,
            _outcome=outcome,
            _spread=spread,
        )

    @property
    def converged(self) -> bool:
        """Whether `params` is a verified maximum: the status is "optimum" or "boundary"."""
        return self._outcome.converged

    @cached_property
    def covariance(self) -> Array:
        """The covariance of the estimates, in the order of `params`, each flattened."""
        if len(self._spread) > _LARGEST_COVARIANCE:
            raise ValueError(
                f"The model has {len(self._spread):,} parameters, too many for a covariance matrix."
            )
        with np.errstate(all="ignore"):
            return _read_only(self._spread @ self._spread.T)

    @property
    def n_obs(self) -> float:
        """The number of observations: the sum of the weights."""
        return self._problem.survey.weight

    @property
    def n_params(self) -> int:
        """The number of free dimensions, in which k shares that sum to one count as k - 1."""
        return self._problem.layout.size

    @property
    def aic(self) -> float:
        """Akaike's criterion, 2 n_params - 2 log_likelihood."""
        return 2 * self.n_params - 2 * self.log_likelihood

    @property
    def bic(self) -> float:
        """The Bayesian criterion, log(n_obs) n_params - 2 log_likelihood."""
        return math.log(self.n_obs) * self.n_params - 2 * self.log_likelihood

    @property
    def history(self) -> dict[str, Array]:
        """After minibatch training, each epoch's mean "loss", and "validation_loss" if any."""
        return _Frozen(self._outcome.history or {})

    @cached_property
    def distribution(self) -> Distribution:
        """The fitted law, at the given covariates and before truncation."""
        return self._problem.law(self.params, self._problem.observations.covariates)

    def __repr__(self) -> str:
        return f"{self._problem.model.name} {self.status} {dict(self.params)} {dict(self.stderr)} {self.log_likelihood} it={self._outcome.iterations} {self.message}"
