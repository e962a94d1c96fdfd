import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.fitting.cases import fit_case, in_case_order
from tests.support import CASES


@pytest.mark.parametrize("method", ["auto", "lbfgs"])
@pytest.mark.parametrize("name", CASES)
def test_real_cases(name, method):
    case, result = CASES[name], fit_case(name, method=method)
    errors = np.array([case["stderr"][key] for key in case["params"]])
    assert result.status == "optimum"
    assert result.log_likelihood == pytest.approx(case["log_likelihood"], abs=1e-8)
    assert_allclose(in_case_order(name, result.stderr), errors, rtol=1e-4)
    misses = in_case_order(name, result.params) - list(case["params"].values())
    assert_allclose(misses / errors, 0, atol=1e-5)
