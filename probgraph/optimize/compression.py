"""Recovers a sparse matrix from a few products with it, without knowing where its entries are."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from probgraph.graph import Array

# A test takes three products, so that a run of columns no longer than this is taken one by one.
_SHORTEST_RUN = 6
# An entry below this share of its neighbour in a row cannot be told from that one's rounding.
_UNSEEN = 1e-11


def recovered(
    times: Callable[[Array], Array], scales: Array, most: float, apart: Array | bool = False
) -> Any:
    """The CSR matrix of a linear map; None if it takes over `most` products.

    If no row has two entries in a run of columns, as for a factor's levels, a product with ones
    gives the entries, one with the columns' numbers gives their places, and a random one confirms
    both. Any other run is halved. `scales` make the columns comparable; one of 0 leaves its out.
    The mask `apart` may say which columns are likely to be dense.
    """
    rng, cells = np.random.default_rng(0), []
    runs = [np.flatnonzero((scales != 0) & (apart == side)) for side in (False, True)]

    def product(run: Array, multiples: Array | float = 1.0) -> Array:
        nonlocal most
        direction, most = np.zeros(len(scales)), most - 1
        direction[run] = scales[run] * multiples
        return times(direction)

    while runs:
        if most < 0:
            return None
        if 1 < len(run := runs.pop()) <= _SHORTEST_RUN:
            runs += list(run[:, None])
            continue
        entries = product(run)
        rows, count = np.flatnonzero(entries), len(entries)
        places = np.zeros(count, np.intp)
        if len(run) > 1:
            ratios = product(run, np.arange(len(run)))[rows] / entries[rows]
            places[rows] = np.nan_to_num(ratios).round().clip(0, len(run) - 1)
            seen = product(run, multiples := rng.uniform(1, 2, len(run)))
            if (abs(seen - multiples[places] * entries) > _UNSEEN * abs(entries)).any():
                runs += np.array_split(run, 2)
                continue
        columns = run[places[rows]]
        cells.append((entries[rows] / scales[columns], rows, columns))
    values, rows, columns = map(np.concatenate, zip(*cells, strict=True))
    return sparse.csr_array((values, (rows, columns)), (count, len(scales)))
