"""Counts how often 95% intervals hold the truth about the law that generated the data.

For the profiles of parameters, each sample has 100 rows from a random member of a family, in units
from 1e-9 to 1e9, and is either complete or about 30% right-censored. For `estimate`, samples are as
small as in practice, and the profile is compared with the delta method.
Usage: python benchmarks/coverage.py [samples per family and column] [family ...]
       python benchmarks/coverage.py estimate [samples per quantity]
"""

import sys
import warnings
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
from sweep import LAWS, spread

import probgraph as pg
from probgraph import distributions as dist

ROWS = 100
LIFE, SEA = dist.Weibull(1.5, 1000.0), dist.GeneralizedExtremeValue(4.0, 0.2, 0.1)
# The law, the number of rows, the share of them that is censored at one time, and the quantity.
QUANTITIES = {
    "B10 life": (LIFE, 40, 0.4, lambda law: law.quantile(0.1)),
    "survival to 200": (LIFE, 40, 0.4, lambda law: law.survival_function(200.0)),
    "100-year level": (SEA, 65, 0.0, lambda law: law.inverse_survival_function(0.01)),
}
METHODS, SIDES = ("profile", "delta"), ("both", "lower", "upper")


def trial(name, index, is_censored):
    rng = np.random.default_rng([index, is_censored, *name.encode()])
    law = LAWS[name](rng, spread(rng, 1e-9, 1e9), 0.0)
    x = law.sample(ROWS, seed=rng)
    limits = law.quantile(rng.beta(2.8, 1.2, ROWS).clip(1e-3, 1 - 1e-3)) if is_censored else np.inf
    data = pg.Censored.right(np.minimum(x, limits), x <= limits)
    counted = {"total_count": law.total_count} if name in ("Binomial", "BetaBinomial") else {}
    with warnings.catch_warnings(record=True) as doubts:
        warnings.simplefilter("always")
        result = pg.fit(type(law), data, fixed=counted, progress=False)
        if not result.converged:
            return Counter(unconverged=1)
        intervals = result.confint(progress=False)
    for doubt in doubts:
        print(f"{name} {index}, censored={is_censored}: {doubt.message}", file=sys.stderr)
    hits = [low <= law.parameters[key] <= high for key, (low, high) in intervals.items()]
    return Counter(intervals=len(hits), covered=int(sum(hits)), warned=int(bool(doubts)))


def study(count, name):
    return [
        sum((trial(name, index, is_censored) for index in range(count)), Counter())
        for is_censored in (False, True)
    ]


def row(name, tallies):
    cells = [
        f"{each['covered'] / each['intervals']:.1%} of {each['intervals']}" for each in tallies
    ]
    cells += [str(sum(each[key] for each in tallies)) for key in ("unconverged", "warned")]
    return f"| {name} | {' | '.join(cells)} |"


def main(count=80, *names):
    names, totals = names or list(LAWS), [Counter(), Counter()]
    print("| family | complete | censored | no fit | warned |\n|---|--:|--:|--:|--:|")
    with ProcessPoolExecutor() as pool:
        for name, tallies in zip(names, pool.map(partial(study, int(count)), names), strict=True):
            totals = [total + tally for total, tally in zip(totals, tallies, strict=True)]
            print(row(name, tallies), flush=True)
    print(row("all", totals))


def quantity_trial(name, index):
    law, rows, censored, fn = QUANTITIES[name]
    x = law.sample(rows, seed=np.random.default_rng([index, *name.encode()]))
    end, tally = law.quantile(1 - censored), Counter()
    with warnings.catch_warnings(record=True) as doubts:
        warnings.simplefilter("always")
        result = pg.fit(type(law), pg.Censored.right(np.minimum(x, end), x <= end), progress=False)
        if not result.converged:
            return Counter(unconverged=1)
        for method in METHODS:
            # Each limit of a 90% interval is a one-sided 95% limit.
            both, each = (result.estimate(fn, method=method, level=x) for x in (0.95, 0.9))
            hits = both.low <= fn(law) <= both.high, each.low <= fn(law), fn(law) <= each.high
            tally.update((method, side) for side, hit in zip(SIDES, hits, strict=True) if hit)
    return tally + Counter(fits=1, warned=int(bool(doubts)))


def main_of_quantities(count=400):
    print("| quantity | method | two-sided | lower limit | upper limit | no fit | warned |")
    print("|---|---|--:|--:|--:|--:|--:|")
    with ProcessPoolExecutor() as pool:
        for name in QUANTITIES:
            tally = sum(pool.map(partial(quantity_trial, name), range(int(count))), Counter())
            for method in METHODS:
                cells = [f"{tally[method, side] / tally['fits']:.1%}" for side in SIDES]
                cells += [str(tally[key]) for key in ("unconverged", "warned")]
                print(f"| {name} | {method} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    if sys.argv[1:2] == ["estimate"]:
        main_of_quantities(*sys.argv[2:])
    else:
        main(*sys.argv[1:])
