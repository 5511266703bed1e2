"""Each fit of a comparison, with everything that is worked out about it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import jax
import numpy as np

from shrinkzoo.analysis.comparison.agreement import Agreement, measure
from shrinkzoo.analysis.comparison.evidence import probabilities
from shrinkzoo.analysis.comparison.loo import Validation
from shrinkzoo.analysis.selection.predictors import Selection, select
from shrinkzoo.workflow.fit import Fit


class Standing(NamedTuple):
    """A fit's place in the cross-validated ranking."""

    rank: int
    elpd_diff: float  # from the best fit
    elpd_diff_se: float


@dataclass(frozen=True)
class Assessment:
    label: str
    fit: Fit
    selection: Selection
    validation: Validation
    standing: Standing | None  # None if its score cannot be ranked
    reference: str | None  # the label of the ground truth of the same posterior
    agreement: Agreement | None  # None for that ground truth itself
    probability: float | None  # of its model, if it has an evidence and speaks for that model

    @property
    def verdict(self) -> str:
        if self.agreement is None:
            return "reference" if self.reference else "unchecked"
        return "agrees" if self.agreement.agrees else "disagrees"

    @property
    def reason(self) -> str:
        converged = self.fit.diagnostics.converged
        if self.agreement is not None:
            return self.agreement.reason + ("" if converged else "; it has not converged")
        if self.reference:
            return "the converged ground truth for this posterior"
        if not self.fit._is_posterior:
            what = "a pruned fit" if self.fit._source.pruning else "a point estimate"
            return f"it is {what}, not a posterior; judge it on held-out rows"
        if self.fit._setup.confidence < 1:
            return (
                "it is tempered and calibrated; give likelihood_weight=1 to check it against nuts"
            )
        if self.fit._setup.caveats and not self.fit._setup.updates:
            return "this posterior has no usable ground truth, as the prior is too vague for it"
        if self.fit._source.run.sampled and not converged:
            return "it has not converged, so it cannot serve as the ground truth"
        return "no ground truth has the same model, likelihood, prior and data, in order"


def assess(fits: Mapping[str, Fit], validations: Mapping[str, Validation]) -> list[Assessment]:
    posteriors, references = _posteriors(fits), dict[str, str]()
    for label, fit in sorted(fits.items(), key=lambda item: item[1]._source.run.precedence):
        if (fit._source.run.sampled or fit._source.run.exact) and fit.diagnostics.trusted:
            references.setdefault(posteriors[label], label)
    selections = {label: select(fit) for label, fit in fits.items()}
    standings, assessments = _rank(fits, validations), []
    chances = probabilities(_models(fits, posteriors, references))
    for label, fit in fits.items():
        truth, agreement = references.get(posteriors[label]) if fit._is_posterior else None, None
        if truth is not None and truth != label:
            agreement = measure(fit, fits[truth], selections[label], selections[truth])
        own = selections[label], validations[label], standings.get(label)
        assessments.append(Assessment(label, fit, *own, truth, agreement, chances.get(label)))
    return assessments


def _posteriors(fits: Mapping[str, Fit]) -> dict[str, str]:
    """A key for each fit, equal for those of the same posterior."""
    keys = {label: fit._setup.fingerprint for label, fit in fits.items()}
    in_order = sorted(fits, key=lambda label: fits[label]._setup.updates)
    for label in (x for x in in_order if fits[x]._setup.updates):
        keys[label] = next(keys[x] for x in in_order if _same_to_rounding(fits[label], fits[x]))
    return keys


def _same_to_rounding(*fits: Fit) -> bool:
    """An update's inputs have been scaled twice, which a fingerprint cannot forgive."""
    choices, arrays = [], []
    for fit in fits:
        setup = fit._setup
        numbers, structure = jax.tree.flatten((setup.likelihood, fit._training._replace(bags=None)))
        arrays.append([*numbers, setup.features.scale, setup.likelihood_weight, setup.confidence])
        choices.append((fit.model, fit.prior, setup.features.names, setup.unshrunk, structure))
    return choices[0] == choices[1] and all(
        np.shape(a) == np.shape(b) and np.allclose(a, b, 1e-9, 1e-12 * np.max(np.abs(a), initial=0))
        for a, b in zip(*arrays, strict=True)
    )


def _models(
    fits: Mapping[str, Fit], posteriors: Mapping[str, str], references: Mapping[str, str]
) -> dict[str, Fit]:
    """One fit for each posterior with an evidence: its ground truth, if there is one."""
    labels = [label for label, fit in fits.items() if fit.log_evidence is not None]
    speakers: dict[str, str] = {}
    for label in sorted(labels, key=lambda x: not fits[x].diagnostics.converged):
        if same_footing(fits[label], fits[labels[0]]):
            speakers.setdefault(posteriors[label], references.get(posteriors[label], label))
    if len(speakers) == 1 and len(labels) < len(fits):  # its 100% would read as a win
        return {}
    return {label: fits[label] for label in labels if label in speakers.values()}


def _rank(fits: Mapping[str, Fit], validations: Mapping[str, Validation]) -> dict[str, Standing]:
    """Rank converged fits whose score is reliable, and on the same footing as the first of them."""
    usable = [
        label
        for label, fit in fits.items()
        if fit.diagnostics.converged and validations[label].reliable
    ]
    ranked = [label for label in usable if same_footing(fits[label], fits[usable[0]])]
    ranked.sort(key=lambda label: -validations[label].total)
    standings = {}
    for rank, label in enumerate(ranked, start=1):
        gap = validations[label]._replace(
            elpd=validations[label].elpd - validations[ranked[0]].elpd
        )
        standings[label] = Standing(rank, gap.total, gap.standard_error)
    return standings


def same_footing(fit: Fit, other: Fit) -> bool:
    """A density cannot be set against a probability, nor one weighting of rows against another."""
    same_kind = fit._setup.likelihood.kind == other._setup.likelihood.kind
    return same_kind and np.array_equal(fit._training.weights, other._training.weights)
