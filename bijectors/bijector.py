"""The base class of all bijectors."""

from __future__ import annotations

import inspect
import math
import operator
from collections.abc import Callable, Iterable
from typing import Self

import numpy as np

from probgraph import ops
from probgraph.bijectors import probing, ranges
from probgraph.graph import Value, ValueLike
from probgraph.parameters import Constraint, Interval, Parameterized, real
from probgraph.parameters.construction import common_shape
from probgraph.parameters.results import finish
from probgraph.parameters.signatures import per_event, pointwise
from probgraph.parameters.values import (
    all_of_last,
    ending_in,
    leading_shape,
    static_shape,
    sum_of_last,
)

EventShape = tuple[int | None, ...]

# What a subclass may write under its public name.
_FORMULAS = ("forward", "inverse", "forward_log_det_jacobian", "inverse_log_det_jacobian")
# What follows from a map, and so is not inherited by a subclass that has another.
_CONSEQUENCES = (
    "codomain",
    "is_increasing",
    "_linear_part",
    "_log_inverse",
    "_of_log",
    "_inverted",
    "_forward_log_det_jacobian",
    "_inverse_log_det_jacobian",
)


class Bijector(Parameterized):
    """An invertible, differentiable map from its `domain` onto its `codomain`.

    Every method returns a NumPy value when the parameters and the argument are plain, and a
    Tensor when any of them is a Tensor. Nothing is cached.

    A subclass writes `forward(x)` and `inverse(y)`, which is enough for a map of single numbers.
    A map of vectors declares its `domain` and `codomain` too, and one of the two
    log-determinants, as a function of one argument. Each formula may also be written under its
    name with a leading underscore, which is where it ends up either way: the public methods
    stay those of this class, which convert the argument and sum over `event_ndims`.

    Examples:
        >>> affine = bij.Chain([bij.Shift(1.0), bij.Scale(2.0)])
        >>> float(affine.forward(3.0)), float(affine.inverse(7.0))
        (7.0, 3.0)
    """

    def __init_subclass__(cls, **options: object) -> None:
        for name in filter(vars(cls).__contains__, _FORMULAS):
            formula = vars(cls)[name]
            if inspect.isfunction(formula) and {"super", name} <= set(formula.__code__.co_names):
                raise TypeError(f"{cls.__name__}.{name} would call itself. Use super()._{name}.")
            setattr(cls, f"_{name}", formula)
            delattr(cls, name)
        maps = [base for base in cls.__mro__ if "_forward" in vars(base) and base is not Bijector]
        if len(maps) > 1 and maps[0] is cls:
            for name in _CONSEQUENCES:
                setattr(cls, name, vars(cls).get(name, vars(Bijector)[name]))
        super().__init_subclass__(**options)

    @property
    def domain(self) -> Constraint:
        """The values that `forward` takes."""
        return real

    @property
    def codomain(self) -> Constraint:
        """The values that `forward` gives."""
        return real

    @property
    def is_increasing(self) -> Value:
        """Whether a map of single numbers increases, for each member of its batch.

        Unless a subclass declares it, it is found by trying the map across its domain.
        """
        if not isinstance(self.domain, Interval):
            raise TypeError(f"{type(self).__name__} maps whole vectors, so it has no direction.")
        return probing.direction(self, self.domain)

    @property
    def forward_min_event_ndims(self) -> int:
        """The number of trailing axes of x that the map acts on together."""
        return self.domain.event_ndims

    @property
    def inverse_min_event_ndims(self) -> int:
        """The number of trailing axes of y that the inverse acts on together."""
        return self.codomain.event_ndims

    @pointwise
    def forward(self, x: ValueLike) -> Value:
        """The image y of `x`."""
        return self._at(x, "x", lambda b, x: finish(b, b._forward(x), b.inverse_min_event_ndims))

    @pointwise
    def inverse(self, y: ValueLike) -> Value:
        """The x whose image is `y`."""
        return self._at(y, "y", lambda b, y: finish(b, b._inverse(y), b.forward_min_event_ndims))

    @per_event
    def forward_log_det_jacobian(self, x: ValueLike, event_ndims: int | None = None) -> Value:
        """log |det dy/dx| for each event, which is the last `event_ndims` axes of `x`.

        By default an event is as small as the bijector allows.
        """
        formula, least = type(self)._forward_log_det_jacobian, self.forward_min_event_ndims
        return self._at(x, "x", lambda b, x: b._log_det(formula, x, event_ndims, least))

    @per_event
    def inverse_log_det_jacobian(self, y: ValueLike, event_ndims: int | None = None) -> Value:
        """log |det dx/dy| for each event, which is the last `event_ndims` axes of `y`."""
        formula, least = type(self)._inverse_log_det_jacobian, self.inverse_min_event_ndims
        return self._at(y, "y", lambda b, y: b._log_det(formula, y, event_ndims, least))

    def forward_event_shape(self, input_shape: Iterable[int | None]) -> EventShape:
        """The shape of the image of an event of the given shape."""
        leading, event = self._split(tuple(input_shape), self.forward_min_event_ndims, "x")
        return leading + self._forward_event_shape(event)

    def inverse_event_shape(self, output_shape: Iterable[int | None]) -> EventShape:
        """The shape of an event whose image has the given shape."""
        leading, event = self._split(tuple(output_shape), self.inverse_min_event_ndims, "y")
        return leading + self._inverse_event_shape(event)

    # Formulas. They get float64 values and the smallest events, and need not broadcast.

    def _forward(self, x: Value) -> Value:
        raise NotImplementedError(f"{type(self).__name__} must define forward.")

    def _inverse(self, y: Value) -> Value:
        raise NotImplementedError(f"{type(self).__name__} must define inverse.")

    def _forward_log_det_jacobian(self, x: Value) -> Value:
        if self._defines("_inverse_log_det_jacobian"):
            return -self._inverse_log_det_jacobian(self._forward(x))
        if self.forward_min_event_ndims or self.inverse_min_event_ndims:
            raise NotImplementedError(
                f"{type(self).__name__} maps whole vectors, so it must define "
                "forward_log_det_jacobian or inverse_log_det_jacobian."
            )
        return ops.log(ops.abs(probing.slope(self._forward, x)))

    def _inverse_log_det_jacobian(self, y: Value) -> Value:
        return -self._forward_log_det_jacobian(self._inverse(y))

    def _forward_with_log_det(self, x: Value) -> tuple[Value, Value]:
        """The image and the log-determinant, without doing any work twice."""
        y, is_own = self._forward(x), self._defines("_forward_log_det_jacobian")
        if not is_own and self._defines("_inverse_log_det_jacobian"):
            return y, -self._inverse_log_det_jacobian(y)
        return y, self._forward_log_det_jacobian(x)

    def _inverse_with_log_det(self, y: Value) -> tuple[Value, Value]:
        x = self._inverse(y)
        if self._defines("_inverse_log_det_jacobian"):
            return x, self._inverse_log_det_jacobian(y)
        return x, -self._forward_log_det_jacobian(x)

    def _forward_event_shape(self, shape: EventShape) -> EventShape:
        """The shape of the image of a smallest event; it raises if the size does not suit."""
        return shape

    def _inverse_event_shape(self, shape: EventShape) -> EventShape:
        return self._forward_event_shape(shape)

    def _linear_part(self) -> Value | None:
        """The slope or the matrix of an affine map, and None for any other."""
        return None

    # For transformed laws, which ask the rest of these only of the results of `_steps`.

    def _steps(self) -> list[Bijector]:
        """The simple bijectors that this one applies, first to last."""
        return [self]

    def _corners(self) -> list[Value]:
        """The points x at which the slope of a map of single numbers has a corner."""
        return []

    def _log_inverse(self, y: Value) -> Value | None:
        """log(inverse(y)), for a map whose inverse leaves the range of floats at ordinary y."""
        return None

    def _of_log(self, log_x: Value) -> Value:
        """forward(exp(log_x)), which the maps with a `_log_inverse` give without the exp."""
        return self._forward(ops.exp(log_x))

    def _inverted(self) -> Bijector | None:
        """The inverse, if it is a simple bijector in its own right."""
        return None

    def _image(self, values: Constraint) -> Constraint:
        """The set that `values`, as far as they are in the domain, are mapped onto."""
        return ranges.image(self, values)

    def _increases_on(self, values: Interval) -> Value:
        """Whether the map increases across `values`; it raises if it does not keep to one way."""
        if self._declares("is_increasing"):
            return self.is_increasing
        return probing.direction(self, ranges.overlap(values, self.domain))

    def _declares(self, attribute: str) -> bool:
        """Whether the direction or codomain is stated, so that it need not be found by trial."""
        return self._defines(attribute)

    # Plumbing.

    def _defines(self, attribute: str) -> bool:
        return getattr(type(self), attribute) is not getattr(Bijector, attribute)

    def _at(self, given: ValueLike, name: str, formula: Callable[[Self, Value], Value]) -> Value:
        """Evaluate a formula at the argument called "x" or "y", once its shape is found to suit."""

        def checked(bijector: Self, value: Value) -> Value:
            if (shape := static_shape(value)) is not None:
                self._mapped_shape(shape, name)
            result = formula(bijector, ending_in(value, self._required_shape(name)))
            return result.copy() if result is value and isinstance(result, np.ndarray) else result

        return self._apply(checked, given, name)

    def _mapped_shape(self, shape: EventShape, name: str) -> EventShape:
        """The shape to which an argument "x" or "y" is mapped; it raises if that cannot be."""
        if name == "x":
            mapped, ndims = self.forward_event_shape(shape), self.forward_min_event_ndims
        else:
            mapped, ndims = self.inverse_event_shape(shape), self.inverse_min_event_ndims
        shapes = {name: leading_shape(shape, ndims), "the parameters": self._static_batch_shape}
        common_shape(shapes, type(self).__name__)
        return mapped

    def _required_shape(self, name: str) -> EventShape:
        """The sizes of a smallest event "x" or "y", as far as the bijector sets them."""
        if name == "x":
            return self._inverse_event_shape((None,) * self.inverse_min_event_ndims)
        return self._forward_event_shape((None,) * self.forward_min_event_ndims)

    def _split(self, shape: EventShape, ndims: int, name: str) -> tuple[EventShape, EventShape]:
        if len(shape) < ndims:
            raise ValueError(
                f"{type(self).__name__}: {name} must have rank {ndims} or more, but its shape is "
                f"{shape}."
            )
        return shape[: len(shape) - ndims], shape[len(shape) - ndims :]

    def _log_det(
        self, formula: Callable[[Self, Value], Value], at: Value, given: int | None, least: int
    ) -> Value:
        """One log-determinant for each event of rank `given`, and NaN where `at` holds one."""
        ndims, shape = least if given is None else operator.index(given), static_shape(at)
        if ndims < least or (shape is not None and ndims > len(shape)):
            raise ValueError(
                f"{type(self).__name__}: event_ndims must be from {least} up to the rank of the "
                f"argument, whose shape is {shape}, but it is {given}."
            )
        each = ops.guard(all_of_last(at == at, least), formula(self, at), math.nan)
        return sum_of_last(finish(self, each), ndims - least)


class OnePass(Bijector):
    """A bijector that writes `_forward_with_log_det` and `_inverse_with_log_det`, and no more."""

    def _forward(self, x: Value) -> Value:
        return self._forward_with_log_det(x)[0]

    def _inverse(self, y: Value) -> Value:
        return self._inverse_with_log_det(y)[0]

    def _forward_log_det_jacobian(self, x: Value) -> Value:
        return self._forward_with_log_det(x)[1]

    def _inverse_log_det_jacobian(self, y: Value) -> Value:
        return self._inverse_with_log_det(y)[1]


def total_log_det(log_det: Value, at: Value, least: int, event_ndims: int) -> Value:
    """Add up over larger events a log-determinant, perhaps constant, of events of rank `least`."""
    if event_ndims == least:
        return log_det
    return sum_of_last(ops.broadcast_like(log_det, sum_of_last(at, least)), event_ndims - least)


def with_size(owner: Bijector, shape: EventShape, size: int | None, what: str) -> EventShape:
    """`shape`, whose first axis must have the `size` that `what` sets."""
    if None not in (shape[0], size) and shape[0] != size:
        raise ValueError(
            f"{type(owner).__name__}: {what} is for vectors of size {size}, but these have size "
            f"{shape[0]}."
        )
    return shape if size is None else (size, *shape[1:])
