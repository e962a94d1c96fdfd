"""The internal ops: their rules in every input, and the cheaper forms that the fitter uses."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from probgraph import ops
from probgraph.special.beta_binomial import log_beta_binomial_mass
from probgraph.special.box_cox import scaled_log1p
from probgraph.special.chance import Chance
from probgraph.special.densities import (
    log_beta_density,
    log_binomial_mass,
    log_gamma_density,
    log_negative_binomial_mass,
    log_poisson_mass,
)
from probgraph.special.gamma import log_rising, stirling_error
from probgraph.special.logarithms import log1p_square, log_product, log_quotient
from probgraph.special.normal import log_normal_hazard
from probgraph.special.owen import log_wedge
from tests.support import check_derivatives

A, B, SHARE = np.array([0.6, 3.0, 70.0]), np.array([2.2, 0.4, 95.0]), np.array([0.2, 0.9, 0.45])


@pytest.mark.parametrize(
    ("function", "arguments"),
    [
        (stirling_error, [A]),
        (log_rising, [A, SHARE]),
        (log_normal_hazard, [[-12.0, 0.3, 9.0]]),
        (log_wedge, [[0.3, 0.2, 2.0], [0.5, 3.0, 0.1]]),
        (scaled_log1p, [SHARE, B, [0.5, -0.1, 0.0]]),
        (lambda k, mean: log_poisson_mass(k, mean, ops.log(mean)), [A, B]),
        (lambda k, m, p: log_binomial_mass(k, m, Chance.of(p)), [A, B, SHARE]),
        (log_negative_binomial_mass, [A, B, 10 * SHARE]),
        (log_beta_binomial_mass, [A, A + B, B, 10 * SHARE]),
    ],
)
def test_derivatives_in_every_input(function, arguments):
    check_derivatives(function, *arguments, order=3)


@pytest.mark.parametrize(
    ("op", "arguments"),
    [
        (log1p_square, [A]),
        (log_product, [A, B]),
        (log_quotient, [A, B]),
        (scaled_log1p, [A, B, SHARE]),
        (log_poisson_mass, [A, B, np.log(B)]),
        (log_gamma_density, [A, SHARE, B]),
        (log_beta_density, [A, B, SHARE]),
    ],
)
def test_an_expansion_equals_its_op(op, arguments):
    assert_allclose(op.expansion_rule(*arguments), op(*arguments), rtol=1e-12)
