"""A model and its data as the user gives them, and the one place where the model's form matters."""

from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from probgraph.distributions import Distribution
from probgraph.distributions.compound.family import Family
from probgraph.distributions.scipy_families import adopted
from probgraph.distributions.starting_values import guess
from probgraph.fitting.arguments import as_mapping, check_call, name_of, refuse
from probgraph.fitting.columns import is_dask
from probgraph.fitting.covariates import Covariate, as_floats, least_exact
from probgraph.fitting.lookups import NEGATIVE
from probgraph.fitting.model import Model, ModelLike, implied_ranges, is_family
from probgraph.fitting.observations import GATHERED_BYTES, Censored, Observations, gather
from probgraph.fitting.reading import Input, RowIndex, as_column, coded, mispaired, read
from probgraph.fitting.reports import counted
from probgraph.fitting.space import ParameterSpace, entrywise, intersection, start_of
from probgraph.fitting.terms import SAMPLE_ROWS, DataTerm
from probgraph.fitting.validation import (
    EVENTS_AS_ENDS,
    DataSummary,
    first_error,
    raise_first,
    representatives,
    summarise,
    weighted_sample,
)
from probgraph.graph import Array, Shape, compatible
from probgraph.parameters import real
from probgraph.pickling import Stored

_Values: TypeAlias = Mapping[str, Any]
_Indexes: TypeAlias = dict[str, RowIndex | None]

# Data of up to this size are copied, so that a result is safe from later changes to them.
_COPIED_BYTES = 2**22


class Likelihood(Stored):
    """The log-likelihood of a model for some data, as a term for `maximize`.

    The arguments are those of `fit`. The term takes the parameters that its model names. A value
    in `fixed` holds for this term alone.
    """

    def __init__(
        self,
        model: ModelLike,
        data: ArrayLike | Censored,
        *,
        covariates: Mapping[str, ArrayLike] | None = None,
        fixed: Mapping[str, ArrayLike] | None = None,
        weights: ArrayLike | None = None,
        truncation: tuple[ArrayLike | None, ArrayLike | None] | None = None,
    ) -> None:
        self._read(model, data, covariates, fixed, weights, truncation)
        refuse(mispaired(self._split(self._fixed)[2]))

    @classmethod
    def _lenient(
        cls, model: Any, data: Any, covariates: Any, weights: Any, truncation: Any
    ) -> Self:
        """One that leaves its doubts to its term, for the callers that only warn of them."""
        likelihood = object.__new__(cls)
        likelihood._read(model, data, covariates, None, weights, truncation)
        return likelihood

    def _read(
        self, model: ModelLike, data: Any, covariates: Any, fixed: Any, weights: Any, window: Any
    ) -> None:
        model = adopted(model)
        if not (isinstance(model, Distribution) or callable(model)):
            raise TypeError(
                f"model must be a family such as dist.Normal, a distribution, or a function that "
                f"returns one, but it is {type(model).__name__}. The call is fit(model, data), or "
                "Likelihood(model, data)."
            )
        self._model, self._fixed = model, dict(as_mapping(fixed, "fixed"))
        covariates = as_mapping(covariates, "covariates")
        if covariates and self._is_law:
            raise ValueError(
                "covariates need a model that says how to use them. Pass a function that takes "
                "them by name and returns a distribution."
            )
        self._given = gather(data, weights, window, covariates)

    @property
    def _rows(self) -> Observations:
        return self._given.rows

    def __repr__(self) -> str:
        return f"<Likelihood of {name_of(self._model)} for {counted(len(self._rows), 'row')}>"

    @property
    def _is_law(self) -> bool:
        return is_family(self._model) or isinstance(self._model, Distribution)

    def _split(self, fixed: Mapping[str, Any]) -> tuple[Observations, dict[str, Any], _Indexes]:
        """The rows, with the fixed values that have one for each; the others; and all indexes."""
        model, rows, ranks = self._model, self._rows, {}
        if isinstance(model, Distribution) and fixed:
            ranks = {leaf.name: leaf.ndims for leaf in model._leaves()}
        elif is_family(model) and fixed:
            ranks = {name: x.constraint.event_ndims for name, x in model._declarations().items()}
        per_row, indexes = {}, dict(self._given.indexes)
        for name, value in fixed.items():
            given = read(value, what := f"fixed[{name!r}]")
            column = given.values
            if column.ndim > ranks.get(name, 0) and len(column) == len(rows):
                per_row[name], indexes[what] = column, given.index
            elif name in ranks and column.ndim > ranks[name] and len(column) != 1:
                raise ValueError(
                    f"fixed[{name!r}] has {len(column)} rows but data has {len(rows)}. "
                    "Give one value, or one per row."
                )
        shared = fixed_values({name: x for name, x in fixed.items() if name not in per_row})
        rows = replace(rows, covariates={**rows.covariates, **per_row}) if per_row else rows
        return rows, shared, indexes

    def _term(self, init: _Values, fixed: _Values, seed: int, workers: int) -> DataTerm:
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
        summary = summarise(rows)
        # A family of several parts has more starts to try than its guess.
        is_guessed = is_family(source) and not isinstance(source, Family) and not init
        if isinstance(source, Distribution) or is_family(source):
            # A category without rows is a class all the same.
            reach = replace(summary, most=len(classes) - 1) if classes else summary
            source, space = _law(source, init, shared, rows, reach, seed)
        else:
            check_call(source, "model", {**init, **shared, **rows.covariates})
            space = ParameterSpace.of(init)

        inputs = {k: self._given.covariates.get(k) or Input(x) for k, x in rows.covariates.items()}

        def traced(rows: Observations) -> tuple[Model, Observations]:
            def model(shown: Mapping[str, Covariate], outline: Observations, mixes: bool) -> Model:
                return Model(
                    source, space, shared, shown, outline, summary.kinds, mixes, is_guessed
                )

            return _fastest_accepted(model, inputs, rows)

        model, rows = traced(rows)
        if model.trace.law.event_shape == (1,) == given.shape[1:] != rows.lower.shape[1:]:
            model, rows = traced(replace(rows, lower=rows.lower[:, None]))
        for name, position in _categories_as_levels(model, inputs):
            inputs[name] = _by_level(replace(inputs[name], values=rows.covariates[name]), position)
            rows = replace(rows, covariates={**rows.covariates, name: inputs[name].values})
            model, rows = traced(rows)
        _check_shapes(model.trace.law, rows)
        if categories and not classes and (classes := categories.for_law(model.trace.law)):
            rows = replace(rows, lower=categories.numbered(rows.lower, classes))
            summary = summarise(rows)
            model, rows = traced(rows)
        doubts = (*mispaired(indexes), *_doubts(model, rows))
        index = next(filter(None, indexes.values()), None)
        term = DataTerm(model, rows, summary, seed, workers, doubts, index)
        narrowed = space.narrowed([] if self._is_law else implied_ranges(model.trace, space))
        return term if narrowed is space else term.within(narrowed)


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


def _law(
    source: Any, init: _Values, fixed: _Values, rows: Observations, summary: DataSummary, seed: int
) -> tuple[Distribution, ParameterSpace]:
    """A law that holds the start and the fixed values, and the space of its other parameters."""
    owner, held = name_of(source), {**fixed, **rows.covariates}
    declared = source._declared() if isinstance(source, Distribution) else source._declarations()
    for what, name in [*(("init", name) for name in init), *(("fixed", name) for name in held)]:
        if name not in declared:
            raise ValueError(
                f"{what} names {name!r}, but the parameters of {owner} are: "
                f"{', '.join(declared) or 'none'}."
            )
        if what == "init" and not declared[name].free:
            raise ValueError(f"{owner}'s {name} is never estimated. Pass it in `fixed`.")
    sample = rows.sample(SAMPLE_ROWS, seed)
    for name, value in {**fixed, **sample.covariates}.items():
        declared[name].constraint._require(np.asarray(value, float), owner, name)
    if is_family(source) and rows.lower.ndim > 1 and not source._is_multivariate():
        raise _wrong_data_shape(owner, (), rows)
    given = {name: start_of(value, name) for name, value in init.items()}
    starts = {name: value for name, (value, _) in given.items()}
    law = _guess(source, starts, fixed, sample, summary) if is_family(source) else source
    if law._symbolic:
        raise TypeError(
            f"fit needs a law with plain parameters, but {law!r} holds Tensors. "
            "Pass their values, which serve as the start."
        )
    if given or fixed:
        law = law.with_parameters(starts | dict(fixed))
    start, constraints, redundant = {}, {}, _redundant(law, held) - given.keys()
    for name, (value, constraint, free) in law._declared().items():
        if free and name not in held and name not in redundant:
            bounds = given[name][1] if name in given else real
            if bounds is not real and not entrywise(constraint):
                raise ValueError(
                    f"init[{name!r}] can't be bounded: it is {constraint.description}."
                )
            start[name] = np.asarray(value, np.float64)[()]
            constraints[name] = intersection(constraint, bounds, name)
    return law, ParameterSpace(start, constraints)


def _redundant(law: Distribution, fixed: Collection[str]) -> set[str]:
    return {
        prefix + name
        for prefix, part in law._parts()
        for name in part._redundant([x.removeprefix(prefix) for x in fixed if x.startswith(prefix)])
    }


def _guess(
    family: Any, init: _Values, fixed: _Values, sample: Observations, summary: DataSummary
) -> Any:
    for name, role in family._declarations().items():
        if not role.free and name not in fixed and name not in sample.covariates:
            why = ", since it is a whole number" * getattr(role.constraint, "integer", False)
            raise ValueError(
                f"{family.__name__}'s {name} is not estimated{why}. Pass fixed={{{name!r}: ...}}, "
                "as one number or one per row."
            )
    if isinstance(family, Family):
        return family._start(weighted_sample(sample, summary, {**init, **fixed}))
    points, columns = representatives(sample, summary)
    law = guess(family, points, {**fixed, **columns})
    # The law is only a pattern, in which each per-row value will be replaced.
    return law.with_parameters({name: x[0] for name, x in columns.items()}) if columns else law


def _fastest_accepted(
    build: Callable[..., Model], inputs: Mapping[str, Input], rows: Observations
) -> tuple[Model, Observations]:
    """The fastest way to call a model that it accepts and that is right for it.

    Covariates are symbols unless the model needs real arrays or mixes rows. The errors with real
    arrays are the user's.
    """

    def accepted(outline: Observations, mixes_rows: bool) -> Model:
        traced: list[Model] = []  # Only the last is kept, since a trace may hold all the rows.

        def failure(shown: Mapping[str, Covariate]) -> Exception | None:
            error = (model := build(shown, outline, mixes_rows)).failure()
            traced[:] = traced if error else [model]
            return error

        shown = least_exact(inputs, failure)
        return traced[0] if traced[0].covariates == shown else build(shown, outline, mixes_rows)

    model = build(as_floats(inputs), rows.outline(), False)
    with suppress(Exception):  # A user's own formulas may also need the number of rows.
        model = model if model.symbolic else accepted(model.outline, mixes_rows=False)
        if _fits_data(model.trace.law, rows) and model.trace.has_independent_rows(
            model.kinds, rows
        ):
            return model, rows
    if rows.is_remote and rows.nbytes > GATHERED_BYTES:
        raise ValueError(
            f"The model {model.name} mixes rows, or needs its covariates as real arrays, so it "
            f"cannot be fitted chunk by chunk, and {rows.nbytes / 2**30:.1f} GiB is too much to "
            "gather. Compute lags and means beforehand, and pass them as covariates."
        )
    rows = rows.loaded() if rows.is_remote else rows
    model = accepted(rows, mixes_rows=True)
    _ = model.symbolic  # For new rows. By then, what the function closes over may have changed.
    return model, rows


def _fits_data(law: Distribution, rows: Observations) -> bool:
    return law.event_shape is None or compatible(law.event_shape, rows.lower.shape[1:])


def _check_shapes(law: Distribution, rows: Observations) -> None:
    name, count = type(law).__name__, len(rows)
    if not _fits_data(law, rows):
        raise _wrong_data_shape(name, law.event_shape, rows)
    if law.batch_shape not in ((), (1,), (count,), (None,)):
        raise ValueError(
            f"The model gives a batch of {name} laws of shape {law.batch_shape}, but data has "
            f"{count} rows, so that shape must be () or ({count},). Use X[:, 0] for a covariate "
            f"of shape ({count}, 1), and dist.Independent for several values in a row."
        )


def _wrong_data_shape(name: str, event_shape: Shape, rows: Observations) -> ValueError:
    return ValueError(
        f"data has shape {rows.lower.shape}, but each observation of {name} has shape "
        f"{event_shape}. Put observations on the first axis; use data.ravel() to pool all the "
        "values, or dist.Independent to fit one law for each column."
    )
