"""Whether two fits are of the same posterior.

This is worked out from what a fit holds, and is never stored. So a saved fit goes on being
recognized, whatever becomes of the classes that hold it or of the last bits of its encoding.
"""

import hashlib
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from shrinkzoo.analysis.setup import PriorRecord, Setup
from shrinkzoo.data.design.factors import CATEGORICAL
from shrinkzoo.models.design import DenseDesign
from shrinkzoo.models.rows import Rows
from shrinkzoo.models.sparse import SparseDesign

type Posed = tuple[Setup, Rows]

_ROUNDING = 1e-9


def same_posterior(one: Posed, other: Posed) -> bool:
    """With rows and predictors in the same order, and numbers equal to rounding."""
    if not _same_code(one[0].prior, other[0].prior) or _choices(one[0]) != _choices(other[0]):
        return False
    as_sketch = any(isinstance(rows.inputs, SparseDesign) for _, rows in (one, other))
    ours, our_structure = _numbers(*one, as_sketch)
    theirs, their_structure = _numbers(*other, as_sketch)
    return (
        our_structure == their_structure
        and all(map(_close, ours, theirs))
        and _same_centres(*one, other[0])
    )


def same_model(one: Posed, other: Posed) -> bool:
    """As `same_posterior`, whatever the order, names, signs and origins of the predictors."""
    if same_posterior(one, other):
        return True
    (ours, our_structure), (theirs, their_structure) = _unordered(*one), _unordered(*other)
    return our_structure == their_structure and all(map(_close, ours, theirs))


def fingerprint(setup: Setup, rows: Rows) -> str:
    """Equal for the same posterior to the last bit, in one version of shrinkzoo."""
    numbers, structure = _numbers(setup, rows)
    described = _choices(setup), setup.prior.code, setup.features.centre, structure
    digest = hashlib.sha256(repr(described).encode())
    for array in numbers:
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


def _same_code(one: PriorRecord, other: PriorRecord) -> bool:
    """As far as is known: early files do not tell apart a user's own priors of the same name."""
    return one.is_built_in == other.is_built_in and len({one.code, other.code} - {None}) <= 1


def _choices(setup: Setup) -> tuple[Any, ...]:
    prior = str(setup.prior.resolve() or setup.prior.text)  # as this version spells it
    return (
        str(setup.model),
        setup.model.code,
        setup.likelihood.name,
        prior,
        setup.features.names,
        setup.features.terms if "per='unit'" in prior else None,  # which inputs share a scale
        _is_recoded(setup),
        setup.unshrunk,
        setup.encoding.labels,
        setup.streamed,
        setup.column_groups,
        [(x.factors, x.effects, x.correlated) for x in setup.group_terms.values()],
    )


def _is_recoded(setup: Setup) -> bool:
    """Whether sum-to-zero coding changes its prior. It cannot for a main effect of two levels."""
    recipe = setup.features.recipe
    roles = [(len(term), x, role) for term in recipe.terms for x, role in term.items()]
    return bool(setup.level_scales) and any(
        order > 1 or role == "levels" or len(recipe.categories[name].levels) > 2
        for order, name, role in roles
        if role in CATEGORICAL
    )


def _sketch(rows: Rows) -> np.ndarray:
    """A few random sums of the rows that count, which tell designs apart, dense or sparse."""
    is_counted = rows.inputs.by_instance(rows.weights) > 0
    return (
        np.random.default_rng(0).normal(size=(4, len(is_counted))) * is_counted @ rows.inputs.matrix
    )


def _numbers(setup: Setup, rows: Rows, as_sketch: bool = False) -> tuple[list[Any], Any]:
    counted = rows.bare().blanked()
    if as_sketch:
        counted = replace(counted, inputs=DenseDesign(_sketch(rows), counted.inputs.memberships))
    numbers = {
        "likelihood": setup.likelihood,
        "scales": (np.array(setup.features.scale), setup.encoding.scale),
        "tempering": (setup.likelihood_weight, setup.confidence),
        "rows": counted,
    }
    return jax.tree.flatten(numbers)


def _unordered(setup: Setup, rows: Rows) -> tuple[list[Any], Any]:
    counted = rows.bare().blanked()
    matrix = _sketch(rows)
    signatures = matrix[0]
    order = np.argsort(np.abs(signatures))
    numbers, structure = jax.tree.flatten(
        {
            "likelihood": setup.likelihood,
            "scales": (setup.encoding.scale, setup.likelihood_weight),
            "unshrunk": 1.0 * np.isin(order, setup.layout.unshrunk),
            "rows": replace(counted, inputs=DenseDesign((matrix * np.sign(signatures))[:, order])),
        }
    )
    return numbers, (structure, _choices(setup)[:4], setup.prior.code)


def _close(ours: Any, theirs: Any) -> bool:
    if np.shape(ours) != np.shape(theirs):
        return False
    if ours is theirs or np.array_equal(ours, theirs):
        return True
    return np.allclose(ours, theirs, _ROUNDING, 1e-12 * np.max(np.abs(ours), initial=0))


def _same_centres(setup: Setup, rows: Rows, other: Setup) -> bool:
    """A shifted predictor has the same encoding, but another intercept."""
    units = setup.units
    sds = units.input_scale * np.sqrt(rows.mean_squares())
    allowed = _ROUNDING * sds + 1e-14 * np.abs(units.input_centre)
    return bool(np.all(np.abs(units.input_centre - other.units.input_centre) <= allowed))
