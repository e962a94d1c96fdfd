"""What a fit is given: observations, their weights and windows, and covariates."""
