"""A regression as the fitter sees it: a model without covariates, and predictors that feed it."""

import itertools
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from probgraph import ops
from probgraph.distributions import Distribution
from probgraph.fitting.labels import AxisNames
from probgraph.fitting.model import Model
from probgraph.fitting.reading import Input
from probgraph.fitting.regression.design import (
    PARTS,
    Design,
    as_frame,
    covariate_name,
    new_variables,
)
from probgraph.fitting.regression.formula import smooth_title
from probgraph.fitting.regression.grouping import Grouping
from probgraph.fitting.regression.links import Link
from probgraph.graph import Array, Value, as_value
from probgraph.pickling import Stored


@dataclass(frozen=True, eq=False)
class Predictor(Stored):
    """link(parameter) = design @ coefficients + offset.

    A parameter that is a vector has `width` predictors, whose coefficients follow each other.
    """

    name: str
    parameter: str  # What the law calls it.
    design: Design
    link: Link
    first: int  # The first column that is used: 1 if other parameters stand for the intercept.
    width: int | None
    mean_offset: float
    groupings: tuple[Grouping, ...] = ()

    @property
    def n_columns(self) -> int:
        return len(self.design.names) - self.first

    @property
    def channels(self) -> dict[str, str]:
        """For it, or for each of a vector's, the covariate that would hold its random effects."""
        names = [f"{self.name}[{j}]" for j in range(self.width or 0)] or [self.name]
        return {name: covariate_name(name, "effects") for name in names}

    @property
    def smooths(self) -> dict[str, Array]:
        """The penalised columns of each."""
        return {title: np.array(x) - self.first for title, x in self.design.smooths.items()}

    def columns(self, covariates: Mapping[str, Array]) -> Array:
        """Those that it uses, along the first axis."""
        parts = {name: covariates.get(covariate_name(self.name, name)) for name in PARTS}
        return self.design.columns({k: x for k, x in parts.items() if x is not None})[self.first :]

    @property
    def labels(self) -> list[str]:
        names = list(self.design.names[self.first :])
        return [f"{x}, {j}" for j in range(self.width) for x in names] if self.width else names

    @property
    def runs(self) -> list[int]:
        """How many coefficients each term has. Each of a smooth's counts alone."""
        runs = []
        for each in self.design.terms[self.first :]:
            runs += [1] * len(each.span) if smooth_title(each.label) else [len(each.span)]
        return runs * (self.width or 1)

    @property
    def equation(self) -> str:
        is_plain = self.link.name == "identity" or self.name != self.parameter
        left = self.name if is_plain else f"{self.link.name}({self.name})"
        return f"{left} ~ {' '.join(self.design.formula.text.split())}"

    def value(self, coefficients: Value, covariates: Mapping[str, Value]) -> Value:
        """The parameter in each row."""
        effects = [covariates.get(name) for name in self.channels.values()]
        if not self.width:
            return self.link.parameter(self._linear(coefficients, covariates, effects[0]))
        rows = as_value(ops.reshape(coefficients, [self.width, -1]))
        each = [self._linear(rows[j], covariates, effects[j]) for j in range(self.width)]
        return self.link.parameter(ops.stack(each, axis=-1))

    def _linear(self, coefficients: Value, covariates: Mapping[str, Any], effects: Any) -> Value:
        def part(name: str) -> Any:
            return covariates.get(covariate_name(self.name, name))

        def chosen(positions: Array) -> Any:
            is_all = len(positions) == self.n_columns
            return coefficients if is_all else ops.gather(coefficients, positions - self.first)

        terms = [x for x in (part("offset"), effects) if x is not None]
        if (dense := self.design.positions(indexed=False)[self.first :]).size:
            matrix = part("dense")[:, self.first :] if self.first else part("dense")
            terms.append(ops.matmul(matrix, chosen(dense)))
        slots, first = itertools.count(), 0
        for term in (each for each in self.design.terms if each.slots):
            table = chosen(np.arange(term.span.start, term.span.stop))
            for slot in itertools.islice(slots, term.slots):
                index = ops.cast(part("positions")[:, slot] - first, np.intp)
                terms.append(part("entries")[:, slot] * ops.gather(table, index))
            first += len(term.span)
        total: Value = sum(terms[1:], terms[0]) if terms else 0.0
        return total

    def start(self, value: Value) -> Array:
        """The coefficients that give every row about this value."""
        level = self.link.predictor(value) - self.mean_offset
        return np.outer(level, self.design.unit[self.first :]).ravel()


def starts(predictors: tuple[Predictor, ...], values: Mapping[str, Any]) -> dict[str, Array]:
    """The regression's parameters, from those of the model without formulas."""
    by_parameter, found = {each.parameter: each for each in predictors}, {}
    for name, value in values.items():
        if (predictor := by_parameter.get(name)) is None:
            found[name] = value
        elif predictor.labels:
            found[predictor.name] = predictor.start(value)
    return found


def baseline_values(baseline: Model, predictors: tuple[Predictor, ...]) -> dict[str, Any]:
    """Its start, after the value of any parameter that has a formula but that it does not vary."""
    law = baseline.source
    held = [each.parameter for each in predictors if each.parameter not in baseline.space.start]
    return {name: law.parameters[name] for name in held} | dict(baseline.space.start)


@dataclass(frozen=True, eq=False)
class RegressionModel(Model):
    """Its `source` is the `Regression`, and its covariates include the parts of each design."""

    baseline: Model = field(kw_only=True)  # The same law, with one number for each predictor.
    predictors: tuple[Predictor, ...] = field(kw_only=True)
    # For a value in `fixed` that was a column of the frame, the name of that column.
    aliases: Mapping[str, str] = field(kw_only=True)
    # The parameters of the random effects' law, with the labels of their entries.
    variances: AxisNames = field(kw_only=True, default_factory=dict)

    @property
    def title(self) -> str:
        name = self.baseline.title if self.source._is_function else self.source._name
        return f"{name.removesuffix(' model')} regression"

    def _call(self, params: Mapping[str, Value], covariates: Mapping[str, Value]) -> Distribution:
        values = {name: x for name, x in params.items() if name not in self.variances}
        for each in self.predictors:
            values[each.parameter] = each.value(values.pop(each.name, np.zeros(0)), covariates)
        return self.baseline._call(values, {k: covariates[k] for k in self.baseline.covariates})

    def axis_names(self) -> AxisNames:
        others = super().axis_names() if self.baseline.covariates else {}
        own = {**{each.name: each.labels for each in self.predictors}, **self.variances}
        return {**others, **{name: labels for name, labels in own.items() if labels}}

    def from_baseline(self, params: Mapping[str, Array]) -> Array:
        """The coordinates at which it is nearest to the baseline with these parameters."""
        values = baseline_values(self.baseline, self.predictors) | dict(params)
        return self.space.coordinates({**self.space.start, **starts(self.predictors, values)})

    @property
    def variables(self) -> dict[str, Input]:
        """The columns that the formulas read, in the rows of the fit."""
        return {k: x for each in self.predictors for k, x in each.design.variables.items()}

    @property
    def frame(self) -> Any:
        """The same as a pandas frame."""
        variables = self.variables
        return as_frame(variables, max((len(x.values) for x in variables.values()), default=0))

    def new_covariates(self, columns: Mapping[str, Any]) -> dict[str, Any]:
        """The covariates of new rows, each as one row if every variable is a single value."""
        variables, sizes = new_variables(self.variables, columns)
        if not variables:  # Any column then says how many rows there are.
            sizes = {name: len(x) for name, x in [*columns.items()][:1] if np.ndim(x)}
        named = {k: k if k in columns else self.aliases.get(k, k) for k in self.baseline.covariates}
        found = {name: columns[column] for name, column in named.items() if column in columns}
        for each in self.predictors:
            design = each.design
            parts = design.laid_out(design.coding(variables, max(sizes.values(), default=1)))
            found |= {covariate_name(each.name, k): x if sizes else x[0] for k, x in parts.items()}
            for grouping in each.groupings:
                found |= grouping.new_covariates(columns)
            if design.mixes_rows:
                warnings.warn(
                    f"The formula for {each.name} mixes rows, so its means and ranks are now those "
                    "of the new rows. Use center(x) or scale(x), which remember the fit's.",
                    stacklevel=5,
                )
        return found
