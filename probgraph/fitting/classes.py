"""A categorical column as the data of a law on the classes 0, 1, ..., K."""

import numbers
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np

from probgraph.distributions import Distribution
from probgraph.fitting.columns import Column, computed, is_dask
from probgraph.fitting.reading import Input, categories_of, coded, read
from probgraph.graph import Tensor
from probgraph.pickling import Stored


@dataclass(frozen=True, eq=False)
class Categories(Stored):
    """Those of the data, in order. The rows hold text by its position, and numbers as such."""

    labels: tuple[Any, ...]
    used: tuple[Any, ...]  # Those that some row has.
    has_order: bool

    @classmethod
    def read(cls, data: Any) -> tuple[Input, Self | None]:
        """The data, and their categories if they are a categorical column."""
        if (found := categories_of(data, "data")) is None:
            return read(data, "data"), None
        labels, has_order = found
        given = read(data, "data", None if _are_numbers(labels) else {0: labels})
        seen = set(computed([np.unique(given.values)])[0].tolist())
        pairs = zip(labels if _are_numbers(labels) else range(len(labels)), labels, strict=True)
        return given, cls(labels, tuple(label for held, label in pairs if held in seen), has_order)

    def for_family(self, family: Any) -> tuple[Any, ...] | None:
        """The labels of the classes of a bare family that has as many as the data do."""
        kind = getattr(family, "_classes_are", None)
        if not kind or self._keep_their_values(np.inf, kind):
            return None
        return self._labels_for(len(self.labels), kind, family.__name__)

    def _keep_their_values(self, count: float, kind: str | None) -> bool:
        """Whether each is a valid class number as it stands. Released programs rely on that."""
        are_valid = (0 <= x < count and x % 1 == 0 for x in self.used)
        return kind != "ordered" and _are_numbers(self.labels) and all(are_valid)

    def for_law(self, law: Distribution) -> tuple[Any, ...] | None:
        """The label of each class of a law; None if the rows are to be taken as numbers."""
        ends = law._range if law.event_shape == () else None
        is_countable = ends is not None and ends.integer and not isinstance(ends.high, Tensor)
        if ends and is_countable and not (np.asarray(ends.high).ndim or np.asarray(ends.low).any()):
            return self._labels_for(float(np.asarray(ends.high)) + 1, law._classes_are, law._title)
        return self._labels_for(np.inf, None, law._title)

    def _labels_for(self, count: float, kind: str | None, name: str) -> tuple[Any, ...] | None:
        fitting = next((x for x in (self.labels, self.used) if len(x) == count), None)
        if _are_numbers(self.labels):
            is_classes = (kind or count == 2) and not self._keep_their_values(count, kind)
            return fitting if is_classes else None
        listed = ", ".join(map(str, self.labels))
        if count == np.inf:
            raise ValueError(
                f"data has categories of text or other non-numbers ({listed}), but {name} is no "
                "law of classes. Convert it to numbers, or fit Categorical or OrderedLogistic."
            )
        if fitting is None:
            raise ValueError(
                f"The categories of data are: {listed}. But {name} has {count:g} classes here. "
                "Give the column one category for each, in their order."
            )
        if kind == "ordered" and not self.has_order:
            raise ValueError(
                f"{name} needs the order of the categories ({listed}), which a Polars Categorical "
                "lacks. Cast it to pl.Enum([...]), with the lowest first."
            )
        return fitting

    def numbered(self, values: Column, classes: tuple[Any, ...] | None) -> Column:
        """The rows as positions among the labels of some classes, if there are any."""
        if classes is None:
            return values
        held = classes if _are_numbers(self.labels) else tuple(map(self.labels.index, classes))
        convert = partial(coded, levels=held, what="data")
        return values.map_blocks(convert, dtype=float) if is_dask(values) else convert(values)


def _are_numbers(labels: tuple[Any, ...]) -> bool:
    return all(isinstance(each, numbers.Number | np.bool_) for each in labels)
