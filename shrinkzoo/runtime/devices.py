"""Where and in what precision JAX computes, set without touching the caller's global settings."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh

from shrinkzoo.errors import InputError

ABREAST = 16  # networks that an accelerator works on at once
_GENERATOR = "threefry2x32"

type Device = Any  # jax.Device, which type checkers cannot see


def find_device(device: str | Device | None = None) -> Device:
    """The device meant by "cpu", "gpu", "gpu:1" or a `jax.Device`; by None, JAX's default."""
    if device is None:
        device = jax.config.jax_default_device or jax.default_backend()
    mesh = find_mesh(device)
    if mesh is not None:
        return mesh.local_devices[0]
    if isinstance(device, jax.Device):
        return device
    platform, _, index = str(device).strip().lower().partition(":")
    if platform not in ("cpu", "gpu", "cuda", "tpu") or not (index or "0").isdecimal():
        raise InputError(
            f"device must be 'cpu', 'gpu', such as 'gpu:1', or 'all', but is {device!r}."
        )
    try:
        return jax.local_devices(backend=platform)[int(index or 0)]
    except (RuntimeError, IndexError):
        raise InputError(
            f"There is no device {device!r}: JAX found {', '.join(device_names())}. "
            "A GPU needs an NVIDIA driver and shrinkzoo's 'cuda' extra."
        ) from None


def find_mesh(device: Any) -> Mesh | None:
    """The devices meant by "all", on every host, or by a `jax.sharding.Mesh`."""
    if isinstance(device, str) and device.strip().lower() == "all":
        return Mesh(np.array(jax.devices()), "rows")
    # A mesh from jax.make_mesh has explicit axes, which would ask every operation for a sharding.
    return Mesh(device.devices.ravel(), "rows") if isinstance(device, Mesh) else None


def name_of(device: Device) -> str:
    return f"{device.platform}:{jax.local_devices(backend=device.platform).index(device)}"


def device_names() -> list[str]:
    platforms = dict.fromkeys([jax.default_backend(), "cpu"])
    return [name_of(x) for platform in platforms for x in jax.local_devices(backend=platform)]


@contextmanager
def computing_on(device: Device | None = None, double: bool = True) -> Iterator[None]:
    """Compute in float64 or float32, with exact matrix products. Threads do not inherit this."""
    with (
        jax.enable_x64(double),
        jax.default_matmul_precision("highest"),
        jax.default_device(find_device(device)),
    ):
        yield


def map_networks(function: Callable[[Any], Any], items: Any) -> Any:
    """One at a time on a CPU, as hidden layers are too wide to hold for all. A GPU takes more."""
    each = partial(jax.lax.map, function)
    return jax.lax.platform_dependent(items, cpu=each, default=partial(each, batch_size=ABREAST))


def random_key(seed: int) -> jax.Array:
    """A key whose stream does not depend on the caller's choice of default generator."""
    return jax.random.key(seed, impl=_GENERATOR)


def is_random_key(leaf: object) -> bool:
    dtype = getattr(leaf, "dtype", None)
    return dtype is not None and jax.dtypes.issubdtype(dtype, jax.dtypes.prng_key)


def wrap_random_key(bits: jax.Array) -> jax.Array:
    """The key whose `jax.random.key_data` these are."""
    return jax.random.wrap_key_data(bits, impl=_GENERATOR)
