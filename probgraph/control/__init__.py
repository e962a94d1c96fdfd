"""Branches, loops and graph functions, and the matrices of derivatives that need a loop."""

from probgraph.control import rewinding as rewinding  # Registers the gradient rule of loops.
from probgraph.control.branches import cond
from probgraph.control.functions import function
from probgraph.control.jacobians import hessian, hessian_vector_product, jacobian
from probgraph.control.loops import while_loop
from probgraph.control.scanning import map_fn, scan

__all__ = [
    "cond",
    "function",
    "hessian",
    "hessian_vector_product",
    "jacobian",
    "map_fn",
    "scan",
    "while_loop",
]
