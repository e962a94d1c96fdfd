"""What `fit_groups` returns."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from probgraph.fitting.inference.tables import Table, Tabular, counted, rounded
from probgraph.graph import Array

_ROWS_AT_EACH_END, _MOST_ENTRIES, _MOST_NOTES = 6, 6, 3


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
            for at in np.ndindex(values.shape[1:]):
                yield f"{name}{list(at) or ''}", values[:, *at], self.stderr[name][:, *at]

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
        if len(self) > 3 * ends:
            gap = ["..."] + [""] * (len(header) - 1)
            rows = [*map(row, everyone[:ends]), gap, *map(row, everyone[-ends:])]
        else:
            rows = list(map(row, everyone))
        omitted = [f"Not shown: {counted(len(notes), 'more parameter')}."] if notes else []
        title = f"Fits of {counted(len(self), 'group')}: {self._tally()}"
        return Table(title, [], header, rows, [*omitted, *self._complaints()])
