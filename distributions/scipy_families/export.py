"""A univariate law as a frozen distribution of SciPy's. Importing this imports `scipy.stats`."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import stats

from probgraph.distributions.batches import members
from probgraph.distributions.compound import Shifted, Truncated
from probgraph.distributions.distribution import Distribution
from probgraph.distributions.scipy_families.family import ScipyLaw
from probgraph.distributions.scipy_families.sources import Classic
from probgraph.graph import Array
from probgraph.parameters.fields import Numeric

# Rounding makes the two cdfs differ by less, even for a law that is narrow beside its location.
_AGREEMENT = 1e-7


def to_scipy(law: Distribution) -> Any:
    """SciPy's own family where the law has a twin, and else one that calls the law's methods."""
    name = type(law).__name__
    if law.support.event_ndims:
        raise TypeError(
            f"to_scipy is for univariate laws, but {name} has event shape {law.event_shape}. "
            "Pass its `parameters` to SciPy's multivariate family yourself."
        )
    if law._symbolic:
        raise TypeError(
            f"to_scipy needs plain parameters, but {name} holds Tensors. Evaluate them first, and "
            "pass their values to with_parameters."
        )
    with np.errstate(all="ignore"):
        frozen = _own_family(law)
        if frozen is not None and (isinstance(law, ScipyLaw) or _agree(law, frozen)):
            return frozen
    generator = (_Discrete if law._range.integer else _Continuous)(law=law, name=law._title)
    shape = np.asarray(law.batch_shape, int)
    frozen = generator(np.arange(shape.prod()).reshape(shape))
    frozen._probgraph_law = law  # For `from_scipy` to give back.
    return frozen


def _agree(law: Distribution, frozen: Any) -> bool:
    """Whether SciPy's parameters can express this law, as they cannot at or near some limits."""
    median = law.quantile(0.5)
    return bool(np.allclose(frozen.cdf(median), law.cdf(median), rtol=_AGREEMENT, atol=0))


def _own_family(law: Distribution) -> Any:
    kind = type(law)
    if isinstance(law, ScipyLaw) and "_source" in vars(kind):
        if isinstance(source := law._source, Classic):
            placement = {name: getattr(law, name) for name in source.placement}
            return source.generator(*law._shapes, **placement)
        return _own_family(twin) if (twin := law._twin) else None
    if isinstance(law, Shifted) and kind is Shifted:
        if (inner := _own_family(law.distribution)) is None:
            return None
        shapes, loc, scale = inner.dist._parse_args(*inner.args, **inner.kwds)
        return inner.dist(*shapes, loc + law.shift, *[scale] * (not law._has_atoms))
    if isinstance(law, Truncated) and kind is Truncated:
        inner = _own_family(law.distribution)
        if inner is None or type(inner.dist) is not type(stats.norm):
            return None
        loc, scale, window = inner.mean(), inner.std(), law._range
        return stats.truncnorm((window.low - loc) / scale, (window.high - loc) / scale, loc, scale)
    # A user's subclass may have changed the formulas. One of ours only has other parameters.
    is_ours = kind.__module__.startswith("probgraph.")
    family = next((x for x in kind.__mro__[: 1 + is_ours] if "_listing" in vars(x)), None)
    if family is None or not issubclass(family, Distribution) or not family._listing.to_scipy:
        return None
    values = {name: getattr(law, name) for name in family._declarations()}
    for field, role in family._roles.items():
        if isinstance(role, Numeric) and role.instead_of and values[role.instead_of] is None:
            usual = family._declarations()[role.instead_of].constraint
            values[role.instead_of] = usual.constrain(
                role.constraint.unconstrain(getattr(law, field))
            )
    return family._listing.to_scipy(stats, **values)


def _method(name: str) -> Callable[..., Array]:
    def method(self: _Exported, x: Array, index: Array) -> Array:
        return np.asarray(getattr(self._member(index), name)(x))

    return method


class _Exported:
    """The methods that SciPy asks of a family. Its one shape is the index of a law in the batch."""

    def __init__(self, law: Distribution, **options: Any) -> None:
        self.law = law
        super().__init__(**options)

    def _updated_ctor_param(self) -> dict[str, Any]:
        return {"law": self.law, "name": self.law._title}

    def _member(self, index: Array) -> Distribution:
        shape = tuple(size or 0 for size in self.law.batch_shape or ())
        return members(self.law, shape, np.asarray(index, np.intp))

    def _argcheck(self, index: Array) -> Any:
        return np.greater_equal(index, 0)

    def _get_support(self, index: Array) -> tuple[Any, Any]:
        support = self._member(index)._range
        return np.asarray(support.low)[()], np.asarray(support.high)[()]

    def _open_support_mask(self, x: Array, index: Array) -> Any:
        """Where SciPy is to ask for a tail, which includes an atom at the lowest point."""
        low, high = self._get_support(index)
        return (low <= x) & (x < high) & (x > -np.inf)

    def _rvs(self, index: Array, size: Any = None, random_state: Any = None) -> Array:
        law = self._member(np.broadcast_to(index, size))
        seed = int.from_bytes(random_state.bytes(7))
        return law.sample(() if law.batch_shape else size, seed)

    def _stats(self, index: Array) -> tuple[Array, Array, None, None]:
        law = self._member(index)
        return law.mean(), law.variance(), None, None

    def _entropy(self, index: Array) -> Array:
        return self._member(index).entropy()

    _cdf, _logcdf = _method("cdf"), _method("log_cdf")
    _sf, _logsf = _method("survival_function"), _method("log_survival_function")
    _ppf, _isf = _method("quantile"), _method("inverse_survival_function")


if TYPE_CHECKING:  # SciPy's stubs give its private methods signatures that no subclass can match.
    rv_continuous: Any
    rv_discrete: Any
else:
    from scipy.stats import rv_continuous, rv_discrete


class _Continuous(_Exported, rv_continuous):  # type: ignore[misc]
    _pdf, _logpdf = _method("prob"), _method("log_prob")


class _Discrete(_Exported, rv_discrete):  # type: ignore[misc]
    _pmf, _logpmf = _method("prob"), _method("log_prob")

    def __new__(cls, *_: object, **__: object) -> Any:
        return object.__new__(cls)
