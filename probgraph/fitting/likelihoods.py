"""A model and its data as the user gives them, and the one place where the model's form matters."""

import copy
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from probgraph.distributions import Distribution
from probgraph.distributions.compound.family import Family
from probgraph.distributions.scipy_families import adopted
from probgraph.fitting.arguments import as_mapping, check_call, name_of, refuse
from probgraph.fitting.columns import computed, is_dask
from probgraph.fitting.effects.formulas import Integration
from probgraph.fitting.lookups import NEGATIVE
from probgraph.fitting.missing import (
    Missing,
    check_missing,
    complete_rows,
    gaps,
    in_memory,
    numbered_among,
    only,
    unmasked,
)
from probgraph.fitting.model import Model, ModelLike, argument_names, implied_ranges, is_family
from probgraph.fitting.model_calls import check_shapes, fastest_accepted
from probgraph.fitting.observations import Censored, Observations, gather
from probgraph.fitting.reading import (
    Input,
    RowIndex,
    as_column,
    coded,
    frame_columns,
    mispaired,
    read,
)
from probgraph.fitting.regression.specification import Regression
from probgraph.fitting.regression.term import (
    Coded,
    Variances,
    aliases_in,
    baseline_init,
    with_designs,
    with_predictors,
    without_designs,
)
from probgraph.fitting.reports import counted
from probgraph.fitting.space import ParameterSpace
from probgraph.fitting.starting_law import starting_law
from probgraph.fitting.terms import DataTerm
from probgraph.fitting.validation import EVENTS_AS_ENDS, first_error, raise_first, summarise
from probgraph.graph import Array
from probgraph.pickling import Stored

_Values: TypeAlias = Mapping[str, Any]
# A dict of columns by name, or a data frame.
Covariates: TypeAlias = Any
_Indexes: TypeAlias = dict[str, RowIndex | None]

# Data of up to this size are copied, so that a result is safe from later changes to them.
_COPIED_BYTES = 2**22


class Likelihood(Stored):
    """The log-likelihood of a model for some data, as a term for `maximize`.

    The arguments are those of `fit`. The term takes the parameters that its model names. A value
    in `fixed` holds for this term alone.

    Examples:
        Two instruments measure one `loc`:

        >>> fine = pg.Likelihood(dist.Normal, [10.0], fixed={"scale": 1.0})
        >>> coarse = pg.Likelihood(dist.Normal, [15.0], fixed={"scale": 2.0})
        >>> print(f"{pg.maximize([fine, coarse]).params['loc']:.1f}")
        11.0
    """

    _model: Any
    _fixed: dict[str, Any]
    _how = Integration()

    def __init__(
        self,
        model: ModelLike | Regression,
        data: ArrayLike | Censored,
        *,
        covariates: Covariates = None,
        fixed: Mapping[str, ArrayLike] | None = None,
        weights: ArrayLike | None = None,
        truncation: tuple[ArrayLike | None, ArrayLike | None] | None = None,
        missing: Missing = "raise",
    ) -> None:
        self._read(model, data, covariates, weights, truncation, missing)
        self._fixed = dict(as_mapping(fixed, "fixed"))
        refuse(mispaired(self._split(self._fixed)[2]))

    @classmethod
    def _lenient(cls, *arguments: Any) -> Self:
        """One that leaves its doubts to its term, for the callers that only warn of them."""
        likelihood = object.__new__(cls)
        likelihood._read(*arguments)
        return likelihood

    def _read(
        self, model: Any, data: Any, covariates: Any, weights: Any, window: Any, missing: Missing
    ) -> None:
        model = adopted(model)
        if not (isinstance(model, Distribution | Regression) or callable(model)):
            raise TypeError(
                f"model must be a family such as dist.Normal, a distribution, a function that "
                f"returns one, or a pg.Regression, but it is {type(model).__name__}. The call is "
                "fit(model, data), or Likelihood(model, data). To rank several, use pg.compare."
            )
        check_missing(missing)
        self._model, self._fixed, self._missing = model, {}, missing
        # What `_complete` has still to choose from, and what it has made of that.
        self._frame: dict[str, Any] | None = None
        self._kept: Array | None = None
        self._designs: dict[str, Coded] = {}
        self._aliases: dict[str, str] = {}
        if isinstance(model, Regression) or not isinstance(covariates, Mapping | None):
            self._frame, covariates = frame_columns(covariates, "covariates"), None
        if isinstance(model, Regression) and not self._frame:
            for formula in model._formulas.values():  # Before a frame given as data is refused.
                formula.all_columns(())
        if (covariates or self._frame) and self._is_law:
            raise ValueError(
                "covariates need a model that says how to use them. Pass a pg.Regression, or a "
                "function that takes them by name and returns a distribution."
            )
        fill: Any = unmasked if missing == "drop" else lambda value: value
        covariates = {name: fill(x) for name, x in (covariates or {}).items()}
        self._given = gather(fill(data), fill(weights), window, covariates)

    def _complete(self, init: Any, fixed: Any, lacks_label: Array | None = None) -> Self:
        """The same, with a frame's columns chosen and coded, and without rows that are dropped."""
        if self._frame is None and self._missing == "raise":
            return self
        new, model, frame = copy.copy(self), self._model, self._frame or {}
        fixed = {**as_mapping(fixed, "fixed"), **self._fixed}
        formulas = model._formulas if isinstance(model, Regression) else {}
        variables = [name for each in formulas.values() for name in each.all_columns(frame)]
        stated = {*as_mapping(init, "init"), *fixed, *formulas}
        arguments = [x for x in (_by_row(model) if frame else ()) if x in frame and x not in stated]
        columns = {name: unmasked(frame[name]) for name in [*variables, *arguments]}
        new._given = in_memory(self._given.with_covariates(columns), "This fit")
        rows = new._split(fixed)[0]
        found = gaps(rows.with_values(computed(rows.columns)), new._given.covariates)
        if found := found | ({} if lacks_label is None else {"groups": lacks_label}):
            new._kept = complete_rows(found, self._missing)
            new._given = only(new._given, new._kept)
        new._frame, new._missing = None, "raise"
        if formulas:
            with numbered_among(new._kept):
                new._given, new._designs = with_designs(new._given, formulas, arguments)
            new._aliases = aliases_in(frame, fixed)
        return new

    @property
    def _rows(self) -> Observations:
        return self._given.rows

    def __repr__(self) -> str:
        return f"<Likelihood of {name_of(self._model)} for {counted(len(self._rows), 'row')}>"

    @property
    def _is_law(self) -> bool:
        return is_family(self._model) or isinstance(self._model, Distribution)

    @property
    def _needs_no_init(self) -> bool:
        return self._is_law or isinstance(self._model, Regression)

    def _split(self, fixed: Mapping[str, Any]) -> tuple[Observations, dict[str, Any], _Indexes]:
        """The rows, with the fixed values that have one for each; the others; and all indexes."""
        model, rows, ranks = self._model, self._rows, {}
        model = model._family if isinstance(model, Regression) else model
        count = len(rows if self._kept is None else self._kept)
        if isinstance(model, Distribution) and fixed:
            ranks = {leaf.name: leaf.ndims for leaf in model._leaves()}
        elif is_family(model) and fixed:
            ranks = {name: x.constraint.event_ndims for name, x in model._declarations().items()}
        per_row, indexes = {}, dict(self._given.indexes)
        for name, value in fixed.items():
            given = read(value, what := f"fixed[{name!r}]")
            column = given.values
            if column.ndim > ranks.get(name, 0) and len(column) == count:
                per_row[name] = column if self._kept is None else column[self._kept]
                indexes[what] = given.index
            elif name in ranks and column.ndim > ranks[name] and len(column) != 1:
                raise ValueError(
                    f"fixed[{name!r}] has {len(column)} rows but data has {count}. "
                    "Give one value, or one per row."
                )
        shared = fixed_values({name: x for name, x in fixed.items() if name not in per_row})
        rows = replace(rows, covariates={**rows.covariates, **per_row}) if per_row else rows
        return rows, shared, indexes

    def _term(self, init: _Values, fixed: _Values, seed: int, workers: int) -> DataTerm:
        own = self._complete(init, fixed)
        with numbered_among(own._kept):
            make = own._regression_term if isinstance(own._model, Regression) else own._plain_term
            return make(init, fixed, seed, workers)

    def _regression_term(self, init: _Values, fixed: _Values, seed: int, workers: int) -> DataTerm:
        regression, given, plain = self._model, self._given, copy.copy(self)
        plain._model, plain._given = regression._family, without_designs(given)
        fixed = {**fixed, **self._fixed}
        own = [
            {k: x for k, x in each.items() if regression._is_variance(k)} for each in (init, fixed)
        ]
        init, fixed, plain._fixed = (
            {k: x for k, x in each.items() if not regression._is_variance(k)}
            for each in (init, fixed, self._fixed)
        )
        rough, coefficients = baseline_init(regression, init, fixed)
        baseline = plain._plain_term(rough, fixed, seed, workers)
        return with_predictors(
            baseline,
            regression,
            given,
            self._designs,
            self._aliases,
            coefficients,
            Variances(own[0], own[1], self._how),
        )

    def _plain_term(self, init: _Values, fixed: _Values, seed: int, workers: int) -> DataTerm:
        source, fixed = self._model, {**fixed, **self._fixed}
        for what, names in (("init", init), ("fixed", fixed)):
            if both := [name for name in names if name in self._rows.covariates]:
                raise ValueError(f"{both[0]!r} is in both {what} and covariates. Keep one.")
        if is_family(source) and (self._rows.upper is None or not source._is_multivariate()):
            fixed = {**source._implied(self._rows.lower), **fixed}
        init = {name: value for name, value in init.items() if name not in self._fixed}
        rows, shared, indexes = self._split(fixed)
        if rows.nbytes <= _COPIED_BYTES and not rows.is_remote:
            rows = rows.with_columns(np.array)
        given = rows.lower
        if given.shape[1:] == (1,) and not (is_family(source) and source._is_multivariate()):
            rows = replace(rows, lower=given[:, 0])
        categories, classes = self._given.categories, None
        if categories and is_family(source) and (classes := categories.for_family(source)):
            rows = replace(rows, lower=categories.numbered(rows.lower, classes))
        summary = summarise(rows, workers)
        # A family of several parts has more starts to try than its guess.
        is_guessed = is_family(source) and not isinstance(source, Family) and not init
        if isinstance(source, Distribution) or is_family(source):
            # A category without rows is a class all the same.
            reach = replace(summary, most=len(classes) - 1) if classes else summary
            source, space = starting_law(source, init, shared, rows, reach, seed)
        else:
            check_call(source, "model", {**init, **shared, **rows.covariates})
            space = ParameterSpace.of(init)

        inputs = {k: self._given.covariates.get(k) or Input(x) for k, x in rows.covariates.items()}

        def traced(rows: Observations) -> tuple[Model, Observations]:
            build = partial(Model, source, space, shared, is_guessed=is_guessed)
            return fastest_accepted(build, inputs, rows, summary.kinds)

        model, rows = traced(rows)
        if model.trace.law.event_shape == (1,) == given.shape[1:] != rows.lower.shape[1:]:
            model, rows = traced(replace(rows, lower=rows.lower[:, None]))
        for name, position in _categories_as_levels(model, inputs):
            inputs[name] = _by_level(replace(inputs[name], values=rows.covariates[name]), position)
            rows = replace(rows, covariates={**rows.covariates, name: inputs[name].values})
            model, rows = traced(rows)
        check_shapes(model.trace.law, rows)
        if categories and not classes and (classes := categories.for_law(model.trace.law)):
            rows = replace(rows, lower=categories.numbered(rows.lower, classes))
            summary = summarise(rows)
            model, rows = traced(rows)
        doubts = (*mispaired(indexes), *_doubts(model, rows))
        index = next(filter(None, indexes.values()), None)
        term = DataTerm(model, rows, summary, seed, workers, doubts, index, self._kept)
        narrowed = space.narrowed([] if self._is_law else implied_ranges(model.trace, space))
        return term if narrowed is space else term.within(narrowed)


def _by_row(model: Any) -> list[str]:
    """The arguments that a model takes from a frame's columns of the same names."""
    if isinstance(model, Regression):
        return _by_row(model._family) if model._is_function else model._never_free
    return argument_names(model) or []


def _doubts(model: Model, rows: Observations) -> list[str]:
    """What a model and its rows may have been meant to say. An impossible index is refused."""
    faults = model.index_faults(rows)
    raise_first(each for each in faults if each.problem != NEGATIVE)
    doubts = [*dict.fromkeys(model.doubts), *([str(first_error(faults))] if faults else [])]
    has_events = rows.upper is not None and rows.upper.dtype == bool and rows.lower.dtype != bool
    return doubts + [EVENTS_AS_ENDS] * has_events


def _categories_as_levels(model: Model, inputs: Mapping[str, Input]) -> list[tuple[str, int]]:
    """The categorical columns of numbers that have an entry each, but not at their own values."""
    found = {
        (name, position)
        for name, position, size in (model.lookups.direct() if model.lookups else ())
        if len(categories := inputs[name].categories.get(position, ())) == size
        and not set(categories) <= set(range(-size, size))
    }
    return sorted(found)


def _by_level(given: Input, position: int) -> Input:
    """The same, with a categorical column's numbers replaced by their positions."""
    levels, values = given.categories[position], given.values
    convert = partial(_coded_column, levels, (slice(None), position) if given.names else ...)
    if is_dask(values):
        values = values.map_blocks(convert, meta=np.empty((0,) * values.ndim))
    else:
        values = convert(values)
    return replace(given, values=values, levels={**given.levels, position: levels})


def _coded_column(levels: tuple[Any, ...], where: Any, block: Array) -> Array:
    codes = block.astype(float)
    codes[where] = coded(block[where], levels, "A categorical covariate")
    return codes


def fixed_values(fixed: _Values) -> dict[str, Any]:
    """Each entry of `fixed`, as a Python number or an array of its own."""
    values = {name: np.array(as_column(x, f"fixed[{name!r}]"))[()] for name, x in fixed.items()}
    if wrong := [name for name, value in values.items() if np.isnan(value).any()]:
        raise ValueError(f"fixed[{wrong[0]!r}] is {values[wrong[0]]}. Hold it at a number.")
    return values | {name: x for name, x in fixed.items() if isinstance(x, int | float)}
