"""Several models for the same data: ranked by AIC."""

from __future__ import annotations

import inspect
import math
import textwrap
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from probgraph.distributions import Distribution
from probgraph.distributions.candidates import KINDS, suitable_families
from probgraph.distributions.scipy_families import adopted
from probgraph.fitting.arguments import as_mapping, briefly, name_of, progress_bar
from probgraph.fitting.diagnosis import STATUS_WORDS, ConvergenceWarning
from probgraph.fitting.fit import fit
from probgraph.fitting.likelihoods import Likelihood
from probgraph.fitting.model import ModelLike, is_family
from probgraph.fitting.observations import Censored, Observations
from probgraph.fitting.regression.specification import Regression
from probgraph.fitting.reports import Table, Tabular, data_frame, plain
from probgraph.fitting.result import FitResult
from probgraph.fitting.terms import SAMPLE_ROWS
from probgraph.fitting.validation import summarise
from probgraph.inference.same_data import MIXED_MEASURES, require_same_data, share_a_measure
from probgraph.pickling import Stored

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from probgraph.viz.canvas import AxesLike

_Entrant: TypeAlias = ModelLike | Regression | FitResult
_Entrants: TypeAlias = Iterable[_Entrant] | Mapping[str, _Entrant]
# A table with more models than the first number shows only the second, and names the failures in
# a line of about this width.
_MOST_LISTED, _BEST_LISTED, _LINE_WIDTH = 14, 10, 80
# Where tails enter the likelihood, a family with more parameters than this can take a minute.
_MOST_WITH_TAILS = 3
# With more fits on a boundary than this, a table only names them.
_MOST_EXPLAINED = 2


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
    result: FitResult | None = field(repr=False)
    reason: str | None = None
    aic: float = math.nan
    bic: float = math.nan
    delta_aic: float = math.nan
    weight: float = 0.0


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Tabular):
    """Models from the least AIC to the greatest, then those that failed. It prints as a table.

    Iterate over it, or index it by rank or by name, for each `Candidate`. The table of a long one
    shows only the best.
    """

    candidates: tuple[Candidate, ...]
    _note: str = ""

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
        """The six best laws over the data, as density and as cdf, and every difference in AIC.

        Regressions and multivariate laws get only the last panel. Given `axes`, it fills those.
        """
        from probgraph.viz.comparison import plot_comparison

        return plot_comparison(self, axes)

    def to_dict(self) -> dict[str, Any]:
        """The candidates as plain JSON data, in order, under "models"."""
        models = [{**vars(each), "result": each.result and each.result.to_dict()} for each in self]
        return {"models": plain(models)}

    def to_frame(self) -> Any:
        """A pandas frame of every model, in order: its criteria, its status and any `reason`."""
        fits = [None if each.reason else each.result for each in self]
        columns: dict[str, Any] = {
            "n_params": [x._effective_params if x else math.nan for x in fits],
            "log_likelihood": [x.log_likelihood if x else math.nan for x in fits],
        }
        columns |= {k: [getattr(x, k) for x in self] for k in ("aic", "bic", "delta_aic", "weight")}
        columns["status"] = [each.result.status if each.result else "failed" for each in self]
        columns["reason"] = [each.reason for each in self]
        return data_frame(columns, [each.name for each in self], "model")

    def _reasons(self) -> list[str]:
        return [f"{each.name}: {each.reason}" for each in self if each.reason]

    def _table(self) -> Table:
        ranked, is_long = self.ranked, len(self) > _MOST_LISTED
        shown = self.candidates[: _BEST_LISTED if is_long else None]
        fits = {each.name: ranked[each.name] for each in shown if each.name in ranked}
        edges = {name: x.message for name, x in fits.items() if x.status == "boundary"}
        failures = {each.name: each.reason for each in self if each.reason}
        notes = [f"The best {len(shown)} of {len(self)} models. to_frame() has them all."]
        notes = notes * is_long + _notes("Not ranked", failures, is_long)
        notes += _notes("On a boundary", edges, is_long or len(edges) > _MOST_EXPLAINED)
        notes += [] if share_a_measure(ranked.values()) else [f"WARNING: {MIXED_MEASURES}"]
        notes += dict.fromkeys(f"WARNING: {x}" for r in ranked.values() for x in r._joint.doubts)
        header = ["model", "parameters", "log-likelihood", "AIC", "BIC", "delta AIC", "weight"]
        title = f"Models for {self.best._joint.data_title}" if ranked else "NO MODEL CONVERGED"
        return Table(title, [self._note] * bool(self._note), header, list(map(_row, shown)), notes)


def _notes(what: str, messages: Mapping[str, str], is_brief: bool) -> list[str]:
    """Each model's message or, in brief, their names."""
    if not (is_brief and messages):
        return [f"{name}: {message}" for name, message in messages.items()]
    line = f"{what} ({len(messages)}): {', '.join(messages)}"
    return [textwrap.shorten(line, _LINE_WIDTH, placeholder=" ...")]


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
    models: _Entrants | str, data: ArrayLike | Censored | None = None, **keywords: Any
) -> Comparison:
    """Fit several models to the same data, and rank them by AIC.

    Args:
        models: Anything that `fit` takes, in a list or in a dict by name. A model that needs its
            own `init`, `fixed` or `covariates` is fitted beforehand, and its result is listed.
            Or "auto", for every family that suits the data's support and has the parameters that
            the keywords name; "counts" and "continuous" also say how to read whole numbers.
        data: As for `fit`. It is not needed if all the models are results.
        **keywords: Those of `fit`, for every model.

    Returns:
        The ranking. A model that raises an error or does not converge comes last, with its reason.

    Warns:
        UserWarning: If some likelihoods are made of masses and others of densities.

    Examples:
        >>> ranking = pg.compare([dist.Normal, dist.Exponential], [0.1, 0.4, 0.9, 2.0, 5.6])
        >>> [(each.name, round(each.delta_aic, 1)) for each in ranking]
        [('Exponential', 0.0), ('Normal', 7.3)]
        >>> print(f"{ranking.best.params['rate']:.3f}")
        0.556
    """
    inspect.signature(fit).bind(None, data, **keywords)
    models, note = _suitable(models, data, keywords) if isinstance(models, str) else (models, "")
    listed = _listed(models)
    if not all(isinstance(model, FitResult) for model in listed):
        if data is None:
            raise ValueError("compare needs data, unless every model is the result of a fit.")
        # Bad data are the caller's error, and no model's failure.
        summarise(_rows(data, keywords))
    has_formulas = any(isinstance(model, Regression) for model in listed)
    tried = []
    with progress_bar(keywords.pop("progress", None), "Comparing", len(listed)) as tick:
        for model in listed:
            # Beside regressions, a bare law is the model without covariates.
            is_bare = has_formulas and (is_family(model) or isinstance(model, Distribution))
            tried.append(
                _candidate(model, data, keywords | ({"covariates": None} if is_bare else {}))
            )
            tick()
    names = models if isinstance(models, Mapping) else [each.name for each in tried]
    tried = list(_renamed(tried, names))
    if (
        keywords.get("missing") == "drop"
        or keywords.get("reml")
        or any(isinstance(x, FitResult) for x in listed)
    ):
        require_same_data({x.name: x.result for x in tried if x.result}, "compare")
    comparison = Comparison(_ranking(tried), note)
    if not share_a_measure(comparison.ranked.values()):
        warnings.warn(MIXED_MEASURES, stacklevel=2)
    return comparison


def _rows(data: Any, keywords: Mapping[str, Any]) -> Observations:
    """The rows that a model without covariates would be fitted to."""
    given = (keywords.get(name) for name in ("weights", "truncation"))
    likelihood = Likelihood._lenient(
        Distribution, data, None, *given, keywords.get("missing", "raise")
    )
    return likelihood._complete(None, None)._rows


def _suitable(kind: str, data: Any, keywords: Mapping[str, Any]) -> tuple[_Entrants, str]:
    if kind not in KINDS:
        raise TypeError(
            f"models must be a list or a dict of models, or one of {', '.join(map(repr, KINDS))}, "
            f"but it is {kind!r}."
        )
    if data is None or keywords.get("covariates") is not None:
        raise ValueError(
            f"compare({kind!r}, data) needs data, and takes no covariates. List the models instead."
        )
    rows = _rows(data, keywords)
    summary, sample = summarise(rows), rows.sample(SAMPLE_ROWS, 0)
    if sample.lower.size != len(sample):
        raise ValueError(
            f"compare({kind!r}, data) needs one value in each row, but data has shape "
            f"{rows.lower.shape}. Pass one column, or list multivariate models."
        )
    named = [x for what in ("fixed", "init", "prior") for x in as_mapping(keywords.get(what), what)]
    exact = sample.lower[(sample.lower == sample.top).ravel() & (sample.frequencies > 0)]
    families, note = suitable_families(
        kind, np.ravel(exact).astype(float), summary.least, summary.most, named
    )
    if summary.kinds != {"exact"} or rows.low is not None or rows.high is not None:
        families = [each for each in families if len(each._declarations()) <= _MOST_WITH_TAILS]
    if not families:
        raise ValueError(
            f"No family suits these data and has the parameters {named}. List the models, or name "
            "fewer parameters."
        )
    return families, note


def _listed(models: _Entrants) -> list[_Entrant]:
    if not isinstance(models, Iterable):
        raise TypeError(
            f"models must be a list or a dict of models, but it is one {name_of(models)}. Put "
            "them in a list, as in compare([first, second])."
        )
    listed = list(map(adopted, models.values() if isinstance(models, Mapping) else models))
    for model in listed:
        if not (isinstance(model, Distribution | Regression | FitResult) or callable(model)):
            raise TypeError(
                f"models holds {briefly(model)}, which is neither a model nor a result. Call "
                'compare([dist.Gamma, dist.Weibull], data), or compare("auto", data).'
            )
    if not listed:
        raise ValueError("models is empty. Pass at least one, such as [dist.Gamma, dist.Weibull].")
    return listed


def _candidate(model: _Entrant, data: Any, keywords: Mapping[str, Any]) -> Candidate:
    try:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            result = model if isinstance(model, FitResult) else fit(model, data, **keywords)
    except (ValueError, TypeError, NotImplementedError) as error:
        return Candidate(name_of(model), None, str(error))
    name = result._joint.full_title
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


def _ranking(candidates: list[Candidate]) -> tuple[Candidate, ...]:
    ranked = sorted((each for each in candidates if not each.reason), key=lambda each: each.aic)
    gaps = [each.aic - ranked[0].aic for each in ranked]
    total = sum(math.exp(-gap / 2) for gap in gaps)
    for index, gap in enumerate(gaps):
        ranked[index] = replace(ranked[index], delta_aic=gap, weight=math.exp(-gap / 2) / total)
    return *ranked, *(each for each in candidates if each.reason)
