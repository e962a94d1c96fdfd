"""Starts for a hidden Markov model, improved by EM."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property, partial
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from probgraph.distributions.compound import em
from probgraph.distributions.compound.mixture_same_family import MixtureSameFamily
from probgraph.distributions.multivariate import forward_backward
from probgraph.distributions.starting_values import resampled
from probgraph.graph import Array

if TYPE_CHECKING:
    from probgraph.distributions.multivariate.hidden_markov import HiddenMarkovModel

Law = TypeVar("Law", bound="HiddenMarkovModel")

# Whole sequences are drawn, with about this many observations in all.
_OBSERVATIONS = 20_000
# Added to each expected count, since EM never leaves a probability of zero.
_PSEUDOCOUNT = 0.05
# So small a probability changes no likelihood, which spares Newton's method the way to zero.
_NEGLIGIBLE = 1e-13


def starts(law: Law, data: Array, rng: np.random.Generator) -> list[Law]:
    """The distinct ends of EM from a law and from clusterings of the data, the best first."""
    if len(data) > (count := max(1, _OBSERVATIONS // law.num_steps)):
        data = data[rng.choice(len(data), count, replace=False)]
    mixtures = law._mixture()._alternative_starts(law._pooled(data), rng)
    own = _Run(law, data)
    runs = em.finalists(own, [_Run(_with_persistence(law, each, data), data) for each in mixtures])
    return [run.end() for run in runs or [own] if run.value > -np.inf]


def _with_persistence(law: Law, mixture: MixtureSameFamily, data: Array) -> Law:
    """A chain of a mixture's components, which follow each other as they seem to in the data."""
    shares = np.nan_to_num(mixture.posterior_probs(data))
    moves = np.einsum("nti,ntj->ij", shares[:, :-1], shares[:, 1:])
    return law._with(mixture, law.transition_distribution._with_shares(_shares(moves)))


def _shares(counts: Array) -> Array:
    padded = counts + _PSEUDOCOUNT
    return np.asarray(padded / padded.sum(axis=-1, keepdims=True))


class _Run(em.Run[Law]):
    """Where the family has no M step, its own guess on resampled rows stands in."""

    @cached_property
    def _order(self) -> Array:
        """Evenly spaced draws from sorted rows follow their weights most closely."""
        rows = self.law._pooled(self._data)
        return np.argsort(rows.reshape(len(rows), -1)[:, 0])

    def _expected(self, law: Law) -> tuple[float, Callable[[], Law]]:
        evidence = np.asarray(law._evidence(self._data))
        value, *counts = forward_backward.expectations(*law._chain(), evidence)
        return value, partial(self._maximized, law, *counts)

    def _maximized(self, law: Law, states: Array, moves: Array) -> Law:
        mixture, rows, weights = law._mixture(), law._pooled(self._data), np.concatenate(states, -1)
        initial = law.initial_distribution._with_shares(_shares(states[..., 0].sum(axis=0)))
        transition = law.transition_distribution._with_shares(_shares(moves.sum(axis=0)))
        if (laws := mixture._reweighted_components(rows, weights)) is not None:
            parts = {"mixture_distribution": initial, "components_distribution": laws}
            return law._with(MixtureSameFamily._unchecked(**parts), transition)
        guesses = [
            each._restarted(rows[self._order[resampled(own)]]) if own.sum() > 1 else each
            for each, own in zip(mixture._separate(), weights[:, self._order], strict=True)
        ]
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
