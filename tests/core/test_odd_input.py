"""Every op, given odd input, answers as NumPy and SciPy do or refuses with a clear error."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose

import probgraph as pg
from tests.core.op_table import BINARY, PLAIN, TABLE, UNARY, Entry
from tests.odd_input import NOT_REAL, ODD, SAME_VALUES, attempt, compiled, variants
from tests.train.test_nn import CASES, LOGITS

ENTRIES = [
    *(each for each in TABLE if each.name in pg.__all__ and each.name != "cast"),
    Entry("cast", np.positive, (LOGITS,), lambda x: pg.cast(x, pg.float64)),
    *(Entry(name, *case, getattr(pg, name)) for name, case in PLAIN.items()),
    *(Entry(name, oracle, (LOGITS,), function) for name, (function, oracle) in CASES.items()),
]
# The other oracles are written for the shapes or the finite values of their entries.
WITH_GENERAL_ORACLES = {*UNARY, *BINARY, *PLAIN, "matmul", "where"} - {"chain", "rsqrt", "sort"}


def assert_matches_the_oracle(entry, arguments, found):
    if found.dtype.kind == "f":
        arguments = [each.astype(float) for each in arguments]
    with warnings.catch_warnings(action="ignore"):
        expected = attempt(lambda: np.asarray(entry.oracle(*arguments)).astype(found.dtype))
    if not isinstance(expected, Exception):
        assert_allclose(found, expected, rtol=1e-12 if found.dtype == float else 1e-3, atol=1e-300)


@pytest.mark.parametrize("entry", ENTRIES, ids=str)
def test_the_layout_of_the_values_does_not_matter(entry):
    # Sums of products of such numbers are exact, in whatever order BLAS takes them.
    given = map(np.asarray, entry.arguments)
    exact = [np.round(x * 4096) / 4096 if x.dtype == float else x for x in given]
    for change in SAME_VALUES.values():
        for arguments in variants(exact, change):
            assert_allclose(entry.function(*arguments), entry.function(*exact), 1e-14)


@pytest.mark.parametrize("entry", ENTRIES, ids=str)
def test_text_and_complex_numbers_are_refused(entry):
    for change in NOT_REAL:
        for arguments in variants(entry.arguments, change):
            with pytest.raises(TypeError, match="real numbers"):
                entry.function(*arguments)


@pytest.mark.parametrize("entry", ENTRIES, ids=str)
def test_odd_values_give_one_answer_on_both_paths_or_an_error(entry):
    for kind, change in ODD.items():
        for arguments in variants(entry.arguments, change):
            plain = attempt(entry.function, *arguments)
            symbolic = attempt(compiled, entry.function, arguments)
            assert isinstance(plain, Exception) == isinstance(symbolic, Exception), kind
            if isinstance(plain, Exception):
                assert len(str(plain)) > 20
                continue
            assert_allclose(symbolic, plain, rtol=1e-13, strict=True, err_msg=kind)
            if entry.name in WITH_GENERAL_ORACLES or entry.name.startswith("reduce_"):
                assert_matches_the_oracle(entry, arguments, plain)
