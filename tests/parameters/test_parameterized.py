import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import probgraph as pg
from probgraph import distributions as dist
from probgraph.parameters import trainable
from tests.parameters.families import Bell, Failures, Flat


def nested():
    components = [dist.Truncated(Flat(0.0, 2.0), low=1.0), Bell([0.0, 1.0])]
    return dist.ZeroInflated(dist.Mixture(dist.Categorical(probs=[0.3, 0.7]), components), logits=0)


def test_an_error_gives_the_rule_the_value_and_the_cure():
    with pytest.raises(ValueError, match="Bell") as error:
        Bell(0.0, [1.0, 2.0, -0.5])
    assert str(error.value) == (
        "Bell: scale must be positive, but scale[2] is -0.5 (1 of 3 values fails).\n"
        "To optimise it without bounds, pass scale=Softplus().forward(raw)."
    )


@pytest.mark.parametrize(
    ("build", "kind", "message"),
    [
        (lambda: Bell(np.nan), ValueError, "loc must be finite, but loc is nan"),
        (lambda: Bell("1.5"), TypeError, "Bell: loc cannot be read"),
        (lambda: Bell(1j), TypeError, "Bell: loc cannot be read"),
        (lambda: Bell(10**400), ValueError, "Bell: loc cannot be read"),
        (lambda: Bell(None), TypeError, "loc is required"),
        (lambda: Bell([[1.0], [1.0, 2.0]]), ValueError, "Bell: loc cannot be read"),
        (lambda: Bell([1, 2], [1, 2, 3]), ValueError, r"loc \(2,\), scale \(3,\)"),
        (lambda: Flat(2.0, 2.0), ValueError, r"high must be greater than low \(2.0\)"),
        (lambda: Flat([0.0, 3.0], 2.0), ValueError, r"high\[1\] is 2.0"),
        (lambda: Failures(), ValueError, "exactly one of probs and logits, but neither"),
        (lambda: Failures(probs=0.5, logits=0.0), ValueError, "but both"),
        (lambda: dist.Truncated(Bell), TypeError, "Call the class"),
        (lambda: Bell(0.0).with_parameters({"mu": 1}), ValueError, "'mu'.*are: loc, scale"),
        (lambda: Bell(0.0).with_parameters({"scale": -1}), ValueError, "must be positive"),
    ],
)
def test_bad_arguments_are_named(build, kind, message):
    with pytest.raises(kind, match=message):
        build()


def test_objects_are_immutable_and_own_their_arrays():
    given = np.array([1.0, 2.0])
    law = Bell(given)
    given[0] = 5.0
    assert_array_equal(law.loc, [1.0, 2.0])
    with pytest.raises(AttributeError, match=r"Bell is immutable.*with_parameters"):
        law.loc = 0.0
    for each in (law, pickle.loads(pickle.dumps(law)), copy.deepcopy(law)):
        with pytest.raises(ValueError, match="read-only"):
            each.loc[0] = 0.0


def test_names_are_dotted_except_through_plain_wrappers():
    law = nested()
    assert list(law.parameters) == [
        "distribution.cat.probs",
        "distribution.components.0.low",
        "distribution.components.0.high",
        "distribution.components.1.loc",
        "distribution.components.1.scale",
        "logits",
    ]
    changed = law.with_parameters({"distribution.components.0.low": -1, "logits": 2.0})
    window = changed.distribution.components[0]
    assert (window.low, window.distribution.low, changed.logits) == (1.0, -1.0, 2.0)
    assert law.logits == 0.0
    assert list(Failures._declarations()) == ["probs"]


def test_related_parameters_change_together():
    assert Flat(0.0, 1.0).with_parameters({"low": 5.0, "high": 6.0}).cdf(5.25) == 0.25


def test_repr_and_pickle_rebuild_the_law():
    law = nested()
    assert repr(Bell(1, [2.0, 3.5])) == "Bell(loc=1.0, scale=[2.0, 3.5])"
    for clone in (
        eval(repr(law), vars(dist) | {"Bell": Bell, "Flat": Flat}),
        pickle.loads(pickle.dumps(law)),
    ):
        assert_array_equal(clone.log_prob(1.5), law.log_prob(1.5))
    assert len(repr(Bell(np.zeros((100, 100))))) < 200


SINGLE = np.float32([0.5, 1.5])


@pytest.mark.parametrize(
    ("loc", "x", "dtype"),
    [
        (0, 1, np.float64),
        (np.int8(0), SINGLE, np.float64),
        (0.0, SINGLE, np.float32),
        (SINGLE, 0.1, np.float32),
        (SINGLE, np.float64(0.1), np.float64),
        (SINGLE, np.int16([1, 2]), np.float64),
    ],
)
def test_dtypes_follow_numpy(loc, x, dtype):
    law = dist.Truncated(Bell(loc, 2.0), low=-1.0)
    expected = dist.Truncated(Bell(np.float64(loc), 2.0), low=-1.0).log_cdf(np.float64(x))
    for each in (law, pickle.loads(pickle.dumps(law)), law.with_parameters({"scale": 2})):
        assert each.log_cdf(x).dtype == dtype
        assert_allclose(each.log_cdf(x), expected, rtol=1e-7)


def test_float32_tensors_stay_float32():
    law = Bell(pg.constant(SINGLE), 2.0)
    assert law.log_prob(0.1).dtype == law.sample(3).dtype == law.quantile(0.2).dtype == np.float32


def test_trainable_is_the_same_law_and_stays_valid():
    law = nested()
    learner = trainable(law)
    variables = pg.trainable_variables()
    assert [variable.name for variable in variables] == list(law.parameters)
    assert variables[0].shape == (1,)
    with pg.Session() as session:
        session.run(pg.global_variables_initializer())
        assert_allclose(session.run(learner.log_prob(1.5)), law.log_prob(1.5), rtol=1e-14)
        feed = {variable: np.full(variable.shape, 9.0) for variable in variables}
        law.with_parameters(session.run(learner.parameters, feed))


def test_trainable_learns():
    data = Bell(3.0, 0.5).sample(2000, seed=0)
    learner = trainable(Bell(0.0, 1.0))
    step = pg.train.AdamOptimizer(0.1).minimize(-pg.reduce_mean(learner.log_prob(data)))
    with pg.Session() as session:
        session.run(pg.global_variables_initializer())
        for _ in range(300):
            session.run(step)
        assert_allclose(session.run([learner.loc, learner.scale]), [3.0, 0.5], atol=0.05)


def test_trainable_leaves_tensors_and_refuses_an_edge():
    loc = pg.constant(1.0)
    assert trainable(Bell(loc)).loc is loc
    with pytest.raises(ValueError, match=r"probs is 1\.0, on the edge"):
        trainable(Failures(probs=1.0))
    with pytest.raises(TypeError, match="needs an instance"):
        trainable(Bell)
