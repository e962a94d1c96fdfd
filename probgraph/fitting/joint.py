"""What is maximised: a sum of terms and priors over one space of parameters."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, TypeAlias

import numpy as np

from probgraph.distributions import Distribution
from probgraph.distributions.scipy_families import adopted
from probgraph.fitting.arguments import as_mapping, check_call, name_of, unset_defaults
from probgraph.fitting.effects.base import Effects
from probgraph.fitting.evaluation import RowBlock
from probgraph.fitting.labels import AxisNames, Entry
from probgraph.fitting.likelihoods import Likelihood, fixed_values
from probgraph.fitting.limits import is_saturated
from probgraph.fitting.missing import dropped_note
from probgraph.fitting.model import argument_names, is_family
from probgraph.fitting.regression.model import Predictor, RegressionModel
from probgraph.fitting.regression.specification import Regression
from probgraph.fitting.reports import counted
from probgraph.fitting.space import ParameterSpace
from probgraph.fitting.terms import DataTerm, FunctionTerm, Term
from probgraph.graph import Array, ValueLike, topological_order, value_inputs
from probgraph.optimize import Bounds, Objective, Sum, Unconstrained
from probgraph.pickling import Stored

TermLike: TypeAlias = Likelihood | Callable[..., ValueLike]
Priors: TypeAlias = Mapping[str, Distribution | Callable[..., Distribution]]
_Values: TypeAlias = Mapping[str, Any]
# The arguments that something takes; None if it takes any.
_Names: TypeAlias = list[str] | None

# A relative move that no rounding undoes, and that leaves a start as valid as it was.
_SLIGHT = 2.0**-30


@dataclass(frozen=True, eq=False)
class JointLikelihood(Stored):
    """Terms and priors, each in some parameters of the `space`."""

    space: ParameterSpace
    terms: tuple[Term, ...]
    priors: tuple[FunctionTerm, ...] = ()
    seed: int = 0
    stated_n_obs: float | None = None

    @property
    def name(self) -> str:
        return " + ".join(x.model.name if isinstance(x, DataTerm) else x.name for x in self.terms)

    @property
    def title(self) -> str:
        names = self.name.replace("<lambda>", "function")
        return self.data[0].model.title if self.has_one_law else names

    @property
    def full_title(self) -> str:
        """The title or, to tell regressions apart, their formulas."""
        return self.name if self.predictors else self.title

    @property
    def predictors(self) -> list[Predictor]:
        models = (term.model for term in self.data)
        return [x for each in models if isinstance(each, RegressionModel) for x in each.predictors]

    @property
    def data_title(self) -> str:
        title = "the data" if math.isnan(self.n_obs) else counted(self.n_obs, "observation")
        if self.has_one_law and self.stated_n_obs is None:
            title = self.data[0].data_title
        return title + dropped_note(self.n_dropped)

    @property
    def n_obs(self) -> float:
        """The number of observations; NaN if some term does not say."""
        return self.stated_n_obs or sum(term.n_obs for term in self.terms)

    @cached_property
    def data(self) -> list[DataTerm]:
        return [term for term in self.terms if isinstance(term, DataTerm)]

    @property
    def effects(self) -> list[tuple[DataTerm, Effects]]:
        """The terms that integrate something out, each with what that is."""
        return [(term, term.effects) for term in self.data if term.effects]

    def require_no_effects(self, what: str, cure: str) -> None:
        if self.effects:
            raise ValueError(
                f"{what} needs a likelihood that is a sum over rows, but random effects, smooths "
                f"and REML tie the rows together. {cure}"
            )

    @property
    def functions(self) -> list[FunctionTerm]:
        return [term for term in self.terms if isinstance(term, FunctionTerm)]

    @property
    def parts(self) -> list[Term]:
        return [*self.terms, *self.priors]

    @property
    def differenced(self) -> list[str]:
        """The families of SciPy's in it that are differentiated numerically."""
        return sorted({name for term in self.parts for name in term.traits.differenced})

    @property
    def obstacles(self) -> list[str]:
        """For each term that has no specialised plan, its name and the reason."""
        names = (x.model.name if isinstance(x, DataTerm) else x.name for x in self.terms)
        return [
            f"{name}: {x.obstacle}" for name, x in zip(names, self.terms, strict=True) if x.obstacle
        ]

    @property
    def doubts(self) -> list[str]:
        """What the input may have been meant to say, other than what is fitted."""
        doubts = [doubt for term in self.data for doubt in term.doubts]
        if self.space.size:
            return doubts
        calls = [(x.source, [*x.fixed]) for x in self.functions]
        calls += [(x.model.source, [*x.model.fixed, *x.model.covariates]) for x in self.data]
        if unset := [name for source, given in calls for name in unset_defaults(source, given)]:
            doubts.append(
                "Nothing is estimated, because `init` is missing: the defaults of "
                f"{', '.join(unset)} are constants. Pass init={{{unset[0]!r}: ...}} to estimate, "
                "or `fixed` to hold."
            )
        return doubts

    @property
    def n_dropped(self) -> int:
        return sum(term.n_dropped for term in self.data)

    @property
    def kept(self) -> Array | None:
        """Which of the rows that were given it has, term after term; None if it dropped none."""
        if not self.n_dropped:
            return None
        masks = [x.kept if isinstance(x, DataTerm) else None for x in self.terms]
        pairs = zip(masks, self.frequencies(), strict=True)
        return np.concatenate([np.ones(len(rows), bool) if x is None else x for x, rows in pairs])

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
        return {k: x for term in reversed(self.data) for k, x in term.model.axis_names().items()}

    def label(self, index: int | np.intp) -> str:
        """A coordinate's label. Those of a tied parameter all have its name."""
        name, span, shape, tie = next(x for x in self.space.slots.values() if index < x.span.stop)
        where = () if tie else tuple(map(int, np.unravel_index(index - span.start, shape)))
        return Entry(name, where).label(self.axis_names)

    def positions(self, term: Term) -> Array:
        """Where a term's coordinates lie among all."""
        spans = (self.space.slots[name].span for name in term.space.start)
        return np.concatenate([np.arange(0), *(np.arange(x.start, x.stop) for x in spans)])

    def sum_of(self, terms: Sequence[Term]) -> Objective:
        """A new evaluator of some of the terms and priors, in all the coordinates."""
        if len(terms) == 1 and terms[0].space is self.space:
            return terms[0].objective()
        return Sum([(term.objective(), self.positions(term)) for term in terms])

    def objective(self) -> Unconstrained:
        return Unconstrained(self.sum_of(self.parts), self.bounds)

    def with_terms(self, terms: Iterable[Term]) -> Self:
        return replace(self, terms=tuple(terms))

    def frequencies(self) -> list[Array]:
        """For each term, how many times each row counts. Raises if some term has no rows."""
        return [term.frequencies() for term in self.terms]

    def scores(self, z: Array) -> Array:
        """Each row's gradient in the coordinates, term after term."""
        scores = np.zeros((sum(map(len, self.frequencies())), len(z)))
        for places, block in self.score_blocks(z):
            scores[places] = block
        return scores

    def score_blocks(self, z: Array) -> Iterator[RowBlock]:
        """The same a block at a time, for work that need not hold them all."""
        first = 0
        for term, weights in zip(self.terms, self.frequencies(), strict=True):
            at = self.positions(term)
            for places, own in term.scores(z[at]) if at.size else ():
                block = np.zeros((len(places), len(z)))
                block[:, at] = own
                yield first + places, block
            first += len(weights)

    @cached_property
    def bounds(self) -> Bounds:
        """The coordinates' ranges, narrowed so that an end of the support spares the data."""
        low, high = self.space.low.copy(), self.space.high.copy()
        for (term, side), index in self.end_coordinates.items():
            least, most = term.summary.least, term.summary.most
            if side == "low" and low[index] < least:
                high[index] = min(high[index], least)
            elif side == "high" and high[index] > most:
                low[index] = max(low[index], most)
        return Bounds(low, high, self.space.is_logit)

    @cached_property
    def end_coordinates(self) -> dict[tuple[DataTerm, str], int]:
        """The coordinates that are themselves an end of a support, by its term and its side."""
        ends = ((x, side) for x in self.data if not x.effects for side in x.traits.moving_ends)
        return {end: at for end in ends if (at := self._end_coordinate(*end)) is not None}

    def _end_coordinate(self, term: DataTerm, side: str) -> int | None:
        """The coordinate, if any, that an end of the support equals at two unrelated points."""
        space, ranges = self.space, Bounds(self.space.low, self.space.high)
        u = ranges.unconstrain(space.origin)
        moved = ranges.constrain(u + _SLIGHT * (1 + np.abs(u)) * np.linspace(1, 2, len(u)))
        matches = np.ones(len(u), bool)
        for z in (moved, space.origin):
            try:
                ends = np.asarray(getattr(term.law(space.params(z)).support, side))
            except ValueError:
                return None
            matches &= (ends.min() == z) & (ends.max() == z)
            if not matches.any():
                return None
        return int(matches.argmax())


@np.errstate(all="ignore")
def joined(
    given: Sequence[TermLike], init: Any, fixed: Any, prior: Any, seed: int, workers: int
) -> JointLikelihood:
    """Trace the terms and the priors, each with the parameters that it names."""
    fixed, prior = as_mapping(fixed, "fixed"), as_mapping(prior, "prior")
    prior = {target: adopted(law) for target, law in prior.items()}
    init = {name: x for name, x in as_mapping(init, "init").items() if name not in fixed}
    if laws := [each for each in given if adopted(each) is not each]:
        raise TypeError(
            f"log_likelihood holds SciPy's {name_of(adopted(laws[0]))}, which has no data. Pass "
            "pg.Likelihood(model, data), or call pg.fit(model, data)."
        )
    if len(given) == 1 and isinstance(given[0], Likelihood) and not prior:
        term = given[0]._term(init, fixed, seed, workers)
        return JointLikelihood(term.space, (term,), seed=seed)

    taken = [_taken(x._model if isinstance(x, Likelihood) else x) for x in given]
    hyper = {target: _prior_names(target, law) for target, law in prior.items()}
    named = dict.fromkeys(name for names in [*taken, *hyper.values()] for name in names or ())
    if None not in taken and (unknown := [name for name in [*init, *fixed] if name not in named]):
        raise ValueError(
            f"{'init' if unknown[0] in init else 'fixed'} names {unknown[0]!r}, but no term uses "
            f"it. The terms take: {', '.join(named) or 'nothing'}."
        )
    terms: dict[int, Term] = {}
    # A law needs no `init`, so the starts that it brings can serve the functions too.
    is_law = [isinstance(each, Likelihood) and each._needs_no_init for each in given]
    starts: dict[str, Any] = dict(init)
    for index in sorted(range(len(given)), key=lambda index: not is_law[index]):
        each, held = given[index], _chosen(fixed, taken[index])
        own = _chosen(init if is_law[index] else starts, taken[index])
        if isinstance(each, Likelihood):
            terms[index] = each._term(own, held, seed, workers)
        else:
            check_call(each, "function", own | held)
            terms[index] = FunctionTerm(each, ParameterSpace.of(own), fixed_values(held))
        if is_law[index]:  # A regression makes coefficients of a rough value in `init`.
            brought = terms[index].space.start
            starts = {**brought, **starts, **_chosen(brought, [*init])}

    listed = [terms[index] for index in range(len(given))]
    order = [*listed[0].space.start, *init] if is_law == [True] else [*init]
    known = {name: starts[name] for name in [*order, *starts]}
    priors = [_prior(name, law, hyper[name], known, fixed) for name, law in prior.items()]
    space = _merged(known, listed, priors)
    placed = tuple(x.within(space) for x in listed), tuple(x.within(space) for x in priors)
    return JointLikelihood(space, *placed, seed)


def require_all_used(joint: JointLikelihood) -> None:
    """Refuse a parameter on which neither a term nor the prior of another depends."""
    used = {name for x in joint.priors for name in x.traits.used if name != x.target}
    used.update(name for term in joint.functions for name in term.traits.used)
    used.update(name for term, effects in joint.effects for name in effects.variances(term))
    for term in joint.data:
        trace = term.model.trace
        rows = [trace.row_graph(kind, term.observations).rows for kind in term.summary.kinds]
        reached = set(topological_order(rows, value_inputs))
        used.update(name for name, x in trace.params.items() if x in reached)
    if unused := [name for name in joint.space.start if name not in used]:
        raise ValueError(
            f"init names {unused[0]!r}, but no term uses it: nothing in {joint.name} depends on "
            "its value. Use it, or remove it from init."
        )


def require_enough_data(joint: JointLikelihood) -> None:
    """Refuse a huge parameter that has no prior, and about an entry for each observed number."""
    if joint.functions:  # They do not say how much they have observed.
        return
    rows = [(x.observations.lower.shape, x.n_obs) for x in joint.data]
    observed = sum(max(shape[0], weight) * math.prod(shape[1:]) for shape, weight in rows)
    for name, span, _, _ in joint.space.slots.values():
        size = span.stop - span.start
        if is_saturated(size, observed) and all(x.target != name for x in joint.priors):
            raise ValueError(
                f"{name} has {size:,} free entries for {observed:,.0f} observed numbers, which are "
                "too few to estimate them. Index by a column whose values repeat, choose a smaller "
                f'model, or give {name} a prior. With method="lbfgs" it is tried all the same.'
            )


def _taken(source: Any) -> _Names:
    return source._arguments if isinstance(source, Regression) else argument_names(source)


def _chosen(values: Mapping[str, Any], names: Sequence[str] | None) -> dict[str, Any]:
    return {name: x for name, x in values.items() if names is None or name in names}


def _prior_names(target: str, law: object) -> list[str] | None:
    if isinstance(law, Distribution):
        return []
    if is_family(law) or not callable(law):
        raise TypeError(
            f"prior[{target!r}] must be one of probgraph's distributions or SciPy's, such as "
            f"dist.Normal(0.0, 1.0), or a function that returns one, but it is {law!r}."
        )
    if target in (argument_names(law) or ()):
        raise ValueError(
            f"prior[{target!r}] takes {target} itself. It must return its distribution, "
            "given other parameters; add a log density of your own as a term of pg.maximize."
        )
    return argument_names(law)


def _prior(target: str, law: Any, names: _Names, init: _Values, fixed: _Values) -> FunctionTerm:
    if target not in init and target not in fixed:
        raise ValueError(f"prior names {target!r}, but the parameters are: {', '.join(init)}.")
    own, held = (_chosen(x, None if names is None else [target, *names]) for x in (init, fixed))
    if not isinstance(law, Distribution):
        check_call(law, "prior", {name: x for name, x in (own | held).items() if name != target})
    return FunctionTerm(law, ParameterSpace.of(own), fixed_values(held), target)


def _merged(init: _Values, terms: list[Term], priors: list[FunctionTerm]) -> ParameterSpace:
    """The space in which each parameter lies in the range that every term gives it."""
    names = {name for each in [*terms, *priors] for name in each.space.start}
    space = ParameterSpace.of({name: x for name, x in init.items() if name in names})
    for term in terms:
        for name, value in term.space.start.items():
            if value.shape != space.start[name].shape:
                raise ValueError(
                    f"{name} has shape {value.shape} in one term, but {space.start[name].shape} "
                    "in another. A shared name is a shared parameter: rename one of them."
                )
        space = space.narrowed(term.space.constraints.items())
    return space.narrowed(pair for prior in priors for pair in prior.traits.ranges)
