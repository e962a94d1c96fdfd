"""The rows' scores, and the sandwich covariance that their scatter gives."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy import sparse

from probgraph.fitting.joint import JointLikelihood
from probgraph.fitting.reports import counted, read_only
from probgraph.fitting.result import FitResult
from probgraph.fitting.scores import sparse_scores
from probgraph.graph import Array
from probgraph.inference.clusters import cluster_numbers, with_clusters
from probgraph.optimize import LARGEST_HESSIAN
from probgraph.optimize.factors import CovarianceFactor, SparseFactor, row_lengths

# A sandwich error below this share of the usual one is zero but for the search's tolerance.
_NO_SCATTER = 1e-6
# The dense part of a sparse sandwich may take 256 MB, and the scores of many levels 2 GB.
_MOST_ENTRIES, _MOST_SCORES = 2**25, 2**28


@np.errstate(all="ignore")
def scores(result: FitResult) -> Array:
    """Each row's gradient in the entries of the parameters.

    For tied entries, such as shares, it is the gradient within the set that they may move in.
    """
    result._joint.require_no_effects("scores", "Fit the model without them.")
    result._require_unchanged()
    require_few_scores(result._joint, "robust() gives their sandwich without it.")
    space, z = result._joint.space, result._optimum.z
    own = result._joint.scores(z)
    if not space.is_tied.any():
        return read_only(own)
    jacobians = zip(space.slots.values(), space.jacobian_times(z, np.eye(space.size)), strict=True)
    blocks = [own[:, slot.span] @ np.linalg.pinv(each[:, slot.span]) for slot, each in jacobians]
    return read_only(np.hstack(blocks))


def require_few_scores(joint: JointLikelihood, cure: str) -> None:
    count, size = sum(map(len, joint.frequencies())), joint.space.size
    if size > LARGEST_HESSIAN and count * size > _MOST_SCORES:
        raise ValueError(
            f"The scores of {count:,} rows in {size:,} parameters are too many for one array. "
            + cure
        )


@np.errstate(all="ignore")
def robust(result: FitResult, cluster: Any, sampling_weights: bool) -> FitResult:
    """The covariance V M V, for the usual covariance V and the scores' outer product M."""
    result, cluster = with_clusters(result, cluster, "robust")
    result._require_maximum("robust")
    joint, optimum = result._joint, result._optimum
    joint.require_no_effects("robust", "Fit the model without them, and pass `cluster`.")
    if (factor := optimum.covariance_factor) is None or optimum.reason == "corner":
        raise ValueError(
            f"robust needs the curvature at the maximum, and this fit has none. {result.message} "
            "Use bootstrap(), which also takes `cluster`."
        )
    result._require_unchanged()
    weights = np.concatenate(joint.frequencies())
    clusters = np.arange(len(weights)) if sampling_weights else None
    units = ", for sampling weights" * sampling_weights
    if cluster is not None:
        clusters = cluster_numbers(cluster, weights)
        units = f", for {counted(len(np.unique(clusters[weights > 0])), 'cluster')}"
    multiples = np.sqrt(weights) if clusters is None else weights
    owners = None if cluster is None else clusters
    if isinstance(factor, SparseFactor):
        sandwich = _sparse_sandwich(joint, optimum.z, factor, multiples, owners)
    else:
        sandwich = _sandwich(joint.score_blocks(optimum.z), factor, multiples, owners)
    usual, errors = map(row_lengths, (factor, sandwich))
    if (wrong := np.flatnonzero(~(errors >= _NO_SCATTER * usual))).size:
        raise ValueError(
            f"robust has no error for {joint.label(wrong[0])}: the scores that decide it do not "
            "vary, as when it rests on one row or one cluster. Use smaller clusters, or a model "
            "without a parameter for each."
        )
    note = f"Standard errors are the sandwich estimate{units}."
    return result._with_sandwich(sandwich, clusters, note)


def _sandwich(
    scores: Iterable[tuple[Array, Array]], factor: Array, multiples: Array, clusters: Array | None
) -> Array:
    """F R', where R is the triangle of the clusters' total scores times F."""
    totals = np.zeros((0 if clusters is None else clusters.max() + 1, factor.shape[1]))
    for places, block in scores:
        # A coordinate on a bound is held there, whatever its score.
        standardised = multiples[places, None] * np.where(factor.any(axis=1), block, 0) @ factor
        if clusters is None:  # A triangle stands for all the rows so far.
            totals = np.asarray(np.linalg.qr(np.vstack([totals, standardised]), mode="r"))
        else:
            np.add.at(totals, clusters[places], standardised)
    return factor @ np.transpose(np.linalg.qr(totals, mode="r")) if totals.size else factor


def _sparse_sandwich(
    joint: JointLikelihood, z: Array, factor: SparseFactor, multiples: Array, clusters: Array | None
) -> CovarianceFactor:
    """F (S F)', for the clusters' total scores S."""
    rows = np.arange(len(multiples))
    owners = rows if clusters is None else clusters
    entries = (owners.max() + 1) * len(factor.core)
    scores = None if entries > _MOST_ENTRIES else sparse_scores(joint, z, factor)
    if scores is None and len(z) <= LARGEST_HESSIAN:
        return _sandwich(joint.score_blocks(z), np.asarray(factor), multiples, clusters)
    if scores is None:
        raise ValueError(
            f"robust would take too long for {len(z):,} parameters and {owners.max() + 1:,} rows "
            "or clusters, since the rows share more than the levels of one factor. Use fewer "
            "clusters, or merge levels."
        )
    totals = sparse.csr_array((multiples, (owners, rows))) @ scores
    core = factor.core @ (totals @ factor.border @ factor.core).T
    return SparseFactor(factor.own @ (totals @ factor.own).T, factor.border, core)
