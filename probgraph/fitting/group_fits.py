"""What `fit_groups` returns."""

from __future__ import annotations

import pickle
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from probgraph.fitting.arguments import check_level, choices
from probgraph.fitting.labels import AxisNames, Entry, entries_of
from probgraph.fitting.missing import dropped_note
from probgraph.fitting.reports import (
    Table,
    Tabular,
    counted,
    data_frame,
    labels_by_name,
    plain,
    rounded,
)
from probgraph.fitting.result import FitResult
from probgraph.graph import Array
from probgraph.pickling import State

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from probgraph.fitting.groups import Groups
    from probgraph.viz.canvas import AxesLike

# What fits on a screen.
_MOST_ROWS, _ROWS_AT_EACH_END, _MOST_ENTRIES, MOST_NOTES = 18, 6, 6, 3
# Two searches for one maximum end far closer than this share of its value.
_CHANGE = 1e-6


@dataclass(frozen=True, eq=False, repr=False)
class GroupFits(Tabular):
    """A fit for each group. Every array is read-only, and has the groups along its first axis.

    `fits[label]` is one group's own `FitResult`, with its intervals, predictions and plots.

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
    _doubts: tuple[str, ...] = field(default=(), kw_only=True)
    _n_dropped: int = field(default=0, kw_only=True)
    _source: Groups | None = field(default=None, kw_only=True)

    @property
    def converged(self) -> Array:
        """Whether each group has a verified maximum: its status is "optimum" or "boundary"."""
        return np.isin(self.status, ["optimum", "boundary"])

    def __len__(self) -> int:
        return len(self.groups)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.groups)

    def __getitem__(self, label: Any) -> FitResult:
        if (index := self._position(label)) is None:
            known = [str(each) for each in self.groups]
            raise KeyError(f"There is no group {label!r}. {choices(str(label), known, 'groups')}")
        if self._source is None:
            raise ValueError(
                "These fits were stored without their model and data, as they are if the model "
                "does not pickle. Call fit_groups again, or fit that group's rows."
            )
        params = {name: values[index] for name, values in self.params.items()}
        with np.errstate(all="ignore"):
            result = self._source.result_of(
                index, params if self.status[index] == "optimum" else None
            )
        was, now = self.log_likelihood[index], result.log_likelihood
        if self.converged[index] and not abs(now - was) <= _CHANGE * (1 + abs(was)):
            raise ValueError(
                f"Something that the model reads has changed since the fit: group {label!r} had a "
                f"log-likelihood of {was:.10g}, and now has {now:.10g}. Fit again."
            )
        return result

    def to_frame(self) -> Any:
        """A pandas frame, by group: each estimate and its error, and how the fit ended.

        The columns are a label, such as `scale`, and then `scale_stderr`; and last
        `log_likelihood`, `n_obs` and `status`.
        """
        columns = {}
        for entry in self._entries:
            label = entry.label(self._axis_names)
            at: Any = slice(None), *entry.where
            columns[label] = self.params[entry.name][at]
            columns[f"{label}_stderr"] = self.stderr[entry.name][at]
        columns |= {name: getattr(self, name) for name in ("log_likelihood", "n_obs", "status")}
        return data_frame(columns, self.groups, "group")

    def plot(
        self,
        axes: AxesLike | None = None,
        *,
        kind: str = "probability",
        at: Any = None,
        level: float = 0.95,
    ) -> Figure:
        """Up to 12 groups in one panel: "probability", "survival", "hazard" or "return_level"."""
        from probgraph.viz.fits import plot_groups

        check_level(level)
        return plot_groups(self, axes, kind, at, level)

    def to_dict(self) -> dict[str, Any]:
        """The fields as plain JSON data, with text for a label that JSON has no type for."""
        fields = {name: plain(value) for name, value in vars(self).items() if name[0] != "_"}
        fields["groups"] = [_plain_label(each) for each in self.groups]
        first = {name: values[0] for name, values in self.params.items()}
        return fields | labels_by_name(self._axis_names, first)

    def _stored_state(self) -> State:
        state = super()._stored_state()
        try:
            pickle.dumps(self._source and self._source._whole._model)
        except (pickle.PicklingError, AttributeError, TypeError):
            return state | {"_source": None}  # The numbers pickle even if a lambda does not.
        return state

    def _position(self, label: Any) -> int | None:
        if self.groups.dtype.kind in "mM":  # A date may be given as text, or as a Timestamp.
            with suppress(TypeError, ValueError):
                label = self.groups.dtype.type(label)
        matches = (i for i, each in enumerate(self.groups) if np.array_equal(each == label, True))
        return next(matches, None)

    @property
    def _entries(self) -> list[Entry]:
        return [x for name, each in self.params.items() for x in entries_of(name, each.shape[1:])]

    def _tally(self) -> str:
        counts = Counter(self.status.tolist()).most_common()
        return ", ".join(f"{count:,} {status}" for status, count in counts)

    def _complaints(self) -> list[str]:
        first = np.flatnonzero(~self.converged)[:MOST_NOTES]
        return [f"Group {self.groups[index]}: {self.message[index]}" for index in first]

    def _table(self) -> Table:
        hidden, entries = self._entries[_MOST_ENTRIES:], self._entries[:_MOST_ENTRIES]
        header = ["group", "n"]
        header += [x for entry in entries for x in (entry.label(self._axis_names), "stderr")]
        header += ["log-likelihood", "status"]

        def row(index: int) -> list[str]:
            pairs = [(self.params[k][index][at], self.stderr[k][index][at]) for k, at in entries]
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
        omitted = [f"Not shown: {counted(len(hidden), 'more parameter')}."] if hidden else []
        title = (
            f"Fits of {counted(len(self), 'group')}{dropped_note(self._n_dropped)}: {self._tally()}"
        )
        doubts = [f"WARNING: {doubt}" for doubt in self._doubts]
        return Table(title, [], header, rows, [*omitted, *self._complaints(), *doubts])


def _plain_label(label: Any) -> Any:
    if isinstance(label, tuple):
        return list(map(_plain_label, label))
    is_time = isinstance(label, np.datetime64 | np.timedelta64)
    value = None if is_time else plain(label)
    return value if isinstance(value, str | int | float) else str(label)
