"""Several models for the same data: ranked by AIC, or tested by their likelihood ratio."""

from __future__ import annotations

import inspect
import math
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from probgraph.distributions import Distribution
from probgraph.distributions.interval_mass import is_atom
from probgraph.distributions.scipy_families import adopted
from probgraph.fitting.arguments import name_of, progress_bar
from probgraph.fitting.diagnosis import STATUS_WORDS, ConvergenceWarning
from probgraph.fitting.fit import fit
from probgraph.fitting.model import ModelLike
from probgraph.fitting.observations import Censored, Observations, gather
from probgraph.fitting.reports import Record, Table, Tabular, p_value_text, plain
from probgraph.fitting.result import FitResult, doubts_of
from probgraph.fitting.validation import summarise
from probgraph.graph import Array
from probgraph.inference.fitted_data import FittedData
from probgraph.parameters import Parameterized
from probgraph.pickling import Stored

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from probgraph.viz.canvas import AxesLike

_Entrant: TypeAlias = ModelLike | FitResult
_Entrants: TypeAlias = Iterable[_Entrant] | Mapping[str, _Entrant]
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
# Sums of weights that agree to this share differ by their order alone.
_SAME = 1e-9
# Enough that one row in 1e12 distinct ones is more than that share of its bucket.
_BUCKETS = 4096

MIXED_MEASURES = (
    "Some of these likelihoods are made of probabilities and others of densities, which depend on "
    "the data's units, so they cannot be compared. Wrap the continuous laws in "
    "dist.QuantizedDistribution, or give the values as pg.Censored intervals."
)


@dataclass(frozen=True, eq=False)
class Candidate(Stored):
    """One model in a comparison.

    Attributes:
        name: What the table calls it.
        result: Its fit; None if fitting it raised an error.
        reason: Why it is not ranked; None if it is. An unranked model has weight 0, and NaN for
            its criteria.
        delta_aic: Its AIC less the best one.
        weight: Akaike's weight: exp(-delta_aic / 2), scaled so that the weights sum to one.
    """

    name: str
    result: FitResult | None
    reason: str | None = None
    aic: float = math.nan
    bic: float = math.nan
    delta_aic: float = math.nan
    weight: float = 0.0


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Tabular):
    """Models from the least AIC to the greatest, then those that failed. It prints as a table.

    Iterate over it, or index it by rank or by name, for each `Candidate`.
    """

    candidates: tuple[Candidate, ...]

    def __len__(self) -> int:
        return len(self.candidates)

    def __iter__(self) -> Iterator[Candidate]:
        return iter(self.candidates)

    def __getitem__(self, key: int | str) -> Candidate:
        if not isinstance(key, str):
            return self.candidates[key]
        by_name = {each.name: each for each in self}
        if key not in by_name:
            raise KeyError(f"There is no model {key!r}, only {', '.join(by_name)}.")
        return by_name[key]

    @property
    def ranked(self) -> dict[str, FitResult]:
        """The converged fits by name, best first."""
        return {each.name: each.result for each in self if each.result and not each.reason}

    @property
    def best(self) -> FitResult:
        """The converged fit with the least AIC."""
        if not self.ranked:
            raise ValueError(f"No model converged. {' '.join(self._reasons())}")
        return next(iter(self.ranked.values()))

    def plot(self, axes: AxesLike | None = None) -> Figure:
        """The six best laws over the data, as density and as cdf, and the differences in AIC.

        Regressions and multivariate laws get only the last panel. Given `axes`, it fills those.
        """
        from probgraph.viz.fits import plot_comparison

        return plot_comparison(self, axes)

    def to_dict(self) -> dict[str, Any]:
        """The candidates as plain JSON data, in order, under "models"."""
        models = [{**vars(each), "result": each.result and each.result.to_dict()} for each in self]
        return {"models": plain(models)}

    def _reasons(self) -> list[str]:
        return [f"{each.name}: {each.reason}" for each in self if each.reason]

    def _table(self) -> Table:
        ranked, notes = self.ranked, self._reasons()
        notes += [f"{name}: {x.message}" for name, x in ranked.items() if x.status == "boundary"]
        notes += [] if share_a_measure(ranked.values()) else [f"WARNING: {MIXED_MEASURES}"]
        notes += dict.fromkeys(
            f"WARNING: {x}" for r in ranked.values() for x in doubts_of(r._joint)
        )
        header = ["model", "parameters", "log-likelihood", "AIC", "BIC", "delta AIC", "weight"]
        title = f"Models for {self.best._joint.data_title}" if ranked else "NO MODEL CONVERGED"
        return Table(title, [], header, [_row(each) for each in self], notes)


def _row(candidate: Candidate) -> list[str]:
    result = candidate.result
    if result is None or candidate.reason:
        words = "FAILED" if result is None else STATUS_WORDS[result.status]
        return [candidate.name, "", words, "", "", "", ""]
    numbers = (result.log_likelihood, candidate.aic, candidate.bic, candidate.delta_aic)
    figures = [f"{each:.2f}" for each in numbers]
    count = f"{round(result._effective_params, 2):g}"
    return [candidate.name, count, *figures, f"{candidate.weight:.3f}"]


def compare(
    models: _Entrants, data: ArrayLike | Censored | None = None, **keywords: Any
) -> Comparison:
    """Fit several models to the same data, and rank them by AIC.

    Args:
        models: Anything that `fit` takes, in a list or in a dict by name. A model that needs its
            own `init`, `fixed` or `covariates` is fitted beforehand, and its result is listed.
        data: As for `fit`. It is not needed if all the models are results.
        **keywords: Those of `fit`, for every model.

    Returns:
        The ranking. A model that raises an error or does not converge comes last, with its reason.

    Warns:
        UserWarning: If some likelihoods are made of masses and others of densities.
    """
    listed = _listed(models)
    inspect.signature(fit).bind(None, data, **keywords)
    if not all(isinstance(model, FitResult) for model in listed):
        if data is None:
            raise ValueError("compare needs data, unless every model is the result of a fit.")
        # Bad data are the caller's error, and no model's failure.
        summarise(gather(data, keywords.get("weights"), keywords.get("truncation"), {}).rows)
    candidates = []
    with progress_bar(keywords.pop("progress", None), "Comparing", len(listed)) as tick:
        for model in listed:
            candidates.append(_candidate(model, data, keywords))
            tick()
    names = models if isinstance(models, Mapping) else [each.name for each in candidates]
    candidates = list(_renamed(candidates, names))
    if any(isinstance(model, FitResult) for model in listed):
        require_same_data({x.name: x.result for x in candidates if x.result}, "compare")
    comparison = _ranking(candidates)
    if not share_a_measure(comparison.ranked.values()):
        warnings.warn(MIXED_MEASURES, stacklevel=2)
    return comparison


def _listed(models: _Entrants) -> list[_Entrant]:
    if not isinstance(models, Iterable) or isinstance(models, str):
        raise TypeError(f"models must be a list or a dict of models, but it is {models!r}.")
    listed = list(map(adopted, models.values() if isinstance(models, Mapping) else models))
    for model in listed:
        if not (isinstance(model, Distribution | FitResult) or callable(model)):
            raise TypeError(f"models holds {model!r}, which is neither a model nor a result.")
    if not listed:
        raise ValueError("models is empty. Pass at least one, such as [dist.Gamma, dist.Weibull].")
    return listed


def _candidate(model: _Entrant, data: Any, keywords: Mapping[str, Any]) -> Candidate:
    try:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            result = model if isinstance(model, FitResult) else fit(model, data, **keywords)
    except (ValueError, TypeError, NotImplementedError) as error:
        return Candidate(name_of(model), None, str(error))
    name = result._joint.title
    if not result.converged:
        return Candidate(name, result, result.message)
    if math.isnan(result.aic):
        return Candidate(name, result, "Its effective number of parameters is not known.")
    return Candidate(name, result, None, result.aic, result.bic)


def _renamed(candidates: list[Candidate], names: Iterable[object]) -> Iterator[Candidate]:
    """The candidates under some names, with a number after any that is repeated."""
    seen = Counter[str]()
    for each, name in zip(candidates, map(str, names), strict=True):
        seen[name] += 1
        yield replace(each, name=f"{name} ({seen[name]})" if seen[name] > 1 else name)


def _ranking(candidates: list[Candidate]) -> Comparison:
    ranked = sorted((each for each in candidates if not each.reason), key=lambda each: each.aic)
    gaps = [each.aic - ranked[0].aic for each in ranked]
    total = sum(math.exp(-gap / 2) for gap in gaps)
    for index, gap in enumerate(gaps):
        ranked[index] = replace(ranked[index], delta_aic=gap, weight=math.exp(-gap / 2) / total)
    return Comparison((*ranked, *(each for each in candidates if each.reason)))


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

    def _table(self) -> Table:
        statistic, p_value = f"{self.statistic:.3f}", p_value_text(self.p_value)
        row = ["Likelihood ratio", statistic, str(self.df), p_value]
        return Table(self._title, [], ["test", "statistic", "df", "p-value"], [row], [self.message])


def likelihood_ratio_test(smaller: FitResult, larger: FitResult) -> LikelihoodRatioTest:
    """Test a model against a larger one of which it is a special case, by Wilks's theorem.

    Raises:
        ValueError: If a fit has not converged, has a prior or is robust; if the data differ; or if
            `larger` cannot hold `smaller`, since it has no more parameters or a lower likelihood.
    """
    fits = {"smaller": smaller, "larger": larger}
    for name, result in fits.items():
        if not isinstance(result, FitResult):
            raise TypeError(f"{name} must be the result of pg.fit, but it is {result!r}.")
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
    df, gain = larger.n_params - smaller.n_params, larger.log_likelihood - smaller.log_likelihood
    if df <= 0:
        raise ValueError(
            f"larger must have more parameters than smaller, but they have {larger.n_params} and "
            f"{smaller.n_params}. Swap them or, if they are not nested, use pg.compare."
        )
    if gain < -_SHORTFALL - _SHORTFALL_SHARE * abs(smaller.log_likelihood):
        raise ValueError(
            f"larger has a log-likelihood {-gain:.4g} below that of smaller, so either the models "
            "are not nested (use pg.compare) or larger is at a local maximum (pass another `init`)."
        )
    statistic = 2 * max(gain, 0.0)
    title = " within ".join(each._joint.title for each in fits.values())
    p_value = float(special.chdtrc(df, statistic))
    return LikelihoodRatioTest(statistic, df, p_value, _caveat(smaller, larger), title)


def _caveat(smaller: FitResult, larger: FitResult) -> str:
    small, large = _parts(smaller), _parts(larger)
    added = Counter(map(type, large)) - Counter(map(type, small))
    names = {type(part).__name__ for part in small}
    # A wrapper's limit is the law inside it.
    limited = [part for part in large if type(part) in added and part.traits.limits]
    is_limit = any(any(x._children()) or names & {*x.traits.limits.values()} for x in limited)
    if is_limit or _is_held_at_an_end(smaller, larger):
        return _ON_AN_EDGE
    few, many = (sum(getattr(x, "_extra_components", 0) for x in each) for each in (small, large))
    if many > few:
        return _MORE_COMPONENTS
    return _AT_A_BOUNDARY if "boundary" in (smaller.status, larger.status) else _NESTED


def _parts(result: FitResult) -> list[Parameterized]:
    return [part for term in result._joint.data for _, part in term.model.trace.parts]


def _is_held_at_an_end(smaller: FitResult, larger: FitResult) -> bool:
    """Whether `smaller` fixes a parameter at an end of the range that it has in `larger`."""
    space = larger._joint.space
    models = [term.model for term in smaller._joint.data]
    held = {k: x for each in models for k, x in each.fixed.items() if k in space.slots}
    ends = np.array([space.low, space.high])
    return any(np.isin(x, ends[:, space.slots[name].span]).any() for name, x in held.items())


def require_same_data(results: Mapping[str, FitResult], what: str) -> None:
    """Refuse fits to different values, weights or truncation windows. Order does not matter.

    Of a bare function's data, only the number of rows can be checked.
    """
    first, tally = next(iter(results), ""), cache(_tally)
    for name, result in list(results.items())[1:]:
        one, other = results[first]._joint, result._joint
        is_same = not abs(one.n_obs - other.n_obs) > _SAME * one.n_obs
        if is_same and one.data and other.data and len(one.functions) == len(other.functions):
            is_same = np.allclose(tally(results[first]), tally(result), rtol=_SAME, atol=0)
        if not is_same:
            raise ValueError(
                f"{what} needs fits to the same data, with the same weights and truncation, but "
                f"{first} ({one.n_obs:g} observations) and {name} ({other.n_obs:g}) differ in "
                "them. Fit every model to the same rows."
            )


def _tally(result: FitResult) -> Array:
    """A count-min sketch of the rows of a fit, which their order and grouping do not affect."""
    if result.converged:
        # A fit has no copy of large data, and the caller may have refilled them for the next one.
        result._require_unchanged()
    tables = [term.observations for term in result._joint.data]
    return np.asarray(sum(part for rows in tables for part in rows.map_chunks(_sketch)))


def _sketch(rows: Observations, first: int) -> Array:
    """The weight in each bucket, for four independent ways to hash rows into buckets."""
    lower = _bits(rows.lower).reshape(len(rows), -1)
    # Zero for an exact row, however it was given.
    upper = _bits(0.0) if rows.upper is None else _bits(rows.upper) ^ _bits(rows.lower)
    window = -np.inf if rows.low is None else rows.low, np.inf if rows.high is None else rows.high
    hashes = np.zeros(1, np.uint64)
    for column in (upper, *map(_bits, window), *lower.T):
        hashes = _mixed(hashes + column.ravel())
    buckets = hashes.view(np.uint16).reshape(-1, 4) % _BUCKETS
    return np.stack([np.bincount(each, rows.weights, _BUCKETS) for each in buckets.T])


def _bits(x: Array | float) -> Array:
    """Floats as integers. Adding zero turns -0.0 into 0.0."""
    return np.asarray(np.atleast_1d(x) + 0.0).view(np.uint64)


def _mixed(x: Array) -> Array:
    """SplitMix64's finaliser: a one-to-one map in which each bit affects all the others."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        x = (x ^ (x >> shift)) * np.uint64(factor)
    return x


def share_a_measure(results: Iterable[FitResult]) -> bool:
    """Whether the fits agree on which of the exact rows are atoms. Bare functions are left out."""
    shares = [_share_of_atoms(x) for x in results if not x._joint.functions]
    return not shares or max(shares) - min(shares) < _SAME


@np.errstate(all="ignore")
def _share_of_atoms(result: FitResult) -> float:
    shares = []
    for term in result._joint.data:
        data = FittedData.of(term, result.params, term.sample)
        if data.law.event_shape or not data.law._has_atoms:
            shares.append(float(data.law._has_atoms))
        else:
            atoms = data.is_exact & np.asarray(is_atom(data.law, data.rows.lower))
            shares.append(float(np.average(atoms, weights=data.weights)))
    return float(np.average(shares, weights=[term.n_obs for term in result._joint.data]))
