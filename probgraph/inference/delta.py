"""Functions of the parameters, with errors by the delta method."""

import inspect
import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from scipy import special

from probgraph.autodiff import fwd_gradients
from probgraph.fitting.reports import Record, Table, by_name, entry_rows, read_only
from probgraph.fitting.result import FitResult
from probgraph.graph import (
    Array,
    Graph,
    Tensor,
    ValueLike,
    convert_to_tensor,
    placeholder,
    topological_order,
    value_inputs,
)
from probgraph.inference.intervals import half_width
from probgraph.runtime import Session

Quantity: TypeAlias = Callable[[dict[str, Tensor]], ValueLike]

# These many stratified draws give an error to within about 4%, and far closer for one parameter.
_DRAWS = 256
# A parameter with no error has no scale, so it is moved by these amounts and shares of itself.
_PROBES = (-0.9, -0.01, 0.01, 1.0)
# A change of this share of a quantity may be rounding alone.
_ROUNDING = 1e-12
_USE_P = (
    "A result's params, distribution and predict hold plain numbers, which carry no uncertainty. "
    "Build the law from fn's argument instead, as in lambda p: dist.Weibull(**p).mean(), or call "
    "your model function with it: lambda p: model(**p, age=13).mean()."
)


@dataclass(frozen=True, eq=False, repr=False)
class Derived(Record):
    """A quantity's `estimate` and `stderr`, and its Wald interval from `low` to `high`.

    Each has the quantity's shape. The last three are NaN where the quantity depends on a
    parameter that has no standard error.
    """

    estimate: Array
    stderr: Array
    low: Array
    high: Array
    level: float

    def _table(self) -> Table:
        columns = self.estimate, self.stderr, self.low, self.high
        rows = entry_rows({}, *({"value": each} for each in columns))
        title = f"Derived by the delta method, with {100 * self.level:g}% limits"
        return Table(title, [], ["", "estimate", "std. error", "low", "high"], rows)


@np.errstate(all="ignore")
def derive(result: FitResult, fn: Quantity, level: float) -> Derived:
    """Carry each column of the covariance factor through `fn`, in forward mode.

    A slope of zero does not show that a quantity is certain: it may move in steps, or be at a
    turning point. So wherever the slope is zero, the parameters are moved to see.
    """
    result._require_maximum("derive")
    quantity, has_no_error = _Traced(result, fn), np.isnan(result._covariance_factor[:, 0])
    factor, estimate = np.nan_to_num(result._covariance_factor), quantity.estimate
    stderr = np.where(np.isfinite(estimate), 0, np.nan)
    for column in factor.T:
        stderr = np.hypot(stderr, quantity.slope(column))
    if (stderr == 0).any():
        stderr = np.where(stderr == 0, _simulated_error(quantity, factor), stderr)
    for index in np.flatnonzero(has_no_error):
        if not np.isnan(stderr).all():
            stderr = np.where(quantity.depends_on(index), np.nan, stderr)
    if (stderr == 0).any() and _refers_to(fn, result):
        message = f"Some entries of fn do not depend on its argument, and have error 0. {_USE_P}"
        warnings.warn(message, stacklevel=4)
    reach = half_width(level) * stderr
    numbers = (estimate, stderr, estimate - reach, estimate + reach)
    estimate, stderr, low, high = map(read_only, numbers)
    return Derived(estimate, stderr, low, high, level)


class _Traced:
    """A quantity near the estimate. Moves and directions are vectors, ordered as `covariance`."""

    def __init__(self, result: FitResult, fn: Quantity) -> None:
        self._params = params = result.params
        self._point = np.concatenate([np.zeros(0), *map(np.ravel, params.values())])
        with Graph().as_default():
            inputs = {name: placeholder(np.float64, x.shape) for name, x in params.items()}
            self._inputs = list(inputs.values())
            self._directions = [placeholder(np.float64, x.shape) for x in params.values()]
            self._value = _called(fn, inputs)
            (self._slope,) = fwd_gradients([self._value], self._inputs, self._directions)
            self._session = Session()
        self.estimate = self._run(self._value, self._point)

    def _run(self, fetch: Tensor, *vectors: Array) -> Array:
        values = [x for vector in vectors for x in by_name(vector, self._params).values()]
        feeds = dict(zip(self._inputs + self._directions, values, strict=False))
        return np.asarray(self._session.run(fetch, feeds))

    def slope(self, direction: Array) -> Array:
        return self._run(self._slope, self._point, direction)

    def change(self, move: Array) -> Array:
        """What a move adds to the quantity, beyond rounding; NaN if it makes that invalid."""
        try:
            change = self._run(self._value, self._point + move) - self.estimate
        except (ValueError, IndexError):
            return np.full(self.estimate.shape, np.nan)
        return np.where(np.abs(change) <= _ROUNDING * np.abs(self.estimate), 0, change)

    def depends_on(self, index: np.intp) -> Array:
        """Which entries respond to one entry of the parameters."""
        axis = np.arange(len(self._point)) == index
        responds: Array = self.slope(axis) != 0
        for size in () if responds.all() else np.outer(_PROBES, [1, self._point[index]]).flat:
            responds = responds | (np.abs(self.change(size * axis)) > 0)
        return responds


def _simulated_error(quantity: _Traced, factor: Array) -> Array:
    """The root mean square change, over a Latin hypercube from the estimates' normal law."""
    scores = special.ndtri((np.arange(_DRAWS) + 0.5) / _DRAWS)
    draws = np.random.default_rng(0).permuted(np.tile(scores, (factor.shape[1], 1)), axis=1)
    length = count = np.zeros(quantity.estimate.shape)
    for move in (factor @ draws).T:
        is_valid = ~np.isnan(change := quantity.change(move))
        length, count = np.hypot(length, np.where(is_valid, change, 0)), count + is_valid
    return np.asarray(length / np.sqrt(count))


def _called(fn: Quantity, inputs: Mapping[str, Tensor]) -> Tensor:
    if not callable(fn):
        raise TypeError(f"fn must be a function of the dict of parameters, but it is {fn!r}.")
    try:
        quantity = convert_to_tensor(fn(dict(inputs)))
    except (KeyError, TypeError) as error:
        error.add_note(
            f"derive calls fn with one dict of Tensors, named {', '.join(inputs)}. It must return "
            "a number or an array, made with operators, NumPy functions or a law's methods. What "
            "the fit held fixed is not in the dict: pass that yourself, as in Law(**p, loc=0.0)."
        )
        raise
    if inputs and set(inputs.values()).isdisjoint(topological_order([quantity], value_inputs)):
        raise ValueError(
            f"fn does not use the parameters that it is given ({', '.join(inputs)}), so its error "
            f"would be 0. {_USE_P}"
        )
    if quantity.dtype.kind != "f":
        raise TypeError(f"fn must return floats that vary smoothly, but it gave {quantity.dtype}.")
    return quantity


def _refers_to(fn: Quantity, result: FitResult) -> bool:
    """Whether a function names the result, as a global or through its closure."""
    with suppress(TypeError, ValueError):
        scopes = inspect.getclosurevars(fn)
        return any(x is result for x in [*scopes.globals.values(), *scopes.nonlocals.values()])
    return False
