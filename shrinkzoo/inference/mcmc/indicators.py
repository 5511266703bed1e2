"""Gibbs steps on the indicators of a linear model's point mass.

A step takes a column and one of those most correlated with it, and redraws both indicators with
both weights integrated out, so that a column can hand its effect to one that is collinear with it.
The integral uses a quadratic expansion of the log likelihood. For Gaussian noise that is exact; a
Metropolis test corrects it for the rest.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from shrinkzoo.models.arrays import Tree
from shrinkzoo.models.joint import Target
from shrinkzoo.models.weight_law import WeightLaw

_NEIGHBOURS = 3
_PATTERNS = ((0, 0), (0, 1), (1, 0), (1, 1))


class Selection(NamedTuple):
    included: Array  # (columns, outputs)
    weights: Array  # (columns, outputs), zero where excluded
    predictor: Array  # (rows, outputs)


class _Quadratic(NamedTuple):
    """log p(y | v) ≈ linear·v − v·H·v/2 + constant, for a pair of weights v in each output."""

    linear: Array  # (2, outputs)
    diagonal: Array  # (2, outputs)
    cross: Array  # (outputs,)

    def __call__(self, pair: Array) -> Array:
        squares = jnp.sum(self.diagonal * pair**2) / 2 + jnp.sum(self.cross * pair[0] * pair[1])
        return jnp.sum(self.linear * pair) - squares

    def integrate(self, on: Array, precision: Array, noise: Array) -> tuple[Array, Array]:
        """The log evidence for the pattern `on`, and the weights' draw for standard `noise`."""
        first, second = on[:, None] * self.diagonal + precision
        cross = on[0] * on[1] * self.cross
        left, right = on[:, None] * self.linear
        rest = jnp.maximum(second - cross**2 / first, precision[1])  # the Schur complement
        pull = right - cross * left / first
        later = pull / rest + noise[1] / jnp.sqrt(rest)
        earlier = (left - cross * later) / first + noise[0] / jnp.sqrt(first)
        volume = jnp.log(precision[0] / first * precision[1] / rest)
        evidence = jnp.sum(left**2 / first + pull**2 / rest + volume) / 2
        return evidence, on[:, None] * jnp.stack([earlier, later])


@jax.jit
def find_neighbours(target: Target) -> Array:
    """For each shrunk column, the others most correlated with it; itself if it is alone."""
    columns = (
        target.rows.inputs.columns(target.layout.shrunk).T * jnp.sqrt(target.rows.weights)[None]
    )
    columns /= jnp.linalg.norm(columns, axis=1, keepdims=True)

    def nearest(index: Array) -> Array:
        likeness = jnp.abs(columns @ columns[index]).at[index].set(-1.0)
        return jax.lax.top_k(likeness, max(1, min(_NEIGHBOURS, len(columns) - 1)))[1]

    return jax.lax.map(nearest, jnp.arange(len(columns)), batch_size=256)


def sweep(
    target: Target,
    law: WeightLaw,
    parameters: Tree,
    neighbours: Array,
    state: Selection,
    key: Array,
) -> Selection:
    """Visit every indicator at least once."""
    assert law.inclusion is not None
    columns = target.rows.inputs.columns(target.layout.shrunk).T
    patterns = jnp.array(_PATTERNS, float)
    groups = law.inclusion.shape[1]
    log_odds = jax.scipy.special.logit(law.inclusion)
    precision = law.precision

    def move(state: Selection, plan: tuple[Array, ...]) -> tuple[Selection, None]:
        pair, group, gumbel, noise, log_uniform = plan
        inputs = columns[pair]
        current = state.weights[pair]
        in_group = jnp.arange(law.shape[1]) % groups == group
        free = jnp.stack([in_group, in_group & (pair[0] != pair[1])])

        def expand(predictor: Array, weights: Array) -> tuple[Array, _Quadratic, Array, Array]:
            value, score = jax.value_and_grad(target.log_likelihood)(predictor, parameters)
            bend = target.information(predictor, parameters)
            diagonal = free * _project(inputs**2, bend)
            cross = free.all(0) * _project(inputs.prod(0, keepdims=True), bend)[0]
            linear = _project(inputs, score) + diagonal * weights + cross[None] * weights[::-1]
            quadratic = _Quadratic(free * linear, diagonal, cross)
            integrate = jax.vmap(quadratic.integrate, (0, None, None))
            evidence, draws = integrate(patterns, precision[pair], noise)
            return value, quadratic, evidence + patterns @ log_odds[pair, group], draws

        value, forward, evidence, draws = expand(state.predictor, current)
        pick = jnp.argmax(evidence + gumbel)
        proposal = jnp.where(free, draws[pick], current)
        predictor = state.predictor + _project(inputs.T, proposal - current)
        new_value, backward, new_evidence, _ = expand(predictor, proposal)
        gain = new_value - forward(proposal) + jax.nn.logsumexp(evidence)
        loss = value - backward(current) + jax.nn.logsumexp(new_evidence)
        accept = log_uniform < gain - loss

        # A lone column is its own partner, whose entries are not free and must not be written.
        rows = jnp.where(free.any(1) & accept, pair, len(columns))
        included = jnp.where(free, patterns[pick][:, None], state.included[pair])
        return Selection(
            state.included.at[rows].set(included, mode="drop"),
            state.weights.at[rows].set(proposal, mode="drop"),
            jnp.where(accept, predictor, state.predictor),
        ), None

    count = max(law.inclusion.size, min(32, 4 * law.inclusion.size))
    column, group = jnp.divmod(jnp.arange(count) % law.inclusion.size, groups)
    keys = jax.random.split(key, 4)
    partner = neighbours[column, jax.random.randint(keys[0], (count,), 0, neighbours.shape[1])]
    plans = (
        jnp.stack([column, partner], axis=1),
        group,
        jax.random.gumbel(keys[1], (count, len(patterns))),
        jax.random.normal(keys[2], (count, 2, law.shape[1])),
        -jax.random.exponential(keys[3], (count,)),
    )
    return jax.lax.scan(move, state, plans)[0]


def _project(left: Array, right: Array) -> Array:
    # A matrix product written out, which XLA fuses; at these sizes a library call costs more.
    return jnp.sum(left[:, :, None] * right[None], axis=1)
