"""The small neural networks whose outputs are the parameters of a flow's layers."""

import functools
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import KW_ONLY
from itertools import pairwise
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from probgraph import ops
from probgraph.bijectors.spline import RationalQuadraticSpline
from probgraph.graph import Array, Value, ValueLike, as_value, compatible
from probgraph.ops import Seed
from probgraph.parameters import (
    OptionalField,
    Parameterized,
    Traits,
    parameter,
    real_vector,
    simplex,
)
from probgraph.parameters.values import batch_axes, static_shape

_ACTIVATIONS: dict[str, Callable[[Value], Value]] = {
    "tanh": ops.tanh,
    "sigmoid": ops.sigmoid,
    "softplus": ops.softplus,
    "relu": lambda x: ops.maximum(x, 0.0),
}
# Small output weights start a flow near the identity.
_OUTPUT_GAIN = 0.1
# Offsets of this size keep hidden units apart, and clear of where they saturate.
_BIAS_SPREAD = 0.5
# No bin or slope of a spline falls below this share of the identity's, which bounds the density.
_FLOOR = 1e-3


class _Layer(NamedTuple):
    """Which connections exist, and where the layer's numbers lie in the network's vectors."""

    mask: Array
    weights: Array
    biases: slice


class _Layered:
    """What the networks share. Each declares these fields, after its own sizes."""

    hidden_units: Sequence[int]
    activation: str | Callable[[Value], Value]
    seed: Seed
    weights: OptionalField
    biases: OptionalField

    @property
    def _layers(self) -> tuple[_Layer, ...]:
        raise NotImplementedError

    def _prepare(self, **least: int) -> None:
        """Check the sizes, each against its least value, and draw the parameters not given."""
        state = vars(self)
        state["hidden_units"] = tuple(np.atleast_1d(self.hidden_units).tolist())
        for name, bound in (least | {"hidden_units": 1}).items():
            sizes = state[name] if name == "hidden_units" else [state[name]]
            if not all(isinstance(size, int | np.integer) and size >= bound for size in sizes):
                raise ValueError(
                    f"{type(self).__name__}: {name} takes positive integers"
                    f"{' or 0' * (bound == 0)}, but it is {state[name]!r}."
                )
        if self.weights is None or self.biases is None:
            drawn = _initial_values(self._layers, ops.generator(self.seed))
            state.update({name: value for name, value in drawn.items() if state[name] is None})

    def _check(self) -> None:
        owner = type(self).__name__
        if not callable(self.activation) and self.activation not in _ACTIVATIONS:
            raise ValueError(
                f"{owner}: activation must be a function or one of {', '.join(_ACTIVATIONS)}, but "
                f"it is {self.activation!r}."
            )
        connections = sum(int(layer.mask.sum()) for layer in self._layers)
        for name, size in {"weights": connections, "biases": self._layers[-1].biases.stop}.items():
            if not compatible(shape := static_shape(getattr(self, name)), (size,)):
                raise ValueError(f"{owner}: {name} must have shape {(size,)}, but has {shape}.")

    def _outputs(self, y: Value) -> Value:
        shape, size = static_shape(y), len(self._layers[0].mask)
        if shape is not None and not compatible(shape[-1:], (size,)):
            raise ValueError(
                f"{type(self).__name__}: the shape of its input must end in the event size {size}, "
                f"but it is {shape}."
            )
        activation = self.activation if callable(self.activation) else _ACTIVATIONS[self.activation]
        # The connections that a mask removes all read this leading zero.
        weights = ops.concat([np.zeros(1), self.weights], axis=0)
        for index, layer in enumerate(self._layers):
            # A product in which a removed connection passes on nothing, not even an infinity.
            y = ops.chain_matmul(activation(y) if index else y, ops.gather(weights, layer.weights))
            y = y + ops.getitem(self.biases, layer.biases)
        return y


class AutoregressiveNetwork(_Layered, Parameterized):
    """The masked network (MADE) of Germain, Gregor, Murray and Larochelle (2015).

    Called on vectors y, it gives a shift and a log-scale of the same shape, whose entry i depends
    only on y[..., :i].

    Attributes:
        event_size: The size of the vectors.
        hidden_units: The width of each hidden layer; with none, the network is linear.
        activation: "tanh", "sigmoid", "softplus", "relu", or an elementwise function.
        seed: Decides the initial weights.
        weights: The weights of the connections that the masks allow, layer by layer.
        biases: The biases, layer by layer.
    """

    event_size: int
    hidden_units: Sequence[int] = ()
    _: KW_ONLY
    activation: str | Callable[[Value], Value] = "tanh"
    seed: Seed = None
    weights: OptionalField = parameter(real_vector, default=None, kw_only=True)
    biases: OptionalField = parameter(real_vector, default=None, kw_only=True)
    traits = Traits(is_network=True)

    def __post_init__(self) -> None:
        self._prepare(event_size=1)
        super().__post_init__()

    @property
    def _layers(self) -> tuple[_Layer, ...]:
        return _autoregressive_layout(self.event_size, tuple(self.hidden_units))

    def __call__(self, y: ValueLike) -> tuple[Value, Value]:
        """The shift and the log-scale for each coordinate of `y`."""
        both = as_value(self._apply(_Layered._outputs, y, "y"))
        return both[..., : self.event_size], both[..., self.event_size :]


class CouplingNetwork(_Layered, Parameterized):
    """A dense network that gives the shift and the log-scale of a `RealNVP`.

    Attributes:
        input_size: The number of masked entries. With none, the outputs are constants.
        output_size: The number of the other entries.
        hidden_units: The width of each hidden layer; with none, the network is linear.
        activation: "tanh", "sigmoid", "softplus", "relu", or an elementwise function.
        seed: Decides the initial weights.
        weights: The weights, layer by layer.
        biases: The biases, layer by layer.
    """

    input_size: int
    output_size: int
    hidden_units: Sequence[int] = ()
    _: KW_ONLY
    activation: str | Callable[[Value], Value] = "tanh"
    seed: Seed = None
    weights: OptionalField = parameter(real_vector, default=None, kw_only=True)
    biases: OptionalField = parameter(real_vector, default=None, kw_only=True)
    traits = Traits(is_network=True)

    def __post_init__(self) -> None:
        self._prepare(input_size=0, output_size=1)
        super().__post_init__()

    @property
    def _outputs_per_entry(self) -> int:
        return 2

    @property
    def _layers(self) -> tuple[_Layer, ...]:
        hidden = self.hidden_units if self.input_size else ()
        return _dense_layout(self.input_size, *hidden, self.output_size * self._outputs_per_entry)

    def __call__(self, masked: ValueLike, output_units: int | None = None) -> Any:
        """What `RealNVP` needs to map the other entries, of which there are `output_units`."""
        if output_units not in (None, self.output_size):
            raise ValueError(
                f"{type(self).__name__}: output_size is {self.output_size}, but {output_units} "
                "entries are to be mapped."
            )
        outputs = self._apply(_Layered._outputs, masked, "masked")
        by_entry = (self.output_size, self._outputs_per_entry)
        return self._read(ops.reshape(outputs, ops.join_shapes(batch_axes(outputs, 1), by_entry)))

    def _read(self, outputs: Value) -> object:
        return tuple(ops.getitem(outputs, (..., index)) for index in (0, 1))


class SplineNetwork(CouplingNetwork):
    """A dense network that gives a `RationalQuadraticSpline`, as the `bijector_fn` of a `RealNVP`.

    The splines have `bins` bins from `range_min` to `range_max`, a range that by default suits
    standardized data. The other arguments are those of `CouplingNetwork`.
    """

    _: KW_ONLY
    bins: int = 8
    range_min: float = -3.0
    range_max: float = 3.0

    def __post_init__(self) -> None:
        ends = self.range_min, self.range_max
        if not (all(isinstance(x, Real) for x in ends) and 0 < ends[1] - ends[0] < math.inf):
            raise ValueError(
                "SplineNetwork: range_min and range_max must be finite numbers in that order, but "
                f"they are {ends[0]!r} and {ends[1]!r}."
            )
        self._prepare(input_size=0, output_size=1, bins=1)
        super().__post_init__()

    @property
    def _outputs_per_entry(self) -> int:
        return 3 * (self.bins - 1)

    def _read(self, outputs: Value) -> RationalQuadraticSpline:
        raw_widths, raw_heights, raw_slopes = ops.split(outputs, 3, axis=-1)
        widths, heights = (
            (simplex.constrain(raw) * (1 - _FLOOR) + _FLOOR / self.bins)
            * (self.range_max - self.range_min)
            for raw in (raw_widths, raw_heights)
        )
        # Outputs of zero give equal bins and slopes of 1, which is the identity.
        slopes = ops.softplus(raw_slopes) * ((1 - _FLOOR) / math.log(2)) + _FLOOR
        return RationalQuadraticSpline._unchecked(
            bin_widths=widths, bin_heights=heights, knot_slopes=slopes, range_min=self.range_min
        )


@functools.lru_cache(maxsize=32)
def _autoregressive_layout(event_size: int, hidden_units: tuple[int, ...]) -> tuple[_Layer, ...]:
    """Give each unit a degree, the number of leading coordinates that it may depend on."""
    inputs = np.arange(1, event_size + 1)
    # A single coordinate depends on nothing, so no hidden unit could reach the outputs.
    widths = hidden_units if event_size > 1 else ()
    hidden = [np.ceil(np.arange(1, width + 1) * (event_size - 1) / width) for width in widths]
    degrees = pairwise([inputs, *hidden, np.tile(inputs - 1, 2)])
    return _layout(sources[:, None] <= targets for sources, targets in degrees)


@functools.lru_cache(maxsize=32)
def _dense_layout(*sizes: int) -> tuple[_Layer, ...]:
    return _layout(np.ones(shape, bool) for shape in pairwise(sizes))


def _layout(masks: Iterable[Array]) -> tuple[_Layer, ...]:
    layers, weights, biases = [], 0, 0
    for mask in masks:
        positions = np.where(mask, weights + np.cumsum(mask).reshape(mask.shape), 0)
        layers.append(_Layer(mask, positions, slice(biases, biases + mask.shape[1])))
        weights, biases = weights + int(mask.sum()), biases + mask.shape[1]
    return tuple(layers)


def _initial_values(layers: Sequence[_Layer], rng: np.random.Generator) -> dict[str, Array]:
    """Draws that give each hidden unit an input of about unit variance, and its own offset."""
    weights, biases = [], []
    for layer in layers:
        is_output = layer is layers[-1]
        fan_in = np.maximum(layer.mask.sum(axis=0), 1)
        spread = (_OUTPUT_GAIN if is_output else 1.0) / np.sqrt(fan_in)
        weights.append((spread * rng.standard_normal(layer.mask.shape))[layer.mask])
        biases.append(rng.normal(0.0, 0.0 if is_output else _BIAS_SPREAD, layer.mask.shape[1]))
    return {"weights": np.concatenate(weights), "biases": np.concatenate(biases)}
