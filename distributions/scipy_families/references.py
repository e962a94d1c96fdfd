"""How a stored law names a family of SciPy's: by its name there, or by its table."""

from collections.abc import Callable, Mapping
from typing import Any, cast

import numpy as np

from probgraph.distributions.scipy_families import conversion
from probgraph.distributions.scipy_families.family import family_of
from probgraph.distributions.scipy_families.sources import Classic, Variable


def written(cls: type, path: str, plain: Callable[[Any], Any]) -> dict[str, Any] | None:
    """The reference to a class that stands for a family of SciPy's; None for any other class."""
    if (source := vars(cls).get("_source")) is None:
        return None
    from scipy import stats

    generator: Any = getattr(source, "generator", None)
    if isinstance(source, Variable):
        if _named(source.name) is source._pattern:
            return {"scipy": source.name}
    elif source.twin_name:
        return {"scipy" if source.placement else "scipy variable": source.twin_name}
    elif type(generator) in [type(stats.rv_discrete(values=([0], [1])))]:
        table = {"points": plain(generator.xk + 0.0), "masses": plain(generator.pk + 0.0)}
        return {"scipy": "rv_discrete", "name": source.name, **table}
    elif type(generator) in [stats.rv_histogram]:
        heights, edges = (plain(np.asarray(each, float)) for each in generator._histogram)
        table = {"heights": heights, "edges": edges, "density": generator._density is not False}
        return {"scipy": "rv_histogram", "name": source.name, **table}
    raise TypeError(
        f"to_dict: {path} is a {source.name}, which Python code defines and scipy.stats has no "
        "name for. Use pickle, or write it as a subclass of dist.Distribution."
    )


def read(kind: Any, stored: Mapping[str, Any], numbers: Callable[[Any], Any]) -> type | None:
    """The inverse of `written`, for the law with the `stored` arguments."""
    from scipy import stats

    # As in `from_scipy`, a shape that is infinite is never estimated.
    values = {k: np.inf if "Infinity" in str(x) else 0.0 for k, x in stored.items() if k != "class"}
    found: Any
    match kind:
        case {"scipy": "rv_discrete", "name": str(name), "points": points, "masses": masses}:
            found = stats.rv_discrete(name=name, values=(numbers(points), numbers(masses)))
        case {"scipy": "rv_histogram", "name": str(name), "heights": heights, "edges": edges}:
            table = numbers(heights), numbers(edges)
            found = stats.rv_histogram(table, density=kind.get("density"), name=name)
        case {"scipy": str(name)} | {"scipy variable": str(name)}:
            found = _named(name)
        case _:
            return None
    ancestors = conversion.ancestry(found)
    if "rv_generic" in ancestors and not isinstance(found, type):
        source = conversion.checked(Classic(found, is_placed="scipy" in kind))
        shapes = {name: values.get(name, 0.0) for name in source.ranges}
        source.held += conversion.infinite_parameters(shapes)
        return family_of(source)
    if isinstance(found, type) and ancestors & {"ContinuousDistribution", "DiscreteDistribution"}:
        forms = [{*each.parameters} for each in cast("Any", found)._parameterizations if each]
        family: type = conversion.variable_family(found, values if {*values} in forms else None)
        return family
    raise ValueError(f"the installed SciPy has no family scipy.stats.{name}. Upgrade SciPy.")


def _named(name: str) -> Any:
    from scipy import stats

    # `Normal()` without arguments has a class of its own, which SciPy does not export.
    if name == "StandardNormal" and hasattr(stats, "Normal"):
        return type(stats.Normal())
    return vars(stats).get(name)
