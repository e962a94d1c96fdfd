"""An event of the wrong size never broadcasts, even if its size is known only at run time."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import probgraph as pg
from probgraph import bijectors as bij
from probgraph import distributions as dist

METHODS = {
    "normal": dist.MultivariateNormalDiag([0, 0], [1, 2]).log_prob,
    "dirichlet": dist.Dirichlet([1, 2]).log_prob,
    "independent": dist.Independent(dist.Normal([0, 1], 1)).log_prob,
    "permute": bij.Permute([1, 0]).forward,
    "chain": bij.Chain([bij.SoftmaxCentered(), bij.Permute([1, 0])]).forward,
    "matvec": bij.ScaleMatvecTriL(2 * np.eye(2)).inverse_log_det_jacobian,
    "flow": bij.MaskedAutoregressiveFlow(bij.AutoregressiveNetwork(2, [3], seed=0)).inverse,
}


@pytest.mark.parametrize("shape", [None, (None,)])
@pytest.mark.parametrize("method", METHODS.values(), ids=METHODS)
def test_the_size_is_checked_on_each_run(method, shape):
    x = pg.placeholder(pg.float64, shape)
    y = method(x)
    assert_allclose(y.eval({x: [0.25, 0.75]}), method([0.25, 0.75]), rtol=1e-14)
    for wrong in ([1.0], [0.2, 0.3, 0.5]):
        with pytest.raises(ValueError, match=r"must end in the event shape \(2,\)"):
            y.eval({x: wrong})
