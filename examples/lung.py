"""Survival with advanced lung cancer: a Weibull regression on right-censored times."""

import matplotlib.pyplot as plt
import numpy as np
from common import load, save

import probgraph as pg
from probgraph import distributions as dist


def lifetime(intercept, per_year, if_female, per_grade, shape, age, female, ecog):
    log_scale = intercept + per_year * age + if_female * female + per_grade * ecog
    return dist.Weibull(shape, np.exp(log_scale))


def main():
    table = load("lung")
    days = pg.Censored.right(table["lower"], event=~np.isnan(table["upper"]))
    covariates = {name: table[name] for name in ("age", "female", "ecog")}
    start = {"intercept": 0.0, "per_year": 0.0, "if_female": 0.0, "per_grade": 0.0}
    start["shape"] = pg.Parameter(1.0, low=0)
    result = pg.fit(lifetime, days, covariates=covariates, init=start)
    print(result, end="\n\n")

    low, high = np.exp(result.confint()["if_female"])
    ratio = np.exp(result.params["if_female"])
    print(f"Women live {ratio:.2f} times as long as similar men ({low:.2f} to {high:.2f}).\n")
    print(pg.likelihood_ratio_test(pg.fit(dist.Weibull, days), result), end="\n\n")
    print(result.goodness_of_fit())

    figure, (top, bottom) = plt.subplots(2, 2, figsize=(9.2, 6.8), layout="constrained")
    figure.suptitle("Days of survival with advanced lung cancer", fontweight="bold")
    result.plot([top[1], *bottom])
    time, curves = np.linspace(0, 1000, 200), top[0]
    for female, who, colour in ((1, "woman", "#d55e00"), (0, "man", "#0072b2")):
        for ecog, style in ((0, "-"), (2, "--")):
            alive = result.predict(age=63, female=female, ecog=ecog).survival_function(time)
            curves.plot(time, alive, style, color=colour, label=f"{who}, ECOG {ecog}")
    curves.set_title("Predicted at age 63", loc="left", fontsize="medium", fontweight="bold")
    curves.set(xlabel="days", ylabel="share alive")
    curves.spines[["top", "right"]].set_visible(False)
    curves.legend(frameon=False, fontsize="small")
    save(figure, "lung")


if __name__ == "__main__":
    main()
