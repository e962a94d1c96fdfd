"""A model and its data as the user gives them, and the one place where the model's form matters."""

import inspect
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from probgraph.distributions import Distribution
from probgraph.fitting.arguments import as_mapping, check_call, name_of
from probgraph.fitting.columns import Covariate, as_column, column_names
from probgraph.fitting.model import Model, ModelLike, changed, implied_ranges, is_family
from probgraph.fitting.observations import GATHERED_BYTES, Censored, Observations, gather
from probgraph.fitting.reports import counted
from probgraph.fitting.space import ParameterSpace, entrywise, intersection, start_of
from probgraph.fitting.terms import SAMPLE_ROWS, DataTerm
from probgraph.fitting.validation import DataSummary, representatives, summarise
from probgraph.graph import Shape, compatible
from probgraph.parameters import real
from probgraph.pickling import Stored

_Values: TypeAlias = Mapping[str, Any]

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
        self._rows = gather(data, weights, truncation, covariates)
        self._column_names = {name: column_names(value) for name, value in covariates.items()}

    def __repr__(self) -> str:
        return f"<Likelihood of {name_of(self._model)} for {counted(len(self._rows), 'row')}>"

    @property
    def _is_law(self) -> bool:
        return is_family(self._model) or isinstance(self._model, Distribution)

    def _split(self, fixed: Mapping[str, Any]) -> tuple[Observations, dict[str, Any]]:
        """The rows, with the fixed values that have one for each; and the other fixed values."""
        model, rows, ranks = self._model, self._rows, {}
        if isinstance(model, Distribution) and fixed:
            ranks = {leaf.name: leaf.ndims for leaf in model._leaves()}
        elif is_family(model) and fixed:
            ranks = {name: x.constraint.event_ndims for name, x in model._declarations().items()}
        per_row = {}
        for name, value in fixed.items():
            column = as_column(value, f"fixed[{name!r}]")
            if column.ndim > ranks.get(name, 0) and len(column) == len(rows):
                per_row[name] = column
            elif name in ranks and column.ndim > ranks[name] and len(column) != 1:
                raise ValueError(
                    f"fixed[{name!r}] has {len(column)} rows but data has {len(rows)}. "
                    "Give one value, or one per row."
                )
        shared = fixed_values({name: x for name, x in fixed.items() if name not in per_row})
        return replace(rows, covariates={**rows.covariates, **per_row}) if per_row else rows, shared

    def _term(self, init: _Values, fixed: _Values, seed: int, workers: int) -> DataTerm:
        source, fixed = self._model, {**fixed, **self._fixed}
        for what, names in (("init", init), ("fixed", fixed)):
            if both := [name for name in names if name in self._rows.covariates]:
                raise ValueError(f"{both[0]!r} is in both {what} and covariates. Keep one.")
        if is_family(source) and self._rows.upper is None:
            fixed = {**source._implied(self._rows.lower), **fixed}
        init = {name: value for name, value in init.items() if name not in self._fixed}
        rows, shared = self._split(fixed)
        if rows.nbytes <= _COPIED_BYTES and not rows.is_remote:
            rows = rows.with_columns(np.array)
        given = rows.lower
        if given.shape[1:] == (1,) and not (is_family(source) and source._is_multivariate()):
            rows = replace(rows, lower=given[:, 0])
        summary, is_guessed = summarise(rows), is_family(source) and not init
        if isinstance(source, Distribution) or is_family(source):
            source, space = _law(source, init, shared, rows, summary, seed)
        else:
            check_call(source, "model", {**init, **shared, **rows.covariates})
            space = ParameterSpace.of(init)

        def traced(rows: Observations) -> DataTerm:
            facts = rows.outline(), summary.kinds, False, is_guessed
            shown = _presentations(rows, self._column_names)
            ways = [Model(source, space, shared, each, *facts) for each in shown]
            return DataTerm(*_first_accepted(ways, rows), summary, seed, workers)

        term = traced(rows)
        if term.model.trace.law.event_shape == (1,) == given.shape[1:] != rows.lower.shape[1:]:
            term = traced(replace(rows, lower=given))
        _check_shapes(term.model.trace.law, term.observations)
        narrowed = space.narrowed([] if self._is_law else implied_ranges(term.model.trace, space))
        return term if narrowed is space else term.within(narrowed)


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
    law = _guess(source, fixed, sample, summary) if is_family(source) else source
    if law._symbolic:
        raise TypeError(
            f"fit needs a law with plain parameters, but {law!r} holds Tensors. "
            "Pass their values, which serve as the start."
        )
    given = {name: start_of(value, name) for name, value in init.items()}
    if given or fixed:
        law = law.with_parameters({name: pair[0] for name, pair in given.items()} | dict(fixed))
    start, constraints = {}, {}
    for name, (value, constraint, free) in law._declared().items():
        if free and name not in held:
            bounds = given[name][1] if name in given else real
            if bounds is not real and not entrywise(constraint):
                raise ValueError(
                    f"init[{name!r}] can't be bounded: it is {constraint.description}."
                )
            start[name] = np.asarray(value, np.float64)[()]
            constraints[name] = intersection(constraint, bounds, name)
    return law, ParameterSpace(start, constraints)


def _guess(family: Any, fixed: _Values, sample: Observations, summary: DataSummary) -> Any:
    points, columns = representatives(sample, summary)
    known = {**fixed, **columns}
    for name, role in family._declarations().items():
        if not role.free and name not in known:
            raise ValueError(
                f"{family.__name__}'s {name} is not estimated. Pass fixed={{{name!r}: ...}}, "
                "as one number or one per row."
            )
    if known:
        accepted = inspect.signature(family.initial_guess).parameters
        if not any(each.kind is each.VAR_KEYWORD for each in accepted.values()):
            known = {name: value for name, value in known.items() if name in accepted}
    law = family.initial_guess(points, **known)
    # The law is only a pattern, in which each per-row value will be replaced.
    return law.with_parameters({name: x[0] for name, x in columns.items()}) if columns else law


def _presentations(rows: Observations, names: _Values) -> list[dict[str, Covariate]]:
    """Ways to show the covariates: as floats, and if that fails, as what they can index with."""
    given = {name: column.dtype.kind for name, column in rows.covariates.items()}
    dtypes = [dict.fromkeys("biuf", "f8"), {"b": "?", "i": "i8", "u": "i8", "f": "f8"}]
    ways = [{k: Covariate(np.dtype(t[x]), names.get(k)) for k, x in given.items()} for t in dtypes]
    return ways[: 1 + (ways[0] != ways[1])]


def _first_accepted(ways: list[Model], rows: Observations) -> tuple[Model, Observations]:
    """The fastest way to call a model that it accepts and that is right for it.

    Covariates are symbols unless the model needs real arrays or mixes rows. The errors of the
    last way are the user's.
    """
    for model in ways:
        if (trace := model.symbolic) and _fits_data(trace.law, rows):
            with suppress(Exception):  # A user's own formulas may need the number of rows.
                if trace.has_independent_rows(model.kinds, rows):
                    return model, rows
    if rows.is_remote and rows.nbytes > GATHERED_BYTES:
        raise ValueError(
            f"The model {ways[0].name} mixes rows, or needs its covariates as real arrays, so it "
            f"cannot be fitted chunk by chunk, and {rows.nbytes / 2**30:.1f} GiB is too much to "
            "gather. Compute lags and means beforehand, and pass them as covariates."
        )
    rows = rows.loaded() if rows.is_remote else rows
    *others, last = (changed(model, ["symbolic"], outline=rows, mixes_rows=True) for model in ways)
    for model in others:
        with suppress(IndexError, TypeError):
            if model.trace:
                return model, rows
    return last, rows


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
