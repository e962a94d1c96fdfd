"""A family of either of SciPy's interfaces, seen as functions of a point and of its shapes."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, TypeAlias

import numpy as np

from probgraph.graph import Array, Value
from probgraph.parameters import Interval, integers, nonnegative, positive, real
from probgraph.pickling import Stored
from probgraph.special.logarithms import LOG_2

Method: TypeAlias = Literal["log_prob", "log_cdf", "log_survival_function", "low", "high"]
Summary: TypeAlias = Literal["mean", "variance", "entropy"]

# A family that does not state its ranges is asked about these values: the usual ends, a value just
# to either side of each, and some others. With many shapes, it is asked about so many combinations.
_USUAL_ENDS, _BESIDE = (-1.0, 0.0, 1.0, 2.0), 1e-9
_OTHERS = [-1e6, -9.5, -0.5, 0.5, 3, 9.5, 10, 1e6]
_PROBES = np.sort([*np.add.outer(_USUAL_ENDS, [-_BESIDE, 0, _BESIDE]).flat, *_OTHERS])
_MOST_PROBES = 20_000
# The attributes of a family that are SciPy's own machinery or its random state.
_MACHINERY = {"vecentropy", "generic_moment", "badvalue", "xtol", "moment_type", "moment_tol"}
# So many points repay a call of their own.
_MANY_POINTS = 64
# The ends of the stated ranges are round numbers.
_DIGITS_OF_AN_END = 12


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ShapeRange(Interval):
    """An interval that may hold an infinite end, as that of `truncnorm`'s `b` does."""

    def contains(self, value: Value) -> Value:
        """Whether each number lies in the interval."""
        above = value > self.low if self.open_low else value >= self.low
        return above & (value < self.high if self.open_high else value <= self.high)


class Source(Stored):
    """What the laws of one family ask of SciPy. Shapes come in the order of `ranges`.

    Attributes:
        name: What messages and tables call the family.
        twin_name: Its name in `scipy.stats`, if it is SciPy's own.
        placement: Which of `loc` and `scale` it has besides its shapes.
        held: The parameters that are never estimated.
    """

    name: str
    twin_name: str | None
    is_discrete: bool
    placement: tuple[str, ...] = ()
    held: tuple[str, ...] = ()

    @property
    def key(self) -> Hashable:
        """Equal for sources that give the same family."""
        raise NotImplementedError

    @cached_property
    def ranges(self) -> dict[str, Interval]:
        """The range of each shape. Some combinations within them may still be invalid."""
        raise NotImplementedError

    @property
    def constant_ends(self) -> tuple[float, float] | None:
        """The ends of the support, unless they depend on the shapes."""
        return None

    def is_valid(self, *shapes: Array) -> Array:
        raise NotImplementedError

    def ends(self, *shapes: Array) -> tuple[Array, Array]:
        """The ends of the support of valid shapes."""
        raise NotImplementedError

    def inside(self, method: Method, z: Array, *shapes: Array) -> Array:
        """A density or a tail, for a vector of points in the supports of valid shapes."""
        raise NotImplementedError

    def inverse(self, p: Array, *shapes: Array, upper: bool) -> Array | None:
        """The point with `p` in one tail; None if SciPy would only search for it."""
        raise NotImplementedError

    def summary(self, method: Summary, *shapes: Array) -> Array:
        raise NotImplementedError

    def family(self) -> type:
        """The family of this source, which is how a pickle finds it."""
        from probgraph.distributions.scipy_families.family import family_of

        return family_of(self)


@dataclass(frozen=True)
class Formula:
    """One method of a source, for any inputs: NaN where the shapes are invalid."""

    source: Source
    method: Method

    @property
    def name(self) -> str:
        return self.source.name

    def __call__(self, *inputs: Array) -> Array:
        source, is_end = self.source, self.method in ("low", "high")
        shapes = [np.asarray(x, np.float64) for x in inputs[not is_end :]]
        valid = source.is_valid(*shapes)
        low, high = source.constant_ends or source.ends(*shapes)
        if is_end:
            return _spanning(np.where(valid, low if self.method == "low" else high, np.nan), shapes)
        z = _spanning(np.asarray(inputs[0], np.float64), shapes)
        if self.method == "log_prob":
            inside, outside = (low <= z) & (z <= high) & np.isfinite(z), np.full(z.shape, -np.inf)
            inside &= np.floor(z) == z if source.is_discrete else True
        else:
            inside = (low <= z if source.is_discrete else low < z) & (z < high) & np.isfinite(z)
            outside = np.where((z >= high) == (self.method == "log_cdf"), 0.0, -np.inf)
        result = np.where(valid & (z == z), outside, np.nan)
        inside = inside & valid
        if source.twin_name and _are_shared(shapes, z):
            # A normalising constant is then computed once for the points that share it.
            firsts = [np.broadcast_to(x, z.shape)[..., :1] for x in shapes]
            for at in np.ndindex(z.shape[:-1]):
                if (chosen := inside[at]).any():
                    own = (x[at] for x in firsts)
                    result[at][chosen] = self._inside(z[at][chosen], *own)
        elif inside.any():
            columns = (np.broadcast_to(x, z.shape)[inside] for x in (z, *shapes))
            result[inside] = self._inside(*columns)
        return result

    def _inside(self, *columns: Array) -> Array:
        """The values, with NaN for the points at which SciPy raises on an overflow."""
        try:
            return self.source.inside(self.method, *columns)
        except ArithmeticError:
            if len(columns[0]) == 1:
                return np.array([np.nan])
        halves = zip(*(np.array_split(x, 2) for x in np.broadcast_arrays(*columns)), strict=True)
        return np.concatenate([self._inside(*half) for half in halves])

    def scale(self, position: int, values: Array) -> Array:
        """The size of an input or, for a shape, its distance from an end of its range if less."""
        size = np.maximum(np.abs(values), 1.0)
        if (position := position - (self.method not in ("low", "high"))) < 0:
            return size
        allowed = list(self.source.ranges.values())[position]
        room = np.minimum(values - np.asarray(allowed.low), np.asarray(allowed.high) - values)
        return np.where(room > 0, np.minimum(size, room), size)


class Classic(Source):
    """An `rv_continuous` or an `rv_discrete`. Its public methods would check every call again."""

    def __init__(self, generator: Any, *, is_placed: bool = True, held: tuple[str, ...] = ()):
        from scipy import stats

        own = getattr(stats, generator.name, None)
        is_own = type(own) is type(generator) and _settings(own) == _settings(generator)
        # A copy is safe from later changes. SciPy's own go by name, which any release knows.
        self._generator = generator.name if is_own else _copied(generator)
        self.twin_name = generator.name if is_own else None
        self.name = type(generator).__name__ if generator.name == "Distribution" else generator.name
        self.is_discrete, self.held = isinstance(generator, stats.rv_discrete), held
        if is_placed:
            self.placement = ("loc",) if self.is_discrete else ("loc", "scale")
            # SciPy's vonmises is periodic over the whole line, and so no density at another scale.
            self.held += ("loc",) * self.is_discrete + ("scale",) * (self.twin_name == "vonmises")

    @cached_property
    def generator(self) -> Any:
        from scipy import stats

        return getattr(stats, self._generator) if self.twin_name else self._generator

    @property
    def key(self) -> Hashable:
        kind: object = type(self.generator)
        return kind, _settings(self.generator), self.placement, self.held

    @cached_property
    def ranges(self) -> dict[str, Interval]:
        names = (self.generator.shapes or "").replace(",", " ").split()
        stated = {x.name: x for x in getattr(self.generator, "_shape_info", list)()}
        if list(stated) != names:
            is_checked = self._overrides("_argcheck")
            return _probed(names, self) if is_checked else dict.fromkeys(names, positive)
        # SciPy calls nbinom's n a whole number, but defines the law for any positive one.
        if self.twin_name == "nbinom":
            return {"n": positive, "p": Interval(0.0, 1.0, open_low=True)}
        if self.twin_name == "truncnorm":  # Either end may be infinite.
            return dict.fromkeys(names, ShapeRange())
        return {name: _stated_range(info) for name, info in stated.items()}

    @property
    def constant_ends(self) -> tuple[float, float] | None:
        if self._overrides("_get_support"):
            return None
        return float(self.generator.a), float(self.generator.b)

    def is_valid(self, *shapes: Array) -> Array:
        return np.asarray(_broadcasting(self.generator._argcheck, shapes, 1), bool)

    def ends(self, *shapes: Array) -> tuple[Array, Array]:
        low, high = _broadcasting(self.generator._get_support, shapes, 2)
        return np.asarray(low, np.float64), np.asarray(high, np.float64)

    def inside(self, method: Method, z: Array, *shapes: Array) -> Array:
        generator, values = self.generator, np.empty(len(z))
        own, near, far = {
            "log_prob": ("_logpmf" if self.is_discrete else "_logpdf", "", ""),
            "log_cdf": ("_logcdf", "_cdf", "_sf"),
            "log_survival_function": ("_logsf", "_sf", "_cdf"),
        }[method]
        if not near or self._overrides(own):
            values[:] = getattr(generator, own)(z, *shapes)
            return values
        # SciPy's default does the same, but first searches for every row's median.
        values[:] = np.log(np.clip(getattr(generator, near)(z, *shapes), 0, 1))
        if self._overrides(far) and (large := values > -LOG_2).any():
            rest = getattr(generator, far)(*(x[large] for x in np.broadcast_arrays(z, *shapes)))
            values[large] = np.log1p(-np.clip(rest, 0, 1))
        return values

    def inverse(self, p: Array, *shapes: Array, upper: bool) -> Array | None:
        if not self._overrides("_isf" if upper else "_ppf"):
            return None
        return np.asarray((self.generator.isf if upper else self.generator.ppf)(p, *shapes))

    def summary(self, method: Summary, *shapes: Array) -> Array:
        name = "var" if method == "variance" else method
        return np.asarray(getattr(self.generator, name)(*shapes))

    def _overrides(self, method: str) -> bool:
        from scipy import stats

        base = stats.rv_discrete if self.is_discrete else stats.rv_continuous
        return getattr(type(self.generator), method) is not getattr(base, method)


class Variable(Source):
    """A class of SciPy's random variables or, for one that is made from others, an instance."""

    def __init__(self, pattern: Any, names: tuple[str, ...], held: tuple[str, ...] = ()) -> None:
        kind = pattern if isinstance(pattern, type) else type(pattern)
        self._pattern, self._names, self.held = pattern, names, held
        is_own = kind.__module__ == "scipy.stats._new_distributions"
        self.twin_name = kind.__name__ if is_own else None
        self.name = _variable_name(kind)
        self.is_discrete = any(each.__name__ == "DiscreteDistribution" for each in kind.__mro__)

    @property
    def key(self) -> Hashable:
        return self._pattern, self._names, self.held

    @cached_property
    def ranges(self) -> dict[str, Interval]:
        forms = (each.parameters for each in self._pattern._parameterizations if each)
        stated: Any = next((each for each in forms if set(each) == set(self._names)), {})
        ranges = {}
        for name in self._names:
            domain = stated[name].domain
            # An end that is another parameter, or a function of them, is left to `is_valid`.
            is_known = [np.asarray(end).dtype.kind in "fiu" for end in domain.endpoints]
            ends = np.where(is_known, np.array(domain.endpoints, object), [-np.inf, np.inf])
            is_whole = type(domain).__name__ == "_IntegerInterval"
            has_low, has_high = np.logical_and(domain.inclusive, is_known)
            ranges[name] = _range(ends[0], ends[1], has_low, has_high, is_whole)
        return ranges

    @property
    def constant_ends(self) -> tuple[float, float] | None:
        if not isinstance(self._pattern, type):
            return None
        kind: Any = self._pattern
        low, high = (np.asarray(end) for end in kind._variable.domain.endpoints)
        return (float(low), float(high)) if {low.dtype.kind, high.dtype.kind} <= {*"fi"} else None

    def is_valid(self, *shapes: Array) -> Array:
        return ~np.asarray(self._at(shapes)._invalid)

    def ends(self, *shapes: Array) -> tuple[Array, Array]:
        low, high = self._at(shapes).support()
        return np.asarray(low, np.float64), np.asarray(high, np.float64)

    def inside(self, method: Method, z: Array, *shapes: Array) -> Array:
        density = "logpmf" if self.is_discrete else "logpdf"
        name = {"log_cdf": "logcdf", "log_survival_function": "logccdf"}.get(method, density)
        return np.asarray(getattr(self._at(shapes), name)(z))

    def inverse(self, p: Array, *shapes: Array, upper: bool) -> Array | None:
        return np.asarray(getattr(self._at(shapes), "iccdf" if upper else "icdf")(p))

    def summary(self, method: Summary, *shapes: Array) -> Array:
        return np.asarray(getattr(self._at(shapes), method)())

    def _at(self, shapes: tuple[Array, ...]) -> Any:
        values = dict(zip(self._names, shapes, strict=True))
        if isinstance(self._pattern, type):
            return self._pattern(**values)
        variable = _copied(self._pattern)
        variable._update_parameters(**values)
        return variable


def _variable_name(kind: Any) -> str:
    """The name of a class, which `make_distribution` keeps only inside its `repr`."""
    cells = getattr(kind.__repr__, "__closure__", None) or ()
    names = [each.cell_contents for each in cells if isinstance(each.cell_contents, str)]
    return str([*names, kind.__name__][0])


def _copied(original: Any) -> Any:
    """A shallow copy, whatever `__new__` would make of a call without arguments."""
    copy = object.__new__(type(original))
    vars(copy).update(vars(original))
    getattr(copy, "_attach_methods", list)()
    return copy


def _settings(generator: Any) -> tuple[Hashable, ...]:
    """What tells one family from another of its class: numbers and text, or else an identity."""
    from scipy import stats

    usual = {*_MACHINERY, *(name for name in vars(stats.norm) if name.startswith("_"))}
    # SciPy leaves some private notes on its own families, which a frozen copy of one lacks.
    usual |= {"_support", "_cdfvec", "_ppfvec", "__doc__"}
    state: Mapping[str, Any] = {k: x for k, x in vars(generator).items() if k not in usual}
    plain = int | float | str | None
    return tuple((k, x if isinstance(x, plain) else id(x)) for k, x in sorted(state.items()))


def _are_shared(shapes: list[Array], z: Array) -> bool:
    """Whether there are many points along the last axis, and the same shapes for them all."""
    is_long = bool(shapes and z.ndim and z.shape[-1] >= _MANY_POINTS)
    return is_long and all(not x.ndim or (x == x[..., :1]).all() for x in shapes)


def _spanning(value: Array, others: list[Array]) -> Array:
    return np.broadcast_to(value, np.broadcast_shapes(value.shape, *(x.shape for x in others)))


def _broadcasting(function: Callable[..., Any], shapes: tuple[Array, ...], outputs: int) -> Any:
    """Call a subclass's method, which SciPy lets it write for single numbers only."""
    try:
        return function(*shapes)
    except (ValueError, TypeError):
        return np.frompyfunc(function, len(shapes), outputs)(*shapes)


def _stated_range(info: Any) -> Interval:
    """A classic shape's range, in which SciPy has moved each open end inside by one float."""
    low, high = (round(float(end), _DIGITS_OF_AN_END) + 0.0 for end in info.domain)
    has_low, has_high = np.where(np.isinf(info.domain), np.nan, info.domain) == [low, high]
    return _range(low, high, has_low, has_high, info.integrality)


def _range(low: float, high: float, has_low: bool, has_high: bool, is_whole: bool) -> Interval:
    low, high = float(low), float(high)
    if (has_low and low == -math.inf) or (has_high and high == math.inf):
        return ShapeRange(low, high, open_low=not has_low, open_high=not has_high)
    named: dict[object, Interval] = {
        (0, math.inf, False, False): positive,
        (0, math.inf, True, False): nonnegative,
        (-math.inf, math.inf, False, False): real,
        (-math.inf, math.inf, False, True): integers,
    }
    other = Interval(low, high, open_low=not has_low, open_high=not has_high, integer=is_whole)
    return named.get((low, high, bool(has_low), bool(is_whole)), other)


def _probed(names: list[str], source: Source) -> dict[str, Interval]:
    """Ranges that reach to the nearest values at which the source is never valid."""
    if len(_PROBES) ** len(names) <= _MOST_PROBES:
        trials = np.array(list(itertools.product(_PROBES, repeat=len(names))))
    else:
        trials = np.random.default_rng(0).choice(_PROBES, (_MOST_PROBES, len(names)))
    with np.errstate(all="ignore"):
        valid = trials[np.broadcast_to(source.is_valid(*trials.T), len(trials))]
    ranges = dict.fromkeys(names, real)
    for name, values in zip(names, valid.T if valid.size else (), strict=False):
        ends = []
        for sign in (-1, 1):
            last = (sign * values).max()
            beyond = (sign * _PROBES)[sign * _PROBES > last].min(initial=np.inf)
            is_closed = beyond - last < 2 * _BESIDE and sign * last in _USUAL_ENDS
            ends.append((sign * (last if is_closed else beyond), is_closed))
        (low, has_low), (high, has_high) = ends
        is_whole = bool((values == np.floor(values)).all())
        ranges[name] = _range(low + 0.0, high + 0.0, has_low, has_high, is_whole)
    return ranges
