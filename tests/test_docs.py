"""The code in the README and the manual runs, and so does every example."""

import re
import runpy

import matplotlib.pyplot as plt
import pytest

from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLES = sorted(path for path in (ROOT / "examples").glob("*.py") if path.stem != "common")


def blocks(page, language="python"):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), flags=re.M | re.S)


@pytest.fixture(autouse=True)
def _elsewhere(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    yield
    plt.close("all")


@pytest.mark.parametrize("page", [x for x in PAGES if blocks(x)], ids=lambda page: page.name)
def test_page_runs_and_prints_what_it_shows(page, tmp_path, capsys):
    script = tmp_path / "page.py"
    script.write_text("\n".join(blocks(page)))
    runpy.run_path(str(script), run_name="__main__")
    printed = capsys.readouterr().out
    shown = re.findall(
        r"print\(.*\n(?:(?!```).*\n)*```\n\n```text\n((?s:.*?))```", page.read_text()
    )
    assert [output for output in shown if output not in printed] == []


def test_the_tables_of_families_are_current():
    tables = runpy.run_path(str(ROOT / "docs/families.py"))
    assert tables["page"]() == tables["PAGE"].read_text(encoding="utf-8"), "Run `make generated`."


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)
def test_example_draws_its_picture_for_the_gallery(example, monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(example.parent)
    runpy.run_path(str(example), run_name="__main__")
    gallery = (ROOT / "docs/gallery.md").read_text()
    pictures = [path.name for path in (tmp_path / "output").glob("*.png")]
    assert f"`{example.name}`" in gallery
    assert any(f"images/{name}" in gallery for name in pictures)
