"""Old Faithful's waits are short or long: fit a mixture of two Normals, and classify them."""

import matplotlib.pyplot as plt
import numpy as np
from common import load, save

import probgraph as pg
from probgraph import distributions as dist


def main():
    waiting = load("faithful")["waiting"]
    # The instance says what is mixed. Its values matter little: fit tries other starts too.
    model = dist.MixtureSameFamily(
        dist.Categorical(probs=[0.5, 0.5]), dist.Normal(loc=[50.0, 90.0], scale=[10.0, 10.0])
    )
    result = pg.fit(model, waiting)
    print(result)
    print(f"AIC {result.aic:.1f}, against {pg.fit(dist.Normal, waiting).aic:.1f} for one Normal")

    law, minutes = result.distribution, np.linspace(35, 105, 400)
    density, shares = law.prob(minutes), law.posterior_probs(minutes)
    figure, (top, bottom) = plt.subplots(
        2, figsize=(7, 6), sharex=True, height_ratios=[2, 1], layout="constrained"
    )
    top.hist(waiting, bins=np.arange(40.5, 100, 3), density=True, color="0.85", label="data")
    top.plot(minutes, density, color="black", label="mixture")
    for share, name in zip(shares.T, ["short waits", "long waits"], strict=True):
        top.plot(minutes, share * density, "--", label=name)
        bottom.plot(minutes, share)
    top.set(title="Waiting time between eruptions of Old Faithful", ylabel="density")
    top.legend()
    bottom.set(xlabel="minutes", ylabel="posterior probability")
    save(figure, "faithful_mixture")


if __name__ == "__main__":
    main()
