"""What optimizers share, and the posterior mode."""
