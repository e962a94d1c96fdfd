"""Of 4,156 integrated circuits, 28 failed, most of them early. How many have a defect at all?"""

import matplotlib.pyplot as plt
from common import frame, save

import probgraph as pg
from probgraph import distributions as dist


def main():
    table = frame("circuits")
    hours, counts = pg.Censored.right(table["hours"], table["failed"]), table["count"]
    result = pg.fit(dist.Cured.of(dist.Weibull), hours, weights=counts)
    print(result, end="\n\n")

    least, most = result.confint(names="cured")["cured"]
    print(f"Defective: {1 - result.params['cured']:.2%} ({1 - most:.2%} to {1 - least:.2%})")
    defective = result.distribution.distribution
    print(f"A burn-in of {defective.quantile(0.9):.0f} hours removes nine tenths of them.\n")

    # In a plain Weibull law every circuit fails in the end.
    plain = pg.fit(dist.Weibull, hours, weights=counts)
    print(pg.likelihood_ratio_test(plain, result))

    figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
    figure.suptitle("A limited failure population of integrated circuits", fontweight="bold")
    result.plot(left, kind="probability")
    result.plot_profile("cured", right)
    save(figure, "circuits")
    return result


if __name__ == "__main__":
    main()
