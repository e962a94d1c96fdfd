"""Turn the free parameters of an object into Variables."""

from typing import TypeVar

import numpy as np

from probgraph import ops
from probgraph.graph import Tensor, Value, Variable
from probgraph.parameters.constraint import Constraint
from probgraph.parameters.parameterized import Parameterized

Model = TypeVar("Model", bound=Parameterized)


def trainable(model: Model) -> Model:
    """The same distribution, bijector or network, with a Variable behind each free parameter.

    Each Variable is unconstrained, is named after its parameter, and is mapped into the
    parameter's range, so no optimizer step can make the model invalid. A parameter that is
    already a Tensor is left as it is.

    Raises:
        ValueError: If a parameter is on the edge of its range, where no step could move it.
    """
    if not isinstance(model, Parameterized):
        raise TypeError(f"trainable needs an instance such as Normal(0.0, 1.0), but got {model!r}.")
    start = _ranges(model)
    variables = {
        name: _variable(model, name, value, start[name])
        for name, (value, _, free) in model._declared().items()
        if free and not isinstance(value, Tensor)
    }
    # A range may depend on other parameters, as Uniform's high does on its low: first replace
    # them all, then map those again whose range has moved.
    result = model.with_parameters(
        {name: start[name].constrain(raw) for name, raw in variables.items()}
    )
    for name, raw in variables.items():
        if (moved := _ranges(result)[name]) is not start[name]:
            result = result.with_parameters({name: moved.constrain(raw)})
    return result


def _ranges(model: Parameterized) -> dict[str, Constraint]:
    """The range of each parameter, given the values of the others."""
    ranges = {name: declared.constraint for name, declared in model._declared().items()}
    for prefix, nested in model._parts():
        for field, constraint in nested._relations().items():
            if (name := nested._roles[field].name) is not None:
                ranges[prefix + name] = constraint
    return ranges


def _variable(model: Parameterized, name: str, value: Value, constraint: Constraint) -> Variable:
    with np.errstate(all="ignore"):
        raw = constraint.unconstrain(value)
    if not isinstance(raw, Tensor) and not np.isfinite(raw).all():
        raise ValueError(
            f"trainable: {name} is {value}, on the edge of its range, where no gradient can "
            "move it. Start it inside the range, or pass a constant Tensor to hold it there."
        )
    return Variable(ops.cast(raw, np.float32 if model._single else np.float64), name=name)
