"""The code in the README, the manual and the docstrings runs, and so does every example."""

import ast
import doctest
import re
import runpy

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose

import probgraph as pg
from probgraph import bijectors as bij
from probgraph import distributions as dist
from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
EXAMPLES = sorted(path.stem for path in (ROOT / "examples").glob("*.py") if path.stem != "common")
SOURCES = [
    path
    for top in ("probgraph", "bijectors", "distributions")
    for path in sorted((ROOT / top).rglob("*.py"))
]


def read(path):
    return path.read_text(encoding="utf-8")


def relative(path):
    return path.relative_to(ROOT).as_posix()


def blocks(page):
    return re.findall(r"^```python\n(.*?)^```", read(page), flags=re.M | re.S)


@pytest.fixture(autouse=True)
def _elsewhere(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(ROOT / "examples")
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    yield
    plt.close("all")


@pytest.mark.parametrize("page", [x for x in PAGES if blocks(x)], ids=relative)
def test_page_runs_and_prints_what_it_shows(page, tmp_path, capsys):
    script = tmp_path / "page.py"
    script.write_text("\n".join(blocks(page)), encoding="utf-8")
    runpy.run_path(str(script), run_name="__main__")
    printed = capsys.readouterr().out
    shown = re.findall(r"print\(.*\n(?:(?!```).*\n)*```\n\n```text\n((?s:.*?))```", read(page))
    assert [output for output in shown if output not in printed] == []


@pytest.mark.parametrize("source", [x for x in SOURCES if ">>> " in read(x)], ids=relative)
def test_docstrings_print_what_they_show(source):
    # Read from the source, because doctest's finder does not see into ops and other descriptors.
    runner, report = doctest.DocTestRunner(verbose=False), []
    for node in ast.walk(ast.parse(read(source))):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
            text, name = ast.get_docstring(node) or "", getattr(node, "name", source.stem)
            imports = {"np": np, "pg": pg, "dist": dist, "bij": bij, "__name__": "__main__"}
            test = doctest.DocTestParser().get_doctest(text, imports, name, str(source), None)
            pg.reset_default_graph()
            runner.run(test, out=report.append)
    assert not report, "".join(report)
    assert runner.tries == read(source).count(">>> ")


def test_the_tables_of_families_are_current():
    tables = runpy.run_path(str(ROOT / "docs/families.py"))
    assert tables["page"]() == read(tables["PAGE"]), "Run `make generated`."


def splines_beat_an_affine_flow_which_beats_a_normal(scores):
    assert scores["Affine flow"] > scores["Normal"] + 0.2
    assert scores["Spline flow"] > scores["Affine flow"] + 0.03


def the_three_lstms_agree_and_learn(returned):
    forms, held_out = returned
    for name in ("with_function", "with_while_loop"):
        for actual, desired in zip(forms[name], forms["unrolled"], strict=True):
            assert_allclose(actual, desired, rtol=1e-10, atol=1e-15)
    # The noise alone costs -0.88, and a forecast that ignores the past 1.08.
    assert -0.88 < held_out < -0.1


# These examples train for seconds, so what they return is checked on their one run.
CHECKS = {
    "faithful_flow": splines_beat_an_affine_flow_which_beats_a_normal,
    "lstm": the_three_lstms_agree_and_learn,
}


@pytest.mark.slow
@pytest.mark.parametrize("name", EXAMPLES)
def test_example_draws_its_picture_for_the_gallery(name, tmp_path):
    script = ROOT / f"examples/{name}.py"
    assert read(script).endswith('if __name__ == "__main__":\n    main()\n')
    returned = runpy.run_path(str(script))["main"]()
    gallery = read(ROOT / "docs/gallery.md")
    assert f"`{script.name}`" in gallery
    assert any(f"images/{x.name}" in gallery for x in (tmp_path / "output").glob("*.png"))
    if name in CHECKS:
        CHECKS[name](returned)
