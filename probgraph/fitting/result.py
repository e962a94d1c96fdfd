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
from probgraph.fitting import reports, tables
from probgraph.fitting.arguments import briefly, check_count, check_level
from probgraph.fitting.curvature import effective_params, in_entries
from probgraph.fitting.diagnosis import describe
from probgraph.fitting.effects.base import RandomEffects
from probgraph.fitting.joint import JointLikelihood
from probgraph.fitting.reports import Frozen, Labelled, Table, Tabular
from probgraph.graph import Array
from probgraph.graph.floats import EPSILON
from probgraph.ops.random import generator
from probgraph.optimize import Optimum, Request, Status
from probgraph.optimize.factors import CovarianceFactor, product, row_lengths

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
# The data have changed if the value differs by more than this, a share of itself, and a multiple
# of its rounding error. A search that diverged ends where rounding decides, so its share is gross.
_CHANGE, _CHANGE_SHARE, _DIVERGED_SHARE, _ROUNDING_MULTIPLE = 1e-4, 1e-10, 1e-2, 1e3
_PRINTED_LEVEL = 0.95
_NOTHING_FREE = "Nothing was estimated: there is no free parameter."
# What R, statsmodels and lifelines call a result's parts.
_KNOWN_AS = {
    "params": ("coef", "coefficients", "params_"),
    "stderr": ("bse", "se", "sd"),
    "covariance": ("vcov", "cov", "cov_params"),
    "log_likelihood": ("loglik", "logLik", "llf"),
    "confint()": ("conf_int", "ci"),
    "to_frame()": ("table", "pvalues", "p_values", "tvalues"),
    "estimate(lambda law: law.inverse_survival_function(1 / period))": ("return_level",),
    "pg.likelihood_ratio_test(smaller, larger)": ("anova", "drop1"),
}


@dataclass(frozen=True, eq=False, repr=False)
class FitResult(Tabular):
    """Estimates, their uncertainty, and a status. It prints as a table.

    Attributes:
        params: The estimate of each free parameter, by name. For a parameter with a formula it
            is the coefficients, whose labels are keys too.
        stderr: Standard errors from the observed information; NaN where there is none.
        log_likelihood: The log-likelihood at `params`, with all its constants and without a prior.
            Random effects and smooths are integrated out of it.
        status: "optimum" or "boundary" for a verified maximum; "stopped" after minibatch
            training; otherwise "no_maximum", "not_identified" or "failed".
        message: The status in words.

    Examples:
        >>> result = pg.fit(dist.Normal, [1.0, 2.0, 3.0, 6.0])
        >>> result.status
        'optimum'
        >>> print(f"{result.params['loc']:.2f} +- {result.stderr['loc']:.2f}")
        3.00 +- 0.94
        >>> print(f"{result.distribution.quantile(0.9):.2f}")
        5.40
    """

    params: dict[str, Array]
    stderr: dict[str, Array]
    log_likelihood: float
    status: Status
    message: str
    _joint: JointLikelihood = field(kw_only=True)
    _optimum: Optimum = field(kw_only=True)
    # A matrix F for which `covariance` is F F'. The row of an entry with no error is NaN.
    _covariance_factor: CovarianceFactor = field(kw_only=True)
    _history: dict[str, Array] = field(kw_only=True)

    @classmethod
    def _of(cls, joint: JointLikelihood, optimum: Optimum, history: Any = None) -> Self:
        params, value = joint.space.params(optimum.z), optimum.value
        if joint.priors:
            value = joint.sum_of(joint.terms).evaluate(Request(optimum.z, 0)).value
        known = {
            "params": _frozen(joint, params),
            "log_likelihood": float(value),
            "status": optimum.status,
        }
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
            raise ValueError(
                f"{size:,} parameters are too many for a covariance matrix. Use stderr, or "
                "derive for the error of a sum or a difference."
            )
        with np.errstate(all="ignore"):
            return reports.read_only(product(self._covariance_factor))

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
        """The number of free dimensions, in which k shares that sum to one count as k - 1.

        Random effects count by their variances and correlations, and a smooth by its coefficients.
        """
        return self._joint.space.size - sum(
            len(x.smoothing(term)) for term, x in self._joint.effects
        )

    @property
    def random_effects(self) -> dict[str, RandomEffects]:
        """The modes of each grouping, by a name such as "rate.site" or one in `random`."""
        return Frozen({k: x for _, each in self._joint.effects for k, x in each.tables.items()})

    @property
    def edf(self) -> dict[str, float]:
        """The effective degrees of freedom of each smooth, by a name such as "rate.s(height)"."""
        return Frozen({k: x for _, each in self._joint.effects for k, x in each.edf.items()})

    @cached_property
    def _effective_params(self) -> float:
        return effective_params(self._joint, self._optimum)

    @property
    def aic(self) -> float:
        """Akaike's criterion, 2 k - 2 log_likelihood.

        k is `n_params` or, with a prior, the effective number of parameters. A smooth is a random
        effect, which adds two: its slope and its standard deviation.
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

    @property
    def slow_because(self) -> str | None:
        """The operation that kept the likelihood from the quick plan, or None if it took that.

        The general plan's Hessian costs a pass over the rows for each parameter.
        """
        return "; ".join(self._joint.obstacles) or None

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
            names: The parameters that are wanted, or entries by label; by default, all.
            progress: Whether to show a bar, as for `fit`.

        Examples:
            >>> low, high = pg.fit(dist.Exponential, [1.0, 2.0, 3.0, 6.0]).confint()["rate"]
            >>> print(f"{low:.3f} to {high:.3f}")
            0.103 to 0.774
        """
        if isinstance(level, str):
            raise ValueError(f"level is {level!r}. To choose a parameter, pass names={level!r}.")
        check_level(level)
        return probgraph.inference.confint(self, level, method, names, progress)

    def derive(
        self, fn: Quantity, level: float = 0.95, *, method: Method = "delta", side: Side = "both"
    ) -> Derived:
        """A function of the parameters, with its standard error and its interval.

        `fn` takes the dict of parameters, as Tensors, in which a label such as `"scale[age]"` is a
        key too. What it returns, `method` and `side` are as for `estimate`.

        Examples:
            >>> result = pg.fit(dist.Normal, [1.0, 2.0, 3.0, 6.0])
            >>> variation = result.derive(lambda p: p["scale"] / p["loc"])
            >>> print(f"{variation.estimate:.2f} +- {variation.stderr:.2f}")
            0.62 +- 0.29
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
            fn: Takes the law, before truncation, and returns a number or an array. The values
                of a dict are stacked along a first axis, and its keys label them.
            at: The covariates of new rows, as for `predict`, in a dict or a data frame. By default
                the law is that of the fit's own rows.
            level: The chance that the interval covers the true value.
            method: "profile" gives the values that a likelihood-ratio test would not reject, and
                stays in the property's range. "delta" gives the estimate less and plus a multiple
                of its error. It is the default, and the only choice, for a `robust` result.
            side: "lower" or "upper" for one limit alone, such as a bound on a reliability.
            link: "log" or "logit", the scale on which the delta method's interval is symmetric.

        Examples:
            >>> result = pg.fit(dist.Exponential, [100.0, 200.0, 300.0, 600.0])
            >>> life = result.estimate(lambda law: {"B10": law.quantile(0.1), "mean": law.mean()})
            >>> life.low.round(), life.high.round()
            (array([ 14., 129.]), array([102., 966.]))
        """
        check_level(level)
        return probgraph.inference.estimate(self, fn, at, level, method, side, link)

    def predict(self, rows: Any = None, /, **covariates: ArrayLike) -> Distribution:
        """The fitted law at new covariates, before truncation.

        Give everything that had one value per row in the fit, `fixed` values included: as `rows`,
        a data frame or a dict, or by keyword. Each is several rows, or one for them all. A
        `Regression` codes them as the fit did. The result is a batch with a law for each row, or
        one law if every covariate is a single row.

        Examples:
            >>> model = pg.Regression(dist.Poisson, rate="dose")
            >>> result = pg.fit(model, [1, 3, 5, 7], covariates={"dose": [0, 0, 1, 1]})
            >>> result.predict(dose=[0, 1, 2]).mean().round(2)
            array([ 2.,  6., 18.])
        """
        return probgraph.inference.predict(self, rows, covariates)

    def scores(self) -> Array:
        """The exact gradient of each row's log-likelihood at `params`, without the row's weight.

        There is a row for each row that was not dropped, term after term, and a column for each
        entry of the parameters, as in `covariance`. A row of weight 0 has zeros.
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

        Examples:
            >>> result = pg.fit(dist.Poisson, [0, 0, 1, 11])
            >>> print(f"{result.stderr['rate']:.2f}, {result.robust().stderr['rate']:.2f}")
            0.87, 2.32
        """
        _check_flag("sampling_weights", sampling_weights, "The weights themselves go to fit.")
        return probgraph.inference.robust(self, cluster, bool(sampling_weights))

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

        Examples:
            >>> replicates = pg.fit(dist.Exponential, np.arange(1.0, 21)).bootstrap(50)
            >>> medians = dist.Exponential(**replicates.params).quantile(0.5)
            >>> medians.shape, replicates.n_failed
            ((50,), 0)
        """
        check_count("n", n, least=2)
        rng = generator(seed)
        return probgraph.inference.bootstrap(self, int(n), rng, parametric, cluster, progress)

    def goodness_of_fit(
        self, n: int = 499, seed: int | np.random.Generator = 0, *, progress: bool | None = None
    ) -> GoodnessOfFit:
        """Kolmogorov-Smirnov and Anderson-Darling tests, or for counts a chi-square test.

        The p-values allow for the estimation: they come from refits to `n` data sets drawn from
        the fitted law. Where such data cannot be drawn, as under censoring, they come from a
        multiplier bootstrap, which holds in large samples.

        Examples:
            >>> test = pg.fit(dist.Exponential, np.linspace(5, 6, 30)).goodness_of_fit(99)
            >>> test.p_values["anderson_darling"]
            0.01
        """
        check_count("n", n, least=2)
        return probgraph.inference.goodness_of_fit(self, int(n), generator(seed), progress)

    def plot(
        self,
        axes: AxesLike | None = None,
        *,
        kind: str | None = None,
        at: Any = None,
        level: float = 0.95,
    ) -> Figure:
        """The fit against the data, which if censored appear as Kaplan-Meier's or Turnbull's curve.

        Args:
            axes: Where the first panels go, one in each; by default, a new figure.
            kind: "probability", "survival", "hazard", "return_level", "components" or "effects",
                each with the fit's confidence band. By default, the density or mass, cdf, Q-Q and
                P-P plots: for a regression of its quantile residuals, and with any losses.
            at: Covariates, as for `estimate`. Each row gets a curve, and the data that match it.
            level: That of the pointwise bands.
        """
        from probgraph.viz.fits import plot_fit

        check_level(level)
        return plot_fit(self, axes, kind, at, level)

    def plot_profile(
        self, name: str | tuple[str, str], axes: AxesLike | None = None, *, level: float = 0.95
    ) -> Figure:
        """The profile log-likelihood of each entry of a parameter, or of one such as `"beta[1]"`.

        A pair of names gives their likelihood contours, with the other parameters profiled out.
        """
        from probgraph.viz.profiles import plot_profile

        check_level(level)
        return plot_profile(self, name, axes, level)

    def to_dict(self) -> dict[str, Any]:
        """The result as plain JSON data, with None for a number that is NaN or infinite.

        The covariance is None too beyond 2,000 parameters.
        """
        return tables.as_dict(self)

    def to_frame(self, level: float = 0.95) -> Any:
        """A pandas frame, by label: estimate, stderr, low, high, z and p_value.

        The limits are Wald's, cut off at the ends of a parameter's range; `confint().to_frame()`
        has the profile's. `z` and `p_value` test a regression's coefficient against 0, and are NaN
        for any other parameter.
        """
        check_level(level)
        return reports.entry_frame(self._joint.axis_names, tables.columns(self, level))

    def summary(self, level: float = 0.95, *, exp: bool = False) -> str:
        """The table with the limits and tests of `to_frame`, as text.

        With `exp`, a coefficient on a log or logit scale also gets its ratio, such as an odds
        ratio, and the limits are the ratio's.
        """
        check_level(level)
        _check_flag("exp", exp, "It applies to every coefficient on a log or logit scale.")
        return reports.Summary.of(tables.fit_table(self, level, bool(exp), self._remarks))

    if not TYPE_CHECKING:  # With it, a type checker would accept any attribute.

        def __getattr__(self, name: str) -> Any:
            cure = next((ours for ours, theirs in _KNOWN_AS.items() if name in theirs), None)
            if not name.startswith("_") and hasattr(Distribution, name):
                cure = f"distribution.{name} or, for limits, estimate(lambda law: law.{name}(...))"
            if cure and not hasattr(type(self), name):
                raise AttributeError(f"A FitResult has no {name!r}. Use {cure}.")
            return object.__getattribute__(self, name)

    def _table(self) -> Table:
        level = _PRINTED_LEVEL if self._joint.predictors else None
        return tables.fit_table(self, level, False, self._remarks)

    @property
    def _remarks(self) -> list[str]:
        return [self._note] if isinstance(self, RobustResult) else []

    def _with_sandwich(
        self, factor: CovarianceFactor, clusters: Array | None, note: str
    ) -> FitResult:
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
            errors = row_lengths(optimum.covariance_factor)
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


def _check_flag(name: str, value: object, cure: str) -> None:
    if not (isinstance(value, int | np.integer | np.bool_) and value in (0, 1)):
        raise TypeError(f"{name} must be True or False, but it is {briefly(value)}. {cure}")


def _frozen(joint: JointLikelihood, values: dict[str, Array]) -> Frozen[Array]:
    return Labelled(values).labelled(joint.axis_names) if joint.predictors else Frozen(values)


def _errors(
    joint: JointLikelihood, optimum: Optimum, factor: CovarianceFactor | None, params: Any
) -> Any:
    """The fields that follow from a covariance factor of the coordinates."""
    factor = in_entries(joint.space, optimum, factor, sum(x.size for x in params.values()))
    stderr = _frozen(joint, reports.by_name(row_lengths(factor), params))
    return {"stderr": stderr, "_covariance_factor": factor}
