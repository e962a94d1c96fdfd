"""How a regression's parameter changes with each of its terms, averaged over the other columns."""

import itertools
import math
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from probgraph.fitting.regression.design import covariate_name
from probgraph.fitting.regression.links import Link
from probgraph.fitting.regression.model import Predictor, RegressionModel
from probgraph.fitting.result import FitResult
from probgraph.fitting.tables import half_width
from probgraph.graph import Array
from probgraph.inference.bands import Band, delta_band
from probgraph.inference.fitted_data import FittedData
from probgraph.inference.strata import MOST_CURVES, fitted_data, raw_columns

# So many points make a curve look smooth, and more bins would leave each one's mean to noise.
_POINTS, _MOST_BINS = 100, 10
# Of a grouping with more levels, so many are drawn, evenly spaced in rank.
_MOST_LEVELS = 30
# Of a factor with more, the commonest are drawn.
_MOST_FIXED_LEVELS = 50
# A second number in an interaction is held at these quantiles.
_SHARES = (0.1, 0.5, 0.9)
# An interaction is averaged over at most so many rows of the columns that are not drawn.
_MOST_AVERAGED = 200
# The shifts of a predictor at which a bin's likelihood is found, in half-widths of the band.
_SHIFTS = np.sinh(np.linspace(-7, 7, 57))
# A best shift has a log-likelihood this far above those of the farthest.
_RISE = 1e-3


class EffectCurve(NamedTuple):
    """The predictor along an axis, and the `points` (x, y) at which bins of data would put it."""

    label: str
    band: Band
    points: Array


class Effect(NamedTuple):
    """A predictor at the values `x` of one column, with a curve for each value of any others."""

    predictor: Predictor
    title: str
    name: str
    values: Array  # Those of the data.
    x: Array
    levels: list[str] | None  # Those of a factor, in the order of `x`.
    curves: list[EffectCurve]


def effects(result: FitResult, level: float) -> list[Effect]:
    """One for each set of columns that some term reads, so that x + I(x**2) is one curve."""
    model = result._joint.only_term("plot").model
    predictors = model.predictors if isinstance(model, RegressionModel) else ()
    found = [x for predictor in predictors for x in _Effects(result, predictor, level)]
    found += [x for predictor in predictors for x in _modes(result, predictor, level)]
    if not found:
        raise ValueError(
            f"kind='effects' needs a pg.Regression with a column in some formula, but this is "
            f"{model.title}. Write it as one, or compare rows with kind='survival' and `at`."
        )
    return found


def _modes(result: FitResult, predictor: Predictor, level: float) -> Iterator[Effect]:
    """For each random term, its levels in the order of their modes."""
    for name, grouping in itertools.product(predictor.channels, predictor.groupings):
        found = result.random_effects[f"{name}.{grouping.title}"]
        on = name if predictor.link.name == "identity" else f"{predictor.link.name}({name})"
        shown = replace(predictor, parameter=f"effect on {on}", link=Link("identity"), width=None)
        for term, modes, errors in zip(found.terms, found.modes.T, found.stderr.T, strict=True):
            ranks = np.linspace(0, len(modes) - 1, min(len(modes), _MOST_LEVELS))
            chosen = np.argsort(modes)[ranks.round().astype(np.intp)]
            middle, reach = modes[chosen], half_width(level) * errors[chosen]
            title = f"{term} | {grouping.title}"
            title += f": {len(chosen)} of {len(modes):,}" * (len(chosen) < len(modes))
            band = Band(middle, middle - reach, middle + reach, "conditional")
            curves, x = [EffectCurve("", band, np.zeros((2, 0)))], np.arange(len(chosen))
            levels = [str(found.levels[index]) for index in chosen]
            yield Effect(replace(shown), title, grouping.title, x, x, levels, curves)


class _Effects:
    def __init__(self, result: FitResult, predictor: Predictor, level: float) -> None:
        self._result, self._predictor, self._level = result, predictor, level
        self._term, self._design = result._joint.data[0], predictor.design
        if self._design.mixes_rows:
            raise self._design.formula.error(
                "a term mixes rows, so it has no value at a new point. Use center(x) or scale(x)."
            )
        self._data = fitted_data(result, self._term, self._term.sample)
        self._columns = raw_columns(self._term, self._term.sample)

    def __iter__(self) -> Iterator[Effect]:
        labels: dict[frozenset[str], list[str]] = {}
        for term in self._design.terms:
            labels.setdefault(frozenset(term.variables), []).append(term.label)
        for chosen, terms in labels.items():
            if names := [name for name in self._design.variables if name in chosen]:
                yield self._effect(" + ".join(terms), names)

    def _effect(self, title: str, names: list[str]) -> Effect:
        values = {name: np.unique(self._design.variables[name].values) for name in names}
        name, *others = sorted(names, key=lambda k: (self._is_factor(k), -len(values[k])))
        x, is_factor = values[name], self._is_factor(name)
        if is_factor and len(x) > _MOST_FIXED_LEVELS:
            counts = np.unique(self._design.variables[name].values, return_counts=True)[1]
            title += f": commonest of {len(x):,}"
            x = np.sort(x[np.argsort(-counts, kind="stable")[:_MOST_FIXED_LEVELS]])
        if not is_factor:
            # Evenly spaced for an ordinary axis, and by quantiles for a logarithmic one.
            shares = np.linspace(0, 1, _POINTS)
            x = np.union1d(np.linspace(x[0], x[-1], _POINTS), np.quantile(x, shares))
        values |= {k: _typical(self._columns[k].values) for k in others if not self._is_factor(k)}
        width, count = self._predictor.width, math.prod(len(values[k]) for k in others)
        if count > (room := max(MOST_CURVES // (width or 1), 1)):
            title += f": the first {room} of {count:,}"
        combinations = itertools.islice(itertools.product(*(values[k] for k in others)), room)
        held = [dict(zip(others, row, strict=True)) for row in combinations]
        curves = []
        for row, j in itertools.product(held, range(width or 1)):
            found = self._band(self._averaged({name: x, **row}, len(x)), j)
            parts = [f"{k} = {self._columns[k].shown(value)}" for k, value in row.items()]
            parts += [f"{self._predictor.name} {j}"] if width else []
            # A factor's levels have a coefficient each, so the data could only agree with them.
            points = np.zeros((2, 0))
            if found.method and not (is_factor or width):
                points = self._points(name, self._nearest(row, values), x, found.middle)
            curves.append(EffectCurve(", ".join(parts), found, points))
        levels = list(map(self._columns[name].shown, x)) if is_factor else None
        return Effect(self._predictor, title, name, self._columns[name].values, x, levels, curves)

    def _is_factor(self, name: str) -> bool:
        given, coded = self._design.variables[name], rf"\bC\(`?{re.escape(name)}`?[,)]"
        is_coded = any(re.search(coded, term.label) for term in self._design.terms)
        return bool(given.levels) or is_coded or len(np.unique(given.values)) <= 2

    def _coded(self, values: Mapping[str, Array]) -> Any:
        variables = {}
        for name, given in self._design.variables.items():
            dtype = given.values.dtype if self._is_factor(name) else float
            variables[name] = replace(given, values=values[name].astype(dtype))
        return self._design.coding(variables, len(next(iter(values.values())))).matrix

    @cached_property
    def _matrix(self) -> Any:
        return self._coded({name: column.values for name, column in self._columns.items()}).tocsr()

    def _averaged(self, held: Mapping[str, Any], count: int) -> Array:
        """The mean row of the design, if every row had each of `count` values in some columns."""
        terms = [term for term in self._design.terms if held.keys() & term.variables]
        free = sorted({name for term in terms for name in term.variables} - held.keys())
        rows: Array = np.zeros(1, np.intp)
        weights: Array = np.ones(1)
        if free:
            table = np.column_stack([self._columns[name].values for name in free])
            _, rows, alike = np.unique(table, axis=0, return_index=True, return_inverse=True)
            weights = np.bincount(alike.ravel(), self._data.weights)
        if len(rows) > _MOST_AVERAGED:
            shares = (np.arange(_MOST_AVERAGED) + 0.5) / _MOST_AVERAGED
            rows = rows[np.searchsorted(np.cumsum(weights), shares * weights.sum())]
            weights = np.ones(len(rows))
        values = {name: np.tile(x.values[rows], count) for name, x in self._columns.items()}
        values |= {name: np.broadcast_to(x, count).repeat(len(rows)) for name, x in held.items()}
        moving = [position for term in terms for position in term.span]
        averaging = sparse.kron(sparse.eye(count), weights[None] / weights.sum())
        design = np.tile(self._matrix.T @ self._data.weights / self._data.weights.sum(), (count, 1))
        design[:, moving] = (averaging @ self._coded(values)[:, moving]).toarray()
        return design[:, self._predictor.first :]

    def _band(self, design: Array, j: int) -> Band:
        name, span = self._predictor.name, slice(j * design.shape[1], (j + 1) * design.shape[1])
        return delta_band(self._result, lambda p, rows: rows @ p[name][span], design, self._level)

    def _nearest(self, held: Mapping[str, Any], values: Mapping[str, Array]) -> Array:
        """Which rows are nearer to what is `held` than to the other values of those columns."""
        mine = np.ones(len(self._data.rows), bool)
        for name, value in held.items():
            choices = values[name].astype(float)
            places = np.searchsorted((choices[1:] + choices[:-1]) / 2, self._columns[name].values)
            mine &= choices[places] == value
        return mine

    def _points(self, name: str, mine: Array, x: Array, fitted: Array) -> Array:
        """Partial residuals in bins: the curve, plus the shift that suits each bin's rows best."""
        own, weights = self._columns[name].values[mine], self._data.weights[mine]
        if not mine.any():
            return np.zeros((2, 0))
        count = int(np.clip(np.sqrt(len(own)), 2, _MOST_BINS))
        shares = np.arange(1, count) / count
        edges = np.quantile(own, shares, weights=weights, method="inverted_cdf")
        bins = np.searchsorted(np.unique(own) if len(np.unique(own)) <= count else edges, own)
        shifts, rows = self._shifted
        points = []
        for chosen in (bins == each for each in np.unique(bins)):
            totals = rows[:, mine][:, chosen] @ weights[chosen]
            best = int(np.nan_to_num(totals, nan=-np.inf).argmax())
            around = np.s_[max(best - 1, 0) : best + 2]
            # A bin may have no best shift, as when all its counts are zero.
            if 0 < best < len(shifts) - 1 and totals[best] > totals[[0, -1]].max() + _RISE:
                slopes = np.diff(totals[around]) / np.diff(shifts[around])
                middles = (shifts[around][1:] + shifts[around][:-1]) / 2
                shift = np.interp(0, slopes[::-1], middles[::-1])
                curve = np.interp(own[chosen], x, fitted)
                points.append(np.average([own[chosen], curve + shift], 1, weights[chosen]))
        return np.reshape(points, (-1, 2)).T

    @cached_property
    def _shifted(self) -> tuple[Array, Array]:
        """Some shifts of the predictor, and at each the log-likelihood of every row."""
        rows, model = self._data.rows, self._term.model
        some = self._band(self._matrix[:_POINTS, self._predictor.first :].toarray(), 0)
        shifts = _SHIFTS * np.nanmedian(some.high - some.middle)
        covariates = model._shown(rows.covariates, [])
        offset = covariate_name(self._predictor.name, "offset")
        found = np.full((len(shifts), len(rows)), -np.inf)
        for index, shift in enumerate(shifts):
            moved = {**covariates, offset: covariates.get(offset, 0.0) + shift}
            with suppress(ValueError):  # So far out, the law may be invalid.
                law = model._call(self._result.params, moved)
                found[index] = FittedData(rows, law).log_likelihoods()
        return shifts, np.nan_to_num(found, nan=-np.inf, neginf=-np.inf)


def _typical(values: Array) -> Array:
    """A low, a middle and a high value, in round numbers."""
    chosen = np.quantile(values, _SHARES)
    decimals = 1 - int(np.floor(np.log10(np.ptp(chosen) or np.ptp(values))))
    return np.unique(np.round(chosen, decimals).clip(values.min(), values.max()) + 0.0)
