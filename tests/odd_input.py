"""The odd inputs that every public entry point is fed, and the errors that count as refusals."""

import numpy as np

import probgraph as pg
from probgraph.graph import compatible

REFUSALS = (ValueError, TypeError, IndexError)


def spoiled(x, value):
    result = np.array(x, float)
    result.flat[np.random.default_rng(0).integers(x.size)] = value
    return result


def read_only(x):
    result = x.copy()
    result.flags.writeable = False
    return result


SAME_VALUES = {
    "read-only": read_only,
    "strided": lambda x: np.stack([x, x], -1)[..., 0],
    "big-endian": lambda x: x.astype(x.dtype.newbyteorder(">")),
    "list": np.ndarray.tolist,
}
ODD = {
    "empty": lambda x: np.zeros((0, *x.shape[1:])),
    "empty rows": lambda x: np.zeros((*x.shape[:-1], 0)),
    "0-d": lambda x: np.array(0.5),
    "extra axis": lambda x: np.stack([x, x]),
    "nan": lambda x: spoiled(x, np.nan),
    "inf": lambda x: spoiled(x, np.inf),
    "-inf": lambda x: spoiled(x, -np.inf),
    "huge": lambda x: spoiled(x, -1e308),
    "integers": lambda x: np.nan_to_num(3 * x, posinf=9, neginf=-9).astype(np.int64),
    "bytes": lambda x: np.nan_to_num(50 * abs(x), posinf=9).astype(np.uint8),
    "booleans": lambda x: x > 0.5,
}
EXTREME = {
    "largest": lambda x: spoiled(x, 1e300),
    "vast": lambda x: spoiled(x, 1e18),
    "tiny": lambda x: spoiled(x, 1e-300),
    "zero": lambda x: spoiled(x, 0.0),
}
NOT_REAL = [lambda x: x.astype(str), lambda x: x + 1j, lambda x: None]


def variants(arguments, change):
    """The arguments with each one changed in turn."""
    arguments = [np.asarray(each) for each in arguments]
    for position, each in enumerate(arguments):
        yield [*arguments[:position], change(each), *arguments[position + 1 :]]


def attempt(function, *arguments):
    try:
        return function(*arguments)
    except REFUSALS as error:
        return error


def compiled(function, arguments):
    feeds = {pg.placeholder(x.dtype, x.shape): x for x in map(np.asarray, arguments)}
    y = function(*feeds)
    value = pg.Session().run(y, feeds)
    assert y.dtype == value.dtype
    assert compatible(y.shape, value.shape)
    return value
