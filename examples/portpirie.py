"""How high will the sea rise at Port Pirie once in a century, given 65 annual maxima?"""

from common import frame, save

import probgraph as pg
from probgraph import distributions as dist


def main():
    levels = frame("portpirie")["level"].rename("annual maximum, metres")
    result = pg.fit(dist.GeneralizedExtremeValue, levels)
    print(result, end="\n\n")

    # The likelihood allows far higher levels than the delta method's symmetric interval does.
    for method in ("delta", "profile"):
        century = result.estimate(lambda law: law.inverse_survival_function(0.01), method=method)
        level, low, high = century.estimate, century.low, century.high
        print(f"The 100-year level is {level:.2f} m ({method}: {low:.2f} to {high:.2f}).")

    save(result.plot(kind="return_level"), "portpirie")


if __name__ == "__main__":
    main()
