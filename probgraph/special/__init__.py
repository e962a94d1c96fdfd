"""Special functions that stay right in the far tails and have exact derivatives."""

from probgraph.special.bessel import i0e, i1e, ive, kv, kve
from probgraph.special.box_cox import boxcox, exprel
from probgraph.special.gamma import beta, betaln, binom, gamma
from probgraph.special.hurwitz import zeta
from probgraph.special.incomplete import (
    betainc,
    betaincc,
    gammainc,
    gammaincc,
    log_betainc,
    log_betaincc,
    log_gammainc,
    log_gammaincc,
)
from probgraph.special.logarithms import log1mexp, log1mexp_of_exp, log1pmx
from probgraph.special.normal import erfcx, erfinv, log_ndtr, ndtr, ndtri

__all__ = [
    "beta",
    "betainc",
    "betaincc",
    "betaln",
    "binom",
    "boxcox",
    "erfcx",
    "erfinv",
    "exprel",
    "gamma",
    "gammainc",
    "gammaincc",
    "i0e",
    "i1e",
    "ive",
    "kv",
    "kve",
    "log1mexp",
    "log1mexp_of_exp",
    "log1pmx",
    "log_betainc",
    "log_betaincc",
    "log_gammainc",
    "log_gammaincc",
    "log_ndtr",
    "ndtr",
    "ndtri",
    "zeta",
]
