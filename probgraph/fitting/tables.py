"""A fit's table, data frame and dict: its estimates with their errors, intervals and tests."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special

from probgraph.compiler.summand import LARGEST_HESSIAN
from probgraph.fitting import reports
from probgraph.fitting.diagnosis import STATUS_WORDS
from probgraph.fitting.labels import Entry
from probgraph.fitting.reports import Table, counted, rounded
from probgraph.fitting.space import entrywise
from probgraph.graph import Array
from probgraph.parameters import real, simplex, unit_interval

if TYPE_CHECKING:
    from probgraph.fitting.result import FitResult

_IN_A_DICT = (
    *("status", "converged", "message", "params", "stderr"),
    *("log_likelihood", "aic", "bic", "n_obs", "n_params"),
)
# The criteria are shown to the digits that an error of this size would leave them.
_CRITERION_ERROR = 0.1
# A linear flow of two coordinates has five weights, each with a meaning. More have none alone.
_MOST_WEIGHTS_SHOWN = 10
_SMOOTHS = "Of each smooth, only the straight line is shown. plot(kind='effects') draws it."
_RATIOS = "A ratio is exp of a coefficient, and the limits beside it are its own."


def half_width(level: float) -> float:
    """The number of standard errors on each side of a Wald interval."""
    return -float(special.ndtri((1 - level) / 2))


@np.errstate(all="ignore")
def columns(result: FitResult, level: float) -> dict[str, Mapping[str, Array]]:
    """By parameter: Wald's limits, cut off at the ends of its range, and a coefficient's test."""
    joint, reach = result._joint, half_width(level)
    coefficients = {each.name for each in joint.predictors}
    found: dict[str, dict[str, Array]] = {key: {} for key in ("low", "high", "z", "p_value")}
    for name, value in result.params.items():
        error, allowed = result.stderr[name], joint.space.constraints[name]
        ends = unit_interval if allowed is simplex else entrywise(allowed) or real
        found["low"][name] = np.maximum(value - reach * error, np.asarray(ends.low))
        found["high"][name] = np.minimum(value + reach * error, np.asarray(ends.high))
        found["z"][name] = z = value / (error if name in coefficients else math.nan)
        found["p_value"][name] = 2 * special.ndtr(-np.abs(z))
    return {"estimate": result.params, "stderr": result.stderr, **found}


def fit_table(result: FitResult, level: float | None, exp: bool, remarks: list[str]) -> Table:
    """With limits at `level`, unless that is None, and with ratios if `exp` is true."""
    joint, weights = result._joint, _many_weights(result)
    ratios = {each.name for each in joint.predictors if exp and each.link.gives_ratios}
    if exp and not ratios:
        raise ValueError(
            "exp=True needs the coefficients of a pg.Regression on a log or logit scale, and this "
            "fit has none. Leave it out, or use derive for any function of the parameters."
        )
    is_estimate = result.converged or result.status == "stopped"
    has_limits = level is not None and result.converged
    header = ["parameter", "estimate" if is_estimate else "last value", "std. error"]
    if has_limits and level:
        header += ["ratio"] * exp + [f"{50 * (1 + side * level):g}%" for side in (-1, 1)]
        header += ["z", "p-value"] * bool(joint.predictors)
    numbers = columns(result, level) if has_limits and level else {}

    @np.errstate(all="ignore")
    def further(entry: Entry) -> list[str]:
        value, error, low, high, z, p = (x[entry.name][entry.where] for x in numbers.values())
        if entry.name in ratios:
            cells = [f"{np.exp(x):#.4g}".removesuffix(".") for x in (value, low, high)]
        else:
            cells = [""] * exp + ["" if math.isnan(x) else rounded(x, error) for x in (low, high)]
        tests = ["", ""] if math.isnan(z) else [f"{z:z.2f}", reports.p_value_text(p)]
        return cells + tests * bool(joint.predictors)

    rows = reports.entry_rows(
        joint.axis_names,
        {name: x for name, x in result.params.items() if name not in weights},
        result.stderr,
        span=(joint.data[0].summary.least, joint.data[0].summary.most) if joint.data else (0, 0),
        runs={each.name: each.runs for each in joint.predictors},
        further=further if has_limits else None,
    )
    hidden = {
        joint.label(joint.positions(x)[i]) for x, each in joint.effects for i in each.penalised(x)
    }
    rows = [row for row in rows if row[0] not in hidden]
    count = counted(sum(result.params[name].size for name in weights), "network weight")
    notes = [f"Not shown: {count} and biases, which are in `params`."] * bool(weights)
    notes += [_SMOOTHS] * bool(hidden)
    notes += [_RATIOS] * (exp and has_limits) + _criteria(result)
    notes += [f"WARNING: {doubt}" for doubt in joint.doubts]
    lead = [each.equation for each in joint.predictors]
    lead += [line for _, each in joint.effects for line in each.description]
    lead += [f"Status: {STATUS_WORDS[result.status]}", result.message, *remarks]
    rows = [[*row, *[""] * (len(header) - len(row))] for row in rows]
    return Table(f"{joint.title} fitted to {joint.data_title}", lead, header, rows, notes)


def _criteria(result: FitResult) -> list[str]:
    priors = result._joint.priors
    criteria = {"Log-likelihood": result.log_likelihood}
    criteria |= {"log prior": result.log_prior} if priors else {}
    criteria |= {"AIC": result.aic, "BIC": result.bic}
    # Weights that sum to one make every criterion small.
    error = _CRITERION_ERROR * np.fmin(1.0, result.n_obs)
    footer = [f"{name} {rounded(value, error)}" for name, value in criteria.items()]
    footer.append(counted(result.n_params, "free parameter"))
    footer[-1] += f" ({result._effective_params:.2f} effective)" if priors or result.edf else ""
    no_count = "BIC needs the number of observations: pass n_obs to maximize."
    return [", ".join(footer)] + [no_count] * math.isnan(result.n_obs)


def _many_weights(result: FitResult) -> set[str]:
    """The parameters of the model's networks, unless they are few enough to read."""
    names = {
        term.model.leaf_names.get(prefix + name)
        for term in result._joint.data
        for prefix, part in term.model.trace.parts
        if part.traits.is_network
        for name in part.parameters
    }
    sizes = {name: x.size for name, x in result.params.items() if name in names}
    return set(sizes) if sum(sizes.values()) > _MOST_WEIGHTS_SHOWN else set()


def as_dict(result: FitResult) -> dict[str, Any]:
    names = list(_IN_A_DICT)
    is_known = result._optimum.covariance_factor is not None
    names += ["covariance"] * (is_known and result._joint.space.size <= LARGEST_HESSIAN)
    names += ["history"] * bool(result.history) + ["log_prior"] * bool(result._joint.priors)
    names += ["edf"] * bool(result.edf)
    numbers = {name: reports.plain(getattr(result, name)) for name in names}
    if effects := result.random_effects:
        numbers["random_effects"] = {name: each.to_dict() for name, each in effects.items()}
    return {"model": result._joint.name, "covariance": None, **numbers, **_labelling(result)}


def _labelling(result: FitResult) -> dict[str, Any]:
    """What a dict of the result needs, to say what each of its numbers is."""
    joint = result._joint
    found = reports.labels_by_name(joint.axis_names, result.params)
    if joint.predictors:
        found["formulas"] = {each.name: each.design.formula.text for each in joint.predictors}
        found["links"] = {each.name: each.link.name for each in joint.predictors}
    return found | ({"n_dropped": joint.n_dropped} if joint.n_dropped else {})
