"""Variational approximations."""
