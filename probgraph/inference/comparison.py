"""Several models for the same data, ranked."""

from __future__ import annotations

import inspect
import math
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, TypeAlias

from numpy.typing import ArrayLike

from probgraph.distributions import Distribution
from probgraph.fitting.arguments import progress_bar
from probgraph.fitting.fit import fit, quiet_fit
from probgraph.fitting.messages import STATUS_WORDS
from probgraph.fitting.model import ModelLike, name_of
from probgraph.fitting.observations import Censored, gather
from probgraph.fitting.reports import Table, Tabular, plain
from probgraph.fitting.result import FitResult
from probgraph.fitting.validation import summarise
from probgraph.inference.comparable import MIXED_MEASURES, require_same_data, share_a_measure
from probgraph.pickling import Stored

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from probgraph.viz.canvas import AxesLike

_Entrant: TypeAlias = ModelLike | FitResult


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
    return [
        candidate.name,
        f"{round(result._effective_params, 2):g}",
        *figures,
        f"{candidate.weight:.3f}",
    ]


def compare(
    models: Iterable[ModelLike | FitResult] | Mapping[str, ModelLike | FitResult],
    data: ArrayLike | Censored | None = None,
    **keywords: Any,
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
        summarise(gather(data, keywords.get("weights"), keywords.get("truncation"), {}))
    candidates = []
    with progress_bar(keywords.pop("progress", None), "Comparing", len(listed)) as tick:
        for model in listed:
            candidates.append(_candidate(model, data, keywords))
            tick()
    names = models if isinstance(models, Mapping) else [each.name for each in candidates]
    candidates = list(_renamed(candidates, names))
    require_same_data({each.name: each.result for each in candidates if each.result}, "compare")
    comparison = _ranking(candidates)
    if not share_a_measure(comparison.ranked.values()):
        warnings.warn(MIXED_MEASURES, stacklevel=2)
    return comparison


def _listed(models: Iterable[_Entrant] | Mapping[str, _Entrant]) -> list[_Entrant]:
    if not isinstance(models, Iterable) or isinstance(models, str):
        raise TypeError(f"models must be a list or a dict of models, but it is {models!r}.")
    listed = list(models.values() if isinstance(models, Mapping) else models)
    for model in listed:
        if not (isinstance(model, Distribution | FitResult) or callable(model)):
            raise TypeError(f"models holds {model!r}, which is neither a model nor a result.")
    if not listed:
        raise ValueError("models is empty. Pass at least one, such as [dist.Gamma, dist.Weibull].")
    return listed


def _candidate(model: _Entrant, data: Any, keywords: Mapping[str, Any]) -> Candidate:
    try:
        result = model if isinstance(model, FitResult) else quiet_fit(model, data, **keywords)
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
    ranked = [
        replace(each, delta_aic=gap, weight=math.exp(-gap / 2) / total)
        for each, gap in zip(ranked, gaps, strict=True)
    ]
    return Comparison((*ranked, *(each for each in candidates if each.reason)))
