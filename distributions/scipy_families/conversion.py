"""SciPy's objects as probgraph's: a law for a law, and a family for a family."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from typing import Any

import numpy as np

from probgraph import bijectors, ops
from probgraph.bijectors import Bijector
from probgraph.distributions.compound import Categorical, Mixture, Truncated
from probgraph.distributions.distribution import Distribution
from probgraph.distributions.multivariate import Dirichlet, Multinomial, MultivariateNormalTriL
from probgraph.distributions.scipy_families.family import family_of
from probgraph.distributions.scipy_families.sources import Classic, Variable
from probgraph.distributions.transformed import TransformedDistribution
from probgraph.graph import Tensor, Value
from probgraph.parameters import Interval, OptionalField, parameter, part, positive, real

_MULTIVARIATE: Mapping[str, Any] = {
    "multivariate_normal_gen": MultivariateNormalTriL,
    "dirichlet_gen": Dirichlet,
    "multinomial_gen": Multinomial,
}


class ScipyTransformed(TransformedDistribution):
    """A transformed random variable of SciPy's, whose parameters keep their own names."""

    distribution: Distribution = part(Distribution, name="")
    bijector: Bijector = part(Bijector, name="")

    @property
    def _title(self) -> str:
        name = type(self.bijector).__name__.removeprefix("Scipy")
        return f"{name}({self.distribution._title})"


class ScipyAffine(Bijector):
    """Maps x to loc + scale * x, where either may be left out."""

    loc: OptionalField = parameter(real, default=None)
    scale: OptionalField = parameter(positive, default=None)
    domain = real
    codomain = real
    is_increasing = True

    def _forward(self, x: Value) -> Value:
        return self._linear_part() * x + (0.0 if self.loc is None else self.loc)

    def _inverse(self, y: Value) -> Value:
        return (y if self.loc is None else y - self.loc) / self._linear_part()

    def _forward_log_det_jacobian(self, x: Value) -> Value:
        return ops.log(self._linear_part() if self.is_increasing else -self._linear_part())

    def _linear_part(self) -> Value:
        return 1.0 if self.scale is None else self.scale


class ScipyReflection(ScipyAffine):
    """The same with a negative scale, which a fit keeps negative."""

    scale: OptionalField = parameter(Interval(high=0.0, open_high=True), default=None)
    is_increasing = False


def from_scipy(distribution: Any) -> Any:
    """A distribution of `scipy.stats` as one of probgraph's, with SciPy's names for its parameters.

    A family with a native twin uses the twin's formulas. Any other uses SciPy's, and is
    differentiated numerically.

    Args:
        distribution: A family, such as `stats.gamma`, `stats.Normal` or an instance of your own
            subclass of `rv_continuous`; or a law, such as `stats.gamma(2.0, scale=3.0)` or
            `2 * stats.Normal() + 1`.

    Returns:
        For a family, a subclass of `Distribution` that takes SciPy's arguments, as arrays or
        Tensors. For a law, an instance of one.

    Examples:
        >>> from scipy import stats
        >>> print(f"{dist.from_scipy(stats.expon(scale=2.0)).log_survival_function(3000.0):.1f}")
        -1500.0
    """
    given, kinds = distribution, ancestry(distribution)
    if isinstance(given, type):
        if "ContinuousDistribution" in kinds or "DiscreteDistribution" in kinds:
            return variable_family(given)
        if "rv_generic" in kinds:
            name = given.__name__
            raise TypeError(
                f"{name} is a class, and SciPy's family is its instance. Pass {name}()."
            )
    elif "rv_generic" in kinds:
        return family_of(checked(Classic(given)))
    elif "rv_frozen" in kinds:
        return _frozen_law(given)
    elif "_ProbabilityDistribution" in kinds:
        # `Normal()` has no parameters, but on its own it stands for a start of any normal law.
        is_standard = "StandardNormal" in kinds
        return variable_family(type(given).__base__)(0.0, 1.0) if is_standard else _variable(given)
    elif "multi_rv_generic" in kinds or "multi_rv_frozen" in kinds:
        return _multivariate(given)
    raise TypeError(
        f"{given!r} is not a distribution of scipy.stats. Pass a family such as stats.gamma, or a "
        "law such as stats.gamma(2.0)."
    )


def ancestry(thing: object) -> set[str]:
    """The names of SciPy's classes that something is or has; `scipy.stats` is slow to import."""
    kinds = (thing if isinstance(thing, type) else type(thing)).__mro__
    return {each.__name__ for each in kinds if each.__module__.startswith("scipy.stats")}


def checked(source: Classic) -> Classic:
    """The same, unless it is a family that has no place among ours."""
    points = np.asarray(getattr(source.generator, "xk", 0))
    if (points != np.floor(points)).any():
        raise ValueError(
            f"{source.name} has mass at {points[points != np.floor(points)][0]}, but a discrete "
            "law of SciPy's must lie on whole numbers. Use dist.Categorical for their positions."
        )
    if source.twin_name == "poisson_binom":
        raise TypeError(
            "poisson_binom has a vector for its shape, which is not estimated. "
            "Freeze it to use it as a law, or fit stats.binom or stats.betabinom."
        )
    return source


def _frozen_law(frozen: Any) -> Distribution:
    from scipy import stats

    generator = frozen.dist
    shapes, loc, scale = generator._parse_args(*frozen.args, **frozen.kwds)
    if isinstance(law := getattr(frozen, "_probgraph_law", None), Distribution):
        return law
    if generator.name == "poisson_binom":
        counts = np.arange(len(shapes) + 1)
        table = (counts, frozen.pmf(counts + loc))
        generator, shapes = stats.rv_discrete(name=generator.name, values=table), ()
    source = checked(Classic(generator))
    source.held += infinite_parameters(dict(zip(source.ranges, shapes, strict=True)))
    return family_of(source)(*shapes, *(loc, scale)[: len(source.placement)])


def infinite_parameters(values: Mapping[str, Any]) -> tuple[str, ...]:
    """The parameters that cannot be estimated because their start is infinite."""
    return tuple(k for k, x in values.items() if not isinstance(x, Tensor) and np.isinf(x).any())


def _generator_behind(kind: Any) -> Any:
    """The classic family from which `make_distribution` made a class, or else None."""
    if kind.__name__ != "CustomDistribution":
        return None
    owners = (x.__self__ for x in vars(kind).values() if inspect.ismethod(x))
    return next((each for each in owners if "rv_generic" in ancestry(each)), None)


def variable_family(kind: Any, values: Mapping[str, Any] | None = None) -> Any:
    """The family of a class, in the parameters that have `values`, or else in its first form."""
    held = infinite_parameters(values or {})
    if generator := _generator_behind(kind):
        return family_of(checked(Classic(generator, is_placed=False, held=held)))
    forms = [tuple(each.parameters) for each in kind._parameterizations if each] or [()]
    names = next(each for each in forms if values is None or set(each) == set(values))
    return family_of(Variable(kind, names, held))


def _variable(variable: Any) -> Distribution:
    """The law of an instance of the newer interface."""
    kinds = ancestry(variable)
    if "Mixture" in kinds:
        components = [from_scipy(each) for each in variable.components]
        return Mixture(Categorical(probs=variable.weights), components)
    values = dict(variable._original_parameters)
    if "TransformedDistribution" not in kinds:
        law: Distribution = variable_family(type(variable), values)(**values)
        return law
    inner = variable._dist
    if "TruncatedDistribution" in kinds:
        low, high = (None if np.isinf(x).all() else x for x in (values["lb"], values["ub"]))
        return Truncated(from_scipy(inner), low, high)
    if "ShiftedScaledDistribution" in kinds:
        own = {k: values[k] for k in ("loc", "scale") if k in values}
        generator = _generator_behind(type(inner))
        signs = np.unique(np.sign(own.get("scale", 1.0)))
        if generator and len(own) == 2 and signs.min() > 0:
            return _frozen_law(generator(**values))
        if len(signs) == 1:
            affine = ScipyAffine if signs[0] > 0 else ScipyReflection
            return ScipyTransformed(_variable(inner), affine(**own))
    if (function := getattr(variable, "_g", None)) in (np.exp, np.log):
        bijector = bijectors.Exp() if function is np.exp else bijectors.Log()
        return ScipyTransformed(from_scipy(inner), bijector)
    return family_of(Variable(variable, tuple(values), infinite_parameters(values)))(**values)


def _multivariate(given: Any) -> Any:
    match kind := type(given).__name__:
        case "multivariate_normal_frozen":
            if given.cov_object.rank < len(given.mean):
                raise ValueError(
                    f"multivariate_normal: cov has rank {given.cov_object.rank}, but must have "
                    f"full rank, {len(given.mean)}. Leave out the coordinates that others decide."
                )
            return MultivariateNormalTriL(given.mean, np.linalg.cholesky(given.cov))
        case "dirichlet_frozen":
            return Dirichlet(given.alpha)
        case "multinomial_frozen":
            return Multinomial(given.n, probs=given.p)
        case _ if kind in _MULTIVARIATE:
            return _MULTIVARIATE[kind]
    raise TypeError(
        f"SciPy's {kind.rpartition('_')[0]} is multivariate and has no native twin; only "
        "multivariate_normal, dirichlet and multinomial have. Write its log density with pg's "
        "ops, as a subclass of dist.Distribution or as a function for pg.maximize."
    )
