"""Differentiable linear algebra on the last two axes; the axes before them broadcast."""

from probgraph.ops.diagonals import band_part, diag, diag_part
from probgraph.ops.linalg import cholesky, slogdet, solve, triangular_solve

__all__ = ["band_part", "cholesky", "diag", "diag_part", "slogdet", "solve", "triangular_solve"]
