"""Score probgraph and scipy.stats against mpmath, on fresh points from the body to the far tails.

    python -m benchmarks.accuracy [--points 60] [--seed 0] [--show-misses] [FAMILY ...]

It prints the table of docs/accuracy.md, where the scoring rule is given.
"""

import argparse
import math
import warnings
from collections import Counter
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import special, stats

import probgraph as pg
from benchmarks.oracle import METHODS, mp, true_gradients, true_values
from benchmarks.scipy_laws import scipy_value, twin
from probgraph import distributions as dist


def between(low, high):
    return lambda rng: rng.uniform(low, high)


def sized(low, high, *, signed=False, whole=False):
    """A number whose logarithm is uniform."""

    def draw(rng):
        size = math.exp(rng.uniform(math.log(low), math.log(high)))
        return (float(round(size)) if whole else size) * (rng.choice([-1, 1]) if signed else 1)

    return draw


def either(*draws):
    return lambda rng: draws[rng.integers(len(draws))](rng)


LOC = either(lambda rng: 0.0, between(-5, 5))
SCALE = either(sized(0.05, 50), sized(0.05, 50), sized(1e-9, 1e9))
SHAPE = either(sized(0.2, 5), sized(2, 300), sized(1e-4, 1e7))
TAIL_INDEX = either(between(-1.2, 1.2), sized(1e-14, 0.1, signed=True), lambda rng: 0.0)
TRIALS = either(sized(2, 3000, whole=True), sized(1e3, 1e9, whole=True))
CHANCES = [
    {"probs": either(between(0.01, 0.99), sized(1e-12, 0.01), sized(1e-200, 0.01))},
    {"logits": either(between(-7, 7), between(-30, 30), between(-900, 900))},
]
SUCCESSES = either(SHAPE, sized(1e5, 1e10))

# For each family, its forms, each with the way that its parameters are drawn.
FORMS = {
    "Normal": [{"loc": LOC, "scale": SCALE}],
    "LogNormal": [{"loc": LOC, "scale": sized(1e-3, 15)}],
    "HalfNormal": [{"scale": SCALE}],
    "SkewNormal": [
        {
            "loc": LOC,
            "scale": sized(0.05, 50),
            "skewness": either(sized(0.2, 15, signed=True), sized(1e-9, 5e3, signed=True)),
        }
    ],
    "Logistic": [{"loc": LOC, "scale": SCALE}],
    "LogLogistic": [{"loc": LOC, "scale": sized(1e-3, 15)}],
    "Laplace": [{"loc": LOC, "scale": SCALE}],
    "Cauchy": [{"loc": LOC, "scale": SCALE}],
    "StudentT": [{"df": either(sized(0.04, 300), sized(100, 1e9)), "loc": LOC, "scale": SCALE}],
    "Uniform": [{"low": either(lambda rng: 0.0, between(-5, 0)), "high": SCALE}],
    "Exponential": [{"rate": SCALE}],
    "Gamma": [{"concentration": SHAPE, "rate": SCALE}],
    "InverseGamma": [{"concentration": SHAPE, "scale": SCALE}],
    "Chi2": [{"df": SHAPE}],
    "Beta": [{"concentration1": SHAPE, "concentration0": SHAPE}],
    "Weibull": [{"concentration": sized(0.01, 2e3), "scale": SCALE}],
    "Gumbel": [{"loc": LOC, "scale": SCALE}],
    "GeneralizedExtremeValue": [{"loc": LOC, "scale": SCALE, "concentration": TAIL_INDEX}],
    "GeneralizedPareto": [{"loc": LOC, "scale": SCALE, "concentration": TAIL_INDEX}],
    "Pareto": [{"concentration": SHAPE, "scale": SCALE}],
    "InverseGaussian": [{"loc": sized(0.1, 20), "concentration": SHAPE}],
    "Bernoulli": CHANCES,
    "Binomial": [{"total_count": TRIALS, **chance} for chance in CHANCES],
    "Poisson": [
        {"rate": either(sized(0.1, 500), sized(1e-12, 1e9))},
        {"log_rate": between(-25, 21)},
    ],
    "Geometric": CHANCES,
    "NegativeBinomial": [{"total_count": SUCCESSES, **chance} for chance in CHANCES],
    "BetaBinomial": [
        {
            "total_count": sized(2, 3000, whole=True),
            "concentration1": SHAPE,
            "concentration0": SHAPE,
        }
    ],
}
MOVING_SUPPORT = {"Uniform", "Pareto", "GeneralizedPareto", "GeneralizedExtremeValue"}
# The ranges of -log(tail) for the body, the tails down to 1e-300, and beyond.
DEPTH = either(sized(0.7, 7), sized(7, 690), sized(690, 1e6))


class Output(NamedTuple):
    """The true value of one method at one point, and its derivative in each free parameter."""

    parameters: dict
    x: float
    method: str
    value: float
    gradients: dict

    @property
    def tolerance(self):
        size = abs(self.value)
        return 1e-11 * max(1, size) if self.method == "log_prob" else 1e-11 * size + 1e-300

    def accepts(self, value):
        return bool(abs(value - self.value) <= self.tolerance)

    def accepts_gradient(self, name, slope):
        true, floor = self.gradients[name], self.tolerance / natural_step(self.parameters, name)
        return bool(abs(slope - true) <= 1e-8 * abs(true) + floor)


def natural_step(parameters, name):
    value = parameters[name]
    if name in ("low", "high"):
        return parameters["high"] - parameters["low"]
    if name == "concentration" and len(parameters) == 3:  # The tail index of a generalized law.
        return 1.0
    steps = {"loc": parameters.get("scale", value), "probs": min(value, 1 - value)}
    return (steps | {"skewness": max(1, abs(value)), "logits": 1, "log_rate": 1}).get(name, value)


def point_at_depth(law, depth, upper):
    """The point of a wide grid, refined once, whose tail is nearest to exp(-depth)."""
    low, high = (float(end) for end in (law.support.low, law.support.high))
    tail = law.log_survival_function if upper else law.log_cdf
    far = np.geomspace(1e-200, 1e200, 400)
    grid = np.concatenate([[0], far, -far, low + far, high - far, law.quantile([0.1, 0.5, 0.9])])
    for _ in range(3):
        if law.support.integer:
            grid = np.floor(np.minimum(grid, 1e14))
        grid = np.unique(grid[np.isfinite(law.log_prob(grid)) & (abs(grid) <= 1e200)])
        with np.errstate(all="ignore"):
            best = np.argmin(np.nan_to_num(abs(np.log(-tail(grid) / depth)), nan=np.inf))
        x = float(grid[best])
        grid = np.linspace(grid[max(best - 1, 0)], grid[min(best + 1, grid.size - 1)], 200)
    return x


def true_outputs(family, parameters, x):
    """The outputs at one point, less any that one ulp of an input moves by a tenth of tolerance."""
    law = getattr(dist, family)(**parameters)
    if not (law.support.integer or law.support.low < x < law.support.high):
        return
    free = [name for name, declared in law._declared().items() if declared.free]
    room = min(x - law.support.low, law.support.high - x, abs(x) or 1, 1e300)
    units = {name: natural_step(parameters, name) for name in free}
    if family in MOVING_SUPPORT:  # No step may carry an end of the support past x.
        units = {name: min(unit, room) for name, unit in units.items()}
    if not law.support.integer:
        units["x"] = room
    with mp.workdps(300 if family in MOVING_SUPPORT else mp.dps):
        slopes = {n: true_gradients(family, parameters, x, n, unit) for n, unit in units.items()}
        values = true_values(family, parameters, x)
    inputs = {**parameters, "x": x}
    ulps = {n: math.ulp(max(abs(inputs[n]), n.startswith("log"))) for n in units}
    for i, method in enumerate(METHODS):
        if not abs(values[i]) < 1e300:
            continue
        output = Output(parameters, x, method, float(values[i]), {})
        if all(abs(slopes[name][i]) * ulps[name] < output.tolerance / 10 for name in units):
            gradients = {name: float(mp.re(slopes[name][i])) for name in free}
            yield output._replace(gradients={n: g for n, g in gradients.items() if abs(g) < 1e300})


def draw_outputs(family, points, rng):
    for _ in range(points):
        form = FORMS[family][rng.integers(len(FORMS[family]))]
        parameters = {name: float(draw(rng)) for name, draw in form.items()}
        x = point_at_depth(getattr(dist, family)(**parameters), DEPTH(rng), rng.random() < 0.5)
        yield from true_outputs(family, parameters, x)


def probgraph_misses(family, output):
    """Descriptions of the wrong value, if any, and of the wrong gradients."""
    build, where = (
        getattr(dist, family),
        f"{family}({output.parameters}).{output.method}({output.x})",
    )
    value = getattr(build(**output.parameters), output.method)(output.x)
    inputs = {name: pg.constant(value) for name, value in output.parameters.items()}
    y = getattr(build(**inputs), output.method)(output.x)
    found = pg.Session().run(pg.gradients(y, [inputs[name] for name in output.gradients]))
    return [f"{where} is {value}, not {output.value}"] * (not output.accepts(value)), [
        f"{where} has the slope {slope} in {name}, not {output.gradients[name]}"
        for name, slope in zip(output.gradients, found, strict=True)
        if not output.accepts_gradient(name, slope)
    ]


@cache
def newer_family(name):
    """One of SciPy's classic families in its newer interface, by its own class if it has one."""
    own = {"norm": "Normal", "logistic": "Logistic", "binom": "Binomial"}
    return getattr(stats, own.get(name, ""), None) or stats.make_distribution(getattr(stats, name))


def newer_value(law, method, x):
    """`scipy_value` by the newer interface."""
    names = [*(law.dist.shapes or "").replace(",", " ").split(), "loc", "scale"]
    shapes = dict(zip(names, law.args, strict=False)) | law.kwds
    loc, scale = shapes.pop("loc", 0), shapes.pop("scale", 1)
    variable = newer_family(law.dist.name)(**shapes)
    if hasattr(law, "logpmf"):  # Counts cannot be shifted in that interface.
        density, x = variable.logpmf, x - loc
    else:
        variable = variable * scale + loc
        density = variable.logpdf
    methods = dict(zip(METHODS, [density, variable.logcdf, variable.logccdf], strict=True))
    return methods[method](np.array([x]))[0]  # Some families raise on a scalar.


def scipy_law(family, parameters):
    if family == "NegativeBinomial" and "logits" in parameters:  # The twin's 1 - probs would round.
        return stats.nbinom(parameters["total_count"], special.expit(-parameters["logits"]))
    return twin(getattr(dist, family), **parameters)


def scipy_is_right(family, output, value):
    with warnings.catch_warnings(action="ignore"):
        try:
            law = scipy_law(family, output.parameters)
            return output.accepts(value(law, output.method, output.x))
        except (OverflowError, TypeError):
            return False


def table_row(name, tally):
    def share(right, total):  # Rounded down, so that 100 means every one.
        return f"{math.floor(1000 * tally[right] / tally[total]) / 10:g}%"

    values = [share(right, "values") for right in ("classic", "newer", "either", "right values")]
    gradients = [tally["gradients"], share("right gradients", "gradients")]
    cells = [name, tally["values"], *values, *gradients]
    return "| " + " | ".join(map(str, cells)) + " |"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("families", nargs="*", default=list(FORMS))
    parser.add_argument("--points", type=int, default=60, help="points for each family")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--show-misses", action="store_true", help="list what probgraph gets wrong")
    options = parser.parse_args()

    print(
        "| family | values | SciPy classic | newer | either | probgraph | gradients | probgraph |"
    )
    print("|---" + "|--:" * 7 + "|")
    total = Counter()
    for family in options.families:
        tally = Counter()
        rng = np.random.default_rng([options.seed, *family.encode()])
        for output in draw_outputs(family, options.points, rng):
            wrong_values, wrong_gradients = probgraph_misses(family, output)
            tally["values"] += 1
            classic, newer = (scipy_is_right(family, output, x) for x in (scipy_value, newer_value))
            tally.update(classic=classic, newer=newer, either=classic or newer)
            tally["right values"] += not wrong_values
            tally["gradients"] += len(output.gradients)
            tally["right gradients"] += len(output.gradients) - len(wrong_gradients)
            if options.show_misses:
                print(*(f"{miss}\n" for miss in wrong_values + wrong_gradients), sep="", end="")
        print(table_row(family, tally), flush=True)
        total += tally
    print(table_row("**all**", total))


if __name__ == "__main__":
    main()
