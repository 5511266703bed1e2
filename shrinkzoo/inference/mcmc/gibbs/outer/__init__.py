"""A second step around the Numba kernel's, for all that is no coefficient of a plain regression.

The kernel is handed a regression, given the group-level sds, each smooth's shape and the
likelihood's cuts or baseline. An outer step then updates those: `general` does so in JAX, by the
NumPyro model's densities, and `one_variance` in NumPy, for the simplest mixed model.
"""
