"""Label switching and collapse, in any law whose components are interchangeable."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache

import numpy as np

from probgraph.distributions.distribution import Distribution
from probgraph.graph import Array
from probgraph.parameters import Interval, lower_cholesky
from probgraph.parameters.constraint import entries
from probgraph.parameters.interval import is_unbounded
from probgraph.parameters.values import static_shape

# A component has collapsed when its log density at all other data is this far below its peak.
_ISOLATION = 10.0
# One that accounts for fewer rows than this is empty, and not collapsed.
_FEWEST_ROWS = 0.5
# So many rows for each column are nearly always enough to show that they span everything.
_ROWS_PER_COLUMN = 8
# Rows lie in a flat subset if they leave it by less than this share of their extent.
_FLAT = 1e-9


def in_standard_order(laws: list[Distribution]) -> list[int]:
    """The permutation that sorts interchangeable components by where they lie."""
    kinds = [kind_of(law) for law in laws]
    # A position may take a quadrature, and only those of a kind are compared.
    pairs = zip(laws, kinds, strict=True)
    return sorted_within_kinds(
        kinds, [_position(x) if kinds.count(k) > 1 else () for x, k in pairs]
    )


def are_interchangeable(laws: Sequence[Distribution]) -> bool:
    """Whether laws differ only in the values of their free parameters."""
    return len({kind_of(law) for law in laws}) == 1


def sorted_within_kinds(
    kinds: Sequence[object], positions: Sequence[tuple[float, ...]]
) -> list[int]:
    """The permutation that sorts by position within each set of interchangeable components."""
    order = list(range(len(kinds)))
    for kind in set(kinds):
        places = [index for index, each in enumerate(kinds) if each == kind]
        for place, index in zip(places, sorted(places, key=positions.__getitem__), strict=True):
            order[place] = index
    return order


def kind_of(law: Distribution) -> tuple[object, ...]:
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


def collapsed(
    laws: Sequence[Distribution], data: Array, shares: Callable[[], Array]
) -> Iterator[tuple[int, str]]:
    """The position of each component that has collapsed, and the parameter by which it has.

    `shares` gives a column for each, with its part in every row. That is costly, and seldom needed.
    """
    counts = cache(lambda: np.nansum(shares(), axis=0))
    for index, law in enumerate(laws):
        name = law._collapse(data)
        if name is None and _has_collapsed(law, data) and counts()[index] >= _FEWEST_ROWS:
            name = _spread_parameter(law)
        if name is not None:
            yield index, name


def _has_collapsed(law: Distribution, data: Array) -> bool:
    """Whether a density sits on one point, or a flat subset, of the data and ignores the rest."""
    if law._has_atoms:
        return False
    heights = law.log_prob(data)
    near = heights > heights.max() - _ISOLATION if heights.max() < np.inf else heights == np.inf
    rows = data[near]
    if not rows.size or _rank(rows[: _ROWS_PER_COLUMN * data[0].size]) == data[0].size:
        return False
    return _rank(rows) < _rank(data)


def _rank(data: Array) -> int:
    """The dimension of the flat subset that the rows span."""
    offsets = (data - data[0]).reshape(len(data), -1)
    offsets = offsets / np.where(offsets.any(axis=0), np.abs(offsets).max(axis=0), 1.0)
    return int(np.linalg.matrix_rank(offsets, rtol=_FLAT))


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
