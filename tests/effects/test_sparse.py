"""The sparse factor against dense algebra."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from probgraph.optimize.sparse import factor_of

RNG = np.random.default_rng(0)
FINE, OTHER = RNG.integers(0, 400, 1500), RNG.integers(0, 130, 1500)
GROUPS = {
    "diagonal": [FINE],
    "nested": [FINE, FINE // 3, FINE // 30],
    "crossed": [FINE, OTHER, OTHER // 10],
    "slopes": [FINE, FINE, OTHER],
    "smallest first": [FINE // 100, OTHER, FINE],
}


def information(groups):
    rng = np.random.default_rng(1)
    columns = np.hstack([np.eye(x.max() + 1)[x] * rng.normal(size=(len(x), 1)) for x in groups])
    return columns.T @ columns + np.eye(columns.shape[1])


@pytest.mark.parametrize("name", GROUPS)
def test_a_factor_matches_numpy(name):
    matrix, rng = information(GROUPS[name]), np.random.default_rng(2)
    factor, inverse = factor_of(sparse.csr_array(matrix)), np.linalg.inv(matrix)
    vector = rng.normal(size=len(matrix))
    assert factor.log_determinant == pytest.approx(np.linalg.slogdet(matrix)[1], rel=1e-12)
    assert_allclose(factor.solve(vector), inverse @ vector, atol=1e-11)
    for rows, columns in (matrix.nonzero(), rng.integers(0, len(matrix), (2, 500))):
        assert_allclose(factor.inverse_at(rows, columns), inverse[rows, columns], atol=1e-12)


@pytest.mark.parametrize("index", [0, -1])
@pytest.mark.parametrize("name", GROUPS)
def test_an_indefinite_matrix_has_no_factor(name, index):
    matrix = information(GROUPS[name])
    matrix[index, index] -= 1.01 / np.linalg.inv(matrix)[index, index]
    assert factor_of(sparse.csr_array(matrix)) is None
