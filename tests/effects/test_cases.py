"""Random effects and smooths on published data, with the answers of R."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

import probgraph as pg
from probgraph import distributions as dist
from tests.regression.cases import FAMILIES, FOLDER, frame_of, response_of
from tests.regression.test_cases import by_label

CASES = {case["name"]: case for case in json.loads((FOLDER / "effects.json").read_text())}
METHODS = {"laplace": {}, "reml": {"reml": True}, "quadrature": {"nodes": 25}}
MIXED = [
    (name, method)
    for name, case in CASES.items()
    for method in METHODS
    if case["random_effects"] and case.get(method, True)
]
FAMILIES = FAMILIES | {
    "zero-inflated NegativeBinomial": dist.ZeroInflated.of(dist.NegativeBinomial)
}


def growth(asymptote, midpoint, spread, age, scale):
    return dist.Normal(asymptote / (1 + np.exp((midpoint - age) / spread)), scale)


def fitted(case, **keywords):
    frame = frame_of(case["file"].removesuffix(".csv"))
    family = FAMILIES.get(case["family"]) or getattr(dist, case["family"])
    if case["nonlinear"]:
        family = growth
        keywords["init"] = {"asymptote": 200, "midpoint": 700, "spread": 350, "scale": 10}
    if total := case["response"].get("total"):
        keywords["fixed"] = {"total_count": frame[total]}
    model = pg.Regression(family, **case["formulas"])
    return pg.fit(model, response_of(case, frame), covariates=frame, **keywords)


@pytest.mark.parametrize(("name", "method"), MIXED)
def test_a_published_mixed_model_matches_r(name, method):
    case = CASES[name]
    result, answer = fitted(case, **METHODS[method]), case.get(method, case)
    assert result.n_params == case["n_params"]
    assert result.log_likelihood == pytest.approx(answer["log_likelihood"], abs=1e-5)
    estimates = by_label(answer["coefficients"], answer["other_params"])
    errors = by_label(answer["stderr"], answer["other_stderr"])
    (owner,) = [key for key, formula in case["formulas"].items() if "|" in formula]
    for group, each in answer["random_effects"].items():
        key = f"{owner}.{group}"
        found = result.random_effects[key]
        assert (len(found.levels), found.terms) == (each["n_levels"], tuple(each["sd"]))
        for term, value in each["sd"].items():
            label = f"{key}.sd[{term}]"
            estimates[label], errors[label] = value, each["sd_stderr"][term] or np.nan
        if each["correlation"]:
            label = f"{key}.correlation[{found.terms[1]}, Intercept]"
            estimates[label], errors[label] = each["correlation"], each["correlation_stderr"]
        for level, modes in each.get("modes", {}).items():
            row = found.modes[list(map(str, found.levels)).index(level)]
            for term, mode in zip(found.terms, row, strict=True):
                assert mode == pytest.approx(modes[term], abs=0.005 * each["sd"][term])
    table, at_zero, errors = result.to_frame(), errors.index[errors.isna()], errors.dropna()
    assert result.status == ("boundary" if len(at_zero) else "optimum")
    assert sorted(table.index) == sorted(estimates.index)
    assert ((table.estimate - estimates)[errors.index].abs() < 0.005 * errors).all()
    assert_allclose(table.stderr[errors.index], errors, rtol=5e-3)
    for label in at_zero:
        assert table.estimate[label] < 0.001 * estimates["scale"]


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case["smooth"]])
def test_a_published_smooth_matches_r(name):
    case = CASES[name]
    result, answer = fitted(case, reml=True), case["smooth"]
    assert result.status == "optimum"
    (column,) = answer["grid"]
    edf = {f"{key}.s({column})": value for key, value in answer["edf"].items()}
    assert dict(result.edf) == pytest.approx(edf, abs=0.05)
    for key, errors in answer["stderr"].items():
        link = np.log if case["links"][key] == "log" else lambda x: x
        curve = result.estimate(
            lambda law, key=key, link=link: link(getattr(law, key)), answer["grid"], method="delta"
        )
        assert (abs(curve.estimate - answer["fitted"][key]) < 0.02 * np.array(errors)).all()
        assert_allclose(curve.stderr, errors, rtol=0.01)
