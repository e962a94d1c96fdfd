"""Families written from one formula, each with an independent law to hold it to."""

import numpy as np
from scipy import special

from probgraph import distributions as dist
from probgraph.distributions import parameter, positive, real
from probgraph.graph import Value


def family(name, formula, function, support, ranges=(positive, positive)):
    """A class with the parameters a and b, whose only `formula` is `function(x, a, b)`."""
    body = {
        "__annotations__": {"a": Value, "b": Value},
        "a": parameter(ranges[0]),
        "b": parameter(ranges[1]),
        "support": property(lambda law: support(law.a, law.b)) if callable(support) else support,
        formula: lambda law, x: function(x, law.a, law.b),
    }
    return type(name, (dist.Distribution,), body)


def log_bell(x, loc, scale):
    return -0.5 * ((x - loc) / scale) ** 2 - np.log(scale) - 0.5 * np.log(2 * np.pi)


def log_gamma(x, a, b):
    return special.xlogy(a - 1, x / b) - x / b - special.gammaln(a) - np.log(b)


def log_beta(x, a, b):
    constant = special.gammaln(a + b) - special.gammaln(a) - special.gammaln(b)
    return (a - 1) * np.log(x) + (b - 1) * np.log1p(-x) + constant


def log_student(x, a, b):
    constant = special.gammaln((a + 1) / 2) - special.gammaln(a / 2) - np.log(np.pi * a) / 2
    return constant - np.log(b) - (a + 1) * np.log(np.hypot(1, x / b / np.sqrt(a)))


def log_negative_binomial(x, a, b):
    ways = special.gammaln(x + a) - special.gammaln(a) - special.gammaln(x + 1)
    return ways - a * np.log1p(b) - x * np.log1p(1 / b)


PLACED, COUNTS = (real, positive), dist.nonnegative_integers
DENSITY, CDF, SURVIVAL = "_log_prob", "_log_cdf", "_log_survival_function"

Bell = family("Bell", DENSITY, log_bell, real, PLACED)
Gamma = family("Gamma", DENSITY, log_gamma, positive)
Beta = family("Beta", DENSITY, log_beta, dist.open_unit_interval)
Student = family("Student", DENSITY, log_student, real)
LogBell = family(
    "LogBell", DENSITY, lambda x, a, b: log_bell(np.log(x), a, b) - np.log(x), positive, PLACED
)
Corner = family("Corner", DENSITY, lambda x, a, b: -np.abs(x - a) / b - np.log(2 * b), real, PLACED)
Threshold = family(
    "Threshold",
    DENSITY,
    lambda x, a, b: log_gamma(x - a, b, 1.0),
    lambda a, b: dist.Interval(a, open_low=True),
    PLACED,
)
Power = family(
    "Power",
    DENSITY,
    lambda x, a, b: np.log(a / b) - (a + 1) * np.log(x / b),
    lambda a, b: dist.Interval(b),
)
TwoPeaks = family(
    "TwoPeaks",
    DENSITY,
    lambda x, a, b: np.logaddexp(log_bell(x, 0, 1) - np.log(4), log_bell(x, a, b) + np.log(0.75)),
    real,
    PLACED,
)
# The hazard is 1 up to a, and b from there on.
Step = family(
    "Step", DENSITY, lambda x, a, b: np.where(x < a, -x, np.log(b) - a - b * (x - a)), positive
)
Counts = family("Counts", DENSITY, log_negative_binomial, COUNTS)
Events = family(
    "Events", DENSITY, lambda x, a, b: x * np.log(a * b) - a * b - special.gammaln(x + 1), COUNTS
)
# Its survival function is ((b + 1) / (x + b + 2)) ** a.
HeavyCounts = family(
    "HeavyCounts",
    DENSITY,
    lambda x, a, b: np.log(-np.expm1(-a * np.log1p(1 / (x + b + 1)))) - a * np.log1p(x / (b + 1)),
    COUNTS,
)
Ageing = family("Ageing", SURVIVAL, lambda x, a, b: -b / a * np.expm1(a * x), dist.nonnegative)
Wearing = family("Wearing", SURVIVAL, lambda x, a, b: -((x / b) ** a), dist.nonnegative)
StepTail = family(
    "StepTail", SURVIVAL, lambda x, a, b: -np.minimum(x, a) - b * np.maximum(x - a, 0), positive
)
Largest = family("Largest", CDF, lambda x, a, b: -np.exp((a - x) / b), real, PLACED)
PowerCdf = family(
    "PowerCdf", CDF, lambda x, a, b: np.log1p(-((x / b) ** -a)), lambda a, b: dist.Interval(b)
)
Sigmoid = family("Sigmoid", "_cdf", lambda x, a, b: special.expit((x - a) / b), real, PLACED)
HeavyCountsTail = family(
    "HeavyCountsTail", SURVIVAL, lambda x, a, b: -a * np.log1p((x + 1) / (b + 1)), COUNTS
)


def two_peaks(a, b):
    parts = [dist.Normal(0.0, 1.0), dist.Normal(a, b)]
    return dist.Mixture(dist.Categorical(probs=[0.25, 0.75]), parts)


def heavy_counts(a, b):
    return dist.QuantizedDistribution(dist.Shifted(dist.Lomax(a, b + 1), -1.0))


# The built-in law with the same parameters, whose formulas are closed, and some values.
TWINS = {
    Bell: (dist.Normal, [(1.5, 0.7), (3e-30, 1e-31), (-4e12, 1e9), (1e4, 0.1)]),
    Gamma: (lambda a, b: dist.Gamma(a, 1 / b), [(0.6, 2.0), (0.01, 1e-9), (900.0, 1e9)]),
    Beta: (dist.Beta, [(0.5, 0.7), (0.1, 0.1), (300.0, 2.0)]),
    Student: (lambda a, b: dist.StudentT(a, 0.0, b), [(3.0, 2.0), (0.05, 1.0)]),
    LogBell: (dist.LogNormal, [(0.3, 0.8), (-60.0, 0.01), (20.0, 9.0)]),
    Corner: (dist.Laplace, [(1.5, 0.7), (0.0, 1e-9)]),
    Threshold: (lambda a, b: dist.Shifted(dist.Gamma(b, 1.0), a), [(1.5, 0.7), (0.0, 2.5)]),
    Power: (dist.Pareto, [(3.5, 0.7), (0.1, 1e9)]),
    TwoPeaks: (two_peaks, [(6.0, 0.7), (-1e3, 1e-2)]),
    Counts: (
        lambda a, b: dist.NegativeBinomial(a, probs=b / (1 + b)),
        [(2.5, 3.0), (0.3, 2000.0)],
    ),
    Events: (lambda a, b: dist.Poisson(a * b), [(2.0, 1.5), (1e-4, 1e-4), (100.0, 100.0)]),
    HeavyCounts: (heavy_counts, [(3.5, 2.0), (0.3, 1.0)]),
    Ageing: (dist.Gompertz, [(0.5, 0.2), (1e-9, 1e-12)]),
    Wearing: (dist.Weibull, [(3.0, 2.0), (0.4, 1e-9)]),
    Largest: (dist.Gumbel, [(1.5, 0.7), (1e12, 1e9)]),
    PowerCdf: (dist.Pareto, [(3.5, 0.7)]),
    Sigmoid: (dist.Logistic, [(1.5, 0.7)]),
    HeavyCountsTail: (heavy_counts, [(3.5, 2.0)]),
    Step: (StepTail, [(1.5, 0.7)]),
}
