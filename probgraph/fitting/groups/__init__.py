"""Many small fits of one model at once."""
