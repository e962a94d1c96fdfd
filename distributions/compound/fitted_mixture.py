"""What `fit` asks of a mixture: where else to start, how to order it, whether it has collapsed."""

from collections.abc import Iterator, Sequence
from typing import Self

import numpy as np

from probgraph.distributions.compound.blend import Blend
from probgraph.distributions.compound.categorical import Categorical
from probgraph.distributions.distribution import Distribution
from probgraph.graph import Array
from probgraph.parameters import Interval, lower_cholesky
from probgraph.parameters.constraint import entries
from probgraph.parameters.interval import is_unbounded
from probgraph.parameters.values import static_shape

_ROWS_FOR_STARTS = 5000
_CLUSTERINGS = 3
_LLOYD_ROUNDS = 10
# Among many groups some centre is nearly always drawn badly, so each is the best of several.
_GROUPS_PER_DRAW = 5
# A component has collapsed when its log density at all other data is this far below its peak.
_ISOLATION = 10.0
_ROWS_PER_COLUMN = 8


class FittedMixture(Blend):
    """A blend whose components can be taken apart and put together again."""

    def _separate(self) -> list[Distribution]:
        """The components of a plain, unbatched mixture, one by one."""
        raise NotImplementedError

    def _assemble(self, weights: Categorical, laws: list[Distribution]) -> Self:
        """The inverse of `_separate`."""
        raise NotImplementedError

    def _own_name(self, index: int, name: str) -> str | None:
        """The full name of a component's parameter, or None if all components share it."""
        raise NotImplementedError

    def _titled_parts(self) -> Sequence[Distribution]:
        return self._laws

    @property
    def _extra_components(self) -> int:
        count = self._component_count()
        return count - 1 if isinstance(count, int) else 1

    @property
    def _separable(self) -> bool:
        return not self._symbolic and self.batch_shape == ()

    def _alternative_starts(self, data: Array, rng: np.random.Generator) -> list[Self]:
        if not self._separable or len(laws := self._separate()) > len(data):
            return []
        data = some_rows(data, rng)
        starts, seen, kinds = [], set(), [_kind(law) for law in laws]
        for labels in partitions(data.reshape(len(data), -1), len(laws), rng):
            # Which group goes to which component matters only among those of different kinds.
            members = labels == np.arange(len(laws))[:, None]
            groups = _standard_order(kinds, [(first,) for first in members.argmax(axis=1)])
            key = np.argsort(groups)[labels].tobytes()
            if members.any(axis=1).all() and key not in seen:
                seen.add(key)
                starts.append(self._from_groups(data, members))
        return starts

    def _from_groups(self, data: Array, members: Array) -> Self:
        """Each component guessed from the rows that its row of `members` selects."""
        pairs = zip(self._separate(), members, strict=True)
        guesses = [law._restarted(data[own]) for law, own in pairs]
        return self._assemble(self._weights._with_shares(members.mean(axis=1)), guesses)

    def _ordered(self) -> Self:
        if not self._separable:
            return self
        laws = [law._ordered() for law in self._separate()]
        order = in_standard_order(laws)
        weights = self._weights._map(lambda leaf: np.asarray(leaf.value)[order])
        return self._assemble(weights, [laws[index] for index in order])

    def _collapse(self, data: Array) -> str | None:
        if not self._separable or len(data) == 0:
            return None
        shares = np.nan_to_num(np.asarray(self.posterior_probs(data)))
        for index, law in enumerate(self._separate()):
            name = collapsed(law, data, shares[:, index])
            if name is not None and (own := self._own_name(index, name)) is not None:
                return own
        return None


def in_standard_order(laws: list[Distribution]) -> list[int]:
    """The permutation that sorts interchangeable components by where they lie."""
    kinds = [_kind(law) for law in laws]
    # A position may take a quadrature, and only those of a kind are compared.
    pairs = zip(laws, kinds, strict=True)
    return _standard_order(kinds, [_position(x) if kinds.count(k) > 1 else () for x, k in pairs])


def are_interchangeable(laws: Sequence[Distribution]) -> bool:
    """Whether laws differ only in the values of their free parameters."""
    return len({_kind(law) for law in laws}) == 1


def some_rows(data: Array, rng: np.random.Generator, most: int = _ROWS_FOR_STARTS) -> Array:
    """As many rows as it takes to choose among starts."""
    return data if len(data) <= most else data[rng.choice(len(data), most, replace=False)]


def collapsed(law: Distribution, data: Array, shares: Array) -> str | None:
    """The parameter by which a component with these shares of the rows has collapsed, if any."""
    name = law._collapse(data)
    return _spread_parameter(law) if name is None and _has_collapsed(law, data, shares) else name


def partitions(rows: Array, count: int, rng: np.random.Generator) -> Iterator[Array]:
    """Ways to label the rows with `count` groups: by position, by remoteness and by k-means."""
    rows = rows - np.median(rows, axis=0)
    rows = rows / np.where(rows.any(axis=0), np.abs(rows).mean(axis=0), 1.0)
    direction = np.linalg.svd(rows, full_matrices=False)[2][0]
    along = rows @ (direction * np.sign(direction[np.abs(direction).argmax()]))
    position, remoteness = (
        np.argsort(np.argsort(score, kind="stable")) / len(rows)
        for score in (along, np.square(rows).sum(axis=1))
    )
    for ranks in (position, 1 - 1 / len(rows) - position, remoteness):
        yield (ranks * count).astype(np.intp)
    for _ in range(_CLUSTERINGS):
        yield _k_means(rows, count, rng)
    cuts = np.sort(rng.uniform(0.05, 0.95, count - 1))
    yield rng.permutation(count)[np.searchsorted(cuts, position)]


def _k_means(rows: Array, count: int, rng: np.random.Generator) -> Array:
    """Lloyd's rounds, from centres that are drawn with a preference for remote rows."""

    def distances(centres: Array) -> Array:
        """A row for each centre, which keeps the long axis last."""
        return np.asarray(np.square(columns - centres[..., None]).sum(axis=1))

    columns = np.ascontiguousarray(rows.T)
    centres = rows[[rng.integers(len(rows))]]
    nearest = distances(centres)[0]
    for _ in range(count - 1):
        odds = nearest + np.finfo(np.float64).tiny
        drawn = rows[rng.choice(len(rows), 1 + count // _GROUPS_PER_DRAW, p=odds / odds.sum())]
        options = np.minimum(nearest, distances(drawn))
        best = options.sum(axis=1).argmin()
        centres, nearest = np.vstack([centres, drawn[best]]), options[best]
    for _ in range(_LLOYD_ROUNDS):
        labels: Array = distances(centres).argmin(axis=0)
        membership = labels == np.arange(count)[:, None]
        before, centres = centres, membership @ rows / np.maximum(membership.sum(1), 1)[:, None]
        if np.array_equal(before, centres):
            break
    return labels


def _standard_order(kinds: Sequence[object], positions: Sequence[tuple[float, ...]]) -> list[int]:
    """The permutation that sorts by position within each set of interchangeable components."""
    order = list(range(len(kinds)))
    for kind in set(kinds):
        places = [index for index, each in enumerate(kinds) if each == kind]
        for place, index in zip(places, sorted(places, key=positions.__getitem__), strict=True):
            order[place] = index
    return order


def _kind(law: Distribution) -> tuple[object, ...]:
    """Everything about a law but the values of its free parameters."""
    fixed = (
        (leaf.name, static_shape(leaf.value), leaf.role.free or np.asarray(leaf.value).tobytes())
        for leaf in law._leaves()
    )
    return *(type(nested) for _, nested in law._parts()), *fixed


def _position(law: Distribution) -> tuple[float, float]:
    """Where a law lies and, to break ties, how wide it is; both along the first coordinate."""
    try:
        mean, variance = (float(np.asarray(each).flat[0]) for each in (law.mean(), law.variance()))
        if np.isfinite(mean):
            return mean, variance
        first, median, third = law.quantile([0.25, 0.5, 0.75])
    except (NotImplementedError, TypeError, ValueError, ArithmeticError):
        # Nothing says where such a law lies, so its place is kept.
        return 0.0, 0.0
    return median, third - first


def _has_collapsed(law: Distribution, data: Array, shares: Array) -> bool:
    """Whether a density sits on one point, or a flat subset, of the data and ignores the rest."""
    if law._has_atoms or shares.sum() < 0.5:
        return False
    heights = law.log_prob(data)
    near = heights > heights.max() - _ISOLATION if heights.max() < np.inf else heights == np.inf
    rows = data[near]
    # A few rows are nearly always enough to show that they span everything.
    if _rank(rows[: _ROWS_PER_COLUMN * data[0].size]) == data[0].size:
        return False
    return _rank(rows) < _rank(data)


def _rank(data: Array) -> int:
    """The dimension of the flat subset that the rows span."""
    offsets = (data - data[0]).reshape(len(data), -1)
    offsets = offsets / np.where(offsets.any(axis=0), np.abs(offsets).max(axis=0), 1.0)
    return int(np.linalg.matrix_rank(offsets, rtol=1e-9))


def _spread_parameter(law: Distribution) -> str | None:
    """What sets a law's width: its scale if it has a location, or its first positive parameter."""
    names = []
    for name, (_, constraint, free) in law._declared().items():
        allowed = entries(constraint)
        half_line = isinstance(allowed, Interval) and not is_unbounded(allowed.low)
        if free and (half_line or allowed is lower_cholesky):
            names.append(name)
    located = any(name.endswith("loc") for name in law.parameters)
    return min(names, key=lambda name: located and "scale" not in name, default=None)
