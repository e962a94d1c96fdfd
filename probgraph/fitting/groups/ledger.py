"""Collects the groups' results, which arrive many at once or one by one."""

from __future__ import annotations

import numpy as np

from probgraph.fitting.groups.grouping import Grouping
from probgraph.fitting.groups.newton import Peaks
from probgraph.fitting.groups.result import GroupFits
from probgraph.fitting.inference.values import Frozen, read_only
from probgraph.fitting.problem import Problem
from probgraph.fitting.result import FitResult
from probgraph.fitting.search.wording import VERIFIED
from probgraph.graph import Array


class Ledger:
    """Results shaped like those of an example. A group is open until something is entered."""

    def __init__(self, grouping: Grouping, example: Problem) -> None:
        count, starts = len(grouping.labels), example.model.start
        self._grouping, self._layout = grouping, example.layout
        self._params = {name: np.full((count, *x.shape), np.nan) for name, x in starts.items()}
        self._stderr = {name: values.copy() for name, values in self._params.items()}
        self._values = np.full(count, np.nan)
        self._status, self._message = np.full(count, "", object), np.full(count, "", object)

    def open_groups(self) -> list[int]:
        """The groups without a result."""
        groups: list[int] = np.flatnonzero(self._status == "").tolist()
        return groups

    def enter_peaks(self, groups: Array, peaks: Peaks) -> None:
        """Enter those that settled."""
        settled = np.isfinite(peaks.value)
        groups, errors = groups[settled], np.hypot.reduce(np.abs(peaks.spread[settled]), axis=2)
        for slot in self._layout.slots:
            shape = (len(groups), *slot.shape)
            self._params[slot.name][groups] = peaks.z[settled, slot.span].reshape(shape)
            self._stderr[slot.name][groups] = errors[:, slot.span].reshape(shape)
        self._values[groups] = peaks.value[settled]
        self._status[groups], self._message[groups] = "optimum", VERIFIED

    def enter(self, group: int, result: FitResult) -> None:
        """Enter one group's fit."""
        for name, values in self._params.items():
            if result.params[name].shape != values.shape[1:]:
                raise ValueError(
                    f"{name} has shape {result.params[name].shape} in group "
                    f"{self._grouping.labels[group]}, but {values.shape[1:]} in another. "
                    "Pass a distribution, not a family, to give every group the same shape."
                )
            values[group], self._stderr[name][group] = result.params[name], result.stderr[name]
        self._values[group] = result.log_likelihood
        self._status[group], self._message[group] = result.status, result.message

    def refuse(self, group: int, error: ValueError) -> None:
        """Enter a group whose data cannot be fitted."""
        self._status[group], self._message[group] = "failed", str(error)

    def result(self) -> GroupFits:
        """Everything that was entered."""
        labels, rows, edges = self._grouping
        counts = (
            np.diff(edges) if rows.weights is None else np.add.reduceat(rows.weights, edges[:-1])
        )
        arrays = self._values, counts.astype(float), self._status.astype(str), self._message
        return GroupFits(
            read_only(labels), Frozen(self._params), Frozen(self._stderr), *map(read_only, arrays)
        )
