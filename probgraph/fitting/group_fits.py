"""What `fit_groups` returns."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from probgraph.fitting.grouping import Grouping
from probgraph.fitting.joint import JointLikelihood
from probgraph.fitting.labels import AxisNames, entries_of
from probgraph.fitting.messages import VERIFIED
from probgraph.fitting.reports import Frozen, Table, Tabular, counted, read_only, rounded
from probgraph.fitting.result import FitResult
from probgraph.graph import Array
from probgraph.optimize.batched import Maxima

# What fits on a screen.
_MOST_ROWS, _ROWS_AT_EACH_END, _MOST_ENTRIES, _MOST_NOTES = 18, 6, 6, 3


@dataclass(frozen=True, eq=False, repr=False)
class GroupFits(Tabular):
    """A fit for each group. Every array is read-only, and has the groups along its first axis.

    Attributes:
        groups: The distinct labels, sorted if they can be compared.
        params: The estimates, by name; NaN for a group with bad data.
        stderr: Their standard errors; NaN where there is none.
        log_likelihood: The log-likelihood at `params`.
        n_obs: The number of observations: the sum of the weights.
        status: As in `FitResult`. It is "failed" for a group with bad data.
        message: The status in words, or what is wrong with the data.
    """

    groups: Array
    params: dict[str, Array]
    stderr: dict[str, Array]
    log_likelihood: Array
    n_obs: Array
    status: Array
    message: Array
    _axis_names: AxisNames = field(kw_only=True)

    @property
    def converged(self) -> Array:
        """Whether each group has a verified maximum: its status is "optimum" or "boundary"."""
        return np.isin(self.status, ["optimum", "boundary"])

    def __len__(self) -> int:
        return len(self.groups)

    def _tally(self) -> str:
        counts = Counter(self.status.tolist()).most_common()
        return ", ".join(f"{count:,} {status}" for status, count in counts)

    def _complaints(self) -> list[str]:
        first = np.flatnonzero(~self.converged)[:_MOST_NOTES]
        return [f"Group {self.groups[index]}: {self.message[index]}" for index in first]

    def _entries(self) -> Iterator[tuple[str, Array, Array]]:
        for name, values in self.params.items():
            for entry in entries_of(name, values.shape[1:]):
                at: Any = (slice(None), *entry.where)
                yield entry.label(self._axis_names), values[at], self.stderr[name][at]

    def _table(self) -> Table:
        entries = list(self._entries())
        notes, entries = entries[_MOST_ENTRIES:], entries[:_MOST_ENTRIES]
        header = ["group", "n", *(x for name, _, _ in entries for x in (name, "stderr"))]
        header += ["log-likelihood", "status"]

        def row(index: int) -> list[str]:
            pairs = [(values[index], errors[index]) for _, values, errors in entries]
            numbers = [rounded(x, error) for value, error in pairs for x in (value, error)]
            value = f"{self.log_likelihood[index]:.3f}"
            label, count = str(self.groups[index]), f"{self.n_obs[index]:.12g}"
            return [label, count, *numbers, value, str(self.status[index])]

        ends, everyone = _ROWS_AT_EACH_END, range(len(self))
        if len(self) > _MOST_ROWS:
            gap = ["..."] + [""] * (len(header) - 1)
            rows = [*map(row, everyone[:ends]), gap, *map(row, everyone[-ends:])]
        else:
            rows = list(map(row, everyone))
        omitted = [f"Not shown: {counted(len(notes), 'more parameter')}."] if notes else []
        title = f"Fits of {counted(len(self), 'group')}: {self._tally()}"
        return Table(title, [], header, rows, [*omitted, *self._complaints()])


class GroupFitsBuilder:
    """Results shaped like those of an example. A group is open until something is entered."""

    def __init__(self, grouping: Grouping, example: JointLikelihood) -> None:
        count, starts = len(grouping.labels), example.space.start
        self._grouping, self._example = grouping, example
        self._params = {name: np.full((count, *x.shape), np.nan) for name, x in starts.items()}
        self._stderr = {name: values.copy() for name, values in self._params.items()}
        self._values = np.full(count, np.nan)
        self._status, self._message = np.full(count, "", object), np.full(count, "", object)

    def open_groups(self) -> list[int]:
        """The groups without a result."""
        groups: list[int] = np.flatnonzero(self._status == "").tolist()
        return groups

    def enter_batch(self, groups: Array, maxima: Maxima) -> None:
        """Enter those that converged."""
        done = np.isfinite(maxima.value)
        groups, errors = groups[done], np.hypot.reduce(abs(maxima.covariance_factor[done]), 2)
        for slot in self._example.space.slots.values():
            shape = (len(groups), *slot.shape)
            self._params[slot.name][groups] = maxima.z[done, slot.span].reshape(shape)
            self._stderr[slot.name][groups] = errors[:, slot.span].reshape(shape)
        self._values[groups] = maxima.value[done]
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

    def result(self, errors: Mapping[int, ValueError]) -> GroupFits:
        """Everything that was entered, with the errors of the groups that could not be fitted."""
        for group, error in errors.items():
            self._status[group], self._message[group] = "failed", str(error)
        labels, rows, edges = self._grouping
        counts = np.add.reduceat(rows.frequencies, edges[:-1])
        arrays = self._values, counts, self._status.astype(str), self._message
        found = read_only(labels), Frozen(self._params), Frozen(self._stderr)
        return GroupFits(*found, *map(read_only, arrays), _axis_names=self._example.axis_names)
