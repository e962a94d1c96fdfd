"""What users may rely on: names, signatures, docstrings, types and a light import."""

import dataclasses
import inspect
import subprocess
import sys
import tomllib

import pytest

from docs.reference import NAMESPACES, is_ours, members, public_objects, signature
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
