"""One model fitted to each of many groups of rows."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from probgraph.compiler import BLOCK_ROWS
from probgraph.fitting.arguments import as_mapping, as_seed, as_workers, check_search, progress_bar
from probgraph.fitting.columns import numbered
from probgraph.fitting.diagnosis import VERIFIED, ConvergenceWarning, LikelihoodGeometry
from probgraph.fitting.evaluation import GroupLikelihood, has_specialised_plans
from probgraph.fitting.joint import JointLikelihood, joined
from probgraph.fitting.labels import AxisNames, entries_of
from probgraph.fitting.likelihoods import Likelihood
from probgraph.fitting.model import ModelLike
from probgraph.fitting.observations import Censored, Observations
from probgraph.fitting.reports import Frozen, Table, Tabular, counted, read_only, rounded
from probgraph.fitting.result import FitResult
from probgraph.fitting.solve import candidate_starts, solve
from probgraph.fitting.space import Parameter
from probgraph.fitting.validation import kinds_of, summarise
from probgraph.graph import Array
from probgraph.optimize import (
    RIVAL_MARGIN,
    Bounds,
    Optimum,
    Options,
    Unconstrained,
    maximize_batch,
    restarts,
)
from probgraph.optimize.newton import Maxima

# The median start of this many groups is safe from a few odd ones.
_EXAMPLES = 9
# Each group that needs its own start holds a trace, so only this many are in memory at once.
_TRACED_AT_ONCE = 2048
# What fits on a screen.
_MOST_ROWS, _ROWS_AT_EACH_END, _MOST_ENTRIES, _MOST_NOTES = 18, 6, 6, 3


def fit_groups(
    model: ModelLike,
    data: ArrayLike | Censored,
    groups: ArrayLike,
    *,
    init: Mapping[str, ArrayLike | Parameter] | None = None,
    fixed: Mapping[str, ArrayLike] | None = None,
    covariates: Mapping[str, ArrayLike] | None = None,
    weights: ArrayLike | None = None,
    truncation: tuple[ArrayLike | None, ArrayLike | None] | None = None,
    method: Literal["auto", "newton", "lbfgs"] = "auto",
    max_iterations: int | None = None,
    seed: int | np.random.Generator = 0,
    workers: int | None = None,
    progress: bool | None = None,
) -> GroupFits:
    """Fit a model to each group of rows, with the answers that `fit` gives for each alone.

    The groups are fitted together, by one batched Newton's method. Those that reach no regular
    maximum in it, and all if `max_iterations` or "lbfgs" is asked for, are fitted one by one.

    Args:
        model: A family, a distribution or a function, as for `fit`.
        data: The observations of all the groups, or `Censored`.
        groups: A label for each row: a number, text, a date, or a tuple of them.
        init: Starting values, the same for all groups. This and the rest are as for `fit`.

    Returns:
        Estimates, errors and a status for each group. One with bad data has the status "failed".

    Raises:
        ValueError: For arguments with which no group can be fitted.

    Warns:
        ConvergenceWarning: Once, if some groups have no verified maximum.
    """
    check_search(method, max_iterations)
    options = Options(method, max_iterations, seed=as_seed(seed))
    whole = Likelihood(model, data, covariates=covariates, weights=weights, truncation=truncation)
    with np.errstate(all="ignore"):
        result = _Groups(whole, groups, init, fixed, options, as_workers(workers)).fit(progress)
    if not result.converged.all():
        summary = f"Some groups have no verified maximum: {result._tally()}."
        warnings.warn(f"{summary} {result._complaints()[0]}", ConvergenceWarning, stacklevel=2)
    return result


class _Groups:
    """The likelihood that `fit` would maximise for each group."""

    def __init__(
        self, whole: Likelihood, labels: Any, init: Any, fixed: Any, options: Options, workers: int
    ) -> None:
        self._whole, self._init, self._options, self._workers = whole, init, options, workers
        rows, self._shared = whole._split(as_mapping(fixed, "fixed"))
        self._grouping = Grouping.of(rows, labels)
        self._errors: dict[int, ValueError] = {}

    def fit(self, progress: bool | None) -> GroupFits:
        grouping, options = self._grouping, self._options
        by_size = np.argsort(-grouping.sizes, kind="stable").tolist()
        if not (examples := [joint for _, joint in islice(self._traced(by_size), _EXAMPLES)]):
            raise self._errors[by_size[0]]
        builder, batch = GroupFitsBuilder(grouping, examples[0]), None
        # A group of more than a block's rows already spreads the cost of each NumPy call.
        is_batched = grouping.are_sound() & (grouping.sizes <= BLOCK_ROWS)
        batched = np.flatnonzero(is_batched)
        if len(batched) > 1 and options.method != "lbfgs" and options.max_iterations is None:
            batch = self._batch(examples[0], batched)
        if batch and (start := _common_start(examples)) is not None:
            builder.enter_batch(batched, batch.maximize(batched, np.tile(start, (len(batched), 1))))

        remaining = builder.open_groups()
        with progress_bar(progress, "Fitting groups", len(remaining)) as tick:
            traced = self._traced(remaining)
            while joints := dict(islice(traced, _TRACED_AT_ONCE)):
                together = {group: each for group, each in joints.items() if is_batched[group]}
                optima = batch.from_own_starts(together) if batch else {}
                for group, joint in joints.items():
                    try:
                        optimum = optima.get(group) or solve(joint, options)
                    except ValueError as error:
                        self._errors[group] = error
                    else:
                        builder.enter(group, FitResult._of(joint, optimum))
                    tick()
        return builder.result(self._errors)

    def _traced(self, groups: Iterable[int]) -> Iterator[tuple[int, JointLikelihood]]:
        for group in groups:
            rows = self._grouping.rows_of(group, group)
            columns = dict(rows.covariates)
            covariates = {name: columns.pop(name) for name in self._whole._column_names}
            own = self._whole._on(replace(rows, covariates=covariates))
            fixed, seed = self._shared | columns, self._options.seed
            try:
                yield group, joined([own], self._init, fixed, None, seed, self._workers)
            except ValueError as error:
                self._errors[group] = error

    def _batch(self, example: JointLikelihood, groups: Array) -> _Batch | None:
        """The batched form of some sound groups, if the model has one."""
        (term,), space, rows = example.data, example.space, self._grouping.rows
        is_smooth = space.size and not (space.is_tied.any() or term.has_kink)
        if (
            term.model.mixes_rows
            or not is_smooth
            or set(term.model.covariates) != set(rows.covariates)
        ):
            return None
        count = len(self._grouping.labels)
        owners = np.repeat(np.arange(count), self._grouping.sizes)
        if len(groups) < count:
            kept = np.flatnonzero(np.isin(owners, groups))
            rows, owners = rows.take(kept), owners[kept]
        values = rows.lower.reshape(len(rows), *term.observations.lower.shape[1:])
        rows = replace(rows, lower=values, weights=rows.frequencies)
        model = term.model.changed(kinds=frozenset(kinds_of(rows)))
        is_separable = model.kinds and model.trace.has_independent_rows(model.kinds, rows)
        if not (is_separable and has_specialised_plans(model, rows)):
            return None
        likelihood = GroupLikelihood(model, rows, owners, count, self._workers)
        return _Batch(likelihood, Bounds(space.low, space.high))


def _common_start(examples: list[JointLikelihood]) -> Array | None:
    """One start for all groups, if `fit` would use the same or if the start does not matter."""
    model = examples[0].data[0].model
    has_own = (model.is_guessed or model.can_guess) and not model.traits.single_peak
    if has_own or model.traits.has_caveats or model.traits.thresholds:
        return None
    start: Array = np.median([x.space.coordinates(x.space.start) for x in examples], axis=0)
    return start


class _Batch:
    """Groups that are maximised together."""

    def __init__(self, likelihood: GroupLikelihood, bounds: Bounds) -> None:
        self._likelihood, self._bounds = likelihood, bounds

    def maximize(self, groups: ArrayLike, starts: ArrayLike) -> Maxima:
        chosen, likelihood = np.asarray(groups, np.intp), self._likelihood
        return maximize_batch(
            lambda members, z: likelihood.evaluate(chosen[members], z),
            self._bounds,
            np.reshape(starts, (len(chosen), len(self._bounds.low))),
            likelihood.units[chosen],
        )

    def from_own_starts(self, joints: Mapping[int, JointLikelihood]) -> dict[int, Optimum]:
        """The optima of the groups that converge from every start that `fit` would try."""
        starts, optima, again = self._first_starts(joints), {}, {}
        for group, z, value, factor in zip(
            starts, *self.maximize([*starts], [*starts.values()]), strict=True
        ):
            if not np.isfinite(value):
                continue
            joint, geometry = joints[group], LikelihoodGeometry(joints[group])
            found = Optimum(z, self._bounds.unconstrain(z), value, "optimum", "regular")
            if (found := geometry.review(replace(found, covariance_factor=factor))).converged:
                objective = Unconstrained(joint.sum_of(joint.terms), self._bounds)
                optima[group] = found
                again[group] = restarts(objective, found, found.u, geometry, joint.seed)
        for turn in range(max(map(len, again.values()), default=0)):
            groups = [group for group in optima if again[group]]
            points = [self._bounds.constrain(again[group][turn]) for group in groups]
            for group, value in zip(groups, self.maximize(groups, points).value, strict=True):
                if not value <= optima[group].value + RIVAL_MARGIN * self._likelihood.units[group]:
                    del optima[group]
        return optima

    def _first_starts(self, joints: Mapping[int, JointLikelihood]) -> dict[int, Array]:
        """Each group's given start, or its guess if that is far better. Mixtures are left out."""
        candidates = {group: candidate_starts(joint) for group, joint in joints.items()}
        pairs = {
            k: (own, [own, *x][-1]) for k, (own, always, x) in candidates.items() if not always[1:]
        }
        if not pairs:
            return {}
        groups, (given, guessed) = np.array(list(pairs)), np.swapaxes(list(pairs.values()), 0, 1)
        before, after = (self._likelihood.evaluate(groups, z).value for z in (given, guessed))
        prefers_guess = ~(after <= before + self._likelihood.weights[groups])
        return dict(zip(pairs, np.where(prefers_guess[:, None], guessed, given), strict=True))


class Grouping(NamedTuple):
    """Groups, which are numbered in the order of their labels.

    Attributes:
        labels: The distinct labels.
        rows: All the rows in memory, group after group.
        edges: Where each group starts, and where the last one ends.
    """

    labels: Array
    rows: Observations
    edges: Array

    @classmethod
    def of(cls, rows: Observations, groups: Any) -> Self:
        """Sort rows by a label for each. Within a group they keep their order."""
        labels, numbers = numbered(groups, len(rows), "groups")
        # Narrow integers are sorted by radix, in linear time.
        order = np.argsort(numbers.astype(np.min_scalar_type(len(labels))), kind="stable")
        edges = np.concatenate([[0], np.cumsum(np.bincount(numbers))])
        return cls(labels, rows.loaded().take(order), edges)

    @property
    def sizes(self) -> Array:
        """The number of rows in each group."""
        return np.diff(self.edges)

    def rows_of(self, first: int, last: int) -> Observations:
        """The rows of a run of groups, both ends included."""
        return self.rows.take(slice(self.edges[first], self.edges[last + 1]))

    def are_sound(self) -> Array:
        """Which groups have no bad row. Runs of groups are halved until they pass or are one."""
        sound, pending = np.zeros(len(self.labels), bool), [(0, len(self.labels) - 1)]
        while pending:
            first, last = pending.pop()
            try:
                summarise(self.rows_of(first, last))
                sound[first : last + 1] = True
            except ValueError:
                middle = (first + last) // 2
                pending += [(first, middle), (middle + 1, last)] if first < last else []
        return sound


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
