"""Helpers that tests of several areas share."""

import csv
import json
from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose

import probgraph as pg

ROOT = Path(__file__).parent.parent
CASES = {case["name"]: case for case in json.loads((ROOT / "tests/data/cases.json").read_text())}


def columns(file):
    """The columns of a data set, with NaN for an empty cell."""
    with (ROOT / "examples/data" / file).open() as lines:
        rows = list(csv.DictReader(lines))
    return {name: np.array([float(row[name] or "nan") for row in rows]) for name in rows[0]}


def run(fetches, feed_dict=None):
    """Fetches from a new Session whose Variables are initialized."""
    with pg.Session() as session:
        session.run(pg.global_variables_initializer())
        return session.run(fetches, feed_dict)


def dense_gradients(y, xs, grad_y=None):
    """`pg.gradients`, with zeros where there is no dependence."""
    found = pg.gradients([y], xs, [grad_y])
    return [pg.zeros_like(x) if g is None else g for x, g in zip(xs, found, strict=True)]


def check_derivatives(function, *arguments, shapes="static", rtol=2e-6, order=2):
    """Check a function of float arrays on both paths, and its derivatives up to `order`.

    Reverse mode is held to finite differences, to linearity in the upstream gradient, and to
    forward mode. `shapes` is what the placeholders know: "static", "rank" or "nothing".
    """
    rng = np.random.default_rng(0)
    points = [np.asarray(each, float) for each in arguments]
    declared = {"static": np.shape, "rank": lambda x: [None] * x.ndim, "nothing": lambda x: None}
    xs = [pg.placeholder(pg.float64, declared[shapes](x)) for x in points]
    vs = [rng.normal(size=x.shape) for x in points]
    session = pg.Session()

    def at(fetches, step=0.0):
        feeds = {x: point + step * v for x, point, v in zip(xs, points, vs, strict=True)}
        return session.run(fetches, feeds)

    def assert_close(actual, desired, rtol):
        assert np.shape(actual) == np.shape(desired)
        scale = max(1e-3, np.abs(desired).max(initial=0))
        assert_allclose(actual, desired, rtol=rtol, atol=rtol * scale, equal_nan=False)

    y = function(*xs)
    value = at(y)
    assert_close(value, session.run(function(*points)), 1e-13)
    assert y.dtype == value.dtype
    assert pg.graph.compatible(y.shape, value.shape)
    assert shapes != "static" or y.shape is not None

    for _ in range(order):
        u, w = rng.normal(size=(2, *np.shape(at(y))))
        difference = (at(y, 1e-5) - at(y, -1e-5)) / 2e-5
        tangent = at(pg.fwd_gradients([y], xs, vs, assert_unused=True)[0])
        assert_close(tangent, difference, rtol)

        along_u = dense_gradients(y, xs, u)
        gu, gw, mixed = at([along_u, *(dense_gradients(y, xs, g) for g in (w, 2 * u - 3 * w))])
        for point, a, b, both in zip(points, gu, gw, mixed, strict=True):
            assert np.shape(a) == point.shape
            assert_close(both, 2 * a - 3 * b, 1e-10)
        reverse = sum(np.sum(g * v) for g, v in zip(gu, vs, strict=True))
        assert_close(reverse, np.sum(u * tangent), 1e-9)
        y = pg.concat([pg.reshape(g, [-1]) for g in along_u], 0)
