"""`prior_predictive`."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpyro import handlers

from shrinkzoo.data.bags import Grouping
from shrinkzoo.data.checks import as_table
from shrinkzoo.errors import InputError, whole
from shrinkzoo.models.joint import Target, WeightLaw, joint
from shrinkzoo.models.likelihoods import LIKELIHOODS
from shrinkzoo.runtime.devices import Device, computing_on, random_key
from shrinkzoo.runtime.memory import require_room_for_draws
from shrinkzoo.runtime.progress import notify
from shrinkzoo.workflow.problem import is_auto, pose

_WIDEST = 1e50  # a vague prior draws scales beyond any float


def prior_predictive(
    X: Any,
    y: Any = None,
    *,
    model: Any = None,
    likelihood: Any = "auto",
    prior: Any = None,
    bags: Any = None,
    offset: Any = None,
    unshrunk: str | Iterable[str] = (),
    formula: str | None = None,
    standardize: bool = True,
    draws: int = 1000,
    seed: int = 0,
    device: str | Device | None = None,
) -> np.ndarray:
    """Simulate y from the prior, as an array of shape (draws, rows or bags).

    Arguments are as for `fit`. y only lends its labels, or its centre and size, which without it
    are 0 and 1.
    """
    draws, seed = whole("draws", draws), whole("seed", seed, 0, 2**63 - 1)
    if y is None:
        y, likelihood = _stand_in(X, bags, likelihood)
    choices: dict[str, Any] = {
        "model": model,
        "likelihood": likelihood,
        "prior": prior,
        "bags": bags,
    }
    choices |= {"formula": formula}
    problem = pose(X, y, **choices, offset=offset, unshrunk=unshrunk, standardize=standardize)
    if bags is None and len(problem.training.y) < len(as_table(X)):
        raise InputError("y has missing values, but a draw needs every row. Fill them, or omit y.")
    if not problem.target.prior.proper:
        raise InputError(f"The {problem.target.prior.name} prior is improper: it has no draws.")
    require_room_for_draws(draws, len(problem.training.y))
    with computing_on(device):
        outcome, capped = _simulate(problem.target, jax.random.split(random_key(seed), draws))
        if capped.any():
            notify(f"This prior is so vague that some scales were capped at {_WIDEST:g}.")
    shift = problem.training.offset if problem.target.offset is None else None
    simulated = problem.setup.outcome.decode(np.asarray(outcome) + (0 if shift is None else shift))
    if problem.training.bags is None:
        return simulated
    first_seen = [str(bag) for bag in Grouping.of(bags, X, as_table(X)).ids]
    return simulated[:, np.searchsorted(problem.training.bags, first_seen)]


def _stand_in(X: Any, bags: Any, likelihood: Any) -> tuple[np.ndarray, Any]:
    """A y with labels 0 and 1, with counts of 1, or with mean 0 and sd 1."""
    likelihood = LIKELIHOODS.resolve("normal" if is_auto(likelihood) else likelihood)
    table = as_table(X)
    codes = np.arange(len(table)) if bags is None else Grouping.of(bags, X, table).codes
    if codes.max() < 1 or (likelihood.labelled and likelihood.num_outputs(2) > 1):
        raise InputError("Pass y too: its labels or size cannot be guessed here.")
    y = np.arange(codes.max() + 1) % 2
    by_kind = {"labels": y, "counts": np.ones_like(y), "numbers": (y - y.mean()) / y.std()}
    return by_kind[likelihood.kind][codes], likelihood


@jax.jit
def _simulate(target: Target, keys: jax.Array) -> tuple[jax.Array, jax.Array]:
    def sample_capped(capped: list[jax.Array], law: WeightLaw, name: str) -> jax.Array:
        assert law.scale is not None
        capped.append(jnp.any(law.scale > _WIDEST))
        return law._replace(scale=jnp.minimum(law.scale, _WIDEST)).sample(name)

    def one(key: jax.Array) -> tuple[jax.Array, jax.Array]:
        model_key, outcome_key = jax.random.split(key)
        capped: list[jax.Array] = []
        draw = handlers.seed(joint, model_key)(target, partial(sample_capped, capped))
        predictor = target.apply(draw.weights)
        law = target.likelihood.distribution(predictor, draw.parameters)
        return law.sample(outcome_key), jnp.stack(capped).any()

    return jax.lax.map(one, keys, batch_size=100 if target.model.identified else None)
