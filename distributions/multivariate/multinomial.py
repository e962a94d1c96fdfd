"""The multinomial law."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from probgraph import ops
from probgraph.distributions.compound.categorical import Categorical
from probgraph.distributions.multivariate.vector import (
    VectorDistribution,
    class_covariance,
    sum_of_others,
)
from probgraph.distributions.univariate.binomial import Binomial
from probgraph.distributions.univariate.sampling import whole_trials
from probgraph.graph import Array, Value, broadcast_shapes, op
from probgraph.ops import RandomSource, RuntimeShape
from probgraph.parameters import (
    Each,
    Field,
    OptionalField,
    alternative,
    log_weights,
    nonnegative_integers,
    parameter,
    simplex,
)
from probgraph.special.definition import with_expansion
from probgraph.special.densities import log_poisson_mass

# A longer sum takes many seconds.
_MOST_ENTROPY_TERMS = 10_000_000


@dataclass(frozen=True, eq=False)
class _Tallies(Each):
    """Vectors of counts that sum to `total`."""

    total: Value = 0.0

    @property
    def description(self) -> str:
        """The rule in words."""
        return "a vector of whole numbers, zero or more, that sum to total_count"

    def contains(self, value: Value) -> Value:
        """Whether each vector holds counts with the right sum."""
        return super().contains(value) & (ops.reduce_sum(value, axis=-1) == self.total)


class Counts(VectorDistribution):
    """A law of the counts of k classes in `total_count` draws."""

    total_count: Field = parameter(nonnegative_integers, free=False)

    @property
    def support(self) -> Each:
        """The vectors of counts that sum to `total_count`."""
        return _Tallies(nonnegative_integers, total=self.total_count)

    @property
    def _trials(self) -> Value:
        return ops.expand_dims(self.total_count, -1)

    @classmethod
    def _implied(cls, data: Array) -> dict[str, Array]:
        # A row that holds no counts gets a valid total, and is then refused as data.
        sums = np.rint(np.nan_to_num(data.sum(axis=-1, dtype=np.float64)).clip(0))
        least, most = np.asarray(sums.min()), np.asarray(sums.max())
        return {"total_count": least if least == most else sums}

    def _require_plain_entropy(self) -> None:
        if self._symbolic:
            raise NotImplementedError(
                f"The entropy of {type(self).__name__} is found numerically, which needs plain "
                "parameters. Evaluate the Tensors first, and pass them to with_parameters."
            )

    def _require_few_terms(self, terms: float) -> None:
        if terms > _MOST_ENTROPY_TERMS:
            raise ValueError(
                f"{type(self).__name__}: the entropy at total_count "
                f"{np.asarray(self.total_count).max():g} is a sum of over {_MOST_ENTROPY_TERMS:,} "
                "terms. Average -log_prob over a sample instead."
            )


class Multinomial(Counts):
    """The counts of k classes in `total_count` draws: the mass n! prod(p^x / x!).

    Pass exactly one of `probs` and `logits`, for which p = softmax(logits).
    """

    probs: OptionalField = parameter(simplex, default=None, kw_only=True)
    logits: OptionalField = alternative(log_weights, to="probs", default=None, kw_only=True)

    @property
    def _one_draw(self) -> Categorical:
        return Categorical._unchecked(probs=self.probs, logits=self.logits)

    def _log_prob(self, x: Value) -> Value:
        n, log_shares = self.total_count, self._one_draw._log_shares()

        def plain() -> Value:
            choices = ops.lgamma(ops.add(n, 1)) - ops.reduce_sum(ops.lgamma(x + 1), axis=-1)
            return choices + ops.reduce_sum(x * log_shares, axis=-1)

        # Independent Poisson counts, given their sum. Each is near its mean, so no term is large.
        counts = log_poisson_mass(x, self._mean(), ops.log(self._trials) + log_shares)
        careful = ops.reduce_sum(counts, axis=-1) - log_poisson_mass(n, n, ops.log(n))
        return with_expansion(careful, plain)

    def _sample(self, shape: RuntimeShape, source: RandomSource) -> Value:
        shape = ops.join_shapes(shape, self._event_shape())
        return source.draw(_draw_counts, shape, self.total_count, self._one_draw._shares())

    def _mean(self) -> Value:
        return self._trials * self._one_draw._shares()

    def _variance(self) -> Value:
        return self._mean() * sum_of_others(self._one_draw._shares())

    def _covariance(self) -> Value:
        return ops.expand_dims(self._trials, -1) * class_covariance(self._one_draw._shares())

    def _mode(self) -> Value:
        return ops.stop_gradient(_likeliest_counts(self._trials, self._one_draw._shares()))

    def _entropy(self) -> Value:
        # The log mass is a sum over classes, so its mean needs only their binomial marginals.
        self._require_plain_entropy()
        n, mean, variance = map(np.asarray, (self.total_count, self._mean(), self._variance()))
        reach = math.ceil(min(10 * math.sqrt(variance.max(initial=0)) + 40, np.max(n, initial=0)))
        self._require_few_terms((2 * reach + 1) * mean.size)
        counts = np.add.outer(np.arange(-reach, reach + 1), np.rint(mean))
        masses = Binomial(self._trials, probs=self._one_draw._shares()).prob(counts)
        terms = ops.chain(masses, log_poisson_mass(np.maximum(counts, 0), mean, np.log(mean)))
        entropy: Array = log_poisson_mass(n, n, np.log(n)) - terms.sum(axis=(0, -1))
        return entropy

    @classmethod
    def initial_guess(cls, data: Array, **known: Value) -> Self:
        """The pooled shares. Unless it is given, `total_count` is the sum of each row."""
        rows = np.maximum(np.rint(cls._rows(data)), 0)
        counts = np.where(rows.any(axis=0), rows.sum(axis=0), 0.5)
        return cls((cls._implied(rows) | known)["total_count"], probs=counts / counts.sum())


def _draw_counts(
    rng: np.random.Generator, total: Array, shares: Array, size: tuple[int, ...]
) -> Array:
    # A Tensor parameter may be invalid, and must then give NaN where NumPy would raise.
    valid = (total >= 0) & (total < np.inf) & np.all((shares >= 0) & (shares <= 1), axis=-1)
    shares = np.where(valid[..., None], shares, 0.0)
    # NumPy takes each share from what is left, which is accurate only if the largest comes last.
    order = np.argsort(shares, axis=-1)
    trials = whole_trials(total, valid)
    ranked = rng.multinomial(trials, np.take_along_axis(shares, order, -1), size[:-1])
    counts = np.take_along_axis(ranked, np.broadcast_to(np.argsort(order, axis=-1), size), -1)
    return np.where(valid[..., None], counts, np.nan)


@op(shape=broadcast_shapes)
def _likeliest_counts(trials: Array, shares: Array) -> Array:
    """Round the means down, and give each draw that is left to the class that it suits best."""
    counts: Array = np.floor(trials * shares)
    classes = np.arange(counts.shape[-1])
    for _ in classes:
        short = counts.sum(axis=-1, keepdims=True) < trials
        if not short.any():
            break
        counts += short & (classes == np.argmax(shares / (counts + 1), axis=-1, keepdims=True))
    return counts
