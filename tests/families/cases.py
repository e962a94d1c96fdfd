"""Every form of every family in the registry, for the shared tests."""

from functools import partial

import numpy as np
import pytest
from hypothesis import strategies as st

from benchmarks.scipy_laws import twin
from probgraph import distributions as dist
from probgraph.distributions.listing import Range
from tests.families import oracles


class Case:
    """One form of a family, with a range for each parameter and an independent law `like` it."""

    def __init__(self, build, like, ranges):
        self.build, self.like, self.ranges = build, like, ranges
        self.typical = {name: float(each.typical) for name, each in ranges.items()}
        self.law = build(**self.typical)
        declared = self.law._declared()
        self.free = [name for name in ranges if declared[name].free]
        self.discrete = self.law.support.integer

    def __str__(self):
        return f"{self.build.__name__}-{list(self.ranges)[-1]}"

    def parameters(self):
        return st.fixed_dictionaries({name: self._values(name) for name in self.ranges})

    def _values(self, name):
        listed = self.ranges[name]
        if self.law._declared()[name].constraint.integer:
            return st.integers(listed.low, listed.high).map(float)
        # SciPy, which is the oracle, loses digits for a tail index within rounding of zero.
        return st.floats(listed.low, listed.high).map(lambda value: round(value, 2))

    def with_free(self, *values):
        """The typical law with other values of its free parameters."""
        return self.build(**self.typical | dict(zip(self.free, values, strict=True)))

    @property
    def free_values(self):
        return [self.typical[name] for name in self.free]

    def points(self):
        """A few points well inside the support of the typical law."""
        return np.unique(self.like(**self.typical).ppf([0.03, 0.3, 0.6, 0.97]))


def _forms(family):
    """The usual form, and then each in which one parameter has its alternative."""
    listing, usual = family._listing, list(family._declarations())
    like = oracles.of(family) or partial(twin, family)
    swaps = [{role.instead_of: name} for name, role in family._roles.items() if role.instead_of]
    for swap in [{}, *swaps]:
        names = [swap.get(name, name) for name in usual]
        yield Case(family, like, {name: listing.ranges[name] for name in names})


def _by_mean(mean, dispersion):
    odds = mean * dispersion
    return twin(dist.NegativeBinomial, total_count=1 / dispersion, probs=odds / (1 + odds))


CASES = [
    *(case for family in dist.univariate._FAMILIES.values() for case in _forms(family)),
    Case(
        dist.NegativeBinomial.from_mean_dispersion,
        _by_mean,
        {"mean": Range(0.5, 4.5, 40), "dispersion": Range(0.1, 0.3, 1.5)},
    ),
]

every_case = pytest.mark.parametrize("case", CASES, ids=str)
continuous_cases = pytest.mark.parametrize("case", [c for c in CASES if not c.discrete], ids=str)
discrete_cases = pytest.mark.parametrize("case", [c for c in CASES if c.discrete], ids=str)

TAILS = ["cdf", "log_cdf", "survival_function", "log_survival_function"]
AT_POINTS = ["log_prob", "prob", *TAILS, "log_hazard"]
INVERSES = ["quantile", "inverse_survival_function"]
SUMMARIES = ["mean", "variance", "stddev", "mode", "entropy"]
