"""No specimen of this alloy broke before 94,000 cycles. Is there a life that all of them reach?"""

import matplotlib.pyplot as plt
from common import frame, save

import probgraph as pg
from probgraph import distributions as dist


def main():
    table = frame("alloy")
    life = pg.Censored.right(table["kilocycles"], table["failed"])
    result = pg.fit(dist.Shifted.of(dist.Weibull), life)
    print(result, end="\n\n")

    # The likelihood falls steeply as the threshold nears the first failure, so take its profile.
    low, high = result.confint(names="shift")["shift"]
    print(f"95% interval for the threshold: {low:.1f} to {high:.1f} thousand cycles\n")

    # How low the threshold lies depends on the family, which these data cannot decide.
    families = [dist.Weibull, dist.Gamma, dist.LogNormal]
    ranking = pg.compare([*families, *map(dist.Shifted.of, families)], life)
    print(ranking)

    figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
    figure.suptitle("Fatigue life of alloy T7987", fontweight="bold")
    result.plot(left, kind="probability")
    result.plot_profile("shift", right)
    save(figure, "alloy")
    return result


if __name__ == "__main__":
    main()
