"""What `fit` returns."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from probgraph.distributions import Distribution
from probgraph.fitting.arguments import check_count
from probgraph.fitting.inference import intervals, labels
from probgraph.fitting.inference.bootstrap import Bootstrap, bootstrap
from probgraph.fitting.inference.checks import check_level, require_maximum, require_unchanged
from probgraph.fitting.inference.derived import Derived, Quantity, derive
from probgraph.fitting.inference.goodness import GoodnessOfFit, goodness_of_fit
from probgraph.fitting.inference.prediction import predict
from probgraph.fitting.inference.summary import fit_table
from probgraph.fitting.inference.tables import Table, Tabular
from probgraph.fitting.inference.values import Frozen, by_name, plain, read_only
from probgraph.fitting.problem import Problem
from probgraph.fitting.search.outcome import Outcome, Status
from probgraph.fitting.uncertainty import parameter_spread
from probgraph.graph import Array
from probgraph.ops.random import generator

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from probgraph.viz.canvas import AxesLike

_LARGEST_COVARIANCE = 20_000
_IN_A_DICT = ("status", "converged", "message", "params", "stderr", "log_likelihood", "aic", "bic")


@dataclass(frozen=True, eq=False, repr=False)
class FitResult(Tabular):
    """Estimates, their uncertainty, and a verdict. It prints as a table.

    Attributes:
        params: The estimate of each free parameter, by name.
        stderr: Standard errors from the observed information; NaN where there is none.
        log_likelihood: The log-likelihood at `params`, with all its constants.
        status: "optimum" or "boundary" for a verified maximum; "stopped" after minibatch
            training; otherwise "no_maximum", "not_identified" or "failed".
        message: The status in words.
    """

    params: dict[str, Array]
    stderr: dict[str, Array]
    log_likelihood: float
    status: Status
    message: str
    _problem: Problem = field(kw_only=True)
    _outcome: Outcome = field(kw_only=True)
    _spread: Array = field(kw_only=True)

    @classmethod
    def _of(cls, problem: Problem, outcome: Outcome) -> Self:
        params = problem.layout.params(outcome.z)
        spread = parameter_spread(problem.layout, outcome, params)
        stderr = by_name(np.hypot.reduce(np.abs(spread), axis=1), params)
        return cls(
            Frozen(params),
            Frozen(stderr),
            float(outcome.value),
            outcome.status,
            outcome.message,
            _problem=problem,
            _outcome=outcome,
            _spread=spread,
        )

    @property
    def converged(self) -> bool:
        """Whether `params` is a verified maximum: the status is "optimum" or "boundary"."""
        return self._outcome.converged

    @cached_property
    def covariance(self) -> Array:
        """The covariance of the estimates, in the order of `params`, each flattened."""
        if len(self._spread) > _LARGEST_COVARIANCE:
            raise ValueError(
                f"The model has {len(self._spread):,} parameters, too many for a covariance matrix."
            )
        with np.errstate(all="ignore"):
            return read_only(self._spread @ self._spread.T)

    @property
    def n_obs(self) -> float:
        """The number of observations: the sum of the weights."""
        return self._problem.survey.weight

    @property
    def n_params(self) -> int:
        """The number of free dimensions, in which k shares that sum to one count as k - 1."""
        return self._problem.layout.size

    @property
    def aic(self) -> float:
        """Akaike's criterion, 2 n_params - 2 log_likelihood."""
        return 2 * self.n_params - 2 * self.log_likelihood

    @property
    def bic(self) -> float:
        """The Bayesian criterion, log(n_obs) n_params - 2 log_likelihood."""
        return math.log(self.n_obs) * self.n_params - 2 * self.log_likelihood

    @property
    def history(self) -> dict[str, Array]:
        """After minibatch training, each epoch's mean "loss", and "validation_loss" if any."""
        return Frozen(self._outcome.history or {})

    @cached_property
    def distribution(self) -> Distribution:
        """The fitted law, at the given covariates and before truncation."""
        covariates = self._problem.observations.covariates
        if covariates:
            require_unchanged(self._problem, self._outcome)
        return self._problem.law(self.params, covariates)

    def confint(
        self,
        level: float = 0.95,
        method: Literal["profile", "wald"] = "profile",
        *,
        names: str | Iterable[str] | None = None,
        progress: bool | None = None,
    ) -> dict[str, tuple[Array, Array]]:
        """Confidence intervals: `(low, high)` by name, each shaped like the parameter.

        Args:
            level: The chance that an interval covers its parameter.
            method: "profile" gives the values that a likelihood-ratio test would not reject, and
                the end of the parameter's range on a side where there are no others. "wald" gives
                the estimate less and plus a multiple of `stderr`, and NaN where that is NaN.
            names: The parameters that are wanted; by default, all.
            progress: Whether to show a bar, as for `fit`.
        """
        check_level(level)
        if method not in ("profile", "wald"):
            raise ValueError(f'method must be "profile" or "wald", but it is {method!r}.')
        chosen = labels.parameters_called(names, self.params)
        self._require("confint", needs_data=method == "profile")
        if method == "wald":
            return intervals.wald_intervals(self, chosen, level)
        return intervals.profile_intervals(self, chosen, level, progress)

    def derive(self, fn: Quantity, level: float = 0.95) -> Derived:
        """A function of the parameters, with its error and interval by the delta method.

        `fn` takes the dict of parameters, as Tensors, and returns a number or an array: for a B10
        life, `lambda p: dist.Weibull(**p).quantile(0.1)`.
        """
        check_level(level)
        self._require("derive", needs_data=False)
        return derive(fn, self.params, self._spread, level)

    def predict(self, /, **covariates: ArrayLike) -> Distribution:
        """The fitted law at new covariates, before truncation.

        Give everything that had one value per row in the fit, `fixed` values included. Each is
        several rows, or one for them all; a frame's columns are matched by name. The result is a
        batch with a law for each row, or one law if every covariate is a single row.
        """
        return predict(self._problem, self.params, covariates)

    def bootstrap(
        self,
        n: int = 1000,
        seed: int | np.random.Generator = 0,
        *,
        parametric: bool = False,
        progress: bool | None = None,
    ) -> Bootstrap:
        """Refit to `n` resamples of the observations, which keep their censoring and covariates.

        With `parametric=True`, new values are drawn from the fitted law instead, which needs
        uncensored data. Replicates that do not converge are counted in the result, with a
        `ConvergenceWarning` if they exceed 5%.
        """
        check_count("n", n, least=2)
        self._require("bootstrap", needs_data=True)
        return bootstrap(self, int(n), generator(seed), parametric, progress)

    def goodness_of_fit(
        self, n: int = 499, seed: int | np.random.Generator = 0, *, progress: bool | None = None
    ) -> GoodnessOfFit:
        """Kolmogorov-Smirnov and Anderson-Darling tests, or for counts a chi-square test.

        The p-values allow for the estimation: they come from refits to `n` data sets drawn from
        the fitted law. Where such data cannot be drawn, as under censoring, they come from a
        multiplier bootstrap, which holds in large samples.
        """
        check_count("n", n, least=2)
        self._require("goodness_of_fit", needs_data=True)
        return goodness_of_fit(self._problem, self._outcome, int(n), generator(seed), progress)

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
        entries = labels.entries_called(name, self.params, self._axis_names)
        self._require("plot_profile", needs_data=True)
        return plot_profile(self, intervals.profile_curves(self, entries, level), axes)

    def to_dict(self) -> dict[str, Any]:
        """The result as plain JSON data, with None for a number that is NaN or infinite."""
        names = [*_IN_A_DICT, "n_obs", "n_params"]
        names += ["covariance"] if self._outcome.spread is not None else []
        names += ["history"] if self.history else []
        numbers = {name: plain(getattr(self, name)) for name in names}
        return {"model": self._problem.model.name, "covariance": None, **numbers}

    def _require(self, what: str, needs_data: bool) -> None:
        require_maximum(self._outcome, what)
        if needs_data:
            require_unchanged(self._problem, self._outcome)

    @cached_property
    def _axis_names(self) -> labels.AxisNames:
        return labels.coefficient_names(self._problem)

    def _table(self) -> Table:
        return fit_table(self)

    def __getstate__(self) -> dict[str, Any]:
        # What is cached would come back writeable.
        return {each.name: getattr(self, each.name) for each in fields(self)}
