"""What a release has pickled opens in every later one, and gives the answers that it gave."""

import json
import pickle
import pickletools
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import probgraph as pg
from probgraph import distributions as dist
from probgraph import pickling
from tests.stored.samples import answers
from tests.support import ROOT

FILES = sorted(Path(__file__).parent.glob("*/*.pickle"))
every_file = pytest.mark.parametrize("file", FILES, ids=lambda x: f"{x.parent.name}-{x.stem}")
pytestmark = pytest.mark.filterwarnings("ignore:The model centred mixes rows")


def assert_answers_as_recorded(file, thing):
    text, numbers = json.loads((file.parent / "answers.json").read_text())[file.stem]
    found = answers(file.stem, thing)
    assert found[0] == text
    assert_allclose(found[1], numbers, rtol=1e-6)


@every_file
def test_a_stored_object_gives_its_answers(file):
    assert_answers_as_recorded(file, pickle.loads(file.read_bytes()))


@pytest.mark.slow
@every_file
def test_it_can_be_stored_again(file):
    again = pickle.dumps(pickle.loads(file.read_bytes()))
    assert_answers_as_recorded(file, pickle.loads(again))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["groups", "derived"])
def test_a_pickle_opens_before_probgraph_is_imported(name):
    file = Path(__file__).parent / "unversioned" / f"{name}.pickle"
    code = "import pickle, sys; print(pickle.load(sys.stdin.buffer))"
    shown = subprocess.check_output([sys.executable, "-c", code], input=file.read_bytes(), cwd=ROOT)
    assert shown.decode().strip() == repr(pickle.loads(file.read_bytes()))


@every_file
def test_a_new_pickle_names_no_module_inside_the_package(file):
    again = pickle.dumps(pickle.loads(file.read_bytes()))
    texts = {each for _, each, _ in pickletools.genops(again) if isinstance(each, str)}
    assert {each for each in texts if each.startswith("probgraph")} == {"probgraph"}


def test_no_two_classes_share_a_stored_name():
    def ours(cls):
        found = {each for each in cls.__subclasses__() if each.__module__.startswith("probgraph.")}
        return found.union(*map(ours, found))

    # A family of SciPy's is stored as its source, and not by its name.
    names = [each.__name__ for each in ours(pickling.Stored) if "_source" not in vars(each)]
    assert sorted(names) == sorted(set(names))


def test_a_pickle_from_a_later_release_says_so(monkeypatch):
    with monkeypatch.context() as later:
        later.setattr(pickling, "VERSION", pickling.VERSION + 1)
        stored = pickle.dumps(dist.Normal(0.0, 1.0))
    with pytest.raises(ValueError, match=r"Normal .* later release"):
        pickle.loads(stored)


SETTINGS = {"factor": 1.0}


def scaled(rate):
    return dist.Exponential(SETTINGS["factor"] * rate)


def test_a_function_that_has_changed_since_the_pickle_is_noticed(monkeypatch):
    stored = pickle.dumps(pg.fit(scaled, np.arange(1.0, 9), init={"rate": 1.0}))
    assert pickle.loads(stored).distribution.mean() == pytest.approx(4.5)
    monkeypatch.setitem(SETTINGS, "factor", 2.0)
    with pytest.raises(ValueError, match="something that the model reads"):
        pickle.loads(stored).predict()
