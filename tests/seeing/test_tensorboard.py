import subprocess
import sys

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import probgraph as pg
from tests.support import ROOT


def read(logdir):
    return EventAccumulator(str(logdir)).Reload()


def test_scalars_are_visible_after_a_flush(tmp_path):
    with pg.summary.FileWriter(tmp_path / "run") as writer:
        writer.add_scalar("loss/train", np.float32(1.5), np.int32(0))
        writer.add_scalar("loss/train", 1e300, 2)
        writer.flush()
        points = read(tmp_path / "run").Scalars("loss/train")
    assert [(each.step, each.value) for each in points] == [(0, 1.5), (2, np.inf)]


def test_the_graph_has_every_node_with_its_edges_and_shape(tmp_path):
    x, w = pg.placeholder(pg.float32, [None, 2], name="x"), pg.Variable(1.0, name="w")
    loss = pg.reduce_sum(pg.scan(lambda s, row: s * w + row[0], x, 0.0), name="loss")
    step = pg.train.AdamOptimizer().minimize(loss)
    pg.summary.FileWriter(tmp_path, step.graph).close()
    nodes = {each.name: each for each in read(tmp_path).Graph().node}
    assert {each.name for each in step.graph.get_operations()} <= nodes.keys()
    assert all(name.removeprefix("^") in nodes for each in nodes.values() for name in each.input)
    assert [each.size for each in nodes["x"].attr["_output_shapes"].list.shape[0].dim] == [-1, 2]
    assert nodes["loss"].input == [loss.inputs[0].name]
    assert nodes[step.name].input == [f"^{step.control_inputs[0].name}"]


def test_odd_names_do_not_change_the_edges(tmp_path):
    names = ["a", "a:0", "^a", "a(:0)", '<b>"μ"&']
    total = pg.stack([pg.constant(1.0, name=name) for name in names], name="all")
    pg.summary.FileWriter(tmp_path, total.graph).close()
    (joined,) = [each for each in read(tmp_path).Graph().node if each.op == "stack"]
    assert joined.input == ["a", "a(:0)", "(^)a", "a(:0)_", '<b>"μ"&']


def test_misuse(tmp_path):
    with pytest.raises(TypeError, match=r"pg\.Graph"):
        pg.summary.FileWriter(tmp_path, pg.Session())
    with pg.summary.FileWriter(tmp_path) as writer:
        with pytest.raises(ValueError, match="one number"):
            writer.add_scalar("loss", [1, 2], 0)
        with pytest.raises(TypeError, match="eval"):
            writer.add_scalar("loss", pg.constant(1.0), 0)
    writer.close()
    with pytest.raises(RuntimeError, match="closed"):
        writer.add_scalar("loss", 1, 0)


def test_tensorflow_is_never_imported(tmp_path):
    (tmp_path / "tensorflow.py").write_text("raise SystemExit('imported TensorFlow')")
    code = (
        "import sys, probgraph as pg; assert 'tensorboard' not in sys.modules; "
        "sys.path.insert(0, sys.argv[1]); pg.summary.FileWriter(sys.argv[1], pg.Variable(1).graph)"
    )
    subprocess.run([sys.executable, "-c", code, tmp_path], cwd=ROOT, check=True)
    assert "Variable" in [each.name for each in read(tmp_path).Graph().node]
