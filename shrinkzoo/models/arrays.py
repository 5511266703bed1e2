"""Names for the containers of arrays that the whole package passes around."""

import numpy as np
from jax import Array

type Shape = tuple[int, ...]
type Tree = dict[str, Array]  # on a device
type Arrays = dict[str, np.ndarray]  # on the host
