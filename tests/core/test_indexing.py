import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from numpy.testing import assert_allclose, assert_array_equal

import probgraph as pg
from probgraph.graph import compatible


@st.composite
def mixed_indices(draw, shape):
    """Slices, integers, index arrays, masks, `...` and None, in any order."""
    entries = []
    for size in shape:
        picks = st.integers(-size, size - 1)
        options = [
            st.slices(size),
            picks,
            arrays.arrays(int, st.sampled_from([(1,), (2,), (3, 1)]), elements=picks),
            picks.map(lambda i, n=size: np.arange(n) == i % n),
        ]
        entries.append(draw(st.one_of(options)))
    start = draw(st.integers(0, len(entries)))
    if draw(st.booleans()):
        entries[start : draw(st.integers(start, len(entries)))] = [...]
    for _ in range(draw(st.integers(0, 2))):
        entries.insert(draw(st.integers(0, len(entries))), None)
    return tuple(entries)


@st.composite
def cases(draw):
    shape = draw(arrays.array_shapes(min_dims=0, max_dims=4, max_side=4))
    masks = arrays.arrays(bool, shape[: draw(st.integers(0, len(shape)))])
    basic = arrays.basic_indices(shape, allow_newaxis=True)
    return shape, draw(mixed_indices(shape) | basic | masks)


def with_tensors(entry):
    if isinstance(entry, tuple):
        return tuple(map(with_tensors, entry))
    if isinstance(entry, slice):
        return slice(*map(with_tensors, (entry.start, entry.stop, entry.step)))
    return entry if entry is None or entry is ... else pg.constant(entry)


@settings(max_examples=250)
@given(cases(), st.booleans(), st.booleans())
def test_values_shapes_and_gradients_match_numpy(case, is_shape_known, is_index_plain):
    shape, index = case
    value = np.random.default_rng(0).normal(size=shape)
    x = pg.placeholder(pg.float64, shape if is_shape_known else [None] * len(shape))
    y = x[index if is_index_plain else with_tensors(index)]
    (slope,) = pg.gradients(y**3, x)
    found = pg.Session().run([y, slope, *pg.gradients(slope, x)], {x: value})

    assert_array_equal(found[0], value[index], strict=True)
    assert y.shape is not None
    assert compatible(y.shape, value[index].shape)
    assert y.shape == value[index].shape or not (is_shape_known and is_index_plain)
    picked = np.arange(value.size).reshape(shape)[index]
    times = np.bincount(picked.ravel(), minlength=value.size).reshape(shape)
    assert_allclose(found[1], 3 * times * value**2, strict=True)
    assert_allclose(found[2], 6 * times * value, strict=True)


@pytest.mark.parametrize(
    ("index", "words"),
    [
        (2, "index 2 is out of range"),
        ((0, 0, 0), "too many indices"),
        (0.5, "must be integers"),
        (np.array([True]), "mask of shape"),
        (([0, 1], [0, 1, 2]), "broadcast"),
        (slice(None, None, 0), "step"),
    ],
)
def test_bad_indices_fail_while_building(index, words):
    with pytest.raises((IndexError, ValueError), match=words):
        pg.constant(np.ones((2, 3)))[index]
