"""Which groups climb together, and from where, so that each ends as `fit` would end it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from probgraph import distributions as dist
from probgraph.fitting.groups.newton import Climber, Peaks
from probgraph.fitting.problem import Problem
from probgraph.fitting.search import caveats
from probgraph.fitting.search.bounds import Bounds
from probgraph.fitting.search.outcome import Outcome
from probgraph.fitting.search.solve import objective_for
from probgraph.fitting.search.starts import other_starts, second_looks
from probgraph.fitting.search.wording import VERIFIED
from probgraph.graph import Array

# Exponential families, and the location-scale families with a log-concave density in x or log x:
# their likelihood has one peak, so any start that reaches a maximum has reached that of `fit`.
_SINGLE_PEAKED = {
    *(dist.Bernoulli, dist.Beta, dist.Binomial, dist.Chi2, dist.Exponential, dist.Gamma),
    *(dist.Geometric, dist.HalfNormal, dist.InverseGamma, dist.InverseGaussian, dist.Poisson),
    *(dist.Gumbel, dist.Logistic, dist.LogLogistic, dist.LogNormal, dist.Normal, dist.Weibull),
}


def common_start(examples: Sequence[Problem]) -> Array | None:
    """One start for all groups, if `fit` would use the same or if the start does not matter."""
    source, formulas = examples[0].model.source, examples[0].formulas
    is_law = isinstance(source, dist.Distribution)
    if formulas.has_caveats or (is_law and type(source) not in _SINGLE_PEAKED):
        return None
    start: Array = np.median([_own_start(each) for each in examples], axis=0)
    return start


def from_own_starts(climber: Climber, problems: Mapping[int, Problem]) -> dict[int, Outcome]:
    """The outcomes of the groups that settle from every start that `fit` would try."""
    starts = dict(_first_starts(climber, problems))
    outcomes = _outcomes(climber, starts)
    looks = {}
    for group, outcome in outcomes.items():
        problem = problems[group]
        bounds = Bounds(problem.layout.low, problem.layout.high)
        objective = objective_for(problem, problem.likelihood(), bounds)
        outcomes[group] = caveats.applied(problem, outcome)
        looks[group] = [bounds.constrain(u)[0] for u in second_looks(problem, objective, outcome)]
    for turn in range(max(map(len, looks.values()), default=0)):
        starts = {group: looks[group][turn] for group in outcomes if looks[group]}
        for group, value in zip(starts, _climb(climber, starts).value, strict=True):
            if not value <= outcomes[group].value + 1e-8 * climber.likelihood.units[group]:
                del outcomes[group]
    return {group: outcome for group, outcome in outcomes.items() if outcome.converged}


def _own_start(problem: Problem) -> Array:
    return problem.layout.coordinates(problem.model.start)


def _first_starts(climber: Climber, problems: Mapping[int, Problem]) -> Iterator[tuple[int, Array]]:
    """Each group's given start, or its guess if that is far better. Mixtures are left out."""
    choices = {}
    for group, problem in problems.items():
        scattered, spare = other_starts(problem)
        if not scattered:
            choices[group] = [_own_start(problem), *spare]
    if not choices:
        return
    groups, likelihood = np.array(list(choices)), climber.likelihood
    given, guessed = (
        likelihood.evaluate(groups, np.transpose([each[end] for each in choices.values()])).value
        for end in (0, -1)
    )
    prefers_guess = ~(guessed <= given + likelihood.weights[groups])
    for (group, each), is_preferred in zip(choices.items(), prefers_guess, strict=True):
        yield group, each[-1 if is_preferred else 0]


def _climb(climber: Climber, starts: Mapping[int, Array]) -> Peaks:
    points = np.reshape(list(starts.values()), (len(starts), climber.layout.size))
    return climber.climb(np.array(list(starts), np.intp), points)


def _outcomes(climber: Climber, starts: Mapping[int, Array]) -> dict[int, Outcome]:
    return {
        group: Outcome(z, value, "optimum", VERIFIED, spread)
        for group, z, value, spread in zip(starts, *_climb(climber, starts), strict=True)
        if np.isfinite(value)
    }
