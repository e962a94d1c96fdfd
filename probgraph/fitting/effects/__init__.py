"""Random effects and smooths: parameters that are integrated out of the likelihood."""
