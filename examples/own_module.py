"""A convolutional Flax network for 8 × 8 digits, pruned and compared."""

import jax
from flax import nnx
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import shrinkzoo as sz


class Convolutional(nnx.Module):
    def __init__(self, rngs: nnx.Rngs) -> None:
        self.convolve = nnx.Conv(1, 6, (3, 3), strides=2, rngs=rngs)
        self.classify = nnx.Linear(6 * 4 * 4, 3, rngs=rngs)

    def __call__(self, rows: jax.Array) -> jax.Array:
        maps = nnx.relu(self.convolve(rows.reshape(-1, 8, 8, 1)))
        return self.classify(maps.reshape(len(rows), -1))


X, y = load_digits(n_class=3, return_X_y=True)
X, new_X, y, new_y = train_test_split(X / 16, y, train_size=400, random_state=0)

module = Convolutional(nnx.Rngs(0))
method = "vadam(steps=2000, batch_size=50, mc_samples=1)"
fit = sz.fit(X, y, model=module, likelihood="categorical", method=method, standardize=False)
small = fit.prune()
print(sz.compare({"whole": fit, "pruned": small}).table["parameters"])
print(sz.frontier({"whole": [fit], "pruned": small}, new_X, new_y))
