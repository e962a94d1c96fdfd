"""The corners that a spline gives a density, as the fitter and the quadrature see them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import probgraph as pg
from probgraph import bijectors as bij
from probgraph import distributions as dist
from tests.support import run

STANDARD = {"distribution.loc": 0.0, "distribution.scale": 1.0}


def bent(width, height, slope):
    spline = bij.RationalQuadraticSpline([width, 4 - width], [height, 4 - height], [slope], -2.0)
    return dist.TransformedDistribution(dist.Normal(0.0, 1.0), spline)


def test_errors_come_from_the_scores_since_the_curvature_misses_the_corners():
    true = bent(2.0, 1.0, 2.0)  # Its corner is convex, so no row attracts the knot.
    x = true.quantile((np.arange(500) + 0.5) / 500)
    result = pg.fit(true, x, fixed=STANDARD)
    at = np.array([value[0] for value in result.params.values()])
    steps = 1e-8 * np.eye(3)
    scores = np.array([bent(*at + h).log_prob(x) - bent(*at - h).log_prob(x) for h in steps]) / 2e-8
    expected = np.sqrt(np.linalg.inv(scores @ scores.T).diagonal())
    assert_allclose([error[0] for error in result.stderr.values()], expected, rtol=1e-4)


@pytest.mark.slow
def test_a_knot_on_a_row_is_named_with_the_cure():
    law = bent(1.0, 2.0, 0.5)
    with pytest.warns(pg.ConvergenceWarning, match="knot may be on a row.*bin_heights"):
        pg.fit(law, law.sample(200, seed=0), fixed=STANDARD)


def test_quadrature_follows_a_knot():
    height = pg.constant([2.0, 2.0001, 1.9999])
    heights = pg.stack([height, 4 - height], axis=-1)
    spline = bij.RationalQuadraticSpline([1.0, 3.0], heights, 0.5, -2.0)
    law = dist.TransformedDistribution(dist.Normal(0.0, 1.0), spline)
    (slope,) = pg.gradients(dist.kl_divergence(dist.Logistic(0.0, 0.5), law), [height])
    slope, curvature = run([slope, *pg.gradients(slope, [height])])
    assert_allclose(curvature[0], (slope[1] - slope[2]) / 2e-4, rtol=1e-6)
