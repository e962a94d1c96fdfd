"""The real cases of tests/data/cases.json, as arguments for `fit`."""

import numpy as np

import probgraph as pg
from probgraph import distributions as dist
from tests.support import CASES, columns


def _design(table, names):
    return np.column_stack([np.ones(len(table[names[0]])), *(table[name] for name in names)])


def _regression(case, table):
    X = _design(table, case["covariates"])
    init = {"beta": np.zeros(X.shape[1])}
    if case["zero_covariates"]:
        init["zero"] = np.zeros(X.shape[1])
    for name in {"dispersion", "concentration"} & set(case["params"]):
        init[name] = pg.Parameter(1.0, low=0)
    models = {
        "Binomial": lambda beta, X, total_count: dist.Binomial(total_count, logits=X @ beta),
        "NegativeBinomial": lambda beta, dispersion, X: dist.NegativeBinomial.from_mean_dispersion(
            np.exp(X @ beta), dispersion
        ),
        "Weibull": lambda beta, concentration, X: dist.Weibull(concentration, np.exp(X @ beta)),
        "Poisson": lambda beta, zero, X: dist.ZeroInflated(
            dist.Poisson(log_rate=X @ beta), logits=X @ zero
        ),
    }
    return models[case["family"]], {"init": init, "covariates": {"X": X}}


def _model(case, table):
    family = getattr(dist, case["family"])
    if case["kind"] == "regression":
        return _regression(case, table)
    if case["kind"] == "quantized":
        inner = family.initial_guess(np.array([1.0, 2.0, 4.0]))
        return dist.QuantizedDistribution(inner, **(case["clip"] or {})), {}
    if case["kind"] == "mixture":
        start = case["start"]
        weights = dist.Categorical(probs=[start["weight_0"], 1 - start["weight_0"]])
        values = ([start[f"{name}_{j}"] for j in (0, 1)] for name in ("loc", "scale"))
        return dist.MixtureSameFamily(weights, family(*values)), {}
    return family, {}


def arguments(name):
    """The model, the data and the keywords."""
    case = CASES[name]
    table, observed = columns(case["file"]), case["observed"]
    model, keywords = _model(case, table)
    if "value" in observed:
        data = table[observed["value"]]
    else:
        lower, upper = table[observed["lower"]], table[observed["upper"]]
        data = pg.Censored(np.nan_to_num(lower, nan=-np.inf), np.nan_to_num(upper, nan=np.inf))
    keywords["fixed"] = {key: table.get(value, value) for key, value in case["fixed"].items()}
    if case["weights"]:
        keywords["weights"] = table[case["weights"]]
    if case["truncated_below"]:
        keywords["truncation"] = (table[case["truncated_below"]], None)
    return model, data, keywords


def fit_case(name, **options):
    model, data, keywords = arguments(name)
    return pg.fit(model, data, **keywords, **options)


def in_case_order(name, values):
    """A dict by our parameter names, as a flat array in the order of the case's `params`."""
    flat = np.concatenate([np.ravel(value) for value in values.values()])
    return flat[[0, 2, 4, 3, 5]] if CASES[name]["kind"] == "mixture" else flat
