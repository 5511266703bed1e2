"""Barely shrunk fits of a linear predictor, by which posteriors are started and checked."""
