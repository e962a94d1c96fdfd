import numpy as np
import pytest

from probgraph.native import choice, loops, machine, rows


@pytest.fixture
def backend(monkeypatch):
    """Sets the switch."""
    return lambda setting: monkeypatch.setenv(choice.SWITCH, setting)


@pytest.fixture
def native_calls(monkeypatch):
    """For each call of machine code, whether it ran to its end."""
    calls, call = [], machine.Code.__call__

    def counted(code, table):
        calls.append(call(code, table))
        return calls[-1]

    monkeypatch.setattr(machine.Code, "__call__", counted)
    return calls


@pytest.fixture
def texts(monkeypatch):
    """The text of each function that is compiled."""
    found, compile_ = [], machine.Code.__init__

    def noted(code, text, **options):
        found.append(text)
        compile_(code, text, **options)

    loops._compiled.cache_clear()
    monkeypatch.setattr(machine.Code, "__init__", noted)
    return found


@pytest.fixture
def by_rows():
    """The values of some nodes for each row of the inputs, from a vector loop."""

    def run(outputs, inputs, columns):
        loop = rows.RowLoop(rows.Work([], inputs, [], list(outputs)))
        return loop(np.empty(0), columns, [], 2)[0]

    return run
