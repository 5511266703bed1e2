"""The modes of a linear model's posterior: where chains start, how they cross, and a check."""
