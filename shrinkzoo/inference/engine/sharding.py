"""Sharing a minibatch among several devices."""

from typing import Any

import jax
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from shrinkzoo.runtime.devices import is_random_key, wrap_random_key


def shard_rows[T](arrays: T, mesh: Mesh) -> T:
    """Inside compiled code: give each device a share of the rows."""
    return jax.lax.with_sharding_constraint(
        arrays, NamedSharding(mesh, PartitionSpec(mesh.axis_names))
    )


def copy_to_all[T](tree: T, mesh: Mesh) -> T:
    """From this process' own arrays, which must be the same in all."""
    whole = NamedSharding(mesh, PartitionSpec())

    def copy(leaf: Any) -> Any:
        if not isinstance(leaf, jax.Array):
            return leaf
        if is_random_key(leaf):
            return wrap_random_key(copy(jax.random.key_data(leaf)))
        return jax.make_array_from_callback(leaf.shape, whole, lambda _: leaf)

    return jax.tree.map(copy, tree)


def keep_whole[T](tree: T, mesh: Mesh) -> T:
    """Inside compiled code: have every device hold all of it."""
    return jax.lax.with_sharding_constraint(tree, NamedSharding(mesh, PartitionSpec()))
