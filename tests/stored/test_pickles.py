"""What a release has pickled opens in every later one, and gives the answers that it gave."""

import json
import pickle
import subprocess
import sys
from pathlib import Path

import pytest
from numpy.testing import assert_allclose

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


@every_file
def test_it_can_be_stored_again(file):
    again = pickle.dumps(pickle.loads(file.read_bytes()))
    assert_answers_as_recorded(file, pickle.loads(again))


@pytest.mark.parametrize("name", ["groups", "derived"])
def test_a_pickle_opens_before_probgraph_is_imported(name):
    file = Path(__file__).parent / "unversioned" / f"{name}.pickle"
    code = "import pickle, sys; print(pickle.load(sys.stdin.buffer))"
    shown = subprocess.check_output([sys.executable, "-c", code], input=file.read_bytes(), cwd=ROOT)
    assert shown.decode().strip() == repr(pickle.loads(file.read_bytes()))
