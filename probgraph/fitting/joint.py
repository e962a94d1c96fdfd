"""What is maximised: a sum of terms and priors over one space of parameters."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, TypeAlias

import numpy as np

from probgraph.distributions import Distribution
from probgraph.fitting.arguments import as_mapping
from probgraph.fitting.labels import AxisNames
from probgraph.fitting.likelihoods import Likelihood, fixed_value
from probgraph.fitting.model import argument_names, check_call, is_family
from probgraph.fitting.reports import counted
from probgraph.fitting.space import ParameterSpace
from probgraph.fitting.terms import DataTerm, FunctionTerm, Prior, Term
from probgraph.graph import Array, ValueLike, topological_order, value_inputs
from probgraph.optimize import Bounds, Objective, Sum, Unconstrained
from probgraph.pickling import Stored

TermLike: TypeAlias = Likelihood | Callable[..., ValueLike]
Priors: TypeAlias = Mapping[str, Distribution | Callable[..., Distribution]]

# A relative move that no rounding undoes, and that leaves a start as valid as it was.
_SLIGHT = 2.0**-30


@dataclass(frozen=True, eq=False)
class JointLikelihood(Stored):
    """Terms and priors, each in some parameters of the `space`.

    Attributes:
        stated_n_obs: The number of observations, if the user has given it.
    """

    space: ParameterSpace
    terms: tuple[Term, ...]
    priors: tuple[Prior, ...] = ()
    seed: int = 0
    stated_n_obs: float | None = None

    @property
    def name(self) -> str:
        """The names of the terms' families or functions."""
        return " + ".join(term.name for term in self.terms)

    @property
    def title(self) -> str:
        """What a table calls the model."""
        return " + ".join(term.title for term in self.terms)

    @property
    def data_title(self) -> str:
        """What a table calls the data."""
        if self.has_one_law and self.stated_n_obs is None:
            return self.data[0].data_title
        return "the data" if math.isnan(self.n_obs) else counted(self.n_obs, "observation")

    @property
    def n_obs(self) -> float:
        """The number of observations; NaN if some term does not say."""
        return self.stated_n_obs or sum(term.n_obs for term in self.terms)

    @cached_property
    def data(self) -> list[DataTerm]:
        """The terms that are models on data."""
        return [term for term in self.terms if isinstance(term, DataTerm)]

    @property
    def has_one_law(self) -> bool:
        """Whether it is one model on one data set, with or without priors."""
        return len(self.terms) == len(self.data) == 1

    def only_term(self, what: str) -> DataTerm:
        """That model and its data, without which `what` is refused."""
        if not self.has_one_law:
            has = f"{len(self.terms)} terms" if self.terms[1:] else "a bare function"
            raise ValueError(
                f"{what} needs one law and its data, but this likelihood has {has}. Build the law "
                "from `params`, or use pg.fit, with any constraint as a `prior`."
            )
        return self.data[0]

    @cached_property
    def axis_names(self) -> AxisNames:
        """The names of the columns that some parameters' entries multiply."""
        return {k: x for term in reversed(self.data) for k, x in term.model.axis_names().items()}

    def label(self, index: int | np.intp) -> str:
        """What to call a coordinate."""
        return self.space.label(index, self.axis_names)

    def positions(self, term: Term) -> Array:
        """Where a term's coordinates lie among all."""
        return self.space.positions(term.space.start)

    def sum_of(self, terms: Sequence[Term]) -> Objective:
        """A new evaluator of some of the terms and priors, in all the coordinates."""
        if len(terms) == 1 and terms[0].space is self.space:
            return terms[0].objective()
        return Sum([(term.objective(), self.positions(term)) for term in terms])

    def objective(self) -> Unconstrained:
        """A new evaluator of the whole."""
        return Unconstrained(self.sum_of([*self.terms, *self.priors]), self.bounds)

    def with_terms(self, terms: Iterable[Term]) -> Self:
        """The same priors beside other terms in the same parameters."""
        return replace(self, terms=tuple(terms))

    def frequencies(self) -> list[Array]:
        """For each term, how many times each row counts. Raises if some term has no rows."""
        return [term.frequencies() for term in self.terms]

    def scores(self, z: Array) -> Array:
        """Each row's gradient in the coordinates, term after term."""
        blocks = [np.zeros((len(each), len(z))) for each in self.frequencies()]
        for term, block in zip(self.terms, blocks, strict=True):
            if (at := self.positions(term)).size:
                block[:, at] = term.scores(z[at])
        return np.concatenate(blocks)

    @cached_property
    def bounds(self) -> Bounds:
        """The coordinates' ranges, narrowed so that an end of the support spares the data."""
        low, high = self.space.low.copy(), self.space.high.copy()
        for term in self.data:
            for side in term.model.traits.moving_ends:
                index, least, most = self._end(term, side), term.summary.least, term.summary.most
                if index is not None and side == "low" and low[index] < least:
                    high[index] = min(high[index], least)
                elif index is not None and side == "high" and high[index] > most:
                    low[index] = max(low[index], most)
        return Bounds(low, high)

    def _end(self, term: DataTerm, side: str) -> int | None:
        """The coordinate, if any, that an end of the support equals at two unrelated points."""
        space, ranges = self.space, Bounds(self.space.low, self.space.high)
        start = space.coordinates(space.start)
        u = ranges.unconstrain(start)
        moved = ranges.constrain(u + _SLIGHT * (1 + np.abs(u)) * np.linspace(1, 2, len(u)))
        matches = np.ones(len(u), bool)
        for z in (moved, start):
            try:
                ends = np.asarray(getattr(term.law(space.params(z)).support, side))
            except ValueError:
                return None
            matches &= (ends.min() == z) & (ends.max() == z)
            if not matches.any():
                return None
        return int(matches.argmax())


def joined(
    given: Sequence[TermLike],
    init: Mapping[str, Any] | None,
    fixed: Mapping[str, Any] | None,
    prior: Priors | None,
    seed: int,
    workers: int,
) -> JointLikelihood:
    """Trace the terms and the priors, each with the parameters that it names."""
    fixed, prior = as_mapping(fixed, "fixed"), as_mapping(prior, "prior")
    init = {name: x for name, x in as_mapping(init, "init").items() if name not in fixed}
    if len(given) == 1 and isinstance(given[0], Likelihood) and not prior:
        term = given[0]._term(init, fixed, seed, workers)
        return JointLikelihood(term.space, (term,), seed=seed)

    taken = [_names(each) for each in given]
    hyper = {target: _prior_names(target, law) for target, law in prior.items()}
    _check_all_taken(taken, hyper, init=init, fixed=fixed)
    terms: dict[int, Term] = {}
    # A law needs no `init`, so the starts that it brings can serve the functions too.
    is_law = [isinstance(each, Likelihood) and each._is_law for each in given]
    starts: dict[str, Any] = dict(init)
    for index in sorted(range(len(given)), key=lambda index: not is_law[index]):
        each, held = given[index], _chosen(fixed, taken[index])
        own = _chosen(init if is_law[index] else starts, taken[index])
        if isinstance(each, Likelihood):
            terms[index] = each._term(own, held, seed, workers)
        else:
            check_call(each, "function", own | held)
            terms[index] = FunctionTerm(each, ParameterSpace.of(own), _values(held))
        starts = terms[index].space.start | starts if is_law[index] else starts  # type: ignore[operator]

    listed = [terms[index] for index in range(len(given))]
    order = [*listed[0].space.start, *init] if is_law == [True] else [*init]
    known = {name: starts[name] for name in [*order, *starts]}
    priors = [_prior(name, law, hyper[name], known, fixed) for name, law in prior.items()]
    space = _merged(known, listed, priors)
    return JointLikelihood(
        space, tuple(x.within(space) for x in listed), tuple(x.within(space) for x in priors), seed
    )


def require_all_used(joint: JointLikelihood) -> None:
    """Refuse a parameter on which neither a term nor the prior of another depends."""
    used = {name for x in joint.priors for name in x.used if name != x.target}
    for term in joint.terms:
        if isinstance(term, FunctionTerm):
            used.update(term.used)
            continue
        trace = term.model.trace
        rows = [trace.row_graph(kind, term.observations).rows for kind in term.summary.kinds]
        reached = set(topological_order(rows, value_inputs))
        used.update(name for name, x in trace.params.items() if x in reached)
    if unused := [name for name in joint.space.start if name not in used]:
        raise ValueError(
            f"init names {unused[0]!r}, but no term uses it: nothing in {joint.name} depends on "
            "its value. Use it, or remove it from init."
        )


def _names(term: TermLike) -> list[str] | None:
    return argument_names(term._model if isinstance(term, Likelihood) else term)


def _chosen(values: Mapping[str, Any], names: Sequence[str] | None) -> dict[str, Any]:
    return {name: x for name, x in values.items() if names is None or name in names}


def _values(fixed: Mapping[str, Any]) -> dict[str, Any]:
    return {name: fixed_value(value, name) for name, value in fixed.items()}


def _prior_names(target: str, law: object) -> list[str] | None:
    """The other parameters that a prior takes."""
    if isinstance(law, Distribution):
        return []
    if is_family(law) or not callable(law):
        raise TypeError(
            f"prior[{target!r}] must be one of probgraph's distributions, such as "
            f"dist.Normal(0.0, 1.0), or a function that returns one, but it is {law!r}."
        )
    if target in (argument_names(law) or ()):
        raise ValueError(
            f"prior[{target!r}] takes {target} itself. It must return its distribution, "
            "given other parameters; add a log density of your own as a term of pg.maximize."
        )
    return argument_names(law)


def _check_all_taken(
    taken: Sequence[list[str] | None], hyper: Mapping[str, list[str] | None], **given: Iterable[str]
) -> None:
    if None in taken:
        return
    known = dict.fromkeys(name for names in [*taken, *hyper.values()] for name in names or ())
    for what, names in given.items():
        if unknown := [name for name in names if name not in known]:
            raise ValueError(
                f"{what} names {unknown[0]!r}, but no term uses it. The terms take: "
                f"{', '.join(known) or 'nothing'}."
            )


def _prior(
    target: str,
    law: Any,
    names: list[str] | None,
    init: Mapping[str, Any],
    fixed: Mapping[str, Any],
) -> Prior:
    if target not in init and target not in fixed:
        raise ValueError(f"prior names {target!r}, but the parameters are: {', '.join(init)}.")
    own, held = (
        _chosen(each, None if names is None else [target, *names]) for each in (init, fixed)
    )
    if not isinstance(law, Distribution):
        check_call(law, "prior", {name: x for name, x in (own | held).items() if name != target})
    return Prior(law, ParameterSpace.of(own), _values(held), target)


def _merged(init: Mapping[str, Any], terms: list[Term], priors: list[Prior]) -> ParameterSpace:
    """The space in which each parameter lies in the range that every term gives it."""
    names = {name for each in [*terms, *priors] for name in each.space.start}
    space = ParameterSpace.of({name: x for name, x in init.items() if name in names})
    for term in terms:
        for name, value in term.space.start.items():
            if value.shape != space.start[name].shape:
                raise ValueError(
                    f"{name} has shape {value.shape} in {term.name}, but {space.start[name].shape} "
                    "in another term. A shared name is a shared parameter: rename one of them."
                )
        space = space.narrowed(term.space.constraints.items())
    return space.narrowed(pair for prior in priors for pair in prior.ranges())
