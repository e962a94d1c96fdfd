"""The numerical methods behind the special functions: float64 NumPy, no graph."""
