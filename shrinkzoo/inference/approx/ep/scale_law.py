"""The law of a coefficient's prior variance on a grid, from any NumPyro hierarchy."""

from dataclasses import replace
from functools import partial
from math import prod
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree
from scipy.special import erf

from shrinkzoo.inference.approx.ep.cloud import NODES
from shrinkzoo.inference.approx.ep.gaussian import Cavities
from shrinkzoo.inference.engine.parameters import parameters_at
from shrinkzoo.inference.engine.sites import at_reals, supports
from shrinkzoo.models.arrays import Tree
from shrinkzoo.models.joint import Target, count_scales
from shrinkzoo.models.priors.base import Context, Shared
from shrinkzoo.runtime.compiling import LIGHT_COMPILE
from shrinkzoo.runtime.memory import blocks

GRID = 64  # variances. The first is zero, for a point mass
MOST_LOCAL_SITES = 3
_LOCAL_NODES = {0: 1, 1: 384, 2: 44, 3: 16}  # of each local site, by their number
_REACH = 80.0  # of a local site, on the real line
_SURVEY = 0.02 * np.sinh(np.linspace(-1, 1, 1025) * np.arcsinh(_REACH / 0.02))
_COARSE = 7  # nodes at either end of the grid, where the data hardly tell scales apart
_NARROW = 12.0  # a range of log sds that the grid can span whole


class Table(NamedTuple):
    """Given each of some values of the hyperparameters."""

    log_prior: np.ndarray  # of the prior's global variables, on the real line
    masses: np.ndarray  # (values, GRID)
    shared: dict[str, np.ndarray]  # those entries that a fit keeps
    scale: np.ndarray  # τ, whether it is learned or fixed

    def take(self, rows: np.ndarray) -> "Table":
        return jax.tree.map(lambda array: array[rows], self)


class _Values(NamedTuple):
    log_prior: Any
    shared: Any
    scale: Any
    inclusion: Any
    log_sds: Any  # for each node of the local sites
    log_densities: Any  # likewise, by site


class ScaleLaw:
    """Hyperparameters are pairs of arrays: reals of the likelihood, and reals of the prior."""

    def __init__(self, target: Target) -> None:
        no_rows: Any = None
        self._target = replace(target, rows=no_rows, stream=None, mesh=None)
        self._has_smooths = bool(target.layout.smooths)
        self.num_globals, self.local_shapes = describe_sites(self._target)
        self.log_sds = np.zeros(GRID - 1)
        self._axes: list[np.ndarray] = []

    @property
    def variances(self) -> np.ndarray:
        return np.append(0.0, np.exp(2 * self.log_sds))

    def adapt(self, reals: np.ndarray, globals: np.ndarray, cavities: Cavities) -> Table:
        """As `table`, once the local sites' nodes and the grid are placed to suit all these."""
        self._axes = self._survey(reals[:1], np.median(globals, axis=0, keepdims=True))
        values = self._evaluate(reals, globals)
        weights = self._weights(values)
        self.log_sds = self._grid(values, weights, cavities)
        return self._binned(values, weights)

    def table(self, reals: np.ndarray, globals: np.ndarray) -> Table:
        each = (self._evaluate(reals[x], globals[x]) for x in blocks(len(reals), 1, NODES))
        parts = [self._binned(values, self._weights(values)) for values in each]
        return jax.tree.map(lambda *leaves: np.concatenate(leaves), *parts)

    def roughened(self, variances: np.ndarray) -> np.ndarray:
        """For each of these, the masses of its product with a squared HalfNormal(1) factor."""
        edges = np.exp((self.log_sds[1:] + self.log_sds[:-1]) / 2)
        sds = np.sqrt(np.maximum(variances, 1e-300))[:, None]
        masses = np.diff(erf(edges / sds / np.sqrt(2)), prepend=0, append=1)
        is_zero = variances[:, None] == 0
        return np.hstack([is_zero, masses * ~is_zero])

    def _grid(self, values: _Values, weights: np.ndarray, cavities: Cavities) -> np.ndarray:
        possible = values.log_sds[weights > 0]
        order = np.argsort(values.log_sds[0])
        middle = values.log_sds[0, order[np.searchsorted(weights[0, order].cumsum(), 0.5)]]
        if np.ptp(possible) < _NARROW and not self._has_smooths:
            return np.linspace(possible.min() - 1e-6, possible.max() + 1e-6, GRID - 1)
        log_errors = -np.log(cavities.precision) / 2
        log_sizes = log_errors + np.log1p(cavities.pull**2 / cavities.precision) / 2
        low = log_errors.min() - 2
        high = min(log_sizes.max() + 1, low + 2 * _NARROW)
        highest = np.clip(middle + 3, high + 5, high + _NARROW)
        return np.concatenate(
            [
                low - np.geomspace(_NARROW, 0.5, _COARSE),
                np.linspace(low, high, GRID - 1 - 2 * _COARSE),
                high + np.geomspace(0.3, highest - high, _COARSE),
            ]
        )

    def _binned(self, values: _Values, weights: np.ndarray) -> Table:
        log_sds = np.where(weights > 0, values.log_sds, 0.0)
        # Above the grid, the evidence falls as 1/sd.
        weights = weights * np.exp(np.minimum(self.log_sds[-1] - log_sds, 0))
        places = np.interp(log_sds, self.log_sds, np.arange(1.0, GRID))
        lower = np.minimum(places.astype(int), GRID - 2)
        cells = (lower + GRID * np.arange(len(lower))[:, None]).ravel()
        upper = (weights * (places - lower)).ravel()
        masses = np.bincount(cells, weights.ravel() - upper, GRID * len(lower))
        masses += np.bincount(cells + 1, upper, GRID * len(lower))
        masses = masses.reshape(-1, GRID) * values.inclusion[:, None]
        masses[:, 0] = 1 - values.inclusion
        log_prior = np.nan_to_num(values.log_prior, nan=-np.inf, posinf=-np.inf, neginf=-np.inf)
        return Table(log_prior, np.nan_to_num(masses), values.shared, values.scale)

    def _survey(self, reals: np.ndarray, globals: np.ndarray) -> list[np.ndarray]:
        """Each local site's nodes: close together at its mode, and far apart in its tails."""
        count = len(self.local_shapes)
        axes = []
        for site, unit in enumerate(np.eye(count)):
            values = _evaluate(self._target, reals, globals, np.outer(_SURVEY, unit))
            density = np.nan_to_num(np.asarray(values.log_densities)[0, :, site], nan=-np.inf)
            peak = _SURVEY[density >= density.max() - 1e-4]
            centre = peak[np.abs(peak).argmin()]
            width = np.clip(np.ptp(_SURVEY[density >= density.max() - 0.5]), 0.01, 2.0)
            reach = min(_REACH, np.ptp(_SURVEY[density >= density.max() - 700]) + 1)
            angles = np.linspace(-1, 1, _LOCAL_NODES[count]) * np.arcsinh(reach / width)
            axes.append(centre + width * np.sinh(angles))
        return axes

    def _evaluate(self, reals: np.ndarray, globals: np.ndarray) -> _Values:
        nodes = np.reshape(
            np.meshgrid(*self._axes, indexing="ij"), (len(self._axes), prod(map(len, self._axes)))
        )
        return jax.device_get(_evaluate(self._target, reals, globals, nodes.T))

    def _weights(self, values: _Values) -> np.ndarray:
        """Of the local nodes. A tail that reaches past them is kept at the last one."""
        shape = -1, *map(len, self._axes)
        total = np.ones(values.log_sds.shape)
        for site, axis in enumerate(self._axes):
            log_density = np.nan_to_num(
                values.log_densities[..., site], nan=-np.inf, posinf=-np.inf
            )
            density = np.moveaxis(np.exp(log_density).reshape(shape), 1 + site, -1)
            weights = density * np.gradient(axis)
            ends = density[..., [0, -1]]
            lacking = np.maximum(1 - weights.sum(-1, keepdims=True), 0)
            weights[..., [0, -1]] += lacking * ends / (ends.sum(-1, keepdims=True) + 1e-12)
            weights /= weights.sum(-1, keepdims=True) + 1e-300
            total *= np.moveaxis(weights, -1, 1 + site).reshape(total.shape)
        return total * np.isfinite(values.log_sds)


def describe_sites(target: Target) -> tuple[int, list[tuple[int, ...]]]:
    """How many reals the prior's global sites take, and each local site's shape."""

    def sites(target: Target) -> tuple[Array, Tree]:
        parameters = supports(target.likelihood.parameters, {})[0]
        origin, unravel = _global_origin(target, parameters)
        shared = at_reals(lambda: _shared(target, parameters), unravel(origin))[0]
        return origin, supports(lambda: target.prior.local_scale(shared), {})[0]

    origin, local = jax.eval_shape(sites, target)
    return origin.size, [site.shape for site in local.values()]


def _shared(target: Target, parameters: Tree) -> Shared:
    count = count_scales(target.prior, target.model.unit_shapes(target.layout))
    if not count:
        return {}
    noise = target.likelihood.noise_sd(parameters)
    return target.prior.shared(Context(noise, target.sample_size, count))


def _global_origin(target: Target, parameters: Tree) -> tuple[Array, Any]:
    values, transforms = supports(lambda: _shared(target, parameters), {})
    shapes = {name: transforms[name].inverse_shape(x.shape) for name, x in values.items()}
    origin, unravel = ravel_pytree({name: jnp.zeros(shape) for name, shape in shapes.items()})
    return origin.astype(float), unravel


@jax.jit(compiler_options=LIGHT_COMPILE)
@partial(jax.vmap, in_axes=(None, 0, 0, None))
def _evaluate(target: Target, reals: Array, globals: Array, nodes: Array) -> _Values:
    parameters = parameters_at(target.likelihood, reals)[0]
    unravel = _global_origin(target, parameters)[1]
    shared, densities = at_reals(lambda: _shared(target, parameters), unravel(globals))
    scale = jnp.asarray(shared.get("scale", 1.0), float)
    names = sorted(supports(lambda: target.prior.local_scale(shared), {})[0])

    def at(node: Array) -> tuple[Array, Array]:
        own = dict(zip(names, node, strict=True))
        local, densities = at_reals(lambda: target.prior.local_scale(shared), own)
        return jnp.log(jnp.abs(local * scale)), jnp.array([densities[name] for name in names])

    return _Values(
        sum((x.sum() for x in densities.values()), jnp.zeros(())),
        {name: value for name, value in shared.items() if isinstance(value, Array)},
        scale,
        jnp.asarray(shared["inclusion"] if target.prior.point_mass else 1.0, float),
        *jax.vmap(at)(nodes),
    )
