"""Fits every family to its own draws, in awkward units and with censoring.

A fit is wrong if it claims convergence below the log-likelihood of the generating parameters,
which a maximum can never be. Unless families are named, ten times as many random model functions
follow; random_models.py describes those, and runs them alone.
Usage: python benchmarks/sweep.py [fits per family] [family ...]
"""

import sys
import warnings
from collections import Counter

import numpy as np

import probgraph as pg
from probgraph import distributions as dist

if __package__:
    from . import random_models
else:
    import random_models


def spread(rng, low, high):
    return np.exp(rng.uniform(np.log(low), np.log(high)))


# Each takes a generator, a unit s and an offset m; a family that has neither ignores them.
LAWS = {
    "Normal": lambda r, s, m: dist.Normal(m, s),
    "LogNormal": lambda r, s, m: dist.LogNormal(np.log(s), spread(r, 0.1, 3)),
    "HalfNormal": lambda r, s, m: dist.HalfNormal(s),
    "SkewNormal": lambda r, s, m: dist.SkewNormal(m, s, r.uniform(-5, 5)),
    "Logistic": lambda r, s, m: dist.Logistic(m, s),
    "LogLogistic": lambda r, s, m: dist.LogLogistic(np.log(s), spread(r, 0.1, 2)),
    "Laplace": lambda r, s, m: dist.Laplace(m, s),
    "Cauchy": lambda r, s, m: dist.Cauchy(m, s),
    "StudentT": lambda r, s, m: dist.StudentT(spread(r, 1, 30), m, s),
    "Uniform": lambda r, s, m: dist.Uniform(m, m + s),
    "Exponential": lambda r, s, m: dist.Exponential(1 / s),
    "Gamma": lambda r, s, m: dist.Gamma(spread(r, 0.2, 100), 1 / s),
    "InverseGamma": lambda r, s, m: dist.InverseGamma(spread(r, 0.5, 50), s),
    "Chi2": lambda r, s, m: dist.Chi2(spread(r, 0.5, 200)),
    "Beta": lambda r, s, m: dist.Beta(spread(r, 0.5, 50), spread(r, 0.5, 50)),
    "Weibull": lambda r, s, m: dist.Weibull(spread(r, 0.3, 20), s),
    "Gumbel": lambda r, s, m: dist.Gumbel(m, s),
    "GeneralizedExtremeValue": lambda r, s, m: dist.GeneralizedExtremeValue(
        m, s, r.uniform(-0.4, 0.8)
    ),
    "GeneralizedPareto": lambda r, s, m: dist.GeneralizedPareto(m, s, r.uniform(-0.4, 0.8)),
    "Pareto": lambda r, s, m: dist.Pareto(spread(r, 0.5, 10), s),
    "InverseGaussian": lambda r, s, m: dist.InverseGaussian(s, s * spread(r, 0.3, 30)),
    "Bernoulli": lambda r, s, m: dist.Bernoulli(probs=r.uniform(0.05, 0.95)),
    "Binomial": lambda r, s, m: dist.Binomial(r.integers(2, 200), probs=r.uniform(0.05, 0.95)),
    "Poisson": lambda r, s, m: dist.Poisson(spread(r, 0.2, 1e6)),
    "Geometric": lambda r, s, m: dist.Geometric(probs=spread(r, 1e-4, 0.8)),
    "NegativeBinomial": lambda r, s, m: dist.NegativeBinomial(
        spread(r, 0.3, 30), probs=r.uniform(0.2, 0.98)
    ),
    "BetaBinomial": lambda r, s, m: dist.BetaBinomial(
        r.integers(5, 60), spread(r, 0.5, 20), spread(r, 0.5, 20)
    ),
}


def draw(name, index):
    """A law, data from it, and that law's log-likelihood."""
    rng = np.random.default_rng([index, *name.encode()])
    unit, offset = (1.0, 1e9) if rng.random() < 0.25 else (spread(rng, 1e-9, 1e9), 0.0)
    law, rows = LAWS[name](rng, unit, offset), rng.choice([10, 30, 100, 1000, 10_000])
    x, share = law.sample(rows, seed=rng), rng.choice([0, 0.2, 0.5, 0.8])
    # Each row meets its own limit, drawn so that it passes it with about the chance `share`.
    limits = (
        law.quantile(rng.beta(4 * (1 - share), 4 * share, rows).clip(1e-3, 1 - 1e-3))
        if share
        else np.inf
    )
    seen, values = x <= limits, np.minimum(x, limits)
    truth = np.where(seen, law.log_prob(values), law.log_survival_function(values)).sum()
    return law, pg.Censored.right(values, seen), truth


def trial(name, index):
    law, data, truth = draw(name, index)
    counted = {"total_count": law.total_count} if name in ("Binomial", "BetaBinomial") else {}
    with warnings.catch_warnings(action="ignore", category=pg.ConvergenceWarning):
        result = pg.fit(type(law), data, fixed=counted)
    return result, result.converged and result.log_likelihood < truth - 1e-6, len(data)


def main(count=200, *names):
    totals = Counter()
    print("| family | fits | wrong | from 100 rows | of those, converged |\n|---|--:|--:|--:|--:|")
    for name in names or LAWS:
        tally = Counter()
        for index in range(int(count)):
            result, wrong, rows = trial(name, index)
            large = rows >= 100
            tally.update(fits=1, wrong=int(wrong), large=large, good=large and result.converged)
            if wrong or (large and not result.converged):
                print(f"{name} {index}, {rows} rows: {result.message}", file=sys.stderr)
        totals.update(tally)
        print(row(name, tally), flush=True)
    print(row("all", totals))
    if not names:
        print()
        random_models.main(10 * int(count))


def row(name, tally):
    share = tally["good"] / max(tally["large"], 1)
    return f"| {name} | {tally['fits']} | {tally['wrong']} | {tally['large']} | {share:.2%} |"


if __name__ == "__main__":
    main(*sys.argv[1:])
