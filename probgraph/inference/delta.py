"""Functions of the parameters, with errors by the delta method."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from probgraph.autodiff import fwd_gradients
from probgraph.fitting.reports import Record, Table, by_name, entry_rows, read_only
from probgraph.fitting.result import FitResult
from probgraph.graph import Array, Graph, Tensor, ValueLike, convert_to_tensor, placeholder
from probgraph.inference.intervals import half_width
from probgraph.runtime import Session

Quantity: TypeAlias = Callable[[dict[str, Tensor]], ValueLike]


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
    """Carry each column of the covariance factor through `fn`, in forward mode."""
    result._require_maximum("derive")
    params, factor = result.params, result._covariance_factor
    if not callable(fn):
        raise TypeError(f"fn must be a function of the dict of parameters, but it is {fn!r}.")
    with Graph().as_default():
        inputs = {name: placeholder(np.float64, x.shape) for name, x in params.items()}
        moves = [placeholder(np.float64, x.shape) for x in params.values()]
        quantity = _traced(fn, inputs)
        (change,) = fwd_gradients([quantity], list(inputs.values()), moves)
        session = Session()
    at_estimate = {inputs[name]: x for name, x in params.items()}

    def change_along(direction: Array) -> Array:
        feeds = dict(zip(moves, by_name(direction, params).values(), strict=True))
        return np.asarray(session.run(change, {**at_estimate, **feeds}))

    estimate = np.asarray(session.run(quantity, at_estimate))
    stderr = np.where(np.isfinite(estimate), 0, np.nan)
    for column in np.nan_to_num(factor).T:
        stderr = np.hypot(stderr, change_along(column))
    for index in np.flatnonzero(np.isnan(factor[:, 0])):
        stderr = np.where(change_along(np.arange(len(factor)) == index) == 0, stderr, np.nan)
    reach = half_width(level) * stderr
    numbers = (estimate, stderr, estimate - reach, estimate + reach)
    estimate, stderr, low, high = map(read_only, numbers)
    return Derived(estimate, stderr, low, high, level)


def _traced(fn: Quantity, inputs: Mapping[str, Tensor]) -> Tensor:
    try:
        quantity = convert_to_tensor(fn(dict(inputs)))
    except (KeyError, TypeError) as error:
        error.add_note(
            f"derive calls fn with one dict of Tensors, named {', '.join(inputs)}. It must return "
            "a number or an array, made with operators, NumPy functions or a law's methods."
        )
        raise
    if quantity.dtype.kind != "f":
        raise TypeError(f"fn must return floats that vary smoothly, but it gave {quantity.dtype}.")
    return quantity
