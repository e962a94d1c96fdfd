"""One model fitted to each of many groups of rows."""

from __future__ import annotations

import copy
import warnings
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import islice
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from probgraph.compiler import BLOCK_ROWS
from probgraph.fitting.arguments import (
    as_mapping,
    as_seed,
    as_workers,
    check_search,
    progress_bar,
    warn_of,
)
from probgraph.fitting.columns import are_missing, computed, numbered
from probgraph.fitting.diagnosis import VERIFIED, ConvergenceWarning
from probgraph.fitting.evaluation import GroupLikelihood, has_batched_plans
from probgraph.fitting.geometry import LikelihoodGeometry
from probgraph.fitting.group_fits import MOST_NOTES, GroupFits
from probgraph.fitting.joint import JointLikelihood, joined
from probgraph.fitting.likelihoods import Covariates, Likelihood
from probgraph.fitting.limits import is_saturated
from probgraph.fitting.missing import Missing, labels_of_kept
from probgraph.fitting.model import TRACES, ModelLike, changed
from probgraph.fitting.observations import Censored, Observations, loaded_together
from probgraph.fitting.reading import mispaired, read_labels
from probgraph.fitting.regression.specification import Regression
from probgraph.fitting.reports import Frozen, by_name, read_only
from probgraph.fitting.result import FitResult
from probgraph.fitting.solve import candidate_starts, solve
from probgraph.fitting.space import Parameter
from probgraph.fitting.terms import DataTerm
from probgraph.fitting.validation import kinds_of, summarise
from probgraph.graph import Array
from probgraph.optimize import RIVAL_MARGIN, Maxima, Optimum, Options, Unconstrained, restarts
from probgraph.pickling import State, Stored

# The median start of this many groups is safe from a few odd ones.
_EXAMPLES = 9
# Each group that needs its own start holds a trace, so only this many are in memory at once.
_TRACED_AT_ONCE = 2048


def fit_groups(
    model: ModelLike | Regression,
    data: ArrayLike | Censored,
    groups: ArrayLike,
    *,
    init: Mapping[str, ArrayLike | Parameter] | None = None,
    fixed: Mapping[str, ArrayLike] | None = None,
    covariates: Covariates = None,
    weights: ArrayLike | None = None,
    truncation: tuple[ArrayLike | None, ArrayLike | None] | None = None,
    missing: Missing = "raise",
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
        model: As for `fit`. A `Regression` codes the rows of all groups together, so that a
            coefficient means the same in each.
        data: The observations of all the groups, or `Censored`.
        groups: A label for each row: a number, text, a date, or a tuple of them.
        init: Starting values, the same for all groups. This and the rest are as for `fit`.

    Returns:
        Estimates, errors and a status for each group. One with bad data has the status "failed".

    Raises:
        ValueError: For arguments with which no group can be fitted.

    Warns:
        ConvergenceWarning: Once, if some groups have no verified maximum.
        UserWarning: If the input is ambiguous, as for `fit`.

    Examples:
        >>> fits = pg.fit_groups(dist.Poisson, [1, 5, 3, 7], ["a", "b", "a", "b"])
        >>> fits.params["rate"].round(2)
        array([2., 6.])
    """
    check_search(method, max_iterations)
    options = Options(method, max_iterations, seed=as_seed(seed))
    if isinstance(model, Regression) and any(x.has_effects for x in model._formulas.values()):
        raise ValueError(
            "fit_groups takes no random effects or smooths. Call pg.fit for each group or, to "
            "let the groups share what they know, once with (1 | group) in the formula."
        )
    whole = Likelihood._lenient(model, data, covariates, weights, truncation, missing)
    with np.errstate(all="ignore"):
        result = Groups(whole, groups, init, fixed, options).fit(as_workers(workers), progress)
    warn_of(result._doubts)
    if not result.converged.all():
        summary = f"Some groups have no verified maximum: {result._tally()}."
        warnings.warn(f"{summary} {result._complaints()[0]}", ConvergenceWarning, stacklevel=2)
    return result


class Groups(Stored):
    """Rows sorted into groups, which are numbered in the order of their labels."""

    def __init__(self, whole: Likelihood, labels: Any, init: Any, fixed: Any, how: Options) -> None:
        groups, lacks_label = read_labels(labels, "groups"), None
        if whole._missing == "drop" and groups.values.shape[:1] == (len(whole._rows),):
            is_gap = are_missing(*computed([groups.values])).reshape(len(whole._rows), -1)
            lacks_label = np.asarray(is_gap.any(axis=1)) if is_gap.any() else None
        whole = whole._complete(init, fixed, lacks_label)
        self._init, self._options = dict(as_mapping(init, "init")), how
        rows, self._shared, indexes = whole._split(as_mapping(fixed, "fixed"))
        self._doubts = mispaired(indexes | {"groups": groups.index})
        (rows,), labels = loaded_together([rows], groups.values)
        self._labels, numbers = numbered(
            labels_of_kept(labels, whole._kept, "groups"), len(rows), "groups"
        )
        self._group_doubts: dict[int, list[str]] = {}
        # Narrow integers are sorted by radix, in linear time.
        order = np.argsort(numbers.astype(np.min_scalar_type(len(self._labels))), kind="stable")
        self._rows, self._sizes = rows.take(order), np.bincount(numbers)
        self._edges = np.concatenate([[0], np.cumsum(self._sizes)])
        self._errors: dict[int, ValueError] = {}
        # A result keeps all this, so the rows are held once: sorted, and in a copy of their own.
        given, self._whole = whole._given, copy.copy(whole)
        inputs = {
            k: replace(x, values=self._rows.covariates[k]) for k, x in given.covariates.items()
        }
        self._whole._given = replace(given, rows=self._rows, covariates=inputs, indexes={})

    def fit(self, workers: int, progress: bool | None) -> GroupFits:
        options, by_size = self._options, np.argsort(-self._sizes, kind="stable").tolist()
        if not (examples := [x for _, x in islice(self._traced(by_size, workers), _EXAMPLES)]):
            raise self._errors[by_size[0]]
        size, observed = examples[0].space.size, self._rows.lower.size
        if size > 1 and is_saturated(len(self._labels), observed):
            raise ValueError(
                f"groups has {len(self._labels):,} labels for {len(self._rows):,} rows, and one "
                f"row cannot determine {size} parameters. Group by a column whose values repeat."
            )
        builder, batch = _Builder(self._labels, examples[0]), None
        # A group of more than a block's rows already spreads the cost of each NumPy call.
        is_batched = self._are_sound() & (self._sizes <= BLOCK_ROWS)
        batched = np.flatnonzero(is_batched)
        if len(batched) > 1 and options.method != "lbfgs" and options.max_iterations is None:
            batch = self._batch(examples[0], is_batched)
        if batch and (start := _common_start(examples)) is not None:
            builder.enter_batch(batched, batch.maximize(batched, np.tile(start, (len(batched), 1))))

        remaining = np.flatnonzero(builder.status == "").tolist()
        with progress_bar(progress, "Fitting groups", len(remaining)) as tick:
            traced = self._traced(remaining, workers)
            while joints := dict(islice(traced, _TRACED_AT_ONCE)):
                together = {group: each for group, each in joints.items() if is_batched[group]}
                optima = _from_own_starts(batch, together) if batch else {}
                for group, joint in joints.items():
                    try:
                        optimum = optima.get(group) or solve(joint, options)
                    except ValueError as error:
                        self._errors[group] = error
                    else:
                        builder.enter(group, FitResult._of(joint, optimum))
                    tick()
        n_obs = np.add.reduceat(self._rows.frequencies, self._edges[:-1])
        doubts = dict.fromkeys(self._doubts, "")
        for group, own in sorted(self._group_doubts.items()):
            doubts |= {x: f"Group {self._labels[group]}: " for x in own if x not in doubts}
        shown = tuple(prefix + doubt for doubt, prefix in doubts.items())
        fits = builder.result(n_obs, self._errors, shown[: len(self._doubts) + MOST_NOTES])
        dropped = 0 if self._whole._kept is None else int(np.count_nonzero(~self._whole._kept))
        return replace(fits, _n_dropped=dropped, _source=self)

    def result_of(self, group: int, params: Mapping[str, Array] | None) -> FitResult:
        """One group's own fit, which starts from its `params` if they are a regular maximum."""
        for _, joint in self._traced([group], workers=1):
            start = None if params is None else joint.space.coordinates(params)
            return FitResult._of(joint, solve(joint, self._options, start))
        raise self._errors[group]

    def _stored_state(self) -> State:
        return vars(self) | {"_options": (*self._options[:2], self._options.seed)}

    @classmethod
    def _from_stored(cls, state: State) -> Self:
        method, limit, seed = state["_options"]
        return super()._from_stored(state | {"_options": Options(method, limit, seed=seed)})

    def _rows_of(self, first: int, last: int) -> Observations:
        return self._rows.take(slice(self._edges[first], self._edges[last + 1]))

    def _are_sound(self) -> Array:
        """Which groups have no bad row. Runs of groups are halved until they pass or are one."""
        sound, pending = np.zeros(len(self._labels), bool), [(0, len(self._labels) - 1)]
        while pending:
            first, last = pending.pop()
            try:
                summarise(self._rows_of(first, last))
                sound[first : last + 1] = True
            except ValueError:
                middle = (first + last) // 2
                pending += [(first, middle), (middle + 1, last)] if first < last else []
        return sound

    def _traced(self, groups: Iterable[int], workers: int) -> Iterator[tuple[int, JointLikelihood]]:
        """The likelihood that `fit` would maximise for each group."""
        own, seed = copy.copy(self._whole), self._options.seed
        own._kept = None
        for group in groups:
            columns = dict((rows := self._rows_of(group, group)).covariates)
            rows = replace(rows, covariates={k: columns.pop(k) for k in own._given.covariates})
            own._given = replace(own._given, rows=rows)
            try:
                joint = joined([own], self._init, self._shared | columns, None, seed, workers)
                self._group_doubts[group] = joint.doubts
                yield group, joint
            except ValueError as error:
                self._errors[group] = error

    def _batch(self, example: JointLikelihood, chosen: Array) -> GroupLikelihood | None:
        """The batched form of the groups in a mask, if the model has one."""
        (term,), space, rows = example.data, example.space, self._rows
        is_complete = set(term.model.covariates) == set(rows.covariates)
        has_classes = self._whole._given.categories
        if term.model.mixes_rows or has_classes or space.is_tied.any() or not is_complete:
            return None
        # Groups are read one by one if some index is doubtful, or some categories must be coded.
        given, shown = self._whole._given.covariates, term.model.covariates
        if any((shown[name].levels or {}) != each.levels for name, each in given.items()):
            return None
        owners = np.repeat(np.arange(len(chosen)), self._sizes)
        if not chosen.all():
            rows, owners = rows.take(np.flatnonzero(chosen[owners])), owners[chosen[owners]]
        if len(rows) and term.model.index_faults(rows):
            return None
        values = rows.lower.reshape(len(rows), *term.observations.lower.shape[1:])
        rows = replace(rows, lower=values, weights=rows.frequencies)
        return batch_of(term, rows, owners, len(chosen))


def batch_of(
    term: DataTerm, rows: Observations, owners: Array, count: int
) -> GroupLikelihood | None:
    """A term's model on weighted rows, sorted into `count` groups, if it has a batched form."""
    if term.model.mixes_rows or term.traits.has_kink or not term.space.size:
        return None
    model = changed(term.model, TRACES, kinds=frozenset(kinds_of(rows)))
    is_separable = model.kinds and not model.trace.mixing(model.kinds, rows)
    if not (is_separable and has_batched_plans(model)):
        return None
    return GroupLikelihood(model, *_tallied(rows, owners), count, term.workers)


def _tallied(rows: Observations, owners: Array) -> tuple[Observations, Array]:
    """Weighted rows and their groups, with the repeats merged if all are small whole numbers."""
    if len(rows.columns) > 2 or rows.lower.ndim > 1:
        return rows, owners
    steps = rows.lower - (least := rows.lower.min())
    width = steps.max() + 1
    if not width * (owners[-1] + 1) <= len(rows) or (rows.lower % 1 + rows.frequencies % 1).any():
        return rows, owners
    totals = np.bincount((owners * width + steps).astype(np.intp), rows.weights)
    owners, steps = np.divmod(cells := np.flatnonzero(totals), int(width))
    return replace(rows, lower=least + steps, weights=totals[cells]), owners


def _common_start(examples: list[JointLikelihood]) -> Array | None:
    """One start for all groups, if `fit` would use the same or if the start does not matter."""
    model, baseline = examples[0].data[0].model, examples[0].data[0].baseline
    has_own = (model.is_guessed or model.can_guess or baseline) and not model.traits.single_peak
    if has_own or model.traits.has_caveats or model.traits.thresholds:
        return None
    return np.asarray(np.median([x.space.origin for x in examples], axis=0))


def _from_own_starts(batch: GroupLikelihood, joints: dict[int, JointLikelihood]) -> dict[int, Any]:
    """The optima of the groups that converge from every start that `fit` would try."""
    pairs, optima, again = {}, {}, {}
    for group, joint in joints.items():
        _, (first, *others), spare = candidate_starts(joint)
        pairs.update({} if others else {group: (first, [first, *spare][-1])})  # No mixtures.
    if not pairs:
        return {}
    groups = np.array(list(pairs))
    given, guessed = map(np.array, zip(*pairs.values(), strict=True))
    before, after = (batch.evaluate(groups, z).value for z in (given, guessed))
    keeps_given: Array = after <= before + batch.weights[groups]
    starts = np.where(keeps_given[:, None], given, guessed)
    for group, z, value, factor in zip(pairs, *batch.maximize(groups, starts), strict=True):
        joint, u = joints[group], batch.bounds.unconstrain(z)
        geometry = LikelihoodGeometry(joint)
        found = Optimum(z, u, value, "optimum", "regular", covariance_factor=factor)
        if np.isfinite(value) and geometry.review(found).converged:
            objective, optima[group] = Unconstrained(joint.sum_of(joint.terms), batch.bounds), found
            again[group] = restarts(objective, found, u, geometry, joint.seed)
    for turn in range(max(map(len, again.values()), default=0)):
        groups = np.array([group for group in optima if again[group]], np.intp)
        points = np.reshape([again[group][turn] for group in groups], (-1, given.shape[1]))
        values = batch.maximize(groups, batch.bounds.constrain(points)).value
        for group, value in zip(groups, values - RIVAL_MARGIN * batch.units[groups], strict=True):
            if not value <= optima[group].value:
                del optima[group]
    return optima


class _Builder:
    """Collects results that are shaped like those of an example. An open group has no status."""

    def __init__(self, labels: Array, example: JointLikelihood) -> None:
        self._labels, self._example, count = labels, example, len(labels)
        width = sum(value.size for value in example.space.start.values())
        self._params, self._stderr = np.full((2, count, width), np.nan)
        self._values = np.full(count, np.nan)
        self.status, self._message = np.full((2, count), "", object)

    def enter_batch(self, groups: Array, maxima: Maxima) -> None:
        done = np.isfinite(maxima.value)
        groups, (z, value, factor) = groups[done], (field[done] for field in maxima)
        self._params[groups], self._stderr[groups] = z, np.hypot.reduce(abs(factor), axis=2)
        self._values[groups] = value
        self.status[groups], self._message[groups] = "optimum", VERIFIED

    def enter(self, group: int, result: FitResult) -> None:
        for name, value in self._example.space.start.items():
            if result.params[name].shape != value.shape:
                raise ValueError(
                    f"{name} has shape {result.params[name].shape} in group "
                    f"{self._labels[group]}, but {value.shape} in another. "
                    "Pass a distribution, not a family, to give every group the same shape."
                )
        for rows, found in ((self._params, result.params), (self._stderr, result.stderr)):
            rows[group] = [x for value in found.values() for x in value.flat]
        self._values[group] = result.log_likelihood
        self.status[group], self._message[group] = result.status, result.message

    def result(
        self, n_obs: Array, errors: Mapping[int, ValueError], doubts: tuple[str, ...]
    ) -> GroupFits:
        for group, error in errors.items():
            self.status[group], self._message[group] = "failed", str(error)
        example, labels = self._example, read_only(self._labels)
        found = (by_name(each, example.space.start) for each in (self._params, self._stderr))
        params, stderr = map(Frozen, found)
        rest = map(read_only, (self._values, n_obs, self.status.astype(str), self._message))
        return GroupFits(
            labels, params, stderr, *rest, _axis_names=example.axis_names, _doubts=doubts
        )
