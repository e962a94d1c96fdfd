"""Plots, drawings of graphs, and TensorBoard logs."""
