"""The Kullback-Leibler divergence and the cross-entropy of two laws."""

from probgraph.distributions.divergences.dispatch import cross_entropy, kl_divergence

__all__ = ["cross_entropy", "kl_divergence"]
