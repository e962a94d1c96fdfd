"""Whether some work is done by machine code or by NumPy.

The choice goes by estimates from the size of the work, and not by a clock or by what an earlier
call happened to compile, so the same call gives the same bits every time.
"""

import os
from functools import cache

from probgraph.native import machine

SWITCH = "PROBGRAPH_BACKEND"
# The seconds that it takes to load LLVM, to compile any function, and for each instruction in it.
_LOADING, _PER_FUNCTION, _PER_INSTRUCTION = 0.04, 5e-3, 8e-5


def forced() -> bool | None:
    """Whether the switch asks for machine code or for NumPy; None if it leaves the choice open."""
    setting = os.environ.get(SWITCH) or "auto"
    if setting not in ("auto", "native", "numpy"):
        raise ValueError(f'{SWITCH} must be "auto", "native" or "numpy", but it is {setting!r}.')
    if setting == "native":
        machine.binding()
    return None if setting == "auto" else setting == "native"


def compiling_seconds(instructions: float, share: float = 1) -> float:
    """What a function costs before it runs, with some `share` of the cost of loading LLVM."""
    return _LOADING * share + _PER_FUNCTION + instructions * _PER_INSTRUCTION


@cache
def is_available() -> bool:
    """Whether machine code can run here. Asking loads LLVM."""
    try:
        machine.binding()
    except (ImportError, OSError):
        return False
    return True
