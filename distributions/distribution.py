"""The base class of all distributions."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from probgraph import ops, special
from probgraph.distributions import arguments, interval_mass, masking, starting_values
from probgraph.distributions.fit_hints import FitHints
from probgraph.distributions.listing import Listing
from probgraph.distributions.numerical import cumulative, densities, expectations, modes, quantiles
from probgraph.graph import Array, Shape, Tensor, Value, ValueLike, graph_of
from probgraph.ops import RandomSource, RuntimeShape, Seed
from probgraph.parameters import Constraint, Interval
from probgraph.parameters.constraint import entries
from probgraph.parameters.interval import is_unbounded
from probgraph.parameters.results import finish
from probgraph.parameters.signatures import pointwise, sampler, summary
from probgraph.parameters.values import cover, known_shape


class Distribution(FitHints):
    """A batch of probability laws.

    Every method returns a NumPy value when the parameters and the argument are plain, and a
    Tensor when any of them is a Tensor. Arguments broadcast against `batch_shape`.

    A subclass declares its parameters and its `support`, and writes one formula: `_log_prob`,
    `_log_cdf` or `_log_survival_function`. Every method of a univariate law follows from that.
    Formulas receive float64 values and need not mind the support, NaN or broadcasting: what they
    return outside the support is discarded.

    Examples:
        >>> laws = dist.Normal(loc=[0.0, 10.0], scale=2.0)
        >>> laws.batch_shape
        (2,)
        >>> laws.cdf(1.0).round(4)
        array([0.6915, 0.    ])
        >>> isinstance(laws.cdf(pg.constant(1.0)), pg.Tensor)
        True
    """

    _listing: ClassVar[Listing]  # Only a built-in univariate family has one.

    @property
    def support(self) -> Constraint:
        """The set of values that a draw can take."""
        raise self._missing("a support", "an attribute such as `support = positive`")

    @property
    def batch_shape(self) -> Shape:
        """The shape of the batch of laws, with None for what is known only at run time."""
        return self._static_batch_shape

    @property
    def event_shape(self) -> Shape:
        """The shape of one draw from one law."""
        return arguments.event_shape(self)

    @pointwise
    def log_prob(self, x: ValueLike) -> Value:
        """The log density at `x`, or for a discrete law the log mass; -inf outside the support.

        Examples:
            >>> dist.Exponential(rate=2.0).log_prob([-1.0, 0.0, 3.0]).round(3)
            array([  -inf,  0.693, -5.307])
        """
        return self._at(x, masking.log_prob)

    @pointwise
    def prob(self, x: ValueLike) -> Value:
        """The density at `x`, or for a discrete law the mass."""
        return self._at(x, lambda law, x: ops.exp(masking.log_prob(law, x)))

    @pointwise
    def cdf(self, x: ValueLike) -> Value:
        """`P[X <= x]`.

        Examples:
            >>> dist.Poisson(3.0).cdf([0, 2, 2.5]).round(3)
            array([0.05 , 0.423, 0.423])
        """
        return self._at(x, lambda law, x: masking.tail(law, law._cdf, x, 0.0, 1.0))

    @pointwise
    def log_cdf(self, x: ValueLike) -> Value:
        """`log P[X <= x]`, accurate in both tails."""
        return self._at(x, lambda law, x: masking.tail(law, law._log_cdf, x, -math.inf, 0.0))

    @pointwise
    def survival_function(self, x: ValueLike) -> Value:
        """`P[X > x]`."""
        return self._at(x, lambda law, x: masking.tail(law, law._survival_function, x, 1.0, 0.0))

    @pointwise
    def log_survival_function(self, x: ValueLike) -> Value:
        """`log P[X > x]`, accurate in both tails.

        Examples:
            >>> law = dist.Normal(0.0, 1.0)
            >>> print(law.survival_function(50.0), law.log_survival_function(50.0).round(3))
            0.0 -1254.831
        """
        return self._at(
            x, lambda law, x: masking.tail(law, law._log_survival_function, x, 0.0, -math.inf)
        )

    @pointwise
    def hazard(self, x: ValueLike) -> Value:
        """`prob(x) / P[X >= x]`, even where both underflow; NaN above the support.

        Examples:
            >>> dist.Weibull(concentration=2.0, scale=10.0).hazard([1.0, 5.0, 1000.0]).round(3)
            array([ 0.02,  0.1 , 20.  ])
        """
        return self._at(x, lambda law, x: ops.exp(masking.log_hazard(law, x)))

    @pointwise
    def log_hazard(self, x: ValueLike) -> Value:
        """The logarithm of `prob(x) / P[X >= x]`; NaN above the support."""
        return self._at(x, masking.log_hazard)

    @pointwise
    def quantile(self, p: ValueLike) -> Value:
        """The least x with `cdf(x) >= p`; the ends of the support at 0 and 1, and NaN beyond.

        Examples:
            >>> dist.Normal(0.0, 1.0).quantile([0.025, 0.5, 0.975]).round(2)
            array([-1.96,  0.  ,  1.96])
        """
        return self._at(p, masking.quantile, "p")

    @pointwise
    def inverse_survival_function(self, p: ValueLike) -> Value:
        """The least x with `survival_function(x) <= p`: `quantile(1 - p)`, even for tiny `p`.

        Examples:
            >>> dist.Gumbel(100.0, 20.0).inverse_survival_function([1e-2, 1e-30]).round(1)
            array([ 192. , 1481.6])
        """
        return self._at(p, masking.inverse_survival_function, "p")

    @sampler
    def sample(
        self,
        sample_shape: int | Sequence[int | Tensor] | Tensor = (),
        seed: Seed = None,
        *,
        symbolic: bool = False,
    ) -> Value:
        """Independent draws, of shape `sample_shape + batch_shape + event_shape`.

        With a Tensor anywhere, or `symbolic=True`, the result is a Tensor that is drawn afresh
        on each run. Draws from a continuous law carry gradients to its parameters.

        Examples:
            >>> dist.Normal([0.0, 10.0], 1.0).sample(5, seed=0).shape
            (5, 2)
        """
        leading = arguments.sample_shape(sample_shape, type(self).__name__)
        tensors = self._tensors() + ([leading] if isinstance(leading, Tensor) else [])
        with graph_of(tensors).as_default():
            source = ops.RandomSource(seed, symbolic=symbolic or bool(tensors))
            return self._events(
                lambda law: law._sample(ops.join_shapes(leading, law._batch_shape()), source)
            )

    @summary
    def mean(self) -> Value:
        """The expected value: infinite if it diverges, and NaN if both tails do."""
        return self._events(lambda law: law._mean())

    @summary
    def median(self) -> Value:
        """The least x with `cdf(x) >= 1/2`."""
        return self._events(lambda law: masking.quantile(law, np.float64(0.5)))

    def expect(self, fn: Callable[[Any], Any]) -> Value:
        """`E[fn(X)]` for a univariate law, by quadrature or summation.

        `fn` is an elementwise NumPy function, and may have corners and jumps. Arrays and Tensors
        in it broadcast against the batch. A result that diverges is infinite, NaN or an
        ArithmeticError.

        Examples:
            >>> loss = dist.Exponential(rate=0.5)
            >>> print(loss.expect(lambda x: np.minimum(x, 3.0)).round(4))
            1.5537
        """
        name = type(self).__name__
        if not callable(fn):
            raise TypeError(f"{name}.expect: fn must be a function of x, but it is {fn!r}.")
        if self.support.event_ndims:
            raise TypeError(f"{name} is not univariate, so it has no expect. Average a sample.")
        return self._apply(lambda law, _: finish(law, law._expect(fn)), 0.0, "")

    @summary
    def variance(self) -> Value:
        """The variance of each coordinate: infinite if it diverges, NaN if it is undefined."""
        return self._events(lambda law: law._variance())

    @summary
    def stddev(self) -> Value:
        """The square root of the variance."""
        return self._events(lambda law: law._stddev())

    @summary
    def mode(self) -> Value:
        """The point of highest density or mass."""
        return self._events(lambda law: law._mode())

    @summary
    def entropy(self) -> Value:
        """The expected value of -log_prob(X), in nats."""
        return self._apply(lambda law, _: finish(law, law._entropy()), 0.0, "")

    def to_scipy(self) -> Any:
        """This univariate law as a frozen distribution of `scipy.stats`."""
        from probgraph.distributions.scipy_families.export import to_scipy

        return to_scipy(self)

    def to_dict(self) -> dict[str, Any]:
        """This law as plain JSON data, from which `dist.from_dict` builds it again."""
        from probgraph.distributions.storage import to_dict

        return to_dict(self)

    @classmethod
    def initial_guess(cls, data: Array, **known: Value) -> Self:
        """A law from which to start a fit to `data`, given the parameters that are `known`.

        The default tries combinations of the data's location, spread and extremes.
        """
        return starting_values.search(cls, data, known)

    def _restarted(self, data: Array) -> Self:
        """A law of the same form whose free parameters are guessed from `data`, if they can be."""
        return starting_values.restart(self, data)

    # Formulas. A family overrides its density or a tail, and any others that it knows better.

    def _log_prob(self, x: Value) -> Value:
        if self._has_tail_formula:
            return densities.log_prob(self, x)
        raise self._missing("a density", "_log_prob, _log_cdf or _log_survival_function")

    def _log_cdf(self, x: Value) -> Value:
        if self._defines("_log_survival_function"):
            return special.log1mexp(self._log_survival_function(x))
        if self._defines("_cdf"):
            return ops.log(self._cdf(x))
        if self._defines("_survival_function"):
            return ops.log1p(-self._survival_function(x))
        return cumulative.log_tail(self, x, upper=False)

    def _log_survival_function(self, x: Value) -> Value:
        if self._defines("_survival_function"):
            return ops.log(self._survival_function(x))
        if self._has_tail_formula:
            return special.log1mexp(self._log_cdf(x))
        return cumulative.log_tail(self, x, upper=True)

    def _cdf(self, x: Value) -> Value:
        return ops.exp(self._log_cdf(x))

    def _survival_function(self, x: Value) -> Value:
        return ops.exp(self._log_survival_function(x))

    def _log_hazard(self, x: Value) -> Value:
        is_derived = densities.gives_tail(self, upper=True) and not self._defines("_log_prob")
        if is_derived and not self._has_atoms:
            return densities.log_hazard(self, x)
        log_density, log_tail = self._log_prob(x), self._log_at_least(x)
        if self._has_tail_formula:
            return log_density - log_tail
        return cumulative.log_hazard(log_density, log_tail)

    def _quantile(self, p: Value) -> Value:
        return quantiles.solve(self, p, upper=False)

    def _inverse_survival_function(self, p: Value) -> Value:
        return quantiles.solve(self, p, upper=True)

    def _quantile_guess(self, p: Array, *, upper: bool) -> Value | None:
        """Where to start the search for the point with `p` in its lower or `upper` tail.

        It is only called with plain parameters, and may be rough or NaN.
        """
        return self._quantile(1 - p) if upper and self._defines("_quantile") else None

    def _sample(self, shape: RuntimeShape, source: RandomSource) -> Value:
        """Draws of shape `shape + event_shape`, where `shape` already spans the batch."""
        if self.support.event_ndims:
            raise self._missing("samples", "_sample")
        return self._quantile(source.uniform(shape))

    def _expect(self, fn: Callable[[Any], Any]) -> Value:
        return expectations.expect(self, fn)

    def _mean(self) -> Value:
        return expectations.mean(self._plain("mean"))

    def _variance(self) -> Value:
        return expectations.variance(self._plain("variance"))

    def _stddev(self) -> Value:
        return ops.sqrt(self._variance())

    def _entropy(self) -> Value:
        return expectations.entropy(self._plain("entropy"))

    def _mode(self) -> Value:
        return modes.mode(self._plain("mode"))

    def _mode_candidates(self) -> list[Value]:
        """Points that the search for the mode should try, each spanning at most the batch."""
        return [self._mode()] if self._defines("_mode") else []

    def _event_shape(self) -> RuntimeShape:
        """The event shape: a tuple if it is known now, otherwise an integer Tensor."""
        return arguments.runtime_event_shape(self)

    # Masses of intervals, for quantizing, truncating and censoring.

    @property
    def _support(self) -> Constraint:
        """`support`, remembered if it is plain; a Tensor belongs to the scope it was built in."""
        return self.support if self._symbolic else self._plain_support

    @cached_property
    def _plain_support(self) -> Constraint:
        return self.support

    @cached_property
    def _support_ndims(self) -> int:
        """The number of axes of an event. It is remembered even if the support is not."""
        return self._support.event_ndims

    @property
    def _range(self) -> Interval:
        """The support of a univariate law."""
        support = self._support
        if not isinstance(support, Interval):
            raise TypeError(
                f"{type(self).__name__} is not univariate, so it has no cdf, survival function "
                "or quantiles, and cannot be censored, truncated or quantized."
            )
        return support

    @property
    def _has_atoms(self) -> bool:
        """Whether some single points have positive probability."""
        support = entries(self._support)
        return isinstance(support, Interval) and support.integer

    @property
    def _kink(self) -> Value | None:
        """The point inside the support, if any, where the density has a corner."""
        return None

    def _breakpoints(self) -> list[Value]:
        """Points where the density may jump or have a corner, in this law or in its parts."""
        points = [self._range.low, self._range.high, self._kink]
        for _, part, absorbed in self._children():
            if isinstance(part, Distribution) and not part._range.integer:
                for point in part._breakpoints():
                    has_components = absorbed and known_shape(point)
                    points += ops.unstack(point, axis=-1) if has_components else [point]
        return [point for point in points if point is not None and not is_unbounded(point)]

    @property
    def _hides_breakpoints(self) -> bool:
        """Whether it or a part has one formula, so that only a trace of that shows its corners."""
        laws = (part for _, part in self._parts() if isinstance(part, Distribution))
        return any(not (law._defines("_log_prob") and law._has_tail_formula) for law in laws)

    @property
    def _has_tail_formula(self) -> bool:
        return densities.gives_tail(self, upper=False) or densities.gives_tail(self, upper=True)

    def _log_interval_mass(self, lower: Value, upper: Value) -> Value:
        """log P[lower < X <= upper]; either end may be infinite."""
        if interval_mass.is_always(upper, math.inf):
            return cover(self.log_survival_function(lower), known_shape(upper))
        if interval_mass.is_always(lower, -math.inf):
            return cover(self.log_cdf(upper), known_shape(lower))
        with np.errstate(all="ignore"):
            return self._log_cell_mass(lower, upper)

    def _log_cell_mass(self, lower: Value, upper: Value) -> Value:
        """`_log_interval_mass` where one tail is not enough. Compound laws ask their parts."""
        return interval_mass.between(self, lower, upper)

    def _log_window_mass(self, low: Value | None, high: Value | None) -> Value:
        """log P[low <= X <= high], with None for an open end."""
        lower = -math.inf if low is None else interval_mass.just_below(self, low)
        return self._log_interval_mass(lower, math.inf if high is None else high)

    def _log_at_least(self, x: Value) -> Value:
        """log P[X >= x]."""
        return self.log_survival_function(interval_mass.just_below(self, x))

    # Plumbing.

    def _at(self, x: ValueLike, formula: Callable[[Self, Value], Value], name: str = "x") -> Value:
        """Evaluate a function that has one value for each event in `x`."""
        return self._apply(
            lambda law, x: finish(law, formula(law, arguments.checked(law, x, name))), x, name
        )

    def _events(self, formula: Callable[[Self], Value]) -> Value:
        """Evaluate something that has the shape of draws."""
        return self._apply(lambda law, _: masking.finish_events(law, formula(law)), 0.0, "")

    def _defines(self, formula: str) -> bool:
        return getattr(type(self), formula) is not getattr(Distribution, formula)

    def _plain(self, quantity: str) -> Self:
        """This law, if `quantity` can be found for it numerically."""
        if self.support.event_ndims:
            raise self._missing(f"a formula for its {quantity}", f"_{quantity}")
        return self

    def _missing(self, what: str, definition: str) -> NotImplementedError:
        name = type(self).__name__
        return NotImplementedError(f"{name} lacks {what}: its class must define {definition}.")
