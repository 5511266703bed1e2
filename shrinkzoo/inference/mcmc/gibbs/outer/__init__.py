"""A second step around the Numba kernel's, for all that is no coefficient of a plain regression.

The kernel is handed a regression, given the group-level sds, each smooth's shape and the
likelihood's cuts or baseline. `step` then updates those in JAX, by the NumPyro model's densities.
"""
