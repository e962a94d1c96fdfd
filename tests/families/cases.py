"""The list of families. Being listed here is all that a family needs to get every shared test."""

from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import strategies as st

from benchmarks.scipy_laws import SCIPY_LAWS
from probgraph import distributions as dist


@dataclass(frozen=True)
class Range:
    """Ordinary values of a parameter, and one of them for the tests that need only one."""

    low: float
    typical: float
    high: float
    whole: bool = False

    def strategy(self):
        if self.whole:
            return st.integers(self.low, self.high).map(float)
        # SciPy, which is the oracle, loses digits for a tail index within rounding of zero.
        return st.floats(self.low, self.high).map(lambda value: round(value, 2))


class Case:
    """One form of a family, with a range for each parameter."""

    def __init__(self, build, *, like=None, **ranges):
        self.build, self.ranges = build, ranges
        self.like = like or SCIPY_LAWS[build.__name__]
        self.typical = {name: float(each.typical) for name, each in ranges.items()}
        self.law = build(**self.typical)
        declared = self.law._declared()
        self.free = [name for name in ranges if declared[name].free]
        self.discrete = self.law.support.integer

    def __str__(self):
        return f"{self.build.__name__}-{list(self.ranges)[-1]}"

    def parameters(self):
        return st.fixed_dictionaries({name: each.strategy() for name, each in self.ranges.items()})

    def with_free(self, *values):
        """The typical law with other values of its free parameters."""
        return self.build(**self.typical | dict(zip(self.free, values, strict=True)))

    @property
    def free_values(self):
        return [self.typical[name] for name in self.free]

    def points(self):
        """A few points well inside the support of the typical law."""
        return np.unique(self.like(**self.typical).ppf([0.03, 0.3, 0.6, 0.97]))


def _by_mean(mean, dispersion):
    odds = mean * dispersion
    return SCIPY_LAWS["NegativeBinomial"](1 / dispersion, probs=odds / (1 + odds))


LOC, SCALE, WIDTH = Range(-3, 0.7, 3), Range(0.1, 1.3, 10), Range(0.1, 0.3, 1.5)
SHAPE, OTHER_SHAPE, INDEX = Range(0.5, 4.5, 40), Range(0.5, 1.7, 40), Range(-0.8, 0.15, 0.8)
PROBS, LOGITS, TRIALS = Range(0.02, 0.35, 0.98), Range(-4, 0.4, 4), Range(1, 12, 200, whole=True)

CASES = [
    Case(dist.Normal, loc=LOC, scale=SCALE),
    Case(dist.LogNormal, loc=LOC, scale=WIDTH),
    Case(dist.HalfNormal, scale=SCALE),
    Case(dist.SkewNormal, loc=LOC, scale=SCALE, skewness=Range(-8, 2.5, 8)),
    Case(dist.Logistic, loc=LOC, scale=SCALE),
    Case(dist.LogLogistic, loc=LOC, scale=WIDTH),
    Case(dist.Laplace, loc=LOC, scale=SCALE),
    Case(dist.Cauchy, loc=LOC, scale=SCALE),
    Case(dist.StudentT, df=SHAPE, loc=LOC, scale=SCALE),
    Case(dist.Uniform, low=LOC, high=Range(3.5, 4, 9)),
    Case(dist.Exponential, rate=SCALE),
    Case(dist.Gamma, concentration=SHAPE, rate=SCALE),
    Case(dist.InverseGamma, concentration=SHAPE, scale=SCALE),
    Case(dist.Chi2, df=SHAPE),
    Case(dist.Beta, concentration1=SHAPE, concentration0=OTHER_SHAPE),
    Case(dist.Weibull, concentration=OTHER_SHAPE, scale=SCALE),
    Case(dist.Gumbel, loc=LOC, scale=SCALE),
    Case(dist.GeneralizedExtremeValue, loc=LOC, scale=SCALE, concentration=INDEX),
    Case(dist.GeneralizedPareto, loc=LOC, scale=SCALE, concentration=INDEX),
    Case(dist.Pareto, concentration=SHAPE, scale=SCALE),
    Case(dist.InverseGaussian, loc=SCALE, concentration=SHAPE),
    Case(dist.Bernoulli, probs=PROBS),
    Case(dist.Bernoulli, logits=LOGITS),
    Case(dist.Binomial, total_count=TRIALS, probs=PROBS),
    Case(dist.Binomial, total_count=TRIALS, logits=LOGITS),
    Case(dist.Poisson, rate=SHAPE),
    Case(dist.Poisson, log_rate=LOC),
    Case(dist.Geometric, probs=PROBS),
    Case(dist.Geometric, logits=LOGITS),
    Case(dist.NegativeBinomial, total_count=SHAPE, probs=PROBS),
    Case(dist.NegativeBinomial, total_count=SHAPE, logits=LOGITS),
    Case(dist.NegativeBinomial.from_mean_dispersion, like=_by_mean, mean=SHAPE, dispersion=WIDTH),
    Case(dist.BetaBinomial, total_count=TRIALS, concentration1=SHAPE, concentration0=OTHER_SHAPE),
]

every_case = pytest.mark.parametrize("case", CASES, ids=str)
continuous_cases = pytest.mark.parametrize("case", [c for c in CASES if not c.discrete], ids=str)
discrete_cases = pytest.mark.parametrize("case", [c for c in CASES if c.discrete], ids=str)

TAILS = ["cdf", "log_cdf", "survival_function", "log_survival_function"]
AT_POINTS = ["log_prob", "prob", *TAILS, "log_hazard"]
INVERSES = ["quantile", "inverse_survival_function"]
SUMMARIES = ["mean", "variance", "stddev", "mode", "entropy"]
