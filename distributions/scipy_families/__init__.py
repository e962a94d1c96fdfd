"""SciPy's distributions in and out. Nothing here imports `scipy.stats` until it is used."""

from typing import Any


def adopted(model: Any) -> Any:
    """A model as it is, unless it is one of SciPy's."""
    # The wrappers call this, and the conversion is made of them.
    from probgraph.distributions.scipy_families.conversion import ancestry, from_scipy

    return from_scipy(model) if ancestry(model) else model
