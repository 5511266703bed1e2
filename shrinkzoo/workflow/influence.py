"""Notices that name the rows which decide a fit, and say what they change."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from shrinkzoo.analysis.setup import Setup
from shrinkzoo.data.design.encoder import Features
from shrinkzoo.errors import listing
from shrinkzoo.inference.glm.influence import Influence, Shift, find_influential
from shrinkzoo.models.priors import Prior
from shrinkzoo.models.rows import Rows
from shrinkzoo.runtime.devices import computing_on, find_device
from shrinkzoo.runtime.parallel import one_blas_thread
from shrinkzoo.workflow.target import build_target

_MOST = 4  # notices


def influence_notices(
    setup: Setup, rows: Rows, prior: Prior, labels: Sequence[object]
) -> list[str]:
    """`labels` are those of the last rows, or instances. Any rows before them go unreported."""
    target = build_target(replace(setup, level_scales=[], likelihood_weight=1.0), rows, prior)
    with computing_on(find_device("cpu")), one_blas_thread():
        found = find_influential(target, imputed_cells(setup.features, rows.inputs.matrix))
    first = rows.inputs.shape[0] - len(labels)
    notices = []
    for influence in found:
        own = [labels[row - first] for row in influence.suspects.rows if row >= first]
        if own:
            notices.append(_notice(influence, own, setup))
    return notices[:_MOST]


def imputed_cells(features: Features, matrix: Any) -> np.ndarray:
    """The cells of the encoded predictors that rest on a missing value, by their indicators."""
    recipe = features.recipe
    missing = {
        name: matrix[:, place] > matrix[:, place].min()
        for place, name in features.missing_indicators.items()
    }
    if not missing:
        return np.broadcast_to(False, matrix.shape)
    imputed = np.zeros(matrix.shape, bool, order="F")
    for place, number in enumerate(features.terms):
        for name in missing.keys() & recipe.reads(recipe.terms[number]):
            imputed[:, place] |= missing[name]
    return imputed


def _notice(influence: Influence, labels: list[object], setup: Setup) -> str:
    names = listing(repr(label) if isinstance(label, str) else label for label in labels)
    subject, it = (
        (f"Row {names} decides", "it") if len(labels) == 1 else (f"Rows {names} decide", "them")
    )
    changes = [_shift(shift, setup) for shift in influence.shifts[:3]]
    for name, pair in influence.parameters.items():
        unit = setup.likelihood.parameter_unit(name, setup.encoding)
        changes.append(f"the {name} from {pair[0] * unit:.3g} to {pair[1] * unit:.3g}")
    effect = f"Including {it} moves the unshrunk estimate of {listing(changes)}."
    if not changes:
        _, column, stretch = influence.suspects
        stretched = "the outcome" if column is None else repr(setup.features.names[column])
        effect = (
            f"Including {it} makes the sd of {stretched} {stretch:,.0f} times as large, so the "
            "other rows hardly differ on the scale that the model sees."
        )
    return (
        f"{subject} this fit. {effect} Look for a total, a code for a missing value or a slip, and "
        f"correct or drop {it}."
    )


def _shift(shift: Shift, setup: Setup) -> str:
    unit = setup.encoding.scale / setup.features.scale[shift.input]
    label = setup.output_labels[shift.output]
    name = setup.features.names[shift.input] + ("" if label is None else f"[{label}]")
    return f"{name!r} from {shift.without * unit:.3g} to {shift.within * unit:.3g}"
