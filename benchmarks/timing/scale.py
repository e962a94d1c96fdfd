"""Large data: growth with the rows, memory, threads, a file, and many groups."""

import tempfile
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from scipy import special, stats

import probgraph as pg
from probgraph import distributions as dist

from .clock import duration, figure, in_turns, median_time, print_table, timed
from .native import FITS
from .workloads import WORKLOADS

FILE_ROWS = 2 * 10**8
GROWING = ["Weibull", "censored Weibull", "censored Gamma", *FITS, "Weibull regression"]


def peak_bytes(function, *arguments):
    """The most memory that a call has allocated at one time."""
    tracemalloc.start()
    try:
        function(*arguments)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def erf_of_halves(data, workers):
    """Work with no serial part, which shows what the machine gives to a second thread."""
    with ThreadPoolExecutor(workers) as pool:
        return list(pool.map(special.erf, np.split(data.y, 2)))


def growth_rows():
    works = {name: (WORKLOADS | FITS)[name] for name in GROWING}
    works["no fit: SciPy's `erf`"] = WORKLOADS["Student t"]._replace(fit=erf_of_halves)
    for name, (draw, fit) in works.items():
        cells = []
        for rows, rounds in (10**6, 15), (10**7, 7):
            data = draw(np.random.default_rng(0), rows)
            one, two = in_turns([partial(fit, data, workers=n) for n in (1, 2)], rounds)
            cells += [duration(two), f"{duration(one)} ({one / two:.2f}x)"]
        share = peak_bytes(partial(fit, workers=2), data) / sum(
            x.nbytes for x in data if x is not None
        )
        yield [name, *cells, figure(share)]


def growth():
    """Print how time and memory grow with the rows, and what a second thread saves."""
    header = ["fit", "1e6 rows", "on one thread", "1e7 rows", "on one thread", "memory / data"]
    print_table("Growth", header, growth_rows())


def mapped():
    """Print the cost of fitting a file, which takes 1.6 GB of temporary space."""
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "lifetimes.bin")
        with path.open("wb") as file:
            for _ in range(FILE_ROWS // 10**7):
                (8 * rng.standard_exponential(10**7) ** (1 / 1.7)).tofile(file)
        data = np.memmap(path, mode="r", dtype=np.float64)
        seconds, result = timed(pg.fit, dist.Weibull, data)
        peak = peak_bytes(pg.fit, dist.Weibull, data)
    assert abs(result.params["concentration"] - 1.7) < 5 * result.stderr["concentration"]
    cells = [duration(seconds), f"{peak / 1e6:.0f} MB"]
    print_table("Weibull on a `memmap` of 2e8 rows", ["time", "allocated"], [cells])


def groups(count=10_000, size=50, looped=500):
    """Print the time for many small fits. SciPy's loop is timed on some, and scaled up."""
    rng = np.random.default_rng(0)
    shapes, scales = rng.uniform(0.7, 4, (count, 1)), rng.lognormal(3, 1, (count, 1))
    table = scales * rng.weibull(shapes, (count, size))
    order = rng.permutation(table.size)
    data, labels = table.ravel()[order], np.repeat(np.arange(count), size)[order]

    def fit(_):
        return pg.fit_groups(dist.Weibull, data, labels)

    result, own = fit(None), median_time(fit, range(5))
    seconds, found = timed(lambda: [stats.weibull_min.fit(x, floc=0) for x in table[:looped]])
    reached = [
        stats.weibull_min.logpdf(x, *each).sum() for x, each in zip(table, found, strict=False)
    ]
    np.testing.assert_allclose(result.log_likelihood[:looped], reached, atol=1e-4)
    assert result.converged.all()
    theirs = seconds * count / looped
    cells = [duration(own), f"{duration(theirs)} ({figure(theirs / own)}x)"]
    print_table(
        f"{count:,} Weibull groups of {size} rows, shuffled",
        ["`fit_groups`", f"SciPy loop, from {looped} groups"],
        [cells],
    )
