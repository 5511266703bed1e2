"""Checks of the model against the data. Those of the computation are in `diagnostics`."""
