"""Objects that users store, and what they ask of them afterwards.

`python -m tests.stored.samples FOLDER` pickles each one with the installed release, and records its
answers beside it. Pickles refer to the model functions here by name, so do not move them.
"""

import json
import pickle
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

import probgraph as pg
from probgraph import bijectors as bij
from probgraph import distributions as dist
from tests.support import columns

FANS, LUNG = columns("genfan.csv"), columns("lung.csv")
WAITING = columns("faithful.csv")["waiting"][:80]
HOURS = pg.Censored.right(FANS["lower"], ~np.isnan(FANS["upper"]))
NEW_ROWS = {"X": pd.DataFrame({"female": [0, 1], "age": [50, 70], "one": 1.0})}
HALVES = dist.Categorical(probs=[0.4, 0.6])


def lifetime(beta, shape, X):
    return dist.Weibull(shape, np.exp(X @ beta))


def centred(level, slope, X):
    return dist.Exponential(np.exp(level + slope * (X["age"] - X["age"].mean())))


def first_failures(rate):
    return np.log(rate) - rate * np.array([900.0, 4000.0])


def regression(model, **init):
    X = pd.DataFrame({"one": 1.0, "age": LUNG["age"], "female": LUNG["female"]})[:60]
    days = pg.Censored.right(LUNG["lower"][:60], ~np.isnan(LUNG["upper"][:60]))
    return pg.fit(model, days, covariates={"X": X}, init=init)


def on_a_frame():
    return regression(lifetime, beta=np.zeros(3), shape=pg.Parameter(1.0, low=0))


def fans(family=dist.Weibull):
    return pg.fit(family, HOURS)


SAMPLES = {
    "law": lambda: dist.Mixture(
        HALVES,
        [
            dist.Truncated(dist.NegativeBinomial.from_mean_dispersion(3.0, 0.5), low=1),
            dist.ZeroInflated(dist.Poisson(np.float32(2)), logits=0.3),
        ],
    ),
    "bijector": lambda: bij.Chain(
        [bij.Softplus(), bij.MaskedAutoregressiveFlow(bij.AutoregressiveNetwork(2, [3], seed=0))]
    ),
    "arguments": lambda: (
        HOURS,
        pg.Parameter(1.0, 0, 4),
        pg.Minibatch(epochs=3),
        dist.Interval(0.0, 2.0, open_low=True),
    ),
    "censored_fit": fans,
    "regression": on_a_frame,
    "centred_regression": lambda: regression(centred, level=-5.0, slope=0.0),
    "mixture": lambda: pg.fit(
        dist.MixtureSameFamily(HALVES, dist.Normal([55.0, 80.0], [5.0, 5.0])), WAITING
    ),
    "fit_on_a_row": lambda: pg.fit(dist.Pareto, WAITING, weights=np.arange(80) % 3),
    "fit_at_a_limit": lambda: pg.fit(dist.StudentT, np.linspace(0, 1, 60)),
    "fit_at_a_corner": lambda: pg.fit(dist.Laplace, WAITING[:41], truncation=(20, None)),
    "fit_of_totals": lambda: pg.fit(dist.Binomial, [3, 5, 9], fixed={"total_count": [10, 10, 20]}),
    "fit_without_maximum": lambda: pg.fit(dist.Weibull, pg.Censored([1.0, 2.0], np.inf)),
    "training": lambda: pg.fit(dist.Normal, WAITING, method=pg.Minibatch(epochs=3)),
    "bootstrap": lambda: on_a_frame().bootstrap(8),
    "comparison": lambda: pg.compare([dist.Exponential, dist.Weibull, dist.Beta], HOURS),
    "derived": lambda: fans().derive(lambda p: np.log(p["scale"])),
    "goodness_of_fit": lambda: fans().goodness_of_fit(19),
    "ratio_test": lambda: pg.likelihood_ratio_test(fans(dist.Exponential), fans()),
    "groups": lambda: pg.fit_groups(dist.Normal, WAITING, ["a", "b"] * 40),
}


def splines():
    """Coupling layers, and a spline with the range of its bins, which a result of its fit holds."""
    spline = bij.RationalQuadraticSpline([0.5, 1.5], [1.2, 0.8], 2.0)
    return [
        bij.RealNVP(1, bijector_fn=bij.SplineNetwork(1, 1, [2], bins=2, seed=0)),
        bij.RealNVP(-1, shift_and_log_scale_fn=bij.CouplingNetwork(1, 1, seed=0)),
        spline,
        spline._declared()["bin_widths"].constraint,
    ]


def in_groups(level, u, g):
    return dist.Normal(level + u[g], 1.0)


def with_effects(is_named):
    rng, g, x = np.random.default_rng(0), np.arange(80) % 8, np.linspace(0, 6, 80)
    y = rng.normal(0, 2, 8)[g] + 2 * np.sin(x) + rng.normal(size=80)
    if is_named:
        init, prior = {"level": 0.0, "u": np.zeros(8)}, {"u": dist.Normal(0.0, 2.0)}
        return pg.fit(in_groups, y, covariates={"g": g}, init=init, prior=prior, random=["u"])
    model = pg.Regression(dist.Normal, loc="s(x, k=5) + (1 | g)")
    return pg.fit(model, y, covariates={"g": g, "x": x}, reml=True)


SINCE_VERSION_1 = {
    "many_levels": lambda: pg.fit(
        pg.Regression(dist.Poisson, rate="C(g)"),
        1.0 + np.arange(600) % 7,
        covariates={"g": np.arange(600) % 300},
    ),
    "formula_effects": lambda: with_effects(is_named=False),
    "named_effects": lambda: with_effects(is_named=True),
    "joint_fit": lambda: pg.maximize(
        [pg.Likelihood(dist.Exponential, HOURS), first_failures],
        prior={"rate": dist.Gamma(2.0, 1e4)},
    ),
    "robust_regression": lambda: on_a_frame().robust(np.arange(60) // 3),
    "cure_model": lambda: fans(dist.Cured.of(dist.LogNormal)),
    "fit_by_a_twin": lambda: pg.fit(stats.gumbel_l, WAITING),
    "estimate": lambda: fans().estimate(lambda law: law.quantile(0.1), side="lower"),
    "splines": splines,
    "sequences_and_vectors": lambda: [
        dist.HiddenMarkovModel(HALVES, dist.Categorical(probs=np.eye(2)), dist.Poisson([1, 5]), 9),
        dist.MultivariateStudentT(4.0, [1.0, 2.0], np.eye(2)),
        dist.DirichletMultinomial(5, [1.0, 2.0]),
    ],
    "formulas": lambda: pg.fit(
        pg.Regression(dist.Gamma, mean="center(age) + C(ecog)", links={"mean": "inverse"}),
        LUNG["lower"],
        covariates=LUNG | {"age": np.where(LUNG["age"] > 75, np.nan, LUNG["age"])},
        missing="drop",
    ),
    "groups_with_rows": lambda: pg.fit_groups(
        pg.Regression(dist.Weibull, scale="age"), LUNG["lower"], LUNG["female"], covariates=LUNG
    ),
    "families": lambda: [
        dist.Spliced.of(dist.LogNormal, dist.Pareto, at=5.0),
        dist.Minimum.of([dist.Shifted.of(dist.Weibull), stats.exponpow]),
        dist.Hurdle(dist.Tweedie(2.0, 1.0, 1.5), 0.2),
        dist.OrderedLogistic([-1.0, 2.0], 0.5),
    ],
}


def answers(name, thing):
    """What must stay as it was: a pair of the text and the numbers that the object gives."""
    if name == "arguments":
        data, start, method, interval = thing
        numbers = [data.lower, data.upper, start.value, start.low, start.high]
        return f"{data} {method} {interval}", flat(numbers)
    numbers = []
    if name == "many_levels":
        first = next(iter(thing.params))
        return "", flat([thing.stderr[first][:5], thing.covariance[-1, :5], thing.aic])
    if name == "law":
        numbers = [thing.log_prob([0, 1, 7]), thing.cdf(2)]
    elif name == "bijector":
        numbers = [thing.forward([0.3, -1.0])]
    elif name == "bootstrap":
        numbers = [*thing.confint(0.8).values()]
    elif name == "comparison":
        numbers = [*thing["Weibull"].result.confint().values()]
    elif isinstance(thing, pg.FitResult):
        numbers = [thing.covariance, thing.aic, thing.bic, *thing.history.values()]
        numbers += [] if name == "joint_fit" else thing.distribution.parameters.values()
    if isinstance(thing, pg.FitResult) and thing.converged:
        first = next(iter(thing.params))
        numbers += [*thing.confint().values(), thing.derive(lambda p: p[first] ** 2).stderr]
    if name == "formulas":
        numbers.append(thing.predict(age=[50, 70], ecog=1).mean())
    if name.endswith("_effects"):
        numbers += [x for each in thing.random_effects.values() for x in (each.modes, each.stderr)]
    if name == "formula_effects":
        numbers.append(thing.predict(x=[1.0, 4.0], g=3).mean())
    if name == "groups_with_rows":
        numbers.append(thing[1].predict(age=60).mean())
    if name.endswith("regression"):
        numbers.append(thing.predict(**NEW_ROWS).quantile(0.5))
    return repr(thing), flat(numbers)


def flat(numbers):
    return [float(x) for each in numbers for x in np.ravel(each)]


def store(folder, samples):
    folder.mkdir(exist_ok=True)
    with warnings.catch_warnings(action="ignore"):
        made = {name: make() for name, make in samples.items()}
        recorded = {name: answers(name, thing) for name, thing in made.items()}
    for name, thing in made.items():
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(thing))
    lines = [f"{json.dumps(name)}: {json.dumps(each)}" for name, each in recorded.items()]
    (folder / "answers.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    from tests.stored import samples

    store(Path(sys.argv[1]), samples.SAMPLES | samples.SINCE_VERSION_1)
