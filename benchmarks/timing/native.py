"""Machine code beside the NumPy back end, and beside JAX, scikit-learn and arch."""

import itertools
import os
import resource
import sys
from functools import partial

import numpy as np

import probgraph as pg
from probgraph import distributions as dist

from .clock import duration, figure, in_new_process, in_turns, median_time, print_table, timed
from .workloads import WORKLOADS, Workload, censored, fit_of

ROWS, STEPS, AGREEMENT = 10**6, 5000, 0.01
# A first fit happens once in a process, and may have to read LLVM from the disk.
PROCESSES = 5
BACKENDS, ROUNDS = ("auto", "numpy"), 41
LOGISTIC = "logistic regression"
FITS = {
    "censored LogLogistic": Workload(
        lambda rng, n: censored(rng, 8 * np.exp(rng.logistic(size=n) / 1.7)),
        fit_of(dist.LogLogistic),
    ),
    **{name: WORKLOADS[name] for name in ("Student t", "two-Normal mixture", LOGISTIC)},
}


def first_and_repeated(fit, data):
    """The seconds for the first call and for a later one, and the log-likelihood."""
    first, reached = timed(fit, data)
    return first, median_time(fit, itertools.repeat(data, 15), budget=0.6), reached


def on_backend(backend, fit, data):
    os.environ["PROBGRAPH_BACKEND"] = backend
    return fit(data)


def ours(name):
    """A call for each back end, which gives the log-likelihood."""
    draw, fit = FITS[name]
    data = draw(np.random.default_rng(0), ROWS)
    return [partial(on_backend, x, lambda data: fit(data).log_likelihood, data) for x in BACKENDS]


def first_call(contenders, at):
    return timed(contenders()[at])


def later_calls(contenders):
    return in_turns(contenders(), ROUNDS)


def compared(contenders, count):
    """For each of so many: the seconds for a first call and a later one, and the log-likelihood."""
    turns = itertools.product(range(PROCESSES), range(count))
    found = np.reshape(
        [in_new_process(first_call, contenders, x) for _, x in turns], (-1, count, 2)
    )
    first, reached = np.median(found, axis=0).T
    assert np.ptp(reached) < AGREEMENT, reached
    return zip(first, in_new_process(later_calls, contenders), reached, strict=True)


def by_jax(name):
    from . import jax_fits

    def log_logistic(u, log_y, event):
        z = jax_fits.jnp.exp(u[0]) * (log_y - u[1])
        return (event * (u[0] + z - log_y) - (1 + event) * jax_fits.jax.nn.softplus(z)).sum()

    def start(data):
        logs = np.log(data.y)
        return [np.log(1.8 / logs.std()), logs.mean()]

    fit = jax_fits.FITS.get(name) or jax_fits.newton(log_logistic, start, jax_fits.logs)
    return first_and_repeated(lambda x: fit(x)(), FITS[name].draw(np.random.default_rng(0), ROWS))


def by_scikit_learn(name):
    from sklearn.linear_model import LogisticRegression

    data = FITS[name].draw(np.random.default_rng(0), ROWS)
    model = LogisticRegression(C=np.inf, solver="newton-cholesky", fit_intercept=False, tol=1e-6)
    first, repeated, _ = first_and_repeated(lambda x: model.fit(x.design, x.y), data)
    logits = model.decision_function(data.design)
    return first, repeated, np.sum(data.y * logits - np.logaddexp(0, logits))


def beside(theirs, mine):
    return f"{duration(theirs)} ({figure(theirs / mine)}x)"


def rows_of(name):
    """A row for the table of repeated fits, and one for that of first fits."""
    (first, repeated, reached), plain = compared(partial(ours, name), len(BACKENDS))
    peer, measure = ("scikit-learn", by_scikit_learn) if name == LOGISTIC else ("JAX", by_jax)
    other = in_new_process(measure, name)
    assert abs(other[2] - reached) < AGREEMENT, (reached, other)
    return (
        [
            name,
            duration(repeated),
            beside(plain[1], repeated),
            f"{peer}: {beside(other[1], repeated)}",
        ],
        [name, duration(first), beside(plain[0], first), f"{peer}: {beside(other[0], first)}"],
    )


def garch_returns():
    returns, variance = np.random.default_rng(0).normal(size=STEPS), 1.0
    for step in range(STEPS):
        returns[step] *= variance**0.5
        variance = 0.1 + 0.1 * returns[step] ** 2 + 0.8 * variance
    return returns


def garch_by_scan(returns):
    # As in arch, the square and the variance before the first step are the sample's variance.
    squares = np.concatenate([[returns.var()], returns[:-1] ** 2])

    def garch(omega, alpha, beta):
        variances = pg.scan(lambda v, s: omega + alpha * s + beta * v, squares, squares[0])
        return dist.Normal(0.0, pg.sqrt(variances))

    start = {"omega": 0.05, "alpha": 0.05, "beta": 0.9}
    init = {name: pg.Parameter(value, low=0) for name, value in start.items()}
    return pg.fit(garch, returns, init=init).log_likelihood


def garch_fits():
    from arch import arch_model

    def by_arch(returns):
        model = arch_model(returns, mean="Zero")
        result = model.fit(disp="off", backcast=returns.var(), cov_type="classic")
        assert (result.std_err > 0).all()
        return result.loglikelihood

    returns = garch_returns()
    by_scan = [partial(on_backend, each, garch_by_scan, returns) for each in BACKENDS]
    return [*by_scan, partial(by_arch, returns)]


def garch_rows():
    mine, *others = compared(garch_fits, len(BACKENDS) + 1)
    for at, name in enumerate(["first", "repeated"]):
        yield [name, duration(mine[at]), *(beside(each[at], mine[at]) for each in others)]


def peak_memory(counts):
    """The most megabytes in use by the time that so many different models have been compiled."""
    os.environ["PROBGRAPH_BACKEND"] = "native"
    data, peaks = np.random.default_rng(0).laplace(size=50), []
    for count in range(1, max(counts) + 1):
        pg.fit(lambda loc, scale=1 + count / 1000: dist.Logistic(loc, scale), data, init={"loc": 0})
        if count in counts:
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
            peaks.append(peak / 2 ** (20 if sys.platform == "darwin" else 10))
    return peaks


def run():
    repeated, first = zip(*map(rows_of, FITS), strict=True)
    header = ["fit", "probgraph", "NumPy back end", "peer"]
    print_table("Machine code: 1e6 rows, repeated fit", header, repeated)
    print_table("Machine code: 1e6 rows, first fit in a process", header, first)
    header = ["fit", "probgraph", "NumPy back end", "arch"]
    print_table("GARCH(1, 1) of 5,000 steps, by `pg.scan`", header, garch_rows())


def run_memory(counts=(100, 500, 1000)):
    peaks = in_new_process(peak_memory, counts)
    rows = ([f"{count:,}", f"{figure(peak)} MB"] for count, peak in zip(counts, peaks, strict=True))
    print_table("Different models compiled in one process", ["models", "peak memory"], rows)
