"""The arguments of `fit_groups`, from which any group's own problem can be posed."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from probgraph.fitting import models
from probgraph.fitting.data.censored import Censored
from probgraph.fitting.data.columns import column_names
from probgraph.fitting.data.observations import gather
from probgraph.fitting.groups.grouping import group_rows
from probgraph.fitting.groups.likelihood import GroupLikelihood
from probgraph.fitting.groups.newton import Climber
from probgraph.fitting.likelihood.unrolling import CannotUnroll
from probgraph.fitting.models import ModelLike
from probgraph.fitting.problem import Problem, pose
from probgraph.graph import Array


@dataclass(frozen=True)
class _Labelled:
    """Some rows of a data frame."""

    values: Array
    columns: tuple[str, ...]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.values, dtype, copy=copy)


class Task:
    """A model, and rows in groups."""

    def __init__(
        self,
        model: ModelLike,
        data: Any,
        groups: Any,
        *,
        init: Mapping[str, Any],
        fixed: Mapping[str, Any],
        covariates: Mapping[str, Any],
        weights: Any,
        truncation: Any,
        seed: int,
        workers: int,
    ) -> None:
        models.check_arguments(model, init=init, fixed=fixed, covariates=covariates)
        rows = gather(data, weights, truncation, covariates)
        self._shared, per_row = models.split_fixed(model, fixed, len(rows))
        self.grouping = group_rows(replace(rows, covariates={**rows.covariates, **per_row}), groups)
        self._names = {name: column_names(value) for name, value in covariates.items()}
        self._model, self._init, self._seed, self._workers = model, init, seed, workers

    def problem(self, group: int) -> Problem:
        """The problem that `fit` would solve for one group. Raises ValueError for bad data."""
        rows = self.grouping.rows_of(group, group)
        columns = dict(rows.covariates)
        covariates = {
            name: columns.pop(name) if names is None else _Labelled(columns.pop(name), names)
            for name, names in self._names.items()
        }
        return pose(
            self._model,
            rows.lower if rows.upper is None else Censored(rows.lower, rows.upper),
            init=self._init,
            fixed={**self._shared, **columns},
            covariates=covariates,
            weights=rows.weights,
            truncation=(rows.low, rows.high),
            seed=self._seed,
            workers=self._workers,
        )

    def climber(self, example: Problem, groups: Array) -> Climber | None:
        """Newton's method for some sound groups, if the model has a vectorised form."""
        setting, layout, rows = example.setting, example.layout, self.grouping.rows
        is_smooth = layout.size and not (layout.is_tied.any() or example.formulas.has_kink)
        if setting.mixes_rows or not is_smooth or set(setting.covariates) != set(rows.covariates):
            return None
        count = len(self.grouping.labels)
        owners = np.repeat(np.arange(count), self.grouping.sizes)
        if len(groups) < count:
            kept = np.flatnonzero(np.isin(owners, groups))
            rows, owners = rows.take(kept), owners[kept]
        shape = example.observations.lower.shape[1:]
        rows = replace(rows, lower=rows.lower.reshape(len(rows), *shape))
        try:
            return Climber(GroupLikelihood(setting, rows, owners, count, self._workers), layout)
        except CannotUnroll:
            return None
