"""A mixture whose components are one batch of laws."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Self, TypeVar

import numpy as np

from probgraph import ops
from probgraph.distributions.batches import members
from probgraph.distributions.compound import em
from probgraph.distributions.compound.categorical import Categorical
from probgraph.distributions.compound.clustering import some_rows
from probgraph.distributions.compound.fitted_mixture import FittedMixture
from probgraph.distributions.distribution import Distribution
from probgraph.graph import Array, Tensor, Value
from probgraph.ops import RandomSource, RuntimeShape
from probgraph.parameters import part
from probgraph.parameters.fields import Leaf
from probgraph.parameters.values import known_shape, static_shape

_Law = TypeVar("_Law", bound="MixtureSameFamily")

# With fewer numbers in its components, Newton's method is quick from every start.
_FEW_NUMBERS = 8
# Up to these sizes it still tries them all unless EM finds one clear maximum, since its long steps
# often reach a higher one.
_AFFORDABLE_NUMBERS, _AFFORDABLE_COMPONENTS, _AFFORDABLE_ROWS = 32, 12, 5000
# Starts are compared on so many rows for each component. One that gets fewer than the second number
# of them for each column cannot be judged there.
_ROWS_PER_COMPONENT, _ROWS_PER_COLUMN = 600, 5


class MixtureSameFamily(FittedMixture):
    """A mixture over the last batch axis of `components_distribution`.

    The Categorical `mixture_distribution` gives the weights. A parameter that does not span
    that axis, such as one `scale` for all, is shared by the components.
    """

    mixture_distribution: Categorical = part(Categorical)
    components_distribution: Distribution = part(Distribution)

    @property
    def _weights(self) -> Categorical:
        return self.mixture_distribution

    @property
    def _laws(self) -> Sequence[Distribution]:
        return (self.components_distribution,)

    def _absorbed_ndims(self, field: str, index: int) -> int:
        return int(field == "components_distribution")

    def _check(self) -> None:
        count, shape = self.mixture_distribution._count, self.components_distribution.batch_shape
        if shape == () or (shape and isinstance(count, int) and shape[-1] not in (None, count)):
            raise ValueError(
                f"MixtureSameFamily: mixture_distribution has {count} classes, so the batch shape "
                f"of components_distribution must end in {count}, but it is {shape}."
            )

    def _component_count(self) -> int | Tensor:
        known = (self.components_distribution.batch_shape or (None,))[-1]
        return self.components_distribution._batch_shape()[-1] if known is None else known

    def _each(self, formula: Callable[..., Value], *points: Value, axis: int = -1) -> Value:
        spread = (ops.expand_dims(point, self._axis) for point in points)
        return formula(self.components_distribution, *spread)

    def _draw_each(self, shape: RuntimeShape, source: RandomSource) -> Value:
        shape = ops.join_shapes(shape, [self.mixture_distribution._count])
        return self.components_distribution._sample(shape, source)

    def _extreme(self, ends: list[Value], lowest: bool) -> Value:
        (end,) = ends
        if static_shape(end) == ():
            return end
        # Adding a zero gives an axis to a Tensor of unknown rank that turns out to be a scalar.
        return (ops.reduce_min if lowest else ops.reduce_max)(end + np.zeros(1), axis=-1)

    def _mode_candidates(self) -> list[Value]:
        points = (np.asarray(point) for point in super()._mode_candidates())
        return [column for point in points for column in np.moveaxis(np.atleast_1d(point), -1, 0)]

    def _separate(self) -> list[Distribution]:
        shape = known_shape(self.mixture_distribution._classes())
        return [members(self.components_distribution, shape, j) for j in range(shape[0])]

    def _assemble(self, weights: Categorical, laws: list[Distribution]) -> Self:
        columns = iter(zip(*(law._leaves() for law in laws), strict=True))

        def gather(leaf: Leaf) -> Value:
            values = np.stack([np.asarray(each.value) for each in next(columns)])
            if values.shape == static_shape(leaf.value):
                return values
            # A shared parameter stays shared.
            if np.all(values == values[0]):
                return leaf.value
            return np.reshape(np.mean(values, axis=0), known_shape(leaf.value))

        components = self.components_distribution._map(gather, check=True)
        return self._replace(mixture_distribution=weights, components_distribution=components)

    def _own_name(self, index: int, name: str) -> str | None:
        leaf = next(leaf for leaf in self.components_distribution._leaves() if leaf.name == name)
        shared = known_shape(leaf.value)[: -leaf.ndims or None] in ((), (1,))
        return None if shared else f"components_distribution.{name}"

    def _reweighted_components(self, data: Array, shares: Array) -> Distribution | None:
        """EM's step, if the family has one and nothing is held. A collapse raises ValueError."""
        law = self.components_distribution
        if not all(leaf.role.free for leaf in law._leaves()):
            return None
        with np.errstate(all="ignore"):
            return law._reweighted(data, shares)

    def _maximized(self, data: Array, shares: Array) -> Self:
        """The law for each component's shares of the rows. Raises ValueError if there is none."""
        if (components := self._reweighted_components(data, shares)) is None:
            raise ValueError("The components have no M step.")
        weights = self._weights._with_shares(shares.mean(axis=1))
        return self._replace(
            mixture_distribution=weights, components_distribution=components, check=False
        )

    def _from_groups(self, data: Array, members: Array) -> Self:
        with suppress(ValueError):
            return self._maximized(data, members.astype(np.float64))
        return super()._from_groups(data, members)

    def _improved_starts(self, data: Array, rng: np.random.Generator) -> list[Self]:
        leaves = self.components_distribution._leaves()
        numbers = sum(math.prod(known_shape(leaf.value)) for leaf in leaves)
        if not self._separable or numbers < _FEW_NUMBERS:
            return []
        count = 1 + self._extra_components
        is_small = numbers <= _AFFORDABLE_NUMBERS and count <= _AFFORDABLE_COMPONENTS
        rows = np.asfortranarray(some_rows(data, rng, _ROWS_PER_COMPONENT * count))
        if not self._has_m_step(rows, count):
            return [] if is_small else self._likeliest_starts(rows, rng)
        own = _Run(self, rows)
        runs = em.finalists(own, [_Run(x, rows) for x in self._alternative_starts(rows, rng)])
        is_clear = len(runs) == 1 and runs[0].has_converged
        if is_small and len(data) < _AFFORDABLE_ROWS and not is_clear:
            return []
        if len(rows) < len(data):
            runs = [_Run(x.law, np.asfortranarray(data)).advanced(em.MANY_ROUNDS) for x in runs]
            runs = em.distinct(runs) if runs[1:] else runs
            rarest = np.min(np.asarray(own.law._weights._shares())) * len(rows)
            if runs and (rarest < _ROWS_PER_COLUMN * data[0].size or not own.is_sound):
                return [*(run.law for run in runs), self]
        return [run.law for run in runs]

    def _has_m_step(self, data: Array, count: int) -> bool:
        with suppress(ValueError):
            return self._reweighted_components(data, np.ones((count, len(data)))) is not None
        return False

    def _likeliest_starts(self, data: Array, rng: np.random.Generator) -> list[Self]:
        """Its own values and the likeliest few guesses, the likeliest first."""

        def loss(law: Self) -> float:
            return -float(np.nan_to_num(np.sum(law.log_prob(data)), nan=-np.inf))

        guesses = sorted(self._alternative_starts(data, rng), key=loss)
        return sorted([self, *guesses[: em.FINALISTS]], key=loss)


def with_row_axis(leaf: Leaf) -> Value:
    """A parameter with a last batch axis of size 1, which keeps NumPy's loops over rows long."""
    has_batch = len(static_shape(leaf.value) or ()) > leaf.ndims
    return ops.expand_dims(leaf.value, -1 - leaf.ndims) if has_batch else leaf.value


class _Run(em.Run[_Law]):
    def _expected(self, law: _Law) -> tuple[float, Callable[[], _Law]]:
        evidence = law.components_distribution._map(with_row_axis)._log_prob(self._data)
        log_shares = np.asarray(law._weights._log_shares())
        joint = np.add(np.asarray(evidence), log_shares[:, None], order="C")
        terms = np.exp(joint - (peak := joint.max(axis=0)))
        shares = terms / (total := terms.sum(axis=0))
        return np.sum(peak + np.log(total)), partial(law._maximized, self._data, shares)
