"""Maximum likelihood in one call."""

import math
import numbers
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from probgraph.fitting.arguments import (
    as_seed,
    as_workers,
    check_search,
    progress_bar,
    refuse,
    warn_of,
    with_usage,
)
from probgraph.fitting.diagnosis import ConvergenceWarning
from probgraph.fitting.effects.formulas import Integration
from probgraph.fitting.effects.named import integrated_out
from probgraph.fitting.effects.search import solved
from probgraph.fitting.joint import (
    JointLikelihood,
    Priors,
    TermLike,
    joined,
    require_all_used,
    require_enough_data,
)
from probgraph.fitting.likelihoods import Covariates, Likelihood
from probgraph.fitting.minibatch import Minibatch, train
from probgraph.fitting.missing import Missing, numbered_among
from probgraph.fitting.model import ModelLike, is_family
from probgraph.fitting.observations import Censored
from probgraph.fitting.regression.specification import Regression
from probgraph.fitting.repair import require_finite_functions
from probgraph.fitting.result import FitResult
from probgraph.fitting.space import Parameter
from probgraph.optimize import Options

Method: TypeAlias = Literal["auto", "newton", "lbfgs"] | Minibatch


@with_usage(
    'The call is fit(model, data), or fit(pg.Regression(dist.Normal, loc="x + z"), frame["y"], '
    "covariates=frame). Any other argument is given by name: see help(pg.fit).",
    event="Pass the data as pg.Censored.right(time, event).",
    entry="For delayed entry, pass truncation=(entry, None).",
    offset='An offset goes in the formula, as in "x + offset(log(exposure))".',
    exposure='It goes in the formula, as in "x + offset(log(exposure))".',
    bounds="Bounds go in init, as in init={'share': pg.Parameter(0.5, low=0, high=1)}.",
)
def fit(
    model: ModelLike | Regression,
    data: ArrayLike | Censored,
    *,
    init: Mapping[str, ArrayLike | Parameter] | None = None,
    fixed: Mapping[str, ArrayLike] | None = None,
    covariates: Covariates = None,
    weights: ArrayLike | None = None,
    truncation: tuple[ArrayLike | None, ArrayLike | None] | None = None,
    missing: Missing = "raise",
    prior: Priors | None = None,
    random: str | Sequence[str] = (),
    reml: bool = False,
    nodes: int = 1,
    method: Method = "auto",
    max_iterations: int | None = None,
    seed: int | np.random.Generator = 0,
    workers: int | None = None,
    progress: bool | None = None,
) -> FitResult:
    """Estimate a model's parameters by maximum likelihood, with their uncertainty.

    Args:
        model: A family such as `dist.Weibull`; a distribution, whose values are the start; a
            function that returns one, whose arguments are named in `init`, `fixed` and
            `covariates`; or a `Regression`.
        data: Observations along the first axis, or `Censored`. Memory-mapped and Dask arrays are
            read where they lie.
        init: Starting values by name. For a function, these are the free parameters, each
            unconstrained unless it is a `Parameter` with bounds.
        fixed: Parameters held at one value, or at one value per row, even if `init` names them.
        covariates: A function's arguments that have one row per observation, in a dict; or a data
            frame, from which a `Regression` or a function takes the columns that it names.
        weights: How many times each row counts.
        truncation: `(low, high)`, each None, a number or one per row: only values with
            `low <= X <= high` could have been seen.
        missing: "drop" leaves out each row with a gap in anything that this fit uses.
        prior: By parameter, a distribution, or a function of other parameters that returns one.
            The estimate is then the posterior mode in those parameters.
        random: A function's parameters that are random effects. They are integrated out against
            their priors, by Laplace's approximation.
        reml: Whether a `Regression` also integrates out the coefficients of its location.
        nodes: For a `Regression` with one scalar random effect, the number of points of adaptive
            Gauss-Hermite quadrature. One point is Laplace's approximation.
        method: "newton", "lbfgs", a `Minibatch`, or "auto" to choose by the number of parameters.
        max_iterations: The most steps from each start.
        seed: Decides the subsample that starts a large fit, a mixture's starts, and minibatches.
        workers: Threads for large data: by default all the cores, but one for passes in NumPy.
            The result does not depend on it.
        progress: Whether to show a bar; by default, only for long work that someone is watching.

    Returns:
        The estimates, with a `status` that says what they are.

    Raises:
        ValueError: For bad data, with the number of bad rows and the first of them.

    Warns:
        ConvergenceWarning: If there is no maximum, it is not unique, or it was not found.
        UserWarning: If the input is ambiguous, as when the indexes of pandas objects differ.

    Examples:
        >>> result = pg.fit(dist.Exponential, [1.0, 2.0, 3.0, 6.0])
        >>> print(f"{result.params['rate']:.3f} +- {result.stderr['rate']:.3f}")
        0.333 +- 0.167

        Any function that returns a law is a model:

        >>> line = lambda a, b, x: dist.Normal(a + b * x, 1.0)
        >>> result = pg.fit(line, [1, 4, 5], init={"a": 0, "b": 0}, covariates={"x": [0, 1, 2]})
        >>> print(f"{result.params['b']:.2f}")
        2.00
    """
    term = Likelihood._lenient(model, data, covariates, weights, truncation, missing)
    term._how = Integration.of(reml, nodes)
    if term._how != Integration() and not isinstance(model, Regression):
        raise ValueError(
            f"{'reml=True' if reml else f'nodes={nodes}'} needs a pg.Regression, such as "
            'pg.Regression(dist.Normal, loc="x + (1 | site)"). Use one, or leave it out.'
        )
    joint = joined([term], init, fixed, prior, as_seed(seed), as_workers(workers))
    joint = integrated_out(joint, random)
    warn_of(joint.doubts, stacklevel=4)
    with numbered_among(joint.data[0].kept):
        result = _estimated(joint, method, max_iterations, progress)
    return _announced(result, stacklevel=4)


def maximize(
    log_likelihood: TermLike | Sequence[TermLike],
    init: Mapping[str, ArrayLike | Parameter] | None = None,
    *,
    fixed: Mapping[str, ArrayLike] | None = None,
    prior: Priors | None = None,
    n_obs: float | None = None,
    method: Method = "auto",
    max_iterations: int | None = None,
    seed: int | np.random.Generator = 0,
    workers: int | None = None,
    progress: bool | None = None,
) -> FitResult:
    """Estimate the parameters of any log-likelihood, with their uncertainty.

    Args:
        log_likelihood: A function, a `Likelihood`, or a list of those, which are added. Each takes
            the parameters that it names, so a shared name is a shared parameter. A function is
            called once, with Tensors, and returns a number or one for each independent row.
        init: The free parameters' starting values, each unconstrained unless it is a `Parameter`
            with bounds. Those of a family or an instance may be left out.
        fixed: Parameters held at a value, even if `init` names them.
        prior: As for `fit`, and so are the arguments after `n_obs`.
        n_obs: The number of observations, for `bic`. By default it is the number of rows, which
            is unknown if some function returns only their sum.

    Returns:
        The estimates, with a `status` that says what they are.

    Raises:
        ValueError: If a function is not finite at the start, no term uses a parameter, or the
            input is one of which `fit` would warn.

    Warns:
        ConvergenceWarning: If there is no maximum, it is not unique, or it was not found.

    Examples:
        >>> def seven_of_ten(p):
        ...     return 7 * np.log(p) + 3 * np.log1p(-p)
        >>> result = pg.maximize(seven_of_ten, {"p": pg.Parameter(0.5, low=0, high=1)})
        >>> print(f"{result.params['p']:.2f} +- {result.stderr['p']:.2f}")
        0.70 +- 0.14
    """
    given: Any = log_likelihood if isinstance(log_likelihood, list | tuple) else [log_likelihood]
    for term in given or [given]:
        if is_family(term) or not (isinstance(term, Likelihood) or callable(term)):
            raise TypeError(
                "log_likelihood must be a function, a pg.Likelihood(model, data), or a list of "
                f"those, but it {'is' if term is log_likelihood else 'holds'} {term!r}."
            )
    if not (n_obs is None or (isinstance(n_obs, numbers.Real) and 0 < n_obs < math.inf)):
        raise ValueError(f"n_obs must be a positive number, but it is {n_obs!r}.")
    joint = joined(given, init, fixed, prior, as_seed(seed), as_workers(workers))
    refuse(joint.doubts)
    require_all_used(joint)
    result = _estimated(replace(joint, stated_n_obs=n_obs), method, max_iterations, progress)
    return _announced(result, stacklevel=3)


@np.errstate(all="ignore")
def _estimated(joint: JointLikelihood, method: Method, limit: Any, progress: Any) -> FitResult:
    if isinstance(method, str) and method == "auto":
        require_enough_data(joint)
    require_finite_functions(joint)
    if isinstance(method, Minibatch):
        joint.require_no_effects("pg.Minibatch", "Leave `method` out.")
        return FitResult._of(joint, *train(joint, method, progress))
    check_search(method, limit, "pg.Minibatch(...)")
    with progress_bar(progress, "Fitting", None) as tick:
        return FitResult._of(*solved(joint, Options(method, limit, tick, joint.seed)))


def _announced(result: FitResult, stacklevel: int) -> FitResult:
    """The same, after a warning if it has no maximum."""
    if not (result.converged or result.status == "stopped"):
        message = f"{result._joint.name}: {result.message}"
        warnings.warn(message, ConvergenceWarning, stacklevel=stacklevel)
    return result
