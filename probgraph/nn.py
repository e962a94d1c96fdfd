"""Activations and losses for networks and classifiers."""

from probgraph.ops.nn import (
    l2_normalize,
    log_softmax,
    relu,
    sigmoid_cross_entropy_with_logits,
    softmax,
    sparsemax,
    sparsemax_loss,
)

__all__ = [
    "l2_normalize",
    "log_softmax",
    "relu",
    "sigmoid_cross_entropy_with_logits",
    "softmax",
    "sparsemax",
    "sparsemax_loss",
]
