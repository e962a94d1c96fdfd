"""A law with extra mass at zero."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np

from probgraph import ops
from probgraph.distributions.compound.categorical import Categorical
from probgraph.distributions.compound.family import Family, FamilyLike, Guess
from probgraph.distributions.compound.finite_mixture import FiniteMixture
from probgraph.distributions.compound.two_part import ALWAYS_ZERO, zero_or
from probgraph.distributions.compound.wrapper import Wrapper
from probgraph.distributions.distribution import Distribution
from probgraph.distributions.interval_mass import is_atom
from probgraph.distributions.starting_values import Sample
from probgraph.graph import Array, Value
from probgraph.parameters import (
    OptionalField,
    Traits,
    alternative,
    parameter,
    real,
    unit_interval,
)
from probgraph.parameters.fields import Numeric
from probgraph.special.definition import with_expansion


class ZeroInflated(Wrapper, FiniteMixture):
    """Zero with probability `probs`, or sigmoid(`logits`); otherwise a draw from `distribution`.

    Around a continuous law, `log_prob` is the log mass of the atom at zero and a log density
    everywhere else, which is the likelihood of such data.

    `zero` is `probs` under the name that `of` gives it, beside which the inner parameters keep
    their own names.

    Examples:
        >>> result = pg.fit(dist.ZeroInflated.of(dist.Poisson), [0, 0, 0, 40])
        >>> print(f"{result.params['zero']:.2f}, {result.params['rate']:.1f}")
        0.75, 40.0
    """

    probs: OptionalField = parameter(unit_interval, default=None, kw_only=True)
    logits: OptionalField = alternative(real, to="probs", default=None, kw_only=True)
    zero: OptionalField = alternative(unit_interval, to="probs", default=None, kw_only=True)
    traits = Traits(
        limits=dict.fromkeys(
            [("probs", 0.0), ("zero", 0.0), ("logits", -math.inf)], "its inner law"
        )
    )

    @classmethod
    def of(cls, family: FamilyLike) -> Family:
        """The family of zero-inflated laws of `family`, with its parameters and `zero`."""
        return cls._family({"distribution": family})

    @classmethod
    def _own_parameters(cls) -> dict[str, Numeric]:
        return {"zero": Numeric(unit_interval, "zero", free=True, optional=False)}

    @cached_property
    def _is_flat(self) -> bool:
        return self.zero is not None and "zero" not in self.distribution._declared()

    @property
    def _probs(self) -> Value | None:
        return self.probs if self.zero is None else self.zero

    @property
    def _laws(self) -> Sequence[Distribution]:
        return ALWAYS_ZERO, self.distribution

    @property
    def _weights(self) -> Categorical:
        if (probs := self._probs) is not None:
            return Categorical._unchecked(probs=ops.stack([probs, 1 - probs], axis=-1))
        logits = ops.stack([self.logits, ops.zeros_like(self.logits)], axis=-1)
        return Categorical._unchecked(logits=logits)

    def _log_prob(self, x: Value) -> Value:
        inner = self.distribution
        if self._probs is not None and not inner._has_atoms:
            return zero_or(inner, self._probs, x)
        log_prob = inner.log_prob(x)
        # At x = 0 this is the inner mass at zero, so the inner law is evaluated only once.
        own = (
            log_prob if inner._range.integer else ops.where(is_atom(inner, x), log_prob, -math.inf)
        )
        if (probs := self._probs) is not None:
            rest, log_rest = 1 - probs, ops.log1p(-probs)
            at_zero = self._weights._log_average(ops.stack([ops.zeros_like(own), own], axis=-1))
        else:
            log_rest = ops.log_sigmoid(ops.negative(self.logits))
            rest = ops.exp(log_rest)
            at_zero = ops.logaddexp(ops.log_sigmoid(self.logits), log_rest + own)
        # Where zero is nearly certain, its logarithm comes from the chance of anything else.
        near_one = ops.log1p(rest * ops.expm1(own))
        careful = with_expansion(ops.where(at_zero > -0.5, near_one, at_zero), lambda: at_zero)
        return ops.where(x == 0, careful, log_rest + log_prob)

    @classmethod
    def _guessed(cls, inner: Sequence[Guess], sample: Sample, **settings: Any) -> Self:
        law, zeros = inner[0](sample.where(sample.values != 0)), sample.share(sample.values == 0)
        own = float(np.mean(np.where(np.asarray(is_atom(law, 0.0)), law.prob(0.0), 0)))
        # Where the inner law has zeros enough, the start is still clear of the edge.
        return cls(law, zero=max((zeros - own) / (1 - own) if own < zeros else 0, zeros / 4))

    def _inner_data(self, data: Array) -> Array:
        return data if self.distribution._has_atoms else data[data != 0]
