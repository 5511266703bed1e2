"""A point mass at a cost that follows the number of columns that are included.

It is the same chain as the dense one, for as long as they fit in `capacity`.
"""

from dataclasses import dataclass, field

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.linalg import cho_solve

from shrinkzoo.inference.gaussian.linalg import Regression, Tall, Wide
from shrinkzoo.inference.mcmc.gibbs.scan import Menu, choose

_WINDOW = 128  # columns that are judged at once, up to the first that changes


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Sparse:
    """Stands in for `rows`, but works with the weights of non-zero variance alone."""

    rows: Regression
    capacity: int = field(metadata={"static": True})

    @property
    def squares(self) -> Array:
        return self.rows.squares

    def products(self, index: Array) -> Array:
        return self.rows.products(index)

    def kernel(self, variances: Array) -> Array:
        return jnp.zeros(())

    def evidence(self, kernel: Array, variances: Array, noise: Array) -> Array:
        indices, kept, part = self._included(variances)
        sds = jnp.sqrt(kept)
        root = part.root(sds, noise)
        scaled = cho_solve((root, True), sds * part.pull / noise**2)
        weights = jnp.zeros_like(variances).at[indices].add(sds * scaled)
        wide = isinstance(self.rows, Wide)
        misfit = self._take(indices).misfit(sds * scaled) if wide else self.rows.misfit(weights)
        return -(misfit / noise**2 + scaled @ scaled) / 2 - jnp.log(root.diagonal()).sum()

    def draw(self, kernel: Array, variances: Array, noise: Array, standard: Array) -> Array:
        indices, kept, part = self._included(variances)
        return jnp.zeros_like(variances).at[indices].add(part.draw(kernel, kept, noise, standard))

    def scan(self, variances: Array, noise: Array, menu: Menu) -> tuple[Array, Array]:
        """As `scan.scan`, and the most weights that were included at once."""
        count = len(menu.current)
        squares = self.squares / noise**2

        def advance(state: tuple[Array, ...]) -> tuple[Array, ...]:
            start, variances, chosen, most = state
            window = jnp.minimum(start + jnp.arange(min(_WINDOW, count)), count - 1)
            precision, pull = self._left_out(variances, noise, window, squares[window])
            part = jax.tree.map(lambda array: array[window], menu)
            choices = choose(precision, pull, part.variances, part.log_prior, part.uniform)
            changes = choices != chosen[window]
            first = jnp.where(changes.any(), changes.argmax(), len(window) - 1)
            variances = variances.at[window[first]].set(part.variances[first, choices[first]])
            most = jnp.maximum(most, jnp.count_nonzero(variances))
            return window[first] + 1, variances, chosen.at[window[first]].set(choices[first]), most

        start: tuple[Array, ...] = (
            jnp.array(0),
            variances,
            menu.current,
            jnp.count_nonzero(variances),
        )
        end = jax.lax.while_loop(lambda x: (x[0] < count) & (x[3] <= self.capacity), advance, start)
        return end[2], end[3]

    def _left_out(
        self, variances: Array, noise: Array, window: Array, squares: Array
    ) -> tuple[Array, Array]:
        """S and Q of each column in the window."""
        indices, kept, part = self._included(variances)
        sds = jnp.sqrt(kept)
        root = part.root(sds, noise)
        inverse = cho_solve((root, True), jnp.eye(self.capacity))
        scaled = inverse @ (sds * part.pull) / noise**2
        cross, pulls = self._cross(window, indices)
        cross = cross * sds[None] / noise**2
        outside = squares - jnp.sum(cross @ inverse * cross, 1), pulls / noise**2 - cross @ scaled
        slot = jnp.argmax(window[:, None] == indices[None], axis=1)
        own = inverse.diagonal()[slot]
        inside = (1 / own - 1) / kept[slot], scaled[slot] / (own * sds[slot])
        return jax.tree.map(lambda a, b: jnp.where(variances[window] > 0, a, b), inside, outside)

    def _included(self, variances: Array) -> tuple[Array, Array, Tall]:
        """Their indices and variances, padded with zeros, and the regression on them alone."""
        totals = jnp.cumsum(variances > 0)
        ranks = jnp.arange(self.capacity)
        indices = jnp.searchsorted(totals, ranks, side="right").clip(max=len(variances) - 1)
        gram, pulls = self._cross(indices, indices)
        part = Tall(gram, jnp.zeros(self.capacity), pulls, jnp.zeros(()))
        return indices, jnp.where(ranks < totals[-1], variances[indices], 0.0), part

    def _cross(self, some: Array, others: Array) -> tuple[Array, Array]:
        """The products of some columns with others, and with the response."""
        if isinstance(self.rows, Tall):
            gram = self.rows.gram[some]
            return gram[:, others], self.rows.slope[some] + gram @ self.rows.origin
        columns = self.rows.columns[some]
        return columns @ self.rows.columns[others].T, columns @ self.rows.response

    def _take(self, indices: Array) -> Wide:
        assert isinstance(self.rows, Wide)
        return Wide(self.rows.inputs[:, indices], self.rows.response)
