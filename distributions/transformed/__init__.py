"""The image of a law under a bijector."""

from probgraph.distributions.transformed.law import TransformedDistribution

__all__ = ["TransformedDistribution"]
