import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import probgraph as pg
from probgraph.train import (
    AdamOptimizer,
    GradientDescentOptimizer,
    MomentumOptimizer,
    RMSPropOptimizer,
)

START = np.array([1.0, -2.0, 0.0])


def descent(x, g, state, t, rate):
    return x - rate * g, state


def momentum(x, g, state, t, rate):
    velocity = 0.8 * state[0] + g
    return x - rate * velocity, [velocity]


def nesterov(x, g, state, t, rate):
    velocity = 0.8 * state[0] + g
    return x - rate * (g + 0.8 * velocity), [velocity]


def adam(x, g, state, t, rate):
    m, v = 0.7 * state[0] + 0.3 * g, 0.95 * state[1] + 0.05 * g**2
    return x - rate * np.sqrt(1 - 0.95**t) / (1 - 0.7**t) * m / (np.sqrt(v) + 1e-3), [m, v]


def rmsprop(x, g, state, t, rate, centered=False):
    rms, mg, velocity = (1, 0, 0) if t == 1 else state
    rms, mg = 0.7 * rms + 0.3 * g**2, 0.7 * mg + 0.3 * g
    velocity = 0.5 * velocity + rate * g / np.sqrt(rms - (centered * mg) ** 2 + 1e-3)
    return x - velocity, [rms, mg, velocity]


def centered_rmsprop(*arguments):
    return rmsprop(*arguments, centered=True)


RULES = {
    rmsprop: lambda rate: RMSPropOptimizer(rate, 0.7, 0.5, 1e-3),
    centered_rmsprop: lambda rate: RMSPropOptimizer(rate, 0.7, 0.5, 1e-3, centered=True),
    descent: GradientDescentOptimizer,
    momentum: lambda rate: MomentumOptimizer(rate, 0.8),
    nesterov: lambda rate: MomentumOptimizer(rate, pg.constant(0.8), use_nesterov=True),
    adam: lambda rate: AdamOptimizer(rate, 0.7, 0.95, 1e-3),
}


def after(steps, fetches, feed_dict=None):
    with pg.Session() as session:
        session.run(pg.global_variables_initializer())
        for step in steps:
            assert session.run(step, feed_dict) is None
        return session.run(fetches)


@pytest.mark.parametrize(("dtype", "rtol"), [(pg.float64, 1e-13), (pg.float32, 2e-5)])
@pytest.mark.parametrize("rule", RULES)
def test_steps_follow_the_formula_with_a_decaying_rate(rule, dtype, rtol):
    x, count = pg.Variable(START, dtype=dtype), pg.Variable(0)
    optimizer = RULES[rule](0.05 / (1 + count))
    step = optimizer.minimize(pg.reduce_sum(x**4), global_step=count)
    expected, state = START, [0, 0]
    for t in range(1, 7):
        expected, state = rule(expected, 4 * expected**3, state, t, 0.05 / t)
    found, steps = after([step] * 6, [x, count])
    assert_allclose(found, expected.astype(dtype), rtol=rtol, strict=True)
    assert steps == 6
    assert not any(each.trainable for each in optimizer.variables())


@pytest.mark.parametrize("rule", RULES)
def test_training_on_minibatches_resumes_exactly(rule, tmp_path):
    x, batch = pg.Variable(START), pg.placeholder(pg.float64, (None, 3))
    step = RULES[rule](0.05).minimize(pg.reduce_mean((batch - x) ** 2))
    batches = np.random.default_rng(0).normal(size=(6, 4, 3))
    saver, first, second = pg.train.Saver(), pg.Session(), pg.Session()
    first.run(pg.global_variables_initializer())
    for rows in batches[:3]:
        first.run(step, {batch: rows})
    saver.restore(second, saver.save(first, tmp_path / "model"))
    for rows in batches[3:]:
        for session in (first, second):
            session.run(step, {batch: rows})
    assert_array_equal(second.run(x), first.run(x))


def test_only_listed_trainable_and_connected_variables_move():
    a, b, unused, frozen = *map(pg.Variable, [1.0] * 3), pg.Variable(1.0, trainable=False)
    optimizer, loss = GradientDescentOptimizer(0.25), a * b * frozen
    pairs = optimizer.compute_gradients(loss)
    assert [(g is None, x.name) for g, x in pairs] == [
        (x is unused, x.name) for x in (a, b, unused)
    ]
    assert after([optimizer.apply_gradients(pairs)], [a, b, unused, frozen]) == [0.75, 0.75, 1, 1]
    assert after([optimizer.minimize(loss, var_list=[b], grad_loss=2)], [a, b]) == [1, 0.5]


def test_gradients_may_be_plain_or_fed():
    x, y, fed = pg.Variable(START), pg.Variable(START), pg.placeholder(pg.float64)
    step = GradientDescentOptimizer(1).apply_gradients([([1, 1, 1], x), (fed, y)])
    assert_array_equal(after([step], [x, y], {fed: START}), [START - 1, [0, 0, 0]])
    with pytest.raises(ValueError, match=r"must have shape \(3,\)"):
        after([step], x, {fed: 1.0})


def test_steps_of_one_optimizer_share_its_state():
    x, optimizer = pg.Variable(1.0), AdamOptimizer(0.1)
    first, second = optimizer.minimize(x * x), optimizer.minimize(x * x)
    fetches = [x, optimizer.get_slot(x, "m"), optimizer.get_slot(x, "v")]
    assert after([first, second], fetches) == after([first, first], fetches)
    assert len(optimizer.variables()) == 3


def test_a_step_is_built_in_the_graph_of_its_loss():
    with pg.Graph().as_default() as graph:
        loss = pg.Variable(1.0) ** 2
    assert AdamOptimizer().minimize(loss).graph is graph
    assert pg.global_variables() == []


def test_random_gradients_are_fresh_on_each_step():
    x = pg.Variable(0.0)
    step = GradientDescentOptimizer(1).minimize(x * pg.random_normal([], seed=0))
    assert after([step, step], x) != 2 * after([step], x)


@pytest.mark.parametrize(
    ("build", "error", "words"),
    [
        (lambda x: AdamOptimizer(np.nan), ValueError, "learning_rate.*nan"),
        (lambda x: AdamOptimizer(beta1=1), ValueError, "beta1.*below 1"),
        (lambda x: MomentumOptimizer([0.1, 0.2], 0.9), ValueError, "one number"),
        (lambda x: AdamOptimizer().minimize(1.0), TypeError, "loss must be a Tensor"),
        (lambda x: AdamOptimizer().minimize(pg.constant(1.0)), ValueError, r"no gradient.*\['x'\]"),
        (lambda x: AdamOptimizer().apply_gradients([(x, x * 2)]), TypeError, "in that order"),
        (lambda x: AdamOptimizer().apply_gradients([(x, x), (x, x)]), ValueError, "twice"),
        (lambda x: AdamOptimizer().apply_gradients([(1.0, x)]), ValueError, r"'x'.*shape \(3,\)"),
    ],
)
def test_errors(build, error, words):
    with pytest.raises(error, match=words):
        build(pg.Variable(START, name="x"))
