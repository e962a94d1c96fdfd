"""Derivatives: reverse mode, forward mode by double reverse, and gradients that users state."""

from probgraph.autodiff.custom import custom_gradient
from probgraph.autodiff.forward import forward, fwd_gradients
from probgraph.autodiff.reverse import backward, gradients

__all__ = ["backward", "custom_gradient", "forward", "fwd_gradients", "gradients"]
