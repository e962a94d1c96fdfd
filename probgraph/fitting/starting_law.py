"""The law from which the fit of a family or an instance starts, and its free parameters."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np

from probgraph.distributions import Distribution
from probgraph.distributions.compound.family import Family
from probgraph.distributions.starting_values import guess
from probgraph.fitting.arguments import name_of
from probgraph.fitting.model import is_family, redundant
from probgraph.fitting.observations import Observations
from probgraph.fitting.space import ParameterSpace, entrywise, intersection, start_of
from probgraph.fitting.terms import SAMPLE_ROWS
from probgraph.fitting.validation import DataSummary, representatives, weighted_sample
from probgraph.graph import Shape
from probgraph.parameters import real

_Values: TypeAlias = Mapping[str, Any]


def starting_law(
    source: Any, init: _Values, fixed: _Values, rows: Observations, summary: DataSummary, seed: int
) -> tuple[Distribution, ParameterSpace]:
    """A law that holds the start and the fixed values, and the space of its other parameters."""
    owner, held = name_of(source), {**fixed, **rows.covariates}
    declared = source._declared() if isinstance(source, Distribution) else source._declarations()
    for what, name in [*(("init", name) for name in init), *(("fixed", name) for name in held)]:
        if name not in declared:
            raise ValueError(
                f"{what} names {name!r}, but the parameters of {owner} are: "
                f"{', '.join(declared) or 'none'}."
            )
        if what == "init" and not declared[name].free:
            raise ValueError(f"{owner}'s {name} is never estimated. Pass it in `fixed`.")
    sample = rows.sample(SAMPLE_ROWS, seed)
    for name, value in {**fixed, **sample.covariates}.items():
        declared[name].constraint._require(np.asarray(value, float), owner, name)
    if is_family(source) and rows.lower.ndim > 1 and not source._is_multivariate():
        raise wrong_data_shape(owner, (), rows)
    given = {name: start_of(value, name) for name, value in init.items()}
    starts = {name: value for name, (value, _) in given.items()}
    law = _guess(source, starts, fixed, sample, summary) if is_family(source) else source
    if law._symbolic:
        raise TypeError(
            f"fit needs a law with plain parameters, but {law!r} holds Tensors. "
            "Pass their values, which serve as the start."
        )
    if given or fixed:
        law = law.with_parameters(starts | dict(fixed))
    start, constraints, needless = {}, {}, redundant(law, held) - given.keys()
    for name, (value, constraint, free) in law._declared().items():
        if free and name not in held and name not in needless:
            bounds = given[name][1] if name in given else real
            if bounds is not real and not entrywise(constraint):
                raise ValueError(
                    f"init[{name!r}] can't be bounded: it is {constraint.description}."
                )
            start[name] = np.asarray(value, np.float64)[()]
            constraints[name] = intersection(constraint, bounds, name)
    return law, ParameterSpace(start, constraints)


def _guess(
    family: Any, init: _Values, fixed: _Values, sample: Observations, summary: DataSummary
) -> Any:
    for name, role in family._declarations().items():
        if not role.free and name not in fixed and name not in sample.covariates:
            why = ", since it is a whole number" * getattr(role.constraint, "integer", False)
            raise ValueError(
                f"{family.__name__}'s {name} is not estimated{why}. Pass fixed={{{name!r}: ...}}, "
                "as one number or one per row."
            )
    if isinstance(family, Family):
        return family._start(weighted_sample(sample, summary, {**init, **fixed}))
    points, columns = representatives(sample, summary)
    law = guess(family, points, {**fixed, **columns})
    # The law is only a pattern, in which each per-row value will be replaced.
    return law.with_parameters({name: x[0] for name, x in columns.items()}) if columns else law


def wrong_data_shape(name: str, event_shape: Shape, rows: Observations) -> ValueError:
    shape = rows.lower.shape
    cure = "use data.ravel() to pool all the values, or dist.Independent to fit one law for each "
    cure += "column"
    if shape == event_shape:
        cure = f"for a single one, such as one sequence, pass np.reshape(data, {(1, *shape)})"
    return ValueError(
        f"data has shape {shape}, but each observation of {name} has shape {event_shape}. "
        f"Put observations on the first axis; {cure}."
    )
