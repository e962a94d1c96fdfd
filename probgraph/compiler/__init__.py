"""Sums a function of parameters over rows of data, with its gradient and Hessian."""

from probgraph.compiler.batches import BatchedSum
from probgraph.compiler.blocks import BLOCK_ROWS, BlockSum, Mapper, block_sums
from probgraph.compiler.graphs import detach_constants, graph_key, row_axes
from probgraph.compiler.plans import Plans, RowFunction
from probgraph.compiler.summand import FLOAT, NOT_ASKED, Request, Sums, Variant, pure, total

__all__ = [
    "BLOCK_ROWS",
    "FLOAT",
    "NOT_ASKED",
    "BatchedSum",
    "BlockSum",
    "Mapper",
    "Plans",
    "Request",
    "RowFunction",
    "Sums",
    "Variant",
    "block_sums",
    "detach_constants",
    "graph_key",
    "pure",
    "row_axes",
    "total",
]
