"""One model fitted to each of many groups of rows."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import islice
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from probgraph.compiler import BLOCK_ROWS
from probgraph.fitting.arguments import as_mapping, as_seed, as_workers, check_search, progress_bar
from probgraph.fitting.evaluation import GroupLikelihood, has_specialised_plans
from probgraph.fitting.geometry import LikelihoodGeometry
from probgraph.fitting.group_fits import GroupFits, GroupFitsBuilder
from probgraph.fitting.grouping import Grouping
from probgraph.fitting.joint import JointLikelihood, joined
from probgraph.fitting.likelihoods import Likelihood
from probgraph.fitting.messages import ConvergenceWarning
from probgraph.fitting.model import ModelLike
from probgraph.fitting.observations import Censored
from probgraph.fitting.result import FitResult
from probgraph.fitting.solve import candidate_starts, solve
from probgraph.fitting.space import Parameter
from probgraph.fitting.validation import kinds_of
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
from probgraph.optimize.batched import Maxima

# The median start of this many groups is safe from a few odd ones.
_EXAMPLES = 9
# Each group that needs its own start holds a trace, so only this many are in memory at once.
_TRACED_AT_ONCE = 2048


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
