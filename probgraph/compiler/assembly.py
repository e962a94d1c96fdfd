"""Puts the totals of a specialised plan together into the value, gradient and Hessian."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from probgraph.compiler.staging import Stages
from probgraph.compiler.summand import Sums
from probgraph.graph import Array

# Beside a larger coefficient or total, the one that it multiplies may have underflowed.
_LARGEST_FACTOR = 1e90


class Assembly:
    """Where each term belongs in the value, gradient and Hessian of `size` coordinates.

    Attributes:
        design_shapes: The shape of each derivative that goes through a design.
    """

    def __init__(self, stages: Stages, size: int) -> None:
        keys = list(dict.fromkeys(stages.term_keys))
        self._first_terms = np.array([stages.term_keys.index(key) for key in keys])
        self._terms, self._value_terms = len(stages.term_keys), stages.term_keys.count(())
        self._partners = self._terms + stages.term_totals
        # Where each derivative lies among the sums of terms. The one past the last is zero.
        self._gradient, self._hessian = np.full(size, len(keys)), np.full((size, size), len(keys))
        for number, key in enumerate(keys[1:], 1):
            places = self._gradient if len(key) == 1 else self._hessian
            at = tuple(stages.positions[list(key)])
            places[at] = places[at[::-1]] = number
        positions = [*stages.positions[:, None], *stages.predictors]
        axes = [[positions[each] for each in key] for key in stages.row_keys]
        self._spans = list(zip(stages.row_keys, map(_index, axes), strict=True))
        self.design_shapes = [tuple(map(len, each)) for each in axes]

    def __call__(self, factors: Array, by_design: Sequence[Any]) -> Sums:
        """The sums, from the coefficients followed by the totals, and what the designs gave.

        A batch may lie along the last axis of each. The magnitude is not finite if some sum is
        not, or if a term may have underflowed.
        """
        terms = factors[: self._terms] * factors[self._partners]
        outputs = np.zeros((len(self._first_terms) + 1, *terms.shape[1:]))
        np.add.reduceat(terms, self._first_terms, out=outputs[:-1])
        gradient, hessian = outputs[self._gradient], outputs[self._hessian]
        is_ordinary = np.maximum.reduce(abs(factors)) < _LARGEST_FACTOR
        for (key, span), found in zip(self._spans, by_design, strict=False):
            part = found if isinstance(found, np.ndarray) else found.toarray()
            (gradient if len(key) == 1 else hessian)[span] += part
            if key[0] != key[-1]:
                hessian.swapaxes(0, 1)[span] += part
        if by_design:
            is_ordinary &= np.isfinite(np.add.reduce(gradient + np.add.reduce(hessian)))
        magnitude = np.add.reduce(abs(terms[: self._value_terms])) / is_ordinary
        return Sums(outputs[0], magnitude, gradient, hessian)


def _index(axes: Sequence[Array]) -> tuple[slice | Array, ...]:
    """The block with these positions along each axis: slices if possible, which are quicker."""
    if all((np.diff(each) == 1).all() for each in axes):
        return tuple(slice(each[0], each[-1] + 1) for each in axes)
    return np.ix_(*axes)
