"""Predictions for new rows, and what drives them."""
