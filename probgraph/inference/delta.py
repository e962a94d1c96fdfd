"""Functions of the parameters, with errors by the delta method."""

import copy
import inspect
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse, special

from probgraph import ops
from probgraph.autodiff import fwd_gradients, gradients
from probgraph.fitting.labels import AxisNames, ByLabel
from probgraph.fitting.reports import by_name
from probgraph.fitting.result import FitResult
from probgraph.graph import (
    Array,
    Graph,
    Tensor,
    ValueLike,
    convert_to_tensor,
    placeholder,
    substitute,
    topological_order,
    value_inputs,
)
from probgraph.inference.profile import expanded
from probgraph.optimize.compression import recovered
from probgraph.optimize.factors import CovarianceFactor, SparseFactor, finite, row_lengths
from probgraph.runtime import Session

Quantity: TypeAlias = Callable[[dict[str, Tensor]], "ValueLike | Mapping[str, ValueLike]"]

# These many stratified draws give an error to within about 4%, and far closer for one parameter.
_DRAWS = 256
# A parameter with no error has no scale, so it is moved by these amounts and shares of itself.
_PROBES = (-0.9, -0.01, 0.01, 1.0)
# A change of this share of a quantity may be rounding alone.
_ROUNDING = 1e-12
# A Jacobian with so few rows is taken row by row. A longer one may have so many entries computed.
_FEW_ROWS, _MOST_ENTRIES = 200, 2**25
_USE_P = (
    "A result's params, distribution and predict hold plain numbers, which carry no uncertainty. "
    "Use fn's argument instead. For a property of the law, call estimate, as in "
    "result.estimate(lambda law: law.mean(), at={'age': 13})."
)


def standard_errors(result: FitResult, quantity: "TracedQuantity") -> tuple[Array, Array]:
    """The errors, and the part of each that comes from the slopes in parameters with an error.

    Each column of the covariance factor is carried through the quantity in forward mode. A slope
    of zero does not show that a quantity is certain: it may move in steps, or be at a turning
    point. So wherever the slope is zero, the parameters are moved to see.
    """
    factor = finite(result._covariance_factor)
    stderr = np.where(np.isfinite(quantity.estimate), 0, np.nan)
    if isinstance(factor, SparseFactor):
        stderr += factor.mapped(quantity.jacobian(factor.lengths)).lengths.reshape(stderr.shape)
    else:
        for column in factor.T:
            stderr = np.hypot(stderr, quantity.slope(column))
    linear = stderr
    if (stderr == 0).any():
        stderr = np.where(stderr == 0, _simulated_error(quantity, factor), stderr)
    for index in np.flatnonzero(np.isnan(row_lengths(result._covariance_factor))):
        if not np.isnan(stderr).all():
            stderr = np.where(quantity.depends_on(index), np.nan, stderr)
    return stderr, linear


def warn_of_constants(result: FitResult, fn: object, stderr: Array) -> None:
    """Entries with no error are suspect if `fn` names the result, as a global or in its closure."""
    with suppress(TypeError, ValueError):
        scopes = inspect.getclosurevars(fn)  # type: ignore[arg-type]
        named = [*scopes.globals.values(), *scopes.nonlocals.values()]
        if (stderr == 0).any() and any(x is result for x in named):
            message = (
                f"Some entries of fn do not depend on its argument, and have error 0. {_USE_P}"
            )
            warnings.warn(message, stacklevel=6)


class TracedQuantity:
    """A quantity near the estimate. Moves and directions are vectors, ordered as `covariance`."""

    def __init__(self, result: FitResult, fn: Quantity) -> None:
        self._params, self._space, params = result.params, result._joint.space, result.params
        self._point = np.concatenate([np.zeros(0), *map(np.ravel, params.values())])
        with Graph().as_default() as self._graph:
            inputs = {name: placeholder(np.float64, x.shape) for name, x in params.items()}
            self._inputs = list(inputs.values())
            self._directions = [placeholder(np.float64, x.shape) for x in params.values()]
            self._value, self._keys = _called(
                fn, ByLabel(inputs).labelled(result._joint.axis_names)
            )
            (self._slope,) = fwd_gradients([self._value], self._inputs, self._directions)
            self._session = Session()
        self.estimate = self._run(self._value, self._point)

    def entry_names(self, axis_names: AxisNames) -> AxisNames:
        """The keys of a dict, or the labels of a parameter of which each entry gives one value."""
        if self._keys:
            return {"value": self._keys}
        made_of = set(topological_order([self._value], lambda x: x.inputs * x.op.is_elementwise))
        pairs = zip(self._params, self._inputs, strict=True)
        alike = [name for name, x in pairs if x in made_of and x.shape == self.estimate.shape]
        return {"value": axis_names[alike[0]]} if len(alike) == 1 and alike[0] in axis_names else {}

    def _run(self, fetch: Tensor, *vectors: Array) -> Array:
        values = [x for vector in vectors for x in by_name(vector, self._params).values()]
        feeds = dict(zip(self._inputs + self._directions, values, strict=False))
        return np.asarray(self._session.run(fetch, feeds))

    def slope(self, direction: Array) -> Array:
        return self._run(self._slope, self._point, direction)

    def jacobian(self, errors: Array) -> Any:
        """The slopes of its flattened entries in the parameters that have `errors`, in CSR form."""
        count, size = self.estimate.size, len(errors)
        if count > _FEW_ROWS:
            most = _FEW_ROWS + _MOST_ENTRIES / count
            if (found := recovered(lambda x: self.slope(x).ravel(), errors, most)) is not None:
                return found
            raise ValueError(
                f"The errors of {count:,} entries that each depend on many of {size:,} parameters "
                f"would take too long. Ask for at most {_FEW_ROWS} entries at a time."
            )
        with self._graph.as_default():
            coordinates, position = self._inputs, placeholder(np.int64, [])
            found = gradients(ops.reshape(self._value, [-1])[position], coordinates)
            pairs = zip(coordinates, found, strict=True)
            slopes = [ops.reshape(ops.zeros_like(x) if g is None else g, [-1]) for x, g in pairs]
        feeds = dict(zip(coordinates, self._params.values(), strict=True))
        rows = [
            np.concatenate(self._session.run(slopes, {**feeds, position: i})) for i in range(count)
        ]
        return sparse.csr_array(np.where(errors > 0, np.reshape(rows, (count, size)), 0))

    def change(self, move: Array) -> Array:
        """What a move adds to the quantity, beyond rounding; NaN if it makes that invalid."""
        try:
            change = self._run(self._value, self._point + move) - self.estimate
        except (ValueError, IndexError):
            return np.full(self.estimate.shape, np.nan)
        return np.where(np.abs(change) <= _ROUNDING * np.abs(self.estimate), 0, change)

    def values(self, z: Array) -> Array:
        """The flattened quantity at some coordinates; NaN if they make it invalid."""
        point = np.concatenate(list(map(np.ravel, self._space.params(z).values())))
        with suppress(ValueError, IndexError):
            return self._run(self._value, point).ravel()
        return np.full(self.estimate.size, np.nan)

    def expansion(self, index: int, z: Array, order: int) -> Sequence[Array]:
        """An entry at some coordinates and, for an order above 0, its gradient and Hessian."""
        coordinates, position, outputs = self._in_coordinates
        with suppress(ValueError, IndexError):
            fetches = list(outputs if order else outputs[:1])
            return list(self._session.run(fetches, {coordinates: z, position: index}))
        return [np.array(np.nan)]

    @cached_property
    def _in_coordinates(self) -> tuple[Tensor, Tensor, Sequence[Tensor]]:
        with self._graph.as_default():
            z, index = placeholder(np.float64, [self._space.size]), placeholder(np.int64, [])
            values = (x.value(ops.reshape(z[x.span], x.shape)) for x in self._space.slots.values())
            symbols = dict(zip(self._inputs, map(convert_to_tensor, values), strict=True))
            entry = ops.reshape(substitute([self._value], symbols)[0], [-1])[index]
            return z, index, expanded(entry, z)

    def depends_on(self, index: np.intp) -> Array:
        """Which entries respond to one entry of the parameters."""
        axis = np.arange(len(self._point)) == index
        responds: Array = self.slope(axis) != 0
        for size in () if responds.all() else np.outer(_PROBES, [1, self._point[index]]).flat:
            responds = responds | (np.abs(self.change(size * axis)) > 0)
        return responds


def _simulated_error(quantity: TracedQuantity, factor: CovarianceFactor) -> Array:
    """The root mean square change, over a Latin hypercube from the estimates' normal law."""
    scores = special.ndtri((np.arange(_DRAWS) + 0.5) / _DRAWS)
    draws = np.random.default_rng(0).permuted(np.tile(scores, (factor.shape[1], 1)), axis=1)
    length = count = np.zeros(quantity.estimate.shape)
    for move in (factor @ draws).T:
        is_valid = ~np.isnan(change := quantity.change(move))
        length, count = np.hypot(length, np.where(is_valid, change, 0)), count + is_valid
    return np.asarray(length / np.sqrt(count))


def _called(fn: Quantity, inputs: ByLabel) -> tuple[Tensor, list[str]]:
    """Its value and, if that is a dict, the keys of the values that are stacked in it."""
    value: Any = fn(copy.copy(inputs))
    keys = list(map(str, value)) if isinstance(value, Mapping) else []
    if keys:
        parts = list(map(convert_to_tensor, value.values()))
        if len(shapes := {each.shape for each in parts}) > 1:
            raise ValueError(
                f"The values in fn's dict must have one shape, but they have "
                f"{' and '.join(sorted(map(str, shapes)))}. Make a call for each shape."
            )
        value = ops.stack(parts)
    quantity = convert_to_tensor(value)
    if inputs and set(inputs.values()).isdisjoint(topological_order([quantity], value_inputs)):
        raise ValueError(
            f"fn does not use the parameters ({', '.join(inputs)}), so its error would be 0. "
            + _USE_P
        )
    if quantity.dtype.kind != "f":
        raise TypeError(f"fn must return floats that vary smoothly, but it gave {quantity.dtype}.")
    return quantity, keys
