"""The likelihood-ratio test of a model against a larger one."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from probgraph.distributions import Mixture, MixtureSameFamily, ZeroInflated
from probgraph.fitting.inference.checks import require_maximum
from probgraph.fitting.inference.comparable import (
    MIXED_MEASURES,
    require_same_data,
    share_a_measure,
)
from probgraph.fitting.inference.summary import model_title
from probgraph.fitting.inference.tables import Table, Tabular, p_value_text
from probgraph.fitting.inference.values import plain
from probgraph.fitting.result import FitResult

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
class LikelihoodRatioTest(Tabular):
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

    def to_dict(self) -> dict[str, Any]:
        """The fields as plain JSON data."""
        return {name: plain(x) for name, x in vars(self).items() if not name.startswith("_")}

    def _table(self) -> Table:
        row = [
            "Likelihood ratio",
            f"{self.statistic:.3f}",
            str(self.df),
            p_value_text(self.p_value),
        ]
        return Table(self._title, [], ["test", "statistic", "df", "p-value"], [row], [self.message])


def likelihood_ratio_test(smaller: FitResult, larger: FitResult) -> LikelihoodRatioTest:
    """Test a model against a larger one of which it is a special case, by Wilks's theorem.

    Raises:
        ValueError: If a fit has not converged, the data differ, or the models cannot be nested
            because `larger` has no more parameters or a lower likelihood.
    """
    fits = {"smaller": smaller, "larger": larger}
    for name, result in fits.items():
        if not isinstance(result, FitResult):
            raise TypeError(f"{name} must be the result of pg.fit, but it is {result!r}.")
        require_maximum(result._outcome, f"likelihood_ratio_test, as {name},")
    require_same_data(fits, "likelihood_ratio_test")
    if not share_a_measure(fits.values()):
        raise ValueError(MIXED_MEASURES)
    df, gain = larger.n_params - smaller.n_params, larger.log_likelihood - smaller.log_likelihood
    if df <= 0:
        raise ValueError(
            f"larger must have more parameters than smaller, but they have {larger.n_params} and "
            f"{smaller.n_params}. Swap them or, if they are not nested, use pg.compare."
        )
    if gain < -1e-5 - 1e-10 * abs(smaller.log_likelihood):
        raise ValueError(
            f"larger has a log-likelihood {-gain:.4g} below that of smaller, so either the models "
            "are not nested (use pg.compare) or larger is at a local maximum (pass another `init`)."
        )
    statistic = 2 * max(gain, 0.0)
    title = " within ".join(model_title(each._problem) for each in fits.values())
    p_value = float(special.chdtrc(df, statistic))
    return LikelihoodRatioTest(statistic, df, p_value, _caveat(smaller, larger), title)


def _caveat(smaller: FitResult, larger: FitResult) -> str:
    small, large = smaller._problem.formulas.parts, larger._problem.formulas.parts

    def is_added(kind: Any) -> bool:
        return sum(isinstance(x, kind) for x in large) > sum(isinstance(x, kind) for x in small)

    limits = {name for part in large for name in getattr(part, "_limits", {}).values()}
    is_limit = any(type(part).__name__ in limits for part in small)
    if is_limit or is_added(ZeroInflated) or _is_held_at_an_end(smaller, larger):
        return _ON_AN_EDGE
    if is_added(Mixture | MixtureSameFamily) or _count_shares(larger) > _count_shares(smaller):
        return _MORE_COMPONENTS
    return _AT_A_BOUNDARY if "boundary" in (smaller.status, larger.status) else _NESTED


def _count_shares(result: FitResult) -> int:
    return sum(x.size for name, x in result.params.items() if "mixture_distribution." in name)


def _is_held_at_an_end(smaller: FitResult, larger: FitResult) -> bool:
    """Whether `smaller` fixes a parameter at an end of the range that it has in `larger`."""
    model, layout = smaller._problem.model, larger._problem.layout
    held = {**getattr(model.source, "parameters", {}), **model.constants}
    return any(
        np.isin(held[slot.name], [layout.low[slot.span], layout.high[slot.span]]).any()
        for slot in layout.slots
        if slot.name in held and slot.name not in smaller.params
    )
