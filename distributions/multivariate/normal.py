"""The multivariate normal law."""

import math
from typing import Self

import numpy as np

from probgraph import ops
from probgraph.distributions import weighted
from probgraph.distributions.multivariate.vector import VectorDistribution
from probgraph.distributions.univariate.guesses import mean_and_deviation
from probgraph.graph import Array, Value
from probgraph.ops import RandomSource, RuntimeShape, diagonals, linalg
from probgraph.parameters import (
    OptionalField,
    lower_cholesky,
    parameter,
    positive_vector,
    real_vector,
)
from probgraph.parameters.values import static_shape
from probgraph.special.kernels.remainders import HALF_LOG_2PI

# A column that keeps less than this share of its spread, given the columns before it, is a
# combination of them to within rounding.
_COLLINEAR = 1e-13


def check_sizes(owner: str, parameters: dict[str, Value]) -> None:
    """Raise unless a location and a scale, of which one may be absent, have one size."""
    sizes = {name: (static_shape(value) or (None,))[-1] for name, value in parameters.items()}
    if not sizes:
        raise ValueError(f"{owner}: pass loc or a scale, which sets the size.")
    # One number on the last axis of a vector serves every coordinate.
    fixed = {size for name, size in sizes.items() if size != 1 or name == "scale_tril"}
    if len(fixed - {None}) > 1:
        listing = " and ".join(f"{name} has size {size}" for name, size in sizes.items())
        raise ValueError(f"{owner}: the sizes must agree, but {listing}.")


class _MultivariateNormal(VectorDistribution):
    """The law of loc + S z, for a triangular matrix S and independent standard normal z."""

    loc: OptionalField = parameter(real_vector, default=None)
    support = real_vector

    def _check(self) -> None:
        check_sizes(type(self).__name__, self.parameters)

    def _diagonal(self) -> Value:
        """The diagonal of S."""
        raise NotImplementedError

    def _scaled(self, z: Value) -> Value:
        """S z."""
        raise NotImplementedError

    def _standardized(self, deviation: Value) -> Value:
        """The z for which S z is the deviation."""
        raise NotImplementedError

    def _log_normalizer(self) -> Value:
        terms = ops.log(self._diagonal()) + HALF_LOG_2PI
        return ops.reduce_sum(ops.broadcast_like(terms, ops.zeros(self._event_shape())), axis=-1)

    def _log_prob(self, x: Value) -> Value:
        z = self._standardized(x if self.loc is None else x - self.loc)
        squares = ops.reduce_sum(ops.square(z), axis=-1)
        # Once one coordinate of z overflows, the later ones may be NaN.
        return -0.5 * ops.guard(squares == squares, squares, math.inf) - self._log_normalizer()

    def _sample(self, shape: RuntimeShape, source: RandomSource) -> Value:
        z = source.normal(ops.join_shapes(shape, self._event_shape()))
        return self._mean() + self._scaled(z)

    def _mean(self) -> Value:
        zeros = ops.zeros(self._event_shape())
        return zeros if self.loc is None else self.loc + zeros

    def _mode(self) -> Value:
        return self._mean()

    def _variance(self) -> Value:
        return ops.square(self._stddev())

    def _stddev(self) -> Value:
        return self._diagonal() + ops.zeros(self._event_shape())

    def _entropy(self) -> Value:
        return self._log_normalizer() + 0.5 * ops.reduce_sum(ops.ones(self._event_shape()))

    @classmethod
    def _standard_scores(cls, data: Array, known: dict[str, Value]) -> tuple[Array, Array, Array]:
        """The centre of the data, each column's spread around it, and the rows in those units."""
        rows = cls._rows(data)
        mean, spread = np.array([mean_and_deviation(column) for column in rows.T]).T
        loc = np.asarray(known.get("loc", mean))
        centre = loc if loc.shape == mean.shape else mean
        spread = np.hypot(spread, mean - centre)
        return centre, spread, (rows - centre) / spread


class MultivariateNormalDiag(_MultivariateNormal):
    """Independent normal coordinates, with means `loc` and standard deviations `scale_diag`.

    Without `loc` the means are zero, and without `scale_diag` the deviations are one.
    """

    loc: OptionalField = parameter(real_vector, default=None)
    scale_diag: OptionalField = parameter(positive_vector, default=None)

    def _diagonal(self) -> Value:
        return 1.0 if self.scale_diag is None else self.scale_diag

    def _scaled(self, z: Value) -> Value:
        return self._diagonal() * z

    def _standardized(self, deviation: Value) -> Value:
        return deviation / self._diagonal()

    @classmethod
    def initial_guess(cls, data: Array, **known: Value) -> Self:
        """The estimate of maximum likelihood: the mean and standard deviation of each column."""
        centre, spread, _ = cls._standard_scores(data, known)
        return cls(centre, spread)

    def _reweighted(self, data: Array, weights: Array) -> Self:
        loc, deviations = weighted.centred(data, weights, self.loc)
        if self.scale_diag is None:
            return self._replace(loc=loc)
        scale = weighted.deviation(deviations, weights, self.scale_diag)
        return self._replace(loc=loc, scale_diag=scale)


class MultivariateNormalTriL(_MultivariateNormal):
    """The normal law with mean `loc` and covariance scale_tril @ scale_tril.T.

    `scale_tril` is lower triangular with a positive diagonal, as `pg.linalg.cholesky` of the
    covariance is. Without `loc` the mean is zero, and without `scale_tril` the covariance is the
    identity.

    Examples:
        >>> factor = np.linalg.cholesky([[4.0, 1.0], [1.0, 2.0]])
        >>> law = dist.MultivariateNormalTriL(loc=[0.0, 1.0], scale_tril=factor)
        >>> law.log_prob([[0.0, 1.0], [2.0, 2.0]]).round(3)
        array([-2.811, -3.382])
    """

    loc: OptionalField = parameter(real_vector, default=None)
    scale_tril: OptionalField = parameter(lower_cholesky, default=None)

    def _diagonal(self) -> Value:
        return 1.0 if self.scale_tril is None else diagonals.diag_part(self.scale_tril)

    def _scaled(self, z: Value) -> Value:
        return z if self.scale_tril is None else linalg.matvec(self._triangle(), z)

    def _triangle(self) -> Value:
        """The factor, in a form that gives no gradient to the zeros above its diagonal."""
        return diagonals.band_part(self.scale_tril, -1, 0)

    def _standardized(self, deviation: Value) -> Value:
        if self.scale_tril is None:
            return deviation
        return linalg.solve_vectors(self.scale_tril, deviation)

    def _stddev(self) -> Value:
        if self.scale_tril is None:
            return super()._stddev()
        # In units of the largest entry of each row, so that no square overflows or underflows.
        unit = ops.stop_gradient(ops.reduce_max(ops.abs(self.scale_tril), axis=-1))
        ratios = self._triangle() / ops.expand_dims(unit, -1)
        return unit * ops.sqrt(ops.reduce_sum(ops.square(ratios), axis=-1))

    def _covariance(self) -> Value:
        if self.scale_tril is None:
            return super()._covariance()
        return ops.matmul(self._triangle(), self._triangle(), transpose_b=True)

    @classmethod
    def initial_guess(cls, data: Array, **known: Value) -> Self:
        """The estimate of maximum likelihood, or no correlation if the columns are collinear."""
        centre, spread, scores = cls._standard_scores(data, known)
        # QR gives the Cholesky factor of the correlations without squaring their condition number.
        upper = np.asarray(np.linalg.qr(scores / np.sqrt(len(scores)), mode="r"))
        if len(upper) < len(spread) or np.abs(upper.diagonal()).min() < _COLLINEAR:
            return cls(centre, np.diag(spread))
        return cls(centre, spread[:, None] * np.tril(upper.T * np.sign(upper.diagonal())))

    def _reweighted(self, data: Array, weights: Array) -> Self:
        loc, deviations = weighted.centred(data, weights, self.loc)
        if self.scale_tril is None:
            return self._replace(loc=loc)
        products = (deviations * weights[:, None]) @ deviations.mT
        covariance = weighted.pooled(products, weights, self.scale_tril)
        return self._replace(loc=loc, scale_tril=linalg.cholesky(covariance))
