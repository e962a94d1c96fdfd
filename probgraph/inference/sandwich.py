"""The rows' scores, and the sandwich covariance that their scatter gives."""

from typing import Any

import numpy as np

from probgraph.fitting.columns import numbered
from probgraph.fitting.reports import counted, read_only
from probgraph.fitting.result import FitResult
from probgraph.graph import Array

# A sandwich error below this share of the usual one is zero but for the search's tolerance.
_NO_SCATTER = 1e-6


@np.errstate(all="ignore")
def scores(result: FitResult) -> Array:
    """Each row's gradient in the entries of the parameters.

    For tied entries, such as shares, it is the gradient within the set that they may move in.
    """
    result._joint.require_no_effects("scores", "Fit the model without them.")
    result._require_unchanged()
    space, z = result._joint.space, result._optimum.z
    own = result._joint.scores(z)
    if not space.is_tied.any():
        return read_only(own)
    jacobians = zip(space.slots.values(), space.jacobian_times(z, np.eye(space.size)), strict=True)
    blocks = [own[:, slot.span] @ np.linalg.pinv(each[:, slot.span]) for slot, each in jacobians]
    return read_only(np.hstack(blocks))


@np.errstate(all="ignore")
def robust(result: FitResult, cluster: Any, sampling_weights: bool) -> FitResult:
    """The covariance V M V, for the usual covariance V and the scores' outer product M."""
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
    units, totals = ", for sampling weights" * sampling_weights, np.zeros((0, factor.shape[1]))
    if cluster is not None:
        clusters = cluster_numbers(cluster, weights)
        totals = np.zeros((clusters.max() + 1, factor.shape[1]))
        units = f", for {counted(len(np.unique(clusters[weights > 0])), 'cluster')}"
    multiples = np.sqrt(weights) if clusters is None else weights
    for places, block in joint.score_blocks(optimum.z):
        # A coordinate on a bound is held there, whatever its score.
        standardised = multiples[places, None] * np.where(factor.any(axis=1), block, 0) @ factor
        if cluster is None or clusters is None:  # A triangle stands for all the rows so far.
            totals = np.asarray(np.linalg.qr(np.vstack([totals, standardised]), mode="r"))
        else:
            np.add.at(totals, clusters[places], standardised)
    sandwich = factor @ np.transpose(np.linalg.qr(totals, mode="r")) if totals.size else factor
    usual, errors = (np.linalg.norm(each, axis=1) for each in (factor, sandwich))
    if (wrong := np.flatnonzero(~(errors >= _NO_SCATTER * usual))).size:
        raise ValueError(
            f"robust has no error for {joint.label(wrong[0])}: the scores that decide it do not "
            "vary, as when it rests on one row or one cluster. Use smaller clusters, or a model "
            "without a parameter for each."
        )
    note = f"Standard errors are the sandwich estimate{units}."
    return result._with_sandwich(sandwich, clusters, note)


def cluster_numbers(cluster: Any, weights: Array) -> Array:
    shape: tuple[int, ...] = getattr(cluster, "shape", ())
    if len(shape) == 2 and shape[1] > 1:
        raise ValueError(
            f"cluster must be one label for each row, but it has {shape[1]} columns. Clusters "
            "cannot be crossed; for nested ones, pass the outermost."
        )
    numbers = numbered(cluster, len(weights), "cluster")[1]
    if not np.ptp(numbers[weights > 0]):
        raise ValueError(
            "cluster has one label for all the rows. It takes several to see a spread."
        )
    return numbers
