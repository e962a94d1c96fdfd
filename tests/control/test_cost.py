"""Work and memory are counted, not timed."""

import gc
import tracemalloc

import numpy as np
import pytest

import probgraph as pg
from probgraph.control.iteration import loop_op
from probgraph.graph import topological_order


def scanned(x):
    return pg.scan(lambda s, row: pg.tanh(s + pg.reduce_sum(row)), x, 0.0)[-1]


def looped(read):
    def total(x):
        def step(i, s, passed):
            return i + 1, pg.tanh(s + pg.reduce_sum(read(x, passed, i))), passed

        return pg.while_loop(lambda i, *_: i < pg.shape(x)[0], step, [0, 0.0, x])[1]

    return total


FORMS = {
    "scan": scanned,
    "closure": looped(lambda x, _, i: x[i] * x[i - 1]),
    "loop variable": looped(lambda _, passed, i: passed[i]),
    "branch": looped(lambda x, _, i: pg.cond(i % 2 == 0, lambda: x[i], lambda: 1.0)),
    "function": looped(lambda x, _, i: pg.function(lambda a, j: a[j : j + 1] ** 2)(x, i)),
    "inner loop": looped(lambda x, _, i: pg.scan(lambda s, j: s + x[i, j], [0, 1], 0.0)),
}


@pytest.mark.slow
@pytest.mark.parametrize("order", [1, 2, 3])
@pytest.mark.parametrize("form", FORMS)
def test_a_gradient_is_linear_in_the_number_of_steps(form, order, monkeypatch):
    x = pg.placeholder(pg.float64, [None, 40])
    y = FORMS[form](x)
    for _ in range(order):
        y = pg.gradients(y, x)[0] ** 2
    session = pg.Session()
    session.run(y, {x: np.ones((2, 40))})
    zeros, filled = np.zeros, []
    monkeypatch.setattr(np, "zeros", lambda *args: filled.append(np.prod(args[0])) or zeros(*args))

    def cost(steps):
        filled.clear()
        tracemalloc.start()
        session.run(y, {x: np.full((steps, 40), 0.01)})
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return np.array([peak, sum(filled)])

    # Five times the steps: quadratic growth would give 25.
    assert (cost(150) < 11 * cost(30)).all()


def test_the_gradient_of_a_scan_does_not_run_it_again():
    x = pg.placeholder(pg.float64, [None, 40])
    y = scanned(x)
    assert sum(node.op is loop_op for node in topological_order([y, *pg.gradients(y, x)])) == 2


def test_building_in_a_loop_does_not_grow_memory():
    x, session = pg.placeholder(pg.float64, []), pg.Session()
    double = pg.function(lambda v: v * pg.random_uniform([], 2, 3))

    def objects_after(passes):
        for _ in range(passes):
            y = pg.while_loop(
                lambda v: v < 9, lambda v: pg.cond(v > 0, lambda: double(v), v.sum), x
            )
            session.run(pg.gradients(y, x), {x: 1})
        gc.collect()
        gc.collect()
        return len(gc.get_objects())

    # A leak shows in every stretch, and a cache that earlier tests have left changes in one.
    assert np.diff([objects_after(passes) for passes in (70, 40, 40)]).min() < 40
