"""Finding the maximum, and deciding what has been found."""
