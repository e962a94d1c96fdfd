"""A user's script, which `make lint` type-checks: arrays out for arrays in, Tensors for Tensors."""

from typing import assert_type

import numpy as np

import probgraph as pg
from probgraph import bijectors as bij
from probgraph import distributions as dist

x = np.linspace(0.5, 4.0, 8)
t = pg.placeholder(pg.float64, [None])

assert_type(pg.exp(x), pg.Array)
assert_type(pg.exp(t), pg.Tensor)
assert_type(pg.where(x > 1, x, t), pg.Tensor)
assert_type(pg.reduce_sum(2 * t + x, axis=0), pg.Tensor)
assert_type(pg.special.log_ndtr([1.0, 2.0]), pg.Array)
assert_type(dist.Gamma([1.0, 2.0], 3).log_cdf(1.5), pg.Array)
assert_type(dist.Gamma(2.0, 3.0).log_prob(t), pg.Tensor)
assert_type(bij.Exp().forward(x), pg.Array)
assert_type(bij.Exp().forward(t), pg.Tensor)

law = dist.Normal(0.0, 1.0)
draws = law.sample(100, seed=0)
print(draws.mean(), draws[:3], float(law.mean()), np.log(law.stddev()))
assert_type(law.sample(100, symbolic=True), pg.Tensor)


def lifetime(beta: pg.Tensor, shape: pg.Tensor, X: pg.Tensor) -> dist.Weibull:
    return dist.Weibull(shape, pg.exp(X @ beta))


result = pg.fit(
    lifetime,
    pg.Censored.right(x, x < 3),
    covariates={"X": np.ones((8, 1))},
    init={"beta": [0.0], "shape": pg.Parameter(1.0, low=0)},
)
assert_type(result.params["beta"], pg.Array)
assert_type(result.log_likelihood, float)
low, high = pg.fit(dist.Normal, draws).confint()["loc"]
print(float(high - low), result.distribution.quantile(0.1).round(2))
