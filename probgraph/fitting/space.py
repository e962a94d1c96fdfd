"""Named parameters with their ranges, as one vector of coordinates."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from probgraph import graph, ops
from probgraph.autodiff import forward
from probgraph.compiler import FLOAT
from probgraph.compiler.reference import JacobianProducts
from probgraph.fitting.limits import MOST_ENTRIES
from probgraph.fitting.reading import as_column
from probgraph.graph import Array, Spec, Tensor, Value
from probgraph.parameters import Constraint, Interval, log_weights, real, simplex
from probgraph.parameters.constraint import entries
from probgraph.pickling import State, Stored

# How far towards its centre a start on the edge of a simplex is moved.
_INSET = 1e-3


@dataclass(frozen=True, eq=False, init=False)
class Parameter(Stored):
    """An entry of `init` that the fit keeps within `low <= value <= high`.

    The bounds are numbers, or arrays that broadcast to the value's shape. None is no bound.

    Examples:
        >>> init = {"loc": pg.Parameter(1.0, low=0)}
        >>> result = pg.fit(lambda loc: dist.Normal(loc, 1.0), [-2.0, -1.0], init=init)
        >>> result.status, float(result.params["loc"])
        ('boundary', 0.0)
    """

    value: Array
    low: Array | None
    high: Array | None

    def __init__(
        self, value: ArrayLike, low: ArrayLike | None = None, high: ArrayLike | None = None
    ) -> None:
        given = {"value": value, "low": low, "high": high}
        for name, each in given.items():
            absent = each is None and name != "value"
            vars(self)[name] = None if absent else _as_start(each, f"Parameter: {name}")
        lowest, highest = self._ends
        try:
            lows, highs = (np.broadcast_to(end, self.value.shape) for end in (lowest, highest))
        except ValueError:
            raise ValueError(
                f"Parameter: low and high must broadcast to the value's shape {self.value.shape}, "
                f"but their shapes are {np.shape(lowest)} and {np.shape(highest)}."
            ) from None
        if not np.all(lows < highs):
            raise ValueError(
                f"Parameter: low ({lowest}) must be less than high ({highest}). "
                "To hold a parameter at one value, pass it in `fixed`."
            )
        if not np.all((lows <= self.value) & (self.value <= highs)):
            raise ValueError(
                f"Parameter: value {self.value} is not between {lowest} and {highest}. "
                "Start inside the bounds."
            )

    @property
    def _ends(self) -> tuple[Array | float, Array | float]:
        return -np.inf if self.low is None else self.low, np.inf if self.high is None else self.high


def start_of(given: object, name: str) -> tuple[Array, Constraint]:
    """An entry of `init`, as its value and its range."""
    value = given.value if isinstance(given, Parameter) else _as_start(given, f"init[{name!r}]")
    if not np.isfinite(value).all():
        raise ValueError(f"init[{name!r}] is {value}. Start from finite numbers.")
    if isinstance(given, Parameter) and not (given.low is None and given.high is None):
        return value, Interval(*given._ends)
    return value, real


def _as_start(value: object, what: str) -> Array:
    if (values := as_column(value, what)).size > MOST_ENTRIES:
        raise ValueError(
            f"{what} has shape {values.shape}, and a parameter is limited to {MOST_ENTRIES:,} "
            "entries. Build it from fewer in the model or, if it is known, pass it in `fixed`."
        )
    return np.array(values, np.float64)[()]


def entrywise(constraint: Constraint) -> Interval | None:
    """The interval that each entry must lie in, if a constraint says no more than that."""
    inner = entries(constraint)
    return inner if isinstance(inner, Interval) else None


def intersection(first: Constraint, second: Constraint, name: str) -> Constraint:
    """The range of a parameter that has two. One that ties its entries together prevails."""
    one, other = entrywise(first), entrywise(second)
    if one is None or other is None or one is real or other is real or one is other:
        return second if other is None or one is real else first
    if np.asarray((one.low >= other.low) & (one.high <= other.high)).all():
        return first
    low, high = ops.maximum(one.low, other.low), ops.minimum(one.high, other.high)
    if not np.asarray(low < high).all():
        raise ValueError(
            f"{name} must be {one.description}, and also {other.description}, which leaves it no "
            "room. Widen its bounds or its prior, or pass it in `fixed`."
        )
    return Interval(low, high)


class Slot(NamedTuple):
    """Where a parameter lies in the vector.

    The coordinates of a parameter are its own entries, unless they are tied together, as on a
    simplex. Then `tie` is the constraint, and the coordinates are its unconstrained numbers.
    """

    name: str
    span: slice
    shape: tuple[int, ...]
    tie: Constraint | None

    def value(self, coordinates: Value) -> Value:
        """The parameter, from its coordinates in their shape."""
        return coordinates if self.tie is None else self.tie.constrain(coordinates)


class ParameterSpace(Stored):
    """The free parameters, in the order of the results, as one vector of coordinates z.

    Attributes:
        start: The starting value of each.
        low, high: The range of each coordinate, which `optimize.Bounds` maps onto the line.
    """

    def __init__(self, start: Mapping[str, Array], constraints: Mapping[str, Constraint]) -> None:
        self.start, self.constraints = start, constraints
        self.slots: dict[str, Slot] = {}
        self.size = 0
        for name, value in start.items():
            tie = None if entrywise(constraints[name]) else constraints[name]
            shape = value.shape if tie is None else np.shape(_untied(tie, value))
            span = slice(self.size, self.size + math.prod(shape))
            self.slots[name], self.size = Slot(name, span, shape, tie), span.stop
        self.low, self.high = np.empty(self.size), np.empty(self.size)
        self.is_tied, self.is_logit = np.empty((2, self.size), bool)
        for name, span, shape, tie in self.slots.values():
            interval, self.is_tied[span] = entrywise(constraints[name]) or real, tie is not None
            self.is_logit[span] = tie in (simplex, log_weights)
            self.low[span].reshape(shape)[...] = np.asarray(interval.low)
            self.high[span].reshape(shape)[...] = np.asarray(interval.high)

    @cached_property
    def origin(self) -> Array:
        """The coordinates of the start."""
        return self.coordinates(self.start)

    def _stored_state(self) -> State:
        return {"start": self.start, "constraints": self.constraints}

    @classmethod
    def _from_stored(cls, state: State) -> Self:
        return cls(**state)

    @classmethod
    def of(cls, init: Mapping[str, object]) -> Self:
        """The space that a user's `init` describes."""
        pairs = {name: start_of(given, name) for name, given in init.items()}
        return cls({k: x for k, (x, _) in pairs.items()}, {k: x for k, (_, x) in pairs.items()})

    def narrowed(self, ranges: Iterable[tuple[str, Constraint]]) -> Self:
        """The space in which some parameters also lie in other ranges."""
        constraints = dict(self.constraints)
        for name, constraint in ranges:
            constraints[name] = intersection(constraints[name], constraint, name)
        return self if constraints == self.constraints else type(self)(self.start, constraints)

    def subspace(self, names: Iterable[str]) -> Self:
        start = {name: self.start[name] for name in names}
        return type(self)(start, {name: self.constraints[name] for name in start})

    def mask(self, names: Iterable[str]) -> Array:
        """Which coordinates belong to some parameters."""
        found = np.zeros(self.size, bool)
        for name in names:
            found[self.slots[name].span] = True
        return found

    def params(self, z: Array) -> dict[str, Array]:
        values = {k: x.value(z[x.span].reshape(x.shape)) for k, x in self.slots.items()}
        return {name: np.asarray(value)[()] for name, value in values.items()}

    def coordinates(self, params: Mapping[str, Value]) -> Array:
        z = np.empty(self.size)
        for name, span, _, tie in self.slots.values():
            value = np.asarray(params[name])
            z[span] = np.ravel(value if tie is None else _untied(tie, value))
        return z

    def symbols(self) -> dict[str, Tensor]:
        return {name: graph.symbol(Spec(FLOAT, x.shape), name) for name, x in self.start.items()}

    def in_coordinates(
        self, symbols: Mapping[str, Tensor], outputs: Sequence[Tensor]
    ) -> tuple[list[Tensor], list[Tensor]]:
        """Symbols for the coordinates, and a graph of the parameters' `symbols` in their terms."""
        tied = {name: slot for name, slot in self.slots.items() if slot.tie}
        raw = {name: graph.symbol(Spec(FLOAT, slot.shape), name) for name, slot in tied.items()}
        values = {symbols[k]: graph.convert_to_tensor(tied[k].value(x)) for k, x in raw.items()}
        outputs = graph.substitute(outputs, values)
        return [raw.get(name, symbols[name]) for name in self.slots], outputs

    def jacobian_times(self, z: Array, moves: Array) -> list[Array]:
        """For each parameter, how its flattened entries respond to the columns of `moves`."""
        blocks = []
        for _, span, shape, tie in self.slots.values():
            block = moves[span]
            if tie is not None:
                block = _tangents(tie, shape)([z[span].reshape(shape)], block)
            blocks.append(block)
        return blocks

    def jacobian(self, z: Array) -> Any:
        """The derivatives of all the entries in the coordinates, as a CSR matrix."""
        blocks: list[Any] = []
        for name, span, _, tie in self.slots.values():
            block = sparse.eye_array(span.stop - span.start)
            own = self.subspace([name]).jacobian_times(z[span], block.toarray()) if tie else [block]
            blocks += own
        return sparse.csr_array(sparse.block_diag(blocks))


def _untied(tie: Constraint, value: Array) -> Array:
    raw = np.asarray(tie.unconstrain(value))
    if not np.isfinite(raw).all():
        centre = np.asarray(tie.constrain(np.zeros(raw.shape)))
        blend = (1 - _INSET) * value + _INSET * centre
        raw = np.asarray(tie.unconstrain(np.where(np.isfinite(value), blend, np.log(_INSET))))
    return raw


@lru_cache(maxsize=16)
def _tangents(tie: Constraint, shape: tuple[int, ...]) -> JacobianProducts:
    with graph.scratch():
        x = graph.symbol(Spec(FLOAT, shape))
        return JacobianProducts([x], [graph.convert_to_tensor(tie.constrain(x))], [x], forward)
