"""A reinsurer sees only the fire losses above 10 million kroner. What will the largest cost?"""

import matplotlib.pyplot as plt
from common import frame, save

import probgraph as pg
from probgraph import distributions as dist

DEDUCTIBLE, LARGE = 10.0, 50.0


def main():
    losses = frame("danish")["loss"].rename("loss, million kroner")
    families = [
        dist.Truncated.of(dist.Exponential, low=DEDUCTIBLE),
        dist.Truncated.of(dist.LogNormal, low=DEDUCTIBLE),
        dist.Truncated.of(dist.LogLogistic, low=DEDUCTIBLE),
        # One law for the smaller claims, and a power law from 20 million on.
        dist.Spliced.of(dist.Truncated.of(dist.Exponential, low=DEDUCTIBLE), dist.Pareto, at=20.0),
    ]
    ranking = pg.compare(families, losses)
    print(ranking, end="\n\n")

    # Above a high threshold, the tail of almost any law is a generalized Pareto's.
    result = pg.fit(dist.GeneralizedPareto, losses, fixed={"loc": DEDUCTIBLE})
    print(result, end="\n\n")
    tail = result.estimate(lambda law: dist.Truncated(law, low=LARGE).mean(), method="delta")
    summary = f"Mean of the losses above {LARGE:.0f}: {tail.estimate:.0f} ± {tail.stderr:.0f}"
    print(summary)

    figure = result.plot(kind="survival")
    plt.title(summary, loc="right", fontsize="medium")
    save(figure, "danish")
    return ranking


if __name__ == "__main__":
    main()
