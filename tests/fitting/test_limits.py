"""Work that cannot finish is refused before it takes memory, and its neighbours are still done."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import probgraph as pg
from probgraph import distributions as dist
from probgraph.fitting import limits
from probgraph.fitting.effects import formulas

N = 102_000
RNG = np.random.default_rng(0)
FRAME = pd.DataFrame({"y": RNG.normal(size=N), "x": RNG.normal(size=N), "row": np.arange(N)})
FRAME = FRAME.assign(
    **{k: RNG.integers(x, size=N) for k, x in {"a": 7000, "b": 7000, "c": 60}.items()}
)


def regression(formula, frame=FRAME, **keywords):
    return pg.fit(pg.Regression(dist.Normal, loc=formula), frame.y, covariates=frame, **keywords)


def by_row(frame=FRAME, **keywords):
    def model(effects, row):
        return dist.Normal(effects[row], 1.0)

    init = {"effects": np.zeros(len(frame))}
    return pg.fit(model, frame.y, covariates=frame, init=init, **keywords)


def crossed_by_name():
    return pg.fit(
        lambda u, v, row, a: dist.Normal(u[row // 2] + v[a], 1.0),
        FRAME.y,
        covariates=FRAME,
        init={"u": np.zeros(N // 2), "v": np.zeros(7000)},
        prior=dict.fromkeys("uv", dist.Normal(0.0, 1.0)),
        random=["u", "v"],
    )


REFUSED = {
    "term name has 102,000 columns.*identifier": lambda: regression(
        "x + name", FRAME.assign(name=FRAME.row.astype(str))
    ),
    r"term C\(x\) has 102,000 columns.*without C": lambda: regression("C(x)"),
    r"C\(a\):C\(b\) has 4\d,\d+,\d+ columns.*merge": lambda: regression("C(a):C(b)"),
    "needs 7,000 numbers for each.*default contrasts": lambda: regression("C(a, Sum)"),
    "needs 7,000 numbers.*5.3 GiB": lambda: regression("C(a, contrasts=contr.helmert())"),
    r"poly\(x, 9\):C\(c, Sum\):poly\(y, 9\) needs 4,860": lambda: regression(
        "poly(x, 9):C(c, Sum):poly(y, 9)"
    ),
    "basis has 5,000 columns.*limit is 2,000": lambda: regression("s(x, k=5000)"),
    "basis has 3,000 columns": lambda: regression("bs(x, 3000)"),
    "row has 102,000 levels.*own scatter": lambda: regression("x + (1 | row)"),
    "effects of [ab] are crossed with [ab].*limit is 6,000": lambda: regression("(1|a) + (1|b)"),
    r"covariance of 60 terms.*\(1 \| a/f\)": lambda: regression("(C(c) | a)"),
    "vector probs has 6,999 columns.*Merge": lambda: pg.fit(
        pg.Regression(dist.Categorical, probs="x"), FRAME.a, covariates=FRAME
    ),
    "effects has 102,000 free entries.*prior": by_row,
    "random has 58,000 effects.*Regression": crossed_by_name,
    "scale_tril has 125,250 free entries for 1,500": lambda: pg.fit(
        dist.MultivariateNormalTriL, np.resize(FRAME.x, (3, 500))
    ),
    "102,000 classes.*Merge": lambda: pg.fit(dist.OrderedLogistic, FRAME.row),
    "count is 5,000.*fewer": lambda: pg.fit(dist.Mixture.of(dist.Normal, 5000), FRAME.y),
    "102,000 labels.*2 parameters": lambda: pg.fit_groups(dist.Normal, FRAME.y, FRAME.row),
    r"init\['w'\] has shape \(100000, 100000\).*fixed": lambda: pg.maximize(
        lambda w: -(w**2).sum(), {"w": np.broadcast_to(0.0, (10**5, 10**5))}
    ),
    "covariate 'x' needs 102,000 numbers.*made dense": lambda: pg.fit(
        lambda b, x: dist.Normal(x @ b, 1.0), FRAME.y, covariates={"x": sparse.eye_array(N)}
    ),
}


@pytest.mark.parametrize("words", REFUSED)
def test_what_cannot_finish_is_refused(words):
    with pytest.raises(ValueError, match=words):
        REFUSED[words]()


@pytest.mark.parametrize("formula", ["C(a):C(b)", "C(a, Sum)", "bs(x, 3000)", "(C(c) | a)"])
def test_a_refusal_comes_before_the_memory_is_taken(formula):
    regression("x", FRAME[:10])  # Imports are slow under the trace.
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=r"limit|too few"):
            regression(formula)
        assert tracemalloc.get_traced_memory()[1] < 100 * 8 * N
    finally:
        tracemalloc.stop()


def test_an_unknown_for_each_row_is_fitted_where_something_else_determines_it(monkeypatch):
    monkeypatch.setattr(limits, "_MOST_SATURATED", 50)
    frame = FRAME[:200].assign(y=2 * FRAME.y[:200])
    with pytest.raises(ValueError, match="too few"):
        by_row(frame)
    shrunk = by_row(frame, prior={"effects": dist.Normal(0.0, 1.0)})
    assert shrunk.params["effects"] == pytest.approx(frame.y / 2)
    assert by_row(frame, method="lbfgs").params["effects"] == pytest.approx(frame.y)
    assert by_row(frame, weights=np.full(200, 3)).params["effects"] == pytest.approx(frame.y)
    known = regression("(1 | row)", frame, fixed={"scale": 1.0})
    assert known.params["loc.row.sd"] == pytest.approx(np.sqrt(frame.y.var(ddof=0) - 1), rel=1e-4)
    counts = np.random.default_rng(0).poisson(np.exp(frame.x))
    assert pg.fit(pg.Regression(dist.Poisson, rate="(1 | row)"), counts, covariates=frame).converged
    assert regression("C(row // 2)", frame).predict(row=3).mean() == pytest.approx(
        frame.y[2:4].mean()
    )


def test_nested_groupings_do_not_count_as_crossed(monkeypatch):
    monkeypatch.setattr(formulas, "LARGEST_FACTORED", 10)
    frame = FRAME[:240].assign(a=FRAME.row // 12, b=FRAME.row % 3, c=FRAME.row % 11)
    assert regression("(1 | a/b)", frame).converged
    with pytest.raises(ValueError, match="11 effects of c are crossed with a"):
        regression("(1 | a) + (1 | c)", frame)
