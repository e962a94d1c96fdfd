"""A factor of many levels, with standard errors, beside glum; and the cost of a verdict."""

import warnings

import numpy as np
import pandas as pd
from scipy import special, stats

import probgraph as pg
from probgraph import distributions as dist

from .clock import duration, figure, median_time, print_table, timed

AGREEMENT = 1e-3
NAMES = [f"x{j}" for j in range(10)]


def table(family, rows=100_000, levels=1000, seed=0):
    """Ten covariates, a factor, and counts or outcomes of 0 and 1."""
    rng = np.random.default_rng(seed)
    X, group = rng.normal(size=(rows, len(NAMES))), rng.permutation(rows) % levels
    linear = X @ rng.normal(0, 0.2, len(NAMES)) + rng.normal(0, 0.5, levels)[group]
    if family == "Poisson":
        y = rng.poisson(np.exp(1 + linear))
    else:
        y = rng.binomial(1, special.expit(linear))
    return pd.DataFrame(X, columns=NAMES).assign(group=pd.Categorical(group), y=y.astype(float))


def poisson(beta, effects, X, group):
    return dist.Poisson(pg.exp(X @ beta + effects[group]))


def logistic(beta, effects, X, group):
    return dist.Bernoulli(logits=X @ beta + effects[group])


def by_index(family, frame):
    X, group = frame[NAMES].to_numpy(), frame.group.cat.codes.to_numpy()
    init = {"beta": np.zeros(len(NAMES)), "effects": np.zeros(len(frame.group.cat.categories))}
    model = poisson if family == "Poisson" else logistic
    return pg.fit(model, frame.y.to_numpy(), init=init, covariates={"X": X, "group": group})


def by_formula(family, frame, *more):
    formula = " + ".join([*NAMES, "group", *more])
    if family == "Poisson":
        return pg.fit(pg.Regression(dist.Poisson, rate=formula), frame.y, covariates=frame)
    return pg.fit(pg.Regression(dist.Bernoulli, logits=formula), frame.y, covariates=frame)


def glum(family, frame):
    from glum import GeneralizedLinearRegressor

    name = "poisson" if family == "Poisson" else "binomial"
    model = GeneralizedLinearRegressor(family=name, alpha=0, drop_first=True)
    return model.fit(frame[[*NAMES, "group"]], frame.y)


def beside_glum():
    for family in ("Poisson", "logistic"):
        frame = table(family)
        mean = glum(family, frame).predict(frame[[*NAMES, "group"]])
        law = stats.poisson(mean) if family == "Poisson" else stats.bernoulli(mean)
        theirs = median_time(lambda x, family=family: glum(family, x), [frame] * 5, 3)
        for name, fit in {"`effects[group]`": by_index, "formula": by_formula}.items():
            result = fit(family, frame)
            assert abs(result.log_likelihood - law.logpmf(frame.y).sum()) < AGREEMENT
            ours = median_time(lambda x, fit=fit, family=family: fit(family, x), [frame] * 5, 3)
            yield [f"{family}, by {name}", duration(ours), duration(theirs), figure(theirs / ours)]


def growth():
    for rows, levels in ((100_000, 1000), (100_000, 5000), (500_000, 50_000)):
        seconds, result = timed(by_index, "Poisson", table("Poisson", rows, levels))
        assert result.status == "optimum"
        yield [f"{rows:,}", f"{levels:,}", duration(seconds), duration(timed(result.robust)[0])]


def pairs():
    """By name: the expected status, and a fit that is regular or, given True, is not."""
    rng = np.random.default_rng(0)
    x, w, noise = rng.normal(size=(3, 500))
    small = pd.DataFrame({"x": x, "w": w, "twice": 2 * x + 1, "site": np.arange(500) % 25})
    outcomes, line = 1.0 * (x + 2 * noise > 0), 1 + x + noise + rng.normal(size=25)[small.site]
    shares = dist.Truncated(dist.Beta(4 * special.expit(x), 3.0), 0.05, 0.95).sample(seed=0)

    def beta(a, b, c, x, spare=0.0):
        law = dist.Beta(pg.exp(a + spare + b * x), pg.exp(c))
        return dist.Truncated(law, 0.05, 0.95)

    def product(a, b, scale, x, spare=1.0):
        return dist.Normal(a + b * spare * x, scale)

    def function(model, y, init):
        return lambda odd: pg.fit(
            model, y, init=init | {"spare": 0.7} if odd else init, covariates={"x": x}
        )

    def regression(y, family, **formulas):
        return pg.fit(pg.Regression(family, **formulas), y, covariates=small)

    counts = rng.binomial(10, 0.3, 500)
    mixture = dist.Mixture(
        dist.Categorical(probs=[0.5, 0.5]), [dist.Poisson(2.0), dist.Poisson(5.0)]
    )
    large = table("Poisson").assign(w=np.resize(w, 100_000), twice=lambda x: 2 * x.x0 + 1)
    zeros = large.assign(y=large.y.where(large.group.cat.codes % 20 != 7, 0))
    ridge, none = "not_identified", "no_maximum"
    return {
        "a truncated Beta regression with two intercepts": (
            ridge,
            function(beta, shares, {"a": 0.0, "b": 0.0, "c": 0.0}),
        ),
        "a product of two slopes": (
            ridge,
            function(product, line, {"a": 0.0, "b": 0.5, "scale": 1.0}),
        ),
        "collinear columns": (
            ridge,
            lambda odd: regression(
                outcomes, dist.Bernoulli, logits="x + twice" if odd else "x + w"
            ),
        ),
        "the same with a random effect": (
            ridge,
            lambda odd: regression(
                line, dist.Normal, loc=f"x + {'twice' if odd else 'w'} + (1 | site)"
            ),
        ),
        "a surplus component": (
            ridge,
            lambda odd: pg.fit(mixture, counts if odd else counts + 10 * (x > 0)),
        ),
        "separation": (
            none,
            lambda odd: regression(
                1.0 * (x > 0) if odd else outcomes, dist.Bernoulli, logits="x + w"
            ),
        ),
        "constant data": (
            none,
            lambda odd: pg.fit(dist.Weibull, np.full(500, 2.0) if odd else np.exp(x)),
        ),
        "1,000 levels and collinear columns": (
            ridge,
            lambda odd: by_formula("Poisson", large, "twice" if odd else "w"),
        ),
        "1,000 levels, of which 50 have only zeros": (
            none,
            lambda odd: by_index("Poisson", zeros if odd else large),
        ),
    }


def verdicts():
    for name, (status, fit) in pairs().items():
        with warnings.catch_warnings(action="ignore", category=pg.ConvergenceWarning):
            assert (fit(False).status, fit(True).status) == ("optimum", status)
            regular, verdict = (median_time(fit, [odd] * 5) for odd in (False, True))
        yield [name, f"`{status}`", duration(verdict), duration(regular), figure(verdict / regular)]


def run():
    header = ["model", "probgraph, with errors", "glum, without", "times faster"]
    print_table("100,000 rows, 10 covariates and 1,000 levels", header, beside_glum())
    print_table("More levels: a Poisson model", ["rows", "levels", "fit", "`robust`"], growth())
    header = ["model", "status", "time", "the regular fit", "ratio"]
    print_table("A fit that has no answer", header, verdicts())
