"""Starting values for a family of SciPy's, from its density alone.

Many combinations of shapes are each given a `loc` and a `scale` by matching quantiles. Nelder and
Mead's method refines the likeliest few, since it minds neither kinks nor the ends of a support.
"""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from probgraph.distributions.scipy_families.sources import Formula, Source
from probgraph.graph import Array, Value
from probgraph.parameters import Interval

# The order statistics on which candidates are compared, and those on which the best is finished.
_FEW_ROWS, _MANY_ROWS = 96, 2000
# The values to try for a shape, as logarithms or logits if it is bounded, and else as they are.
_LOGS = np.array([-4, -2.5, -1.5, -0.9, -0.4, 0.1, 0.5, 0.9, 1.3, 1.8, 2.4, 3, 3.7, 4.5, 6])
_REALS = np.outer([-1, 1], [0.05, 0.2, 0.45, 0.9, 1.6, 3, 6]).ravel()
# The most combinations of those.
_CANDIDATES = 400
# A shape stays within this logarithm or logit, or else within those tried, so that the fit begins
# clear of any limit and can see which way it goes.
_FARTHEST_LOG = 7.0
# Quantiles are integrated on a grid of logarithms or logits, and again on this grid of its own.
_COARSE, _FINE = np.sinh(np.linspace(-3.7, 3.7, 81)), np.linspace(-11, 11, 81)
# The pairs of levels whose quantiles are matched; 0 and 1 stand for those of the extreme rows.
_PAIRS = np.array([[0.25, 0.75], [0.05, 0.95], [0, 0.6], [0.4, 1], [0, 1]])
# An end of the support stays this share of the outermost spacing from the data, which keeps the
# search from a pole there. That is at least so many floats.
_MARGIN, _LEAST_MARGIN = 0.05, 64
# More than this share of the rows on an extreme value is taken for censoring.
_TIED_SHARE = 0.05
# What a row costs if its log density is not finite.
_PENALTY = 1e6
# The first size of the simplex, the evaluations for each coordinate, and a gain of no account.
_SIMPLEX, _EVALUATIONS, _NEGLIGIBLE = 0.25, 80, 0.01
# A density that vanishes at one point has a maximum in `loc` between every two rows. So many
# places are tried, within this many standard errors of a mean.
_PLACES, _REACH = 101, 3.0


def search(source: Source, data: Array, known: Mapping[str, Value]) -> dict[str, Value]:
    """A value for each parameter that is not `known`, where those may have one for each row."""
    # SciPy warns of many values that are only being tried.
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        return _likeliest(source, data, known)


def _likeliest(source: Source, data: Array, known: Mapping[str, Value]) -> dict[str, Value]:
    if source.placement[1:] and all(np.asarray(value).size == 1 for value in known.values()):
        data = -_spread_out(-_spread_out(data))
    few, many = (_Likelihood(source, data, known, count) for count in (_FEW_ROWS, _MANY_ROWS))
    if not (size := len(few.free)):
        return {}
    candidates = few.candidates()
    ranked = candidates[np.argsort(-few.scores(candidates), kind="stable")]
    ends = np.array([few.refined(each) for each in _distinct(ranked, len(few.shapes))])
    best = many.refined(ends[many.scores(ends).argmax()], size / np.sqrt(len(data)))
    if "loc" in few.placement:
        moves = np.linspace(-_REACH, _REACH, _PLACES) / np.sqrt(len(data))
        places = best + np.outer([0, *moves], np.equal(few.free, "loc"))
        if index := many.scores(places).argmax():
            best = many.refined(places[index], 1 / len(data))
    values = many.parameters(best[None])
    return {name: values[name].flat[0] for name in few.free}


def _spread_out(data: Array) -> Array:
    """The data, with ties at their greatest value continued at the spacing of those before it.

    Such ties stand for censored rows, and a law that peaks there would be a poor start.
    """
    ordered, count = np.sort(data), np.count_nonzero(data == data.max())
    if not (_TIED_SHARE * len(data) < count < len(data)) or count == 1:
        return data
    before = (len(data) - count + 1) // 2
    spacing = (ordered[-1] - ordered[-count - before]) / before
    return np.concatenate([ordered[:-count], ordered[-1] + spacing * np.arange(count)])


def _distinct(ranked: Array, shapes: int) -> list[Array]:
    """The best candidate, and for each shape another that is not close to a better one."""
    chosen: list[Array] = []
    while len(ranked) and len(chosen) <= shapes:
        chosen.append(ranked[0])
        ranked = ranked[np.abs(ranked - ranked[0])[:, :shapes].max(axis=1, initial=0) > 1]
    return chosen


class _Likelihood:
    """The log-likelihood of some order statistics, in unconstrained coordinates of order one.

    Attributes:
        shapes: The shapes to be guessed.
        placement: Which of `loc` and `scale` are to be.
        free: Both of those, in the order of the coordinates.
    """

    def __init__(self, source: Source, data: Array, known: Mapping[str, Value], count: int) -> None:
        self._source, self._log_prob, self._size = source, Formula(source, "log_prob"), len(data)
        self.shapes = [name for name in source.ranges if name not in known]
        self.placement = [name for name in source.placement if name not in known]
        self.free = [*self.shapes, *self.placement]
        # These crowd towards both extremes, which decide the support and the tails.
        levels = (1 - np.cos(np.linspace(0, np.pi, count))) / 2
        ranks = np.unique(np.round(levels * (len(data) - 1))) if len(data) > count else None
        ranks = np.arange(len(data)) if ranks is None else ranks.astype(np.intp)
        self._weights = np.diff([-0.5, *(ranks[1:] + ranks[:-1]) / 2, len(data) - 0.5])
        rows = np.argsort(data, kind="stable")[ranks]
        self._x, self._levels = np.asarray(data, np.float64)[rows], (ranks + 1) / (len(data) + 1)
        arrays = {name: np.asarray(value, np.float64) for name, value in known.items()}
        self._known = {
            k: x[rows] if x.size == len(data) and x.ndim else x for k, x in arrays.items()
        }

        quartiles: Array = np.interp([0.25, 0.5, 0.75], self._levels, self._x)
        lower, upper = quartiles[0], quartiles[2]
        self._centre: np.float64 = quartiles[1]
        self._spread = (upper - lower) or np.ptp(self._x) or abs(self._centre) or 1.0
        gaps = np.diff(np.unique(data)) if np.ptp(data) else np.array([self._spread])
        margins = _MARGIN * np.minimum(gaps[[0, -1]], self._spread)
        margins = np.maximum(margins, _LEAST_MARGIN * np.spacing(np.abs(self._x[[0, -1]])))
        self._least, self._most = self._x[0] - margins[0], self._x[-1] + margins[1]
        self._trials = {name: self._values_to_try(source.ranges[name]) for name in self.shapes}

    def _placed(self, name: str, values: Mapping[str, Array]) -> Array:
        """`loc` or `scale`, which a family may lack."""
        return values[name] if name in self._source.placement else np.array(float(name == "scale"))

    def _values_to_try(self, allowed: Interval) -> Array:
        """For one shape, unconstrained. Where `loc` or `scale` cannot move, it may have to."""
        usual = _REALS if np.isinf(np.array([allowed.low, allowed.high])).all() else _LOGS
        if len(self.placement) == 2:
            return usual
        known = {"loc": np.array(0.0), "scale": np.array(1.0), **self._known}
        loc, scale = (np.median(self._placed(name, known)) for name in ("loc", "scale"))
        least, centre, most = (np.array([self._least, self._centre, self._most]) - loc) / scale
        spread = self._spread / scale
        sizes = [least, centre, most, least - spread, most + spread, spread, 1 / spread, 1 / centre]
        sizes += [np.log(centre), (centre / spread) ** 2, centre / spread**2]
        raw = np.asarray(allowed.unconstrain(np.array(sizes)))
        return np.unique([*usual, *raw[np.isfinite(raw)]])

    def _shapes(self, u: Array) -> dict[str, Array]:
        values = dict(self._known)
        for name, raw in zip(self.shapes, u.T, strict=False):
            allowed, tried = self._source.ranges[name], self._trials[name]
            if np.isfinite(np.array([allowed.low, allowed.high])).any():
                raw = raw.clip(min(tried[0], -_FARTHEST_LOG), max(tried[-1], _FARTHEST_LOG))
            values[name] = np.asarray(allowed.constrain(raw))[:, None]
        return values

    def _ends(self, values: Mapping[str, Array]) -> tuple[Array, Array]:
        source = self._source
        low, high = source.constant_ends or source.ends(*(values[k] for k in source.ranges))
        return np.asarray(low), np.asarray(high)

    def parameters(self, u: Array) -> dict[str, Array]:
        """A column of each for the rows of `u`, moved so that the support covers the data."""
        values = self._shapes(u)
        if not self.placement:
            return values
        raw = dict(zip(self.placement, u.T[len(self.shapes) :, :, None], strict=True))
        (low, high), least, most = self._ends(values), self._least, self._most
        if "loc" in raw:
            values["loc"] = self._centre + self._spread * raw["loc"]
        if "scale" in raw:
            needed = (most - least) / (high - low)
            if "loc" not in raw:
                below, above = least - values["loc"], most - values["loc"]
                needed = np.fmax(
                    np.where(low < 0, below / low, 0), np.where(high > 0, above / high, 0)
                )
            values["scale"] = np.fmax(self._spread * np.exp(raw["scale"]), _worst(needed))
        if "loc" in raw:
            scale = self._placed("scale", values)
            loc = np.fmax(values["loc"], _worst(most - scale * high))
            values["loc"] = np.fmin(loc, -_worst(scale * low - least))
        return values

    def scores(self, u: Array) -> Array:
        """The log-likelihood at each row of `u`."""
        values = self.parameters(u)
        loc, scale = self._placed("loc", values), self._placed("scale", values)
        shapes = (values[name] for name in self._source.ranges)
        rows = self._log_prob((self._x - loc) / scale, *shapes) - np.log(scale)
        # Among very poor values, a finite one must still come first.
        rows = np.where(rows > -_PENALTY / 2, rows, -np.log(-rows) - _PENALTY / 2)
        scores: Array = np.where(np.isfinite(rows), rows, -_PENALTY * self._size) @ self._weights
        return scores

    def candidates(self) -> Array:
        """Points to try, as rows."""
        trials, rng = list(self._trials.values()), np.random.default_rng(0)
        if np.prod([float(len(each)) for each in trials]) <= _CANDIDATES:
            u = np.empty((1, 0))
            u = np.array(np.meshgrid(*trials)).reshape(len(trials), -1).T if trials else u
        else:
            u = np.column_stack([rng.choice(each, _CANDIDATES) for each in trials])
        if not self.placement:
            return u
        values = {
            name: x if name in self.shapes else np.median(x) for name, x in self._shapes(u).items()
        }
        pairs = _PAIRS.clip(self._levels[0], self._levels[-1])
        z, x = self._quantiles(values, len(u), pairs), np.interp(pairs, self._levels, self._x)
        scale = np.where(np.diff(x) > 0, np.diff(x), self._spread)[:, 0] / np.diff(z)[..., 0]
        if "scale" not in self.placement:
            scale[:] = self._placed("scale", values)
        elif "loc" not in self.placement:
            scale = np.abs(x - values["loc"]).sum(axis=-1) / np.abs(z).sum(axis=-1)
        loc = x[:, 0] - scale * z[..., 0]
        raw = {"loc": (loc - self._centre) / self._spread, "scale": np.log(scale / self._spread)}
        placed = [np.nan_to_num(raw[name].ravel(), posinf=0, neginf=0) for name in self.placement]
        return np.column_stack([u.repeat(len(pairs), axis=0), *placed])

    def _quantiles(self, values: Mapping[str, Array], count: int, levels: Array) -> Array:
        """Rough standard ones for each candidate. SciPy's own can take a search for each."""
        low, high = (np.broadcast_to(end, (count, 1)) for end in self._ends(values))
        shapes, t = [values[name] for name in self._source.ranges], np.tile(_COARSE, (count, 1))

        def point(t: Array) -> Array:
            above = np.where(high < np.inf, low + (high - low) / (1 + np.exp(-t)), low + np.exp(t))
            below = np.where(high < np.inf, high - np.exp(-t), np.sinh(t))
            return np.where(low > -np.inf, above, below)

        for wanted in (1 / (1 + np.exp(-_FINE)), levels.ravel()):
            logs = self._log_prob(point((t[:, 1:] + t[:, :-1]) / 2), *shapes)
            logs = np.nan_to_num(logs + np.log(np.diff(point(t))), nan=-np.inf, posinf=-np.inf)
            mass = np.cumsum(np.exp(logs - logs.max(axis=1, keepdims=True)), axis=1)
            cdf = np.column_stack([np.zeros(count), mass / mass[:, -1:]])
            t = np.array([np.interp(wanted, *each) for each in zip(cdf, t, strict=True)])
        return point(t).reshape(count, *levels.shape)

    def refined(self, u: Array, size: float = _SIMPLEX) -> Array:
        """A better point, by a simplex of some first size."""
        from scipy.optimize import minimize

        # Beyond where the data are covered, a coordinate has no effect that could be followed.
        values, u = self.parameters(u[None]), u.copy()
        for index, name in enumerate(self.placement, len(self.shapes)):
            value = values[name].flat[0] - self._centre * (name == "loc")
            u[index] = value / self._spread if name == "loc" else np.log(value / self._spread)
        simplex = u + min(size, _SIMPLEX) * np.eye(len(u) + 1, len(u), -1)
        options: Any = {"initial_simplex": simplex, "maxfev": _EVALUATIONS * len(u)}
        options |= {"xatol": np.inf, "fatol": _NEGLIGIBLE}

        def loss(u: Array) -> float:
            return -float(self.scores(u[None])[0])

        return np.asarray(minimize(loss, u, method="Nelder-Mead", options=options).x)


def _worst(needs: Array) -> Array:
    """The greatest of what each row needs, where known parameters differ by row."""
    worst: Array = np.atleast_2d(needs).max(axis=1, keepdims=True)
    return worst
