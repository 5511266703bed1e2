"""The group-level terms of a problem: learning them, vetting them, and stating their priors."""

import numpy as np
import pandas as pd

from shrinkzoo.analysis.setup import Setup
from shrinkzoo.data.design.formula import Formula
from shrinkzoo.data.design.group_terms import GroupTerm, require_distinct
from shrinkzoo.data.sample import Sample
from shrinkzoo.errors import InputError
from shrinkzoo.models.base import Model
from shrinkzoo.models.group_effects import SD_DEGREES
from shrinkzoo.models.rows import Rows

_FEW_GROUPS = 5


def require_linear_model(model: Model, formula: Formula | None) -> None:
    if model.terms or formula is None:
        return
    if formula.bars:
        raise InputError(f"Group-level terms are for the linear model, not {model.name}.")
    if formula.smooths:
        raise InputError(
            f"Smooths are for the linear model, and {model.name} learns curves by itself. Write x "
            "in place of s(x)."
        )


def learn_group_terms(sample: Sample, weights: np.ndarray) -> dict[str, GroupTerm]:
    """By the names of their arrays."""
    bars = sample.survey.formula.bars if sample.survey.formula else []
    terms = [GroupTerm.learn(bar, sample.table, weights, sample.strict) for bar in bars]
    require_distinct(terms)
    return {f"group{number}": term for number, term in enumerate(terms, start=1)}


def vet_group_terms(setup: Setup, rows: Rows) -> list[str]:
    """Refuse a term that is only noise by another name. Gives notices of the terms' priors."""
    likelihood = setup.likelihood
    learns_noise = likelihood.options().get("noise", 0) is None
    notices = []
    for term, membership in zip(setup.group_terms.values(), rows.inputs.memberships, strict=True):
        sizes = np.bincount(membership.groups[rows.weights > 0])
        if term.intercept and sizes.max() == 1 and (learns_noise or likelihood.classifies):
            raise InputError(
                f"{term.label!r} has a group for every row, so under the {likelihood.name} "
                "likelihood its effects cannot be told from the noise. Leave that term out."
            )
        if term.intercept and learns_noise and _is_constant_within(membership.groups, rows):
            raise InputError(
                f"y is the same in all rows of each {term.label!r}, which leaves no noise to "
                "estimate. Fit one row for each group, and leave that term out."
            )
        if np.count_nonzero(sizes) < _FEW_GROUPS:
            notices.append(
                f"{term.label!r} has only {np.count_nonzero(sizes)} groups, so its sd rests mostly "
                "on the prior."
            )
    return [_priors(setup), *dict.fromkeys(notices)] if setup.group_terms else []


def _is_constant_within(groups: np.ndarray, rows: Rows) -> bool:
    outcomes = pd.DataFrame({**rows.response, "offset": rows.offsets, "group": groups})
    return outcomes[rows.weights > 0].drop_duplicates()["group"].is_unique


def _priors(setup: Setup) -> str:
    terms = setup.group_terms.values()
    scale = setup.encoding.size * setup.encoding.scale
    notice = (
        f"Each group-level sd has a half-Student-t prior, with {SD_DEGREES:g} degrees of freedom "
        f"and scale {scale:.4g}."
    )
    if any(term.slopes for term in terms):
        notice += " For a slope, that scale is divided by the size of its predictor."
    if any(term.correlated for term in terms):
        notice += " Correlations have an LKJ(1) prior, with the predictors at their means."
    return notice
