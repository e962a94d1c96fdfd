"""The `Distribution` subclass that stands for one of SciPy's families."""

from __future__ import annotations

import copyreg
import functools
import operator
import threading
from collections.abc import Callable, Hashable
from contextlib import suppress
from typing import Any, ClassVar, Self, cast
from weakref import WeakValueDictionary

import numpy as np

from probgraph import ops
from probgraph.distributions.distribution import Distribution
from probgraph.distributions.scipy_families import starts
from probgraph.distributions.scipy_families.differences import evaluate
from probgraph.distributions.scipy_families.sources import (
    Formula,
    Method,
    ShapeRange,
    Source,
    Summary,
)
from probgraph.distributions.scipy_families.twins import (
    SEARCH_FORMS,
    Twin,
    translated_traits,
    twins,
)
from probgraph.distributions.univariate.location_scale import LocationScale
from probgraph.graph import Array, Tensor, Value
from probgraph.ops import RandomSource, RuntimeShape
from probgraph.parameters import Interval, Traits, integers, positive, real
from probgraph.parameters.fields import Numeric, field_with_role
from probgraph.parameters.interval import is_unbounded

_STANDARD = {"loc": 0.0, "scale": 1.0}


class ScipyFamily(type):
    """The type of these classes, which pickle as their source, since no module holds them."""

    def __repr__(cls) -> str:
        return f"<family {cls.__name__}>"


class ScipyLaw(LocationScale, metaclass=ScipyFamily):
    """The law of loc + scale Z, for Z with SciPy's standard law at some shapes.

    Its formulas are those of a native twin if there is one for these shapes, and else SciPy's.
    """

    _source: ClassVar[Source]
    _twin_of: ClassVar[Twin | None] = None
    _shape_fields: ClassVar[tuple[str, ...]]

    @property
    def _shapes(self) -> list[Any]:
        return [vars(self)[field] for field in self._shape_fields]

    @property
    def _has_plain_shapes(self) -> bool:
        return not any(isinstance(shape, Tensor) for shape in self._shapes)

    @property
    def _twin(self) -> Distribution | None:
        # A Tensor belongs to the scope that it was built in, so only a plain twin is remembered.
        return self._plain_twin if self._has_plain_shapes else self._new_twin()

    @functools.cached_property
    def _plain_twin(self) -> Distribution | None:
        return self._new_twin()

    def _new_twin(self) -> Distribution | None:
        # SciPy may allow shapes that the twin does not, such as an infinite `df`.
        with suppress(ValueError), np.errstate(all="ignore"):
            return twin(*self._shapes) if (twin := type(self)._twin_of) else None
        return None

    def _check(self) -> None:
        if not self._has_plain_shapes:
            return
        with np.errstate(all="ignore"):
            *shapes, valid = np.broadcast_arrays(
                *self._shapes, self._source.is_valid(*self._shapes)
            )
        if not valid.all():
            pairs = zip(self._source.ranges, shapes, strict=True)
            shown = ", ".join(f"{name}={values[~valid][0]}" for name, values in pairs)
            raise ValueError(
                f"{type(self).__name__}: SciPy does not allow {shown}. Its documentation of the "
                "family gives the conditions on the shapes."
            )

    def _validity(self, *, plain_too: bool = False) -> Value:
        valid, twin = super()._validity(plain_too=plain_too), self._twin
        return ops.logical_and(valid, twin._validity()) if twin and twin._symbolic else valid

    @property
    def support(self) -> Interval:  # type: ignore[override]
        """SciPy's standard support, shifted and scaled."""
        if twin := self._twin:
            return self._placed(cast(Interval, twin.support))
        low, high = self._source.constant_ends or (self._by_scipy("low"), self._by_scipy("high"))
        return self._placed(Interval(low, high, integer=self._source.is_discrete))

    @property
    def _range(self) -> Interval:
        # A circular twin has a density everywhere, but its cdf spans one turn.
        return self._placed(twin._range) if (twin := self._twin) else super()._range

    def _placed(self, inner: Interval) -> Interval:
        ends = self._placed_end(inner.low), self._placed_end(inner.high)
        return Interval(
            *ends, open_low=inner.open_low, open_high=inner.open_high, integer=inner.integer
        )

    def _placed_end(self, end: Value) -> Value:
        if is_unbounded(end):
            return end
        # The fitter must see that an end at zero does not move with the scale.
        return self.loc if not isinstance(end, Tensor) and not np.any(end) else self._located(end)

    @property
    def _kink(self) -> Value | None:
        kink = twin._kink if (twin := self._twin) else None
        return None if kink is None else self._located(kink)

    def _breakpoints(self) -> list[Value]:
        twin = self._twin
        return [*map(self._located, twin._breakpoints())] if twin else super()._breakpoints()

    def _by_scipy(self, method: Method, *z: Value) -> Value:
        return evaluate(Formula(self._source, method), *z, *self._shapes)

    def _standard(self, method: Method, z: Value) -> Value:
        value: Value = (
            getattr(twin, method)(z) if (twin := self._twin) else self._by_scipy(method, z)
        )
        return value

    def _standard_log_prob(self, z: Value) -> Value:
        return self._standard("log_prob", z)

    def _standard_log_cdf(self, z: Value) -> Value:
        return self._standard("log_cdf", z)

    def _standard_log_survival_function(self, z: Value) -> Value:
        return self._standard("log_survival_function", z)

    def _standard_log_hazard(self, z: Value) -> Value | None:
        return twin.log_hazard(z) if (twin := self._twin) else None

    def _inverse(self, p: Value, *, upper: bool) -> Value | None:
        if twin := self._twin:
            return twin.inverse_survival_function(p) if upper else twin.quantile(p)
        if isinstance(p, Tensor) or not self._has_plain_shapes:
            return None
        return self._source.inverse(np.asarray(p), *self._shapes, upper=upper)

    def _standard_quantile(self, p: Value) -> Value | None:
        return self._inverse(p, upper=False)

    def _standard_inverse_survival_function(self, p: Value) -> Value | None:
        return self._inverse(p, upper=True)

    def _standard_quantile_guess(self, p: Array, *, upper: bool) -> Value | None:
        rough = self._inverse(1 - p, upper=not upper)
        return np.zeros_like(p) if rough is None else rough

    def _standard_sample(self, shape: RuntimeShape, source: RandomSource) -> Value | None:
        return twin._sample(shape, source) if (twin := self._twin) else None

    def _summary(self, method: Summary) -> Value | None:
        if twin := self._twin:
            value: Value = getattr(twin, method)()
            return value
        return self._source.summary(method, *self._shapes) if self._has_plain_shapes else None

    def _standard_mean(self) -> Value | None:
        return self._summary("mean")

    def _standard_variance(self) -> Value | None:
        return self._summary("variance")

    def _standard_entropy(self) -> Value | None:
        return self._summary("entropy")

    def _standard_mode(self) -> Value | None:
        return twin.mode() if (twin := self._twin) else None

    def _defines(self, formula: str) -> bool:
        if twin := self._twin:
            return twin._defines(formula)
        return formula != "_mode" and super()._defines(formula)

    def _search_form(self) -> Distribution | None:
        form = SEARCH_FORMS.get(self._source.twin_name) if "_source" in vars(type(self)) else None
        return form(**self.parameters) if form else None

    @classmethod
    def _implied(cls, data: Array) -> dict[str, Array]:
        source = cls._source
        return {k: np.array(_STANDARD[k]) for k in source.placement if k in source.held}

    @classmethod
    def initial_guess(cls, data: Array, **known: Value) -> Self:
        """The likeliest of many shapes, each placed by the data's quantiles, and then refined."""
        source, values = cls._source, {**cls._implied(data), **known}
        if not np.size(data):
            raise ValueError(f"{source.name}.initial_guess: data is empty.")
        if missing := [k for k, x in cls._declarations().items() if not x.free and k not in values]:
            raise ValueError(f"{source.name} cannot guess {missing[0]}. Pass it by name.")
        twin: Any = cls._twin_of
        if isinstance(twin, type) and not values:
            return cls(*twin.initial_guess(data).parameters.values())  # type: ignore[attr-defined]
        found = starts.search(source, np.ravel(data), values) | values
        return cls(*(found[name] for name in cls._declarations()))


_families: WeakValueDictionary[Hashable, type[ScipyLaw]] = WeakValueDictionary()
_lock = threading.Lock()


def family_of(source: Source) -> type[ScipyLaw]:
    """The one class for all sources with the same key."""
    with _lock:
        return _families.get(source.key) or _families.setdefault(source.key, _built(source))


def _built(source: Source) -> type[ScipyLaw]:
    # A shape is held because it is infinite, which SciPy may allow beyond its stated range.
    ranges = {
        k: ShapeRange(x.low, x.high) if k in source.held else x for k, x in source.ranges.items()
    }
    # A shape may have the name of a method, such as `mean`. Its field then ends in an underscore.
    fields = {k: k + "_" * (hasattr(ScipyLaw, k) or k in _STANDARD) for k in ranges}
    shape_fields = tuple(fields.values())
    placement = {"loc": integers if source.is_discrete else real, "scale": positive}
    ranges |= {name: placement[name] for name in source.placement}
    fields |= {name: name for name in source.placement}

    def declared(name: str) -> Any:
        is_free = not (ranges[name].integer or name in source.held)
        role = Numeric(ranges[name], name, is_free, optional=False)
        return field_with_role(lambda _: role, _STANDARD[name] if name in source.placement else ...)

    twin = twins().get(source.twin_name or "")
    namespace = {
        **_STANDARD,
        **{field: declared(name) for name, field in fields.items()},
        "__annotations__": dict.fromkeys(fields.values(), "Field"),
        "__doc__": f"SciPy's {source.name}, with the parameters {', '.join(fields) or 'none'}.",
        "__module__": __name__,
        "_source": source,
        "_twin_of": twin,
        "_shape_fields": shape_fields,
        "traits": translated_traits(twin, source.ranges) if twin else Traits(),
    }
    # It is named afterwards, so that `stats.Normal` does not take our Normal's place in pickles.
    family: Any = ScipyFamily("_Unnamed", (ScipyLaw,), namespace)
    family.__name__ = family.__qualname__ = source.name
    family.__init__ = _by_parameter_names(family.__init__, fields)
    family.__init__.__qualname__ = family.__init__.__wrapped__.__qualname__ = source.name
    built: type[ScipyLaw] = family
    return built


def _by_parameter_names(init: Callable[..., None], fields: dict[str, str]) -> Callable[..., None]:
    @functools.wraps(init)
    def __init__(self: ScipyLaw, *ordered: Any, **named: Any) -> None:
        init(self, *ordered, **{fields.get(name, name): x for name, x in named.items()})

    return __init__


def _reduced(family: Any) -> str | tuple[Any, ...]:
    """A family as its source; a user's subclass of one goes by its path, as any class does."""
    if "_source" not in vars(family):
        return str(family.__qualname__)
    return operator.methodcaller("family"), (family._source,)


copyreg.pickle(ScipyFamily, _reduced)
