from contextlib import contextmanager

import pytest

from probgraph.compiler import Plans, blocks
from probgraph.compiler.reference import ReferencePlan


@pytest.fixture
def reference_calls(monkeypatch):
    """The number of rows in each block that the reference plan has summed."""
    calls, evaluate = [], ReferencePlan.evaluate

    def counted(plan, request, block):
        # The chain rule for derived coordinates uses such a plan too, with weights but no rows.
        if len(block) > (plan._summand.weights is not None):
            calls.append(len(block[0]))
        return evaluate(plan, request, block)

    monkeypatch.setattr(ReferencePlan, "evaluate", counted)
    return calls


@pytest.fixture
def by_reference():
    """A context in which no plan is specialised and no rows are tallied."""

    @contextmanager
    def context():
        with pytest.MonkeyPatch.context() as patch:
            for name in ("specialised", "quickest"):
                patch.setattr(Plans, name, property(lambda _: None))
            patch.setattr(blocks, "tallied", lambda *_: None)
            yield

    return context
