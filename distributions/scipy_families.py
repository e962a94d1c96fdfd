"""SciPy's distributions as models."""

from typing import Any


def adopted(model: Any) -> Any:
    """A model as it is, unless it is one of SciPy's."""
    if type(model).__module__.startswith("scipy.stats"):
        raise TypeError(f"model is {model!r}. Use the family of probgraph.distributions for it.")
    return model
