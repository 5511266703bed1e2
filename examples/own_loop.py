"""VADAM-ARD in a plain Optax training loop."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from shrinkzoo.inference import Vadam

rng = np.random.default_rng(0)
X = rng.normal(size=(1000, 10))
y = 2 * X[:, 0] - X[:, 1] + 3 + rng.normal(size=1000)


def loss(params: Any, X: jax.Array, y: jax.Array) -> jax.Array:
    """The mean negative log likelihood."""
    return optax.l2_loss(X @ params["weight"] + params["bias"], y).mean()


params = {"weight": jnp.zeros(10), "bias": jnp.zeros(())}
method = Vadam(steps=4000, batch_size=50)
optimizer = method.optax(num_rows=len(X), prior="ard", mask={"weight": True, "bias": False})
state = optimizer.init(params)


@jax.jit
def step(params: Any, state: Any, key: jax.Array, X: jax.Array, y: jax.Array) -> tuple[Any, Any]:
    gradients = jax.grad(loss)(optimizer.sample(key, params, state), X, y)
    updates, state = optimizer.update(gradients, state, params)
    return optax.apply_updates(params, updates), state


keys = iter(jax.random.split(jax.random.key(0), 4000))
for _ in range(200):
    for rows in rng.permutation(1000).reshape(-1, 50):
        params, state = step(params, state, next(keys), X[rows], y[rows])

sds = optimizer.sds(params, state)
print("kept:", np.flatnonzero(abs(params["weight"]) > 3 * sds["weight"]))
