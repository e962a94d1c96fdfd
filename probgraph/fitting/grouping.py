"""Labels that put rows into groups or clusters."""

from __future__ import annotations

from contextlib import suppress
from typing import Any, NamedTuple, Self

import numpy as np

from probgraph.fitting.columns import bad_rows
from probgraph.fitting.observations import Observations
from probgraph.fitting.validation import summarise
from probgraph.graph import Array


class Grouping(NamedTuple):
    """Groups, which are numbered in the order of their labels.

    Attributes:
        labels: The distinct labels.
        rows: All the rows in memory, group after group.
        edges: Where each group starts, and where the last one ends.
    """

    labels: Array
    rows: Observations
    edges: Array

    @classmethod
    def of(cls, rows: Observations, groups: Any) -> Self:
        """Sort rows by a label for each. Within a group they keep their order."""
        labels, numbers = numbered(groups, len(rows), "groups")
        # Narrow integers are sorted by radix, in linear time.
        order = np.argsort(numbers.astype(np.min_scalar_type(len(labels))), kind="stable")
        edges = np.concatenate([[0], np.cumsum(np.bincount(numbers))])
        return cls(labels, rows.loaded().take(order), edges)

    @property
    def sizes(self) -> Array:
        """The number of rows in each group."""
        return np.diff(self.edges)

    def rows_of(self, first: int, last: int) -> Observations:
        """The rows of a run of groups, both ends included."""
        return self.rows.take(slice(self.edges[first], self.edges[last + 1]))

    def are_sound(self) -> Array:
        """Which groups have no bad row. Runs of groups are halved until they pass or are one."""
        sound, pending = np.zeros(len(self.labels), bool), [(0, len(self.labels) - 1)]
        while pending:
            first, last = pending.pop()
            try:
                summarise(self.rows_of(first, last))
                sound[first : last + 1] = True
            except ValueError:
                middle = (first + last) // 2
                pending += [(first, middle), (middle + 1, last)] if first < last else []
        return sound


def numbered(labels: Any, count: int, what: str) -> tuple[Array, Array]:
    """The distinct labels of `count` rows, sorted if they can be, and the number of each row's."""
    given = _as_labels(labels)
    if given.shape != (count,):
        raise ValueError(
            f"{what} must have one label for each of the {count} rows of data, but its shape is "
            f"{given.shape}."
        )
    distinct, numbers = _unique(given)
    is_object = given.dtype == object
    missing = np.frompyfunc(_is_missing, 1, 1)(distinct) if is_object else distinct != distinct
    if (wrong := np.flatnonzero(missing.astype(bool)[numbers])).size:
        hint = "Drop those rows, or give them a label."
        raise bad_rows(what, "with a missing label", len(wrong), wrong[0], given[wrong[0]], hint)
    return distinct, numbers


def _as_labels(groups: Any) -> Array:
    if isinstance(groups, list | tuple):
        kinds = set(map(type, groups))
        if len(kinds) > 1 or tuple in kinds:  # NumPy would turn these into text, or a matrix.
            return np.fromiter(groups, object, len(groups))
    if np.ma.is_masked(groups):
        return np.where(groups.mask, np.array(None), groups.data)
    labels = np.asarray(groups)
    if labels.ndim != 2:
        return labels
    return labels[:, 0] if labels.shape[1] == 1 else _as_labels(list(map(tuple, labels.tolist())))


def _unique(given: Array) -> tuple[Array, Array]:
    if given.dtype != object:
        return np.unique(given, return_inverse=True)
    distinct = list(dict.fromkeys(given))
    with suppress(TypeError):
        distinct = sorted(distinct)
    places = {label: place for place, label in enumerate(distinct)}
    numbers = np.fromiter(map(places.__getitem__, given), np.intp, len(given))
    return np.fromiter(distinct, object, len(distinct)), numbers


def _is_missing(label: Any) -> bool:
    if isinstance(label, tuple):
        return any(map(_is_missing, label))
    return label is None or type(label).__name__ == "NAType" or bool(label != label)
