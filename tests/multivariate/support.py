"""Check a fit against differences of a likelihood that is written without probgraph."""

import numpy as np
from numpy.testing import assert_allclose


def assert_is_the_maximum(result, log_likelihood, positions):
    """`log_likelihood` takes the entries at `positions` among all those of the parameters."""
    estimate, errors = (
        np.concatenate([np.ravel(x) for x in each.values()])[positions]
        for each in (result.params, result.stderr)
    )

    def at(move):
        return log_likelihood(estimate + move * errors)

    steps = 1e-3 * np.eye(len(estimate))
    slopes = [(at(a) - at(-a)) / 2e-3 for a in steps]
    hessian = [[at(a + b) - at(a - b) - at(b - a) + at(-a - b) for a in steps] for b in steps]
    covariance = result.covariance[np.ix_(positions, positions)] / np.outer(errors, errors)
    assert_allclose(result.log_likelihood, at(0), rtol=1e-10)
    assert_allclose(slopes, 0, atol=1e-4)
    assert_allclose(covariance, np.linalg.inv(hessian) * -4e-6, atol=1e-4)
