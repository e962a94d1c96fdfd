"""Regressions: a formula for any parameter, its coding of a frame, and the model that results."""
