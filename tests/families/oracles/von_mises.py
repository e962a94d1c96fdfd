"""SciPy's von Mises law on one turn, with moments from its density. Its own take a minute."""

from math import pi

from scipy import stats


def oracle(loc, concentration):
    return type(stats.vonmises)(momtype=0, a=-pi, b=pi, name="turn")(concentration, loc)
