"""Only 12 of 70 generator fans had failed when the study ended. How long does a fan last?"""

import matplotlib.pyplot as plt
import numpy as np
from common import load, save

import probgraph as pg
from probgraph import distributions as dist


def main():
    table = load("genfan")
    hours = pg.Censored.right(table["lower"], event=~np.isnan(table["upper"]))
    result = pg.fit(dist.Weibull, hours)
    print(result, end="\n\n")

    # With so few failures the likelihood is far from a parabola, and Wald's interval misleads.
    for method in ("profile", "wald"):
        low, high = result.confint(method=method)["scale"]
        print(f"95% interval for the scale, {method}: {low:,.0f} to {high:,.0f} hours")

    b10 = result.estimate(lambda law: law.quantile(0.1))
    life, low, high = b10.estimate, b10.low, b10.high
    print(f"A tenth of the fans fail within {life:,.0f} hours ({low:,.0f} to {high:,.0f}).\n")

    # Do fans wear out? A concentration of 1 is a constant hazard.
    print(pg.likelihood_ratio_test(pg.fit(dist.Exponential, hours), result))

    figure, (top, bottom) = plt.subplots(2, 2, figsize=(9.2, 6.8), layout="constrained")
    figure.suptitle("Hours to failure of generator fans", fontweight="bold")
    result.plot(top)
    result.plot_profile("concentration", bottom[0])
    result.plot_profile("scale", bottom[1])
    plt.setp(top, xlabel="hours")
    save(figure, "genfan")


if __name__ == "__main__":
    main()
