"""Draws of one coefficient after another, each under its exact prior.

A coefficient's cavity is conditional on those that are drawn already, while the sites stand in for
the priors of those to come. So its law is not Gaussian, it can be exactly zero, and later
coefficients make up for it, as collinear predictors require. A copula would break that.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.linalg import cho_solve
from scipy.special import ndtri

from shrinkzoo.inference.approx.ep.gaussian import Cavities, Normals
from shrinkzoo.inference.gaussian.linalg import cholesky

BLOCK = 24  # coefficients whose dependence on earlier ones is one matrix product
_GOLDEN = (5**0.5 - 1) / 2


class Mixtures(NamedTuple):
    """A prior for each draw that all coefficients share: normal, with one of these variances."""

    variances: Any
    masses: Any  # (variances, draws)

    def take(self, part: slice) -> "Mixtures":
        return self

    def choose(
        self, place: Array, drawn: Array, cavities: Cavities, uniform: Array
    ) -> tuple[Normals, Array]:
        """The normal prior of each draw, and the log of its chance over that of being chosen."""
        variances = self.variances[:, None]
        left = 1 / (1 + variances * cavities.precision)
        exponents = jnp.where(self.masses > 0, cavities.pull[None] ** 2 * variances * left / 2, 0)
        top = exponents.max(0)
        weights = self.masses * jnp.sqrt(left) * jnp.exp(exponents - top[None])
        totals = jnp.tri(len(weights)) @ weights
        picked = jnp.sum(totals[:-1] <= (uniform * totals[-1])[None], axis=0)
        variance = self.variances[picked]
        inflation = 1 + variance * cavities.precision
        own = (cavities.pull**2 * variance / inflation - jnp.log(inflation)) / 2
        return Normals(0.0, variance), jnp.log(totals[-1]) + top - own


class Gaussians(NamedTuple):
    """A normal prior for each coefficient and draw. Its mean may follow the coefficients before."""

    variances: Any  # (coefficients, draws)
    slopes: Any  # (coefficients, lags, draws), on the one before, the one before that, and so on

    def take(self, part: slice) -> "Gaussians":
        return Gaussians(*(_padded(x[part]) for x in self))

    def choose(
        self, place: Array, drawn: Array, cavities: Cavities, uniform: Array
    ) -> tuple[Normals, Array]:
        earlier = drawn[place - 1 - jnp.arange(self.slopes.shape[1])]
        mean = jnp.sum(self.slopes[place] * earlier, axis=0)
        return Normals(mean, self.variances[place]), jnp.zeros_like(uniform)


class Stage(NamedTuple):
    """Coefficients with one kind of prior. No block may split a run of `together` of them."""

    places: np.ndarray
    prior: Mixtures | Gaussians
    together: int = 1

    def parts(self) -> Iterator[slice]:
        size = BLOCK - BLOCK % self.together
        return (slice(start, start + size) for start in range(0, len(self.places), size))


class Variates(NamedTuple):
    """On axes (coefficient, draw)."""

    uniform: Any
    normal: Any

    @classmethod
    def in_batches(
        cls, width: int, size: int, batches: int, rng: np.random.Generator
    ) -> Iterator["Variates"]:
        """Together they form a shuffled lattice, so that rare large draws get their due."""
        count = size * batches
        ranks = rng.permuted(np.tile(np.arange(count, dtype=np.int32), (width, 1)), axis=1)
        first, second = rng.random((2, width, 1))
        for own in np.hsplit(ranks, batches):
            yield cls((own + first) / count, ndtri((own * _GOLDEN + second) % 1))


class Drawn(NamedTuple):
    """On axes (coefficient, draw)."""

    values: Any
    variances: Any  # of their normal priors
    log_ratios: Any  # of the prior density to that from which they were drawn


class _Conditionals(NamedTuple):
    """A block's cavities. A pull is linear in (1, −δ, −the predictors so far, −the block)."""

    precision: Array
    pulls: Array
    coupling: Array  # to the block's earlier coefficients
    columns: Array


def draw_in_sequence(
    factor: np.ndarray,
    pulls: np.ndarray,
    sites: Normals,
    stages: Sequence[Stage],
    shifts: np.ndarray,
    variates: Variates,
) -> Iterator[tuple[np.ndarray, Drawn]]:
    """Block after block, with its places.

    The rows are given by a form's `factor` and `pulls`. Each draw has `shifts` δ of the
    likelihood's reals.
    """
    blocks = [(stage, part) for stage in stages for part in stage.parts()]
    length = factor.shape[1]
    ahead = np.eye(length), np.zeros((length, pulls.shape[1]))
    conditionals = []
    for stage, part in reversed(blocks):
        own = jax.tree.map(lambda x, y=stage.places[part]: _padded(x[y]), (factor, pulls, sites))
        ahead, found = _look_ahead(*ahead, *own)
        conditionals.append(found)

    count = len(shifts)
    given = np.vstack([np.ones(count), -shifts.T, np.zeros((length, count))])
    for stage, part in blocks:
        places = stage.places[part]
        block = conditionals.pop()
        drawn = _draw_block(
            block._replace(pulls=None, columns=None),
            _pulls(block, given),
            stage.prior.take(part),
            Variates(*(_padded(x[places]) for x in variates)),
        )
        given = _given(block, given, drawn.values)
        yield places, Drawn(*(np.asarray(x)[: len(places)] for x in drawn))


def _padded(array: np.ndarray) -> np.ndarray:
    return np.pad(array, [(0, BLOCK - len(array))] + [(0, 0)] * (array.ndim - 1))


@jax.jit
def _look_ahead(
    metric: Array, explained: Array, columns: Array, pulls: Array, sites: Normals
) -> tuple[tuple[Array, Array], _Conditionals]:
    """Integrate out one more block under its sites, from the last to the first.

    `metric` is the rows' precision once the later blocks are, and `explained` their share of the
    predictors.
    """
    weighted = columns @ metric
    gram = weighted @ columns.T
    pulls = pulls - columns @ explained
    width = pulls.shape[1]

    def eliminate(table: Array, place: Array) -> tuple[Array, Array]:
        row = table[place]
        variance = sites.variance[place]
        response = (variance * row).at[BLOCK].add(sites.mean[place])
        response /= 1 + variance * jnp.maximum(row[place], 0.0)
        return table - jnp.outer(table[:, place], response), row

    whole = jnp.hstack([gram, pulls, weighted])
    rows = jax.lax.scan(eliminate, whole, jnp.arange(BLOCK), reverse=True)[1]
    own, outer = rows[:, :BLOCK], rows[:, BLOCK:]
    precision = jnp.maximum(own.diagonal(), 0.0)
    conditionals = _Conditionals(precision, outer, jnp.tril(own, -1), columns)

    sds = jnp.sqrt(sites.variance)[:, None]
    root = cholesky(sds * gram * sds.T + jnp.eye(BLOCK))
    excess = whole[:, BLOCK:].at[:, 0].add(-gram @ sites.mean)
    solved = (sds * cho_solve((root, True), sds * excess)).at[:, 0].add(sites.mean)
    change = weighted.T @ solved
    return (metric - change[:, width:], explained + change[:, :width]), conditionals


@jax.jit
def _pulls(block: _Conditionals, given: Array) -> Array:
    return block.pulls @ given


@jax.jit
def _given(block: _Conditionals, given: Array, values: Array) -> Array:
    return given.at[-block.columns.shape[1] :].add(-block.columns.T @ values)


@jax.jit
def _draw_block(
    block: _Conditionals, pulls: Array, prior: Mixtures | Gaussians, variates: Variates
) -> Drawn:
    def draw(values: Array, place: Array) -> tuple[Array, list[Array]]:
        cavities = Cavities(block.precision[place], pulls[place] - block.coupling[place] @ values)
        normal = variates.normal[place]
        chosen, log_ratio = prior.choose(place, values, cavities, variates.uniform[place])
        inflation = 1 + chosen.variance * cavities.precision
        # In sds of the prior, which may be zero.
        sd = jnp.sqrt(chosen.variance)
        mean = sd * (cavities.pull - cavities.precision * chosen.mean) / inflation
        standard = mean + normal / jnp.sqrt(inflation)
        log_ratio += (normal**2 - standard**2 - jnp.log(inflation)) / 2
        return values.at[place].set(chosen.mean + sd * standard), [chosen.variance, log_ratio]

    values, others = jax.lax.scan(draw, jnp.zeros_like(pulls), jnp.arange(BLOCK))
    return Drawn(values, *others)
