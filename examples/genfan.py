"""Only 12 of 70 generator fans had failed when the study ended. How long does a fan last?"""

from common import frame, save

import probgraph as pg
from probgraph import distributions as dist


def main():
    table = frame("genfan")
    hours = pg.Censored.right(table["lower"].rename("hours"), event=table["upper"].notna())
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

    save(result.plot(kind="probability"), "genfan")
    save(result.plot_profile(("concentration", "scale")), "genfan_contours")


if __name__ == "__main__":
    main()
