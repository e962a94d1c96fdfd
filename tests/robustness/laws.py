"""Every public distribution, as a function of arrays, with ordinary arguments and points."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from probgraph import bijectors as bij
from probgraph import distributions as dist
from tests.families.cases import CASES

SHARES, TRIANGLE = [0.25, 0.75], [[1.5, 0.0], [-0.4, 0.7]]


@dataclass
class Subject:
    name: str
    build: Callable
    arguments: list

    def __post_init__(self):
        self.arguments = [np.asarray(each, float) for each in self.arguments]
        self.law = self.build(*self.arguments)
        self.points = self.law.sample(3, seed=0)

    def __str__(self):
        return self.name


def _family(case):
    return Subject(
        str(case),
        lambda *values: case.build(**dict(zip(case.typical, values, strict=True))),
        [[value, value] for value in case.typical.values()],
    )


def _categorical(probs):
    return dist.Categorical(probs=probs)


SUBJECTS = [
    *map(_family, CASES),
    Subject("Categorical", _categorical, [SHARES]),
    Subject("Categorical-logits", lambda logits: dist.Categorical(logits=logits), [SHARES]),
    Subject("Dirichlet", dist.Dirichlet, [[2.0, 3.0]]),
    Subject("Multinomial", lambda n, p: dist.Multinomial(n, probs=p), [[4, 7], SHARES]),
    Subject("MultivariateNormalDiag", dist.MultivariateNormalDiag, [[1, 2], SHARES]),
    Subject("MultivariateNormalTriL", dist.MultivariateNormalTriL, [[1, 2], TRIANGLE]),
    Subject("MultivariateStudentT", dist.MultivariateStudentT, [[3, 5], [1, 2], TRIANGLE]),
    Subject("DirichletMultinomial", dist.DirichletMultinomial, [[4, 7], [2.0, 3.0]]),
    Subject(
        "HiddenMarkovModel",
        lambda p, moves, rate: dist.HiddenMarkovModel(
            _categorical(p), _categorical(moves), dist.Poisson(rate), 3
        ),
        [SHARES, [SHARES, SHARES[::-1]], [1, 2]],
    ),
    Subject("Independent", lambda rate: dist.Independent(dist.Poisson(rate)), [[1, 2]]),
    Subject(
        "Truncated",
        lambda loc, low, high: dist.Truncated(dist.Normal(loc, 1.0), low, high),
        [[0, 1], [-1, 0], [2, 3]],
    ),
    Subject(
        "QuantizedDistribution",
        lambda scale, low, high: dist.QuantizedDistribution(dist.Logistic(1, scale), low, high),
        [[1, 2], [-1, 0], [2, 3]],
    ),
    Subject(
        "ZeroInflated",
        lambda rate, probs: dist.ZeroInflated(dist.Poisson(rate), probs=probs),
        [[1, 2], SHARES],
    ),
    Subject("Hurdle", lambda rate, zero: dist.Hurdle(dist.Poisson(rate), zero), [[1, 2], SHARES]),
    Subject(
        "Cured",
        lambda rate, cured: dist.Cured(dist.Exponential(rate), cured),
        [[1, 2], [0.01, 0.02]],
    ),
    Subject(
        "Shifted",
        lambda rate, shift: dist.Shifted(dist.Exponential(rate), shift),
        [[1, 2], [-2, 3]],
    ),
    Subject(
        "Minimum",
        lambda rate, scale: dist.Minimum([dist.Exponential(rate), dist.Weibull(2, scale)]),
        [[1, 2], [2, 3]],
    ),
    Subject(
        "Spliced",
        lambda at, weight: dist.Spliced(dist.Logistic(0, 1), dist.Exponential(1), at, weight),
        [[1, 2], SHARES],
    ),
    Subject("OrderedLogistic", dist.OrderedLogistic, [[-1, 0, 2], [0, 1]]),
    Subject(
        "TransformedDistribution",
        lambda rate, scale: dist.TransformedDistribution(dist.Exponential(rate), bij.Scale(scale)),
        [[1, 2], [-2, 3]],
    ),
    Subject(
        "Mixture",
        lambda p, loc: dist.Mixture(_categorical(p), [dist.Normal(loc, 1), dist.Gamma(2, 1)]),
        [SHARES, [0, 1]],
    ),
    Subject(
        "MixtureSameFamily",
        lambda p, scale: dist.MixtureSameFamily(_categorical(p), dist.Normal([0, 2], scale)),
        [SHARES, [1, 2]],
    ),
]
