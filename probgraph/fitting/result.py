"""What `fit` and `maximize` return."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

import probgraph
from probgraph.distributions import Distribution
from probgraph.fitting import reports
from probgraph.fitting.arguments import check_count, check_level, refuse, unset_defaults
from probgraph.fitting.columns import is_dask
from probgraph.fitting.diagnosis import STATUS_WORDS, describe
from probgraph.fitting.joint import JointLikelihood
from probgraph.fitting.observations import loaded_together
from probgraph.fitting.reading import mispaired, read_labels
from probgraph.fitting.reports import Frozen, Table, Tabular
from probgraph.graph import Array
from probgraph.ops.random import generator
from probgraph.optimize import EPSILON, Optimum, Request, Status

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from probgraph.inference import (
        Bootstrap,
        Derived,
        GoodnessOfFit,
        Intervals,
        Link,
        Method,
        Property,
        Quantity,
        Side,
    )
    from probgraph.viz.canvas import AxesLike

# A covariance matrix of this many parameters takes 3 GB.
_LARGEST_COVARIANCE = 20_000
_IN_A_DICT = ("status", "converged", "message", "params", "stderr", "log_likelihood", "aic", "bic")
# The data have changed if the value differs by more than this, a share of itself, and a multiple
# of its rounding error. A search that diverged ends where rounding decides, so its share is gross.
_CHANGE, _CHANGE_SHARE, _DIVERGED_SHARE, _ROUNDING_MULTIPLE = 1e-4, 1e-10, 1e-2, 1e3
# The criteria are shown to the digits that an error of this size would leave them.
_CRITERION_ERROR = 0.1
# A linear flow of two coordinates has five weights, each with a meaning. More have none alone.
_MOST_WEIGHTS_SHOWN = 10
_NOTHING_FREE = "Nothing was estimated: there is no free parameter."


@dataclass(frozen=True, eq=False, repr=False)
class FitResult(Tabular):
    """Estimates, their uncertainty, and a status. It prints as a table.

    Attributes:
        params: The estimate of each free parameter, by name.
        stderr: Standard errors from the observed information; NaN where there is none.
        log_likelihood: The log-likelihood at `params`, with all its constants and without a prior.
        status: "optimum" or "boundary" for a verified maximum; "stopped" after minibatch
            training; otherwise "no_maximum", "not_identified" or "failed".
        message: The status in words.
    """

    params: dict[str, Array]
    stderr: dict[str, Array]
    log_likelihood: float
    status: Status
    message: str
    _joint: JointLikelihood = field(kw_only=True)
    _optimum: Optimum = field(kw_only=True)
    # A matrix F for which `covariance` is F F'. The row of an entry with no error is NaN.
    _covariance_factor: Array = field(kw_only=True)
    _history: dict[str, Array] = field(kw_only=True)

    @classmethod
    def _of(cls, joint: JointLikelihood, optimum: Optimum, history: Any = None) -> Self:
        params, value = joint.space.params(optimum.z), optimum.value
        if joint.priors:
            value = joint.sum_of(joint.terms).evaluate(Request(optimum.z, 0)).value
        known = {"params": Frozen(params), "log_likelihood": float(value), "status": optimum.status}
        is_given = optimum.converged and not joint.space.size
        message = _NOTHING_FREE if is_given else describe(joint, optimum)
        known |= {"message": message, "_history": Frozen(history or {})}
        errors = _errors(joint, optimum, optimum.covariance_factor, params)
        result = cls(_joint=joint, _optimum=optimum, **known | errors)
        vars(result)["_is_as_fitted"] = True
        return result

    @property
    def converged(self) -> bool:
        """Whether `params` is a verified maximum: the status is "optimum" or "boundary"."""
        return self._optimum.converged

    @cached_property
    def covariance(self) -> Array:
        """The covariance of the estimates, in the order of `params`, each flattened."""
        if (size := len(self._covariance_factor)) > _LARGEST_COVARIANCE:
            raise ValueError(f"{size:,} parameters are too many for a covariance matrix.")
        with np.errstate(all="ignore"):
            return reports.read_only(self._covariance_factor @ self._covariance_factor.T)

    @property
    def log_prior(self) -> float:
        """The log density of the priors at `params`; zero if there are none."""
        return float(self._optimum.value) - self.log_likelihood if self._joint.priors else 0.0

    @property
    def n_obs(self) -> float:
        """The number of observations: the sum of the weights. NaN if `maximize` was not told."""
        return self._joint.n_obs

    @property
    def n_params(self) -> int:
        """The number of free dimensions, in which k shares that sum to one count as k - 1."""
        return self._joint.space.size

    @cached_property
    def _effective_params(self) -> float:
        """trace((I + P)^-1 I), for the information I of the data and P of the priors."""
        joint, optimum = self._joint, self._optimum
        if not joint.priors:
            return self.n_params
        if (factor := optimum.covariance_factor) is None:
            return math.nan
        with np.errstate(all="ignore"):
            products = joint.sum_of(joint.priors).evaluate(Request(optimum.z, 2, factor)).hessian
            shrinkage = -np.sum(factor * products, where=factor != 0)
        kinks = [any(x.traits.has_kink for x in each) for each in (joint.terms, joint.priors)]
        if optimum.reason == "corner" and kinks == [False, True]:
            # The corner of a prior, such as the lasso's, holds a parameter altogether.
            shrinkage += np.count_nonzero(np.asarray(optimum.involved))
        return float(self.n_params - shrinkage)

    @property
    def aic(self) -> float:
        """Akaike's criterion, 2 k - 2 log_likelihood.

        k is `n_params` or, with a prior, the effective number of parameters.
        """
        return 2 * self._effective_params - 2 * self.log_likelihood

    @property
    def bic(self) -> float:
        """The Bayesian criterion, log(n_obs) k - 2 log_likelihood, with k as in `aic`."""
        return math.log(self.n_obs) * self._effective_params - 2 * self.log_likelihood

    @property
    def history(self) -> dict[str, Array]:
        """After minibatch training, each epoch's mean "loss", and "validation_loss" if any."""
        return self._history

    @cached_property
    def distribution(self) -> Distribution:
        """The fitted law, at the given covariates and before truncation."""
        term = self._joint.only_term("distribution")
        if term.observations.covariates:
            self._require_unchanged()
        self._require_same_model(for_new_rows=False)
        return term.law(self.params, term.observations)

    def confint(
        self,
        level: float = 0.95,
        method: Literal["profile", "wald"] = "profile",
        *,
        names: str | Iterable[str] | None = None,
        progress: bool | None = None,
    ) -> Intervals:
        """Confidence intervals: `(low, high)` by name, each shaped like the parameter.

        Args:
            level: The chance that an interval covers its parameter.
            method: "profile" gives the values that a likelihood-ratio test would not reject, and
                the end of the parameter's range on a side where there are no others. "wald" gives
                the estimate less and plus a multiple of `stderr`, and NaN where that is NaN. It
                is the default, and the only choice, for a `robust` result.
            names: The parameters that are wanted; by default, all.
            progress: Whether to show a bar, as for `fit`.
        """
        check_level(level)
        return probgraph.inference.confint(self, level, method, names, progress)

    def derive(
        self, fn: Quantity, level: float = 0.95, *, method: Method = "delta", side: Side = "both"
    ) -> Derived:
        """A function of the parameters, with its standard error and its interval.

        `fn` takes the dict of parameters, as Tensors, and returns a number or an array, as in
        `lambda p: -p["a"] / p["b"]`. `method` and `side` are as for `estimate`.
        """
        check_level(level)
        return probgraph.inference.derive(self, fn, level, method, side)

    def estimate(
        self,
        fn: Property,
        at: Any = None,
        *,
        level: float = 0.95,
        method: Method | None = None,
        side: Side = "both",
        link: Link | None = None,
    ) -> Derived:
        """A property of the fitted law, with its standard error and its interval.

        Args:
            fn: Takes the law, before truncation, and returns a number or an array: for a B10 life,
                `lambda law: law.quantile(0.1)`.
            at: The covariates of new rows, as for `predict`, in a dict or a data frame. By default
                the law is that of the fit's own rows.
            level: The chance that the interval covers the true value.
            method: "profile" gives the values that a likelihood-ratio test would not reject, and
                stays in the property's range. "delta" gives the estimate less and plus a multiple
                of its error. It is the default, and the only choice, for a `robust` result.
            side: "lower" or "upper" for one limit alone, such as a bound on a reliability.
            link: "log" or "logit", the scale on which the delta method's interval is symmetric.
        """
        check_level(level)
        return probgraph.inference.estimate(self, fn, at, level, method, side, link)

    def predict(self, /, **covariates: ArrayLike) -> Distribution:
        """The fitted law at new covariates, before truncation.

        Give everything that had one value per row in the fit, `fixed` values included. Each is
        several rows, or one for them all; a frame's columns are matched by name. The result is a
        batch with a law for each row, or one law if every covariate is a single row.
        """
        return probgraph.inference.predict(self, covariates)

    def scores(self) -> Array:
        """The exact gradient of each row's log-likelihood at `params`, without the row's weight.

        There is a row for each row that was given, term after term, and a column for each entry
        of the parameters, as in `covariance`. A row of weight 0 has zeros.
        """
        return probgraph.inference.scores(self)

    def robust(
        self, cluster: ArrayLike | None = None, *, sampling_weights: bool = False
    ) -> FitResult:
        """The same result with the sandwich covariance, which does not need the model to be right.

        There is no small-sample factor. Its intervals are Wald's.

        Args:
            cluster: A label for each row as it was given. Rows that share one may be dependent.
            sampling_weights: Whether each weighted row is one observation that stands for many,
                as in a survey, and not that many independent ones.
        """
        return probgraph.inference.robust(*self._paired(cluster, "robust"), sampling_weights)

    def bootstrap(
        self,
        n: int = 1000,
        seed: int | np.random.Generator = 0,
        *,
        parametric: bool = False,
        cluster: ArrayLike | None = None,
        progress: bool | None = None,
    ) -> Bootstrap:
        """Refit to `n` resamples of the observations, which keep their censoring and covariates.

        With `cluster`, a label for each row, whole clusters are resampled; a `robust` result uses
        its own. With `parametric=True`, new values are drawn from the fitted law instead, which
        needs uncensored data. Replicates that do not converge are counted in the result, with a
        `ConvergenceWarning` if they exceed 5%.
        """
        check_count("n", n, least=2)
        rng = generator(seed)
        result, labels = self._paired(cluster, "bootstrap")
        return probgraph.inference.bootstrap(result, int(n), rng, parametric, labels, progress)

    def goodness_of_fit(
        self, n: int = 499, seed: int | np.random.Generator = 0, *, progress: bool | None = None
    ) -> GoodnessOfFit:
        """Kolmogorov-Smirnov and Anderson-Darling tests, or for counts a chi-square test.

        The p-values allow for the estimation: they come from refits to `n` data sets drawn from
        the fitted law. Where such data cannot be drawn, as under censoring, they come from a
        multiplier bootstrap, which holds in large samples.
        """
        check_count("n", n, least=2)
        return probgraph.inference.goodness_of_fit(self, int(n), generator(seed), progress)

    def plot(self, axes: AxesLike | None = None, *, level: float = 0.95) -> Figure:
        """Density or mass, cdf, Q-Q and P-P plots, with pointwise bands at `level`.

        Censored data appear as their Kaplan-Meier or Turnbull estimate, a regression as its
        quantile residuals, and minibatch training adds its losses. Given `axes`, the first panels
        go there, one in each.
        """
        from probgraph.viz.fits import plot_fit

        check_level(level)
        return plot_fit(self, axes, level)

    def plot_profile(
        self, name: str, axes: AxesLike | None = None, *, level: float = 0.95
    ) -> Figure:
        """The profile log-likelihood of each entry of a parameter, or of one such as "beta[1]"."""
        from probgraph.viz.fits import plot_profile

        check_level(level)
        return plot_profile(self, probgraph.inference.profile_curves(self, name, level), axes)

    def to_dict(self) -> dict[str, Any]:
        """The result as plain JSON data, with None for a number that is NaN or infinite."""
        names = [*_IN_A_DICT, "n_obs", "n_params"]
        names += ["covariance"] * (self._optimum.covariance_factor is not None)
        names += ["history"] * bool(self.history) + ["log_prior"] * bool(self._joint.priors)
        numbers = {name: reports.plain(getattr(self, name)) for name in names}
        return {"model": self._joint.name, "covariance": None, **numbers}

    def _table(self) -> Table:
        joint, is_estimate = self._joint, self.converged or self.status == "stopped"
        criteria = {"Log-likelihood": self.log_likelihood}
        criteria |= {"log prior": self.log_prior} if joint.priors else {}
        criteria |= {"AIC": self.aic, "BIC": self.bic}
        # Weights that sum to one make every criterion small.
        error = _CRITERION_ERROR * np.fmin(1.0, self.n_obs)
        footer = [f"{name} {reports.rounded(value, error)}" for name, value in criteria.items()]
        footer.append(reports.counted(self.n_params, "free parameter"))
        footer[-1] += f" ({self._effective_params:.2f} effective)" if joint.priors else ""
        notes = [", ".join(footer)]
        if math.isnan(self.n_obs):
            notes.append("BIC needs the number of observations: pass n_obs to maximize.")
        notes += [f"WARNING: {doubt}" for doubt in doubts_of(joint)]
        span = (joint.data[0].summary.least, joint.data[0].summary.most) if joint.data else (0, 0)
        weights = self._many_weights()
        shown = {name: x for name, x in self.params.items() if name not in weights}
        rows = reports.entry_rows(joint.axis_names, shown, self.stderr, span=span)
        if weights:
            count = reports.counted(sum(self.params[x].size for x in weights), "network weight")
            notes.insert(0, f"Not shown: {count} and biases, which are in `params`.")
        lead = [f"Status: {STATUS_WORDS[self.status]}", self.message]
        lead += [self._note] if isinstance(self, RobustResult) else []
        header = ["parameter", "estimate" if is_estimate else "last value", "std. error"]
        return Table(f"{joint.title} fitted to {joint.data_title}", lead, header, rows, notes)

    def _many_weights(self) -> set[str]:
        """The parameters of the model's networks, unless they are few enough to read."""
        names = {
            term.model.leaf_names.get(prefix + name)
            for term in self._joint.data
            for prefix, part in term.model.trace.parts
            if part.traits.is_network
            for name in part.parameters
        }
        sizes = {name: x.size for name, x in self.params.items() if name in names}
        return set(sizes) if sum(sizes.values()) > _MOST_WEIGHTS_SHOWN else set()

    def _paired(self, cluster: Any, what: str) -> tuple[FitResult, Array | None]:
        """The result and the labels in memory, since Dask's rows may change order between runs."""
        joint, labels = self._joint, None
        if cluster is not None:
            given = read_labels(cluster, "cluster")
            labels, index = given.values, joint.data[0].index if joint.has_one_law else None
            refuse(mispaired({"the fitted rows": index, "cluster": given.index}))
            if is_dask(labels) and any(term.model.mixes_rows for term in joint.data):
                raise ValueError(
                    "cluster is lazy, but the model mixes rows, so they were gathered in a run "
                    "whose order Dask need not repeat. Call .compute() on the frame before the fit."
                )
        remote = [term for term in joint.data if term.observations.is_remote]
        tables, labels = loaded_together([x.observations.small(what) for x in remote], labels)
        loaded: dict[Any, Any] = {
            x: replace(x, observations=rows) for x, rows in zip(remote, tables, strict=True)
        }
        terms = (loaded.get(term, term) for term in joint.terms)
        return replace(self, _joint=joint.with_terms(terms)) if remote else self, labels

    def _with_sandwich(self, factor: Array, clusters: Array | None, note: str) -> FitResult:
        state = self._stored_state() | _errors(self._joint, self._optimum, factor, self.params)
        return RobustResult._from_stored(state | {"_clusters": clusters, "_note": note})

    def _require_maximum(self, what: str) -> None:
        if not self.converged:
            hint = ' Pass its params as `init` to a fit with method="auto".'
            raise ValueError(
                f"{what} needs a converged fit, but the status is {self.status!r}. "
                f"{self.message}{hint * (self.status == 'stopped')}"
            )

    def _require_likelihood(self, what: str) -> None:
        if isinstance(self, RobustResult):
            raise ValueError(
                f"{what} assumes that the model is right, and a robust result does not. Use its "
                "Wald intervals or its bootstrap, or else the result from which it came."
            )

    def _require_same_model(self, for_new_rows: bool) -> None:
        """Check a model function that was traced again after pickling, or is to be called again."""
        joint, term = self._joint, self._joint.data[0]
        if (model := term.model).calls_source(for_new_rows):
            self._require_unchanged(joint.with_terms([replace(term, model=replace(model))]))
        elif not self._is_as_fitted and model.is_function:
            self._require_unchanged()
            vars(self)["_is_as_fitted"] = True

    @cached_property
    def _is_as_fitted(self) -> bool:
        """Whether the model's trace is known to be the one that was fitted. Pickles forget it."""
        return False

    @np.errstate(all="ignore")
    def _require_unchanged(self, joint: JointLikelihood | None = None) -> None:
        """Refuse to go on if the log-likelihood at the estimate is no longer what the fit found."""
        joint, optimum, was = joint or self._joint, self._optimum, self._optimum.value
        if not np.isfinite(was):
            return
        now, size, *_ = joint.sum_of(joint.parts).evaluate(Request(optimum.z, 0))
        if optimum.covariance_factor is not None:
            errors = np.linalg.norm(optimum.covariance_factor, axis=1)
            size += np.sum(np.abs(optimum.z) / errors, where=errors > 0)
        share = _DIVERGED_SHARE if np.isfinite(now) and not self.converged else _CHANGE_SHARE
        if not abs(now - was) <= _CHANGE + share * abs(was) + _ROUNDING_MULTIPLE * EPSILON * size:
            raise ValueError(
                f"The data have changed since the fit, or something that the model reads has: the "
                f"log-likelihood at the estimate was {was:.10g} and is now {now:.10g}. fit does "
                "not copy data above 4 MiB, and a pickle holds only a function's name. Fit again."
            )


@dataclass(frozen=True, eq=False, repr=False)
class RobustResult(FitResult):
    """A result with the sandwich covariance. `_clusters` numbers each row's cluster."""

    _clusters: Array | None = field(kw_only=True)
    _note: str = field(kw_only=True)

    def confint(self, level: float = 0.95, method: Any = "wald", **keywords: Any) -> Intervals:
        return super().confint(level, method, **keywords)


def doubts_of(joint: JointLikelihood) -> list[str]:
    """What the input may have been meant to say, other than what is fitted."""
    doubts = [doubt for term in joint.data for doubt in term.doubts]
    if joint.space.size:
        return doubts
    calls = [(x.source, [*x.fixed]) for x in joint.functions]
    calls += [(x.model.source, [*x.model.fixed, *x.model.covariates]) for x in joint.data]
    if unset := [name for source, given in calls for name in unset_defaults(source, given)]:
        doubts.append(
            f"Nothing is estimated, because `init` is missing: the defaults of {', '.join(unset)} "
            f"are constants. Pass init={{{unset[0]!r}: ...}} to estimate, or `fixed` to hold."
        )
    return doubts


def _errors(joint: JointLikelihood, optimum: Optimum, factor: Array | None, params: Any) -> Any:
    """The fields that follow from a covariance factor of the coordinates."""
    if factor is None or not (space := joint.space).slots:
        factor = np.full((sum(x.size for x in params.values()), 1), np.nan)
    elif optimum.singular is not None or np.count_nonzero(space.is_tied):
        blocks = space.jacobian_times(optimum.z, np.column_stack([factor, np.zeros(space.size)]))
        for slot, block in zip(space.slots.values(), blocks, strict=True):
            if optimum.singular is not None and (singular := optimum.singular[slot.span]).any():
                block[~block.any(axis=1) if slot.tie else singular] = np.nan
        factor = np.concatenate(blocks)
    stderr = Frozen(reports.by_name(np.hypot.reduce(factor, axis=1, initial=0), params))
    return {"stderr": stderr, "_covariance_factor": factor}
