"""Fits each continuous family of SciPy's to its own draws, with no start, beside SciPy's `fit`.

    python -m benchmarks.scipy_families [--seed 0] [--rows 1000] [--no-scipy] [FAMILY ...]

The shapes are SciPy's own examples, each with a random `loc` and `scale`. Every parameter is free,
except a whole-number shape and the scale of the circular `vonmises`. A fit succeeds if it reaches
the log-likelihood of the generating law, by SciPy's own density, within the time allowed. One that
falls short and still claims a maximum is false, and makes the exit status 1.
"""

import argparse
import sys
import time
import warnings
import zlib

import numpy as np
from scipy import stats
from scipy.stats._distr_params import distcont

import probgraph as pg

SECONDS_ALLOWED = 10.0
SHORTFALL_ALLOWED = 1e-6
# A family is left out if SciPy's density takes longer than this for each point. A thousand passes
# over 1,000 rows, which SciPy's own `fit` may need, would then take most of a minute.
SLOWEST_DENSITY = 50e-6
TIMED_POINTS = 50


def timed(function, *arguments, **keywords):
    """The result, or the error, and the CPU seconds that it took."""
    start = time.process_time()
    try:
        result = function(*arguments, **keywords)
    except (ValueError, RuntimeError, ArithmeticError) as error:
        result = error
    return result, time.process_time() - start


def is_too_slow(law):
    low, high = np.clip(law.support(), -3, 3)
    points = np.linspace(low, high, TIMED_POINTS + 2)[1:-1]
    return min(timed(law.logpdf, points)[1] for _ in range(3)) > SLOWEST_DENSITY * TIMED_POINTS


def sample(name, shapes, seed, rows):
    """Draws, their generating log-likelihood, and the parameters that cannot be estimated."""
    family, rng = getattr(stats, name), np.random.default_rng([seed, zlib.crc32(name.encode())])
    loc, scale = rng.uniform(-10, 10), np.exp(rng.uniform(-2, 3))
    pairs = zip(family._shape_info(), shapes, strict=True)
    fixed = {shape.name: value for shape, value in pairs if shape.integrality}
    if name == "vonmises":
        fixed["scale"] = scale = 1.0
    x = loc + scale * family.rvs(*shapes, size=rows, random_state=rng)
    return x, family.logpdf(x, *shapes, loc, scale).sum(), fixed


def ours(family, x, fixed):
    """The log-likelihood by SciPy's density, the status, and the time."""
    result, seconds = timed(pg.fit, family, x, fixed=fixed)
    if isinstance(result, Exception):
        return np.nan, "error", seconds
    return family.logpdf(x, **result.params, **fixed).sum(), result.status, seconds


def scipys(family, x, fixed):
    found, seconds = timed(family.fit, x, **{f"f{name}": value for name, value in fixed.items()})
    return (np.nan if isinstance(found, Exception) else family.logpdf(x, *found).sum()), seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("families", nargs="*")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--rows", type=int, default=1000)
    parser.add_argument("--no-scipy", action="store_true", help="leave out SciPy's own fit")
    options = parser.parse_args()
    examples = dict(reversed(distcont))  # The first example of each family.
    if unknown := set(options.families) - examples.keys():
        parser.error(f"SciPy has no example of {', '.join(sorted(unknown))}")

    warnings.simplefilter("ignore")
    slow, missed, false, scipy_missed, statuses, times, scipy_times = [], [], [], [], [], [], []
    print(f"{'family':18} {'status':14} {'gain':>9} {'CPU s':>6} {'SciPy gain':>11} {'CPU s':>6}")
    for name in options.families or sorted(examples):
        family = getattr(stats, name)
        if is_too_slow(family(*examples[name])):
            slow.append(name)
            continue
        x, generating, fixed = sample(name, examples[name], options.seed, options.rows)
        value, status, seconds = ours(family, x, fixed)
        is_reached = value >= generating - SHORTFALL_ALLOWED
        missed += [name] * (not is_reached or seconds > SECONDS_ALLOWED)
        false += [name] * (not is_reached and status in ("optimum", "boundary"))
        statuses.append(status)
        times.append(seconds)
        line = f"{name:18} {status:14} {value - generating:9.3f} {seconds:6.2f}"
        if not options.no_scipy:
            value, seconds = scipys(family, x, fixed)
            scipy_missed += [name] * (not value >= generating - SHORTFALL_ALLOWED)
            scipy_times.append(seconds)
            line += f" {value - generating:11.5g} {seconds:6.2f}"
        print(line, flush=True)

    print(f"\nToo slow in SciPy: {', '.join(slow) or 'none'}")
    for who, short, spent in (("probgraph", missed, times), ("SciPy", scipy_missed, scipy_times)):
        if spent:
            reached = len(spent) - len(short)
            print(
                f"{who}: {reached} of {len(spent)} ({reached / len(spent):.1%}); median "
                f"{np.median(spent):.2f} s, most {max(spent):.2f} s; "
                f"missed {', '.join(short) or 'none'}"
            )
    print("Statuses:", ", ".join(f"{statuses.count(x)} {x}" for x in sorted(set(statuses))))
    print(f"Short, yet claiming a maximum: {', '.join(false) or 'none'}")
    return int(bool(false))


if __name__ == "__main__":
    sys.exit(main())
