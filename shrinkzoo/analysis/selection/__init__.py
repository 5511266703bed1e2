"""Which predictors matter."""
