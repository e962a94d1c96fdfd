"""Reaction times on short sleep: how fast do people slow down, and how much do they differ?"""

from common import frame, save

import probgraph as pg
from probgraph import distributions as dist


def main():
    study = frame("sleepstudy")
    model = pg.Regression(dist.Normal, loc="days + (days | subject)")
    result = pg.fit(model, study["reaction"], covariates=study, reml=True)
    print(result, end="\n\n")
    print(result.random_effects["loc.subject"])
    save(result.plot(kind="effects"), "sleepstudy")


if __name__ == "__main__":
    main()
