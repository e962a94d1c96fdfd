"""What a built-in family says of itself to the tests, the benchmarks, the manual and SciPy."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from probgraph.distributions.distribution import Distribution


@dataclass(frozen=True)
class Range:
    """Ordinary values of a parameter, and one of them for the uses that need only one.

    Attributes:
        wide: The values to which laws are fitted in the sweep, if not the ordinary ones.
        power: The power of the data's unit that the parameter has: 1 for a scale, -1 for a rate.
        is_position: Whether it is a point on the data's axis, which moves with their origin.
        is_logarithm: Whether it is the logarithm of a scale.
    """

    low: float
    typical: float
    high: float
    wide: tuple[float, float] | None = None
    power: float = 0
    is_position: bool = False
    is_logarithm: bool = False

    def in_units(self, value: float, unit: float, origin: float) -> float:
        """What a value becomes when the data x become origin + unit x."""
        if self.is_position:
            return origin + unit * value
        return value + math.log(unit) if self.is_logarithm else value * math.pow(unit, self.power)


LOCATION = Range(-3, 0.7, 3, wide=(0, 0), is_position=True)
LOG_SCALE = Range(-3, 0.7, 3, wide=(0, 0), is_logarithm=True)
SCALE = Range(0.1, 1.3, 10, wide=(1, 1), power=1)
RATE = Range(0.1, 1.3, 10, wide=(1, 1), power=-1)
TAIL_INDEX = Range(-0.8, 0.15, 0.8, wide=(-0.4, 0.8))
PROBS, LOGITS = Range(0.02, 0.35, 0.98, wide=(0.05, 0.95)), Range(-4, 0.4, 4)


@dataclass(frozen=True)
class Listing:
    """A family's entry in the registry, as its class attribute `_listing`. It is not inherited.

    Attributes:
        ranges: By parameter, alternative forms included. Any combination must be valid.
        to_scipy: The same law in SciPy, from the module `scipy.stats` and the parameters.
        from_scipy: By the name of a family of SciPy's, the law that it is with loc=0 and scale=1,
            as a function of its shapes, which may be Tensors.
        is_candidate: Whether `compare("auto")` tries it on data in its support.
    """

    ranges: Mapping[str, Range]
    to_scipy: Callable[..., Any] | None = None
    from_scipy: Mapping[str, Callable[..., Distribution]] = field(default_factory=dict)
    is_candidate: bool = True
