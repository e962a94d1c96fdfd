"""Every family on a million rows, complete and censored, beside the censored Weibull."""

import time

import numpy as np

import probgraph as pg
from probgraph import distributions as dist

from .clock import TooSlow, duration, figure, print_table, timed

ROWS, CENSORED_SHARE, CAP = 1_000_000, 0.4, 3.0
COMMON = """Bernoulli Beta BetaBinomial Binomial Cauchy Chi2 Exponential Gamma
GeneralizedExtremeValue GeneralizedPareto Geometric Gumbel HalfNormal InverseGamma InverseGaussian
Laplace LogLogistic LogNormal Logistic NegativeBinomial Normal Pareto Poisson SkewNormal StudentT
Uniform Weibull"""


def workloads(name, rows=ROWS):
    """The arguments of a fit to complete rows, and of one to rows censored at random times."""
    family = getattr(dist, name)
    values = {key: float(family._listing.ranges[key].typical) for key in family._declarations()}
    law, rng = family(**values), np.random.default_rng(0)
    fixed = {key: values[key] for key, x in law._declared().items() if not x.free}
    x = np.asarray(law.sample(rows, seed=0), float)
    if law.support.integer:
        # Whole times would be tallied, so these lie anywhere between two counts.
        times = rng.permutation(x) - rng.random(rows)
    else:
        times = rng.permutation(x) + rng.normal(0, 1e-9, rows) * rng.permutation(x)
    # Follow-up is unlimited in as many rows as leaves the right share censored.
    times[rng.random(rows) > CENSORED_SHARE / np.mean(x > times)] = np.inf
    censored = pg.Censored.right(np.minimum(x, times), x <= times)
    return [{"model": family, "data": data, "fixed": fixed} for data in (x, censored)]


def seconds(arguments):
    """The better of two fits with their standard errors; None if one takes too long."""

    def fit():
        start, result = time.process_time(), pg.fit(**arguments)
        assert result.converged, result.message
        assert result.stderr
        return time.process_time() - start

    try:
        return min(timed(fit, cap=CAP)[1] for _ in range(2))
    except TooSlow:
        return None


def run():
    weibull = workloads("Weibull")[1]
    unit = min(seconds(weibull) for _ in range(3))

    def row(name):
        cells = [name]
        for each in map(seconds, workloads(name)):
            over = "" if each else "over "
            cells += [over + duration(each or CAP), over + figure((each or CAP) / unit)]
        return cells

    header = ["family", "complete", "ratio", "40% censored", "ratio"]
    others = [name for name in dist.univariate._FAMILIES if name not in COMMON.split()]
    beside = f"on {ROWS:,} rows, as multiples of the censored Weibull's {duration(unit)}"
    print_table(f"The common families {beside}", header, map(row, COMMON.split()))
    print_table(f"The other families {beside}", header, map(row, others))
