"""Starts improved by EM, whose rounds cost far less than Newton's steps."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, Generic, Self, TypeVar

import numpy as np

from probgraph.distributions.distribution import Distribution
from probgraph.graph import Array

Law = TypeVar("Law", bound=Distribution)
_Run = TypeVar("_Run", bound="Run[Any]")

# Every guess gets a few rounds, and the best of them get up to many more.
_FEW_ROUNDS, FINALISTS, MANY_ROUNDS = 2, 2, 30
# A round that gains less has converged, and runs that end closer have found the same maximum.
_LEAST_GAIN, _SAME_MAXIMUM = 0.02, 0.1
# Newton's method will not make up a greater difference in log-likelihood.
_HOPELESS = 10.0


class Run(ABC, Generic[Law]):
    """EM from one start.

    Attributes:
        law: The likeliest law so far, whose log-likelihood is `value`.
        has_converged: Whether the last round gained next to nothing.
    """

    def __init__(self, law: Law, data: Array) -> None:
        self.law, self.value, self._data = law, -np.inf, data
        self._next: Callable[[], Law] | None = lambda: law
        self.has_converged = self._has_collapsed = False

    @abstractmethod
    def _expected(self, law: Law) -> tuple[float, Callable[[], Law]]:
        """The log-likelihood, and a function that finishes the round and gives the next law."""

    @np.errstate(all="ignore")
    def advanced(self, rounds: int, goal: float = -np.inf) -> Self:
        """The run some rounds later. It ends once its pace is too slow to reach `goal` in them."""
        for left in reversed(range(rounds)):
            if (maximized := self._next) is None:
                break
            value, self._next = np.nan, None
            with suppress(ValueError):
                value, following = self._expected(law := maximized())
            # A spread of zero makes no law, or one without a likelihood.
            self._has_collapsed = not value < np.inf
            self.has_converged = value - self.value <= _LEAST_GAIN
            if self.value < value < np.inf:
                gain, self.law, self.value = value - self.value, law, value
                if not (self.has_converged or value + gain * left < goal):
                    self._next = following
        return self

    @cached_property
    def is_sound(self) -> bool:
        """Whether a finished run has a likelihood, and no component that has collapsed."""
        return self.value > -np.inf and not (self._has_collapsed or self.law._collapse(self._data))


def finalists(own: _Run, guesses: Sequence[_Run]) -> list[_Run]:
    """The runs that have reached distinct maxima, the best first; none if all have collapsed."""
    runs = [own, *sorted(guesses, key=lambda run: -run.advanced(_FEW_ROUNDS).value)]
    best, finished = -np.inf, list[_Run]()
    for run in runs:
        # If the first few disagree there may be several maxima, and the first rounds say little of
        # which a run will reach.
        is_agreed = len(finished) == 1 + FINALISTS and best > -np.inf
        if is_agreed and np.ptp([each.value for each in finished]) < _SAME_MAXIMUM:
            break
        finished.append(run.advanced(MANY_ROUNDS, best - _HOPELESS))
        if run.value > best + _SAME_MAXIMUM and run.is_sound:
            best = run.value
    # Of runs that end together, the law's own stands, since it says which component is which.
    return distinct(finished, own)


def distinct(runs: Sequence[_Run], preferred: _Run | None = None) -> list[_Run]:
    """The best run, and any rival that has reached another maximum."""
    found: list[_Run] = []
    for run in sorted(runs, key=lambda run: -run.value - _SAME_MAXIMUM * (run is preferred)):
        is_rival = not found or _SAME_MAXIMUM < found[-1].value - run.value < _HOPELESS
        if is_rival and len(found) < FINALISTS and run.is_sound:
            found.append(run)
    return found
