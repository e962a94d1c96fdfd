"""Fits seeded random model functions with kinks, edges and moving supports.

SciPy's Nelder-Mead method then starts from each claimed maximum, on a log-likelihood written in
NumPy. The maximum is false if that gains more than 1e-4, or disagrees about the value there.
Usage: python benchmarks/random_models.py [fits] [processes] [kind ...]
"""

import sys
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import wraps
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

import probgraph as pg
from probgraph import bijectors as bij
from probgraph import distributions as dist

LARGEST_GAIN = 1e-4
# A point on an edge may be outside it by the rounding of a + b * x, whose terms reach 1e4.
ROUNDING = 1e-11
# The first simplex moves the law's parameters this little, since a likelihood with kinks has
# several local maxima and only the claimed one is on trial.
SIMPLEX = 1e-5
# A simplex can collapse against an edge, so the search is begun again in other directions.
RESTARTS, EVALUATIONS = 3, 300


class Law(NamedTuple):
    """A law made from some arguments, and its log density at y, written without probgraph."""

    build: Callable
    log_density: Callable


def within(value, *margins):
    """`value` if no margin is negative, and otherwise -inf."""
    return value if all(np.min(each) >= -ROUNDING for each in margins) else -np.inf


def normal(y, loc, scale):
    return -0.5 * ((y - loc) / scale) ** 2 - np.log(scale * np.sqrt(2 * np.pi))


def poisson(y, rate):
    return within(special.xlogy(y, np.maximum(rate, 0)) - rate - special.gammaln(y + 1), rate)


def binomial(y, total, p):
    ways = -np.log(total + 1) - special.betaln(y + 1, total - y + 1)
    q = np.clip(p, 0, 1)
    return within(ways + special.xlogy(y, q) + special.xlog1py(total - y, -q), p, 1 - p)


def pareto(y, index, scale, shift):
    z = (y - shift) / scale
    return within(np.log(index) - np.log(scale) - (index + 1) * np.log(z), y - shift - scale)


def truncated(y, loc, scale, low, high):
    mass = special.ndtr((high - loc) / scale) - special.ndtr((low - loc) / scale)
    return within(normal(y, loc, scale) - np.log(mass), y - low, high - y)


NORMAL = Law(dist.Normal, normal)
POISSON = Law(dist.Poisson, poisson)
BINOMIAL = Law(lambda total, p: dist.Binomial(total, probs=p), binomial)
LAPLACE = Law(dist.Laplace, lambda y, loc, scale: -abs(y - loc) / scale - np.log(2 * scale))
UNIFORM = Law(
    dist.Uniform, lambda y, low, high: within(0 * y - np.log(high - low), y - low, high - y)
)
EXPONENTIAL = Law(
    lambda rate, shift: dist.TransformedDistribution(dist.Exponential(rate), bij.Shift(shift)),
    lambda y, rate, shift: within(np.log(rate) - rate * (y - shift), y - shift),
)
PARETO = Law(
    lambda index, scale, shift: dist.TransformedDistribution(
        dist.Pareto(index, scale), bij.Shift(shift)
    ),
    pareto,
)
TRUNCATED = Law(
    lambda loc, scale, low, high: dist.Truncated(dist.Normal(loc, scale), low, high), truncated
)


class Problem(NamedTuple):
    """`arguments` gives the law's arguments from the parameters and covariates, by name."""

    law: Law
    arguments: Callable
    y: np.ndarray
    covariates: dict
    init: dict

    def fit(self):
        @wraps(self.arguments)
        def model(**named):
            return self.law.build(*self.arguments(**named))

        return pg.fit(model, self.y, covariates=self.covariates, init=self.init)

    def vector(self, params):
        return np.hstack([getattr(params[name], "value", params[name]) for name in self.init])

    def arguments_at(self, vector):
        # Only a sole parameter is ever an array.
        values = vector if len(vector) == len(self.init) else [vector]
        return self.arguments(**dict(zip(self.init, values, strict=True)), **self.covariates)

    def log_likelihood(self, vector):
        value = np.sum(self.law.log_density(self.y, *self.arguments_at(vector)))
        return value if np.isfinite(value) else -np.inf


class Design:
    """What the kinds share: a covariate x = origin + u for u from 0 to 10, and ways to write."""

    def __init__(self, rng):
        self.rng, self.rows = rng, rng.integers(15, 81)
        self.origin = rng.choice([0.0, 1.0, -5.0, -10.0, 20.0, 100.0, -300.0, 1000.0])
        self.grid = np.resize(np.linspace(0, 10, min(11, self.rows // 3)), self.rows)
        scattered = (rng.permutation(self.rows) + rng.random(self.rows)) * 10 / self.rows
        self.u = self.grid if rng.random() < 0.5 else scattered

    @property
    def covariates(self):
        return {"x": self.origin + self.u}

    def noise(self, low, high):
        return self.rng.normal(0, self.rng.uniform(low, high), self.rows)

    def knot(self, low, high):
        """Where the truth bends: mostly on a row, which often puts the maximum on a kink."""
        at = self.rng.uniform(low, high)
        return self.u[np.argmin(abs(self.u - at))] if self.rng.random() < 0.8 else at

    def line(self, height, slope):
        """One of three ways to write a rising line, and a start that is `height` at u = 0."""
        intercept = height - slope * self.origin
        forms = [
            (lambda a, b, x: a + b * x, {"a": intercept, "b": slope}),
            (lambda a, b, x: b * (x - a), {"a": -intercept / slope, "b": slope}),
            (lambda a, b, x: a + np.exp(b) * x, {"a": intercept, "b": np.log(slope)}),
        ]
        return forms[self.rng.choice(3, p=[0.6, 0.2, 0.2])]

    def positive(self, value):
        """One of two ways to write a positive number, and a start."""
        if self.rng.random() < 0.5:
            return np.exp, {"s": np.log(value)}
        return lambda s: s, {"s": pg.Parameter(value, low=0)}


def ramp(d):
    foot, top = d.knot(1.5, 2.5), d.knot(7.5, 8.5)
    y = 5 * np.clip((d.u - foot) / (top - foot), 0, 1) + d.noise(0.2, 0.6)
    (line, init), (scale, s) = d.line(-0.2, 0.14), d.positive(1.0)

    def arguments(a, b, s, x):
        return 5 * np.clip(line(a, b, x), 0, 1), scale(s)

    return Problem(NORMAL, arguments, y, d.covariates, init | s)


def plateau(d):
    y = 1 + np.minimum(d.u, d.knot(4, 6.5)) + d.noise(0.2, 0.6)
    (line, init), (scale, s) = d.line(0.8, 0.9), d.positive(1.0)

    def arguments(a, b, top, s, x):
        return np.minimum(line(a, b, x), top), scale(s)

    return Problem(NORMAL, arguments, y, d.covariates, init | {"top": 5.7} | s)


def bend(d, shape):
    """A regression on `shape(x - k)`, with k free."""
    y = 2 + d.rng.uniform(0.8, 1.5) * shape(d.u - d.knot(3.8, 6)) + d.noise(0.2, 0.7)
    scale, s = d.positive(1.0)

    def arguments(a, b, k, s, x):
        return a + b * shape(x - k), scale(s)

    return Problem(NORMAL, arguments, y, d.covariates, {"a": 1.5, "b": 1, "k": d.origin + 4.7} | s)


def hinge(d):
    return bend(d, lambda z: np.maximum(z, 0))


def v_shape(d):
    return bend(d, np.abs)


def two_lines(d):
    z = d.u - d.knot(4, 6)
    y = 3 + np.where(z < 0, 1.2, -0.5) * z + d.noise(0.2, 0.7)
    scale, s = d.positive(1.0)

    def arguments(a, b, c, k, s, x):
        return np.where(x < k, a + b * (x - k), a + c * (x - k)), scale(s)

    init = {"a": 2.5, "b": 1.0, "c": -0.2, "k": d.origin + 4.7}
    return Problem(NORMAL, arguments, y, d.covariates, init | s)


def laplace_line(d):
    y = 1 + d.u + d.rng.laplace(0, d.rng.uniform(0.3, 1), d.rows)
    (line, init), (scale, s) = d.line(0.5, 0.8), d.positive(1.0)
    return Problem(LAPLACE, lambda a, b, s, x: (line(a, b, x), scale(s)), y, d.covariates, init | s)


def linear_rate(d):
    y = d.rng.poisson(d.rng.uniform(0.7, 3) * np.maximum(d.u - d.rng.uniform(0, 1.5), 0))
    line, init = d.line(1.0, 1.0)
    return Problem(POISSON, lambda a, b, x: (line(a, b, x),), y, d.covariates, init)


def templates(d):
    peak = 6 * np.exp(-0.5 * ((d.u - d.rng.uniform(6, 9)) / 1.5) ** 2)
    background = 8 * np.exp(-d.u / d.rng.uniform(2.5, 5))
    y = d.rng.poisson(np.maximum(background - d.rng.uniform(0, 0.5) * peak, 0))
    covariates = {"peak": peak, "background": background}
    scale, s = d.positive(1.0)

    def arguments(mu, s, peak, background):
        return (mu * peak + scale(s) * background,)

    return Problem(POISSON, arguments, y, covariates, {"mu": 1.0} | s)


def log_risk(d):
    total = float(d.rng.integers(4, 21))
    risk = np.exp(d.rng.uniform(0.12, 0.3) * np.minimum(d.u - d.rng.uniform(8.5, 10), 0))
    y = d.rng.binomial(int(total), risk)
    line, init = d.line(-1.5, 0.1)
    return Problem(BINOMIAL, lambda a, b, x: (total, np.exp(line(a, b, x))), y, d.covariates, init)


def linear_risk(d):
    total = float(d.rng.integers(2, 21))
    y = d.rng.binomial(int(total), np.clip(0.5 + d.rng.uniform(0.08, 0.13) * (d.u - 5), 0, 1))
    line, init = d.line(0.3, 0.04)
    return Problem(BINOMIAL, lambda a, b, x: (total, line(a, b, x)), y, d.covariates, init)


def empty_group(d):
    groups = d.rng.integers(3, 6)
    g = np.arange(d.rows) % groups
    y = d.rng.poisson(d.rng.uniform(1, 6, groups)[g]) * (g != d.rng.integers(groups))
    if d.rng.random() < 0.5:
        return Problem(POISSON, lambda m, g: (m[g],), y, {"g": g}, {"m": np.ones(groups)})
    # The same rates, as successive differences.
    X = (g[:, None] >= np.arange(groups)).astype(float)
    return Problem(POISSON, lambda m, X: (X @ m,), y, {"X": X}, {"m": np.ones(groups)})


def linear_scale(d):
    # A scale that reached zero at a single row would make the likelihood unbounded.
    d.u = d.grid
    y = d.rng.normal(2, d.rng.uniform(0.05, 0.3) + 0.5 * d.u)
    line, init = d.line(1.0, 0.3)
    return Problem(NORMAL, lambda m, a, b, x: (m, line(a, b, x)), y, d.covariates, init | {"m": 1})


def shifted_pareto(d):
    # Tails lighter than the exponential's have their supremum in that limit.
    z = np.ones(2)
    while z.std() <= 1.3 * (z.mean() - z.min()):
        z = d.rng.pareto(d.rng.uniform(1, 3), max(d.rows, 30))
    scale, s = d.positive(1.0)
    init = {"index": pg.Parameter(1.5, low=0), "shift": d.origin - 1.2} | s
    return Problem(PARETO, lambda index, shift, s: (index, scale(s), shift), d.origin + z, {}, init)


def frontier(d):
    y = 1 + d.u + d.rng.exponential(d.rng.uniform(0.3, 1.5), d.rows)
    (line, init), (rate, s) = d.line(0.0, 0.8), d.positive(0.5)

    def arguments(a, b, s, x):
        return rate(s), line(a, b, x)

    return Problem(EXPONENTIAL, arguments, y, d.covariates, init | s)


def uniform_band(d):
    y = 1 + d.u + d.rng.uniform(0.5, 2) * d.rng.uniform(-1, 1, d.rows)
    (line, init), (width, s) = d.line(1.5, 0.9), d.positive(6.0)

    def arguments(a, b, s, x):
        return line(a, b, x) - width(s) / 2, line(a, b, x) + width(s) / 2

    return Problem(UNIFORM, arguments, y, d.covariates, init | s)


def standard_cuts(d):
    # A sample as flat as a truncated exponential's has its supremum in that limit.
    z = np.arange(2)
    while z.std() > 0.26 * np.ptp(z) or abs(z.mean() - (z.min() + z.max()) / 2) > 0.1 * np.ptp(z):
        z = d.rng.normal(size=d.rows)
    scale, s = d.positive(1.2)

    def arguments(m, low, high, s):
        return m, scale(s), m + low * scale(s), m + high * scale(s)

    init = {"m": d.origin, "low": z.min() - 1, "high": z.max() + 1} | s
    return Problem(TRUNCATED, arguments, d.origin + z, {}, init)


KINDS = [
    *(ramp, plateau, hinge, v_shape, two_lines, laplace_line),
    *(linear_rate, templates, log_risk, linear_risk, empty_group, linear_scale),
    *(shifted_pareto, frontier, uniform_band, standard_cuts),
]


def kind_of(seed):
    return KINDS[seed % len(KINDS)]


def draw(seed):
    return kind_of(seed)(Design(np.random.default_rng(seed)))


def even_directions(problem):
    """Rows of steps that each move the law's arguments by about one, in unrelated ways.

    With a shifted covariate, steps along the axes would all cross the same narrow ridge.
    """
    start = problem.vector(problem.init)

    def arguments(vector):
        return np.hstack(np.broadcast_arrays(*problem.arguments_at(vector), problem.y)[:-1])

    jacobian = optimize.approx_fprime(start, arguments) / np.sqrt(len(problem.y))
    _, lengths, directions = np.linalg.svd(jacobian, full_matrices=False)
    return directions / lengths[:, None]


@np.errstate(all="ignore")
def referee(problem, point):
    """The greatest log-likelihood that Nelder-Mead climbs to from a point."""
    rng, directions = np.random.default_rng(0), even_directions(problem)
    for _ in range(RESTARTS):
        turn = np.linalg.qr(rng.normal(size=directions.shape)).Q * rng.choice([-1, 1])
        simplex = np.vstack([point, point + SIMPLEX * turn @ directions])
        options = {"initial_simplex": simplex, "maxfev": EVALUATIONS, "fatol": 1e-8, "xatol": 1}
        point = optimize.minimize(
            lambda v: -problem.log_likelihood(v), point, method="Nelder-Mead", options=options
        ).x
    return problem.log_likelihood(point)


class Trial(NamedTuple):
    """One fit. Unless it converged, `gain` and `discrepancy` are zero."""

    seed: int
    kind: str
    status: str
    value: float
    seconds: float
    gain: float = 0.0
    discrepancy: float = 0.0  # Between the fit's log-likelihood and the referee's, at the estimate.

    @property
    def converged(self):
        return self.status in ("optimum", "boundary")

    @property
    def is_false(self):
        return not (self.gain <= LARGEST_GAIN and self.discrepancy <= LARGEST_GAIN)


def trial(seed):
    problem, began = draw(seed), time.perf_counter()
    with warnings.catch_warnings(action="ignore", category=pg.ConvergenceWarning):
        try:
            result = problem.fit()
        except Exception as error:
            error.add_note(f"In the fit of {kind_of(seed).__name__}, seed {seed}.")
            raise
    value, seconds = result.log_likelihood, time.perf_counter() - began
    outcome = Trial(seed, kind_of(seed).__name__, result.status, value, seconds)
    if not result.converged:
        return outcome
    point = problem.vector(result.params)
    gain, discrepancy = referee(problem, point) - value, abs(problem.log_likelihood(point) - value)
    return outcome._replace(gain=float(gain), discrepancy=float(discrepancy))


def row(name, trials, list_seeds=True):
    false = [each.seed for each in trials if each.is_false]
    unconverged = [each.seed for each in trials if not each.converged]
    seeds = [" ".join(map(str, each)) * list_seeds for each in (false, unconverged)]
    milliseconds = 1e3 * np.mean([each.seconds for each in trials])
    share = 1 - len(unconverged) / len(trials)
    cells = [name, len(trials), f"{share:.1%}", len(false), f"{milliseconds:.0f}", *seeds]
    return f"| {' | '.join(map(str, cells))} |"


def table(trials):
    kinds = dict.fromkeys(each.kind for each in trials)
    return "\n".join(
        [
            "| kind | fits | converged | false maxima | ms a fit | false | not converged |",
            "|---|--:|--:|--:|--:|---|---|",
            *(row(kind, [each for each in trials if each.kind == kind]) for kind in kinds),
            row("all", trials, list_seeds=False),
        ]
    )


def main(count=2000, processes=1, *names):
    seeds = [seed for seed in range(int(count)) if not names or kind_of(seed).__name__ in names]
    with ProcessPoolExecutor(int(processes)) as pool:
        print(table(list(pool.map(trial, seeds))))


if __name__ == "__main__":
    main(*sys.argv[1:])
