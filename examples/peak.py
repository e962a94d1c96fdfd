"""How many events are in a peak, on a background that a control sample pins down?

The data are simulated. The likelihood has four terms: the masses seen in the signal region, their
Poisson count, a control sample of pure background, and a calibration of the peak's width.
"""

import matplotlib.pyplot as plt
import numpy as np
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
        pg.Likelihood(spectrum, masses),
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

    figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
    figure.suptitle("A peak on a background", fontweight="bold")
    counts, edges = np.histogram(masses, 40, (LOW, HIGH))
    x, step, best = np.linspace(LOW, HIGH, 400), edges[1] - edges[0], result.params
    total = step * (best["n_signal"] + best["n_background"]) * spectrum(**best).prob(x)
    under = step * best["n_background"] * background(best["slope"]).prob(x)
    left.errorbar(
        edges[1:] - step / 2, counts, np.sqrt(counts), fmt=".", c="#27415f", lw=1, label="data"
    )
    left.plot(x, under, "--", color="#7d8794", label="background")
    left.plot(x, total, color="#d55e00", label="fitted")
    left.set(xlabel="mass, GeV", ylabel=f"events per {step:g} GeV", ylim=(0, None))
    left.spines[["top", "right"]].set_visible(False)
    left.legend(frameon=False, fontsize="small")
    result.plot_profile("n_signal", right)
    save(figure, "peak")


if __name__ == "__main__":
    main()
