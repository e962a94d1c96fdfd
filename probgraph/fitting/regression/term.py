"""From a regression and a frame to a term: the fit without formulas, then with its predictors."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from probgraph.fitting.columns import computed
from probgraph.fitting.effects.formulas import FormulaEffects, Integration
from probgraph.fitting.limits import require_dense_block
from probgraph.fitting.model import Model, redundant
from probgraph.fitting.model_calls import check_shapes, fastest_accepted
from probgraph.fitting.observations import Gathered
from probgraph.fitting.reading import Input, read
from probgraph.fitting.regression.design import Design, covariate_name
from probgraph.fitting.regression.formula import Formula
from probgraph.fitting.regression.grouping import Grouping
from probgraph.fitting.regression.links import Link
from probgraph.fitting.regression.model import Predictor, RegressionModel, baseline_values, starts
from probgraph.fitting.regression.specification import Regression
from probgraph.fitting.space import ParameterSpace, entrywise, start_of
from probgraph.fitting.terms import DataTerm
from probgraph.parameters import Constraint, real, simplex

# A formula's fixed terms, and its random ones.
Coded: TypeAlias = tuple[Design, tuple[Grouping, ...]]

# Where a function's argument starts without `init`: it suits a location, a scale and a probability.
_ANY_VALUE = 0.5


def with_designs(
    given: Gathered, formulas: Mapping[str, Formula], arguments: Collection[str]
) -> tuple[Gathered, dict[str, Coded]]:
    """The rows with each design's parts for covariates, beside the family's own `arguments`."""
    covariates, designs = {name: given.covariates[name] for name in arguments}, {}
    count = len(given.rows)
    for name, formula in formulas.items():
        design, parts = Design.of(formula, given.covariates, count)
        parts = {covariate_name(name, part): x for part, x in parts.items()}
        groupings: list[Grouping] = []
        for columns in dict.fromkeys(bar.columns for bar in formula.bars):
            bars = [bar for bar in formula.bars if bar.columns == columns]
            grouping, own = Grouping.of(formula, bars, given.covariates, count)
            parts, groupings = parts | own, [*groupings, grouping]
        designs[name] = design, tuple(groupings)
        covariates |= {part: Input(x) for part, x in parts.items()}
    rows = replace(given.rows, covariates={name: x.values for name, x in covariates.items()})
    return replace(given, rows=rows, covariates=covariates), designs


def without_designs(given: Gathered) -> Gathered:
    others = {name: x for name, x in given.rows.covariates.items() if name.isidentifier()}
    return replace(given, rows=replace(given.rows, covariates=others))


class Variances(NamedTuple):
    """The entries of `init` and `fixed` that are about random effects, and how to integrate."""

    init: dict[str, Any]
    fixed: dict[str, Any]
    how: Integration


def aliases_in(frame: Mapping[str, Any], fixed: Mapping[str, Any]) -> dict[str, str]:
    """For each value in `fixed` that is a column of the frame, the name of that column."""
    found = {}
    for name, value in fixed.items():
        if (given := read(value, name)).name in frame and given.name:
            column = read(frame[given.name], given.name, {}).values
            values, column = computed([given.values, column])
            if np.array_equal(values, column, equal_nan=True):
                found[name] = given.name
    return found


def baseline_init(
    regression: Regression, init: Mapping[str, Any], fixed: Mapping[str, Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """`init` for the model without formulas, and those of its entries that are coefficients."""
    rough, coefficients = dict(init), {}
    declared = {} if regression._is_function else regression._declared
    for name, formula in regression._formulas.items():
        usual = regression._usual(name)
        if name in fixed or usual in fixed:
            raise formula.error(
                f"{name} has a formula, but it is also in `fixed`. Keep one. To hold the "
                "coefficient of x at 2, write offset(2 * x)."
            )
        allowed = declared[usual].constraint if declared else real
        if name in rough and start_of(rough[name], name)[0].ndim > allowed.event_ndims:
            coefficients[name] = rough.pop(name)
        elif name in rough and name != usual:
            rough[usual] = allowed.constrain(start_of(rough.pop(name), name)[0])
        if not declared:
            rough.setdefault(name, _ANY_VALUE)
    return rough, coefficients


def with_predictors(
    baseline: DataTerm,
    regression: Regression,
    given: Gathered,
    designs: Mapping[str, Coded],
    aliases: Mapping[str, str],
    coefficients: Mapping[str, Any],
    variances: Variances,
) -> DataTerm:
    """The term without formulas, with a predictor in the place of each parameter that has one."""
    base, rows = baseline.model, baseline.observations
    rows = replace(rows, covariates={**given.rows.covariates, **rows.covariates})
    predictors = _predictors(regression, designs, base, rows.covariates)
    for each in (each for each in predictors if each.width):
        cure = "Merge classes, or fit a family for numbers."
        require_dense_block(f"The vector {each.name}", each.width or 0, len(rows), cure)
    space = _space(base, predictors, coefficients)
    if effects := FormulaEffects.of(predictors, variances.how):
        effects.require_feasible(base, rows)
        effects, more = effects.with_parameters(variances.init, variances.fixed)
        space = ParameterSpace(
            {**space.start, **more.start}, {**space.constraints, **more.constraints}
        )
        zeros = dict.fromkeys(effects.channels, np.zeros(len(rows)))
        rows = replace(rows, covariates={**rows.covariates, **zeros})
    inputs = {name: given.covariates.get(name) or Input(x) for name, x in rows.covariates.items()}
    inputs |= {k: replace(inputs[k], levels=x.levels or {}) for k, x in base.covariates.items()}
    own: dict[str, Any] = {"baseline": base, "predictors": predictors, "aliases": aliases}
    own["variances"] = effects.labels if effects else {}
    build = partial(RegressionModel, regression, space, base.fixed, **own)
    model, rows = fastest_accepted(build, inputs, rows, baseline.summary.kinds)
    check_shapes(model.trace.law, rows)
    if effects and model.mixes_rows:
        raise ValueError(
            f"The model {base.name} mixes rows, so a formula cannot give it random effects. "
            "Compute lags and means beforehand, or name the effects in `random`."
        )
    # A function's baseline is not identified if it has both cutpoints and a location.
    is_identified = not any(x.first and x.parameter in base.space.slots for x in predictors)
    start = baseline if is_identified and not coefficients else None
    return replace(baseline, model=model, observations=rows, baseline=start, effects=effects)


def _predictors(
    regression: Regression, designs: Mapping[str, Coded], baseline: Model, covariates: Any
) -> tuple[Predictor, ...]:
    """With the links and the shapes that follow from the model without formulas."""
    law, space, moving = baseline.trace.law, baseline.space, baseline.traits.moving_leaves
    held = [leaf.name for leaf in baseline.trace.leaves if leaf.name and leaf.name not in moving]
    absorbed = {baseline.leaf_names.get(name, name) for name in redundant(law, held)}
    found = []
    for name, (design, groupings) in designs.items():
        usual = regression._usual(name)
        if usual in space.slots:
            allowed, shape = space.constraints[usual], space.slots[usual].shape
        else:
            allowed, shape = law._declared()[usual].constraint, ()
        if len(shape) > 1 or not (entrywise(allowed) or allowed is simplex):
            raise design.formula.error(
                f"{name} must be {allowed.description}, which no link can keep. Build it in a "
                "function, and give the formulas to that function's arguments."
            )
        if name in regression._links and allowed is simplex:
            raise design.formula.error(f"{name} is a vector of shares, whose link is fixed.")
        link = regression._links.get(name) or Link.usual(allowed)
        first = int(design.has_intercept and usual in absorbed)
        offset = float(np.mean(covariates.get(covariate_name(name, "offset"), 0.0)))
        width = next(iter(shape), None)
        found.append(Predictor(name, usual, design, link, first, width, offset, groupings))
    return tuple(found)


def _space(
    baseline: Model, predictors: tuple[Predictor, ...], coefficients: Mapping[str, Any]
) -> ParameterSpace:
    """The coefficients in the order of the formulas, and then the other parameters."""
    start = starts(predictors, baseline_values(baseline, predictors))
    ranges: dict[str, Constraint] = {each.name: real for each in predictors if each.labels}
    for each in (each for each in predictors if each.name in coefficients):
        start[each.name], ranges[each.name] = start_of(coefficients[each.name], each.name)
        if start[each.name].shape != (len(each.labels),):
            raise ValueError(
                f"init[{each.name!r}] has shape {start[each.name].shape}. Give one rough value of "
                f"{each.name} itself, or its {len(each.labels)} coefficients."
            )
    others = {name: baseline.space.constraints[name] for name in start if name not in ranges}
    return ParameterSpace({name: start[name] for name in [*ranges, *others]}, ranges | others)
