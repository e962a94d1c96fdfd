"""Bijectors made of others."""

from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import accumulate

from probgraph import ops
from probgraph.bijectors.bijector import Bijector, EventShape, total_log_det
from probgraph.bijectors.ranges import of_rank
from probgraph.graph import Value
from probgraph.ops import linalg
from probgraph.parameters import Constraint, Interval, part, real


class Invert(Bijector):
    """The inverse of `bijector`."""

    bijector: Bijector = part(Bijector)

    @property
    def domain(self) -> Constraint:
        """The codomain of `bijector`."""
        return self.bijector.codomain

    @property
    def codomain(self) -> Constraint:
        """The domain of `bijector`."""
        return self.bijector.domain

    @property
    def is_increasing(self) -> Value:
        """The direction of `bijector`."""
        return self.bijector.is_increasing

    @property
    def forward_min_event_ndims(self) -> int:
        """The rank of what `bijector` gives."""
        return self.bijector.inverse_min_event_ndims

    @property
    def inverse_min_event_ndims(self) -> int:
        """The rank of what `bijector` takes."""
        return self.bijector.forward_min_event_ndims

    def _forward(self, x: Value) -> Value:
        return self.bijector._inverse(x)

    def _inverse(self, y: Value) -> Value:
        return self.bijector._forward(y)

    def _forward_log_det_jacobian(self, x: Value) -> Value:
        return self.bijector._inverse_log_det_jacobian(x)

    def _inverse_log_det_jacobian(self, y: Value) -> Value:
        return self.bijector._forward_log_det_jacobian(y)

    def _forward_with_log_det(self, x: Value) -> tuple[Value, Value]:
        return self.bijector._inverse_with_log_det(x)

    def _inverse_with_log_det(self, y: Value) -> tuple[Value, Value]:
        return self.bijector._forward_with_log_det(y)

    def _forward_event_shape(self, shape: EventShape) -> EventShape:
        return self.bijector._inverse_event_shape(shape)

    def _inverse_event_shape(self, shape: EventShape) -> EventShape:
        return self.bijector._forward_event_shape(shape)

    def _linear_part(self) -> Value | None:
        linear = self.bijector._linear_part()
        if linear is None:
            return None
        return linalg.inverse(linear) if self.forward_min_event_ndims else 1 / linear

    def _steps(self) -> list[Bijector]:
        return [step._inverted() or Invert(step) for step in reversed(self.bijector._steps())]

    def _corners(self) -> list[Value]:
        return [self.bijector._forward(x) for x in self.bijector._corners()]

    def _inverted(self) -> Bijector:
        return self.bijector

    def _declares(self, attribute: str) -> bool:
        if attribute == "codomain":
            return self.bijector._declares("domain") and self.bijector._declares("codomain")
        return self.bijector._declares(attribute)


class Chain(Bijector):
    """The composition of `bijectors`, applied from last to first: Chain([f, g]) is f(g(x))."""

    bijectors: Sequence[Bijector] = part(Bijector, many=True)

    @property
    def domain(self) -> Constraint:
        """The values that every step can take in its turn."""
        return image(Invert(self), of_rank(real, self.inverse_min_event_ndims))

    @property
    def codomain(self) -> Constraint:
        """The image of the domain."""
        return image(self, of_rank(real, self.forward_min_event_ndims))

    @property
    def is_increasing(self) -> Value:
        """Whether an even number of the steps decrease."""
        domain = self.domain
        return increases_on(self, domain) if isinstance(domain, Interval) else super().is_increasing

    @property
    def forward_min_event_ndims(self) -> int:
        """The least rank of x that leaves every step enough axes."""
        return self._ranks()[-1]

    @property
    def inverse_min_event_ndims(self) -> int:
        """The rank of the image of such an x."""
        return self._ranks()[0]

    def _ranks(self) -> list[int]:
        """The event ranks on either side of each member: that of y first, and that of x last."""
        members = self.bijectors
        changes = (each.forward_min_event_ndims - each.inverse_min_event_ndims for each in members)
        offsets = list(accumulate(changes, initial=0))
        needs = (b.inverse_min_event_ndims - at for b, at in zip(members, offsets, strict=False))
        least = max(needs, default=0)
        return [least + offset for offset in offsets]

    def _absorbed_ndims(self, field: str, index: int) -> int:
        return self._ranks()[index] - self.bijectors[index].inverse_min_event_ndims

    def _forward(self, x: Value) -> Value:
        return reduce(lambda x, each: each._forward(x), reversed(self.bijectors), x)

    def _inverse(self, y: Value) -> Value:
        return reduce(lambda y, each: each._inverse(y), self.bijectors, y)

    def _forward_log_det_jacobian(self, x: Value) -> Value:
        return self._forward_with_log_det(x)[1]

    def _inverse_log_det_jacobian(self, y: Value) -> Value:
        return self._inverse_with_log_det(y)[1]

    def _forward_with_log_det(self, x: Value) -> tuple[Value, Value]:
        total: Value = 0.0
        for each, rank in reversed(list(zip(self.bijectors, self._ranks()[1:], strict=True))):
            y, log_det = each._forward_with_log_det(x)
            x, total = y, total + total_log_det(log_det, x, each.forward_min_event_ndims, rank)
        return x, total

    def _inverse_with_log_det(self, y: Value) -> tuple[Value, Value]:
        total: Value = 0.0
        for each, rank in zip(self.bijectors, self._ranks(), strict=False):
            x, log_det = each._inverse_with_log_det(y)
            y, total = x, total + total_log_det(log_det, y, each.inverse_min_event_ndims, rank)
        return y, total

    def _forward_event_shape(self, shape: EventShape) -> EventShape:
        return reduce(lambda x, each: each._mapped_shape(x, "x"), reversed(self.bijectors), shape)

    def _inverse_event_shape(self, shape: EventShape) -> EventShape:
        return reduce(lambda y, each: each._mapped_shape(y, "y"), self.bijectors, shape)

    def _steps(self) -> list[Bijector]:
        return [step for each in reversed(self.bijectors) for step in each._steps()]


def stages(bijector: Bijector, values: Constraint) -> Iterator[tuple[Bijector, Constraint]]:
    """Each simple step of `bijector`, with the set that `values` have become when it is applied."""
    previous = None
    for step in bijector._steps():
        values = values if previous is None else previous._image(values)
        yield step, values
        previous = step


def image(bijector: Bijector, values: Constraint) -> Constraint:
    """The set onto which `bijector` maps `values`."""
    return reduce(lambda values, step: step._image(values), bijector._steps(), values)


def log_inverse(bijector: Bijector, y: Value) -> Value | None:
    """log(bijector.inverse(y)), if the first step can tell it when the inverse is out of range."""
    steps = bijector._steps()
    if not (steps and steps[0]._defines("_log_inverse")):
        return None
    return steps[0]._log_inverse(reduce(lambda y, step: step._inverse(y), steps[:0:-1], y))


def increases_on(bijector: Bijector, values: Interval) -> Value:
    """Whether a map of single numbers increases across `values`."""
    directions = (
        step._increases_on(taken) if isinstance(taken, Interval) else step.is_increasing
        for step, taken in stages(bijector, values)
    )
    return reduce(ops.equal, directions, True)
