"""Optimizers and checkpoints."""

from probgraph.train.optimizer import Optimizer
from probgraph.train.saver import Saver
from probgraph.train.updates import (
    AdamOptimizer,
    GradientDescentOptimizer,
    MomentumOptimizer,
    RMSPropOptimizer,
)

__all__ = [
    "AdamOptimizer",
    "GradientDescentOptimizer",
    "MomentumOptimizer",
    "Optimizer",
    "RMSPropOptimizer",
    "Saver",
]
