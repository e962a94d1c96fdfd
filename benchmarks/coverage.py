"""Counts how often 95% profile intervals hold the parameters that generated the data.

Each sample has 100 rows from a random member of a family, in units from 1e-9 to 1e9, and is either
complete or about 30% right-censored.
Usage: python benchmarks/coverage.py [samples per family and column] [family ...]
"""

import sys
import warnings
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
from sweep import LAWS, spread

import probgraph as pg

ROWS = 100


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


if __name__ == "__main__":
    main(*sys.argv[1:])
