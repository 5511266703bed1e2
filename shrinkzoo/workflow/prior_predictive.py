"""`prior_predictive`."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

import jax
import numpy as np
from jax import Array

from shrinkzoo.choices import is_auto
from shrinkzoo.data.bags import Grouping
from shrinkzoo.data.checks import as_table
from shrinkzoo.data.observations import Column, Observations, Table, response_of
from shrinkzoo.data.sparse import SparseTable
from shrinkzoo.errors import InputError, whole
from shrinkzoo.models.base import Model
from shrinkzoo.models.joint import Target
from shrinkzoo.models.likelihoods import LIKELIHOODS, Likelihood
from shrinkzoo.models.likelihoods.base import Encoding
from shrinkzoo.models.priors import Prior
from shrinkzoo.models.rows import Rows
from shrinkzoo.runtime.devices import Device, computing_on, random_key
from shrinkzoo.runtime.memory import require_room_for_draws
from shrinkzoo.runtime.progress import notify
from shrinkzoo.workflow.prior_draws import WIDEST, draw_once
from shrinkzoo.workflow.problem import pose

if TYPE_CHECKING:
    from flax import nnx


def prior_predictive(
    X: Table,
    y: Column | None = None,
    *,
    model: "str | Model | nnx.Module | None" = None,
    likelihood: str | Likelihood = "auto",
    prior: str | Prior | None = None,
    bags: Column | None = None,
    offset: Column | float | None = None,
    trials: Column | int | None = None,
    unshrunk: str | Iterable[str] = (),
    formula: str | None = None,
    column_groups: Mapping[str, Iterable[str]] | None = None,
    standardize: bool = True,
    draws: int = 1000,
    seed: int = 0,
    device: str | Device | None = None,
) -> np.ndarray:
    """Simulate outcomes from the prior, for a prior predictive check.

    Args:
        X: as for `fit`.
        y: only lends its labels, or its centre and size, which without it are 0 and 1.
        model: as for `fit`.
        likelihood: as for `fit`. Without y, "auto" is "normal".
        prior: as for `fit`. It must be proper.
        bags: as for `fit`.
        offset: as for `fit`.
        trials: as for `fit`.
        unshrunk: as for `fit`.
        formula: as for `fit`.
        column_groups: as for `fit`.
        standardize: as for `fit`.
        draws: how many.
        seed: the same seed gives the same draws.
        device: "cpu", "gpu" or "gpu:1"; by default JAX's.

    Returns:
        Values, labels or uncensored times, of shape (draws, rows or bags).

    Examples:
        >>> sz.prior_predictive(X, y, prior="horseshoe", draws=50).shape
        (50, 120)
    """
    draws = whole("draws", draws)
    seed = whole("seed", seed, 0, 2**63 - 1)
    sparse = SparseTable.of(X) if bags is None else None
    table = sparse.without_columns if sparse else as_table(X)
    grouping = None if bags is None else Grouping.of(bags, X, table)
    is_timed = not is_auto(likelihood) and LIKELIHOODS.resolve(likelihood).censored
    events = 1 if is_timed else None
    if y is None:
        by_default = "normal" if trials is None else "binomial"
        likelihood = LIKELIHOODS.resolve(by_default if is_auto(likelihood) else likelihood)
        y = _stand_in(likelihood, grouping.codes if grouping else np.arange(len(table)))
    problem = pose(
        Observations(X, response_of(y=y, events=events, trials=trials), bags, offset=offset),
        model=model,
        likelihood=likelihood,
        prior=prior,
        unshrunk=unshrunk,
        formula=formula,
        column_groups=column_groups,
        standardize=standardize,
    )
    setup = problem.setup
    rows = problem.rows
    if grouping is None and len(rows) < len(table):
        raise InputError("y has missing values, but a draw needs every row. Fill them, or omit y.")
    if not problem.target.prior.proper:
        raise InputError(f"The {problem.target.prior.name} prior is improper: it has no draws.")
    require_room_for_draws(draws, len(rows))
    with computing_on(device):
        keys = jax.random.split(random_key(seed), draws)
        units = setup.encoding._replace(labels=None)
        simulated, capped = _simulate(problem.target, setup.likelihood, units, rows.bare(), keys)
        if capped.any():
            notify(f"This prior is so vague that some scales were capped at {WIDEST:g}.")
    outcomes = setup.likelihood.decode(np.asarray(simulated), setup.encoding)
    if grouping is None:
        return outcomes
    return outcomes[:, np.searchsorted(rows.ids, [str(bag) for bag in grouping.ids])]


def _stand_in(likelihood: Likelihood, codes: np.ndarray) -> np.ndarray:
    """A y for each row, given the position of that row or of its bag."""
    y = likelihood.stand_in(codes.max() + 1) if codes.max() else None
    if y is None:
        raise InputError("Pass y too: its labels or size cannot be guessed here.")
    return y[codes]


@jax.jit
def _simulate(
    target: Target, likelihood: Likelihood, encoding: Encoding, rows: Rows, keys: Array
) -> tuple[Array, Array]:
    """The weights are drawn in the model's units, and the outcome in the user's."""

    def one(key: Array) -> tuple[Array, Array]:
        model_key, outcome_key = jax.random.split(key)
        draw, capped = draw_once(target, model_key)
        output = target.model.apply(draw.weights, target.rows.inputs) + encoding.baseline
        output = sum(target.group_predictors(draw.weights), output)
        predictor = rows.with_offset(encoding.centre + encoding.scale * output)
        parameters = {
            name: value * likelihood.parameter_unit(name, encoding)
            for name, value in draw.parameters.items()
        }
        response = likelihood.simulate(outcome_key, predictor, parameters, rows.response)
        return response["y"], capped

    return jax.lax.map(one, keys, batch_size=100 if target.model.terms else None)
