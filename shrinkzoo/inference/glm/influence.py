"""Rows that decide a fit, found by refitting without them.

A few rows that share a fault mask each other. So all suspects are left out at once, and each group
of them is then put back alone.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import chdtri

from shrinkzoo.inference.glm.fitting import Estimate, Glm
from shrinkzoo.inference.glm.search import Search
from shrinkzoo.models.design import Design
from shrinkzoo.models.joint import Target
from shrinkzoo.models.layout import Layout
from shrinkzoo.models.sparse import SparseMatrix
from shrinkzoo.runtime.memory import blocks

_FAR = 6.0  # times the distance from a column's median that three fifths of its values are within
_BREAK = 2.0  # a ratio of two such distances, that sets the rows beyond it apart from a long tail
_MAX_GROUPS = 12
_SAMPLE = 500  # rows that tell what is usual
_FEWEST_OTHERS = 5  # among those, that must differ from a column's median
_CELLS = 2_000_000  # of the design, on which the refits are made
_MAX_CELLS = 10_000_000  # beyond which those select among the predictors that score best alone
_FEWEST_SCREENED = 2000
_ALL_COLUMNS = 100  # weights, up to which the refits select none
_BY_CHANCE = 1e-5
_SHIFT = 3.0, 0.25  # that counts, in standard errors and as a share of the coefficient
_PARAMETER_RATIO = 1.5
_STRETCH = 10.0  # of the sd of a predictor that matters, or of a network's outcome
_ANY_STRETCH = 100.0  # of any predictor's


class Suspects(NamedTuple):
    rows: np.ndarray
    column: int | None = None  # the input in which they lie far out; None for the outcome
    stretch: float = 1.0  # its sd over that without them


class Shift(NamedTuple):
    """Of a coefficient, in the target's units."""

    input: int
    output: int
    without: float
    within: float


class Influence(NamedTuple):
    suspects: Suspects
    shifts: list[Shift]  # the largest first
    parameters: dict[str, tuple[float, float]]  # the likelihood's: without the rows, and with them


def find_influential(target: Target, imputed: np.ndarray) -> list[Influence]:
    """Where a refit is not to be had, a row counts by how it stretches an sd.

    That is so for a network, a hierarchical model or a few rows. Rows are those of the inputs'
    matrix, and so instances if there are bags. `imputed` marks its cells that were not observed,
    which are never suspects.
    """
    rows = target.rows
    weights = rows.inputs.by_instance(rows.weights)
    suspects = _far_out(rows.inputs.matrix, weights, imputed)
    if not (target.likelihood.classifies or target.model.bagged):
        no_predictor: Any = np.zeros((len(rows), 1))
        outcome = np.asarray(target.likelihood.residuals(no_predictor, rows.response))[:, None]
        far = _far_out(outcome, weights, np.zeros(outcome.shape, bool))
        suspects += [group._replace(column=None) for group in far]
    suspects.sort(key=lambda group: (len(group.rows), -group.stretch))
    if target.likelihood.classifies and not suspects:  # a label alone has little influence
        return []
    can_refit = target.model.terms and not target.layout.is_hierarchical
    found = _by_refitting(target, suspects, imputed) if can_refit else None
    if found is None:
        limit = _STRETCH if target.model.terms else _ANY_STRETCH
        stretched = [x for x in suspects if x.stretch > (_STRETCH if x.column is None else limit)]
        found = [Influence(group, [], {}) for group in stretched]
    distinct = []
    named: set[int] = set()
    for influence in found:
        if named.isdisjoint(influence.suspects.rows):
            named.update(influence.suspects.rows)
            distinct.append(influence)
    return distinct


def _far_out(matrix: Any, weights: np.ndarray, imputed: np.ndarray) -> list[Suspects]:
    """In the columns that have the most extreme values, the rows beyond the widest break."""
    medians, usual, reach = figures = np.zeros((3, matrix.shape[1]))
    parts: Iterable[Any] = blocks(matrix.shape[1], min(len(matrix), _SAMPLE))
    if isinstance(matrix, SparseMatrix):  # most of whose columns have too few values to be judged
        counts = np.bincount(matrix.stored[_some(weights)].indices, minlength=matrix.shape[1])
        judged = np.flatnonzero(counts >= _FEWEST_OTHERS)
        parts = (judged[part] for part in blocks(len(judged), len(matrix)))
    for part in parts:
        figures[:, part] = _extent(matrix[:, part], weights, imputed[:, part])
    groups = []
    for column in np.argsort(-reach)[: min(_MAX_GROUPS, np.sum(reach > _FAR))]:
        rows = np.flatnonzero((weights > 0) & ~imputed[:, column])
        values = matrix[rows, column]
        distance = np.abs(values - medians[column]) / usual[column]
        order = np.argsort(-distance)[: np.sum(distance > _FAR) + 1]
        breaks = distance[order[:-1]] / np.maximum(distance[order[1:]], 1)
        far = order[: breaks.argmax() + 1 if breaks.max() > _BREAK else 1]
        if 5 * len(far) > len(rows) and np.ptp(values[far]):  # so many are a code, or are no fault
            continue
        sds = [_sd(values[x], weights[rows][x]) for x in (slice(None), _all_but(far, values))]
        if sds[1]:
            groups.append(Suspects(np.sort(rows[far]), int(column), sds[0] / sds[1]))
    return groups


def _extent(matrix: np.ndarray, weights: np.ndarray, imputed: np.ndarray) -> np.ndarray:
    """Each column's median, a usual distance from that, and the greatest in units of the usual."""
    some = _some(weights)
    ascending = np.asfortranarray(np.where(imputed[some], np.inf, matrix[some]))
    ascending.sort(axis=0)
    counts = np.sum(~imputed[some], axis=0)
    medians = np.nan_to_num(_at_ranks(ascending, (counts - 1) // 2), posinf=0)
    distances = np.sort(np.abs(ascending - medians), axis=0)
    # In a column that is mostly one value, what is usual is told by the others, if they are enough.
    num_others = counts - np.sum(distances == 0, axis=0)
    usual = _at_ranks(distances, counts - 1 - np.minimum(2 * counts // 5, num_others // 2))
    usual[num_others < _FEWEST_OTHERS] = np.inf
    observed: Any = (
        True if weights.all() and not imputed.any() else (weights > 0)[:, None] & ~imputed
    )
    highest = matrix.max(0, where=observed, initial=-1e300)
    lowest = matrix.min(0, where=observed, initial=1e300)
    return np.stack([medians, usual, np.maximum(highest - medians, medians - lowest) / usual])


def _some(weights: np.ndarray) -> np.ndarray:
    counted = np.flatnonzero(weights)
    return counted[:: 1 + len(counted) // _SAMPLE]


def _at_ranks(ascending: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    return np.take_along_axis(ascending, ranks[None], 0)[0]


def _by_refitting(
    target: Target, suspects: list[Suspects], imputed: np.ndarray
) -> list[Influence] | None:
    """None if the rows are too few for it."""
    far = np.unique(np.concatenate([[], *(group.rows for group in suspects)])).astype(int)
    others = np.setdiff1d(np.flatnonzero(target.rows.weights), far)
    # An imputed row fits worse than others, and far worse if a suspect went into its imputation.
    whole = others[~imputed[:, : 1 if imputed.strides[1] == 0 else None].any(1)[others]]
    columns = [group.column for group in suspects if group.column is not None]
    others = whole if 2 * len(whole) > len(others) else others[~imputed[:, columns].any(1)[others]]
    if len(others) < max(10, len(far)):
        return None
    step = 1 + len(others) // max(2000, _CELLS // target.num_weights)
    kept = np.union1d(others[::step], far)
    among = len(target.layout.shrunk)
    places = np.arange(target.layout.num_inputs)
    if len(kept) * among > _MAX_CELLS and among > _FEWEST_SCREENED:
        places = _screened(target, others, columns, max(_MAX_CELLS // len(kept), _FEWEST_SCREENED))
        target = _on_inputs(target, places)
    rows = target.rows.subset(kept)
    weights = rows.weights * np.where(np.isin(kept, far), 1, step)
    clean = Glm.of(replace(target, rows=rows.reweighted(weights * ~np.isin(kept, far))).densified())
    search = Search(clean, among)
    is_small = target.num_weights <= _ALL_COLUMNS and 5 * target.num_weights <= len(others)
    first = search.full if is_small and search.full else search.stepwise(clean.fit(clean.wide))
    if clean.num_rows < len(first.columns) + 8:
        return None

    inputs = places[[*target.layout.shrunk, *target.layout.unshrunk]].tolist()

    def judge(groups: list[Suspects]) -> list[Influence]:
        cleared = weights * ~np.isin(kept, [row for group in groups for row in group.rows])
        rest = clean.reweighted(cleared)
        constant = np.flatnonzero(np.ptp(rest.design[cleared > 0, : len(inputs)], axis=0) == 0)
        without = rest.fit(np.setdiff1d(first.columns, constant))
        relevant = without.columns[without.gains() > search.price]
        limits = {inputs[x]: _STRETCH for x in relevant if x < len(inputs)}
        found = []
        for group in groups:
            restored = clean.reweighted(np.where(np.isin(kept, group.rows), weights, cleared))
            # A rare level that only these rows have may account for them.
            own = constant[np.ptp(rest.design[np.ix_(restored.rows.weights > 0, constant)], 0) > 0]
            within = restored.fit(np.append(without.columns, own))
            influence = _compare(rest, without, within, group, inputs)
            limit = np.inf if group.column is None else limits.get(group.column, _ANY_STRETCH)
            if influence.shifts or influence.parameters or group.stretch > limit:
                found.append(influence)
        return found

    worst = np.zeros(0, int) if target.likelihood.classifies else clean.most_influential(first)
    found = judge(suspects + [Suspects(kept[[row]]) for row in worst])
    # Once more with the innocent rows back in, so that the figures are those of dropping the rest.
    return found and judge([influence.suspects for influence in found])


def _screened(target: Target, rows: np.ndarray, suspected: list[int], count: int) -> np.ndarray:
    """The unshrunk inputs, the suspected, and those that score best alone on these rows."""
    unshrunk = np.array(target.layout.unshrunk, int)
    weights = target.rows.weights * np.isin(np.arange(len(target.rows)), rows)
    glm = Glm.of(_on_inputs(target, np.union1d(unshrunk, [0])).reweighted(weights))
    score, information = glm.by_row(glm.fit(glm.wide))
    inputs = target.rows.inputs
    assert isinstance(inputs, Design)
    curvature = inputs.squared_products(np.trace(information, axis1=1, axis2=2))
    gains = np.sum((score.T @ inputs.matrix) ** 2, axis=0) / (curvature + 1e-300)
    return np.unique(
        np.concatenate([unshrunk, np.array(suspected, int), np.argsort(-gains)[:count]])
    )


def _on_inputs(target: Target, places: np.ndarray) -> Target:
    """With only these inputs, in ascending order and with all the unshrunk ones."""
    unshrunk = tuple(places.searchsorted(target.layout.unshrunk).tolist())
    layout = Layout(len(places), target.layout.num_outputs, unshrunk)
    assert isinstance(target.rows.inputs, Design)
    rows = replace(target.rows, inputs=target.rows.inputs.only(places))
    return replace(target, layout=layout, rows=rows)


def _compare(
    clean: Glm, without: Estimate, within: Estimate, group: Suspects, inputs: list[int]
) -> Influence:
    """What changes, if the likelihood displacement (Cook 1986) is beyond chance."""
    predictor = clean.design[:, within.columns] @ within.weights
    displaced = clean.log_likelihood(predictor, within.expansion.parameters)
    freedom = min(len(group.rows), len(without.columns) + 1) * clean.outputs
    # Large weights, or too little noise in the likelihood, would make every row significant.
    dispersion = max(clean.dispersion(without), 1)
    if without.log_likelihood - displaced < dispersion * chdtri(freedom, _BY_CHANCE) / 2:
        return Influence(group, [], {})
    change = np.abs(within.weights[: len(without.columns)] - without.weights)
    errors = change / np.sqrt(np.maximum(dispersion * without.variances, 1e-300))
    moved = (errors > _SHIFT[0]) & (change > _SHIFT[1] * np.abs(without.weights))
    moved &= (without.columns < len(inputs))[:, None]
    shifts = [
        Shift(inputs[without.columns[x]], y, without.weights[x, y], within.weights[x, y])
        for x, y in sorted(np.argwhere(moved), key=lambda place: -errors[tuple(place)])
    ]
    pairs = {
        name: (float(np.mean(value)), float(np.mean(within.expansion.parameters[name])))
        for name, value in without.expansion.parameters.items()
    }
    changed = {name: x for name, x in pairs.items() if max(x) > _PARAMETER_RATIO * min(x)}
    return Influence(group, shifts, changed)


def _sd(values: np.ndarray, weights: np.ndarray) -> float:
    return float(np.sqrt(np.cov(values, aweights=weights, ddof=0)))


def _all_but(places: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.setdiff1d(np.arange(len(values)), places, assume_unique=True)
