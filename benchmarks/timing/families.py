"""Every family on a million rows, complete and censored, beside the censored Weibull."""

import os
import time
from unittest import mock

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
    """The arguments of fits to one sample: complete, and 40% censored in each way."""
    family = getattr(dist, name)
    values = {key: float(family._listing.ranges[key].typical) for key in family._declarations()}
    law, rng = family(**values), np.random.default_rng(0)
    fixed = {key: values[key] for key, x in law._declared().items() if not x.free}
    x, times = (np.asarray(law.sample(rows, seed=rng), float) for _ in range(2))
    if law.support.integer:
        times -= rng.random(rows)

    def sometimes(is_censored):
        """Those of some rows that make up the right share of all."""
        return is_censored & (rng.random(rows) < CENSORED_SHARE / np.mean(is_censored))

    late, early, between = map(sometimes, (x > times, x < times, np.isfinite(x)))
    # The visits before and after each event are a random time away.
    before, after = rng.exponential(np.subtract(*np.quantile(x, [0.75, 0.25])) / 2, (2, rows))
    lower, upper = np.maximum(x - before, law.support.low), x + after
    schemes = {
        "complete": x,
        "right": pg.Censored.right(np.where(late, times, x), ~late),
        "left": pg.Censored.left(np.where(early, times, x), ~early),
        "interval": pg.Censored(np.where(between, lower, x), np.where(between, upper, x)),
    }
    return {k: {"model": family, "data": data, "fixed": fixed} for k, data in schemes.items()}


def seconds(arguments):
    """The time of a repeated fit with its standard errors; None if it takes too long."""

    def fit():
        start, result = time.process_time(), pg.fit(**arguments)
        assert result.converged, result.message
        assert result.stderr
        return time.process_time() - start

    try:
        # The first fit also compiles the model.
        return min(timed(fit, cap=cap)[1] for cap in (2 * CAP, CAP))
    except TooSlow:
        return None


@mock.patch.dict(os.environ, PROBGRAPH_BACKEND="numpy")
def run():
    weibull = workloads("Weibull")["right"]
    unit = min(seconds(weibull) for _ in range(3))

    def row(name, schemes):
        cells, fits = [name], workloads(name)
        for each in (seconds(fits[scheme]) for scheme in schemes):
            over = "" if each else "over "
            cells += [over + duration(each or CAP), over + figure((each or CAP) / unit)]
        return cells

    others = [name for name in dist.univariate._FAMILIES if name not in COMMON.split()]
    for title, names, schemes in [
        ("The common families", COMMON.split(), ["complete", "right"]),
        ("The other families", others, ["complete", "right"]),
        ("Other censoring", ["Weibull", "Normal", "Gamma", "StudentT"], ["left", "interval"]),
    ]:
        labels = [x if x == "complete" else f"40% {x}-censored" for x in schemes]
        print_table(
            f"{title} on {ROWS:,} rows in NumPy, beside the censored Weibull's {duration(unit)}",
            ["family", *(cell for label in labels for cell in (label, "ratio"))],
            (row(name, schemes) for name in names),
        )
