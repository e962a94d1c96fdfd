"""A shortcut for laws on the counts, whose long arrays of data hold few distinct values."""

from collections.abc import Callable
from functools import wraps
from typing import TypeVar, cast

import numpy as np

from probgraph.distributions.distribution import Distribution
from probgraph.graph import Value

Formula = TypeVar("Formula", bound=Callable[..., Value])

_LONG = 1000


def once_per_count(formula: Formula) -> Formula:
    """Evaluate a formula of one plain law on the range of the counts, and look them up."""

    @wraps(formula)
    def tabulated(law: Distribution, x: Value) -> Value:
        if isinstance(x, np.ndarray) and x.size >= _LONG and not law._symbolic:
            least, most = np.floor(x.min()), x.max()
            if law.batch_shape == () and most - least < x.size / 2:
                table = np.asarray(formula(law, least + np.arange(most - least + 1)))
                # A fraction reads the entry below it, which the caller discards.
                return table[(x - least).astype(np.intp)]
        return formula(law, x)

    return cast(Formula, tabulated)
