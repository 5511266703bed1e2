"""Inner validation: how a setting predicts training rows that were held out of a shorter run."""

from math import ceil
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from shrinkzoo.inference.base import Progress, Rehearsal
from shrinkzoo.models.arrays import Tree
from shrinkzoo.models.joint import Target
from shrinkzoo.models.likelihoods.law import Law
from shrinkzoo.models.likelihoods.mixture import Mixture
from shrinkzoo.models.rows import Rows
from shrinkzoo.runtime.devices import map_networks
from shrinkzoo.runtime.parallel import ignoring_warnings

MIN_ROWS = 10
_FOLDS = 5
_ENOUGH_ROWS = 200  # once this many have been held out, the remaining folds are skipped


class HeldOut(NamedTuple):
    """Predictions from one fold's fit."""

    mixture: Mixture  # for all rows
    weights: np.ndarray  # zero but in the held-out ones

    def log_density(self) -> float:
        return float(self.weights @ np.asarray(self.mixture.log_density()))


def can_validate(target: Target) -> bool:
    return int(np.count_nonzero(target.rows.weights)) >= MIN_ROWS


def hold_out(
    rehearse: Rehearsal, target: Target, key: Array, stage: str, progress: Progress
) -> list[HeldOut]:
    """Rows are held out by their weights, so that every fold runs the same compiled code."""
    weights = np.asarray(target.rows.weights)
    splits = split_rows(target.likelihood, target.rows, _FOLDS)
    folds = []
    for number, rows in enumerate(splits[: ceil(_ENOUGH_ROWS / len(splits[0]))]):
        held = np.isin(np.arange(len(weights)), rows) * weights
        # The rest stands for all rows, so that a prior weighs as it will in the real fit.
        rest = (weights - held) * (weights.sum() / (weights - held).sum())
        draws = rehearse(
            target.reweighted(jnp.asarray(rest)),
            jax.random.fold_in(key, number),
            lambda _, done, planned: progress(stage, done, planned),
        )
        predictor = _predict(target, draws.weights)
        mixture = Mixture(target.likelihood, predictor, draws.parameters, target.rows.response)
        folds.append(HeldOut(mixture, held))
    return folds


def split_rows(likelihood: Law, rows: Rows, count: int) -> list[np.ndarray]:
    """The positions of the rows that count, in shuffled folds that share out any strata."""
    from sklearn.model_selection import KFold, StratifiedKFold

    counted = np.flatnonzero(rows.weights)
    strata = likelihood.strata(rows.response)
    if strata is None or np.bincount(strata[counted]).max() < count:
        splits = KFold(count, shuffle=True, random_state=0).split(counted)
        return [counted[held] for _, held in splits]
    with ignoring_warnings():  # a rare class misses some folds
        splits = StratifiedKFold(count, shuffle=True, random_state=0).split(
            counted, strata[counted]
        )
        return [counted[held] for _, held in splits]


def split_groups(groups: np.ndarray, rows: Rows, count: int) -> list[np.ndarray]:
    """Likewise, in folds of about equal size that keep each group whole."""
    from sklearn.model_selection import GroupKFold

    counted = np.flatnonzero(rows.weights)
    return [counted[held] for _, held in GroupKFold(count).split(counted, groups=groups[counted])]


@jax.jit
def _predict(target: Target, weights: Tree) -> Array:
    return map_networks(target.apply, weights)
