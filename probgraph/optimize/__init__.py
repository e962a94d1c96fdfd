"""Maximises a function of a vector, and says what kind of point it has found."""

from probgraph.compiler import Request, Sums
from probgraph.compiler.summand import LARGEST_HESSIAN
from probgraph.optimize.diagnostics import TO_THE_END
from probgraph.optimize.newton import Maxima, maximize_batch
from probgraph.optimize.objective import Bounds, Objective, Sum, Unconstrained
from probgraph.optimize.optimum import Geometry, Optimum, Status
from probgraph.optimize.search import RIVAL_MARGIN, SAME_VALUE, Options, Starts, maximize, restarts
