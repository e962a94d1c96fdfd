"""Short calls: a step of Adam, a distribution's methods, and the import."""

import functools
import os
import subprocess
import sys
import tempfile

import numpy as np
from scipy import stats

import probgraph as pg
from probgraph import distributions as dist

from .clock import best_time, duration, figure, in_new_process, print_table, timed

BATCH = np.random.default_rng(0).normal(6.9647, 2.8614, (1000, 1))
HALF_LOG_2PI = np.log(2 * np.pi) / 2


def session_step(library, log_density):
    """A step of Adam on a Gaussian, in probgraph or TensorFlow. It returns the log-likelihood."""
    x = library.placeholder(library.float64, (None, 1))
    mu, sigma = (library.Variable(each, dtype=library.float64) for each in (0.7, 0.3))
    logp = library.reduce_sum(log_density(x, mu, sigma))
    train = library.train.AdamOptimizer(np.float64(0.1)).minimize(-logp)
    session = library.Session()
    session.run(library.global_variables_initializer())
    return lambda: session.run([logp, train], {x: BATCH})[0]


def probgraph_step():
    return session_step(pg, lambda x, mu, sigma: dist.Normal(mu, sigma).log_prob(x))


def tensorflow_step():
    os.environ.update(TF_CPP_MIN_LOG_LEVEL="3", TF_ENABLE_ONEDNN_OPTS="0")
    import tensorflow.compat.v1 as tf

    def log_density(x, mu, sigma):
        return -0.5 * tf.square((x - mu) / sigma) - (tf.log(sigma) + HALF_LOG_2PI)

    tf.disable_eager_execution()
    return session_step(tf, log_density)


def numpy_step():
    values, means, squares, count = [0.7, 0.3], [0.0, 0.0], [0.0, 0.0], 0

    def step():
        nonlocal count
        count += 1
        (mu, sigma), n = values, len(BATCH)
        z = (BATCH[:, 0] - mu) / sigma
        total, energy = float(z.sum()), float(z @ z)
        rate = 0.1 * (1 - 0.999**count) ** 0.5 / (1 - 0.9**count)
        for i, g in enumerate((-total / sigma, (n - energy) / sigma)):
            means[i] = 0.9 * means[i] + 0.1 * g
            squares[i] = 0.999 * squares[i] + 0.001 * g * g
            values[i] -= rate * means[i] / (squares[i] ** 0.5 + 1e-8)
        return -0.5 * energy - n * (np.log(sigma) + HALF_LOG_2PI)

    return step


def measure_step(build):
    step = build()
    reached = [step() for _ in range(100)][-1]
    return best_time(step, batches=100), reached


def adam():
    """Print the time of one step by each contender."""
    builders = (probgraph_step, tensorflow_step, numpy_step)
    times, reached = zip(*(in_new_process(measure_step, each) for each in builders), strict=True)
    np.testing.assert_allclose(reached, reached[0], rtol=1e-6)
    own, *others = times
    cells = [f"{duration(each)} ({figure(each / own)}x)" for each in others]
    print_table(
        "One step of Adam on 1,000 rows",
        ["probgraph", "TensorFlow Session", "hand-written NumPy"],
        [[duration(own), *cells]],
    )


def method_rows():
    laws = [
        (dist.Normal(1.0, 2.0), stats.norm(1.0, 2.0), "logpdf"),
        (dist.Gamma(2.5, 0.5), stats.gamma(2.5, scale=2.0), "logpdf"),
        (dist.Binomial(40, probs=0.3), stats.binom(40, 0.3), "logpmf"),
    ]
    for law, peer, density in laws:
        points = peer.rvs(10**6, random_state=0).astype(float)
        for name, other in [
            ("log_prob", density),
            ("cdf", "cdf"),
            ("log_survival_function", "logsf"),
        ]:
            methods, cells = (getattr(law, name), getattr(peer, other)), []
            for x in (float(points[0]), points):
                np.testing.assert_allclose(*(method(x) for method in methods), rtol=1e-9)
                own, theirs = (best_time(functools.partial(method, x)) for method in methods)
                cells += [duration(own), f"{duration(theirs)} ({figure(theirs / own)}x)"]
            yield [f"`{type(law).__name__}.{name}`", *cells]


def methods():
    """Print the times of three methods of three laws."""
    header = ["method", "one value", "SciPy", "1e6 values", "SciPy"]
    print_table("Distribution methods", header, method_rows())


def from_a_cold_start(*scripts):
    """The least of a few times that a new Python takes to run each script."""

    def seconds(script):
        run = functools.partial(
            subprocess.check_call, [sys.executable, "-c", script], env=environment
        )
        return min(timed(run)[0] for _ in range(6))

    # An installed package has its bytecode cached, whatever this environment says.
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": cache}
        return list(map(seconds, scripts))


def importing():
    """Print the time from starting Python to having each module."""
    own, theirs = from_a_cold_start("import probgraph", "import scipy.stats")
    cells = [duration(own), f"{duration(theirs)} ({figure(theirs / own)}x)"]
    print_table("Import", ["`import probgraph`", "`import scipy.stats`"], [cells])


def choosing():
    """Print the time from starting Python to having the ranking of `compare("auto")`."""

    def row(draws):
        data = f"numpy.random.default_rng(0).{draws[:-1]}, 1000)"
        (seconds,) = from_a_cold_start(
            f"import numpy, probgraph; probgraph.compare('auto', {data})"
        )
        return [f"`{draws}`", duration(seconds)]

    samples = ["gamma(2, 3)", "weibull(1.5)", "lognormal(1, 1)", "normal(170, 10)", "pareto(2)"]
    print_table("Which distribution", ["1,000 draws", "time"], map(row, samples))
