"""The multivariate Student t law."""

from math import inf, nan
from typing import Self

import numpy as np

from probgraph import ops, special
from probgraph.distributions.masking import unless
from probgraph.distributions.multivariate.normal import MultivariateNormalTriL, check_sizes
from probgraph.distributions.multivariate.vector import VectorDistribution
from probgraph.distributions.univariate.guesses import median_and_spread
from probgraph.distributions.univariate.sampling import log_gamma_draw
from probgraph.distributions.univariate.student_t import LARGEST_SQUARE, StudentT
from probgraph.graph import Array, Value
from probgraph.ops import RandomSource, RuntimeShape, diagonals
from probgraph.parameters import (
    Field,
    OptionalField,
    Traits,
    lower_cholesky,
    parameter,
    positive,
    real_vector,
)
from probgraph.special.box_cox import scaled_log1p
from probgraph.special.gamma import log_rising, stirling_error

# Enough rounds of EM to discount outliers, and the degrees of freedom that each chooses from.
_ROUNDS, _GUESSED_DF = 8, np.geomspace(0.5, 32, 7)


class MultivariateStudentT(VectorDistribution):
    """The density proportional to (1 + |z|^2 / df)^(-(df + d) / 2), for x = loc + scale_tril @ z.

    Here d is the size of x. `loc` and `scale_tril` are as in MultivariateNormalTriL, which is the
    limit as `df` grows. The covariance is df / (df - 2) times scale_tril @ scale_tril.T.
    """

    df: Field = parameter(positive)
    loc: OptionalField = parameter(real_vector, default=None)
    scale_tril: OptionalField = parameter(lower_cholesky, default=None)
    support = real_vector
    traits = Traits(limits={("df", inf): "MultivariateNormalTriL"})

    def _check(self) -> None:
        check_sizes(type(self).__name__, self._normal.parameters)

    @property
    def _normal(self) -> MultivariateNormalTriL:
        return MultivariateNormalTriL._unchecked(loc=self.loc, scale_tril=self.scale_tril)

    @property
    def _standard(self) -> StudentT:
        """The law of a coordinate of z, with an axis for the coordinates."""
        return StudentT._unchecked(df=ops.expand_dims(self.df, -1), loc=0.0, scale=1.0)

    @property
    def _size(self) -> Value:
        return ops.reduce_sum(ops.ones(self._event_shape()))

    def _log_peak(self) -> Value:
        """The log density at `loc`: the Normal's, and terms that each vanish as df grows."""
        half, ratio = self.df / 2, self._size / self.df
        remainders = stirling_error(half + self._size / 2) - stirling_error(half)
        power = (self._size - 1) / 2
        excess = half * special.log1pmx(ratio) + power * ops.log1p(ratio)
        return excess + remainders - self._normal._log_normalizer()

    def _log_prob(self, x: Value) -> Value:
        df, z = self.df, self._normal._standardized(x if self.loc is None else x - self.loc)
        squares = ops.reduce_sum(ops.square(z), axis=-1)

        def far() -> Value:
            unit = ops.stop_gradient(ops.reduce_max(ops.maximum(z, -z), axis=-1))
            ratios = ops.square(z / ops.expand_dims(unit, -1))
            log_squares = 2 * ops.log(unit) + ops.log(ops.reduce_sum(ratios, axis=-1))
            # Once one coordinate of z overflows, the later ones may be NaN.
            return ops.where(unit < inf, df * ops.softplus(log_squares - ops.log(df)), inf)

        # df log1p(|z|^2 / df), in a form whose slope in df does not cancel when df is large.
        decay = unless(squares < LARGEST_SQUARE, scaled_log1p(squares, 1.0, 1 / df), far)
        power = (1 + self._size / df) / 2
        return self._log_peak() - power * decay

    def _sample(self, shape: RuntimeShape, source: RandomSource) -> Value:
        log_precision = log_gamma_draw(self.df / 2, shape, source) - ops.log(self.df / 2)
        z = self._normal._scaled(source.normal(ops.join_shapes(shape, self._event_shape())))
        return self._mode() + z * ops.expand_dims(ops.exp(-log_precision / 2), -1)

    def _mean(self) -> Value:
        return self._mode() + self._standard._standard_mean()

    def _mode(self) -> Value:
        return self._normal._mean()

    def _variance(self) -> Value:
        return ops.square(self._stddev())

    def _stddev(self) -> Value:
        return self._normal._stddev() * ops.sqrt(self._standard._standard_variance())

    def _covariance(self) -> Value:
        factor = ops.expand_dims(self._standard._standard_variance(), -1)
        # Where the variances are infinite, the covariances are undefined.
        is_diagonal = diagonals.diag(ops.ones(self._event_shape())) > 0
        return ops.where((factor < inf) | is_diagonal, factor * self._normal._covariance(), nan)

    def _entropy(self) -> Value:
        power = (self.df + self._size) / 2
        return power * log_rising(self.df / 2, self._size / 2, order=1) - self._log_peak()

    @classmethod
    def initial_guess(cls, data: Array, **known: Value) -> Self:
        """Some rounds of EM from the columns' medians, each with the likeliest of a few df."""
        rows = cls._rows(data)
        loc, spread = np.array([median_and_spread(column) for column in rows.T]).T
        law = cls(_GUESSED_DF[0], loc, np.diag(spread))
        for _ in range(_ROUNDS):
            z = np.asarray(law._normal._standardized(rows - loc))
            weights = np.hypot(np.sqrt(np.asarray(law.df)), np.hypot.reduce(z, axis=1)) ** -2
            loc = np.average(rows, axis=0, weights=weights)
            shrunk = (rows - loc) * np.sqrt(weights / weights.mean())[:, None]
            factor = MultivariateNormalTriL.initial_guess(shrunk, loc=0 * loc).scale_tril
            scores = cls(_GUESSED_DF[:, None], loc, factor).log_prob(rows).sum(axis=1)
            law = cls(_GUESSED_DF[scores.argmax()], loc, factor)
        return law

    def _reweighted(self, data: Array, weights: Array) -> Self:
        """The Normal's step, with less weight on remote rows (Kent, Tyler and Vardi, 1994).

        It leaves `df` to Newton's method.
        """
        z = self._normal._standardized(data[:, None] - (0.0 if self.loc is None else self.loc))
        precisions = (self.df + data.shape[1]) / (self.df + np.square(z).sum(axis=-1))
        normal = self._normal._reweighted(data, weights * np.transpose(precisions))
        return self._replace(loc=normal.loc, scale_tril=normal.scale_tril)
