"""Logs for TensorBoard."""

from probgraph.viz.tensorboard import FileWriter

__all__ = ["FileWriter"]
