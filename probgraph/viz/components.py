"""The parts of a mixture over a histogram, with the pull of each bin below."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special

from probgraph import distributions as dist
from probgraph.distributions import Distribution
from probgraph.distributions.compound.finite_mixture import FiniteMixture
from probgraph.distributions.compound.fitted_mixture import FittedMixture
from probgraph.distributions.interval_mass import just_below
from probgraph.fitting.observations import Observations
from probgraph.fitting.tables import half_width
from probgraph.graph import Array
from probgraph.inference.bands import delta_band
from probgraph.inference.fitted_data import FittedData, bin_counts
from probgraph.inference.strata import Stratum
from probgraph.viz.canvas import BAND, DATA, GUIDE, MODEL, colours, describe, entry
from probgraph.viz.curves import BAND_ALPHA, explain_bands
from probgraph.viz.ranges import Range, range_of
from probgraph.viz.scales import Scale

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Fewer bins hide a peak, and more are mostly noise. Data that come in bins may keep more.
_FEWEST_BINS, _MOST_BINS, _MOST_GIVEN_BINS = 10, 100, 400
# The chance of a normal value beyond one standard deviation, on one side.
_ONE_SIGMA = float(special.ndtr(-1))
# As shares of a bin: an edge is moved past a row that lies on it, and a sliver is no bin.
_NUDGE, _SLIVER = 1e-9, 1e-6
# Widths that differ by less than this share look equal.
_EVEN = 1e-3


def shares_of(law: Distribution, x: Array) -> dict[str, Array]:
    """By name, each component's share of the density at some points; nothing if there are none."""
    if isinstance(law, dist.Truncated | dist.Cured):
        return shares_of(law.distribution, x)
    if isinstance(law, dist.Shifted | dist.QuantizedDistribution):
        return shares_of(law.distribution, x - np.asarray(getattr(law, "shift", 0.5)))
    if isinstance(law, dist.Minimum):
        parts, shares = law.components, special.softmax(np.array(law._causes(x)), axis=0)
    elif isinstance(law, FiniteMixture):
        parts = law._separate() if isinstance(law, FittedMixture) else law._laws
        shares = np.asarray(law.posterior_probs(x)).T
    else:
        return {}
    names = [_family(part) for part in parts]
    if len(set(names)) < len(names):
        names = [f"{name} {index}" for index, name in enumerate(names)]
    return dict(zip(names, np.nan_to_num(shares), strict=True))


def _family(law: Distribution) -> str:
    return _family(law.distribution) if isinstance(law, dist.Truncated) else law._title


class Components:
    """Draws a stratum that has data, in counts per bin."""

    def __init__(self, stratum: Stratum, data: FittedData, level: float) -> None:
        self._stratum, self._data, self._level = stratum, data, level
        self._range = range_of(data)
        given = _given_bins(stratum.term.sample, self._range)
        self._edges = given or _round_bins(data, self._range, stratum.seen)
        edges = np.array(self._edges)
        self._seen, self._expected = bin_counts(data, stratum.law, edges)
        self._widths, self._centres = self._range.widths(edges), self._range.centres(edges)
        # Exact values with fractional weights are a weighted sample, which is as precise as
        # sum(w)^2 / sum(w^2) rows.
        weights = data.weights
        is_sample = data.is_exact.all() and (weights % 1).any()
        self._unit = weights @ weights / weights.sum() if is_sample else 1.0

    def counts(self, axes: Axes) -> None:
        """The data's bars are Garwood's intervals, as wide as a standard deviation on each side."""
        stratum, span, edges = self._stratum, self._range, np.array(self._edges)
        assert stratum.steps is not None
        law, total, width = stratum.seen, self._data.weights.sum(), np.median(self._widths)
        per_bin = width / self._widths
        x = span.scale.spaced(edges[0], edges[-1], 600)[1:-1]
        x = np.unique(np.round(x)) if span.is_whole else x
        stretch = total * width * (x * np.log(10) if span.is_log else 1)
        # Across a narrow peak, a profile's limits change too quickly to be interpolated.
        curve = delta_band(
            stratum.result, lambda p, x: stratum.seen_at(p).log_prob(x), x, self._level
        )
        curve = curve.mapped(lambda log_prob: stretch * np.exp(log_prob))
        step: Any = "mid" if span.is_whole else None
        style = "steps-mid" if step else "default"
        axes.plot(x, curve.middle, color=MODEL, lw=1.8, drawstyle=style, label="fitted", zorder=2.5)
        if curve.method:
            axes.fill_between(
                x, curve.low, curve.high, step=step, color=MODEL, alpha=BAND_ALPHA, lw=0
            )
        explain_bands(axes, [curve], self._level, MODEL)
        shares = {name: share for name, share in shares_of(law, x).items() if share.any()}
        for (name, share), colour in zip(shares.items(), colours(len(shares) + 1)[1:], strict=True):
            part = share * curve.middle
            axes.fill_between(x, part, step=step, color=colour, alpha=BAND_ALPHA / 2, lw=0)
            axes.plot(x, part, "--", color=colour, lw=1.4, drawstyle=style, label=entry(name))

        heights = total * np.diff(span.heights(stratum.steps, edges)) * per_bin
        fitted = total * np.diff(np.asarray(law.cdf(edges))) * per_bin
        if law._has_atoms and not span.is_whole:
            axes.plot(self._centres, fitted, "_", color=MODEL, ms=9, label="fitted, with atoms")
        # Under censoring or delayed entry, each row that is seen stands for several.
        worth = np.where(self._seen > 0, heights / self._seen, fitted / self._expected).clip(0)
        count = self._seen / self._unit
        low = np.nan_to_num(special.gammaincinv(count, _ONE_SIGMA))
        reach = np.abs([low, special.gammainccinv(count + 1, _ONE_SIGMA)] - count)
        errors = np.nan_to_num(reach * self._unit * worth, posinf=0)
        options: Any = {"fmt": "o", "color": DATA, "ms": 3.5, "lw": 0.9, "zorder": 3}
        axes.errorbar(self._centres, heights, errors, label=stratum.steps.name, **options)
        shown = np.concatenate([[0], heights, fitted])
        axes.set_ylim(0, Scale().limits(shown, np.append(heights + errors[1], curve.high))[1])
        self._across(axes)
        is_even = np.allclose(per_bin, 1, rtol=_EVEN)
        unit = "bin" if is_even else f"{width:.3g}{' decades' * span.is_log}"
        title = ": ".join(filter(None, ["Components", stratum.label]))
        describe(axes, title, self._data.name, f"count per {unit}")

    def pulls(self, axes: Axes) -> None:
        """Each bin's signed root of the Poisson deviance, which is normal even for small counts."""
        seen, expected = self._seen / self._unit, self._expected / self._unit
        pulls = np.sign(seen - expected) * np.sqrt(2 * special.kl_div(seen, expected).clip(0))
        pulls, reach = np.where(expected > 0, pulls, np.nan), half_width(self._level)
        axes.axhspan(-reach, reach, color=BAND, alpha=0.6, lw=0)
        axes.axhline(0, color=GUIDE, lw=0.8)
        axes.vlines(self._centres, 0, pulls, color=DATA, lw=0.9)
        axes.plot(self._centres, pulls, "o", color=DATA, ms=3)
        most = 1.15 * max(np.nanmax(np.abs(pulls), initial=3), reach)
        axes.set_ylim(-most, most)
        self._across(axes)
        describe(axes, "", self._data.name, "pull")

    def _across(self, axes: Axes) -> None:
        self._range.scale.apply(axes.xaxis)
        axes.set_xlim(self._range.scale.limits(self._edges, margin=0.01))


def _given_bins(rows: Observations, span: Range) -> list[float]:
    """The edges of data that come in bins, empty ones included; or else nothing."""
    lower, top = rows.lower, rows.top
    edges = np.unique(np.append(lower, top))
    is_closed = np.isfinite(top - lower)
    are_next = np.searchsorted(edges, top) - np.searchsorted(edges, lower) == 1
    edges = edges[np.isfinite(span.scale.forward(edges))] + span.is_whole / 2
    is_binned = is_closed.any() and are_next[is_closed].all()
    return list(edges) if is_binned and 1 < len(edges) <= _MOST_GIVEN_BINS else []


def _round_bins(data: FittedData, span: Range, law: Distribution) -> list[float]:
    """Edges at round numbers, so that each bin has equally many of the values of rounded data."""
    size = data.weights[np.isfinite(data.rows.top)].sum()
    count = int(np.clip(np.sqrt(2 * max(size, len(data.rows))), _FEWEST_BINS, _MOST_BINS))
    if span.is_log or span.is_whole:
        return list(span._replace(bin_count=count).bins())
    values = np.unique(data.rows.lower[np.isfinite(data.rows.lower)])
    finest = np.diff(values).min(initial=np.inf) if len(values) > 1 else 0
    wanted = max((span.last - span.first) / count, finest)
    steps = 10 ** np.floor(np.log10(wanted)) * np.array([1, 2, 5, 10])
    steps = steps[steps > 0.99 * finest]
    step = steps[np.abs(np.log(steps / wanted)).argmin()]
    multiples = np.arange(np.ceil(span.first / step - _SLIVER) - 1, np.ceil(span.last / step) + 1)
    low, high = np.asarray(law._range.low), np.asarray(law._range.high)
    edges = np.unique(((multiples + _NUDGE) * step).clip(low, high))
    edges = edges[np.append(True, np.diff(edges) > _SLIVER * step)]
    edges[0] = np.asarray(just_below(law, min(edges[0], np.nextafter(span.first, -np.inf))))
    return list(edges)
