"""The sweep itself, in Numba. It knows a prior by its tables, and a likelihood by its family."""
