"""One step of NumPyro's NUTS in whitened coordinates, after a Gibbs sweep over any indicators."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.flatten_util import ravel_pytree
from numpyro.infer.hmc import HMCState, hmc
from scipy.linalg import helmert

from shrinkzoo.inference.engine.initialization import Pilot
from shrinkzoo.inference.engine.reparameterization import Space, unit
from shrinkzoo.inference.engine.sites import scales_at
from shrinkzoo.inference.gaussian.linalg import split, stack, unstack
from shrinkzoo.inference.mcmc.indicators import Selection, sweep
from shrinkzoo.inference.mcmc.modes.jumps import Modes, jump
from shrinkzoo.inference.mcmc.modes.places import Place
from shrinkzoo.inference.mcmc.modes.survey import Landmarks
from shrinkzoo.models.arrays import Tree
from shrinkzoo.models.joint import Draw, Target

_MAX_FLIPS = 200  # of a network's indicators, between two steps of NUTS


class NutsInputs(NamedTuple):
    target: Target
    pilot: Pilot
    target_accept: float
    neighbours: Array | None  # for a linear model's Gibbs sweep
    landmarks: Landmarks | None  # of a linear model


class State(NamedTuple):
    hmc: HMCState  # its position is one flat vector
    included: Tree  # by site name; empty without a point mass


@dataclass(frozen=True)
class NutsKernel:
    warmup: int
    max_tree_depth: int
    dense_mass: bool
    chunk_size: int = 100

    def init(self, key: Array, inputs: NutsInputs, chain: Any = 0) -> State:
        scale_key, weight_key, key = jax.random.split(key, 3)
        space = Space(inputs.target, inputs.pilot)
        position = space.random_start(scale_key, weight_key)
        shapes = inputs.target.point_masses
        included = {f"{name}.included": jnp.ones(shape) for name, shape in shapes.items()}
        if inputs.landmarks:
            placed, place = inputs.landmarks.start(chain)
            from_place = _from_place(space, place, weight_key)
            position, included = optax.tree.where(placed, from_place, (position, included))
        return State(self._build(space, inputs, position, included, key)[0], included)

    def step(self, state: State, inputs: NutsInputs) -> tuple[State, tuple[Draw, Tree]]:
        space = Space(inputs.target, inputs.pilot)
        if state.included:
            redraw = _flip_indicators if inputs.neighbours is None else _redraw_indicators
            state = redraw(state, space, inputs)
        if inputs.landmarks and inputs.landmarks.modes:
            state = _jump(state, space, inputs.landmarks.modes)
        kernel = self._build(space, inputs, state.hmc.z, state.included, state.hmc.rng_key)[1]
        state = state._replace(hmc=kernel(state.hmc))
        statistics = {
            "diverging": state.hmc.diverging,
            "energy": state.hmc.energy,
            "n_steps": state.hmc.num_steps,
            "acceptance_rate": state.hmc.accept_prob,
            "step_size": state.hmc.adapt_state.step_size,
        }
        return state, (space.draw(state.hmc.z, state.included), statistics)

    def _build(
        self, space: Space, inputs: NutsInputs, position: Array, included: Tree, key: Array
    ) -> tuple[HMCState, Any]:
        # NumPyro's kernel learns its settings from a call to init, so every trace makes one.
        init, kernel = hmc(space.potential(included), algo="NUTS")
        state = init(
            position,
            self.warmup,
            step_size=0.1,
            dense_mass=self.dense_mass,
            target_accept_prob=inputs.target_accept,
            trajectory_length=None,
            max_tree_depth=(min(self.max_tree_depth, 8), self.max_tree_depth),
            rng_key=key,
        )
        return state, kernel


def _redraw_indicators(state: State, space: Space, inputs: NutsInputs) -> State:
    target = inputs.target
    (name,) = inputs.target.point_masses
    assert inputs.neighbours is not None
    key, sweep_key, spare_key = jax.random.split(state.hmc.rng_key, 3)
    reals = space.unravel(state.hmc.z)
    site = f"{name}.included"
    scales = scales_at(target, space.constrain(reals))[0]
    law = scales.laws[name]
    length = unit(law, inputs.pilot.curvature[name])
    included = jnp.broadcast_to(state.included[site], law.shape)
    predictor = target.apply(space.draw(state.hmc.z, state.included).weights)
    selection = Selection(included, included * reals[name] * length, predictor)
    selection = sweep(target, law, scales.parameters, inputs.neighbours, selection, sweep_key)

    # An excluded weight's coordinate is standard normal, whatever else is going on.
    spare = jax.random.normal(spare_key, law.shape)
    reals[name] = jnp.where(selection.included > 0, selection.weights / length, spare)
    position = ravel_pytree(reals)[0]
    indicators = {site: selection.included[:, : state.included[site].shape[1]]}
    return _moved(state, space, position, indicators, key)


def _flip_indicators(state: State, space: Space, inputs: NutsInputs) -> State:
    """Metropolis flips, for any model. A weight comes and goes while it is small."""
    key, site_key, test_key = jax.random.split(state.hmc.rng_key, 3)
    flat, unravel = ravel_pytree(state.included)
    count = min(len(flat), _MAX_FLIPS)

    def flip(current: tuple[Array, Array], plan: tuple[Array, Array]) -> tuple[Any, None]:
        flat, energy = current
        index, allowance = plan
        flipped = flat.at[index].set(1 - flat[index])
        proposed = space.potential(unravel(flipped))(state.hmc.z)
        return optax.tree.where(proposed < energy + allowance, (flipped, proposed), current), None

    plans = (
        jax.random.randint(site_key, (count,), 0, len(flat)),
        jax.random.exponential(test_key, (count,)),
    )
    flat = jax.lax.scan(flip, (flat, state.hmc.potential_energy), plans)[0][0]
    return _moved(state, space, state.hmc.z, unravel(flat), key)


def _jump(state: State, space: Space, modes: Modes) -> State:
    target = space.target
    key, shift_key, jump_key, spare_key = jax.random.split(state.hmc.rng_key, 4)

    def log_likelihood(weights: Array, parameters: Tree) -> Array:
        return target.log_likelihood(target.apply(unstack(target, weights)), parameters)

    place = _to_place(space, state, shift_key)
    place = jump(target, log_likelihood, modes, place, jump_key)
    return _moved(state, space, *_from_place(space, place, spare_key), key)


def _to_place(space: Space, state: State, key: Array) -> Place:
    """A softmax's wide blocks get the shift common to all classes that NUTS does without."""
    target = space.target
    reals = space.unravel(state.hmc.z)
    included = next(iter(state.included.values()), jnp.ones(()))
    blocks = {}
    for name, law in scales_at(target, space.constrain(reals))[0].laws.items():
        blocks[name] = reals[name] * unit(law, space.pilot.curvature[name])
        if law.inclusion is not None:
            blocks[name] *= law.groups.expand(included)
        if law.shape[-1] < target.layout.num_outputs:
            key, shift_key = jax.random.split(key)
            shift = target.wide_scales[name] * jax.random.normal(shift_key, (*law.shape[:-1], 1))
            whole = jnp.concatenate([shift, blocks[name]], axis=-1)
            blocks[name] = whole @ helmert(target.layout.num_outputs, full=True)
    return Place({name: reals[name] for name in space.start}, included, stack(target, blocks))


def _from_place(space: Space, place: Place, key: Array) -> tuple[Array, Tree]:
    """The position and the indicators."""
    target = space.target
    reals = dict(place.sites)
    blocks = split(target, place.weights)
    for name, law in scales_at(target, space.constrain(place.sites))[0].laws.items():
        if law.shape[-1] < target.layout.num_outputs:
            blocks[name] @= helmert(target.layout.num_outputs).T
        reals[name] = blocks[name] / unit(law, space.pilot.curvature[name])
        if law.inclusion is not None:
            spare = jax.random.normal(key, law.shape)
            reals[name] = jnp.where(law.groups.expand(place.included) > 0, reals[name], spare)
    included = {f"{name}.included": place.included for name in target.point_masses}
    return ravel_pytree(reals)[0], included


def _moved(state: State, space: Space, position: Array, included: Tree, key: Array) -> State:
    energy, gradient = jax.value_and_grad(space.potential(included))(position)
    moved = state.hmc._replace(z=position, z_grad=gradient, potential_energy=energy, rng_key=key)
    return State(moved, included)
