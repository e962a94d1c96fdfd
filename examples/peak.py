"""How many events are in a peak, on a background that a control sample pins down?

The data are simulated. The likelihood has four terms: the masses seen in the signal region, their
Poisson count, a control sample of pure background, and a calibration of the peak's width.
"""

import numpy as np
import pandas as pd
from common import save

import probgraph as pg
from probgraph import distributions as dist

LOW, HIGH = 100.0, 160.0


def background(slope):
    return dist.Truncated(dist.Exponential(slope), LOW, HIGH)


def spectrum(n_signal, n_background, mass, width, slope):
    share = n_signal / (n_signal + n_background)
    peak = dist.Truncated(dist.Normal(mass, width), LOW, HIGH)
    return dist.Mixture(dist.Categorical(probs=[share, 1 - share]), [peak, background(slope)])


def main():
    rng = np.random.default_rng(1)
    masses = spectrum(120.0, 1500.0, 125.0, 2.0, 0.03).sample(rng.poisson(1620), seed=rng)
    control = background(0.03).sample(4000, seed=rng)

    def count(n_signal, n_background):
        """The term that makes the likelihood an extended one."""
        return dist.Poisson(n_signal + n_background).log_prob(len(masses))

    def calibration(width):
        return dist.Normal(width, 0.15).log_prob(2.1)

    terms = [
        pg.Likelihood(spectrum, pd.Series(masses, name="mass, GeV")),
        count,
        pg.Likelihood(background, control),
        calibration,
    ]
    init = {
        "n_signal": pg.Parameter(50.0, low=0),
        "n_background": pg.Parameter(1000.0, low=0),
        "mass": 124.0,
        "width": 2.1,
        "slope": 0.05,
    }
    result = pg.maximize(terms, init, n_obs=len(masses) + len(control))
    print(result, end="\n\n")
    low, high = result.confint(names="n_signal")["n_signal"]
    print(f"The peak holds {low:.0f} to {high:.0f} events, at 95%.")

    save(result.plot(kind="components"), "peak")


if __name__ == "__main__":
    main()
