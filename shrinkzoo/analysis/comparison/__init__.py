"""Fits side by side: agreement with a reference posterior, and predictive scores."""
