"""One step of NumPyro's NUTS in whitened coordinates, after a Gibbs sweep over any indicators."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.flatten_util import ravel_pytree
from numpyro.infer.hmc import HMCState, hmc

from shrinkzoo.inference.engine.initialization import Pilot
from shrinkzoo.inference.engine.reparameterization import Space, unit
from shrinkzoo.inference.engine.sites import scales_at
from shrinkzoo.inference.mcmc.indicators import Selection, sweep
from shrinkzoo.models.arrays import Tree
from shrinkzoo.models.joint import Draw, Target

_MAX_FLIPS = 200  # of a network's indicators, between two steps of NUTS


class NutsInputs(NamedTuple):
    target: Target
    pilot: Pilot
    target_accept: float
    neighbours: Array | None  # for a linear model's Gibbs sweep


class State(NamedTuple):
    hmc: HMCState  # its position is one flat vector
    included: Tree  # by site name; empty without a point mass


@dataclass(frozen=True)
class NutsKernel:
    warmup: int
    max_tree_depth: int
    dense_mass: bool
    chunk_size: int = 100

    def init(self, key: Array, inputs: NutsInputs) -> State:
        scale_key, weight_key, key = jax.random.split(key, 3)
        space = Space(inputs.target, inputs.pilot)
        position = space.random_start(scale_key, weight_key)
        shapes = inputs.target.point_masses
        included = {f"{name}.included": jnp.ones(shape) for name, shape in shapes.items()}
        return State(self._build(space, inputs, position, included, key)[0], included)

    def step(self, state: State, inputs: NutsInputs) -> tuple[State, tuple[Draw, Tree]]:
        space = Space(inputs.target, inputs.pilot)
        if state.included:
            redraw = _flip_indicators if inputs.neighbours is None else _redraw_indicators
            state = redraw(state, space, inputs)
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


def _moved(state: State, space: Space, position: Array, included: Tree, key: Array) -> State:
    energy, gradient = jax.value_and_grad(space.potential(included))(position)
    moved = state.hmc._replace(z=position, z_grad=gradient, potential_energy=energy, rng_key=key)
    return State(moved, included)
