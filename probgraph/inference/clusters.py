"""Labels that group the fitted rows into clusters, for the sandwich and the bootstrap."""

from dataclasses import replace
from typing import Any

import numpy as np

from probgraph.fitting.arguments import refuse
from probgraph.fitting.columns import is_dask, numbered
from probgraph.fitting.missing import labels_of_kept
from probgraph.fitting.observations import loaded_together
from probgraph.fitting.reading import mispaired, read_labels
from probgraph.fitting.result import FitResult
from probgraph.graph import Array


def with_clusters(result: FitResult, cluster: Any, what: str) -> tuple[FitResult, Array | None]:
    """The result and the labels in memory, since Dask's rows may change order between runs."""
    joint, labels = result._joint, None
    if isinstance(cluster, str):
        raise TypeError(
            f"cluster must be a label for each row, but it is the name {cluster!r}. Pass the "
            f"column itself, as in cluster=table[{cluster!r}]."
        )
    if cluster is not None:
        given = read_labels(cluster, "cluster")
        labels, index = given.values, joint.data[0].index if joint.has_one_law else None
        refuse(mispaired({"the fitted rows": index, "cluster": given.index}))
        if is_dask(labels) and any(term.model.mixes_rows for term in joint.data):
            raise ValueError(
                "cluster is lazy, but the model mixes rows, so they were gathered in a run "
                "whose order Dask need not repeat. Call .compute() on the frame before the fit."
            )
    remote = [term for term in joint.data if term.observations.is_remote]
    tables, labels = loaded_together([x.observations.small(what) for x in remote], labels)
    loaded: dict[Any, Any] = {
        x: replace(x, observations=rows) for x, rows in zip(remote, tables, strict=True)
    }
    terms = (loaded.get(term, term) for term in joint.terms)
    labels = None if labels is None else labels_of_kept(labels, joint.kept, "cluster")
    return replace(result, _joint=joint.with_terms(terms)) if remote else result, labels


def cluster_numbers(cluster: Any, weights: Array) -> Array:
    """The cluster of each row, counted from 0."""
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
