"""The likelihood-ratio test of nested models."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from probgraph.fitting.arguments import briefly
from probgraph.fitting.reports import Record, Table, data_frame, p_value_text
from probgraph.fitting.result import FitResult
from probgraph.inference.same_data import MIXED_MEASURES, require_same_data, share_a_measure
from probgraph.parameters import Parameterized

# The searches' tolerance may leave a larger model below a smaller by this much, and this share.
_SHORTFALL, _SHORTFALL_SHARE = 1e-5, 1e-10
_NESTED = "The p-value holds if the smaller model is a special case of the larger."
_ON_AN_EDGE = (
    "The smaller model seems to lie on the boundary of the larger, so the chi-square p-value is "
    "too large: for one parameter on its boundary, halve it."
)
_MORE_COMPONENTS = (
    "The larger model has more components, which the smaller leaves unidentified, so the "
    "chi-square p-value does not hold. Compare them by BIC."
)
_AT_A_BOUNDARY = "A fit ended on a boundary, where the chi-square p-value is only a guide."


@dataclass(frozen=True, eq=False, repr=False)
class LikelihoodRatioTest(Record):
    """A small `p_value` says that the larger model fits better than chance would explain.

    Attributes:
        statistic: Twice the gain in log-likelihood.
        df: The number of parameters that the larger model adds.
        p_value: The chance of so large a statistic under the chi-square law with `df` degrees.
        message: What the p-value assumes, or why it is in doubt.
    """

    statistic: float
    df: int
    p_value: float
    message: str
    _title: str

    def to_frame(self) -> Any:
        """A pandas frame of one row: statistic, df and p_value."""
        columns = {"statistic": self.statistic, "df": self.df, "p_value": self.p_value}
        return data_frame(columns, [self._title], "test")

    def _table(self) -> Table:
        statistic, p_value = f"{self.statistic:.3f}", p_value_text(self.p_value)
        row = ["Likelihood ratio", statistic, str(self.df), p_value]
        return Table(self._title, [], ["test", "statistic", "df", "p-value"], [row], [self.message])


def likelihood_ratio_test(smaller: FitResult, larger: FitResult) -> LikelihoodRatioTest:
    """Test a model against a larger one of which it is a special case, by Wilks's theorem.

    Raises:
        ValueError: If a fit has not converged, has a prior or is robust; if the data differ; or if
            `larger` cannot hold `smaller`, since it has no more parameters or a lower likelihood.

    Examples:
        >>> x = [1.0, 2.0, 3.0, 6.0]
        >>> centred = pg.fit(dist.Normal, x, fixed={"loc": 0.0})
        >>> test = pg.likelihood_ratio_test(centred, pg.fit(dist.Normal, x))
        >>> print(f"{test.statistic:.2f} on {test.df} df, p = {test.p_value:.3f}")
        5.09 on 1 df, p = 0.024
    """
    fits = {"smaller": smaller, "larger": larger}
    for name, result in fits.items():
        if not isinstance(result, FitResult):
            raise TypeError(f"{name} must be the result of pg.fit, but it is {briefly(result)}.")
        result._require_maximum(f"likelihood_ratio_test, as {name},")
        result._require_likelihood("likelihood_ratio_test")
        if result._joint.priors:
            raise ValueError(
                f"{name} has a prior, under which the statistic has no chi-square law. Use "
                "pg.compare or, if the prior is a measurement, make it a term of pg.maximize."
            )
    require_same_data(fits, "likelihood_ratio_test")
    if not share_a_measure(fits.values()):
        raise ValueError(MIXED_MEASURES)
    few, many = (round(each._effective_params) for each in fits.values())
    df, gain = many - few, larger.log_likelihood - smaller.log_likelihood
    if df <= 0:
        raise ValueError(
            f"larger must have more parameters than smaller, but they have {many} and "
            f"{few}. Swap them or, if they are not nested, use pg.compare."
        )
    if gain < -_SHORTFALL - _SHORTFALL_SHARE * abs(smaller.log_likelihood):
        raise ValueError(
            f"larger has a log-likelihood {-gain:.4g} below that of smaller, so either the models "
            "are not nested (use pg.compare) or larger is at a local maximum (pass another `init`)."
        )
    statistic = 2 * max(gain, 0.0)
    title = " within ".join(each._joint.full_title for each in fits.values())
    p_value = float(special.chdtrc(df, statistic))
    return LikelihoodRatioTest(statistic, df, p_value, _caveat(smaller, larger), title)


def _caveat(smaller: FitResult, larger: FitResult) -> str:
    small, large = _parts(smaller), _parts(larger)
    added = Counter(map(type, large)) - Counter(map(type, small))
    names = {type(part).__name__ for part in small}
    # A wrapper's limit is the law inside it.
    limited = [part for part in large if type(part) in added and part.traits.limits]
    is_limit = any(any(x._children()) or names & {*x.traits.limits.values()} for x in limited)
    if (
        is_limit
        or _deviations(larger) > _deviations(smaller)
        or _is_held_at_an_end(smaller, larger)
    ):
        return _ON_AN_EDGE
    few, many = (sum(getattr(x, "_extra_components", 0) for x in each) for each in (small, large))
    if many > few:
        return _MORE_COMPONENTS
    return _AT_A_BOUNDARY if "boundary" in (smaller.status, larger.status) else _NESTED


def _deviations(result: FitResult) -> int:
    """The number of the random effects' parameters that are bounded by 0."""
    joint = result._joint
    names = [name for term, each in joint.effects for name in each.variances(term)]
    return int(np.count_nonzero(joint.space.low[joint.space.mask(names)] == 0))


def _parts(result: FitResult) -> list[Parameterized]:
    return [part for term in result._joint.data for _, part in term.model.trace.parts]


def _is_held_at_an_end(smaller: FitResult, larger: FitResult) -> bool:
    """Whether `smaller` fixes a parameter at an end of the range that it has in `larger`."""
    space = larger._joint.space
    models = [term.model for term in smaller._joint.data]
    held = {k: x for each in models for k, x in each.fixed.items() if k in space.slots}
    ends = np.array([space.low, space.high])
    return any(np.isin(x, ends[:, space.slots[name].span]).any() for name, x in held.items())
