import asyncio
import shutil
import sys
from xml.etree import ElementTree

import nbformat
import pytest
from nbclient import NotebookClient

import probgraph as pg
from tests.support import ROOT

needs_dot = pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")
SVG = "{http://www.w3.org/2000/svg}"


def model():
    x, w = pg.placeholder(pg.float64, [None], name="x"), pg.Variable(1.0, name="w")
    with pg.name_scope("outer"), pg.name_scope("inner"):
        loss = pg.reduce_sum(x * w, name="loss")
    return loss, pg.train.AdamOptimizer().minimize(loss)


def texts(drawing, kind):
    groups = ElementTree.fromstring(drawing._repr_svg_()).iter(f"{SVG}g")
    return [x.text for g in groups if g.get("class") == kind for x in g.iter(f"{SVG}text")]


@needs_dot
def test_scopes_are_boxes_that_collapse():
    loss, _ = model()
    assert {"outer", "inner", "gradients", "Adam"} <= set(texts(pg.show_graph(), "cluster"))
    partly = pg.show_graph(loss.graph, collapse=["outer/inner", "gradients/"])
    assert {"inner", "2 nodes", "gradients", "x", "w"} <= set(texts(partly, "node"))
    assert "loss" not in texts(partly, "node")
    assert "outer" in texts(partly, "cluster")
    assert texts(pg.show_graph(collapse=True), "cluster") == []


def test_tensors_show_only_what_they_need():
    source = pg.show_graph({"loss": model()[0]}).source
    assert "Adam" not in source
    assert source.count("->") == 3


@needs_dot
@pytest.mark.parametrize(
    "name", ['a"b', "<b>x</b>", "<script>", "&amp;", "x\\", "\\N\\l", "{a|b}", "a:b -> c", "μ σ²"]
)
def test_odd_names_stay_text(name):
    with pg.name_scope(name.replace("/", "")):
        drawing = pg.show_graph(pg.placeholder(pg.float64, name=name.replace("/", "")))
    assert texts(drawing, "cluster") == texts(drawing, "node")[:1] == [name.replace("/", "")]


@needs_dot
def test_saving(tmp_path):
    drawing = pg.show_graph(pg.constant(1.0, name="line\nbreak\0"))
    drawing.save(tmp_path / "graph.svg")
    drawing.save(str(tmp_path / "graph.dot"))
    assert "line\\nbreak\\x00" in "".join(
        ElementTree.parse(tmp_path / "graph.svg").getroot().itertext()
    )
    assert (tmp_path / "graph.dot").read_text().startswith("digraph")
    with pytest.raises(ValueError, match=r"\.svg"):
        drawing.save(tmp_path / "graph.doc")


def test_a_large_graph_collapses_or_is_refused(tmp_path):
    y = pg.constant(1.0)
    with pg.name_scope("chain"):
        for _ in range(2100):
            y = pg.sin(y)
    assert "2100 nodes" in pg.show_graph(y).source
    with pytest.raises(ValueError, match="too many to lay out"):
        pg.show_graph(y, collapse=False).save(tmp_path / "graph.svg")


def test_what_is_missing_is_named(monkeypatch, tmp_path):
    drawing = pg.show_graph(model())
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(RuntimeError, match="apt install graphviz"):
        drawing.save(tmp_path / "graph.svg")
    monkeypatch.setitem(sys.modules, "graphviz", None)
    with pytest.raises(ImportError, match=r"probgraph\[graph\]"):
        pg.show_graph()


def test_bad_arguments():
    with pytest.raises(ValueError, match=r"'nope'.*\['outer'\]"):
        pg.show_graph(model()[0], collapse="nope")
    with pytest.raises(TypeError, match="Graph or Tensors"):
        pg.show_graph("graph")


@pytest.mark.slow
@needs_dot
def test_the_notebook_draws_three_graphs_and_finds_the_maximum(monkeypatch, tmp_path):
    notebook = nbformat.read(ROOT / "examples/gaussian_graph.ipynb", as_version=4)
    assert not any(cell.get("outputs") for cell in notebook.cells)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.delenv("MPLBACKEND", raising=False)
    # The synchronous `execute` leaves an event loop open, which would warn in some later test.
    asyncio.run(
        NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).async_execute()
    )
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    kinds = [kind for output in outputs for kind in output.get("data", {})]
    assert (kinds.count("image/svg+xml"), kinds.count("image/png")) == (3, 1)
    adam, exact = "".join(x.text for x in outputs if x.get("name") == "stdout").splitlines()
    assert adam.split()[1:] == exact.split()[1:]
