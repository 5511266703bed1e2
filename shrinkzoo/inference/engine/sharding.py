"""How a target's rows reach a minibatch method: in chunks from disk, and over several devices."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import jax
from jax.sharding import Mesh, NamedSharding, PartitionSpec


@dataclass(frozen=True)
class Stream:
    """The target's own rows are a sample. Each chunk has as many, and stands for all the rows."""

    chunks: int  # per epoch
    read: Callable[[int], dict[str, Any]] = field(compare=False)  # the arrays of the n-th chunk


def split_rows[T](arrays: T, mesh: Mesh) -> T:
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
        if jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key):
            return jax.random.wrap_key_data(copy(jax.random.key_data(leaf)), impl="threefry2x32")
        return jax.make_array_from_callback(leaf.shape, whole, lambda _: leaf)

    return jax.tree.map(copy, tree)


def keep_whole[T](tree: T, mesh: Mesh) -> T:
    """Inside compiled code: have every device hold all of it."""
    return jax.lax.with_sharding_constraint(tree, NamedSharding(mesh, PartitionSpec()))
