import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

from tests.regression.cases import CASES, fitted, frame_of


def by_label(coefficients, others):
    labelled = {f"{k}[{x}]": value for k, each in coefficients.items() for x, value in each.items()}
    for name, value in (others or {}).items():
        labelled |= (
            {f"{name}[{i}]": x for i, x in enumerate(value)} if np.ndim(value) else {name: value}
        )
    return pd.Series(labelled)


@pytest.mark.parametrize("library", [pd, pl], ids=["pandas", "polars"])
@pytest.mark.parametrize("name", CASES)
def test_a_published_regression_matches_r(name, library):
    case = CASES[name]
    frame = frame_of(case["file"].removesuffix(".csv"), library)
    result = fitted(case, frame)
    assert (result.status, result.n_params) == ("optimum", case["n_params"])
    assert result.distribution.batch_shape == (case["n_rows"],)
    assert result.log_likelihood == pytest.approx(case["log_likelihood"], abs=1e-6)
    table = result.to_frame()
    estimates = by_label(case["coefficients"], case["other_params"])
    errors = by_label(case["stderr"], case["other_stderr"])
    assert sorted(table.index) == sorted(estimates.index)
    assert ((table.estimate - estimates).abs() < 0.005 * errors.reindex(table.index)).all()
    assert_allclose(table.stderr[errors.index], errors, rtol=1e-3)
    if robust := case["robust"]:
        sandwich = result.robust(robust["cluster"] and frame[robust["cluster"]]).to_frame()
        errors = by_label(robust["stderr"], robust["other_stderr"])
        assert_allclose(sandwich.stderr[errors.index], errors, rtol=1e-3)
