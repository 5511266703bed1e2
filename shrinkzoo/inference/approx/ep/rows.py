"""The likelihood's sites. Its parameters are expanded to second order, on the real line."""

from collections.abc import Iterator
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from shrinkzoo.inference.approx.ep.gaussian import Normals, RowSites
from shrinkzoo.inference.engine.parameters import parameters_at
from shrinkzoo.inference.glm.expansion import OFF_ZERO
from shrinkzoo.inference.glm.fitting import triangular
from shrinkzoo.models.arrays import Tree
from shrinkzoo.models.likelihoods import Likelihood
from shrinkzoo.models.rows import Rows
from shrinkzoo.runtime.compiling import LIGHT_COMPILE
from shrinkzoo.runtime.memory import blocks

_NODES = 25, 301  # of a row's quadrature: as a rule, and under a broad cavity
_BROAD = 3.0  # an sd that is large beside the bend in a link, which may be far from the mode
_REACH = 6.0  # of those, in sds of the cavity
_NEWTON_STEPS = 8
_BLOCK_NODES = 150_000


class Predictors(NamedTuple):
    """The rows' marginals under the Gaussian, given the likelihood's parameters."""

    mean: np.ndarray
    variance: np.ndarray
    sharpness: float


class RowFactors(Protocol):
    columns: np.ndarray  # (coefficients, rows)
    is_exact: bool  # whether the sites are the likelihood itself, given its parameters

    def sites(self, reals: np.ndarray, old: RowSites, predictors: Predictors) -> RowSites:
        """Those that match the tilted moments. They leave out the prior of the parameters."""

    def log_likelihood(self, predictors: np.ndarray, reals: np.ndarray) -> np.ndarray:
        """Of each draw, up to a constant."""


class NormalRows:
    """Gaussian noise, for which a tall table is as good as its triangular factor."""

    is_exact = True

    def __init__(self, likelihood: Likelihood, rows: Rows, columns: np.ndarray) -> None:
        roots = np.sqrt(rows.weights)
        table = triangular(columns.T, rows.response["y"][:, None], roots)
        self.columns = np.ascontiguousarray(table[:, :-1].T)
        self._y = table[:, -1]
        self._total = rows.weights.sum()
        self._known_noise = likelihood.options()["noise"]

    def sites(self, reals: np.ndarray, old: RowSites, predictors: Predictors) -> RowSites:
        precision = np.full(len(self._y), self._noise(reals) ** -2)
        residuals = self._y - predictors.mean
        misfit = precision @ (residuals**2 + predictors.variance)
        coupling = np.outer(2 * precision * residuals, np.ones(len(reals)))
        slope = misfit - self._total + predictors.mean @ coupling
        hessian = 2 * (misfit - predictors.sharpness) * np.eye(len(reals))
        return RowSites(precision, precision * self._y, coupling, slope, hessian)

    def log_likelihood(self, predictors: np.ndarray, reals: np.ndarray) -> np.ndarray:
        noise = self._noise(reals)
        misfit = np.sum((self._y - predictors) ** 2, axis=1)
        return -misfit / noise**2 / 2 - self._total * np.log(noise)

    def _noise(self, reals: np.ndarray) -> Any:
        return self._known_noise or np.exp(reals[..., 0])


class QuadratureRows:
    """Any other likelihood, by one quadrature over each row's predictor."""

    is_exact = False

    def __init__(self, likelihood: Likelihood, rows: Rows, columns: np.ndarray) -> None:
        self.columns = columns
        self._likelihood = likelihood
        self._rows = _Row(rows.response, rows.weights, rows.offsets)

    def sites(self, reals: np.ndarray, old: RowSites, predictors: Predictors) -> RowSites:
        variance = np.maximum(predictors.variance, 1e-14 * predictors.mean**2 + 1e-200)
        variance = variance / np.maximum(1 - old.precision * variance, 1e-8)
        mean = predictors.mean - variance * (old.pull - old.precision * predictors.mean)
        by_row = self._rows, Normals(mean, variance), predictors.mean
        is_broad = variance > _BROAD**2
        groups = np.flatnonzero(~is_broad), np.flatnonzero(is_broad)
        parts = [
            part
            for rows, nodes in zip(groups, _NODES, strict=True)
            for part in self._matched(reals, by_row, rows, nodes)
        ]
        order = np.argsort(np.concatenate(groups))
        sites = RowSites(*(np.concatenate(x)[order] for x in zip(*parts, strict=True)))
        return sites._replace(slope=sites.slope.sum(0), hessian=sites.hessian.sum(0))

    def _matched(
        self, reals: np.ndarray, by_row: Any, rows: np.ndarray, nodes: int
    ) -> Iterator[RowSites]:
        """A block of these rows at a time. Blocks are padded, so that few shapes are compiled."""
        most = min(_BLOCK_NODES // nodes, self.columns.shape[1])
        size = 1 << (most - 1).bit_length()
        for part in blocks(len(rows), 1, size):
            block = jax.tree.map(itemgetter(np.resize(rows[part], size)), by_row)
            found = jax.device_get(_match(nodes, self._likelihood, reals, *block))
            yield RowSites(*(x[: part.stop - part.start] for x in found))

    def log_likelihood(self, predictors: np.ndarray, reals: np.ndarray) -> np.ndarray:
        return np.asarray(_totals(self._likelihood, self._rows, predictors, reals))


class _Row(NamedTuple):
    response: Any
    weight: Any
    offset: Any

    def log_density(self, likelihood: Likelihood, predictor: Array, parameters: Tree) -> Array:
        return self._ask(likelihood.log_prob, predictor, parameters)

    def information(self, likelihood: Likelihood, predictor: Array, parameters: Tree) -> Array:
        return self._ask(likelihood.information, predictor, parameters)

    def _ask(self, function: Any, predictor: Array, parameters: Tree) -> Array:
        response = {name: value[None] for name, value in self.response.items()}
        full = (predictor + self.offset + OFF_ZERO).reshape(1, 1)
        return self.weight * function(full, parameters, response).reshape(())


@jax.jit(compiler_options=LIGHT_COMPILE)
@partial(jax.vmap, in_axes=(None, None, 0, 0))
def _totals(likelihood: Likelihood, rows: _Row, predictor: Array, reals: Array) -> Array:
    parameters = parameters_at(likelihood, reals)[0]
    full = (predictor + rows.offset)[:, None]
    return rows.weight @ likelihood.log_prob(full, parameters, rows.response)


@jax.jit(static_argnums=0, compiler_options=LIGHT_COMPILE)
def _match(count: int, likelihood: Likelihood, reals: Array, *by_row: Any) -> RowSites:
    return jax.vmap(partial(_match_row, count, likelihood, reals))(*by_row)


def _match_row(
    count: int, likelihood: Likelihood, reals: Array, row: _Row, cavity: Normals, start: Array
) -> RowSites:
    """One row's site is the regression of its scores on its predictor, under the tilted law.

    That matches the moments, with no cancellation however narrow or wide the cavity is.
    """

    def log_density(predictor: Array, reals: Array) -> Array:
        return row.log_density(likelihood, predictor, parameters_at(likelihood, reals)[0])

    parameters = parameters_at(likelihood, reals)[0]
    nodes, log_widths = _nodes(count, likelihood, parameters, row, cavity, start)
    with_scores = jax.vmap(jax.value_and_grad(log_density, (0, 1)), (0, None))
    values, (scores, own_scores) = with_scores(nodes, reals)
    weights = jax.nn.softmax(values + log_widths - (nodes - cavity.mean) ** 2 / cavity.variance / 2)
    mean = weights @ nodes
    leverage = weights * (nodes - mean)
    variance = leverage @ (nodes - mean)
    slope = weights @ own_scores
    spread = own_scores - slope[None]
    # A site of negative precision, as an outlier has under a Student-t, could spoil the Gaussian.
    precision = jnp.maximum(-leverage @ (scores - weights @ scores) / variance, 0.0)
    coupling = -leverage @ spread / variance
    hessian = variance * jnp.outer(coupling, coupling) - (spread.T * weights[None]) @ spread
    if len(reals):
        expected = lambda x: weights @ jax.vmap(log_density, (0, None))(nodes, x)  # noqa: E731
        hessian -= jax.jacfwd(jax.jacfwd(expected))(reals)
    pull = weights @ scores + precision * mean
    return RowSites(precision, pull, coupling, slope + mean * coupling, hessian)


def _nodes(
    count: int, likelihood: Likelihood, parameters: Tree, row: _Row, cavity: Normals, start: Array
) -> tuple[Array, Array]:
    """Close together at the tilted law's mode, and reaching as far as the cavity does."""
    score = jax.grad(lambda x: row.log_density(likelihood, x, parameters))

    def precision_at(predictor: Array) -> Array:
        return row.information(likelihood, predictor, parameters) + 1 / cavity.variance

    def step(_: int, predictor: Array) -> Array:
        slope = score(predictor) - (predictor - cavity.mean) / cavity.variance
        longest = likelihood.longest_step or (2.0 if likelihood.separable else jnp.inf)
        return predictor + jnp.clip(slope / precision_at(predictor), -longest, longest)

    mode = jax.lax.fori_loop(0, _NEWTON_STEPS, step, start)
    unit = 2 * precision_at(mode) ** -0.5
    angles = jnp.linspace(-1, 1, count) * jnp.arcsinh(_REACH * jnp.sqrt(cavity.variance) / unit)
    return mode + unit * jnp.sinh(angles), jnp.log(jnp.cosh(angles))
