"""The rows from which a start is guessed, and the guess of a family with no rule of its own."""

from __future__ import annotations

import inspect
import itertools
import math
import warnings
import weakref
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self, TypeVar

import numpy as np

from probgraph.distributions.numerical.cumulative import normalization_error
from probgraph.graph import Array, Value
from probgraph.parameters import Interval
from probgraph.parameters.fields import Numeric

if TYPE_CHECKING:
    from probgraph.distributions.distribution import Distribution

Family = TypeVar("Family", bound="Distribution")

# Limits on the work of the default guess, which scores so many laws on so many rows.
_COMBINATIONS, _ROWS = 2000, 500
# Enough values for any summary that a starting guess takes.
_RESAMPLED_ROWS = 4096
# Families whose density was seen to integrate to 1, so that many fits pay for that only once.
_normalized: weakref.WeakSet[type] = weakref.WeakSet()
# A guess stays this far from 0 and 1, so that it does not round to either.
LEAST_MARGIN = 1e-15


@dataclass(frozen=True, eq=False)
class Sample:
    """A value and a weight for each of some rows, and the parameters that need no guess."""

    values: Array
    weights: Array
    is_event: Array  # False where the value is only a lower bound.
    known: Mapping[str, Value]
    columns: Mapping[str, Array]  # What is known row by row.

    @property
    def pattern(self) -> dict[str, Value]:
        """One value for everything that is known, which is the first row's if it varies."""
        return {**self.known, **{name: x[0] for name, x in self.columns.items()}}

    def given(self, name: str) -> Value | None:
        return self.columns.get(name, self.known.get(name))

    def where(self, chosen: Array) -> Self:
        """Some of the rows, or all of them if those have no weight."""
        if not self.weights[chosen].any():
            return self
        rows = (x[chosen] for x in (self.values, self.weights, self.is_event))
        values, weights, is_event = rows
        columns = {name: x[chosen] for name, x in self.columns.items()}
        return type(self)(values, weights, is_event, self.known, columns)

    def moved(self, origin: Value) -> Self:
        return replace(self, values=np.asarray(self.values - origin))

    def share(self, chosen: Array) -> float:
        """The share of the weight that some rows have, moved off 0 and 1 by half a row."""
        margin = max(0.5 / max(self.weights.sum(), len(self.weights)), LEAST_MARGIN)
        share = self.weights[chosen].sum() / self.weights.sum()
        return float(np.clip(share, margin, 1 - margin))

    def score(self, law: Distribution) -> float:
        """The log-likelihood, as if every value were exact."""
        heights = law.log_prob(self.values)
        return float(
            np.nan_to_num(self.weights @ np.where(self.weights > 0, heights, 0), nan=-np.inf)
        )

    def guess(self, family: type[Family]) -> Family:
        """A bare family's own guess, with the values of `pattern`."""
        rows = resampled(self.weights)
        if self.values.ndim == 1:  # A start must have all the data in its support.
            rows = np.append(rows, np.setdiff1d([self.values.argmin(), self.values.argmax()], rows))
        known = {**self.known, **{name: x[rows] for name, x in self.columns.items()}}
        return guess(family, self.values[rows], known).with_parameters(self.pattern)


def resampled(weights: Array) -> Array:
    """Positions among some rows, each about as often as its weight asks."""
    shares = np.cumsum(weights)
    size = int(min(_RESAMPLED_ROWS, max(shares[-1], len(weights))))
    rows: Array = np.searchsorted(shares, (np.arange(size) + 0.5) * (shares[-1] / size))
    return rows


def guess(family: type[Family], data: Array, known: Mapping[str, Value]) -> Family:
    """A family's `initial_guess`, which is told as much of what is `known` as it takes.

    It warns of a family that gives only a density, if that is not normalized.
    """
    if known:
        accepted = inspect.signature(family.initial_guess).parameters
        if not any(each.kind is each.VAR_KEYWORD for each in accepted.values()):
            known = {name: value for name, value in known.items() if name in accepted}
    law = family.initial_guess(data, **known)
    if not (family in _normalized or law._has_tail_formula) and law.batch_shape == ():
        # A formula that cannot be integrated, as one on vectors, can still be fitted.
        with suppress(TypeError, ValueError, IndexError, NotImplementedError):
            if complaint := normalization_error(law):
                warnings.warn(complaint, stacklevel=2)
            else:
                _normalized.add(family)
    return law


def search(family: type[Family], data: Array, known: Mapping[str, Value]) -> Family:
    """The likeliest of many laws whose parameters are simple summaries of `data`."""
    values = np.sort(np.asarray(data, dtype=np.float64), axis=None)
    if values.size == 0:
        raise ValueError(f"{family.__name__}.initial_guess: data is empty.")
    # Evenly spaced order statistics include the extremes, which decide the support.
    values = values[np.linspace(0, values.size - 1, min(values.size, _ROWS)).astype(np.intp)]
    advice = "Fit an instance, whose values are the start, or define initial_guess."
    choices: dict[str, list[Value]] = {}
    for name, role in family._declarations().items():
        if name in known:
            choices[name] = [known[name]]
        elif role.free and isinstance(role.constraint, Interval):
            choices[name] = list(_candidates(role.constraint, values))
        else:
            raise ValueError(f"{family.__name__} cannot guess a value for {name}. {advice}")
    # Candidates come in order of promise, so with many parameters only the first few are tried.
    width = max(1, int(_COMBINATIONS ** (1 / max(1, len(choices)))))
    best, best_score = None, -math.inf
    for combination in itertools.product(*(options[:width] for options in choices.values())):
        try:
            law = family(**dict(zip(choices, combination, strict=True)))
        except ValueError:
            continue
        rows = values.reshape((-1,) + (1,) * len(law.batch_shape or ()))
        if isinstance(law.support, Interval) and law.support.integer:
            rows = np.ceil(rows)  # The middle of a censored row's interval need not be whole.
        with np.errstate(all="ignore"):
            score = float(np.sum(law.log_prob(rows)))
        if best_score < score < math.inf:
            best, best_score = law, score
    if best is None:
        raise ValueError(
            f"{family.__name__}: no simple choice of parameters gives all the data, which run "
            f"from {values[0]} to {values[-1]}, a positive density. {advice}"
        )
    return best


def restart(law: Family, data: Array) -> Family:
    """`law` with the values of its family's guess, or as it is if the family has none."""
    declared = law._declared()
    known = {name: value for name, (value, _, free) in declared.items() if not free}
    if any(law._children()):
        return law
    try:
        guess = type(law).initial_guess(data, **known).parameters
    except (ValueError, TypeError):
        # Too few rows, or a family that needs more than data: the present values still serve.
        return law
    for role in law._roles.values():
        if isinstance(role, Numeric) and role.name and role.instead_of in guess:
            # Logits and log rates are the unconstrained forms of what the guess is given in.
            usual = law._declarations()[role.instead_of].constraint
            guess[role.name] = role.constraint.constrain(usual.unconstrain(guess[role.instead_of]))
    free = (name for name in declared if name not in known)
    return law.with_parameters({name: guess[name] for name in free})


def _candidates(allowed: Interval, values: Array) -> list[float]:
    """Values for a parameter that may be a location, a scale, a rate, a shape or a bound."""
    with np.errstate(all="ignore"):
        centre, least, most = np.median(values), values[0], values[-1]
        spread = np.mean(np.abs(values - centre)) or abs(centre) or 1.0
        summaries = [centre, spread, 1.0, 1 / spread, 0.0, least - spread, most + spread]
        summaries += [least / 2, np.log(centre), (centre / spread) ** 2, centre / spread**2]
        inner = [float(np.asarray(allowed.constrain(raw))) for raw in (0.0, -2.0, 2.0)]
    options = dict.fromkeys(map(float, summaries + inner))
    return [option for option in options if allowed.contains(np.float64(option))]
