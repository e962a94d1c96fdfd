"""Where a bijector moves the point masses of a law, which lie on whole numbers.

Rounding keeps `inverse(forward(k))` from being k, so an atom is recognised by mapping it forward.
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import TYPE_CHECKING

from probgraph import ops
from probgraph.graph import Value, as_value
from probgraph.graph.floats import EPSILON, LEAST_NORMAL
from probgraph.parameters import Interval, integers
from probgraph.parameters.constraint import entries
from probgraph.parameters.values import all_of_last, all_true

if TYPE_CHECKING:
    from probgraph.distributions.distribution import Distribution
    from probgraph.distributions.transformed.law import Image

# A point this close to an atom is that atom, as 0.3 is 3 * 0.1.
_SAME = 4 * EPSILON
# A step that is sure to get clear of such a tolerance.
_CLEAR = 32 * EPSILON
# No rounding takes an inverse this far from the whole number that it should be.
_FARTHEST_ROUNDING = 0.25


def is_on_integers(law: Distribution) -> bool:
    """Whether all the mass of a law is on whole numbers."""
    values = entries(law.support)
    return isinstance(values, Interval) and values.integer


def support(law: Image, image: Interval) -> Interval:
    """`image`, marked as whole numbers if each step only shifts or scales by one."""
    if law._bijector._symbolic or not is_on_integers(law.distribution):
        return image
    whole = (
        (slope := step._linear_part()) is not None
        and all(all_true(integers.contains(each)) for each in (slope, step._forward(0.0)))
        for step in law._bijector._steps()
    )
    return replace(image, integer=all(whole))


def snapped(law: Image, y: Value) -> Value:
    """`y`, moved onto the image of a whole number if it is within rounding of one."""
    image = law._bijector._forward(ops.round(law._bijector._inverse(as_value(y))))
    return ops.where(ops.abs(image - y) < _SAME * ops.abs(y), image, y)


def source(law: Image, y: Value, x: Value) -> Value:
    """Mend `x`, the inverse of `y`, to be on the same side of a whole number as it should be."""
    whole = ops.round(x)
    image = law._bijector._forward(whole)
    above = ops.equal(y > image, law._increasing)
    gap = _CLEAR * ops.abs(whole) + LEAST_NORMAL
    beside = ops.where(above, ops.maximum(x, whole + gap), ops.minimum(x, whole - gap))
    is_near = ops.abs(x - whole) < _FARTHEST_ROUNDING
    return ops.where(is_near, ops.where(y == image, whole, beside), x)


def log_mass_of_vectors(law: Image, y: Value) -> Value:
    """The log mass of the vector of whole numbers that maps to `y`, if there is one."""
    whole = ops.round(law._bijector._inverse(y))
    # A matrix product rounds in proportion to its largest term.
    size = ops.reduce_max(ops.abs(y), axis=-1, keepdims=True)
    hits = all_of_last(
        ops.abs(law._bijector._forward(whole) - y) <= _CLEAR * size, law._event_ndims
    )
    return ops.where(hits, law.distribution.log_prob(whole), -math.inf)


def past_a_tie(p: Value, side: float) -> Value:
    """`p`, moved a little up or down, since reflection swaps the first and last point of a tie."""
    return p + side * ops.maximum(_CLEAR * ops.minimum(p, 1 - p), EPSILON * p)
