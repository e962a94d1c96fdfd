"""What a family declares about the shape of its likelihood."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from probgraph.pickling import Stored


@dataclass(frozen=True, kw_only=True)
class Traits(Stored):
    """What `fit` cannot read off a family's formulas. Set it as the class attribute `traits`.

    Attributes:
        limits: The name of the law that is reached as a parameter goes to an end of its range,
            as in `{("df", inf): "Normal"}`. A fit that goes there is a "boundary" fit.
        irregular_below: By parameter, the value below which standard errors are invalid.
        unbounded_below: By parameter, the value below which the likelihood has no bound.
        irregular_above: As `irregular_below`, for large values.
        unbounded_above: As `unbounded_below`, for large values.
        single_peak: Whether the likelihood has one maximum at most, so that any start will do.
            A subclass does not inherit this.
        is_network: Whether the parameters are a neural network's, which seldom has a maximum.
    """

    limits: Mapping[tuple[str, float], str] = field(default_factory=dict)
    irregular_below: Mapping[str, float] = field(default_factory=dict)
    unbounded_below: Mapping[str, float] = field(default_factory=dict)
    irregular_above: Mapping[str, float] = field(default_factory=dict)
    unbounded_above: Mapping[str, float] = field(default_factory=dict)
    single_peak: bool = False
    is_network: bool = False

    def _thresholds(self, name: str, *, unbounded: bool) -> Iterator[tuple[int, str, float]]:
        """A parameter's thresholds, each with the sign and the name of the side to avoid."""
        below = self.unbounded_below if unbounded else self.irregular_below
        above = self.unbounded_above if unbounded else self.irregular_above
        for sign, side, by_name in ((-1, "below", below), (1, "above", above)):
            yield from [(sign, side, by_name[name])] if name in by_name else []

    @property
    def _has_thresholds(self) -> bool:
        below = self.irregular_below or self.unbounded_below
        return bool(below or self.irregular_above or self.unbounded_above)
