"""Measuring, and printing what was measured."""

import multiprocessing
import signal
import statistics
import time
import timeit
from concurrent.futures import ProcessPoolExecutor


class TooSlow(BaseException):
    """Not an Exception, which a peer might catch."""


def timed(function, *arguments, cap=0.0):
    """The seconds that a call takes and its result. Raises TooSlow after `cap` seconds."""

    def give_up(*_):
        raise TooSlow

    signal.signal(signal.SIGALRM, give_up)
    signal.setitimer(signal.ITIMER_REAL, cap)
    try:
        start = time.perf_counter()
        result = function(*arguments)
        return time.perf_counter() - start, result
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def median_time(function, inputs, budget=1.0):
    """The median seconds over the inputs, or over as many of them as fill `budget` seconds."""
    times = []
    for each in inputs:
        times.append(timed(function, each)[0])
        if sum(times) > budget:
            break
    return statistics.median(times)


def in_turns(functions, rounds):
    """The median seconds of each function. They take turns, so a drift in speed affects all."""
    times = [[timed(each)[0] for each in functions] for _ in range(rounds)]
    return [statistics.median(each) for each in zip(*times, strict=True)]


def best_time(function, batches=7):
    """The seconds for one call of a quick function, in the best of some batches."""
    function()
    number = max(1, int(0.03 / timed(function)[0]))
    return min(timeit.repeat(function, number=number, repeat=batches)) / number


def in_new_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def duration(seconds):
    size, unit = (
        (1, "s") if seconds >= 0.9995 else (1e-3, "ms") if seconds >= 1e-4 else (1e-6, "µs")
    )
    return f"{figure(seconds / size)} {unit}"


def figure(number):
    return (
        f"{number:,.0f}" if number >= 9.95 else f"{number:.1f}" if number >= 1 else f"{number:.2f}"
    )


def print_table(title, header, rows):
    """Print Markdown, each row as soon as it is known."""
    print(f"\n### {title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)
