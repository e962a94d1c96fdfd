"""How high will the sea rise at Port Pirie once in a century, given 65 annual maxima?"""

import matplotlib.pyplot as plt
import numpy as np
from common import load, save

import probgraph as pg
from probgraph import distributions as dist


def return_level(params, years):
    return dist.GeneralizedExtremeValue(**params).inverse_survival_function(1 / years)


def by_century_level(level, scale, concentration):
    """The same family, with the 100-year level as a parameter, so that it can be profiled."""
    rise = return_level({"loc": 0.0, "scale": scale, "concentration": concentration}, 100)
    return dist.GeneralizedExtremeValue(level - rise, scale, concentration)


def main():
    levels = load("portpirie")["level"]
    result = pg.fit(dist.GeneralizedExtremeValue, levels)
    print(result, end="\n\n")

    century = result.derive(lambda p: return_level(p, 100))
    start = {"level": century.estimate, "scale": pg.Parameter(0.2, low=0), "concentration": 0.0}
    direct = pg.fit(by_century_level, levels, init=start)
    low, high = direct.confint(names="level")["level"]
    print(f"The 100-year level is {century.estimate:.2f} m.")
    print(f"95% interval by the delta method: {century.low:.2f} to {century.high:.2f} m")
    print(f"95% interval by the profile:      {low:.2f} to {high:.2f} m")

    years = np.geomspace(1.01, 1000, 200)
    curve = result.derive(lambda p: return_level(p, years))
    periods = (len(levels) + 1) / np.arange(len(levels), 0, -1)
    figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
    figure.suptitle("Annual maximum sea level at Port Pirie", fontweight="bold")
    left.fill_between(years, curve.low, curve.high, color="#dde5ee", label="95% delta method")
    left.plot(years, curve.estimate, color="#d55e00", label="fitted")
    left.plot(periods, np.sort(levels), ".", color="#27415f", label="observed")
    left.set(xscale="log", xlabel="return period, years", ylabel="metres")
    left.spines[["top", "right"]].set_visible(False)
    left.legend(frameon=False, fontsize="small")
    direct.plot_profile("level", right)
    right.set_xlabel("100-year level, metres")
    save(figure, "portpirie")


if __name__ == "__main__":
    main()
