"""Derivatives: reverse mode, forward mode by double reverse, and what follows from them."""

from probgraph.autodiff.forward import forward, fwd_gradients
from probgraph.autodiff.jacobians import hessian, jacobian
from probgraph.autodiff.reverse import backward, gradients

__all__ = ["backward", "forward", "fwd_gradients", "gradients", "hessian", "jacobian"]
