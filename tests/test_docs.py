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
    yield
    plt.close("all")


@pytest.mark.parametrize("page", [x for x in PAGES if blocks(x)], ids=lambda page: page.name)
def test_page_runs(page, tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    script = tmp_path / f"{page.stem}.py"
    script.write_text("\n".join(blocks(page)))
    assert len(runpy.run_path(str(script), run_name="__main__")) > 0


def test_the_readme_shows_what_its_fit_prints(capsys, monkeypatch):
    monkeypatch.chdir(ROOT)
    exec(blocks(PAGES[0])[0], {})
    assert capsys.readouterr().out == blocks(PAGES[0], "text")[0]


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)
def test_example_draws_its_picture_for_the_gallery(example, monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(example.parent)
    runpy.run_path(str(example), run_name="__main__")
    gallery = (ROOT / "docs/gallery.md").read_text()
    pictures = [path.name for path in (tmp_path / "output").glob("*.png")]
    assert f"`{example.name}`" in gallery
    assert any(f"images/{name}" in gallery for name in pictures)
