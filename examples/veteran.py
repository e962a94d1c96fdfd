"""A trial on lung cancer: does the treatment's effect on survival depend on the type of cell?"""

from common import frame, save

import probgraph as pg
from probgraph import distributions as dist


def main():
    trial = frame("veteran")
    days = pg.Censored.right(trial["days"], event=trial["died"])
    additive, crossed = (
        pg.fit(pg.Regression(dist.Weibull, scale=formula), days, covariates=trial)
        for formula in ("karnofsky + cell + treatment", "karnofsky + cell * treatment")
    )
    print(crossed.summary(exp=True), end="\n\n")
    print(pg.likelihood_ratio_test(additive, crossed))
    save(crossed.plot(kind="effects"), "veteran")


if __name__ == "__main__":
    main()
