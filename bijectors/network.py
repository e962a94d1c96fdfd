"""A masked network whose outputs for each coordinate depend only on the coordinates before it."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from probgraph import ops
from probgraph.graph import Array, Value, ValueLike, as_value, compatible
from probgraph.ops import Seed
from probgraph.parameters import OptionalField, Parameterized, Traits, parameter, real_vector
from probgraph.parameters.values import static_shape

_ACTIVATIONS: dict[str, Callable[[Value], Value]] = {
    "tanh": ops.tanh,
    "sigmoid": ops.sigmoid,
    "softplus": ops.softplus,
    "relu": lambda x: ops.maximum(x, 0.0),
}
# Small output weights start a flow near the identity.
_OUTPUT_GAIN = 0.1


class _Layer(NamedTuple):
    """Which connections exist, and where the layer's numbers lie in the network's vectors."""

    mask: Array
    weights: Array
    biases: slice


class AutoregressiveNetwork(Parameterized):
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
        state = vars(self)
        state["hidden_units"] = tuple(np.atleast_1d(self.hidden_units).tolist())
        sizes = (self.event_size, *self.hidden_units)
        if not all(isinstance(size, int | np.integer) and size > 0 for size in sizes):
            raise ValueError(
                "AutoregressiveNetwork: event_size and hidden_units must be positive integers, but "
                f"they are {self.event_size!r} and {list(self.hidden_units)}."
            )
        if self.weights is None or self.biases is None:
            drawn = _initial_values(self._layers, ops.generator(self.seed))
            state.update({name: value for name, value in drawn.items() if state[name] is None})
        super().__post_init__()

    def _check(self) -> None:
        if not callable(self.activation) and self.activation not in _ACTIVATIONS:
            raise ValueError(
                f"AutoregressiveNetwork: activation must be a function or one of "
                f"{', '.join(_ACTIVATIONS)}, but it is {self.activation!r}."
            )
        connections = sum(int(layer.mask.sum()) for layer in self._layers)
        for name, size in {"weights": connections, "biases": self._layers[-1].biases.stop}.items():
            if not compatible(shape := static_shape(getattr(self, name)), (size,)):
                raise ValueError(
                    f"AutoregressiveNetwork: {name} must have shape {(size,)}, but has {shape}."
                )

    @property
    def _layers(self) -> tuple[_Layer, ...]:
        return _layout(self.event_size, tuple(self.hidden_units))

    def __call__(self, y: ValueLike) -> tuple[Value, Value]:
        """The shift and the log-scale for each coordinate of `y`."""
        both = as_value(self._apply(AutoregressiveNetwork._outputs, y, "y"))
        return both[..., : self.event_size], both[..., self.event_size :]

    def _outputs(self, y: Value) -> Value:
        shape = static_shape(y)
        if shape is not None and not compatible(shape[-1:], (self.event_size,)):
            raise ValueError(
                f"AutoregressiveNetwork: the shape of y must end in the event size "
                f"{self.event_size}, but it is {shape}."
            )
        activation = self.activation if callable(self.activation) else _ACTIVATIONS[self.activation]
        # The connections that a mask removes all read this leading zero.
        weights = ops.concat([np.zeros(1), self.weights], axis=0)
        for index, layer in enumerate(self._layers):
            # A product in which a removed connection passes on nothing, not even an infinity.
            y = ops.chain_matmul(activation(y) if index else y, ops.gather(weights, layer.weights))
            y = y + ops.getitem(self.biases, layer.biases)
        return y


@functools.lru_cache(maxsize=32)
def _layout(event_size: int, hidden_units: tuple[int, ...]) -> tuple[_Layer, ...]:
    """Give each unit a degree, the number of leading coordinates that it may depend on."""
    inputs = np.arange(1, event_size + 1)
    # A single coordinate depends on nothing, so no hidden unit could reach the outputs.
    widths = hidden_units if event_size > 1 else ()
    hidden = [np.ceil(np.arange(1, width + 1) * (event_size - 1) / width) for width in widths]
    layers, weights, biases = [], 0, 0
    for sources, targets in pairwise([inputs, *hidden, np.tile(inputs - 1, 2)]):
        mask = sources[:, None] <= targets
        positions = np.where(mask, weights + np.cumsum(mask).reshape(mask.shape), 0)
        layers.append(_Layer(mask, positions, slice(biases, biases + len(targets))))
        weights, biases = weights + int(mask.sum()), biases + len(targets)
    return tuple(layers)


def _initial_values(layers: Sequence[_Layer], rng: np.random.Generator) -> dict[str, Array]:
    """Draws that give each hidden unit an input of about unit variance, and its own offset."""
    weights, biases = [], []
    for layer in layers:
        is_output = layer is layers[-1]
        spread = (_OUTPUT_GAIN if is_output else 1.0) / np.sqrt(
            np.maximum(layer.mask.sum(axis=0), 1)
        )
        weights.append((spread * rng.standard_normal(layer.mask.shape))[layer.mask])
        biases.append(rng.normal(0.0, 0.0 if is_output else 0.5, layer.mask.shape[1]))
    return {"weights": np.concatenate(weights), "biases": np.concatenate(biases)}
