"""What users may rely on: names, signatures, docstrings, types and a light import."""

import dataclasses
import inspect
import re
import subprocess
import sys
import tomllib
from collections import Counter

import pytest

from docs import reference
from docs.reference import NAMESPACES, is_ours, members, public_objects, signature
from probgraph import distributions as dist
from probgraph.extras import require
from tests.support import ROOT


def surface():
    for namespace in NAMESPACES:
        for name, thing in public_objects(namespace).items():
            full = f"{namespace}.{name}".lstrip(".")
            yield full, thing
            if inspect.isclass(thing) and is_ours(thing):
                yield from ((f"{full}.{key}", each) for key, each in members(thing).items())


def described(thing):
    if signature(thing) or not dataclasses.is_dataclass(thing):
        return signature(thing)
    return ": " + ", ".join(x.name for x in dataclasses.fields(thing) if x.name[0] != "_")


def lines():
    return [name + (described(thing) if is_ours(thing) else "") for name, thing in surface()]


def test_names_and_signatures_are_pinned():
    assert lines() == (ROOT / "tests/public_surface.txt").read_text().splitlines()


def test_everything_public_has_a_docstring():
    assert [name for name, thing in surface() if is_ours(thing) and not thing.__doc__] == []


def test_the_reference_has_every_public_name():
    pages = sorted((ROOT / "docs/api").glob("*.md"))
    text = "\n".join(reference.on_page_markdown(x.read_text(encoding="utf-8")) for x in pages)
    entries = Counter(re.findall(r"^#+ `([\w.]+)`", text, flags=re.M))
    missing = []
    for namespace in NAMESPACES:
        for name, thing in public_objects(namespace).items():
            full = reference.spelled(f"{namespace}.{name}".lstrip("."))
            # What has no docstring of ours, or has an entry under `dist`, needs only a mention.
            needs_entry = is_ours(thing) and not (namespace == "bijectors" and name in dist.__all__)
            if not (full in entries if needs_entry else f"`{full}`" in text):
                missing.append(full)
    assert missing == []
    assert "pg.FitResult.confint" in entries
    assert [name for name, count in entries.items() if count > 1] == []


def test_a_docstring_becomes_markdown():
    docstring = """Gives a * b, or `a * b`, for x < 1.

    Args:
        a: The first,
            on two lines: still the first.
        **rest: The others.

    Examples:
        Twice:

        >>> 2 * [1]
        [1, 1]
    """
    assert reference.markdown_of(inspect.cleandoc(docstring)).split("\n\n") == [
        r"Gives a \* b, or `a * b`, for x &lt; 1.",
        "**Args**",
        "- `a`: The first,\n    on two lines: still the first.\n- `**rest`: The others.",
        "**Examples**",
        "Twice:",
        "```pycon\n>>> 2 * [1]\n[1, 1]\n```",
    ]


def test_importing_loads_nothing_heavy():
    code = "import sys, probgraph; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True).split()
    heavy = {"scipy.stats", "scipy.optimize", "matplotlib", "dask", "pandas", "tqdm", "tensorboard"}
    assert heavy.isdisjoint(loaded)


def test_a_missing_extra_says_how_to_install_it():
    with pytest.raises(ImportError, match=r"pip install.*\[plot\]"):
        require("no_such_package.pyplot", "plot")


def test_the_wheel_lists_every_package():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    found = {
        ".".join(path.parent.relative_to(ROOT).parts).removeprefix("probgraph").strip(".")
        for top in ("probgraph", "bijectors", "distributions")
        for path in (ROOT / top).rglob("__init__.py")
    }
    assert set(listed) == {f"probgraph.{name}".strip(".") for name in found}


if __name__ == "__main__":
    print(*lines(), sep="\n")
