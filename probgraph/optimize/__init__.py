"""Maximises a function of a vector, and says what kind of point it has found."""

from probgraph.compiler import Request, Sums
from probgraph.optimize.batched import maximize_batch
from probgraph.optimize.bounds import Bounds
from probgraph.optimize.diagnostics import TO_THE_END
from probgraph.optimize.objective import EPSILON, Objective, Sum, Unconstrained
from probgraph.optimize.optimum import Geometry, Optimum, Status
from probgraph.optimize.restarts import RIVAL_MARGIN, Starts, maximize, restarts
from probgraph.optimize.search import LARGEST_HESSIAN, SAME_VALUE, Options, local_maximum

__all__ = [
    "EPSILON",
    "LARGEST_HESSIAN",
    "RIVAL_MARGIN",
    "SAME_VALUE",
    "TO_THE_END",
    "Bounds",
    "Geometry",
    "Objective",
    "Optimum",
    "Options",
    "Request",
    "Starts",
    "Status",
    "Sum",
    "Sums",
    "Unconstrained",
    "local_maximum",
    "maximize",
    "maximize_batch",
    "restarts",
]
