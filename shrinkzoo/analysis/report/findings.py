"""Which terms matter, in the leading fit of a report."""

from typing import NamedTuple

import numpy as np

from shrinkzoo.analysis.comparison.assessment import Assessment
from shrinkzoo.analysis.phrases import counted, probability
from shrinkzoo.analysis.report.verdicts import witnesses
from shrinkzoo.analysis.selection.tables import FDR
from shrinkzoo.analysis.selection.terms import NamedTerm, named_terms
from shrinkzoo.errors import listing

_MOST = 12


class Finding(NamedTuple):
    """A term that matters, or a credible set of several."""

    terms: list[NamedTerm]  # the most probable first
    probability: float | None = None  # None if it goes by relevance, or a pruned fit's intervals
    purity: float = 1.0

    @property
    def names(self) -> list[str]:
        return [term.name for term in self.terms]

    @property
    def is_sure(self) -> bool:
        """False if it is selected only on the strength of others."""
        return self.probability is None or self.probability >= 1 - FDR

    @property
    def subject(self) -> str:
        return self.names[0] if len(self.terms) == 1 else f"one of {listing(self.names, 4)}"


def find(item: Assessment) -> list[Finding]:
    """The largest effect first."""
    terms = named_terms(item.result)
    inputs = item.result.setup.features.names
    found = item.discoveries
    if found is None:
        matter = set(item.selection.columns)
        findings = [Finding([x]) for x in terms if any(inputs[y] in matter for y in x.places)]
    else:
        findings = [Finding([terms[x] for x in s.members], *s[1:]) for s in found.sets]
        in_sets = {number for s in found.sets for number in s.members}
        alone = (x for x in np.flatnonzero(found.selected()) if x not in in_sets)
        findings += [Finding([terms[x]], found.probabilities[x]) for x in alone]
        # A doubt about a main effect is none about a column whose interaction is sure.
        interacting = columns_in([x for x in findings if x.is_sure and len(x.terms[0].columns) > 1])
        findings = [x for x in findings if x.is_sure or x.names[0] not in interacting]
    return by_size(item, findings)


def columns_in(findings: list[Finding]) -> set[str]:
    return {column for finding in findings for term in finding.terms for column in term.columns}


def by_size(item: Assessment, findings: list[Finding]) -> list[Finding]:
    inputs = item.result.setup.features.names

    def size(finding: Finding) -> float:
        places = (place for term in finding.terms for place in term.places)
        return sum(item.selection.sizes.get(inputs[place], 0.0) ** 2 for place in places)

    return sorted(findings, key=size, reverse=True)


def write_findings(items: list[Assessment]) -> list[str]:
    """Those of the leading fit."""
    lead = witnesses(items)[0]
    findings = find(lead)
    sentences = []
    if lead.verdict != "reference":
        sentences.append("No reference posterior backs what follows: it is provisional.")
    sentences += _matter([finding for finding in findings if len(finding.terms) == 1], lead)
    sets = [finding for finding in findings if len(finding.terms) > 1]
    sentences += [_one_of(finding, lead) for finding in sets[:_MOST]]
    indicators = clear_indicators(lead)
    if indicators:
        columns = listing(finding.terms[0].columns[0] for finding in indicators)
        sentences.append(f"The outcome also differs where {columns} is missing.")
    named = columns_in(findings + indicators) | varying_columns(lead)
    others = {x for term in named_terms(lead.result) for x in term.columns} - named
    if others:
        count = counted(len(others), "other predictor" if named else "predictor")
        sentences.append(_the_rest(count, lead))
    return sentences


def clear_indicators(item: Assessment) -> list[Finding]:
    """The missing-value indicators that matter. They belong to no term."""
    features = item.result.setup.features
    matter = set(item.selection.columns)
    return [
        Finding([NamedTerm(features.names[place], (column,), [place])])
        for place, column in features.missing_indicators.items()
        if features.names[place] in matter
    ]


def varying_columns(item: Assessment) -> set[str]:
    """Those with a group-level slope, which can matter though their mean effect is nil."""
    return {name for recipe in item.result.setup.recipes[1:] for name in recipe.columns}


def _matter(findings: list[Finding], lead: Assessment) -> list[str]:
    """Of single terms."""
    sure = [finding.names[0] for finding in findings if finding.is_sure]
    names = listing(sure, _MOST)
    verb, it = ("matters", "it") if len(sure) == 1 else ("matter", "them")
    sentences = []
    if sure and lead.result.provenance.pruning and lead.result.setup.has_coefficients:
        sentences.append(f"Pruning kept {names}, for prediction.")
    elif sure and lead.result.run.point:
        sentences.append(
            f"The predictions lean most on {names}. A point estimate cannot tell whether that is "
            "signal or noise."
        )
    elif sure and lead.discoveries:
        each = "" if len(sure) == 1 else "each "
        sentences.append(f"{names} {verb}, {each}with a probability of at least {1 - FDR:g}.")
    elif sure:
        sentences.append(f"{names} {verb}: the predictions lean on {it}.")
    unsure = [f"{x.names[0]} ({x.probability:.2f})" for x in findings if not x.is_sure]
    if unsure:
        sentences.append(
            f"Less probable, but within a false discovery rate of {FDR:.0%} for the whole "
            f"selection: {listing(unsure, _MOST)}."
        )
    return sentences


def _the_rest(count: str, lead: Assessment) -> str:
    if lead.result.provenance.pruning:
        return (
            f"Pruning leaves little or nothing of {count}. That is no evidence against an effect."
        )
    if not lead.discoveries:
        return f"The predictions hardly lean on {count}, which does not rule out an effect."
    return (
        f"For {count} the data show no clear effect. There may still be a small one, or one "
        "shared with a correlated predictor."
    )


def _one_of(finding: Finding, lead: Assessment) -> str:
    found = lead.discoveries
    assert found is not None
    first = found.names.index(finding.names[0])
    selected = ", and is selected" if found.selected()[first] else ""
    return (
        f"At least one of {listing(finding.names)} has an effect, with probability "
        f"{probability(finding.probability or 0)}. They are correlated, so it is less sure which: "
        f"{finding.names[0]} is the likeliest, at {found.probabilities[first]:.2f}{selected}."
    )
