"""Checks of simple arguments that several functions share."""

import numbers

import numpy as np


def check_count(what: str, value: object, least: int = 1) -> None:
    """Require a whole number of at least `least`."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise ValueError(f"{what} must be a whole number, {least} or more, but it is {value!r}.")


def as_seed(seed: int | np.random.Generator) -> int:
    """A seed that can be kept, and sent to a worker."""
    if isinstance(seed, np.random.Generator):
        return int(seed.integers(2**62))
    check_count("seed", seed, least=0)
    return int(seed)


def as_workers(workers: int | None) -> int:
    """The number of threads: one by default, since more help only some models."""
    if workers is None:
        return 1
    check_count("workers", workers)
    return int(workers)
