"""The random effects and smooths of a regression's formulas, and the coefficients under REML."""

from __future__ import annotations

import itertools
import numbers
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import linalg

from probgraph.fitting.arguments import choices
from probgraph.fitting.effects.base import Effects, Marginal, RandomEffects
from probgraph.fitting.effects.covariances import Covariance, correlation_range
from probgraph.fitting.effects.laplace import Mode
from probgraph.fitting.effects.linear import Block, Cells, LinearLaplace, Quadrature
from probgraph.fitting.effects.rows import Rows
from probgraph.fitting.limits import is_saturated
from probgraph.fitting.model import Model
from probgraph.fitting.observations import Observations
from probgraph.fitting.regression.grouping import Grouping
from probgraph.fitting.regression.model import Predictor, RegressionModel
from probgraph.fitting.reports import counted
from probgraph.fitting.space import ParameterSpace, intersection, start_of
from probgraph.fitting.terms import DataTerm
from probgraph.graph import Array
from probgraph.optimize.sparse import LARGEST_FACTORED
from probgraph.parameters import Constraint, nonnegative

_LOCATIONS = "loc", "mean"
# More nodes than this have weights that underflow.
_MOST_NODES = 200
# A column of which the others leave less than this share is one of their combinations.
_COLLINEAR = 1e-11
# The modes' response to a parameter is measured over this share of its standard error.
_STEP = 1e-4
# A smooth's standard deviation of 0 counts as this in the precision of its coefficients.
_LEAST_DEVIATION = 1e-50


class Integration(NamedTuple):
    """How a fit was asked to integrate."""

    reml: bool = False
    nodes: int = 1

    @classmethod
    def of(cls, reml: Any, nodes: Any) -> Self:
        if not isinstance(reml, bool | np.bool_):
            raise TypeError(f"reml must be True or False, but it is {reml!r}.")
        is_whole = isinstance(nodes, numbers.Integral) and not isinstance(nodes, bool)
        if not (is_whole and 1 <= nodes <= _MOST_NODES):
            raise ValueError(
                f"nodes must be a whole number from 1 to {_MOST_NODES}, but it is {nodes!r}."
            )
        return cls(bool(reml), int(nodes))


class _Grouped(NamedTuple):
    """A grouping in one predictor, or in one of a vector's."""

    name: str
    channel: str
    grouping: Grouping


class _Coefficients(NamedTuple):
    """Some coefficients of one predictor, by their columns and by their place in its parameter."""

    name: str
    channel: str
    predictor: Predictor
    columns: Array
    entries: Array

    def positions(self, space: ParameterSpace) -> Array:
        return np.asarray(space.slots[self.predictor.name].span.start + self.entries)


@dataclass(frozen=True, eq=False, kw_only=True)
class FormulaEffects(Effects):
    """Those of some predictors. `held` has the variances' parameters that are in `fixed`."""

    predictors: tuple[Predictor, ...]
    reml: bool
    nodes: int
    held: Mapping[str, Array] = field(default_factory=dict)

    @classmethod
    def of(cls, predictors: tuple[Predictor, ...], how: Integration) -> Self | None:
        effects = cls(predictors=predictors, reml=how.reml, nodes=how.nodes)
        sizes = [len(each.grouping.terms) for each in effects._grouped]
        if how.nodes > 1 and (sizes != [1] or how.reml or effects._smooths):
            raise ValueError(
                f"nodes={how.nodes} needs one random effect for each level of one grouping, as in "
                "(1 | site), with no smooth and no reml. Leave it out, for Laplace's approximation."
            )
        if how.reml and not effects.channels:
            raise ValueError(
                "reml=True needs a formula for the location. Give it one, such as '1'."
            )
        return effects if effects.channels else None

    def require_feasible(self, baseline: Model, rows: Observations) -> None:
        """Refuse groupings for which a long search would fail, given the model without formulas."""
        has_scatter = not baseline.trace.law._has_atoms and len(baseline.space.start) > 1
        for each in (x for x in self.predictors if has_scatter and x.parameter in _LOCATIONS):
            for grouping in each.groupings:
                if is_saturated(grouping.count, rows.frequencies.sum()):
                    raise each.design.formula.error(
                        f"{grouping.title} has {grouping.count:,} levels in {len(rows):,} rows, so "
                        "its effects cannot be told from the family's own scatter. Remove the "
                        "term, or group by a column whose values repeat."
                    )
        if not (groupings := [each.grouping for each in self._grouped])[1:]:
            return
        largest, *others = sorted(groupings, key=lambda each: -each.count)
        codes = largest.codes_in(rows.covariates)
        sizes = [len(x.terms) * _crossed(codes, x.codes_in(rows.covariates)) for x in others]
        if sum(sizes) > LARGEST_FACTORED:
            titles = dict.fromkeys(x.title for x in itertools.compress(others, sizes))
            raise ValueError(
                f"{sum(sizes):,} effects of {' and '.join(titles)} are crossed with "
                f"{largest.title}, and the limit is {LARGEST_FACTORED:,}. Merge levels, or leave a "
                "grouping out. If one is nested in the other, write (1 | a/b)."
            )

    @property
    def _grouped(self) -> list[_Grouped]:
        return [
            _Grouped(f"{name}.{grouping.title}", channel, grouping)
            for each in self.predictors
            for name, channel in each.channels.items()
            for grouping in each.groupings
        ]

    @property
    def _smooths(self) -> list[_Coefficients]:
        return [
            _Coefficients(f"{name}.{title}", channel, each, columns, columns + j * each.n_columns)
            for each in self.predictors
            for j, (name, channel) in enumerate(each.channels.items())
            for title, columns in each.smooths.items()
        ]

    @property
    def _flat(self) -> Iterator[_Coefficients]:
        """REML's: those of the location, and those of any predictor with a smooth."""
        located = [x for x in self.predictors if x.parameter in _LOCATIONS]
        located = located or [x for x in self.predictors if x.groupings] or [*self.predictors[:1]]
        for each in (x for x in self.predictors if self.reml and (x in located or x.smooths)):
            taken = [column for columns in each.smooths.values() for column in columns]
            columns = np.setdiff1d(np.arange(each.n_columns), taken)
            for j, (name, channel) in enumerate(each.channels.items() if columns.size else ()):
                yield _Coefficients(name, channel, each, columns, columns + j * each.n_columns)

    @property
    def channels(self) -> list[str]:
        """The covariates that hold what the effects add to a predictor."""
        integrated = {each.channel for each in (*self._smooths, *self._flat)}
        return sorted(integrated | {each.channel for each in self._grouped})

    @property
    def labels(self) -> dict[str, list[str]]:
        """Those of the entries of each of the variances' parameters. A scalar has none."""
        found = {}
        for name, _, grouping in self._grouped:
            found[f"{name}.sd"] = list(grouping.terms)
            terms = [grouping.terms[index] for index in grouping.correlated]
            if pairs := [f"{a}, {b}" for i, a in enumerate(terms) for b in terms[:i]]:
                found[f"{name}.correlation"] = pairs
        return found | {f"{each.name}.sd": [] for each in self._smooths}

    def with_parameters(
        self, init: Mapping[str, Any], fixed: Mapping[str, Any]
    ) -> tuple[Self, ParameterSpace]:
        """The same with some variances held, and the space of the others."""
        start, ranges, labels = {}, {}, self.labels
        for name in (name for name in [*init, *fixed] if name not in labels):
            raise ValueError(
                f"There is no parameter {name!r}. {choices(name, labels, 'variances')}"
            )
        for name, names in labels.items():
            allowed, shape = _range_of(name, len(names)), (len(names),) if names else ()
            value, given = start_of({**init, **fixed}.get(name, 1.0 * name.endswith(".sd")), name)
            if value.shape not in ((), (1,) * len(shape), shape):
                raise ValueError(f"{name} must have shape {shape}, but it has shape {value.shape}.")
            start[name] = np.broadcast_to(value, shape).copy()
            if not np.asarray(allowed.contains(start[name])).all():
                raise ValueError(f"{name} must be {allowed.description}, but it is {value}.")
            ranges[name] = intersection(allowed, given, name)
        held = {name: start.pop(name) for name in fixed}
        return replace(self, held=held), ParameterSpace(start, {k: ranges[k] for k in start})

    def variances(self, term: DataTerm) -> list[str]:
        return [name for name in self.labels if name not in self.held]

    def intercepts(self, term: DataTerm) -> Iterator[tuple[str, str, Array]]:
        for name, _, grouping in self._grouped:
            if f"{name}.sd" not in self.held and any(x.has_intercept for x in grouping.designs):
                yield grouping.title, f"{name}.sd", grouping.codes_in(term.observations.covariates)

    @property
    def is_random(self) -> bool:
        return bool(self._grouped)

    def smoothing(self, term: DataTerm) -> list[str]:
        return [name for name in self.variances(term) if not self.labels[name]]

    @property
    def description(self) -> list[str]:
        how = f"quadrature on {self.nodes} nodes" if self.nodes > 1 else "Laplace's approximation"
        sizes = {x.grouping.title: counted(x.grouping.count, "level") for x in self._grouped}
        lines = [f"{'REML' if self.reml else 'Marginal likelihood'} by {how}."]
        lines += [f"Groups: {', '.join(f'{k} ({x})' for k, x in sizes.items())}."] * bool(sizes)
        return lines + [
            f"{k} has {x:.2f} effective degrees of freedom." for k, x in self.edf.items()
        ]

    def penalised(self, term: DataTerm) -> Array:
        return _joined([each.positions(term.space) for each in self._smooths])

    def restricted(self, term: DataTerm) -> Array:
        return _joined([each.positions(term.space) for each in self._flat])

    def _extended(self, space: ParameterSpace) -> ParameterSpace:
        """With the held parameters after the free ones."""
        ranges = {name: _range_of(name, x.size) for name, x in self.held.items()}
        return ParameterSpace({**space.start, **self.held}, {**space.constraints, **ranges})

    def _blocks(self, term: DataTerm) -> list[Block]:
        """The groupings, from the largest down, then the smooths, then REML's coefficients."""
        slots, covariates = self._extended(term.space).slots, term.observations.covariates
        channel, whole = self.channels.index, Cells(np.zeros(len(term.observations), np.intp), 1)

        def places(name: str) -> Array:
            span = slots[name].span if name in slots else slice(0, 0)
            return np.arange(span.start, span.stop)

        blocks = []
        for name, own, grouping in sorted(self._grouped, key=lambda x: -x.grouping.count):
            codes, design = grouping.rows_in(covariates)
            correlated = np.array(grouping.correlated, np.intp)
            covariance = Covariance(places(f"{name}.sd"), places(f"{name}.correlation"), correlated)
            levels = Cells(codes, grouping.count)
            blocks.append(Block(name, channel(own), levels, design, covariance))
        for name, own, predictor, columns, _ in self._smooths:
            shared = Covariance(places(f"{name}.sd").repeat(len(columns)), _joined([]), _joined([]))
            blocks.append(
                Block(name, channel(own), whole, predictor.columns(covariates)[columns], shared)
            )
        for name, own, predictor, columns, _ in self._flat:
            design = predictor.columns(covariates)[columns]
            blocks.append(
                Block(name, channel(own), whole, design, _whitening(predictor, columns, design))
            )
        return blocks

    def laplace(self, term: DataTerm, outer: Array) -> LinearLaplace:
        blocks, point = self._blocks(term), self._extended(term.space).origin.copy()
        if (start := self.modes) is None:
            centre = term.space.origin if self.centre is None else self.centre
            start = np.zeros(sum(len(each.design) * each.levels.count for each in blocks))
            if (flat := centre[self.restricted(term)]).size:
                roots = [x.covariance for x in blocks if not isinstance(x.covariance, Covariance)]
                start[-flat.size :] = linalg.solve_triangular(linalg.block_diag(*roots), flat)
        point[self.penalised(term)] = point[self.restricted(term)] = 0
        rows = Rows(term.model, term.observations, self.channels)
        if self.nodes > 1:
            return Quadrature(rows, blocks, point, outer, start, self.nodes)
        return LinearLaplace(rows, blocks, point, outer, start)

    def started(self, term: DataTerm, z: Array) -> Array:
        """By moments: how far the levels' scores scatter beyond what their information explains."""
        rows, z = Rows(term.model, term.observations, self.channels), z.copy()
        rows.place(z)
        _, first, second = rows.expansion(np.zeros((len(self.channels), len(term.observations))))
        for block in self._blocks(term):
            slot = term.space.slots.get(name := f"{block.name}.sd")
            if slot is None or (term.space.start[name] != 1).any():
                continue
            scores = block.levels.sums(block.design * first[block.channel])
            sizes = block.levels.sums(block.design**2 * abs(second[block.channel, block.channel]))
            scores, sizes = (x.reshape(z[slot.span].size, -1) for x in (scores, sizes))
            excess = (scores**2 - sizes).sum(axis=1) / (sizes**2).sum(axis=1)
            guess = np.sqrt(np.maximum(excess, 1 / sizes.mean(axis=1)))
            z[slot.span] = np.where(np.isfinite(guess), guess, 1)
        return z

    def settled(
        self, term: DataTerm, marginal: Marginal, z: Array, factor: Array
    ) -> tuple[DataTerm, Array, Array]:
        laplace, inner, z = marginal.laplace, marginal.inner, z.copy()
        assert isinstance(laplace, LinearLaplace)
        if (mode := laplace.mode(z[marginal.outer])) is None:
            return term, z, factor
        found = {x.name: laplace.moments(index, mode) for index, x in enumerate(laplace.blocks)}
        tables = {
            name: RandomEffects(x.levels, x.terms, found[name].modes.T, found[name].errors.T)
            for name, _, x in self._grouped
        }
        edf = {x.name: float(1 + np.sum(1 - found[x.name].unit_variances)) for x in self._smooths}
        effects = replace(self, modes=mode.effects, tables=tables, edf=edf)
        if inner.size:
            z[inner] = self._coefficients(laplace, mode)
            places = np.arange(len(mode.effects) - inner.size, len(mode.effects))
            unit = mode.factor.inverse_at(places.repeat(inner.size), np.tile(places, inner.size))
            root = linalg.block_diag(*laplace.roots[len(self._grouped) :])
            root += _LEAST_DEVIATION * np.diag(root.diagonal() == 0)
            unit = np.linalg.cholesky(unit.reshape(inner.size, -1))
            response = self._response(term, marginal, z, np.linalg.norm(factor, axis=1))
            deviations = linalg.solve_triangular(root, np.eye(len(z))[inner] - response)
            precision = linalg.solve_triangular(unit, deviations, lower=True)
            effects = replace(effects, centre=z, precision_root=precision)
            factor = np.hstack([factor, np.zeros((len(z), inner.size))])
            factor[inner] = response @ factor
            factor[inner, -inner.size :] = root @ unit
        modes = {name: each.modes for name, each in tables.items()}
        return replace(self._given(term, modes), effects=effects), z, factor

    def _coefficients(self, laplace: LinearLaplace, mode: Mode) -> Array:
        pairs = list(zip(laplace.roots, laplace.places, strict=True))[len(self._grouped) :]
        return np.concatenate([root @ mode.effects[places[:, 0]] for root, places in pairs])

    def _response(self, term: DataTerm, marginal: Marginal, z: Array, errors: Array) -> Array:
        """How the integrated coefficients move with the others, but for the variances."""
        laplace, response = marginal.laplace, np.zeros((marginal.inner.size, len(z)))
        assert isinstance(laplace, LinearLaplace)
        assert isinstance(term.model, RegressionModel)
        is_known = term.space.mask(self.variances(term))
        if self.reml and laplace.is_quadratic(z[marginal.outer]) and term.model.baseline.is_direct:
            return response  # That gives the errors of generalised least squares.
        for index in (x for x in marginal.outer if errors[x] > 0 and not is_known[x]):
            moved = z + _STEP * errors * (np.arange(len(z)) == index)
            if mode := laplace.mode(moved[marginal.outer]):
                change = self._coefficients(laplace, mode) - z[marginal.inner]
                response[:, index] = change / (moved - z)[index]
        return response

    def drawn(self, term: DataTerm, z: Array, rng: np.random.Generator) -> DataTerm:
        z, effects = np.append(z, self._extended(term.space).origin[len(z) :]), {}
        for block in self._blocks(term)[: len(self._grouped)]:
            draws = rng.normal(size=(block.levels.count, len(block.design)))
            effects[block.name] = draws @ block.root(z).T
        return replace(self._given(term, effects), effects=replace(self, modes=None))

    def _given(self, term: DataTerm, effects: Mapping[str, Array]) -> DataTerm:
        rows = term.observations
        covariates = {**rows.covariates, **self._shifts(rows.covariates, effects)}
        return replace(term, observations=replace(rows, covariates=covariates))

    def _shifts(
        self, covariates: Mapping[str, Any], effects: Mapping[str, Array]
    ) -> dict[str, Any]:
        shifts: dict[str, Any] = {}
        for name, channel, grouping in self._grouped:
            codes, design = grouping.rows_in(covariates)
            own = np.where(codes < 0, 0, np.vecdot(design.T, effects[name][codes]))
            shifts[channel] = shifts.get(channel, 0) + own
        return shifts

    def for_new_rows(self, covariates: Mapping[str, Any]) -> dict[str, Any]:
        modes = {name: each.modes for name, each in self.tables.items()}
        return dict.fromkeys(self.channels, 0.0) | self._shifts(covariates, modes)

    def criterion(self, term: DataTerm) -> list[tuple[str, float]]:
        covariates, found = term.observations.covariates, []
        for name, _, predictor, columns, _ in self._flat:
            lengths = np.sqrt(predictor.columns(covariates) ** 2 @ term.frequencies())
            labels = predictor.design.names[predictor.first :]
            found += [(f"{name}[{labels[x]}]", float(np.float32(lengths[x]))) for x in columns]
        return sorted(found)


def _crossed(first: Array, second: Array) -> int:
    """How many levels of the second grouping share some level of the first with another."""
    example = np.empty(first.max() + 1, np.intp)
    example[first] = second
    is_shared = np.bincount(first, second != example[first]) > 0
    return int(np.count_nonzero(np.bincount(second, is_shared[first])))


def _range_of(name: str, size: int) -> Constraint:
    return nonnegative if name.endswith(".sd") else correlation_range(size)


def _joined(parts: list[Array]) -> Array:
    return np.concatenate([np.zeros(0, np.intp), *parts])


def _whitening(predictor: Predictor, columns: Array, design: Array) -> Array:
    """The upper triangle that makes some columns orthonormal."""
    triangle = np.zeros((len(design),) * 2)
    triangle[: design.shape[1]] = np.linalg.qr(design.T, mode="r")
    if (lost := ~(abs(triangle.diagonal()) > _COLLINEAR * np.linalg.norm(design, axis=1))).any():
        label = predictor.design.names[predictor.first + columns[lost.argmax()]]
        raise predictor.design.formula.error(
            f"{label} is a combination of the columns before it, so REML has no integral over "
            "their coefficients. Remove a term, or merge levels."
        )
    return np.asarray(linalg.solve_triangular(triangle, np.eye(len(design))))
