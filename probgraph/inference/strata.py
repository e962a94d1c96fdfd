"""The fitted law at each of some rows of covariates, beside the data that match that row."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from probgraph.distributions import Distribution
from probgraph.distributions.compound.truncated import windowed
from probgraph.fitting.observations import Observations
from probgraph.fitting.reading import Input
from probgraph.fitting.regression.design import new_variables
from probgraph.fitting.regression.model import RegressionModel
from probgraph.fitting.result import FitResult
from probgraph.fitting.terms import SAMPLE_ROWS, DataTerm
from probgraph.graph import Array
from probgraph.inference.fitted_data import FittedData, Steps, empirical_cdf
from probgraph.inference.prediction import given_columns, law_and_rows, needed_columns

# More curves cannot be told apart. A column with no more values than this divides rows into groups.
MOST_CURVES = 12
# With up to so many distinct rows of covariates, each gets a curve even without `at`.
_GROUPS_UNASKED = 6
# A tail or a narrow peak needs more rows than a sample has. So many are sorted within a second.
_MOST_ROWS = 2**20
# Values that agree to this share differ at most by a passage through float32.
_SAME = 1e-7


class Column(NamedTuple):
    """Numbers, or positions among some `levels`."""

    values: Array
    levels: tuple[Any, ...] | None

    def shown(self, value: float) -> str:
        return str(self.levels[int(value)]) if self.levels else f"{value:.7g}"


@dataclass(frozen=True, eq=False)
class Stratum:
    """One law of a fit, and the rows that should follow it."""

    result: FitResult
    term: DataTerm
    label: str
    law_at: Callable[[Mapping[str, Any]], Distribution]  # Given the parameters.
    everyone: FittedData
    data: FittedData | None
    pooled: tuple[str, ...] = ()  # The columns in which its rows may have any value.

    @cached_property
    def law(self) -> Distribution:
        return self.law_at(self.result.params)

    def seen_at(self, params: Mapping[str, Any]) -> Distribution:
        """The law given the union of its rows' truncation windows, which is all that they show."""
        return windowed(self.law_at(params), *(self.data or self.everyone).union)

    @cached_property
    def seen(self) -> Distribution:
        return windowed(self.law, *(self.data or self.everyone).union)

    @cached_property
    def steps(self) -> Steps | None:
        return empirical_cdf(self.data).within(self.seen) if self.data else None


def fitted_data(result: FitResult, term: DataTerm, rows: Observations) -> FittedData:
    """Some rows of a term with their fitted law."""
    result._require_unchanged()
    try:
        return FittedData.of(term, {name: result.params[name] for name in term.space.start}, rows)
    except ValueError as error:
        raise ValueError(f"The fit ended at no law that can be drawn. {result.message}") from error


def sampled_data(result: FitResult) -> FittedData:
    """The rows that a plot shows of a fit with one term."""
    term = result._joint.only_term("plot")
    return fitted_data(result, term, term.sample)


def strata(result: FitResult, term: DataTerm, at: Any, kind: str) -> list[Stratum]:
    """One for each row of `at` or, without it, for each of a few distinct rows of covariates.

    Data match a row if they equal it in the columns that tell the rows apart, and in every other
    column that has few values.
    """
    what = f"kind={kind!r}"
    # Turnbull's estimate is iterative, so it can have only the usual sample.
    is_simple = term.summary.kinds <= {"exact", "right"} and not getattr(
        term.observations.high, "ndim", 0
    )
    is_simple &= not term.model.mixes_rows
    sample = term.observations.sample(_MOST_ROWS, term.seed) if is_simple else term.sample
    everyone = fitted_data(result, term, sample)
    if everyone.law.event_shape:
        raise ValueError(f"{what} needs a univariate law. Call plot() with no kind for this one.")
    known = everyone.rows.covariates
    if at is None and not known:
        if everyone.law.batch_shape not in ((), (1,)):
            raise ValueError(
                f"{what} needs one law, but the model has one for each row, from an array that it "
                "closes over. Pass that array as a covariate, and choose its values with `at`."
            )
        return [Stratum(result, term, "", partial(_one_law, term, {}), everyone, everyone)]
    theirs = raw_columns(term, sample)
    if at is None:
        table = np.column_stack([column.values for column in theirs.values()])
        first = np.unique(table, axis=0, return_index=True)[1]
        if len(first) > _GROUPS_UNASKED or term.model.mixes_rows:
            wanted = ", ".join(f"{name!r}: ..." for name in needed_columns(term))
            raise ValueError(
                f"{what} draws one law at a time, but this fit has one for each row. Choose some "
                f"with at={{{wanted}}}, where a list gives a curve for each of its values, or call "
                "plot() with no kind for the residuals."
            )
        rows = {name: column[first] for name, column in known.items()}
        ours = {name: column.values[first] for name, column in theirs.items()}
    else:
        given = given_columns(term, at, "at")
        rows = law_and_rows(result, given)[1] or {}
        model = term.model
        fitted = model.variables if isinstance(model, RegressionModel) else {}
        variables = new_variables(fitted, given)[0]
        ours = {name: x.values for name, x in _named(term, variables, rows).items()}
    if (count := max(map(len, rows.values()), default=1)) > MOST_CURVES:
        raise ValueError(f"at has {count} rows, but a plot holds {MOST_CURVES} curves. Pass fewer.")
    ours = {name: np.broadcast_to(x, count) for name, x in ours.items()}
    differing = [name for name, x in ours.items() if np.ptp(x)]
    sizes = {name: len(np.unique(column.values)) for name, column in theirs.items()}
    matched = differing + [name for name in sizes if 1 < sizes[name] <= MOST_CURVES] or [*sizes]
    pooled = tuple(name for name in sizes if name not in matched and sizes[name] > 1)

    def stratum(index: int) -> Stratum:
        alike = np.ones(len(everyone.rows), bool)
        for name in matched:
            alike &= np.isclose(theirs[name].values, ours[name][index], rtol=_SAME, atol=0)
        data = everyone.take(np.flatnonzero(alike), everyone.weights[alike])
        label = ", ".join(f"{k} = {theirs[k].shown(ours[k][index])}" for k in differing or ours)
        law = partial(_one_law, term, {name: x[index : index + 1] for name, x in rows.items()})
        # Along a trend each year has one row, which would be drawn at its law's median.
        is_sample = len(data.rows) > 1 or data.weights.sum() > 1
        return Stratum(result, term, label, law, everyone, data if is_sample else None, pooled)

    return [stratum(index) for index in range(count)]


def _one_law(term: DataTerm, row: Mapping[str, Array], params: Mapping[str, Any]) -> Distribution:
    own = {name: params[name] for name in term.space.start}
    law = term.model.distribution(own, row if row or not term.model.mixes_rows else None)

    def single(leaf: Any) -> Any:
        return leaf.value[0] if getattr(leaf.value, "ndim", 0) > leaf.ndims else leaf.value

    return law._map(single)


def raw_columns(term: DataTerm, sample: Observations) -> dict[str, Column]:
    """The columns that the user gave, in those rows of a sample of a term that have weight."""
    variables = term.model.variables if isinstance(term.model, RegressionModel) else {}
    if variables and len(sample) < len(term.observations):
        # A sample's rows depend only on the lengths and the seed.
        whole = replace(term.observations, covariates={k: x.values for k, x in variables.items()})
        some = whole.sample(SAMPLE_ROWS if sample is term.sample else _MOST_ROWS, term.seed)
        variables = {k: replace(x, values=some.covariates[k]) for k, x in variables.items()}
    columns, kept = _named(term, variables, sample.covariates), sample.frequencies > 0
    return {name: x._replace(values=x.values[kept]) for name, x in columns.items()}


def _named(
    term: DataTerm, variables: Mapping[str, Input], covariates: Mapping[str, Array]
) -> dict[str, Column]:
    """A regression's variables, and each column of the covariates that are not its designs."""
    model = term.model.baseline if isinstance(term.model, RegressionModel) else term.model
    columns = {
        name: Column(
            x.values.astype(float), (False, True) if x.values.dtype == bool else x.levels.get(0)
        )
        for name, x in variables.items()
    }
    for name, shown in model.covariates.items():
        values = covariates[name]
        for j, column in enumerate(values.reshape(len(values), -1).T):
            own = shown.names[j] if shown.names else f"{name}[{j}]" if values.ndim > 1 else name
            columns.setdefault(own, Column(column.astype(float), (shown.levels or {}).get(j)))
    return columns
