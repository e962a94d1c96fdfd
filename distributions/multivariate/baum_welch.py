"""Starts for a hidden Markov model, improved by EM, whose rounds cost far less than Newton's."""

from __future__ import annotations

from typing import TYPE_CHECKING, Generic, TypeVar

import numpy as np

from probgraph.distributions.compound.mixture_same_family import MixtureSameFamily
from probgraph.distributions.multivariate import forward_backward
from probgraph.distributions.starting_values import resampled
from probgraph.graph import Array

if TYPE_CHECKING:
    from probgraph.distributions.multivariate.hidden_markov import HiddenMarkovModel

Law = TypeVar("Law", bound="HiddenMarkovModel")

# Whole sequences are drawn, with about this many observations in all.
_OBSERVATIONS = 20_000
# Every guess gets a few rounds, and the best of them get up to many more.
_FEW_ROUNDS, _FINALISTS, _MANY_ROUNDS = 2, 2, 30
# A round that gains less has converged, and runs that end closer have found the same maximum.
_LEAST_GAIN, _SAME_MAXIMUM = 0.02, 0.1
# Newton's method will not make up a greater difference in log-likelihood.
_HOPELESS = 10.0
# Added to each expected count, since EM never leaves a probability of zero.
_PSEUDOCOUNT = 0.05
# So small a probability changes no likelihood, which spares Newton's method the way to zero.
_NEGLIGIBLE = 1e-13


def starts(law: Law, data: Array, rng: np.random.Generator) -> list[Law]:
    """The distinct ends of EM from a law and from clusterings of the data, the best first."""
    if len(data) > (count := max(1, _OBSERVATIONS // law.num_steps)):
        data = data[rng.choice(len(data), count, replace=False)]
    mixtures = law._mixture()._alternative_starts(law._pooled(data), rng)
    guesses = (_Run(_with_persistence(law, each, data), data) for each in mixtures)
    runs = [_Run(law, data), *sorted((x.advanced(_FEW_ROUNDS) for x in guesses), key=_Run.rank)]
    finalists = [run.advanced(_MANY_ROUNDS) for run in runs[: 1 + _FINALISTS]]
    if not np.ptp([run.value for run in finalists]) < _SAME_MAXIMUM:
        # There may be several maxima, and the first rounds say little of which a run will reach.
        finalists = [run.advanced(_MANY_ROUNDS) for run in runs]
    best, *others = sorted(finalists, key=_Run.rank)
    distinct = [best]
    for run in others:
        is_rival = run.value > best.value - _HOPELESS and not run.has_collapsed
        if is_rival and run.value < distinct[-1].value - _SAME_MAXIMUM:
            distinct.append(run)
    return [run.end() for run in distinct[:_FINALISTS] if run.value > -np.inf]


def _with_persistence(law: Law, mixture: MixtureSameFamily, data: Array) -> Law:
    """A chain of a mixture's components, which follow each other as they seem to in the data."""
    shares = np.nan_to_num(mixture.posterior_probs(data))
    moves = np.einsum("nti,ntj->ij", shares[:, :-1], shares[:, 1:])
    return law._with(mixture, law.transition_distribution._with_shares(_shares(moves)))


def _shares(counts: Array) -> Array:
    padded = counts + _PSEUDOCOUNT
    return np.asarray(padded / padded.sum(axis=-1, keepdims=True))


class _Run(Generic[Law]):
    """EM from one start. The family's own guess, on resampled rows, stands in for the M step."""

    def __init__(self, law: Law, data: Array) -> None:
        self.law, self.value, self.has_collapsed, self._data = law, -np.inf, False, data
        self._next: Law | None = law
        rows = law._pooled(data)
        # Evenly spaced draws from sorted rows follow their weights most closely.
        self._order = np.argsort(rows.reshape(len(rows), -1)[:, 0])
        self._rows = rows[self._order]

    def advanced(self, rounds: int) -> _Run[Law]:
        """The run some rounds later."""
        weights = None
        for _ in range(rounds):
            if (law := self._next) is None:
                break
            evidence, self._next = np.asarray(law._evidence(self._data)), None
            value, states, moves = forward_backward.expectations(*law._chain(), evidence)
            if self.value < value < np.inf:
                weights = np.concatenate(states, axis=-1)[:, self._order]
                gain, self.law, self.value = value - self.value, law, value
                if gain > _LEAST_GAIN:
                    self._next = self._maximized(weights, states[..., 0], moves)
        if weights is not None and self.law._collapsed_state(self._rows, weights):
            self.has_collapsed, self._next = True, None
        return self

    def rank(self) -> tuple[bool, float]:
        """A key that puts the likeliest first, but any with a collapsed state last."""
        return self.has_collapsed, -self.value

    def _maximized(self, weights: Array, first: Array, moves: Array) -> Law:
        law, mixture = self.law, self.law._mixture()
        guesses = [
            each._restarted(self._rows[resampled(shares)]) if shares.sum() > 1 else each
            for each, shares in zip(mixture._separate(), weights, strict=True)
        ]
        initial = law.initial_distribution._with_shares(_shares(first.sum(axis=0)))
        transition = law.transition_distribution._with_shares(_shares(moves.sum(axis=0)))
        return law._with(mixture._assemble(initial, guesses), transition)

    def end(self) -> Law:
        """The best law. One sequence is likeliest if its first state is certain."""
        law = self.law
        if len(self._data) == 1:
            first = law.initial_distribution
            posterior = np.asarray(law.posterior_marginals(self._data[0]).logits)[0]
            likeliest = np.nanargmax(posterior - np.asarray(first._log_shares()))
            shares = np.where(np.arange(len(posterior)) == likeliest, 1.0, _NEGLIGIBLE)
            law = law._replace(initial_distribution=first._with_shares(shares / shares.sum()))
        return law._ordered()
