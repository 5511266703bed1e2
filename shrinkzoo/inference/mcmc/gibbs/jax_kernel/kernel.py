"""One sweep: for each output, latent variables, local scales, global scales, then the weights."""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Self, cast

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from shrinkzoo.inference.engine.initialization import rough_sites
from shrinkzoo.inference.engine.reparameterization import separable_discount
from shrinkzoo.inference.gaussian.linalg import (
    Regression,
    Tall,
    Wide,
    block_widths,
    design,
    num_normals,
    summarize,
    unstack,
)
from shrinkzoo.inference.mcmc import indicators
from shrinkzoo.inference.mcmc.gibbs.jax_kernel.direct import rescale
from shrinkzoo.inference.mcmc.gibbs.jax_kernel.hierarchy import Hierarchy, Level, Position
from shrinkzoo.inference.mcmc.gibbs.jax_kernel.local import update_local
from shrinkzoo.inference.mcmc.gibbs.jax_kernel.moves import Walk, collapsed
from shrinkzoo.inference.mcmc.modes.jumps import Modes, jump
from shrinkzoo.inference.mcmc.modes.survey import Landmarks
from shrinkzoo.models.arrays import Tree
from shrinkzoo.models.joint import Draw, Target

_MOVING = 0.6  # the share of local scales that a sweep should change


class GibbsInputs(NamedTuple):
    target: Target
    total_weight: float
    start: Tree  # rough values of the global sites
    warmup: int
    landmarks: Landmarks | None
    rows: Regression | None = None  # a Gaussian likelihood's, which never change
    columns: Array | None = None  # the design, for any other likelihood
    curvature: Array | None = None  # roughly, of that likelihood in each weight
    neighbours: Array | None = None  # where the classes of a softmax share a point mass

    @classmethod
    def of(cls, target: Target, warmup: int, landmarks: Landmarks | None) -> Self:
        weights = np.asarray(target.rows.weights)
        start = rough_sites(target)
        inputs = cls(target, weights.sum(), start, warmup, landmarks)
        if target.likelihood.gaussian:
            inputs = inputs._replace(rows=summarize(target))
        else:
            columns = cast(Any, design(target))
            noise = np.asarray(target.likelihood.noise_sd(start))
            curvature = separable_discount(target) * (columns**2 @ weights) / noise**2
            inputs = inputs._replace(columns=columns, curvature=curvature)
        if target.point_masses and target.point_masses["weight"][1] < target.layout.num_outputs:
            inputs = inputs._replace(neighbours=indicators.find_neighbours(target))
        return jax.device_put(inputs)


class State(NamedTuple):
    position: Position
    weights: Array  # (rows of the design, outputs)
    steps: Array  # of the collapsed walk, and of the two that take the weights along
    spacing: Array  # of the candidates for a local scale
    sweeps: Array
    key: Array


@dataclass(frozen=True)
class GibbsKernel:
    chunk_size: int = 250

    def init(self, key: Array, inputs: GibbsInputs, chain: Any = 0) -> State:
        hierarchy = Hierarchy(inputs.target)
        target = inputs.target
        shared = hierarchy.shared_reals(inputs.start)
        shared += jax.random.uniform(key, shared.shape, minval=-1, maxval=1)
        position = Position(shared, jnp.zeros((*hierarchy.shape, hierarchy.num_sites)))
        count = sum(block_widths(target).values())
        weights = jnp.zeros((count, target.layout.num_outputs))
        if inputs.landmarks:
            placed, place = inputs.landmarks.start(chain)
            from_place = hierarchy.position(place), place.weights
            position, weights = optax.tree.where(placed, from_place, (position, weights))
        steps = jnp.full((3, len(shared)), 0.5)
        return State(position, weights, steps, jnp.ones(()), jnp.array(0), key)

    def step(self, state: State, inputs: GibbsInputs) -> tuple[State, tuple[Draw, Tree]]:
        hierarchy = Hierarchy(inputs.target)
        outputs = state.weights.shape[1]
        keys = jax.random.split(jax.random.fold_in(state.key, state.sweeps), (outputs + 1, 4))
        adaptation = (state.sweeps < inputs.warmup) * (1 + state.sweeps / 5) ** -0.6
        update: Any = partial(self._update_output, hierarchy, inputs, adaptation)
        new, spoiled = jax.lax.scan(update, state, (jnp.arange(outputs), keys[1:]))
        if inputs.rows is None:
            new = _update_all(hierarchy, inputs, adaptation, new, keys[0])
        if inputs.landmarks and inputs.landmarks.modes:
            new = _jump(hierarchy, inputs, inputs.landmarks.modes, new, keys[0, 3])
        finite = jnp.isfinite(new.weights).all()
        state = optax.tree.where(finite, new, state)._replace(sweeps=state.sweeps + 1)

        scales = hierarchy.scales(state.position)[0]
        draw = Draw(
            unstack(inputs.target, state.weights), scales.local, scales.shared, scales.parameters
        )
        return state, (draw, {"diverging": spoiled.any() | ~finite})

    def _update_output(
        self, hierarchy: Hierarchy, inputs: GibbsInputs, adaptation: Array, state: State, plan: Any
    ) -> tuple[State, Array]:
        output, keys = plan
        position = state.position
        spacing = state.spacing
        rows = self._rows(hierarchy, inputs, state, output, keys[0])
        held = partial(_held, inputs.total_weight, state.weights, output)
        stuck = jnp.array(False)
        if hierarchy.num_sites and inputs.neighbours is None:
            position, moved, stuck = update_local(
                hierarchy, rows, held, output, position, state.weights, spacing, keys[1]
            )
            spacing = jnp.minimum(spacing * jnp.exp(adaptation * (moved - _MOVING)), 5)
        walk = Walk(state.steps[0], adaptation)
        point, walk, spoiled = collapsed(hierarchy, rows, held, output, position, walk, keys[2])
        standard = jax.random.normal(keys[3], (num_normals(rows),))
        level = point.level
        weights = rows.draw(point.kernel, level.variances[:, output], level.noise, standard)
        return state._replace(
            position=point.position,
            weights=state.weights.at[:, output].set(weights),
            steps=state.steps.at[0].set(walk.steps),
            spacing=spacing,
        ), spoiled | stuck

    def _rows(
        self, hierarchy: Hierarchy, inputs: GibbsInputs, state: State, output: Array, key: Array
    ) -> Regression:
        target = inputs.target
        columns = inputs.columns
        rows = inputs.rows
        if rows is None:
            assert columns is not None
            predictor = _predictor(inputs, state.weights)
            parameters = hierarchy.level(state.position).parameters
            latent = target.likelihood.augment(key, predictor, parameters, target.rows, output)
            if target.rows.offset is not None:
                latent = latent.shifted(-target.rows.offset)
            wide = len(columns) > columns.shape[1]
            rows = (
                Wide.of(columns, latent)
                if wide
                else Tall.of(columns, latent, state.weights[:, output])
            )
        return rows


def sweep_cost(target: Target) -> float:
    """Roughly, in multiplications."""
    rows = len(target.rows)
    columns = target.layout.num_inputs + 1
    side = min(rows, columns)
    latent = 0 if target.likelihood.gaussian else rows * (side * columns + 20_000)
    return target.layout.num_outputs * (columns * (6 * side**2 + 20_000) + latent)


def _predictor(inputs: GibbsInputs, weights: Array) -> Array:
    assert inputs.columns is not None
    return inputs.target.rows.with_offset((weights.T @ inputs.columns).T)


def _held(total_weight: float, weights: Array, output: Array, level: Level) -> Array:
    """What the evidence for one output leaves out: the noise's own factor, and other outputs."""
    density = -total_weight * jnp.log(level.noise)
    if weights.shape[1] == 1:
        return density
    slab = -(weights**2 / level.variances + jnp.log(level.variances)) / 2
    each = jnp.where(level.variances > 0, slab, jnp.where(weights == 0, 0.0, -jnp.inf))
    return density + jnp.sum(each, where=jnp.arange(weights.shape[1])[None] != output)


def _update_all(
    hierarchy: Hierarchy, inputs: GibbsInputs, adaptation: Array, state: State, keys: Array
) -> State:
    """The moves that need no latent variables."""
    target = inputs.target
    position = state.position
    weights = state.weights
    steps = state.steps
    if inputs.neighbours is not None:
        position, weights = _redraw_units(hierarchy, inputs, position, weights, keys[0])
    if weights.shape[1] > 1:  # a shift common to all classes is known only to the prior
        precision = 1 / jnp.maximum(hierarchy.level(position).variances, 1e-200)
        total = precision.sum(1)
        standard = jax.random.normal(keys[1], (len(weights),))
        shift = (standard * jnp.sqrt(total) - jnp.sum(precision * weights, 1)) / total
        weights += jnp.where(total < 1e199, shift, 0.0)[:, None]
    if len(position.shared):
        assert inputs.curvature is not None

        def log_likelihood(weights: Array, level: Level) -> Array:
            return target.log_likelihood(_predictor(inputs, weights), level.parameters)

        start = position, weights, Walk(steps[1:].ravel(), adaptation)
        position, weights, walk = rescale(
            hierarchy, log_likelihood, inputs.curvature, start, keys[2]
        )
        steps = steps.at[1:].set(walk.steps.reshape(2, -1))
    return state._replace(position=position, weights=weights, steps=steps)


def _jump(
    hierarchy: Hierarchy, inputs: GibbsInputs, modes: Modes, state: State, key: Array
) -> State:
    def log_likelihood(weights: Array, parameters: Tree) -> Array:
        if inputs.rows is None:
            return inputs.target.log_likelihood(_predictor(inputs, weights), parameters)
        noise = parameters.get("noise", 1.0)
        misfit = inputs.rows.misfit(weights[:, 0])
        return -misfit / noise**2 / 2 - inputs.total_weight * jnp.log(noise)

    place = hierarchy.place(state.position, state.weights)
    place = jump(inputs.target, log_likelihood, modes, place, key)
    return state._replace(position=hierarchy.position(place), weights=place.weights)


def _redraw_units(
    hierarchy: Hierarchy, inputs: GibbsInputs, position: Position, weights: Array, key: Array
) -> tuple[Position, Array]:
    """A column comes and goes for all classes at once, which no single class can decide."""
    assert inputs.neighbours is not None
    count = len(position.local)
    everything = position.local.at[..., -1].set(1.0)
    law = hierarchy.scales(position._replace(local=everything))[0].laws["weight"]
    included = jnp.broadcast_to(position.local[..., -1], law.shape)
    selection = indicators.Selection(included, weights[:count], _predictor(inputs, weights))
    selection = indicators.sweep(inputs.target, law, {}, inputs.neighbours, selection, key)
    local = position.local.at[..., -1].set(selection.included[:, :1])
    return position._replace(local=local), weights.at[:count].set(selection.weights)
