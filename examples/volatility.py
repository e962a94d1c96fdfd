"""The stock market has calm and turbulent spells: find them with a hidden Markov model."""

import matplotlib.pyplot as plt
import numpy as np
from common import load, save

import probgraph as pg
from probgraph import distributions as dist

REGIMES = ["calm", "ordinary", "turbulent"]


def main():
    returns = load("sp500")["percent"]
    # Each state has its own spread, and all share one mean.
    model = dist.HiddenMarkovModel(
        dist.Categorical(probs=np.full(3, 1 / 3)),
        dist.Categorical(probs=0.85 * np.eye(3) + 0.05),
        dist.Normal(loc=0.0, scale=[0.5, 1.0, 2.0]),
        num_steps=len(returns),
    )
    result = pg.fit(model, returns[None])  # The whole sequence is one row.
    print(result)
    print(f"AIC {result.aic:.1f}, against {pg.fit(dist.StudentT, returns).aic:.1f} for a Student t")
    spells = result.derive(lambda p: 1 / (1 - np.diag(p["transition_distribution.probs"])))
    for name, length, error in zip(REGIMES, spells.estimate, spells.stderr, strict=True):
        print(f"{name.capitalize()} spells last {length:.0f} ± {error:.0f} trading days")

    law, days = result.distribution, np.arange(len(returns))
    states = law.posterior_mode(returns)
    shares = np.exp(law.posterior_marginals(returns).logits)
    figure, (top, bottom) = plt.subplots(
        2, figsize=(9, 5.5), sharex=True, height_ratios=[2, 1], layout="constrained"
    )
    colors = ["C0", "0.65", "C3"]
    for state, (name, color) in enumerate(zip(REGIMES, colors, strict=True)):
        top.vlines(days[states == state], 0, returns[states == state], color, lw=0.7, label=name)
    top.set(title="Daily returns of the S&P 500, by their likeliest state", ylabel="percent")
    top.legend(loc="lower left", ncols=3)
    bottom.stackplot(days, shares.T, colors=colors)
    bottom.set(
        xlim=(0, days[-1]), ylim=(0, 1), xlabel="trading day", ylabel="posterior probability"
    )
    save(figure, "volatility")


if __name__ == "__main__":
    main()
