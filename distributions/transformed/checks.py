"""Refuse a bijector and a law whose combination would not be a probability law."""

import numpy as np

from probgraph.bijectors import Bijector, Invert, Permute, composition
from probgraph.bijectors.ranges import escapes
from probgraph.distributions.distribution import Distribution
from probgraph.distributions.transformed.atoms import is_on_integers
from probgraph.graph import Tensor
from probgraph.parameters import Constraint, Interval, simplex
from probgraph.parameters.constraint import entries

_OWNER = "TransformedDistribution"


def check(law: Distribution, bijector: Bijector) -> None:
    """Raise ValueError unless `bijector` maps all of `law`, one event at a time."""
    name, support = type(law).__name__, law.support
    if support.event_ndims < (least := bijector.forward_min_event_ndims):
        raise ValueError(
            f"{_OWNER}: {type(bijector).__name__} maps events of rank {least}, but {name} has "
            f"event shape {law.event_shape}. Turn batch axes into event axes with Independent."
        )
    if support.event_ndims and law._has_atoms and not is_on_integers(law):
        raise ValueError(
            f"{_OWNER}: a law on vectors must have a density or be on the whole numbers, but this "
            f"{name} has other point masses. Transform its coordinates before joining them."
        )
    shape = law.event_shape
    for step, values in composition.stages(bijector, support):
        _check_values(step, values)
        if shape is not None:
            _check_shape(step, shape)
            shape = step.forward_event_shape(shape)
    # A map whose direction has to be found by trial says here if it has none.
    image = composition.image(bijector, support)
    if law._log_mass_at_infinity is not None and isinstance(image, Interval):
        rises = composition.increases_on(bijector, law._range)
        if any(not isinstance(x, Tensor) and not np.all(x) for x in (rises, image.high == np.inf)):
            raise ValueError(
                f"{_OWNER}: {name} may be infinite, and {type(bijector).__name__} does not keep "
                "that value infinite. Transform the law inside it instead."
            )


def _check_values(step: Bijector, values: Constraint) -> None:
    name = (
        f"Invert({type(step.bijector).__name__})"
        if isinstance(step, Invert)
        else type(step).__name__
    )
    given, allowed = entries(values), entries(step.domain)
    if escapes(values, step.domain):
        shown = f"from {given.low} to {given.high}" if isinstance(given, Interval) else "beyond"
        raise ValueError(
            f"{_OWNER}: the argument of {name} must be {allowed.description}, but it would get "
            f"values {shown}. Use a law with a narrower support, such as a Truncated one."
        )
    if (given is simplex) != (allowed is simplex) and not isinstance(step, Permute):
        raise ValueError(
            f"{_OWNER}: k shares that sum to one have only k - 1 dimensions, so the Jacobian of "
            f"{name} does not apply to this law. Only SoftmaxCentered() leads onto the simplex, "
            "and only Invert(SoftmaxCentered()) leads off it."
        )


def _check_shape(step: Bijector, shape: tuple[int | None, ...]) -> None:
    """Require that parameters which broadcast against the event do not enlarge it."""
    leading = shape[: len(shape) - step.forward_min_event_ndims]
    batch = step._static_batch_shape or ()
    for size, wanted in zip(reversed(leading), reversed(batch), strict=False):
        if None not in (size, wanted) and wanted not in (1, size):
            raise ValueError(
                f"{_OWNER}: the parameters of {type(step).__name__} have batch shape {batch}, "
                f"which does not fit events of shape {shape}."
            )
