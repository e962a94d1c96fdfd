"""What follows a fit: intervals, resampling, tests, comparisons, and their tables."""
