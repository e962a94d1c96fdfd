"""Probability paper, survival, hazard and return levels: curves with bands, over the data's own."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from scipy import special

from probgraph import distributions as dist
from probgraph import ops
from probgraph.distributions import Distribution
from probgraph.distributions.compound.base import Compound
from probgraph.distributions.interval_mass import just_below
from probgraph.distributions.numerical.tails import TailsByQuadrature
from probgraph.distributions.univariate.counts import SummedCounts
from probgraph.graph import Array, Value
from probgraph.graph.floats import EPSILON
from probgraph.inference.bands import Band, Heights, best_bands, delta_band
from probgraph.inference.fitted_data import Steps, hazard_rates
from probgraph.inference.strata import Stratum
from probgraph.viz.canvas import (
    DATA,
    GRID,
    GUIDE,
    colours,
    describe,
    dot_size,
    entry,
    literal,
    percent,
    short,
)
from probgraph.viz.ranges import finite_ends, has_heavy_tail, scale_for
from probgraph.viz.scales import Log, Paper, Scale

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_Curve: TypeAlias = Callable[[Distribution, Array], Value]
# So many points make a curve look smooth, and more marks of censoring would hide it.
_POINTS, _MOST_MARKS = 300, 300
BAND_ALPHA = 0.17
# Probability paper follows a band to tails so many times smaller than those of the data.
_FURTHER = 10
# Return levels go this many times beyond the longest period in the data, and to at least a century.
_EXTRAPOLATION, _CENTURY = 5, 100
# They get a logarithmic axis if their range is this many times that of the data.
_FLATTENING = 2
# Hazards that differ by this factor get a logarithmic axis, as does a heavy tail that falls so far.
_LOGARITHMIC_RATIO = 50
# A survival function that has reached zero may be this far from it.
_ROUNDING = 1e-9

# Each paper has a standard law, and says whether it is that of the logarithm. On it, every member
# of the first family is a straight line, and the shapes of the others show as curvature.
_PAPERS: list[tuple[str, Distribution, bool, tuple[type, ...]]] = [
    ("Weibull", dist.GumbelMin(0.0, 1.0), True, (dist.Weibull, dist.Rayleigh)),
    ("Normal", dist.Normal(0.0, 1.0), False, (dist.Normal,)),
    ("Lognormal", dist.Normal(0.0, 1.0), True, (dist.LogNormal, dist.BirnbaumSaunders)),
    ("Logistic", dist.Logistic(0.0, 1.0), False, (dist.Logistic, dist.GeneralizedLogistic)),
    ("Log-logistic", dist.Logistic(0.0, 1.0), True, (dist.LogLogistic, dist.Burr, dist.Dagum)),
    ("Gumbel", dist.Gumbel(0.0, 1.0), False, (dist.Gumbel, dist.GeneralizedExtremeValue)),
    ("Smallest extreme value", dist.GumbelMin(0.0, 1.0), False, (dist.GumbelMin,)),
    ("Fréchet", dist.Gumbel(0.0, 1.0), True, (dist.Frechet, dist.InverseGamma)),
    ("Exponential", dist.Exponential(1.0), False, (dist.Exponential, dist.GeneralizedPareto)),
    ("Pareto", dist.Exponential(1.0), True, (dist.Pareto,)),
    ("Half-normal", dist.HalfNormal(1.0), False, (dist.HalfNormal,)),
    ("Laplace", dist.Laplace(0.0, 1.0), False, (dist.Laplace, dist.AsymmetricLaplace)),
    ("Uniform", dist.Uniform(0.0, 1.0), False, (dist.Uniform, dist.Triangular)),
]


class Curves:
    """Draws the laws of some strata, each in a colour that its data share."""

    def __init__(self, strata: Sequence[Stratum], level: float) -> None:
        self._strata, self._level, self._colours = strata, level, colours(len(strata))
        everyone = {id(each.everyone): each.everyone for each in strata}.values()
        ends, weights, _ = zip(*map(finite_ends, everyone), strict=True)
        self._ends, self._weights = np.concatenate(ends), np.concatenate(weights)
        self._law, self._name = strata[0].law, strata[0].everyone.name
        self._is_whole = self._law._range.integer
        self._start = min(float(np.asarray(x.seen._range.low)) for x in strata)
        self._scale = scale_for(self._ends, self._weights, self._is_whole)

    def probability(self, axes: Axes) -> None:
        """The cdf on probability paper.

        Truncated data are moved by the fitted mass outside their window, so that the law
        itself can be drawn, which is straight.
        """
        name, standard, is_log = _paper(self._law)
        paper, scale = Paper(law=standard), self._scale
        if is_log and self._ends.max() > 0:
            scale = Log()
        points = [_unconditional(each) for each in self._strata]
        p = np.concatenate([each[1] for each in points])
        p = p if p.size else np.array([0.01, 0.99])
        # A law with no data of its own crosses the same heights as the others.
        apart = [x.law.quantile([p.min(), p.max()]) for x in self._strata if x.data is None]
        x = self._grid(scale, limits := scale.limits(np.append(self._ends, apart), margin=0.06))
        bands = [each.mapped(special.expit) for each in self._odds(x, is_seen=False)]
        self._fitted(axes, x, bands)
        for each, (values, heights), colour in zip(
            self._strata, points, self._data_colours, strict=True
        ):
            self._dots(axes, values, heights, colour)
            p = np.append(p, each.law.cdf(values))
        self._key(axes, "o", ", adjusted for truncation" * self._is_truncated)
        p = p[(p > 0) & (p < 1)]
        # Near the end of a support the curve falls without limit.
        least, most = p.min(initial=0.5) / _FURTHER, 1 - (1 - p.max(initial=0.5)) / _FURTHER
        wanted = np.clip([each[:3] for each in bands], least, most)
        _view(axes, scale, limits, paper, paper.limits(p, wanted))
        axes.grid(which="both", color=GRID, lw=0.7)
        describe(axes, f"{name} paper", self._name, "cumulative probability")

    def survival(self, axes: Axes) -> None:
        """The survival function. A slope in the data's marks mass at unknown places."""
        scale, x = self._scale, self._grid(self._scale, limits := self._span(self._ends))
        bands = [each.mapped(lambda odds: special.expit(-odds)) for each in self._odds(x)]
        self._fitted(axes, x, bands)
        heights = [np.zeros(0)]
        for each, colour in zip(self._strata, self._data_colours, strict=True):
            if each.data and each.steps:
                corners, left = _stairs(each.steps, limits[0])
                axes.plot(corners, left, color=colour, lw=1.1, zorder=3)
                heights.append(left[(limits[0] <= corners) & (corners < np.inf)])
                lost = np.unique(each.data.rows.lower[each.data.rows.top == np.inf])
                if each.steps.name == "Kaplan-Meier" and len(lost) <= _MOST_MARKS:
                    marks = left[np.searchsorted(corners, lost, "right") - 1]
                    axes.plot(lost, marks, "|", color=colour, ms=5, mew=0.8, zorder=3)
        self._key(axes, "-")
        observed = np.concatenate(heights)
        seen = np.append(observed, [each.middle for each in bands])
        least = observed.min(where=observed > _ROUNDING, initial=1)
        upright, ends = Scale(), (0.0, 1.03)
        is_heavy = self._start >= 0 and has_heavy_tail(self._ends, self._weights)
        if is_heavy and least * _LOGARITHMIC_RATIO < 1:
            upright, ends = Log(), (least / 10, 1.3)
        elif least < 1 and np.ptp(seen) < 0.5:
            ends = upright.limits(seen, [each[:3] for each in bands])
        _view(axes, scale, limits, upright, ends)
        describe(axes, f"Survival{self._given}", self._name, "survival probability")

    def hazard(self, axes: Axes) -> None:
        """The hazard, over the data's rate of events in bins that hold equally many."""
        events = np.concatenate([_points(each.steps)[0] for each in self._strata])
        limits = self._span(np.append(events if events.size else self._ends, self._ends.min()))
        start = max(limits[0], self._start)
        x = self._grid(self._scale, (start, limits[1]))
        # At the very start there may be a pole, or an atom, whose hazard is no rate.
        x = x[x >= start] if self._is_whole else x[1:]
        bands = [each.mapped(np.exp) for each in self._bands(lambda law, x: law.log_hazard(x), x)]
        self._fitted(axes, x, bands, "mid")
        # A hazard may be infinite at an end, so only the middle of its curve sets the height.
        heights = [np.nanquantile(each.middle, [0.1, 0.9], method="nearest") for each in bands]
        for each, colour in zip(self._strata, self._data_colours, strict=True):
            if each.data and each.steps:
                first = np.ceil(start) - 1 if self._is_whole else start
                edges, rates = hazard_rates(each.data, each.steps, first)
                edges = edges + self._is_whole / 2
                axes.plot(edges.repeat(2)[1:-1], rates.repeat(2), color=colour, lw=1.1, zorder=3)
                heights.append(rates)
        if any(each.data for each in self._strata):
            label = f"events per time at risk{self._pooled}"
            axes.plot([], [], color=self._key_colour, lw=1.1, label=label)
        shown, wanted = np.concatenate(heights), np.array([each[:3] for each in bands])
        shown = shown[(shown > 0) & (shown < np.inf)]
        ends = 0.0, Scale().limits(np.append(shown, 0), wanted)[1]
        is_log = isinstance(self._scale, Log) and shown.size
        upright = Log() if is_log and shown.max() > _LOGARITHMIC_RATIO * shown.min() else Scale()
        ends = upright.limits(shown, wanted) if isinstance(upright, Log) else ends
        _view(axes, self._scale, limits, upright, ends)
        describe(axes, "Hazard", self._name, "hazard")

    def return_level(self, axes: Axes) -> None:
        """The value that one observation in so many exceeds."""
        points = [_points(each.steps) for each in self._strata]
        points = [(1 / (1 - p), values) for values, p in points]
        longest = max(each[0].max(initial=1) for each in points)
        last = max(_CENTURY, 10 ** np.ceil(np.log10(_EXTRAPOLATION * longest)))
        shortest = min(each[0].min(initial=1.01) for each in points)
        # Levels fall steeply as the period nears 1, so the grid is even in Gumbel's variate.
        low, high = -np.log(-np.log1p(-1 / np.array([shortest, last])))
        variates = np.linspace(low, high, _POINTS)
        tails = -np.expm1(-np.exp(-variates))
        levels = np.array([each.seen.inverse_survival_function(tails) for each in self._strata])
        if not np.isfinite(levels).all():
            raise ValueError(
                'kind="return_level" needs finite quantiles, but a share of this law is infinite. '
                'Use kind="survival".'
            )
        scale, wanted = self._scale, list[Any]()
        if self._law._has_atoms:  # A level then moves in steps, but its period does not.
            x = self._grid(scale, scale.limits(np.append(levels, self._ends)))
            bands = [each.mapped(_period) for each in self._odds(x)]
            self._fitted(axes, x, bands, is_upright=True)
        else:
            bands = self._level_bands(tails)
            self._fitted(axes, 1 / tails, bands)
            wanted = [each[:3] for each in bands]
        for (periods, values), colour in zip(points, self._data_colours, strict=True):
            self._dots(axes, periods, values, colour)
        self._key(axes, "o")
        shown = np.concatenate([levels.ravel(), *(values for _, values in points)])
        if shown.min() > 0 and np.ptp(levels) > _FLATTENING * np.ptp(self._ends):
            scale = Log(self._is_whole)
        elif not np.isfinite(scale.forward(shown)).all():
            scale = scale_for(shown, np.ones(len(shown)))
        _view(axes, Log(), (0.9, last), scale, scale.limits(shown, wanted))
        axes.grid(color=GRID, lw=0.7)
        describe(axes, f"Return levels{self._given}", "return period, in observations", self._name)

    def _odds(self, x: Array, is_seen: bool = True) -> list[Band]:
        """The log odds of the cdf. It rises, so a limit further on holds here too.

        That matters near a threshold, where the delta method's error has no bound.
        """
        most, least = np.fmax.accumulate, np.fmin.accumulate
        return [
            each._replace(low=most(each.low), high=least(each.high[::-1])[::-1])
            for each in self._bands(_log_odds, x, is_seen)
        ]

    def _level_bands(self, tails: Array) -> list[Band]:
        """Those of a positive law are found for the logarithm, so that they stay positive."""
        laws = [each.seen for each in self._strata]
        is_positive = all(law._range.low == 0 for law in laws)

        def level(law: Distribution, p: Array) -> Value:
            found = law.inverse_survival_function(p)
            return ops.log(found) if is_positive else found

        has_formula = all(law._defines("_inverse_survival_function") for law in laws)
        bands = self._bands(level, tails, is_quick=has_formula)
        return [each.mapped(np.exp) for each in bands] if is_positive else bands

    def _bands(
        self, curve: _Curve, x: Array, is_seen: bool = True, is_quick: bool = True
    ) -> list[Band]:
        def heights(stratum: Stratum) -> Heights:
            law = stratum.seen_at if is_seen else stratum.law_at
            return lambda params, x: curve(law(params), x)

        curves = [(each.result, heights(each)) for each in self._strata]
        if is_quick and not any(_has_numerical_tails(part) for _, part in self._law._parts()):
            return best_bands(curves, x, self._level)
        return [delta_band(*each, x, self._level) for each in curves]

    def _span(self, values: Array) -> tuple[float, float]:
        """Limits for some values, from the start of the support if that is near."""
        apart = [each.seen.quantile(0.5) for each in self._strata if each.data is None]
        first, last = self._scale.limits(np.append(values, apart), margin=0.03)
        is_near = not isinstance(self._scale, Log) and first - self._start < (last - first) / 2
        return self._start - self._is_whole / 2 if is_near else first, last

    def _grid(self, scale: Scale, limits: tuple[float, float]) -> Array:
        x = scale.spaced(*limits, _POINTS)
        return np.unique(np.append(np.floor(x), np.ceil(x[-1]))) if self._is_whole else x

    def _fitted(
        self, axes: Axes, x: Array, bands: list[Band], step: Any = "post", is_upright: bool = False
    ) -> None:
        step = step if self._is_whole else None
        style = {None: "default", "post": "steps-pre" if is_upright else "steps-post"}
        for stratum, each, colour in zip(self._strata, bands, self._colours, strict=True):
            if each.method:
                fill: Any = axes.fill_betweenx if is_upright else axes.fill_between
                fill(x, each.low, each.high, step=step, color=colour, alpha=BAND_ALPHA, lw=0)
            curve = (each.middle, x) if is_upright else (x, each.middle)
            label, steps = entry(stratum.label or "fitted"), style.get(step, "steps-mid")
            axes.plot(*curve, color=colour, lw=1.8, drawstyle=steps, label=label)
        explain_bands(axes, bands, self._level, GUIDE if bands[1:] else self._colours[0])

    @property
    def _data_colours(self) -> Sequence[Any]:
        """The colour of each stratum's data."""
        return self._colours if self._strata[1:] else [DATA]

    @property
    def _key_colour(self) -> str:
        """Their colour in the legend."""
        return GUIDE if self._strata[1:] else DATA

    def _dots(self, axes: Axes, x: Array, y: Array, colour: Any) -> None:
        axes.scatter(x, y, dot_size(len(x) * len(self._strata)), color=colour, lw=0, zorder=3)

    def _key(self, axes: Axes, style: str, note: str = "") -> None:
        if names := sorted({each.steps.name for each in self._strata if each.steps}):
            label = " or ".join([x for x in names if x != "data"] or names) + self._pooled + note
            axes.plot([], [], style, color=self._key_colour, lw=1.1, ms=4, label=label)

    @property
    def _pooled(self) -> str:
        pooled = self._strata[0].pooled
        return literal(short(f", any {' and '.join(pooled)}")) if pooled else ""

    @property
    def _is_truncated(self) -> bool:
        return any(each.seen is not each.law for each in self._strata)

    @property
    def _given(self) -> str:
        return ", within the truncation window" * self._is_truncated


def explain_bands(axes: Axes, bands: Sequence[Band], level: float, colour: Any) -> None:
    """Say in the legend what the bands are, or that there are none."""
    if methods := " or ".join(sorted({each.method for each in bands if each.method})):
        label = f"{percent(level)} {methods} band"
        axes.fill_between([], [], color=colour, alpha=BAND_ALPHA, lw=0, label=label)
    if not all(each.method for each in bands):
        axes.plot([], [], " ", label="no band: no standard errors")


def _view(axes: Axes, across: Scale, xlim: Any, upright: Scale, ylim: Any) -> None:
    across.apply(axes.xaxis)
    upright.apply(axes.yaxis)
    axes.set(xlim=xlim, ylim=ylim, axisbelow=True)


def _has_numerical_tails(law: object) -> bool:
    """Whether they are integrals or sums, which are too slow for a profile."""
    lacks_formula = isinstance(law, Distribution) and not law._has_tail_formula
    return lacks_formula or isinstance(law, TailsByQuadrature | SummedCounts | dist.Tweedie)


def _log_odds(law: Distribution, x: Array) -> Value:
    return law.log_cdf(x) - law.log_survival_function(x)


def _period(log_odds: Array) -> Array:
    """One over the survival function, but finite, since infinity would break a line."""
    return np.asarray(np.minimum(1 + np.exp(log_odds), 1 / EPSILON))


def _paper(law: Distribution) -> tuple[str, Distribution, bool]:
    """That of a law's family or of its first part; or else Weibull's for a lifetime, or Normal."""
    part: Any = law
    while isinstance(part, Compound) and (parts := part._titled_parts()):
        part = parts[0]
    support = law._range
    is_lifetime = not law._has_atoms and support.low == 0 and support.high == np.inf
    usual = _PAPERS[0 if is_lifetime else 1]
    found = (x for x in _PAPERS if isinstance(part, x[3]) and not (x[2] and support.low < 0))
    return next(found, usual)[:3]


def _points(steps: Steps | None) -> tuple[Array, Array]:
    if steps is None:
        return np.zeros(0), np.zeros(0)
    return steps.right[steps.shown], steps.positions[steps.shown]


def _unconditional(stratum: Stratum) -> tuple[Array, Array]:
    (x, p), law = _points(stratum.steps), stratum.law
    low, high = (stratum.data or stratum.everyone).union
    before = 0 if low is None else law.cdf(just_below(law, low))
    return x, np.asarray(before + p * ((1 if high is None else law.cdf(high)) - before))


def _stairs(steps: Steps, start: float) -> tuple[Array, Array]:
    """The corners of the data's survival function."""
    kept = np.union1d(steps.shown, [0, len(steps.mass) - 1])
    after = 1 - steps.cdf[kept]
    corners = np.column_stack([steps.left[kept], steps.right[kept]]).ravel()
    heights = np.column_stack([after + steps.mass[kept], after]).ravel()
    return np.append(min(start, corners[0]), corners), np.append(1, heights)
