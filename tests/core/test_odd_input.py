"""Every op, given odd input, answers as NumPy and SciPy do or refuses with a clear error."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose

import probgraph as pg
from probgraph.graph import compatible
from tests.core.op_table import BINARY, PLAIN, TABLE, UNARY, Entry
from tests.train.test_nn import CASES, LOGITS

REFUSALS = (ValueError, TypeError, IndexError)
ENTRIES = [
    *(each for each in TABLE if each.name in pg.__all__ and each.name != "cast"),
    Entry("cast", np.positive, (LOGITS,), lambda x: pg.cast(x, pg.float64)),
    *(Entry(name, *case, getattr(pg, name)) for name, case in PLAIN.items()),
    *(Entry(name, oracle, (LOGITS,), function) for name, (function, oracle) in CASES.items()),
]
# The other oracles are written for the shapes or the finite values of their entries.
WITH_GENERAL_ORACLES = {*UNARY, *BINARY, *PLAIN, "matmul", "where"} - {"chain", "rsqrt", "sort"}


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


def variants(entry, change):
    arguments = [np.asarray(each) for each in entry.arguments]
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


def assert_matches_the_oracle(entry, arguments, found):
    if found.dtype.kind == "f":
        arguments = [each.astype(float) for each in arguments]
    with warnings.catch_warnings(action="ignore"):
        expected = attempt(lambda: np.asarray(entry.oracle(*arguments)).astype(found.dtype))
    if not isinstance(expected, Exception):
        assert_allclose(found, expected, rtol=1e-12 if found.dtype == float else 1e-3, atol=1e-300)


@pytest.mark.parametrize("entry", ENTRIES, ids=str)
def test_the_layout_of_the_values_does_not_matter(entry):
    for change in SAME_VALUES.values():
        for arguments in variants(entry, change):
            assert_allclose(entry.function(*arguments), entry.function(*entry.arguments), 1e-14)


@pytest.mark.parametrize("entry", ENTRIES, ids=str)
def test_text_and_complex_numbers_are_refused(entry):
    for change in (lambda x: x.astype(str), lambda x: x + 1j, lambda x: None):
        for arguments in variants(entry, change):
            with pytest.raises(TypeError, match="real numbers"):
                entry.function(*arguments)


@pytest.mark.parametrize("entry", ENTRIES, ids=str)
def test_odd_values_give_one_answer_on_both_paths_or_an_error(entry):
    for kind, change in ODD.items():
        for arguments in variants(entry, change):
            plain = attempt(entry.function, *arguments)
            symbolic = attempt(compiled, entry.function, arguments)
            assert isinstance(plain, Exception) == isinstance(symbolic, Exception), kind
            if isinstance(plain, Exception):
                assert len(str(plain)) > 20
                continue
            assert_allclose(symbolic, plain, rtol=1e-13, strict=True, err_msg=kind)
            if entry.name in WITH_GENERAL_ORACLES or entry.name.startswith("reduce_"):
                assert_matches_the_oracle(entry, arguments, plain)
