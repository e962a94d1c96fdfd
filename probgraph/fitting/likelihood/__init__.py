"""The log-likelihood and its derivatives: traced, compiled, and summed over blocks of rows."""
