"""A simulated motorcycle crash: both a head's acceleration and its scatter are curves in time."""

from common import frame, save

import probgraph as pg
from probgraph import distributions as dist


def main():
    crash = frame("mcycle")
    model = pg.Regression(dist.Normal, loc="s(time, k=20)", scale="s(time)")
    result = pg.fit(model, crash["acceleration"], covariates=crash, reml=True)
    print(result)
    save(result.plot(kind="effects"), "mcycle")


if __name__ == "__main__":
    main()
