"""Listeria in smoked fish: of 103 samples, one has a number and the rest only limits."""

import numpy as np
import pandas as pd
from common import load, save

import probgraph as pg
from probgraph import distributions as dist

LEGAL_LIMIT = 100.0  # CFU/g


def main():
    table = load("smokedfish")
    lower = np.nan_to_num(table["lower"], nan=-np.inf)
    upper = np.nan_to_num(table["upper"], nan=np.inf)
    result = pg.fit(dist.LogNormal, pg.Censored(pd.Series(lower, name="CFU/g"), upper))
    print(result, end="\n\n")

    replicates = result.bootstrap(200, seed=0)
    print(replicates, end="\n\n")

    # The replicates are a batch of laws, which carries their spread to any quantity.
    shares = dist.LogNormal(**replicates.params).survival_function(LEGAL_LIMIT)
    share = result.distribution.survival_function(LEGAL_LIMIT)
    low, high = np.quantile(shares, [0.025, 0.975])
    print(f"Above {LEGAL_LIMIT:.0f} CFU/g: {share:.2%} of fish ({low:.2%} to {high:.2%}).")

    # The common shortcut: half of a detection limit, and the middle of an interval.
    guesses = np.where(upper < np.inf, (np.maximum(lower, 0) + upper) / 2, lower)
    naive = pg.fit(dist.LogNormal, guesses).distribution
    fitted = result.distribution.quantile(0.5)
    print(f"The median is {fitted:.3f} CFU/g; guessing values gives {naive.quantile(0.5):.3f}.")

    save(result.plot(), "smokedfish")


if __name__ == "__main__":
    main()
