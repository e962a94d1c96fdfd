"""Survival with advanced lung cancer: a Weibull regression on right-censored times."""

from common import frame, save

import probgraph as pg
from probgraph import distributions as dist


def main():
    table = frame("lung")
    table["sex"] = table["female"].map({0: "male", 1: "female"})
    days = pg.Censored.right(table["lower"].rename("days"), event=table["upper"].notna())
    by_sex = pg.fit(pg.Regression(dist.Weibull, scale="sex"), days, covariates=table)
    print(by_sex, end="\n\n")
    save(by_sex.plot(kind="survival", at={"sex": ["female", "male"]}), "lung")

    # Is the difference explained by age, or by how ill the patients were (their ECOG score)?
    model = pg.Regression(dist.Weibull, scale="sex + age + ecog")
    adjusted = pg.fit(model, days, covariates=table)
    print(adjusted.summary(exp=True), end="\n\n")
    print(pg.likelihood_ratio_test(by_sex, adjusted))
    save(adjusted.plot(kind="effects"), "lung_effects")


if __name__ == "__main__":
    main()
