"""The outer step in JAX: group-level terms, smooths, then the likelihood's cuts or baseline."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree

from shrinkzoo.inference.engine.sites import at_reals, supports
from shrinkzoo.inference.glm.expansion import OFF_ZERO
from shrinkzoo.inference.mcmc.gibbs.outer.effects import (
    Child,
    Moved,
    Working,
    share_of,
    update_effects,
)
from shrinkzoo.inference.mcmc.gibbs.outer.walks import follow_path, walk
from shrinkzoo.models.arrays import Tree
from shrinkzoo.models.design import DenseDesign, Membership
from shrinkzoo.models.joint import Target
from shrinkzoo.models.likelihoods.law import FamilyRows
from shrinkzoo.runtime.compiling import QUICK_COMPILE

_FIRST_STEP = 0.3
_SMOOTH_STEP = 0.7  # in the log of its sd
_RESCALINGS = 3


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Inputs:
    """What all chains read. The population-level predictors stay on the host."""

    target: Target
    bases: Any  # (smooths, rows, the largest basis), padded with zeros
    parents: dict[int, Any]  # by term, for each level of its child
    children: tuple[int | None, ...] = field(metadata={"static": True})  # of each term

    @classmethod
    def of(cls, target: Target) -> Self:
        inputs = jax.device_get(target.rows.inputs)
        smooths = target.layout.smooths
        bases = np.zeros((len(smooths), len(inputs), max(map(len, smooths), default=0)))
        for number, basis in enumerate(smooths):
            bases[number, :, : len(basis)] = inputs.columns(basis)
        bare = DenseDesign(np.zeros((len(inputs), 0)), inputs.memberships)
        nested = [_next_finer(target, number) for number in range(len(inputs.memberships))]
        parents = {number: x[1] for number, x in enumerate(nested) if x}
        children = tuple(x[0] if x else None for x in nested)
        bare_target = replace(target, rows=replace(target.rows, inputs=bare))
        return jax.device_put(cls(bare_target, bases, parents, children))

    @property
    def holds_parameters(self) -> bool:
        """Whether the likelihood's are updated here, and not by the kernel."""
        likelihood = self.target.likelihood
        return likelihood.parameter_names != (likelihood.family_law() or likelihood).parameter_names


class State(NamedTuple):
    covariances: list[Array]  # of each term: its sites on the real line
    effects: list[Array]  # (levels, effects)
    shapes: Array  # a smooth's coefficients are its size, which the kernel has, times these
    held: Array  # the likelihood's parameters on the real line, unless the kernel has them
    covariance_steps: list[Array]
    path_step: Array
    rescaling_step: Array
    metric: Array  # of `held` and the intercept
    anchor: Array  # the predictor about which the likelihood is expanded
    total: Array  # of the predictor, since the last tuning
    num_steps: Array  # likewise


class Inner(NamedTuple):
    """What the step needs of the kernel's state."""

    predictor: Any  # without the smooths, the groups and the offset
    active: Any  # the part of that from the active coefficients, if parameters are held
    sizes: Any  # of the smooths
    size_variances: Any  # under the prior
    parameter: Any  # the log of the kernel's
    rate: Any  # of tuning
    seed: Any  # between 0 and 1
    intercept: Any
    intercept_variance: Any
    num_active: Any
    active_squares: Any  # the sum of those coefficients' squares over their prior variances

    @classmethod
    def blank(cls, state: State) -> Self:
        by_row, by_smooth = np.zeros(len(state.anchor)), np.zeros(len(state.shapes))
        active = by_row if len(state.held) else None
        return cls(by_row, active, by_smooth, by_smooth, *np.zeros(7))


class Outcome(NamedTuple):
    rows: FamilyRows
    predictor: Array  # the whole
    of_groups: Array  # their share of it
    roots: list[Array]
    parameters: Tree
    sizes: Array
    growth: Array  # of the active coefficients
    shift: Array  # of the intercept


@jax.jit(compiler_options=QUICK_COMPILE)
def first_state(inputs: Inputs, seed: Array, parameters: Tree) -> State:
    """Given a guess at the likelihood's. It must be tuned before a step is taken."""
    target = inputs.target
    shape_key, covariance_key = jax.random.split(_key(seed))
    terms = target.layout.group_terms
    origins = [_reals(partial(term.sample_root, 1.0), {})[0] for term in terms]
    keys = jax.random.split(covariance_key, len(terms))
    held = _reals(target.likelihood.parameters, parameters)[0]
    held = held if inputs.holds_parameters else held[:0]
    return State(
        covariances=[
            jax.random.uniform(own, x.shape, minval=-1.5, maxval=0.5)
            for own, x in zip(keys, origins, strict=True)
        ],
        effects=[jnp.zeros((term.num_levels, term.width)) for term in terms],
        shapes=1 + 0.1 * jax.random.normal(shape_key, inputs.bases.shape[::2]),
        held=held,
        covariance_steps=[jnp.full_like(origin, _FIRST_STEP) for origin in origins],
        path_step=jnp.array(_FIRST_STEP, float),
        rescaling_step=jnp.full(1, _FIRST_STEP, float),
        metric=jnp.eye(len(held) + 1),
        anchor=jnp.zeros(len(target.rows)),
        total=jnp.zeros(len(target.rows)),
        num_steps=jnp.zeros(()),
    )


@jax.jit(compiler_options=QUICK_COMPILE)
def tuned(inputs: Inputs, state: State, inner: Inner) -> tuple[State, Array]:
    """About the mean predictor since the last tuning. With each row's curvature there."""
    now = _predictor(inputs, state, inner)
    anchor = jnp.where(state.num_steps > 0, state.total / state.num_steps, now)
    state = state._replace(anchor=anchor, total=0 * anchor, num_steps=0 * state.num_steps)
    if len(state.held):
        density = partial(_held_log_density, inputs, now, inner)
        sizes, axes = jnp.linalg.eigh(-jax.hessian(density)(jnp.append(state.held, 0.0)))
        state = state._replace(metric=axes / jnp.sqrt(jnp.maximum(jnp.abs(sizes), 0.5))[None])
    parameters = _parameters(inputs, state.held, inner)[0]
    return state, inputs.target.information(anchor[:, None], parameters)[:, 0]


@jax.jit
def step(inputs: Inputs, state: State, inner: Inner) -> tuple[State, Outcome]:
    target = inputs.target
    keys = jax.random.split(_key(inner.seed), 4)
    predictor = _predictor(inputs, state, inner)
    working = _working(target, state.anchor, _parameters(inputs, state.held, inner)[0])

    for number, key in enumerate(jax.random.split(keys[0], len(state.effects))):
        state, predictor = _update_term(key, inputs, working, state, predictor, number, inner.rate)
    sizes = inner.sizes
    if len(sizes):
        state, predictor, sizes = _update_smooths(keys[1], inputs, working, state, predictor, inner)
    growth, shift = jnp.ones(()), jnp.zeros(())
    if len(state.held):
        state, predictor, growth, shift = _update_held(keys[2], inputs, state, predictor, inner)

    parameters = _parameters(inputs, state.held, inner)[0]
    outcome = Outcome(
        rows=target.likelihood.family_rows(keys[3], predictor[:, None], parameters, target.rows),
        predictor=predictor,
        of_groups=_of_groups(inputs, state),
        roots=[_prior(target, number, x)[0] for number, x in enumerate(state.covariances)],
        parameters=parameters if len(state.held) else {},
        sizes=sizes,
        growth=growth,
        shift=shift,
    )
    return state._replace(total=state.total + predictor, num_steps=state.num_steps + 1), outcome


def _key(seed: Array) -> Array:
    """A step compiles twice as fast with this generator as with JAX's default."""
    return jax.random.wrap_key_data(jnp.full(1, seed * 2**32, jnp.uint32), impl="philox2x32")


def _predictor(inputs: Inputs, state: State, inner: Inner) -> Array:
    of_smooths = jnp.einsum("srk,sk->r", inputs.bases, inner.sizes[:, None] * state.shapes)
    return inner.predictor + of_smooths + _of_groups(inputs, state) + inputs.target.rows.offsets


def _of_groups(inputs: Inputs, state: State) -> Array:
    rows = inputs.target.rows
    return sum(map(share_of, state.effects, rows.inputs.memberships), jnp.zeros(len(rows)))


def _working(target: Target, anchor: Array, parameters: Tree) -> Working:
    def by_row(predictor: Array) -> Array:
        densities = target.likelihood.log_prob(predictor[:, None], parameters, target.rows.response)
        return target.rows.weights * densities

    precision = target.information(anchor[:, None], parameters)[:, 0]
    pull = jax.grad(lambda at: by_row(at).sum())(anchor + OFF_ZERO) + precision * anchor

    def remainder(predictor: Array) -> Array:
        return by_row(predictor) - pull * predictor + precision * predictor**2 / 2

    return Working(precision, pull, None if target.likelihood.gaussian else remainder)


# Group-level terms and smooths.


def _update_term(
    key: Array,
    inputs: Inputs,
    working: Working,
    state: State,
    predictor: Array,
    number: int,
    rate: Array,
) -> tuple[State, Array]:
    prior = partial(_prior, inputs.target, number)
    reals = state.covariances[number]
    standard = jax.scipy.linalg.solve_triangular(
        prior(reals)[0], state.effects[number].T, lower=True
    )
    start = Moved(reals, state.covariance_steps[number], standard.T, None, predictor)
    finer = inputs.children[number]
    child = None if finer is None else _child(inputs, state, finer, inputs.parents[number])
    membership = inputs.target.rows.inputs.memberships[number]
    moved = update_effects(key, working, membership, prior, start, child, rate)

    effects = _with(state.effects, number, moved.standard @ prior(moved.reals)[0].T)
    state = state._replace(
        covariances=_with(state.covariances, number, moved.reals),
        covariance_steps=_with(state.covariance_steps, number, moved.steps),
        effects=_with(effects, finer, moved.child_effects),
    )
    return state, moved.predictor


def _update_smooths(
    key: Array, inputs: Inputs, working: Working, state: State, predictor: Array, inner: Inner
) -> tuple[State, Array, Array]:
    """A smooth is a term with a single level. The term with the most levels follows it."""
    counts = list(map(len, state.effects))
    finest = counts.index(max(counts)) if counts else None

    def update(carried: tuple[list[Array], Array], smooth: tuple) -> tuple[tuple, tuple]:
        effects, predictor = carried
        key, basis, shape, size, variance = smooth

        def prior(log_growth: Array) -> tuple[Array, Array]:
            grown = size * jnp.exp(log_growth[0])
            log_density = log_growth[0] - grown**2 / jnp.where(variance > 0, variance, 1.0) / 2
            return grown * jnp.eye(len(shape)), log_density

        child = None
        if finest is not None:
            parents = jnp.zeros(counts[finest], int)
            child = _child(inputs, state._replace(effects=effects), finest, parents)
        start = Moved(jnp.zeros(1), jnp.full(1, _SMOOTH_STEP), shape[None], None, predictor)
        moved = update_effects(key, working, Membership(None, basis), prior, start, child, 0.0)
        carried = _with(effects, finest, moved.child_effects), moved.predictor
        return carried, (moved.standard[0], size * jnp.exp(moved.reals[0]))

    smooths = (
        jax.random.split(key, len(state.shapes)),
        inputs.bases,
        state.shapes,
        inner.sizes,
        inner.size_variances,
    )
    (effects, predictor), (shapes, sizes) = jax.lax.scan(
        update, (state.effects, predictor), smooths
    )
    return state._replace(effects=effects, shapes=shapes), predictor, sizes


def _child(inputs: Inputs, state: State, number: int, parents: Array) -> Child:
    root = _prior(inputs.target, number, state.covariances[number])[0]
    membership = inputs.target.rows.inputs.memberships[number]
    return Child(membership, state.effects[number], root, parents)


def _next_finer(target: Target, number: int) -> tuple[int, np.ndarray] | None:
    """The term with the fewest levels that is nested in this one, and the parents of its levels."""
    rows = jax.device_get(target.rows)
    groups = [membership.groups[rows.weights > 0] for membership in rows.inputs.memberships]
    counts = [term.num_levels for term in target.layout.group_terms]
    for other in np.argsort(counts, kind="stable").tolist():
        parents = np.zeros(counts[other], int)
        parents[groups[other]] = groups[number]
        if other != number and np.array_equal(parents[groups[other]], groups[number]):
            return other, parents
    return None


def _prior(target: Target, number: int, reals: Array) -> tuple[Array, Array]:
    term = target.layout.group_terms[number]
    return _at(partial(term.sample_root, target.wide_scales[term.name]), reals)


# The likelihood's parameters.


def _update_held(
    key: Array, inputs: Inputs, state: State, predictor: Array, inner: Inner
) -> tuple[State, Array, Array, Array]:
    """Cuts and a baseline's slopes grow with the coefficients, so first those all grow together."""
    walk_key, path_key = jax.random.split(key)

    def at_growth(logs: Array) -> Array:
        grown = predictor + jnp.expm1(logs[0]) * inner.active
        position = jnp.append(state.held + logs[0], 0.0)
        prior = inner.num_active * logs[0] - inner.active_squares * jnp.exp(2 * logs[0]) / 2
        return _held_log_density(inputs, grown, inner, position) + prior

    logs, rescaling_step = walk(
        walk_key, at_growth, jnp.zeros(1), state.rescaling_step, inner.rate, _RESCALINGS
    )
    growth = jnp.exp(logs[0])
    predictor += (growth - 1) * inner.active
    grown = inner._replace(intercept=growth * inner.intercept)
    position, path_step = follow_path(
        path_key,
        partial(_held_log_density, inputs, predictor, grown),
        jnp.append(state.held + logs[0], 0.0),
        state.metric,
        state.path_step,
        inner.rate,
    )
    state = state._replace(held=position[:-1], path_step=path_step, rescaling_step=rescaling_step)
    return state, predictor + position[-1], growth, position[-1]


def _held_log_density(inputs: Inputs, predictor: Array, inner: Inner, position: Array) -> Array:
    """At the held parameters, followed by a shift of the intercept."""
    parameters, log_prior = _parameters(inputs, position[:-1], inner)
    log_prior -= (inner.intercept + position[-1]) ** 2 / inner.intercept_variance / 2
    return log_prior + inputs.target.log_likelihood(predictor[:, None] + position[-1], parameters)


def _parameters(inputs: Inputs, held: Array, inner: Inner) -> tuple[Tree, Array]:
    """With the log prior density of those that are held."""
    likelihood = inputs.target.likelihood
    if inputs.holds_parameters:
        return _at(likelihood.parameters, held)
    learned = supports(likelihood.parameters, {})[0]
    return dict.fromkeys(learned, jnp.exp(inner.parameter)), jnp.zeros(())


def _reals(model: Any, known: Tree) -> tuple[Array, Any]:
    """A model's sites on the real line, flattened, and what unflattens them."""
    values, transforms = supports(model, known)
    return ravel_pytree({name: transforms[name].inv(x) for name, x in values.items()})


def _at(model: Any, reals: Array) -> tuple[Any, Array]:
    value, densities = at_reals(model, _reals(model, {})[1](reals))
    return value, sum((density.sum() for density in densities.values()), jnp.zeros(()))


def _with(arrays: list[Array], place: int | None, array: Array | None) -> list[Array]:
    return [x if array is None or own != place else array for own, x in enumerate(arrays)]
