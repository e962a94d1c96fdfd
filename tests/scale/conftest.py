from contextlib import contextmanager

import pytest

from probgraph.fitting.likelihood import parts
from probgraph.fitting.likelihood.formulas import Plans
from probgraph.fitting.likelihood.plain import PlainPlan


@pytest.fixture
def plain_calls(monkeypatch):
    """The number of rows in each block that the plain plan has summed."""
    calls, evaluate = [], PlainPlan.evaluate

    def counted(plan, layout, request, block):
        calls.append(len(block[0]))
        return evaluate(plan, layout, request, block)

    monkeypatch.setattr(PlainPlan, "evaluate", counted)
    return calls


@pytest.fixture
def plainly():
    """A context in which no plan is tuned and no rows are tallied."""

    @contextmanager
    def context():
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(Plans, "tuned", property(lambda _: None))
            patch.setattr(parts, "tallied", lambda *_: None)
            yield

    return context
