"""Conditions that all vectorized chains or members share.

Under `vmap`, a `lax.cond` or `switch` on a value of each replica's own runs every branch.
"""

from jax import Array
from jax.custom_batching import custom_vmap


@custom_vmap
def in_any_replica(condition: Array) -> Array:
    """The condition itself, or under `vmap` one value for all."""
    return condition


@in_any_replica.def_vmap
def _over_replicas(size: int, is_batched: list[bool], condition: Array) -> tuple[Array, bool]:
    return in_any_replica(condition.any(0) if is_batched[0] else condition), False
