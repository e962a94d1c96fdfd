"""Three fits to real data: a bare family, rounded measurements, and a regression."""

from common import load, save

import probgraph as pg
from probgraph import distributions as dist


def show(heading, result, name):
    print(f"\n# {heading}\n\n{result}\n")
    save(result.plot(), f"demo_{name}")


def menarche(intercept, slope, age, girls):
    return dist.Binomial(girls, logits=intercept + slope * age)


def main():
    servings = pg.fit(dist.Gamma, load("groundbeef")["serving"])
    show("Servings of ground beef, in grams", servings, "groundbeef")

    # A reading of k stands for k - 1/2 < T <= k + 1/2. The quantized law gives k the mass of
    # (k - 1, k], so its loc is the mean temperature less a half.
    rounded = dist.QuantizedDistribution(dist.Normal(loc=80.0, scale=5.0))
    heat = pg.fit(rounded, load("oxford")["fahrenheit"])
    show("Oxford's hottest day of the year, in whole degrees Fahrenheit", heat, "oxford")

    table = load("menarche")
    growth = pg.fit(
        menarche,
        table["reached"],
        init={"intercept": 0.0, "slope": 0.0},
        covariates={"age": table["age"], "girls": table["total"]},
    )
    show("Warsaw girls who have reached menarche, by age", growth, "menarche")
    median = growth.derive(lambda p: -p["intercept"] / p["slope"])
    print(f"Median age {median.estimate:.2f} (95% interval {median.low:.2f} to {median.high:.2f})")


if __name__ == "__main__":
    main()
