"""Every value and gradient in the rows of the reference table that have a wrapper."""

import json
from collections import defaultdict

import numpy as np
import pytest

import probgraph as pg
from probgraph import distributions as dist
from tests.families.test_accuracy_table import METHODS, misses
from tests.support import ROOT, run

GROUPS = defaultdict(list)
for line in (ROOT / "tests/data/accuracy.jsonl").read_text().splitlines():
    if (entry := json.loads(line))["wrap"] is not None:
        GROUPS[entry["wrap"]["class"], entry["family"], *entry["params"]].append(entry)

each_form = pytest.mark.parametrize("form", GROUPS, ids="-".join)


def build(form, parameters, low, high):
    return getattr(dist, form[0])(getattr(dist, form[1])(**parameters), low, high)


@each_form
def test_values_on_the_array_path(form):
    wrong = []
    for row in GROUPS[form]:
        law = build(form, row["params"], row["wrap"]["low"], row["wrap"]["high"])
        for method in filter(row.__contains__, METHODS):
            wrong += misses(row, method, getattr(law, method)(row["x"]), {})
    assert not wrong, "\n".join(wrong)


@each_form
@pytest.mark.parametrize("method", METHODS)
def test_values_and_gradients_on_the_graph_path(form, method):
    rows = [row for row in GROUPS[form] if method in row]
    inputs = {name: pg.constant([row["params"][name] for row in rows]) for name in form[2:]}
    low, high = (
        [no_end if row["wrap"][end] is None else row["wrap"][end] for row in rows]
        for end, no_end in [("low", -np.inf), ("high", np.inf)]
    )
    y = getattr(build(form, inputs, low, high), method)([row["x"] for row in rows])
    values, slopes = run([y, pg.gradients(y, list(inputs.values()))])
    wrong = []
    for row, value, *slope in zip(rows, values, *slopes, strict=True):
        wrong += misses(row, method, value, dict(zip(inputs, slope, strict=True)))
    assert not wrong, "\n".join(wrong)
