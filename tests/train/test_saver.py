import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import probgraph as pg
from tests.support import ROOT


def train(steps, restore=None, save=None, seed=None):
    """Noisy training, with a seeded stream, and an unseeded one inside a loop."""
    with pg.Session(pg.Graph()) as session:
        w = pg.Variable(pg.random_normal([3], seed=seed), name="w")
        count = pg.Variable(0, trainable=False, name="count")
        walk = pg.scan(lambda s, row: s + row * pg.random_uniform([], seed=seed), w, 0.0)
        loss = pg.reduce_sum((walk - pg.random_normal([3], seed=1)) ** 2)
        step = pg.train.AdamOptimizer(0.1 / (1 + count)).minimize(loss, count)
        saver = pg.train.Saver()
        if restore:
            saver.restore(session, restore)
        else:
            session.run(pg.global_variables_initializer())
        if save:
            session.run(step)
            saver.save(session, save)
        for _ in range(steps):
            session.run(step)
        return session.run(w).tolist()


def test_training_resumed_in_a_new_process_is_exactly_the_same(tmp_path):
    uninterrupted = train(5, save=tmp_path / "model.npz")
    code = "import sys, tests.train.test_saver as t; print(t.train(5, restore=sys.argv[1]))"
    command = [sys.executable, "-c", code, tmp_path / "model.npz"]
    assert subprocess.check_output(command, cwd=ROOT, text=True).strip() == str(uninterrupted)


def test_a_stored_file_of_version_1_still_opens():
    w, count = pg.Variable(np.zeros((2, 2), np.float32), name="layer/w"), pg.Variable(0, name="n")
    draw, session = pg.random_uniform([], seed=7), pg.Session()
    third = [session.run(draw) for _ in range(3)][-1]
    pg.train.Saver().restore(session, Path(__file__).with_name("checkpoint_version_1.npz"))
    assert_array_equal(session.run(w), [[1.5, -2], [0, 8]])
    assert session.run([count, draw]) == [42, third]


@pytest.fixture
def saved(tmp_path):
    """A file in which a and b are 1 and 2, and a Session in which they have since become 0."""
    a, b = pg.Variable([1.0], name="a"), pg.Variable(2, name="b")
    with pg.Session() as session:
        session.run(pg.global_variables_initializer())
        path = Path(pg.train.Saver().save(session, tmp_path / "new" / "model"))
        session.run([a.assign([0]), b.assign(0)])
        yield session, path


def test_the_file_is_a_plain_archive(saved):
    _, path = saved
    assert os.listdir(path.parent) == ["model"]
    with np.load(path, allow_pickle=False) as archive:
        assert archive["version"] == 1
        assert archive["variable_names"].tolist() == ["a", "b"]
        assert archive["variable_1"] == 2


def test_damage_gives_a_clear_error_or_is_harmless(saved):
    session, path = saved
    whole, saver = path.read_bytes(), pg.train.Saver()
    reset = [each.assign(each * 0) for each in pg.global_variables()]
    cut = [whole[:size] for size in range(0, len(whole), 97)]
    flipped = [whole[:i] + bytes([whole[i] ^ 5]) + whole[i + 1 :] for i in range(0, len(whole), 7)]
    messages = []
    for content in [*cut, *flipped, b"text"]:
        path.write_bytes(content)
        try:
            saver.restore(session, path)
        except ValueError as error:
            messages.append(str(error))
            assert session.run(["a", "b"]) == [0, 0]
        else:
            assert session.run(["a", "b"]) == [1, 2]
            session.run(reset)
    assert len(messages) > len(cut) + len(flipped) / 2
    assert all(f"{path} is damaged" in each for each in messages)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"version": 2}, "version 2.*Upgrade"),
        ({"variable_names": ["a", "c"]}, "no Variable 'b'"),
        ({"variable_1": [2]}, r"'b' is int64 of shape \(\).*shape \(1,\)"),
        ({"variable_1": 2.0}, "saved as float64"),
        ({"variable_1": np.array(None)}, "damaged"),
    ],
)
def test_a_mismatched_file_changes_nothing(saved, changes, words):
    session, path = saved
    with np.load(path) as archive:
        np.savez(path.with_suffix(".npz"), **{**archive, **changes})
    with pytest.raises(ValueError, match=words):
        pg.train.Saver().restore(session, path.with_suffix(".npz"))
    assert session.run(["a", "b"]) == [0, 0]


def test_a_failed_save_leaves_the_earlier_file(saved, monkeypatch):
    session, path = saved
    before = path.read_bytes()

    def full(_):
        raise OSError("No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        pg.train.Saver().save(session, path)
    assert (os.listdir(path.parent), path.read_bytes()) == (["model"], before)


def test_some_variables_under_other_names(saved):
    session, path = saved
    other = pg.Variable(0)
    pg.train.Saver({"b": other}).restore(session, path)
    assert session.run([other, "b"]) == [2, 0]


def test_state_built_after_the_saver_is_saved_too(tmp_path):
    x, saver, optimizer = pg.Variable(1.0), pg.train.Saver(), pg.train.MomentumOptimizer(0.1, 0.9)
    step, first, second = optimizer.minimize(x * x), pg.Session(), pg.Session()
    first.run(pg.global_variables_initializer())
    first.run(step)
    path = saver.save(first, tmp_path / "model.npz", global_step=pg.constant(7))
    assert Path(path).name == "model-7.npz"
    saver.restore(second, path)
    assert second.run(optimizer.get_slot(x, "momentum")) == 2


def test_a_seeded_stream_is_found_although_its_name_has_changed(tmp_path):
    with pg.Session(pg.Graph()) as session:
        draw = pg.random_normal([], seed=3)
        session.run(draw)
        path = pg.train.Saver().save(session, tmp_path / "model.npz")
        second = session.run(draw)
    with pg.Session(pg.Graph()) as session:
        other, draw = pg.random_normal([], seed=4), pg.random_normal([], seed=3)
        pg.train.Saver().restore(session, path)
        assert session.run([draw, other]) == [second, pg.Session().run(other)]


@pytest.mark.parametrize("listed", [1, 2])
def test_streams_go_with_the_whole_list_of_variables(saved, listed):
    (session, path), draw = saved, pg.random_normal([])
    saver = pg.train.Saver(pg.global_variables()[:listed])
    saver.save(session, path)
    first = session.run(draw)
    saver.restore(session, path)
    assert (session.run(draw) == first) == (listed == 2)


def test_misuse(tmp_path):
    x, session, path = pg.Variable(1.0, name="x"), pg.Session(), tmp_path / "model.npz"
    with pytest.raises(RuntimeError, match="'x' is not initialized"):
        pg.train.Saver().save(session, path)
    with pytest.raises(FileNotFoundError, match="model"):
        pg.train.Saver().restore(session, path)
    with pytest.raises(ValueError, match="different graph"):
        pg.train.Saver().restore(pg.Session(pg.Graph()), path)
    with pytest.raises(TypeError, match="must hold Variables"):
        pg.train.Saver([x + 1])
    session.close()
    with pytest.raises(RuntimeError, match="closed"):
        pg.train.Saver().save(session, path)
