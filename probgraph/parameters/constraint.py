"""What every constraint offers: a membership test, a map onto the set, and an error message."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from probgraph.graph import Tensor, Value
from probgraph.parameters.values import all_of_last, all_true, static_shape
from probgraph.pickling import Stored


class Constraint(Stored, ABC):
    """A set of values: the range of a parameter, or the support of a distribution."""

    # How a message says that a parameter whose entries are tied together is on the set's edge.
    _on_edge: ClassVar[str] = "an entry of {} is 0"

    @property
    def event_ndims(self) -> int:
        """The number of trailing axes that make up one member of the set."""
        return 0

    @property
    @abstractmethod
    def description(self) -> str:
        """The words that complete "it must be ..."."""

    @property
    def _bijector_name(self) -> str | None:
        """Source text for a bijector onto the set, which error messages suggest."""
        return None

    @abstractmethod
    def contains(self, value: Value) -> Value:
        """Whether each event in `value` is in the set. NaN never is."""

    def constrain(self, raw: Value) -> Value:
        """Map unconstrained numbers, one per free dimension, smoothly into the set."""
        raise TypeError(f"A value that must be {self.description} cannot vary smoothly.")

    def unconstrain(self, value: Value) -> Value:
        """The inverse of `constrain`; infinite on the boundary of the set."""
        raise TypeError(f"A value that must be {self.description} cannot vary smoothly.")

    def _require(self, value: Value, owner: str, name: str) -> None:
        """Raise ValueError if `value`, the argument `name` of `owner`, is known to be outside."""
        if self.event_ndims:
            self._check_shape(value, owner, name)
        if isinstance(value, Tensor):
            return
        inside = self.contains(value)
        if not isinstance(inside, Tensor) and not all_true(inside):
            raise ValueError(self._complaint(value, inside, owner, name))

    def _check_shape(self, value: Value, owner: str, name: str) -> None:
        shape = static_shape(value)
        if shape is not None and len(shape) < self.event_ndims:
            raise ValueError(
                f"{owner}: {name} must have rank {self.event_ndims} or more, "
                f"but its shape is {shape}."
            )

    def _complaint(self, value: Value, inside: Value, owner: str, name: str) -> str:
        values, failures = np.asarray(value), ~np.asarray(inside)
        event_shape = values.shape[values.ndim - self.event_ndims :]
        index = tuple(int(i) for i in np.argwhere(failures)[0])
        offender = np.broadcast_to(values, failures.shape + event_shape)[index]
        rule = self.description
        if np.isinf(offender).any() and "inf" not in rule and "finite" not in rule:
            rule += " and finite"
        shown = " ".join(np.array2string(offender, separator=", ", threshold=20).split())
        finding = f"is {shown if event_shape else offender}"
        if index:
            count = int(failures.sum())
            tally = f"{count} of {failures.size} values {'fails' if count == 1 else 'fail'}"
            finding = f"{name}{list(index)} {finding} ({tally})"
        else:
            finding = f"{name} {finding}"
        message = f"{owner}: {name} must be {rule}, but {finding}."
        if self._bijector_name is None:
            return message
        cure = f"To optimise it without bounds, pass {name}={self._bijector_name}.forward(raw)."
        return f"{message}\n{cure}"


@dataclass(frozen=True, eq=False)
class Satisfying(Constraint):
    """The arrays of rank `ndims` that pass `test`, as `words` describe. No fit can vary them."""

    test: Callable[[Value], Value]
    words: str
    ndims: int = 0

    @property
    def event_ndims(self) -> int:
        """The given rank."""
        return self.ndims

    @property
    def description(self) -> str:
        """The given words."""
        return self.words

    def contains(self, value: Value) -> Value:
        """Whether each event passes the test."""
        with np.errstate(all="ignore"):
            return self.test(value)


@dataclass(frozen=True, eq=False)
class Each(Constraint):
    """Arrays with `ndims` more trailing axes than `base` has, whose entries are all in `base`."""

    base: Constraint
    ndims: int = 1

    @property
    def event_ndims(self) -> int:
        """The axes of `base` and the `ndims` before them."""
        return self.base.event_ndims + self.ndims

    @property
    def description(self) -> str:
        """The description of `base`."""
        return self.base.description

    @property
    def _bijector_name(self) -> str | None:
        """The bijector of `base`."""
        return self.base._bijector_name

    def contains(self, value: Value) -> Value:
        """Whether all the entries of each event are in `base`."""
        return all_of_last(self.base.contains(value), self.ndims)

    def constrain(self, raw: Value) -> Value:
        """Map each entry into `base`."""
        return self.base.constrain(raw)

    def unconstrain(self, value: Value) -> Value:
        """The inverse of `constrain`."""
        return self.base.unconstrain(value)

    def _require(self, value: Value, owner: str, name: str) -> None:
        """Check the rank, and let `base` point to the offending entry."""
        self._check_shape(value, owner, name)
        self.base._require(value, owner, name)


def entries(constraint: Constraint) -> Constraint:
    """The constraint on the entries of an event, without any `Each` around it."""
    return entries(constraint.base) if isinstance(constraint, Each) else constraint
