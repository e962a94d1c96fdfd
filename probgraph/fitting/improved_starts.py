"""Starts that a law has already improved, where its own likelihood is the one to be maximised."""

from collections.abc import Mapping
from contextlib import suppress

import numpy as np

from probgraph.fitting.joint import JointLikelihood
from probgraph.fitting.space import entrywise
from probgraph.graph import Array
from probgraph.parameters import Constraint

# With more rows than this, Newton's method begins on a sample anyway.
_MOST_ROWS = 2**16


def improved_starts(joint: JointLikelihood) -> list[Array]:
    """Those of a law that is fitted to complete rows, with nothing held, bounded or pulled."""
    if not joint.has_one_law or joint.priors:
        return []
    (term,) = joint.data
    model, rows = term.model, term.observations
    is_complete = term.summary.kinds == {"exact"} and rows.low is None and rows.high is None
    if not (term.traits.extra_components and model.can_guess and is_complete) or model.covariates:
        return []
    with suppress(ValueError):
        law = model.pattern(model.space.start)
        declared = law._declared().items()
        free = {model.leaf_names.get(name, ""): x.constraint for name, x in declared if x.free}
        if _plain(free) == _plain(joint.space.constraints):
            is_whole = rows.weights is None and len(rows) <= _MOST_ROWS
            points = rows.loaded().lower if is_whole else term.points
            starts = law._improved_starts(points, np.random.default_rng(joint.seed))
            if not model.is_function:
                return [model.coordinates_of(each._ordered()) for each in starts]
            # Among equal maxima the first stands, and a function says which component is which.
            return list(map(model.coordinates_of, sorted(starts, key=lambda x: x is not law)))
    return []


def _plain(constraints: Mapping[str, Constraint]) -> dict[str, Constraint]:
    return {name: entrywise(each) or each for name, each in constraints.items()}
