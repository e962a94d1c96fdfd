"""Which family describes servings of ground beef? Rank several, then test the winner."""

from common import frame, save

import probgraph as pg
from probgraph import distributions as dist


def main():
    grams = frame("groundbeef")["serving"].rename("serving, grams")
    families = [dist.Gamma, dist.Weibull, dist.LogNormal, dist.LogLogistic, dist.Normal]
    comparison = pg.compare(families, grams)
    print(comparison, end="\n\n")
    print(comparison.best, end="\n\n")

    # The best of five need not be good: people report 50 or 80 grams, and no smooth law does.
    print(comparison.best.goodness_of_fit())
    save(comparison.plot(), "groundbeef")


if __name__ == "__main__":
    main()
