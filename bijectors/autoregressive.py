"""The masked autoregressive flow."""

from collections.abc import Callable, Sequence

from probgraph import ops
from probgraph.bijectors.bijector import Bijector, EventShape, total_log_det, with_size
from probgraph.bijectors.network import AutoregressiveNetwork
from probgraph.control import while_loop
from probgraph.graph import Tensor, Value, as_value
from probgraph.parameters import real_vector
from probgraph.parameters.values import static_shape

Conditioner = Callable[[Value], Sequence[Value | None]]


class MaskedAutoregressiveFlow(Bijector):
    """The flow of Papamakarios, Pavlakou and Murray (2017): y = x exp(log_scale(y)) + shift(y).

    The inverse, and so a density, takes one pass; `forward`, and so a sample, takes one for each
    coordinate. `Invert` swaps the two, which gives the inverse autoregressive flow.

    Attributes:
        shift_and_log_scale_fn: Maps y to the pair (shift, log_scale), either of which may be
            None. Entry i of each may depend only on the entries of y that come before i, in some
            fixed order; an `AutoregressiveNetwork` sees to that.
        unroll_loop: Whether a graph repeats the passes, which needs their number to be known
            when it is built, or runs them in a `while_loop`.
    """

    shift_and_log_scale_fn: Conditioner
    unroll_loop: bool = False
    domain = real_vector
    codomain = real_vector

    def _check(self) -> None:
        if not callable(self.shift_and_log_scale_fn):
            raise TypeError(
                "MaskedAutoregressiveFlow: shift_and_log_scale_fn must be a function or an "
                f"AutoregressiveNetwork, but it is {self.shift_and_log_scale_fn!r}."
            )

    def _forward(self, x: Value) -> Value:
        def refine(y: Value) -> Value:
            shift, log_scale = shift_and_log_scale(self, self.shift_and_log_scale_fn(y))
            return x * ops.exp(log_scale) + shift

        # Each pass settles one more coordinate. The first also shows whether a graph is needed.
        size, y = ops.size_along(x, -1), refine(ops.zeros_like(x))
        if isinstance(y, Tensor) and not self.unroll_loop:
            result: Value = while_loop(
                lambda done, y: done < size, lambda done, y: (done + 1, refine(y)), (1, y)
            )[1]
            return result
        if isinstance(size, Tensor):
            raise ValueError(
                "MaskedAutoregressiveFlow: unroll_loop=True needs the event size to be known, but "
                f"x has shape {static_shape(x)}. Declare the size, or pass unroll_loop=False."
            )
        for _ in range(size - 1):
            y = refine(y)
        return y

    def _inverse(self, y: Value) -> Value:
        return self._inverse_with_log_det(y)[0]

    def _inverse_log_det_jacobian(self, y: Value) -> Value:
        return self._inverse_with_log_det(y)[1]

    def _inverse_with_log_det(self, y: Value) -> tuple[Value, Value]:
        shift, log_scale = shift_and_log_scale(self, self.shift_and_log_scale_fn(y))
        return (y - shift) * ops.exp(-log_scale), -total_log_det(log_scale, y, 0, 1)

    def _forward_event_shape(self, shape: EventShape) -> EventShape:
        if isinstance(self.shift_and_log_scale_fn, AutoregressiveNetwork):
            return with_size(self, shape, self.shift_and_log_scale_fn.event_size, "the network")
        return shape


def shift_and_log_scale(owner: Bijector, pair: object) -> tuple[Value, Value]:
    """What a `shift_and_log_scale_fn` returned, with zero for None."""
    if not isinstance(pair, tuple | list) or len(pair) != 2:
        raise TypeError(
            f"{type(owner).__name__}: shift_and_log_scale_fn must return the pair "
            f"(shift, log_scale), but it returned {pair!r}."
        )
    shift, log_scale = (0.0 if each is None else as_value(each) for each in pair)
    return shift, log_scale
