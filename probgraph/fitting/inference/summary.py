"""The table of a fit."""

from __future__ import annotations

import math
from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING

from probgraph.distributions import Categorical, Distribution
from probgraph.fitting.data.survey import Survey
from probgraph.fitting.inference.labels import entry_rows
from probgraph.fitting.inference.tables import PLAIN_DIGITS, Table, counted, rounded
from probgraph.fitting.problem import Problem
from probgraph.fitting.search.outcome import Status

if TYPE_CHECKING:
    from probgraph.fitting.result import FitResult

STATUS_WORDS: Mapping[Status, str] = {
    "optimum": "converged to an optimum",
    "boundary": "converged on a boundary",
    "stopped": "stopped, not verified",
    "no_maximum": "NO MAXIMUM",
    "not_identified": "NOT IDENTIFIED",
    "failed": "FAILED",
}


def fit_table(result: FitResult) -> Table:
    """What was fitted to what, the verdict, the estimates, and the criteria."""
    problem = result._problem
    criteria = {"Log-likelihood": result.log_likelihood, "AIC": result.aic, "BIC": result.bic}
    # Weights that sum to one make every criterion small.
    place = 0.1 * min(1.0, result.n_obs)
    footer = [f"{name} {rounded(value, place)}" for name, value in criteria.items()]
    is_estimate = result.converged or result.status == "stopped"
    digits = partial(_digits, facts=problem.survey)
    rows = [
        row
        for name, value in result.params.items()
        for row in entry_rows(name, value, result.stderr[name], (), result._axis_names, digits)
    ]
    return Table(
        f"{model_title(problem)} fitted to {data_title(problem)}",
        [f"Status: {STATUS_WORDS[result.status]}", result.message],
        ["parameter", "estimate" if is_estimate else "last value", "std. error"],
        rows,
        [", ".join([*footer, counted(result.n_params, "free parameter")])],
    )


def model_title(problem: Problem) -> str:
    """The name of the law, after that of the function that builds it if it has one."""
    name, family = problem.model.name, _family(problem.formulas.traced.law)
    if not callable(problem.model.source):
        return family
    return f"{family} model" if name == "<lambda>" else f"{name} ({family})"


def _family(law: Distribution) -> str:
    """Such as "ZeroInflated(Poisson)". A mixture's weights go without saying."""
    parts = [part for _, part, _ in law._children() if isinstance(part, Distribution)]
    inner = [_family(part) for part in parts if len(parts) == 1 or type(part) is not Categorical]
    return type(law).__name__.strip("_") + (f"({', '.join(inner)})" if inner else "")


def data_title(problem: Problem) -> str:
    """Such as "70 observations (right-censored)"."""
    rows = problem.observations
    traits = [f"{kind}-censored" for kind in sorted(problem.survey.kinds - {"exact"})]
    traits = ["censored"] if len(traits) > 1 else traits
    if rows.low is not None or rows.high is not None:
        traits.append("truncated")
    if rows.weights is not None:
        traits.append(counted(len(rows), "weighted row"))
    total = counted(problem.survey.weight, "observation")
    return f"{total} ({', '.join(traits)})" if traits else total


def _digits(value: float, facts: Survey) -> int:
    """For a value among data that have an offset, as many more digits as the offset takes."""
    width = facts.most - facts.least
    if 0 < width < abs(value) and facts.least - width <= value <= facts.most + width:
        return PLAIN_DIGITS + int(math.log10(abs(value) / width))
    return PLAIN_DIGITS
