"""Inner validation: how a setting predicts training rows that were held out of a shorter run."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from math import ceil
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from shrinkzoo.inference.base import Progress
from shrinkzoo.models.joint import Draw, Target
from shrinkzoo.models.priors.base import Tree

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
    for number, rows in enumerate(_split(target)):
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


def _split(target: Target) -> list[np.ndarray]:
    from sklearn.model_selection import KFold, StratifiedKFold

    rows = np.flatnonzero(target.row_weights)
    outcome = np.asarray(target.outcome)[rows]
    stratified = target.likelihood.labelled and np.bincount(outcome).max() >= _FOLDS
    splitter = (StratifiedKFold if stratified else KFold)(_FOLDS, shuffle=True, random_state=0)
    with warnings.catch_warnings(action="ignore"):  # a rare class misses some folds
        folds = [rows[held] for _, held in splitter.split(rows, outcome)]
    return folds[: ceil(_ENOUGH_ROWS / len(folds[0]))]


@jax.jit
def _predict(target: Target, weights: Tree) -> Array:
    return jax.lax.map(lambda draw: target.model.apply(draw, target.inputs), weights)


@jax.jit
def _log_density(fold: HeldOut) -> Array:
    target, parameters = fold.target, {name: x[:, None] for name, x in fold.parameters.items()}
    law = target.likelihood.distribution(fold.predictor, parameters)
    by_draw = law.log_prob(target.outcome[None])
    return target.row_weights @ (jax.nn.logsumexp(by_draw, axis=0) - jnp.log(len(by_draw)))
