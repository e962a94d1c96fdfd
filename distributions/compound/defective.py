"""Summaries of a law that may be infinite, which quadrature over its density would miss."""

import math
from collections.abc import Callable

import numpy as np

from probgraph import ops, special
from probgraph.distributions.compound.family import Compound
from probgraph.distributions.distribution import Distribution
from probgraph.graph import Value
from probgraph.parameters.values import all_true

_LARGEST = float(np.finfo(np.float64).max)


class MaybeInfinite(Compound):
    """A compound law, some of whose parts may have mass at infinity."""

    def _mean(self) -> Value:
        return self._unless_infinite(super()._mean)

    def _variance(self) -> Value:
        return self._unless_infinite(super()._variance)

    def _mode(self) -> Value:
        return super()._mode() if self._is_finite else self._finite_part("mode").mode()

    def _entropy(self) -> Value:
        if self._is_finite or (log_never := self._log_mass_at_infinity) is None:
            return super()._entropy()
        log_ever, within = special.log1mexp(log_never), self._finite_part("entropy").entropy()
        finite = ops.chain(ops.exp(log_ever), within - log_ever)
        return finite - ops.chain(ops.exp(log_never), log_never)

    @property
    def _is_finite(self) -> bool:
        mass = self._log_mass_at_infinity
        return mass is None or all_true(mass == -math.inf)

    def _unless_infinite(self, moment: Callable[[], Value]) -> Value:
        if (mass := self._log_mass_at_infinity) is None:
            return moment()
        return (
            math.inf
            if all_true(mass > -math.inf)
            else ops.where(mass > -math.inf, math.inf, moment())
        )

    def _finite_part(self, quantity: str) -> Distribution:
        # Truncated is itself such a law.
        from probgraph.distributions.compound.truncated import Truncated

        return Truncated._unchecked(distribution=self._plain(quantity), high=_LARGEST)
