"""How an axis places numbers, and ticks that are chosen as it is drawn, so that they fit."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from probgraph.distributions import Distribution
from probgraph.extras import require
from probgraph.graph import Array

if TYPE_CHECKING:
    from matplotlib import ticker
    from matplotlib.axis import Axis
else:
    ticker = require("matplotlib.ticker", "plot")

# In font sizes: the width of a wide digit, the gap between labels, and the height of a line.
_CHARACTER, _GAP, _LINE = 0.64, 1.2, 1.7
# Numbers of these sizes are written out, with commas from the third on.
_LEAST_PLAIN, _MOST_PLAIN, _GROUPED = 1e-4, 1e6, 1e4
# A view is narrow if it lies so many of its widths from zero.
_NARROW = 1e5
# Its origin is written so many points under the ticks, which clears the name of the axis.
_BELOW_THE_NAME = 19
_MINUS = "\N{MINUS SIGN}"
# An axis needs two ticks to give its scale, and a float has no more digits than the last.
_FEWEST_TICKS, _MOST_STEPS, _ALL_DIGITS = 2, 8, 16
# Probability paper ends where a float can no longer tell a probability from 1.
_LEAST_TAIL = 1e-15
# Rounding must not lose a tick on an end, nor take a power of ten into the decade below.
_END_SLACK, _LOG_ROUNDING = 1e-9, 1e-12


@dataclass(frozen=True)
class Scale:
    """A linear scale, with ticks only at integers if it `is_whole`."""

    is_whole: bool = False

    def forward(self, x: Any) -> Array:
        """Where values lie along the axis."""
        return np.asarray(x, float)

    def inverse(self, place: Any) -> Array:
        return np.asarray(place, float)

    def spaced(self, first: float, last: float, count: int) -> Array:
        return self.inverse(np.linspace(self.forward(first), self.forward(last), count))

    def limits(self, shown: Any, wanted: Any = (), margin: float = 0.04) -> tuple[float, float]:
        """Ends that hold all that is `shown`, and what is `wanted` unless it would flatten that."""
        places, more = (self.forward(np.ravel(each)) for each in (shown, wanted))
        places = places[np.isfinite(places)] if np.isfinite(places).any() else np.zeros(1)
        span = np.ptp(places) or abs(places[0]) / 5 or 1
        more = more[~np.isnan(more)].clip(places.min() - span, places.max() + span)
        places = np.append(places, more)
        margin *= np.ptp(places) or 10 * span
        first, last = self.inverse([places.min() - margin, places.max() + margin])
        return first, last

    def apply(self, axis: Axis) -> None:
        axes = axis.axes
        (axes.set_xscale if axis is axes.xaxis else axes.set_yscale)(**self._matplotlib())
        axis.set(major_locator=Ticks(self), major_formatter=_Labels(self))
        axis.set_minor_formatter(ticker.NullFormatter())
        axes.xaxis.OFFSETTEXTPAD = _BELOW_THE_NAME

    def _matplotlib(self) -> dict[str, Any]:
        return {"value": "linear"}

    def choices(self, low: float, high: float) -> Iterator[Array]:
        """Sets of ticks, from the densest. In each, those that matter most come first."""
        for count in range(_MOST_STEPS, 1, -1):
            options: Any = {"integer": self.is_whole, "min_n_ticks": 2 - self.is_whole}
            locator = ticker.MaxNLocator(count, steps=[1, 2, 5, 10], **options)
            yield np.asarray(locator.tick_values(low, high))

    def origin(self, low: float, high: float) -> float:
        """A round number from which to count, if labels would differ only in late digits."""
        if not 0 < _NARROW * abs(high - low) < abs(low):
            return 0.0
        return float(np.round(low, -_exponent(abs(high - low)) - 2))

    def labels(self, ticks: Array) -> list[str]:
        """With one power of ten, and equally many decimals."""
        size, step = np.abs(ticks).max(), np.ptp(ticks) / len(ticks) or abs(ticks[0])
        is_plain = size == 0 or 10 * _LEAST_PLAIN <= size < _MOST_PLAIN
        power = 0 if is_plain else _exponent(size)
        decimals = _decimals(ticks / 10.0**power, step / 10.0**power)
        return [_number(x / 10.0**power, decimals, power, size >= _GROUPED) for x in ticks]


@dataclass(frozen=True)
class Log(Scale):
    def forward(self, x: Any) -> Array:
        return np.asarray(np.log10(np.asarray(x, float)))

    def inverse(self, place: Any) -> Array:
        return np.asarray(10 ** np.asarray(place, float))

    def _matplotlib(self) -> dict[str, Any]:
        return {"value": "log"}

    def choices(self, low: float, high: float) -> Iterator[Array]:
        if high < 10 * low:
            yield from super().choices(low, high)
        else:
            yield from _decades(low, high)

    def labels(self, ticks: Array) -> list[str]:
        """Each with its own power of ten, if any needs one."""
        sizes = np.abs(ticks[ticks != 0])
        is_plain = ((sizes > 0.9 * _LEAST_PLAIN) & (sizes < _MOST_PLAIN)).all()
        step, labels = np.diff(np.sort(ticks)).min(initial=np.inf), []
        for x in ticks:
            power = 0 if is_plain or x == 0 else _exponent(abs(x))
            decimals = _decimals(x / 10.0**power, min(step, abs(x)) / 10.0**power)
            labels.append(_number(x / 10.0**power, decimals, power, (sizes >= _GROUPED).any()))
        return [re.sub(r"(?<=[{-])1\\!\\times\\!", "", label) for label in labels]


@dataclass(frozen=True)
class Asinh(Log):
    """Linear within about `width` of the `centre`, and logarithmic beyond on both sides."""

    centre: float = 0.0
    width: float = 1.0

    def forward(self, x: Any) -> Array:
        return np.asarray(np.arcsinh((np.asarray(x, float) - self.centre) / self.width))

    def inverse(self, place: Any) -> Array:
        return np.asarray(self.centre + self.width * np.sinh(np.asarray(place, float)))

    def _matplotlib(self) -> dict[str, Any]:
        return {"value": "function", "functions": (self.forward, self.inverse)}

    def choices(self, low: float, high: float) -> Iterator[Array]:
        reach = max(high - self.centre, self.centre - low, self.width)
        if high - low < 10 * self.width:
            yield from Scale.choices(self, low, high)
            return
        for steps in _decades(self.width, reach):
            for least in (0.9 * self.width, 9 * self.width):
                outer = steps[steps > least]
                yield self.centre + np.concatenate([[0], outer, -outer])


@dataclass(frozen=True, eq=False, kw_only=True)
class Paper(Scale):
    """Probabilities at the quantiles of a standard law, labelled in percent."""

    law: Distribution

    def forward(self, x: Any) -> Array:
        return np.asarray(self.law.quantile(np.asarray(x).clip(_LEAST_TAIL, 1 - _LEAST_TAIL)))

    def inverse(self, place: Any) -> Array:
        return np.asarray(self.law.cdf(np.asarray(place))).clip(_LEAST_TAIL, 1 - _LEAST_TAIL)

    def _matplotlib(self) -> dict[str, Any]:
        return {"value": "function", "functions": (self.forward, self.inverse)}

    def choices(self, low: float, high: float) -> Iterator[Array]:
        tails = np.append(np.outer([1, 5, 2], 10.0 ** -np.arange(1, 13)), 0.3)
        usual = np.append(0.5, np.column_stack([tails, 1 - tails]))
        is_narrow = len(np.unique(usual[(low <= usual) & (usual <= high)])) < 3
        yield from super().choices(low, high) if is_narrow else [usual]

    def origin(self, low: float, high: float) -> float:
        return 0.0

    def labels(self, ticks: Array) -> list[str]:
        return [f"{np.format_float_positional(100 * x, 11, trim='-')}%" for x in ticks]


@dataclass(frozen=True, kw_only=True)
class Levels(Scale):
    """Names at 0, 1, 2 and so on. Where they are too many, only some are written."""

    names: tuple[str, ...]

    def choices(self, low: float, high: float) -> Iterator[Array]:
        yield np.arange(len(self.names))

    def labels(self, ticks: Array) -> list[str]:
        return [self.names[int(x)] for x in ticks]


class Ticks(ticker.Locator):
    """The densest of a scale's sets of ticks whose labels have room, or else the most that do."""

    def __init__(self, scale: Scale) -> None:
        self._scale = scale

    def __call__(self) -> list[float]:
        axis: Any = self.axis
        low, high = sorted(axis.get_view_interval())
        slack = _END_SLACK * np.minimum(high - low, np.abs([low, high]))
        most = np.zeros(0)
        for ticks in self._scale.choices(low, high):
            ticks = ticks[(low - slack[0] <= ticks) & (ticks <= high + slack[1])]
            if len(kept := self._apart(ticks, low, high)) == len(ticks) >= _FEWEST_TICKS:
                return sorted(kept)
            most = max(kept, most, key=len)
        return sorted(most)

    def _apart(self, ticks: Array, low: float, high: float) -> Array:
        """Each tick whose label is clear of those before it."""
        axis: Any = self.axis
        if not ticks.size:
            return ticks
        is_across, box = axis is axis.axes.xaxis, axis.axes.bbox
        font = axis.majorTicks[0].label1.get_fontsize() * axis.figure.dpi / 72
        places = self._scale.forward(np.append(ticks, [low, high]))
        places = places * (box.width if is_across else box.height) / font / np.ptp(places)
        glyphs = (
            re.sub(r"\\mathdefault|\\!|[${}^]|imes", "", x)
            for x in self._scale.labels(ticks - self._scale.origin(low, high))
        )
        sizes = [_CHARACTER * len(text) + _GAP if is_across else _LINE for text in glyphs]
        kept: list[int] = []
        for i in range(len(ticks)):
            if all(abs(places[i] - places[j]) >= (sizes[i] + sizes[j]) / 2 for j in kept):
                kept.append(i)
        return ticks[kept]


class _Labels(ticker.Formatter):
    def __init__(self, scale: Scale) -> None:
        self._scale = scale

    def __call__(self, x: float, pos: int | None = None) -> str:
        return f"{x:.6g}"

    def format_ticks(self, values: Sequence[float]) -> list[str]:
        return self._scale.labels(np.array(values, float) - self._origin) if len(values) else []

    def get_offset(self) -> str:
        return f"{self._origin:+,.15g}".replace("-", _MINUS) if self._origin else ""

    @property
    def _origin(self) -> float:
        axis: Any = self.axis
        return self._scale.origin(*sorted(axis.get_view_interval()))


def _decades(low: float, high: float) -> Iterator[Array]:
    """Round numbers in geometric progression, ever further apart."""
    powers = np.arange(_exponent(low), _exponent(high) + 1)
    if len(powers) < 5:
        yield np.outer(10.0**powers, [1, 2, 5]).ravel()
    if len(powers) < 4:
        yield np.outer(10.0**powers, [1, 3]).ravel()
    for stride in (1, 2, 3, 5, 10, 20, 50, 100):
        yield 10.0 ** powers[powers % stride == 0]


def _exponent(size: float) -> int:
    return int(np.floor(np.log10(size) + _LOG_ROUNDING))


def _decimals(x: Array | float, step: float) -> int:
    """How many decimals show some numbers to a small share of the step between them."""
    enough = (n for n in range(_ALL_DIGITS) if np.all(abs(np.round(x, n) - x) <= step / 100))
    return next(enough, _ALL_DIGITS)


def _number(mantissa: float, decimals: int, power: int, is_grouped: bool) -> str:
    digits = f"{mantissa:z{',' if is_grouped else ''}.{decimals}f}"
    if not power:
        return digits.replace("-", _MINUS)
    return rf"$\mathdefault{{{digits}\!\times\!10^{{{power}}}}}$" if float(digits) else "0"
