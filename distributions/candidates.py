"""The families that suit some data, for `compare("auto")`."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from probgraph.distributions import univariate
from probgraph.distributions.compound import Hurdle, ZeroInflated
from probgraph.distributions.compound.family import FamilyLike
from probgraph.distributions.distribution import Distribution
from probgraph.graph import Array

KINDS = ("auto", "counts", "continuous")
# Whole numbers are taken for rounded measurements if all but this share of them are so large that
# rounding hardly matters, and their variance is this many times what Poisson counts would have.
_SMALL_SHARE, _LARGE, _OVERDISPERSED = 0.1, 10, 4
# The laws that are also tried with extra zeros. Freer ones can mimic those, or are slow.
_INFLATED = univariate.Poisson, univariate.NegativeBinomial
# A family with more parameters than this has a shape.
_PLAIN = 2


class Candidates(NamedTuple):
    """Some families, and a sentence on how the data were read if there was a choice."""

    families: list[FamilyLike]
    note: str


def suitable_families(
    kind: str, values: Array, least: float, most: float, named: Collection[str]
) -> Candidates:
    """The families whose support holds the data, and that have all the `named` parameters.

    `values` are a sample of the exact rows. Some row is at most `least`, and some at least `most`.
    """
    is_whole = values.size > 0 and bool(np.all(values == np.floor(values)))
    is_large = is_whole and np.quantile(abs(values), _SMALL_SHARE) >= _LARGE
    is_measured = is_large and values.var() > _OVERDISPERSED * abs(values.mean())
    are_counts = kind == "counts" or (kind == "auto" and is_whole and not is_measured)
    found = _for_counts(least, most, named) if are_counts else _for_measurements(least, most)
    families = [each for each in found if _takes(each, named)]
    if kind != "auto" or not is_whole:
        return Candidates(families, "")
    taken, other = ("counts", "continuous") if are_counts else ("measurements", "counts")
    return Candidates(families, f'The whole numbers are taken as {taken}; see also "{other}".')


def _for_counts(least: float, most: float, named: Collection[str]) -> list[FamilyLike]:
    def suits(law: Distribution) -> bool:
        low, high = law._range.low, law._range.high
        # A law on all the integers only mimics others on counts.
        is_signed = low == -np.inf
        is_below = most <= high or not all(x.free for x in law._declarations().values())
        return bool(law._range.integer and is_signed == (least < 0) and low <= least and is_below)

    found: list[FamilyLike] = [type(law) for law in _typical_laws() if suits(law)]
    if least == 0 and most > 1:
        inflated = [univariate.Binomial] if "total_count" in named else _INFLATED
        found += [ZeroInflated.of(each) for each in inflated]
    return found


def _for_measurements(least: float, most: float) -> list[FamilyLike]:
    laws = [law for law in _typical_laws() if not law._range.integer]
    if least > 0:
        laws = [x for x in laws if not _is_for_the_whole_line(x)]
    if least != 0:
        return [type(x) for x in laws if not x._has_atoms and _holds(x, least, most)]
    # Exact zeros have no density, so every candidate must give them a probability.
    plain = (x for x in laws if not (x._has_atoms or _is_movable(x)) and _holds(x, most, most))
    small = (type(x) for x in plain if len(x.parameters) <= _PLAIN)
    return [*(type(x) for x in laws if x._has_atoms), *map(Hurdle.of, small)]


def _typical_laws() -> list[Distribution]:
    return [
        family(**{name: family._listing.ranges[name].typical for name in family._declarations()})
        for family in univariate._FAMILIES.values()
        if family._listing.is_candidate
    ]


def _is_movable(law: Distribution) -> bool:
    return any(each.is_position for each in law._listing.ranges.values())


def _is_for_the_whole_line(law: Distribution) -> bool:
    """Whether a family with a location has two shapes, or one and a corner.

    On positive data such a fit is slow, and mostly ends at a limit that is a candidate anyway.
    """
    shapes = len(law.parameters) - _PLAIN
    return _is_movable(law) and shapes + law._defines("_kink") > 1


def _holds(law: Distribution, least: float, most: float) -> bool:
    """Whether some law of the same family has the data strictly inside its support."""
    return _is_movable(law) or bool(least > 0 and most < law._range.high)


def _takes(family: FamilyLike, named: Collection[str]) -> bool:
    declared = family._declarations()
    needed = {name for name, role in declared.items() if not role.free}
    return needed <= set(named) <= set(declared)
