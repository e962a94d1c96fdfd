"""Tails, quantiles, moments and modes of laws that have no formula for them."""
