"""Every workload by every contender, each pair in a new process."""

import importlib
import itertools
import math
import warnings
from typing import NamedTuple

from .clock import (
    TooSlow,
    duration,
    figure,
    in_new_process,
    median_time,
    print_table,
    timed,
)
from .workloads import WORKLOADS, drawn

LARGE, SMALL = 10**6, 10**3
CAP_SECONDS = 10.0
PEERS = ("JAX", "SciPy", "lifelines", "statsmodels")
# How far below probgraph's a peer's log-likelihood may be; half a unit is one standard error.
AGREEMENT = 0.01


class Timing(NamedTuple):
    """Seconds for each sort of fit, and the log-likelihoods reached. inf is beyond the cap."""

    first: float
    repeated: float
    small: float
    log_likelihoods: dict[int, float]


def fits_of(contender):
    if contender != "probgraph":
        return importlib.import_module(f".{contender.lower()}_fits", __package__).FITS

    def fit(name, data):
        result = WORKLOADS[name].fit(data)
        assert result.status == "optimum", result.message
        assert result.stderr
        return lambda: result.log_likelihood

    return {name: lambda data, name=name: fit(name, data) for name in WORKLOADS}


def names_of(contender):
    return list(fits_of(contender))


def measure(contender, name):
    warnings.simplefilter("ignore")
    fit, data, reached = fits_of(contender)[name], drawn(name, LARGE), {}
    try:
        first, log_likelihood = timed(fit, data, cap=CAP_SECONDS)
        reached[LARGE] = float(log_likelihood())
        # A fit of seconds is not repeated unless it compiles, since nothing else could be saved.
        is_final = first > 2 and contender != "JAX"
        repeated = first if is_final else median_time(fit, itertools.repeat(data))
    except TooSlow:
        first = repeated = math.inf
    if contender == "JAX":
        return Timing(first, repeated, math.nan, reached)
    reached[SMALL] = float(fit(drawn(name, SMALL))())
    small = median_time(fit, (drawn(name, SMALL, seed) for seed in itertools.count(1)))
    return Timing(first, repeated, small, reached)


def row(name, timings, column, peers):
    own, cells = getattr(timings["probgraph"], column), []
    for peer in peers:
        if peer not in timings:
            cells.append("")
            continue
        seconds = getattr(timings[peer], column)
        sign, seconds = ("> ", CAP_SECONDS) if seconds == math.inf else ("", seconds)
        cells.append(f"{sign}{duration(seconds)} ({sign}{figure(seconds / own)}x)")
    return [name, duration(own), *cells]


def shortfalls(results):
    """By how much each peer's log-likelihood falls short of probgraph's."""
    for name, timings in results.items():
        own = timings["probgraph"].log_likelihoods
        for peer in filter(timings.__contains__, PEERS):
            for rows, value in timings[peer].log_likelihoods.items():
                yield own[rows] - value, f"{peer} on {name}, {rows:,} rows"


def run(only=""):
    """Print the three tables, for the workloads whose names contain `only`."""
    offered = {each: in_new_process(names_of, each) for each in ("probgraph", *PEERS)}
    results = {
        name: {
            each: in_new_process(measure, each, name) for each in offered if name in offered[each]
        }
        for name in WORKLOADS
        if only in name
    }
    for title, column, peers in [
        ("1e6 rows, first fit in a process", "first", PEERS),
        ("1e6 rows, repeated fit", "repeated", PEERS),
        ("1e3 rows, repeated fit on new data", "small", PEERS[1:]),
    ]:
        rows = [row(name, timings, column, peers) for name, timings in results.items()]
        print_table(title, ["fit", "probgraph", *peers], rows)
    gaps = sorted(shortfalls(results), key=lambda pair: abs(pair[0]))
    print(
        f"\n{len(gaps)} log-likelihoods compared. Largest gap: {gaps[-1][0]:.2g} ({gaps[-1][1]})."
    )
    if disagreements := [where for gap, where in gaps if not abs(gap) < AGREEMENT]:
        raise SystemExit(f"Log-likelihoods disagree: {'; '.join(disagreements)}.")
