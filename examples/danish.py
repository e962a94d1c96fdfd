"""A reinsurer sees only the fire losses above 10 million kroner. What will the largest cost?"""

import matplotlib.pyplot as plt
import numpy as np
from common import load, save

import probgraph as pg
from probgraph import distributions as dist

DEDUCTIBLE = 10.0


def main():
    (losses,) = load("danish").values()
    families = [
        dist.Truncated.of(dist.Exponential, low=DEDUCTIBLE),
        dist.Truncated.of(dist.LogNormal, low=DEDUCTIBLE),
        dist.Truncated.of(dist.LogLogistic, low=DEDUCTIBLE),
        # One law for the smaller claims, and a power law from 20 million on.
        dist.Spliced.of(dist.Truncated.of(dist.Exponential, low=DEDUCTIBLE), dist.Pareto, at=20.0),
    ]
    ranking = pg.compare(families, losses)
    print(ranking, end="\n\n")

    # A layer's expected payment is the integral of the survival function across it.
    layer = np.linspace(50, 200, 601)
    print("Expected payment per claim for the layer from 50 to 200 million:")
    for name, result in ranking.ranked.items():
        payment = np.trapezoid(result.distribution.survival_function(layer), layer)
        print(f"  {payment:.2f} million under {name}")

    figure, axes = plt.subplots(figsize=(7.2, 4.6), layout="constrained")
    x, shares = np.geomspace(DEDUCTIBLE, 400, 200), np.arange(len(losses), 0, -1) - 0.5
    axes.loglog(np.sort(losses), shares / len(losses), ".", color="0.2", label="data")
    for name, result in ranking.ranked.items():
        axes.plot(x, result.distribution.survival_function(x), label=name)
    axes.set(xlabel="million kroner", ylabel="share of claims above", ylim=(1e-3, 1.2))
    axes.set_title("Danish fire losses above a deductible", fontweight="bold")
    axes.legend(frameon=False)
    save(figure, "danish")
    return ranking


if __name__ == "__main__":
    main()
