"""The hidden Markov model."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import Self

import numpy as np

from probgraph import ops
from probgraph.distributions import arguments
from probgraph.distributions.compound.categorical import Categorical
from probgraph.distributions.compound.components import collapsed, in_standard_order
from probgraph.distributions.compound.mixture_same_family import MixtureSameFamily, with_row_axis
from probgraph.distributions.distribution import Distribution
from probgraph.distributions.multivariate import baum_welch, forward_backward
from probgraph.graph import Array, Shape, Value, ValueLike, as_value
from probgraph.ops import RandomSource, RuntimeShape
from probgraph.parameters import Constraint, Each, Traits, part, real
from probgraph.parameters.results import finish
from probgraph.parameters.values import known_shape

# The logits of the chain, with their ranks in a single law.
_LOGITS = {"initial_distribution.logits": 1, "transition_distribution.logits": 2}


class HiddenMarkovModel(Distribution):
    """A sequence of `num_steps` observations, each drawn given the state of a hidden Markov chain.

    The first state is drawn from `initial_distribution`. The states lie along the last batch axis
    of the two other laws: in state i, member i of `transition_distribution` gives the next state,
    and member i of `observation_distribution` gives the observation. A parameter of the
    observations that does not span that axis is shared by the states.

    Examples:
        >>> first = dist.Categorical(probs=[0.5, 0.5])
        >>> moves = dist.Categorical(probs=[[0.9, 0.1], [0.2, 0.8]])
        >>> law = dist.HiddenMarkovModel(first, moves, dist.Poisson([1.0, 8.0]), num_steps=5)
        >>> law.posterior_mode([0, 1, 9, 7, 1])
        array([0, 0, 1, 1, 0])
    """

    initial_distribution: Categorical = part(Categorical)
    transition_distribution: Categorical = part(Categorical)
    observation_distribution: Distribution = part(Distribution)
    num_steps: int
    _improves_own_start = True

    def _absorbed_ndims(self, field: str, index: int) -> int:
        return int(field != "initial_distribution")

    def _check(self) -> None:
        if not isinstance(self.num_steps, int | np.integer) or self.num_steps < 1:
            raise ValueError(
                "HiddenMarkovModel: num_steps must be a plain integer, 1 or more, but it is "
                f"{self.num_steps!r}."
            )
        object.__setattr__(self, "num_steps", int(self.num_steps))
        count = (self.initial_distribution._given.shape or (None,))[-1]
        matrix, batch = self.transition_distribution._given.shape, self._emission.batch_shape
        if count is None or matrix is None or batch is None or None in (*matrix[-2:], *batch[-1:]):
            raise ValueError(
                "HiddenMarkovModel: the number of states must be known from the shapes of all "
                "three distributions. Declare them with set_shape."
            )
        states = f"HiddenMarkovModel: initial_distribution has {count} states, so"
        if matrix[-2:] != (count, count):
            raise ValueError(
                f"{states} transition_distribution needs a {count} by {count} matrix, with a row "
                f"for each state that is left, but its shape is {matrix}."
            )
        if batch[-1:] != (count,):
            raise ValueError(
                f"{states} the batch shape of observation_distribution must end in {count}, but it "
                f"is {batch}. Give a parameter one value for each state, and use Independent to "
                "join several values into one observation."
            )

    @property
    def _emission(self) -> Distribution:
        return self.observation_distribution

    @property
    def support(self) -> Constraint:
        """The sequences of values that some state can give."""
        ndims = self._emission.support.event_ndims
        return Each(real, ndims + 1) if ndims else Each(self._step().support)

    @property
    def event_shape(self) -> Shape:
        """The steps, followed by the shape of one observation."""
        inner = self._emission.event_shape
        return None if inner is None else (self.num_steps, *inner)

    def _event_shape(self) -> RuntimeShape:
        return ops.join_shapes([self.num_steps], self._emission._event_shape())

    @property
    def _has_atoms(self) -> bool:
        return self._emission._has_atoms

    def posterior_marginals(
        self, observations: ValueLike, mask: ValueLike | None = None
    ) -> Categorical:
        """The law of the state at each step, given the whole sequence.

        It is a batch with the steps last, whose `logits` are log probabilities: NaN for a sequence
        that holds a NaN or is impossible. Steps at which `mask` is true count as unobserved.
        """

        def logits(law: HiddenMarkovModel, evidence: Value) -> Value:
            marginals = forward_backward.log_marginals(*law._chain(), evidence)
            return finish(law, ops.matrix_transpose(marginals), event_ndims=2)

        return Categorical._unchecked(logits=self._posterior(logits, observations, mask))

    def posterior_mode(self, observations: ValueLike, mask: ValueLike | None = None) -> Value:
        """The likeliest sequence of states, as integers, by Viterbi's algorithm.

        Steps at which `mask` is true count as unobserved.
        """

        def path(law: HiddenMarkovModel, evidence: Value) -> Value:
            found: Value = forward_backward.likeliest_path(*law._chain(), evidence)
            return found

        return ops.cast(self._posterior(path, observations, mask), np.int64)

    def _posterior(
        self, formula: Callable[[Self, Value], Value], x: ValueLike, mask: ValueLike | None
    ) -> Value:
        hidden = as_value(np.zeros(self.num_steps, bool) if mask is None else mask)
        if hidden.dtype != bool or (hidden.shape or (0,))[-1] not in (None, self.num_steps):
            raise ValueError(
                f"HiddenMarkovModel: mask must hold a boolean for each of the {self.num_steps} "
                f"steps on its last axis, but it is {hidden.dtype} of shape {hidden.shape}."
            )

        def masked(law: Self, x: Value) -> Value:
            evidence = law._evidence(arguments.checked(law, x, "observations"))
            return formula(law, ops.where(ops.expand_dims(hidden, -2), 0.0, evidence))

        return self._apply(masked, x, "observations")

    def _chain(self) -> tuple[Value, Value]:
        return self.initial_distribution._log_shares(), self.transition_distribution._log_shares()

    def _mixture(self) -> MixtureSameFamily:
        """The law of the first observation."""
        return MixtureSameFamily._unchecked(
            mixture_distribution=self.initial_distribution, components_distribution=self._emission
        )

    def _step(self) -> MixtureSameFamily:
        """The same, with a last batch axis of size 1 that broadcasts against the steps."""
        return self._mixture()._map(with_row_axis)

    def _evidence(self, x: Value) -> Value:
        """The log density of each observation in each state, with the steps last."""
        law = self._emission
        if law._has_atoms and not (law.support.event_ndims or law._range.integer):
            weighed: Value = ops.matrix_transpose(self._step()._log_probs(x))
            return weighed
        # The same without the care for atoms, and with loops over the steps and not the states.
        return law._map(with_row_axis).log_prob(ops.expand_dims(x, -2 - law.support.event_ndims))

    def _log_prob(self, x: Value) -> Value:
        # Logits need no slope at a probability of zero, so a 1 stands in for their shares.
        laws = self.initial_distribution, self.transition_distribution
        probs = (1.0 if law.probs is None else law._shares() for law in laws)
        total: Value = forward_backward.log_likelihood(*self._chain(), self._evidence(x), *probs)
        return total

    def _sample(self, shape: RuntimeShape, source: RandomSource) -> Value:
        classes = self.initial_distribution._classes()
        moves = self.transition_distribution._map(lambda leaf: ops.expand_dims(leaf.value, -3))
        sizes = ops.join_shapes(shape, [self.num_steps - 1], known_shape(classes))
        first = self.initial_distribution._sample(shape, source)
        states = forward_backward.follow(first, moves._sample(sizes, source))
        step = self._step()
        draws = step._draw_each(ops.join_shapes(shape, [self.num_steps]), source)
        chosen = step._over_events(ops.expand_dims(states, -1) == classes)
        return ops.reduce_sum(ops.where(chosen, draws, 0.0), axis=step._axis)

    def _marginal(self) -> MixtureSameFamily:
        """The law of each step's observation on its own."""
        logits = forward_backward.log_marginals(*self._chain(), np.zeros((1, self.num_steps)))
        weights = Categorical._unchecked(logits=ops.matrix_transpose(logits))
        return self._step()._replace(mixture_distribution=weights, check=False)

    def _mean(self) -> Value:
        return self._marginal()._mean()

    def _variance(self) -> Value:
        return self._marginal()._variance()

    # What `fit` asks, which is answered as for a mixture.

    @classmethod
    def _is_multivariate(cls) -> bool:
        return True

    @classmethod
    def initial_guess(cls, data: Array, **known: Value) -> Self:
        """Refused, since the bare family says neither how many states nor what they give."""
        raise ValueError(
            "HiddenMarkovModel cannot guess its states or the family of its observations. Fit an "
            "instance, whose values may be rough, or a function that returns one."
        )

    def _titled_parts(self) -> Sequence[Distribution]:
        return (self._emission,)

    @property
    def _extra_components(self) -> int:
        return self._mixture()._extra_components

    @property
    def _separable(self) -> bool:
        return not self._symbolic and self.batch_shape == ()

    def _traits_of_fit(self, free: Collection[str]) -> Traits:
        # Logits that vary by sequence diverge through separation, which is no valid limit.
        shared = [
            name
            for name, rank in _LOGITS.items()
            if name in free and len(known_shape(self.parameters[name])) == rank
        ]
        law = "one in which a state or a move has probability 0"
        return Traits(limits={(name, end): law for name in shared for end in (np.inf, -np.inf)})

    def _pooled(self, data: Array) -> Array:
        """The observations of all the sequences, one in each row."""
        return data.reshape(-1, *data.shape[2:])

    def _ordered(self) -> Self:
        if not self._separable:
            return self
        order = in_standard_order([law._ordered() for law in self._mixture()._separate()])
        moves = self.transition_distribution
        moves = moves._map(lambda leaf: np.asarray(leaf.value)[np.ix_(order, order)])
        return self._with(self._mixture()._ordered(), moves)

    def _with(self, first: MixtureSameFamily, moves: Categorical) -> Self:
        """The chain with other values in the same shapes, whose parts have checked them."""
        return self._replace(
            initial_distribution=first.mixture_distribution,
            transition_distribution=moves,
            observation_distribution=first.components_distribution,
            check=False,
        )

    def _collapse(self, data: Array) -> str | None:
        if not self._separable:
            return None

        def shares() -> Array:
            return self._pooled(np.exp(np.asarray(self.posterior_marginals(data).logits)))

        mixture = self._mixture()
        for index, name in collapsed(mixture._separate(), self._pooled(data), shares):
            if mixture._own_name(index, name) is not None:
                return f"observation_distribution.{name}"
        return None

    def _alternative_starts(self, data: Array, rng: np.random.Generator) -> list[Self]:
        return baum_welch.starts(self, data, rng) if self._separable else []
