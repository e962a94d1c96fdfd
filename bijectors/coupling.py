"""The coupling layer of Real NVP."""

import math
import numbers
from collections.abc import Callable, Sequence

from probgraph import ops
from probgraph.bijectors.affine import Scale, Shift
from probgraph.bijectors.autoregressive import shift_and_log_scale
from probgraph.bijectors.bijector import Bijector, EventShape, OnePass, total_log_det, with_size
from probgraph.bijectors.composition import Chain, Invert
from probgraph.bijectors.network import CouplingNetwork
from probgraph.graph import Value, as_value
from probgraph.parameters import real, real_vector
from probgraph.parameters.results import finish
from probgraph.parameters.values import last_size


class RealNVP(OnePass):
    """The coupling layer of Dinh, Sohl-Dickstein and Bengio (2017).

    The masked entries of a vector stay as they are, and decide the map of the others, so both
    directions take one pass. Pass one of the first two arguments and one of the next two. Each
    function is called with the masked entries and the number of the others.

    Attributes:
        num_masked: How many entries are masked: the first ones, or if it is negative the last.
        fraction_masked: The same as a share of the size, rounded to the nearest count.
        shift_and_log_scale_fn: Gives the pair (shift, log_scale), either of which may be None,
            for the map x exp(log_scale) + shift. A `CouplingNetwork` is such a function.
        bijector_fn: Gives a bijector of all numbers or all vectors, as a `SplineNetwork` does.
        is_constant_jacobian: TensorFlow Probability's hint for its cache. It changes nothing.
    """

    num_masked: int | None = None
    fraction_masked: float | None = None
    shift_and_log_scale_fn: Callable[[Value, int], Sequence[Value | None]] | None = None
    bijector_fn: Callable[[Value, int], Bijector] | None = None
    is_constant_jacobian: bool = False
    domain = real_vector
    codomain = real_vector

    def _check(self) -> None:
        count, share = self.num_masked, self.fraction_masked
        is_count = share is None and isinstance(count, numbers.Integral)
        if not (is_count or (count is None and isinstance(share, numbers.Real) and abs(share) < 1)):
            raise ValueError(
                "RealNVP: pass either num_masked, an integer, or fraction_masked, a number between "
                f"-1 and 1, but they are {count!r} and {share!r}."
            )
        functions = [x for x in (self.shift_and_log_scale_fn, self.bijector_fn) if x is not None]
        if len(functions) != 1 or not callable(functions[0]):
            raise TypeError(
                "RealNVP: pass either shift_and_log_scale_fn or bijector_fn, as a function or a "
                f"network, but they are {self.shift_and_log_scale_fn!r} and {self.bijector_fn!r}."
            )
        self._forward_event_shape((None,))

    def _masked(self, size: int) -> int:
        """`num_masked` for vectors of this size."""
        share = self.fraction_masked
        count = int(self.num_masked or 0) if share is None else round(size * float(share))
        if abs(count) >= size:
            raise ValueError(
                f"RealNVP: masking {abs(count)} entries of a vector of size {size} leaves none to "
                "transform. Mask fewer."
            )
        return count

    def _forward_event_shape(self, shape: EventShape) -> EventShape:
        network = self.bijector_fn or self.shift_and_log_scale_fn
        if isinstance(network, CouplingNetwork):
            size = network.input_size + network.output_size
            if (count := abs(self._masked(size))) != network.input_size:
                raise ValueError(
                    f"RealNVP: {count} entries are masked, but the network's input_size is "
                    f"{network.input_size}. Make them equal."
                )
            return with_size(self, shape, size, "the network")
        if shape[0] is not None:
            self._masked(shape[0])
        return shape

    def _conditional(self, masked: Value, size: int) -> Bijector:
        """The map of the other entries."""
        if self.shift_and_log_scale_fn is not None:
            shift, log_scale = shift_and_log_scale(self, self.shift_and_log_scale_fn(masked, size))
            return Chain([Shift._unchecked(shift=shift), Scale._unchecked(log_scale=log_scale)])
        found = self.bijector_fn and self.bijector_fn(masked, size)
        if not isinstance(found, Bijector) or not (
            found.forward_min_event_ndims == found.inverse_min_event_ndims <= 1
        ):
            raise TypeError(
                "RealNVP: bijector_fn must return a bijector of numbers or of vectors, but it "
                f"returned {found!r}."
            )
        return found

    def _coupled(self, x: Value, *, inverse: bool) -> tuple[Value, Value]:
        size = self._required_shape("x")[0] or last_size(x, "RealNVP")
        count, vectors = self._masked(size), as_value(x)
        parts = [vectors[..., :count], vectors[..., count:]]
        masked, others = parts[::-1] if count < 0 else parts
        # A bijector would refuse the parameters that a missing value gives, for all the rows.
        is_finite = real.contains(masked)
        bijector = self._conditional(ops.guard(is_finite, masked, 0.0), size - abs(count))
        bijector = Invert(bijector) if inverse else bijector
        moved, log_det = bijector._forward_with_log_det(others)
        least = bijector.forward_min_event_ndims
        is_known = ops.reduce_all(is_finite, axis=-1)
        moved = ops.guard(ops.expand_dims(is_known, -1), finish(bijector, moved, least), math.nan)
        log_det = total_log_det(finish(bijector, log_det), moved, least, 1)
        y: Value = ops.concat([moved, masked] if count < 0 else [masked, moved], axis=-1)
        return y, ops.guard(is_known, log_det, math.nan)

    def _forward_with_log_det(self, x: Value) -> tuple[Value, Value]:
        return self._coupled(x, inverse=False)

    def _inverse_with_log_det(self, y: Value) -> tuple[Value, Value]:
        return self._coupled(y, inverse=True)
