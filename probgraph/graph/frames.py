"""Lets `frame @ tensor` reach the Tensor.

pandas honours `__pandas_priority__` in every operator but `@`, which converts its other operand to
an array and offers no hook. So that one method is wrapped, to decline Tensors and nothing else.
"""

import functools
import importlib
import sys
from typing import Any

from probgraph.graph.operators import Operators

_is_done = False


def take_over_matmul() -> None:
    """Wrap the method once the user has imported pandas. It is cheap to call for every node."""
    global _is_done
    if not _is_done and sys.modules.get("pandas"):
        pandas = importlib.import_module("pandas")  # It waits if another thread is importing it.
        _is_done = True
        for owner in (pandas.DataFrame, pandas.Series):
            owner.__matmul__ = _declining_tensors(owner.__matmul__)


def _declining_tensors(matmul: Any) -> Any:
    @functools.wraps(matmul)
    def method(self: object, other: object) -> Any:
        return NotImplemented if isinstance(other, Operators) else matmul(self, other)

    return method
