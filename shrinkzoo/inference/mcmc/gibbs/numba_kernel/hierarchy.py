"""A target's NumPyro hierarchy as tables, if it has the form that the kernel knows.

That form is 1/sd² = 1/(τλ)² + 1/slab², with independent local scales λ and perhaps a point mass.
Each global site decides one of τ, the slab, the inclusion probability and the likelihood's
parameter, and τ may be in proportion to the noise. The local sites are independent factors of λ.
A prior declares none of this: the hierarchy is evaluated, and the form is checked at random points.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.special import log_expit

from shrinkzoo.inference.engine.sites import at_reals, site_shapes
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.structures import (
    NUM_GLOBALS,
    ODDS,
    PARAMETER,
    PRIOR,
    SCALE,
    SLAB,
    Prior,
    new_record,
)
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.tables import (
    FARTHEST,
    IMPOSSIBLE,
    OFFSETS,
    Table,
    set_locals,
)
from shrinkzoo.models.arrays import Arrays
from shrinkzoo.models.joint import Target, sample_shared
from shrinkzoo.runtime.compiling import QUICK_COMPILE
from shrinkzoo.runtime.devices import Device, computing_on

COMMON = "common factor"  # of all α, as where ridge keeps its τ in them
_PREFIX = "weight."
_LOCAL = NUM_GLOBALS  # the place of log λ, after the global variables
_NEGLIGIBLE = 0.002  # of a prior's mass
_REACH = 6  # a site's grid is this much wider than a table, as a variance is a scale's square


class Tables(NamedTuple):
    prior: Prior
    origin: np.ndarray  # the global variables where all sites are zero, and so any fixed ones
    exponents: Arrays  # by entry of the prior's `shared`: its log is linear in `_features`
    reported: tuple[str, ...]  # the entries that a fit keeps

    def entry(self, name: str, globals: np.ndarray) -> np.ndarray:
        return np.exp(_features(globals) @ self.exponents[name])


class _Values(NamedTuple):
    """The hierarchy at some points."""

    variables: Any  # (points, the global ones and log λ)
    log_sd: Any
    log_densities: Any  # by site
    entries: Any  # those of `shared` that are arrays
    log_scale: Any  # of its entry "scale", or zero


class _Unlike(Exception):
    """The hierarchy has another form."""


type _Probe = Callable[[np.ndarray], _Values]  # of (points, sites), on the real line


def tabulate(target: Target, device: Device) -> Tables | None:
    """Its prior must give each coefficient a scale of its own, and not tie them together."""
    shapes = site_shapes(target)
    if any(shape for name, shape in shapes.items() if not name.startswith(_PREFIX)):
        return None
    names = tuple(shapes)
    no_rows: Any = None

    def probe(points: np.ndarray) -> _Values:
        padded = np.zeros((len(OFFSETS), len(names)))  # so that one shape is compiled
        padded[: len(points)] = points
        values = _evaluate(replace(target, rows=no_rows), names, padded)
        return jax.tree.map(lambda array: np.asarray(array)[: len(points)], values)

    try:
        with computing_on(device), np.errstate(all="ignore"):
            return _tabulate(probe, names)
    except _Unlike:
        return None


@partial(jax.jit, static_argnums=1, compiler_options=QUICK_COMPILE)
def _evaluate(target: Target, names: tuple[str, ...], points: Array) -> _Values:
    def at(point: Array) -> _Values:
        reals = {name: point[place] for place, name in enumerate(names)}
        local = {x.removeprefix(_PREFIX): reals[x] for x in names if x.startswith(_PREFIX)}
        (parameters, shared), densities = at_reals(lambda: sample_shared(target), reals)
        scale = shared.get("scale", 1.0)

        def log_sd(shared: Any, local: Any) -> tuple[Array, Any]:
            if not target.shrunk_shapes:
                return jnp.zeros(()), {}
            alpha, own = at_reals(lambda: target.prior.local_scale(shared), local)
            return jnp.log(jnp.abs(alpha * scale)), {_PREFIX + x: own[x] for x in own}

        unbounded = shared | {"slab": jnp.inf}
        log_scale = log_sd(unbounded, dict.fromkeys(local, jnp.zeros(())))[0]
        inclusion = shared["inclusion"] if target.point_masses else 1.0
        variables = (
            jnp.log(target.likelihood.family(parameters).parameter),
            log_scale,
            jnp.log(shared.get("slab", jnp.inf)),
            jnp.log(inclusion) - jnp.log1p(-inclusion),
            log_sd(unbounded, local)[0] - log_scale,
        )
        actual, own = log_sd(shared, local)
        entries = {name: x for name, x in shared.items() if isinstance(x, Array)}
        return _Values(jnp.stack(variables), actual, densities | own, entries, jnp.log(scale))

    return jax.vmap(at)(points)


def _tabulate(probe: _Probe, names: tuple[str, ...]) -> Tables:
    points = 3 * np.random.default_rng(0).standard_normal((32, len(names)))
    together = probe(points)
    _require(set(together.log_densities) == set(names))
    origin = probe(0 * points[:1]).variables[0]
    alone = [probe(points * unit) for unit in np.eye(len(names))]
    roles = [_role(values, origin) for values in alone]
    global_roles = [role for role in roles if role != _LOCAL]
    _require(len(set(global_roles)) == len(global_roles))

    # Each variable is a sum of what its sites do alone, and no site's law depends on another.
    changes = sum(
        (np.nan_to_num(x.variables - origin) for x in alone), 0 * together.log_sd[:, None]
    )
    _require_equal(together.variables, origin + changes)
    noise_change = together.variables[:, PARAMETER] - origin[PARAMETER]
    noise_power = 0.0
    for site, (name, role) in enumerate(zip(names, roles, strict=True)):
        expected = alone[site].log_densities[name]
        if role == PARAMETER and np.ptp(alone[site].variables[:, SCALE]) > 1e-9:
            _require_equal(alone[site].variables[:, SCALE] - origin[SCALE], noise_change)
            noise_power += 1
        elif role == SCALE and not np.allclose(together.log_densities[name], expected):
            _require_equal(alone[site].variables[:, SCALE] - origin[SCALE], points[:, site])
            relative = (points - noise_change[:, None]) * np.eye(len(names))[site]
            expected = probe(relative).log_densities[name]
            noise_power += 1
        _require_equal(together.log_densities[name], expected)
    unbounded = together.variables[:, SCALE] + together.variables[:, _LOCAL]
    bounded = -np.logaddexp(-2 * unbounded, -2 * together.variables[:, SLAB]) / 2
    _require_equal(together.log_sd, bounded)

    prior = new_record(PRIOR, noise_power=noise_power)
    factors = []
    for site, role in enumerate(roles):
        table = _site_table(probe, names, site, role)
        if role == _LOCAL:
            factors.append(table)
        else:
            tie = noise_power * origin[PARAMETER] * (role == SCALE)
            _require_whole(table, role, origin)
            prior["learned"][role] = True
            prior["centres"][role] = table.centre - tie
            prior["log_densities"][role] = table.log_density
    if factors:
        table = reduce(_plus, factors)
        _require_whole(table, _LOCAL, origin)
        set_locals(prior, table)
    _require(all(entry.ndim == 1 for entry in together.entries.values()))
    logs = {name: np.log(entry) for name, entry in together.entries.items()}
    logs[COMMON] = together.variables[:, SCALE] - together.log_scale
    exponents = {name: _exponents(together.variables, x) for name, x in logs.items()}
    return Tables(prior, origin[:NUM_GLOBALS], exponents, tuple(together.entries))


def _role(alone: _Values, origin: np.ndarray) -> int:
    """The one variable that a site changes, besides a τ that follows the noise."""
    changed = np.abs(np.nan_to_num(alone.variables - origin)).max(0) > 1e-9
    changed[SCALE] &= not changed[PARAMETER]
    _require(changed.sum() == 1)
    return int(changed.argmax())


def _site_table(probe: _Probe, names: tuple[str, ...], site: int, role: int) -> Table:
    """The density of its variable, from a grid around the origin and then one around the mode."""
    centre = 0.0
    for _ in range(2):
        reals = centre + _REACH * OFFSETS
        values = probe(np.outer(reals, np.eye(len(names))[site]))
        log_density = values.log_densities[names[site]]
        log_density = np.where(np.isfinite(log_density), log_density, -np.inf)
        highest = reals[log_density >= log_density.max() - 1e-3]
        centre = highest[np.abs(highest).argmin()]
    places = values.variables[:, role]
    slopes = np.gradient(places, reals)
    usable = np.isfinite(log_density + slopes) & (np.abs(slopes) > 1e-6)  # a sigmoid saturates
    usable &= (role != ODDS) | (places < 20)  # and a probability near 1 is rounded
    direction = int(np.sign(slopes[usable].sum()))
    _require(direction and np.all(direction * np.diff(places[usable]) > 0))
    changed = (log_density - np.log(np.abs(slopes)))[usable]
    table = Table.of(places[usable][::direction], changed[::direction])
    inside = (table.at(places) > IMPOSSIBLE) | (np.abs(places) < FARTHEST - 5)
    mass = np.trapezoid(np.exp(log_density) * inside, reals)
    _require(abs(table.masses().sum() - mass) < 0.005 * mass)  # a pole or an edge is too sharp
    return table


def _require_whole(table: Table, role: int, origin: np.ndarray) -> None:
    """A table may lack only mass that any data rule out, as they do that of a vague huge scale.

    They cannot if a slab bounds the scale, or a point mass hides it. A lower tail of λ is kept.
    """
    mass = table.masses().sum()
    below = table.lowest()[1]
    _require(below < (np.inf if role == _LOCAL else _NEGLIGIBLE * mass))
    is_seen = role in (SCALE, _LOCAL) and np.isinf(origin[[SLAB, ODDS]]).all()
    reaches_far = table.at(np.array(FARTHEST - 2)) > IMPOSSIBLE
    _require(mass + below > 1 - _NEGLIGIBLE or (reaches_far and (is_seen or role == PARAMETER)))


def _plus(first: Table, second: Table) -> Table:
    total = first.plus(second)
    if total is None:
        raise _Unlike
    return total


def _features(globals: np.ndarray) -> np.ndarray:
    logs = np.where(np.isinf(globals[..., :ODDS]), 0.0, globals[..., :ODDS])
    log_inclusion = log_expit(globals[..., ODDS : ODDS + 1])
    return np.concatenate([logs, log_inclusion, np.ones_like(log_inclusion)], axis=-1)


def _exponents(variables: np.ndarray, logs: np.ndarray) -> np.ndarray:
    _require(np.isfinite(logs).all() and not np.isnan(variables).any())
    features = _features(variables)
    exponents = np.linalg.lstsq(features, logs)[0]
    _require_equal(features @ exponents, logs)
    return exponents


def _require_equal(found: np.ndarray, expected: np.ndarray) -> None:
    _require(np.allclose(found, expected, rtol=1e-7, atol=1e-7))


def _require(condition: object) -> None:
    if not condition:
        raise _Unlike
