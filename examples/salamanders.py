"""Salamanders in 23 streams: are there fewer below mines, given that streams differ anyway?"""

from common import frame, save

import probgraph as pg
from probgraph import distributions as dist


def main():
    survey = frame("salamanders")
    model = pg.Regression(
        dist.ZeroInflated.of(dist.NegativeBinomial),
        mean="species + mined + (1 | site)",
        zero="mined",
    )
    result = pg.fit(model, survey["count"], covariates=survey)
    print(result.summary(exp=True))
    save(result.plot(kind="effects"), "salamanders")


if __name__ == "__main__":
    main()
