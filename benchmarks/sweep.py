"""Fits every family to its own draws, in awkward units and with censoring.

A fit is wrong if it claims convergence below the log-likelihood of the generating parameters,
which a maximum can never be. Unless families are named, ten times as many random model functions
follow; random_models.py describes those, and runs them alone.
With every family, the default of 200 takes hours; censored Voigt and normal inverse Gaussian fits
are the slowest.
Usage: python benchmarks/sweep.py [fits per family] [family ...]
"""

import sys
import warnings
from collections import Counter
from functools import partial

import numpy as np
from numpy.random import Generator

import probgraph as pg
from probgraph import distributions as dist

if __package__:
    from . import random_models
else:
    import random_models


def spread(rng, low, high):
    return np.exp(rng.uniform(np.log(low), np.log(high)))


def random_law(family, rng, unit, origin):
    """A law from the wide ranges of a family's listing, for data with a unit and an origin."""
    parameters = {}
    for name, role in family._declarations().items():
        listed = family._listing.ranges[name]
        low, high = listed.wide or (listed.low, listed.high)
        if role.constraint.integer:
            value = rng.integers(low, high)
        else:
            value = (
                low if low == high else (spread if low > 0 else Generator.uniform)(rng, low, high)
            )
        parameters[name] = listed.in_units(value, unit, origin)
    return family(**parameters)


LAWS = {name: partial(random_law, family) for name, family in dist.univariate._FAMILIES.items()}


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
    counted = {name: x.value for name, x in law._declared().items() if not x.free}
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
