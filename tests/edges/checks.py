"""What the tests of edges and corners share. No reference here uses probgraph."""

import numpy as np
from numpy.testing import assert_allclose
from scipy import optimize

import probgraph as pg


def positive(value):
    return pg.Parameter(value, low=0)


def assert_maximum(result, status, log_likelihood, params, rtol=1e-5):
    """The status, the value and some estimates; the floor of 1e-7 is for references so rounded."""
    assert result.status == status, result.message
    assert_allclose(result.log_likelihood, log_likelihood, rtol=0, atol=1e-6)
    for name, value in params.items():
        assert_allclose(result.params[name], value, rtol=rtol, atol=1e-7, err_msg=name)


def climb(log_likelihood, start):
    """The local maximum that Nelder-Mead reaches, and the value there."""
    options = {"xatol": 1e-10, "fatol": 1e-12, "maxfev": 5000, "maxiter": 5000}
    for _ in range(2):
        found = optimize.minimize(
            lambda v: -log_likelihood(*v), start, method="Nelder-Mead", options=options
        )
        start = found.x
    return found.x, -found.fun


def normal_profile(residuals):
    """The normal log-likelihood of some residuals, at its best scale."""
    return -len(residuals) / 2 * (1 + np.log(2 * np.pi * np.mean(residuals**2)))


def errors_from(information):
    return np.sqrt(np.diag(np.linalg.inv(information)))
