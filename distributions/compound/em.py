"""Starts improved by EM, whose rounds cost far less than Newton's steps."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Generic, Self, TypeVar

import numpy as np

from probgraph.graph import Array

Law = TypeVar("Law")
_Run = TypeVar("_Run", bound="Run[object]")

# Every guess gets a few rounds, and the best of them get up to many more.
_FEW_ROUNDS, _FINALISTS, MANY_ROUNDS = 2, 2, 30
# A round that gains less has converged, and runs that end closer have found the same maximum.
_LEAST_GAIN, _SAME_MAXIMUM = 0.02, 0.1
# Newton's method will not make up a greater difference in log-likelihood.
_HOPELESS = 10.0


class Run(ABC, Generic[Law]):
    """EM from one start.

    Attributes:
        law: The likeliest law so far, whose log-likelihood is `value`.
    """

    def __init__(self, law: Law) -> None:
        self.law, self.value, self.has_collapsed = law, -np.inf, False
        self._next: Law | None = law
        self._unchecked: Array | None = None

    @abstractmethod
    def _expected(self, law: Law) -> tuple[float, Array, Callable[[], Law]]:
        """The log-likelihood, each component's shares of the rows, and the M step."""

    @abstractmethod
    def _is_collapsed(self, shares: Array) -> bool: ...

    def advanced(self, rounds: int, goal: float = -np.inf) -> Self:
        """The run some rounds later. It ends once its pace is too slow to reach `goal` in them."""
        for left in reversed(range(rounds)):
            if (law := self._next) is None:
                break
            (value, shares, maximized), self._next = self._expected(law), None
            if self.value < value < np.inf:
                gain, self.law, self.value, self._unchecked = value - self.value, law, value, shares
                if gain > _LEAST_GAIN and not value + gain * left < goal:
                    self.has_collapsed = True
                    with suppress(ValueError):  # A spread of zero makes no law.
                        self._next, self.has_collapsed = maximized(), False
        return self

    @property
    def can_advance(self) -> bool:
        return self._next is not None

    def is_sound(self) -> bool:
        """Whether it has a likelihood, and no component that has collapsed."""
        if self._unchecked is not None and not self.has_collapsed:
            self.has_collapsed, self._unchecked = self._is_collapsed(self._unchecked), None
        return self.value > -np.inf and not self.has_collapsed


def finalists(own: _Run, guesses: Sequence[_Run]) -> list[_Run]:
    """The runs that have reached distinct maxima, the best first; none if all have collapsed."""
    runs = [own, *sorted(guesses, key=lambda run: -run.advanced(_FEW_ROUNDS).value)]
    best, finished = -np.inf, list[_Run]()
    for run in runs:
        # If the first few disagree there may be several maxima, and the first rounds say little of
        # which a run will reach.
        is_agreed = len(finished) == 1 + _FINALISTS and best > -np.inf
        if is_agreed and np.ptp([each.value for each in finished]) < _SAME_MAXIMUM:
            break
        finished.append(run.advanced(MANY_ROUNDS, best - _HOPELESS))
        if run.value > best + _SAME_MAXIMUM and run.is_sound():
            best = run.value
    distinct: list[_Run] = []
    # Of runs that end together, the law's own stands, since it says which component is which.
    for run in sorted(finished, key=lambda run: -run.value - _SAME_MAXIMUM * (run is own)):
        is_new = not distinct or run.value < distinct[-1].value - _SAME_MAXIMUM
        is_rival = len(distinct) < _FINALISTS and run.value > best - _HOPELESS
        if is_new and is_rival and run.is_sound():
            distinct.append(run)
    return distinct
