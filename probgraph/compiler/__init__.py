"""Sums a function of parameters over rows of data, with its gradient and Hessian."""

from probgraph.compiler.batches import BatchedSum, can_batch
from probgraph.compiler.blocks import BLOCK_ROWS, BlockSum, block_sums
from probgraph.compiler.graphs import MixesRows, detach_constants, graph_key, row_axes, with_columns
from probgraph.compiler.plans import Plans, RowFunction
from probgraph.compiler.smoothing import Statement
from probgraph.compiler.summand import FLOAT, NOT_ASKED, Request, Sums, Variant, pure, total
from probgraph.compiler.threads import Mapper
