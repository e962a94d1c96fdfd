"""The second back end: row programs and loops as machine code, by way of llvmlite.

Importing it does not import llvmlite, and nothing needs that to be installed.
"""

from probgraph.native.bodies import Runtime
from probgraph.native.choice import compiling_seconds, forced, is_available
from probgraph.native.loops import NativeLoop, searching
from probgraph.native.rows import Design, Fold, Product, RowLoop, Work, instructions

__all__ = [
    "Design",
    "Fold",
    "NativeLoop",
    "Product",
    "RowLoop",
    "Runtime",
    "Work",
    "compiling_seconds",
    "forced",
    "instructions",
    "is_available",
    "searching",
]
