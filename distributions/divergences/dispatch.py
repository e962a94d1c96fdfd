"""Choose how to find a divergence: from the laws' parts, by a formula, or numerically."""

from collections.abc import Callable
from typing import TypeGuard

import numpy as np

from probgraph import ops
from probgraph.distributions.batches import Law
from probgraph.distributions.distribution import Distribution
from probgraph.distributions.divergences.closed_forms import closed_form, families
from probgraph.distributions.divergences.quadrature import by_quadrature
from probgraph.distributions.multivariate import Independent, MultivariateNormalDiag
from probgraph.distributions.transformed import TransformedDistribution as Transformed
from probgraph.distributions.transformed.atoms import is_on_integers
from probgraph.distributions.transformed.law import Image
from probgraph.distributions.univariate import Normal
from probgraph.graph import Tensor, Value, compatible
from probgraph.parameters import Parameterized, part
from probgraph.parameters.construction import common_shape
from probgraph.parameters.results import finish
from probgraph.parameters.values import sum_of_last


def kl_divergence(p: Distribution, q: Distribution) -> Value:
    """KL(p || q) = E[log p(X) - log q(X)] for X from `p`, in nats, for each pair in the batch.

    It is infinite if `p` has mass where `q` has none, or if the integral diverges. A pair of
    univariate laws that has no closed form is integrated or summed numerically. The result is a
    Tensor, with derivatives in the parameters of both laws, if either holds one.

    Raises:
        TypeError: If one law has point masses and the other only a density.
        NotImplementedError: For laws of vectors that have no closed form.

    Examples:
        >>> print(f"{dist.kl_divergence(dist.Normal(0.0, 1.0), dist.Normal(3.0, 1.0)):.2f}")
        4.50
    """
    return _evaluated("kl_divergence", p, q, _divergence)


def cross_entropy(p: Distribution, q: Distribution) -> Value:
    """E[-log q(X)] for X from `p`: the entropy of `p` plus `kl_divergence(p, q)`."""
    return _evaluated("cross_entropy", p, q, lambda p, q: _divergence(p, q) + p.entropy())


class _Arguments(Parameterized):
    """Two laws as one batch, with one dtype and one test of validity."""

    p: Distribution = part(Distribution)
    q: Distribution = part(Distribution)


def _evaluated(
    name: str,
    p: Distribution,
    q: Distribution,
    formula: Callable[[Distribution, Distribution], Value],
) -> Value:
    for argument, law in (("p", p), ("q", q)):
        if not isinstance(law, Distribution):
            raise TypeError(
                f"{name}: {argument} must be a law such as dist.Normal(0.0, 1.0), but it is "
                f"{law!r}. A fit has its law in `distribution`, and from_scipy converts SciPy's."
            )
    common_shape({"the batch of p": p.batch_shape, "the batch of q": q.batch_shape}, name)
    if not compatible(p.event_shape, q.event_shape):
        raise ValueError(
            f"{name}: p and q must have one event shape, but have {p.event_shape} and "
            f"{q.event_shape}."
        )
    if (_is_discrete(p) and not q._has_atoms) or (_is_discrete(q) and not p._has_atoms):
        masses, density = (p, q) if p._has_atoms else (q, p)
        raise TypeError(
            f"{name}: {masses._title} has point masses and {density._title} has a density, which "
            "cannot be compared. Round the second with dist.QuantizedDistribution."
        )
    return _Arguments(p, q)._apply(lambda both, _: finish(both, formula(both.p, both.q)), 0.0, "")


def _divergence(p: Distribution, q: Distribution) -> Value:
    pairs = _unwrapped(p), _unwrapped(q)
    if shared := min(axes for _, axes in pairs):
        p, q = (Independent(inner, axes - shared) for inner, axes in pairs)
        return sum_of_last(finish(_Arguments(p, q), _divergence(p, q)), shared)
    p, q = _as_vector(p), _as_vector(q)
    if _is(p, Transformed) and _is(q, Transformed) and _are_same(p.bijector, q.bijector):
        return _divergence(p.distribution, q.distribution)
    if (found := closed_form(p, q)) is None:
        if p.support.event_ndims:
            raise NotImplementedError(
                f"The divergence of {p._title} from {q._title} has no closed form, and only "
                "univariate laws are integrated. Average p.log_prob(x) - q.log_prob(x) over a "
                "sample x from p."
            )
        found = by_quadrature(p, q)
    # Rounding must not make it negative, and mending that must not take away its derivatives.
    return found - ops.stop_gradient(ops.minimum(found, 0.0))


def _unwrapped(law: Distribution) -> tuple[Distribution, int]:
    """The law of the independent coordinates, and how many of its batch axes are joined."""
    if _is(law, MultivariateNormalDiag):
        return Normal._unchecked(loc=law._mean(), scale=law._stddev()), 1
    if not _is(law, Independent):
        return law, 0
    inner, axes = _unwrapped(law.distribution)
    return inner, axes + law.reinterpreted_batch_ndims


def _as_vector(law: Distribution) -> Distribution:
    """Independent normal coordinates in the form that has formulas with other normal vectors."""
    inner, axes = _unwrapped(law)
    if axes == 1 and _is(inner, Normal):
        return MultivariateNormalDiag._unchecked(loc=inner.mean(), scale_diag=inner.stddev())
    return law if axes else inner


def _are_same(a: object, b: object) -> bool:
    """Whether two bijectors, or two of their arguments, are known to be equal."""
    if a is b or isinstance(a, Tensor) or isinstance(b, Tensor):
        return a is b
    if isinstance(a, Parameterized) and isinstance(b, Parameterized):
        return type(a) is type(b) and all(_are_same(vars(a)[x], vars(b)[x]) for x in a._roles)
    if isinstance(a, tuple) and isinstance(b, tuple):
        return len(a) == len(b) and all(map(_are_same, a, b))
    return np.array_equal(np.asarray(a), np.asarray(b))


def _is(law: Distribution, family: type[Law]) -> TypeGuard[Law]:
    return family in families(law)


def _is_discrete(law: Distribution) -> bool:
    """Whether all the mass is on whole numbers, or on their images."""
    return is_on_integers(law) or (isinstance(law, Image) and _is_discrete(law.distribution))
