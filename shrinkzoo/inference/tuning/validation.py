"""Inner validation: how a setting predicts training rows that were held out of a shorter run."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from math import ceil
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from shrinkzoo.inference.base import Progress
from shrinkzoo.models.joint import Draw, Target
from shrinkzoo.models.priors.base import Tree
from shrinkzoo.runtime.devices import map_networks

MIN_ROWS = 10
_FOLDS = 5
_ENOUGH_ROWS = 200  # once this many have been held out, the remaining folds are skipped

type Rehearsal = Callable[[Target, Array, Progress], Draw]


class HeldOut(NamedTuple):
    """Predictions for one fold."""

    target: Target  # with weight on the held-out rows only
    predictor: Array  # (draws, rows, outputs)
    parameters: Tree

    def log_density(self) -> float:
        return float(_log_density(self))


def can_validate(target: Target) -> bool:
    return int(np.count_nonzero(target.row_weights)) >= MIN_ROWS


def hold_out(
    rehearse: Rehearsal, target: Target, key: Array, stage: str, progress: Progress
) -> list[HeldOut]:
    """Rows are held out by their weights, so that every fold runs the same compiled code."""
    weights, folds = np.asarray(target.row_weights), []
    splits = split_rows(target.outcome, weights, target.likelihood.labelled, _FOLDS)
    for number, rows in enumerate(splits[: ceil(_ENOUGH_ROWS / len(splits[0]))]):
        held = np.isin(np.arange(len(weights)), rows) * weights
        # The rest stands for all rows, so that a prior weighs as it will in the real fit.
        rest = (weights - held) * (weights.sum() / (weights - held).sum())
        draws = rehearse(
            replace(target, row_weights=jnp.asarray(rest)),
            jax.random.fold_in(key, number),
            lambda _, done, planned: progress(stage, done, planned),
        )
        fold = replace(target, row_weights=jnp.asarray(held))
        folds.append(HeldOut(fold, _predict(target, draws.weights), draws.parameters))
    return folds


def split_rows(outcome: Any, weights: np.ndarray, labelled: bool, count: int) -> list[np.ndarray]:
    """The rows that count, in shuffled folds that share out each label."""
    from sklearn.model_selection import KFold, StratifiedKFold

    rows = np.flatnonzero(weights)
    outcome = np.asarray(outcome)[rows]
    stratified = labelled and np.bincount(outcome).max() >= count
    splitter = (StratifiedKFold if stratified else KFold)(count, shuffle=True, random_state=0)
    with warnings.catch_warnings(action="ignore"):  # a rare class misses some folds
        return [rows[held] for _, held in splitter.split(rows, outcome)]


@jax.jit
def _predict(target: Target, weights: Tree) -> Array:
    return map_networks(target.apply, weights)


@jax.jit
def _log_density(fold: HeldOut) -> Array:
    target, parameters = fold.target, {name: x[:, None] for name, x in fold.parameters.items()}
    law = target.likelihood.distribution(fold.predictor, parameters)
    by_draw = law.log_prob(target.outcome[None])
    return target.row_weights @ (jax.nn.logsumexp(by_draw, axis=0) - jnp.log(len(by_draw)))
