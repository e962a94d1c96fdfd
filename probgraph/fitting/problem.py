"""A model and its data, checked against each other and ready to be solved."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from probgraph.distributions import Categorical, Distribution
from probgraph.fitting import models
from probgraph.fitting.data.columns import Covariate, column_names
from probgraph.fitting.data.observations import Observations, gather
from probgraph.fitting.data.representatives import representatives
from probgraph.fitting.data.survey import Survey, survey
from probgraph.fitting.layout import Layout
from probgraph.fitting.likelihood.formulas import Formulas, Variant, formulas_for
from probgraph.fitting.likelihood.likelihood import Likelihood
from probgraph.fitting.likelihood.tracing import (
    FLOAT,
    Setting,
    Trace,
    has_independent_rows,
    trace,
)
from probgraph.fitting.models import Model, ModelLike
from probgraph.graph import Array, Shape, compatible
from probgraph.parameters import Constraint, Declared
from probgraph.parameters.fields import Numeric

SAMPLE_ROWS = 16384
# Data of up to this size are copied, so that a result is safe from later changes to them.
_COPIED_BYTES = 2**22
_GATHERED_BYTES = 2**30


@dataclass(frozen=True, eq=False)
class Problem:
    """Everything that decides a fit's answer. It pickles if the model does."""

    setting: Setting
    observations: Observations
    survey: Survey
    seed: int = 0
    workers: int = 1

    @property
    def model(self) -> Model:
        """The model."""
        return self.setting.model

    @property
    def layout(self) -> Layout:
        """The model's free parameters as a vector."""
        return self.setting.layout

    @cached_property
    def formulas(self) -> Formulas:
        """The traced model."""
        traced = trace(self.setting, self.observations)
        return formulas_for(traced, self.survey.kinds, self.observations)

    @cached_property
    def sample(self) -> Observations:
        """Some of the rows in memory; all of them if they are few, or if the model mixes them."""
        size = len(self.observations) if self.setting.mixes_rows else SAMPLE_ROWS
        return self.observations.sample(size, self.seed)

    def likelihood(self, variant: Variant = "likelihood") -> Likelihood:
        """A new evaluator, which keeps what it prepares for as long as it lives."""
        return Likelihood(self.setting, self.formulas, self.observations, variant, self.workers)

    def law(self, params: Mapping[str, Array], covariates: Mapping[str, Any]) -> Distribution:
        """The law at plain parameters and covariates."""
        shown = self.setting.covariates
        return self.model.build(params, {k: shown[k].present(x) for k, x in covariates.items()})

    def law_at(self, z: Array) -> Distribution:
        """The law at some coordinates, for the sampled rows."""
        return self.law(self.layout.params(z), self.sample.covariates)

    def with_observations(self, observations: Observations) -> Self:
        """The same model for other rows with the same columns, which are checked."""
        other = replace(self, observations=observations, survey=survey(observations))
        same_graph = (observations.upper is None) == (self.observations.upper is None)
        if same_graph and not self.setting.mixes_rows:
            vars(other)["formulas"] = self.formulas
        return other

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.setting, self.observations, self.survey, self.seed, self.workers)


def pose(
    source: ModelLike,
    data: Any,
    *,
    init: Mapping[str, Any] | None = None,
    fixed: Mapping[str, Any] | None = None,
    covariates: Mapping[str, Any] | None = None,
    weights: Any = None,
    truncation: Any = None,
    seed: int = 0,
    workers: int = 1,
) -> Problem:
    """Check the arguments of `fit`, and trace the model."""
    init, fixed, covariates = ({} if x is None else x for x in (init, fixed, covariates))
    models.check_arguments(source, init=init, fixed=fixed, covariates=covariates)
    observations = gather(data, weights, truncation, covariates)
    if models.is_family(source) and observations.upper is None:
        fixed = {**source._implied(observations.lower), **fixed}
    shared, per_row = models.split_fixed(source, fixed, len(observations))
    if per_row:
        observations = replace(observations, covariates={**observations.covariates, **per_row})
    if observations.nbytes <= _COPIED_BYTES and not observations.is_remote:
        observations = observations.with_columns(np.array)
    given = observations.lower
    if given.shape[1:] == (1,) and not _is_multivariate_family(source):
        observations = replace(observations, lower=given[:, 0])
    facts = survey(observations)
    model = _model(source, init, shared, observations, facts, seed)
    names = {name: column_names(value) for name, value in covariates.items()}
    setting, traced, rows = _settle(model, names, observations, facts)
    if traced.law.event_shape == (1,) == given.shape[1:] != rows.lower.shape[1:]:
        setting, traced, rows = _settle(model, names, replace(observations, lower=given), facts)
    _check_shapes(traced.law, rows)
    problem = Problem(setting, rows, facts, seed, workers)
    vars(problem)["formulas"] = formulas_for(traced, facts.kinds, rows)
    return problem


def _model(
    source: ModelLike,
    init: Mapping[str, Any],
    fixed: Mapping[str, Any],
    observations: Observations,
    facts: Survey,
    seed: int,
) -> Model:
    per_row = observations.covariates
    declared: Mapping[str, Declared | Numeric]
    if isinstance(source, Distribution):
        owner, declared = type(source).__name__, source._declared()
    elif models.is_family(source):
        owner, declared = source.__name__, source._declarations()
    else:
        return models.function_model(source, init, fixed, per_row)
    free = {name: each.free for name, each in declared.items()}
    models.check_names(owner, free, init, {**fixed, **per_row})
    sample = observations.sample(SAMPLE_ROWS, seed)
    for name, value in {**fixed, **sample.covariates}.items():
        declared[name].constraint._require(np.asarray(value, float), owner, name)
    if isinstance(source, Distribution):
        return models.law_model(source, init, fixed, per_row, guessed=False)
    if observations.lower.ndim > 1 and not _is_multivariate_family(source):
        raise _wrong_data_shape(owner, (), observations)
    points, columns = representatives(sample, facts)
    law = models.guess_law(source, points, {**fixed, **columns})
    if columns:  # The law is only a pattern, in which each per-row value will be replaced.
        law = law.with_parameters({name: column[0] for name, column in columns.items()})
    return models.law_model(law, init, fixed, per_row, guessed=True)


def _is_multivariate_family(source: ModelLike) -> bool:
    if not models.is_family(source):
        return False
    if isinstance(source.support, Constraint):
        return source.support.event_ndims > 0
    ranks = [role.constraint.event_ndims for role in source._declarations().values()]
    return any(ranks) and not issubclass(source, Categorical)


def _settle(
    model: Model, names: Mapping[str, tuple[str, ...] | None], rows: Observations, facts: Survey
) -> tuple[Setting, Trace, Observations]:
    """Find the fastest way to call the model that it accepts and that is right for it.

    Covariates are symbols unless the model needs real arrays or mixes rows, and floats unless
    it needs integers or booleans, to index with. The last attempt's errors are the user's.
    """
    layout = Layout(model)
    given = {name: column.dtype for name, column in rows.covariates.items()}
    as_floats = {name: Covariate(FLOAT, names.get(name)) for name in given}
    attempts = [as_floats]
    if any(dtype.kind != "f" for dtype in given.values()):
        kinds = {"b": np.dtype(bool), "f": FLOAT}
        whole = {name: kinds.get(dtype.kind, np.dtype(np.int64)) for name, dtype in given.items()}
        attempts.append({name: Covariate(whole[name], names.get(name)) for name in given})
    for shown in attempts:
        setting = Setting(model, layout, shown, mixes_rows=False)
        with suppress(Exception):
            traced = trace(setting, rows)
            if _fits_data(traced.law, rows) and has_independent_rows(traced, facts.kinds, rows):
                return setting, traced, rows
    if rows.is_remote and rows.nbytes > _GATHERED_BYTES:
        raise ValueError(
            f"The model {model.name} mixes rows, or needs its covariates as real arrays, so it "
            f"cannot be fitted chunk by chunk, and {rows.nbytes / 2**30:.1f} GiB is too much to "
            "gather. Compute lags and means beforehand, and pass them as covariates."
        )
    rows = rows.loaded() if rows.is_remote else rows
    for shown in attempts[:-1]:
        with suppress(IndexError, TypeError):
            setting = Setting(model, layout, shown, mixes_rows=True)
            return setting, trace(setting, rows), rows
    setting = Setting(model, layout, attempts[-1], mixes_rows=True)
    return setting, trace(setting, rows), rows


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
