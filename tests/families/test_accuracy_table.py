"""Every value and gradient of the reference tables, for the families without a wrapper."""

import json
from collections import defaultdict

import numpy as np
import pytest

import probgraph as pg
from probgraph.distributions import univariate
from tests.support import ROOT, run

METHODS = ["log_prob", "log_cdf", "log_survival_function"]

GROUPS = defaultdict(list)
for table in "accuracy", "accuracy_more":
    for line in (ROOT / f"tests/data/{table}.jsonl").read_text().splitlines():
        if (entry := json.loads(line))["wrap"] is None:
            GROUPS[entry["family"], tuple(entry["params"])].append(entry)

each_form = pytest.mark.parametrize(
    ("family", "names"), GROUPS, ids=[f"{family}-{names[-1]}" for family, names in GROUPS]
)


def tolerance(row, method):
    size = abs(row[method])
    return 1e-11 * max(1, size) if method == "log_prob" else 1e-11 * size + 1e-300


def misses(row, method, value, gradients):
    """What is wrong with one output, by the table's own scoring rule."""
    allowed = tolerance(row, method)
    checks = [("value", value, row[method], allowed)]
    for name, got in gradients.items():
        expected = row["grad"][method][name]
        checks.append((name, got, expected, 1e-8 * abs(expected) + allowed / row["unit"][name]))
    return [
        f"{row['params']} {method}({row['x']}) {what}: {got} is not {expected}"
        for what, got, expected, bound in checks
        if not abs(got - expected) <= bound
    ]


def test_the_tables_cover_every_family():
    assert {family for family, _ in GROUPS} == set(univariate.__all__)


@each_form
def test_values_on_the_array_path(family, names):
    wrong = []
    for row in GROUPS[family, names]:
        law = getattr(univariate, family)(**row["params"])
        for method in filter(row.__contains__, METHODS):
            wrong += misses(row, method, getattr(law, method)(row["x"]), {})
    assert not wrong, "\n".join(wrong)


@each_form
@pytest.mark.parametrize("method", METHODS)
def test_values_and_gradients_on_the_graph_path(family, names, method):
    rows = [row for row in GROUPS[family, names] if method in row]
    inputs = {name: pg.placeholder(pg.float64, [None]) for name in names}
    free = list(rows[0]["grad"][method])
    y = getattr(getattr(univariate, family)(**inputs), method)(np.array([row["x"] for row in rows]))
    gradients = dict(zip(free, pg.gradients(y, [inputs[name] for name in free]), strict=True))
    feeds = {inputs[name]: [row["params"][name] for row in rows] for name in names}
    values, slopes = run([y, gradients], feeds)
    wrong = []
    for i, row in enumerate(rows):
        wrong += misses(row, method, values[i], {name: slopes[name][i] for name in free})
    assert not wrong, "\n".join(wrong)
