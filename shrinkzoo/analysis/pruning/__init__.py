"""Which weights a fit can do without."""
