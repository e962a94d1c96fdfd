"""What follows from the curvature at a maximum: errors, and the effective number of parameters."""

import math
from dataclasses import replace

import numpy as np
from scipy import sparse

from probgraph.fitting.joint import JointLikelihood
from probgraph.fitting.space import ParameterSpace
from probgraph.optimize import Optimum, Request
from probgraph.optimize.factors import CovarianceFactor, SparseFactor


def in_entries(
    space: ParameterSpace, optimum: Optimum, factor: CovarianceFactor | None, count: int
) -> CovarianceFactor:
    """A covariance factor of the coordinates, carried over to the `count` entries of the params.

    The row of an entry that has no error is NaN.
    """
    if factor is None or not space.slots:
        return np.full((count, 1), np.nan)
    if isinstance(factor, SparseFactor):
        return _sparse_in_entries(space, optimum, factor)
    if optimum.singular is None and not any(x.tie for x in space.slots.values()):
        return factor
    blocks = space.jacobian_times(optimum.z, np.column_stack([factor, np.zeros(space.size)]))
    for slot, block in zip(space.slots.values(), blocks, strict=True):
        if optimum.singular is not None and (singular := optimum.singular[slot.span]).any():
            block[~block.any(axis=1) if slot.tie else singular] = np.nan
    return np.concatenate(blocks)


def _sparse_in_entries(
    space: ParameterSpace, optimum: Optimum, factor: SparseFactor
) -> SparseFactor:
    if space.is_tied.any():
        factor = factor.mapped(space.jacobian(optimum.z))
    if optimum.singular is None:
        return factor
    # An entry that nothing moves has no error.
    column = sparse.csr_array(np.where(factor.lengths == 0, np.nan, 0)[:, None])
    return replace(factor, own=sparse.hstack([column, factor.own], format="csr"))


def effective_params(joint: JointLikelihood, optimum: Optimum) -> float:
    """trace((I + P)^-1 I), for the information I of the data and P of the priors."""
    count = joint.space.size - sum(len(x.penalised(term)) for term, x in joint.effects)
    if not joint.priors:
        return count
    if (factor := optimum.covariance_factor) is None:
        return math.nan
    with np.errstate(all="ignore"):
        priors = joint.sum_of(joint.priors)
        if isinstance(factor, SparseFactor):
            shrinkage = -factor.trace_with(priors.evaluate(Request(optimum.z, 2)).hessian)
        else:
            products = priors.evaluate(Request(optimum.z, 2, factor)).hessian
            shrinkage = -np.sum(factor * products, where=factor != 0)
    kinks = [any(x.traits.has_kink for x in each) for each in (joint.terms, joint.priors)]
    if optimum.reason == "corner" and kinks == [False, True]:
        # The corner of a prior, such as the lasso's, holds a parameter altogether.
        shrinkage += np.count_nonzero(np.asarray(optimum.involved))
    return float(count - shrinkage)
