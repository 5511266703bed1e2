"""Each fit of a comparison, with everything that is worked out about it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from shrinkzoo.analysis.comparison.agreement import Agreement, measure
from shrinkzoo.analysis.comparison.evidence import probabilities
from shrinkzoo.analysis.comparison.identity import same_model, same_posterior
from shrinkzoo.analysis.comparison.loo import Validation
from shrinkzoo.analysis.diagnostics import Diagnostics, diagnose
from shrinkzoo.analysis.result import FitResult
from shrinkzoo.analysis.selection.predictors import Selection, select
from shrinkzoo.analysis.selection.tables import Discoveries, discoveries

type Results = Mapping[str, FitResult]


class Standing(NamedTuple):
    """A fit's place in the cross-validated ranking."""

    rank: int
    elpd_diff: float  # from the best fit
    elpd_diff_se: float


@dataclass(frozen=True)
class Assessment:
    label: str
    result: FitResult
    selection: Selection
    validation: Validation
    standing: Standing | None  # None if its score cannot be ranked
    reference: str | None  # the label of the reference posterior for the same target
    agreement: Agreement | None  # None for that reference itself
    log_evidence: float | None
    probability: float | None  # of its model, if it has an evidence and speaks for that model

    @property
    def diagnostics(self) -> Diagnostics:
        return diagnose(self.result)

    @property
    def discoveries(self) -> Discoveries | None:
        """None unless it has a posterior of coefficients."""
        return discoveries(self.result) if self.result.has_coefficient_posterior else None

    @property
    def verdict(self) -> str:
        if self.agreement is None:
            return "reference" if self.reference else "unchecked"
        return "agrees" if self.agreement.agrees else "disagrees"

    @property
    def reason(self) -> str:
        result = self.result
        converged = result.run.checks.converged
        if self.agreement is not None:
            return self.agreement.reason + ("" if converged else "; it has not converged")
        if self.reference:
            return "an exact or converged fit, by which others of this posterior are judged"
        if not result.is_posterior:
            what = "a pruned fit" if result.provenance.pruning else "a point estimate"
            return f"it is {what}, not a posterior; judge it on held-out rows"
        if result.setup.confidence < 1:
            return (
                "it is tempered and calibrated; give likelihood_weight=1 to check it against nuts"
            )
        if result.setup.caveats and not result.setup.updates:
            return "no fit can be a reference for this posterior, as the prior is too vague for it"
        if result.run.sampled and not converged:
            return "it has not converged, so it cannot serve as the reference posterior"
        return "no reference posterior has the same model, likelihood, prior and data, in order"


def assess(
    results: Results,
    validations: Mapping[str, Validation],
    log_evidences: Mapping[str, float],
) -> list[Assessment]:
    """`log_evidences` has the fits that have one."""
    posteriors = _posteriors(results)
    references = _references(results, posteriors)
    selections = {label: select(result) for label, result in results.items()}
    standings = _rank(results, validations)
    speakers = _speakers(results, list(log_evidences), posteriors, references)
    chances = probabilities({label: log_evidences[label] for label in speakers})
    assessments = []
    for label, result in results.items():
        reference = references.get(posteriors[label]) if result.is_posterior else None
        agreement = None
        if reference is not None and reference != label:
            agreement = measure(
                result, results[reference], selections[label], selections[reference]
            )
        assessments.append(
            Assessment(
                label,
                result,
                selections[label],
                validations[label],
                standings.get(label),
                reference,
                agreement,
                log_evidences.get(label),
                chances.get(label),
            )
        )
    return assessments


def is_rankable(result: FitResult, validation: Validation) -> bool:
    return result.run.checks.converged and validation.reliable


def same_footing(result: FitResult, other: FitResult) -> bool:
    """A density cannot be set against a probability, nor one weighting of rows against another."""
    same_measure = result.setup.likelihood.measure == other.setup.likelihood.measure
    return same_measure and np.array_equal(result.rows.weights, other.rows.weights)


def _posteriors(results: Results) -> dict[str, str]:
    """For each fit, the label of the first that has the same posterior."""
    posed = {label: (result.setup, result.rows) for label, result in results.items()}
    firsts: dict[str, str] = {}
    for label in results:
        known = dict.fromkeys(firsts.values())
        firsts[label] = next((x for x in known if same_posterior(posed[x], posed[label])), label)
    return firsts


def _references(results: Results, posteriors: Mapping[str, str]) -> dict[str, str]:
    """The label of the fit by which each posterior's others are judged, where there is one."""
    references: dict[str, str] = {}
    for label, result in sorted(results.items(), key=lambda item: item[1].run.precedence):
        if (result.run.sampled or result.run.exact) and diagnose(result).trusted:
            references.setdefault(posteriors[label], label)
    return references


def _speakers(
    results: Results,
    with_evidence: list[str],
    posteriors: Mapping[str, str],
    references: Mapping[str, str],
) -> list[str]:
    """One fit for each model with an evidence: its reference, if there is one."""
    posed = {label: (result.setup, result.rows) for label, result in results.items()}
    speakers: list[str] = []
    for label in sorted(with_evidence, key=lambda x: not results[x].run.checks.converged):
        is_new = not any(same_model(posed[label], posed[other]) for other in speakers)
        if is_new and same_footing(results[label], results[with_evidence[0]]):
            speakers.append(references.get(posteriors[label], label))
    if len(speakers) == 1 and len(with_evidence) < len(results):  # its 100% would read as a win
        return []
    return [label for label in with_evidence if label in speakers]


def _rank(results: Results, validations: Mapping[str, Validation]) -> dict[str, Standing]:
    """Rank converged fits whose score is reliable, and on the same footing as the first of them."""
    usable = [label for label in results if is_rankable(results[label], validations[label])]
    ranked = [label for label in usable if same_footing(results[label], results[usable[0]])]
    ranked.sort(key=lambda label: -validations[label].total)
    standings = {}
    for rank, label in enumerate(ranked, start=1):
        own = validations[label]
        difference = own._replace(elpd=own.elpd - validations[ranked[0]].elpd)
        standings[label] = Standing(rank, difference.total, difference.standard_error)
    return standings
