"""Which terms matter, and whether that holds in every fit."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from shrinkzoo.analysis.comparison.assessment import Assessment
from shrinkzoo.analysis.phrases import counted, probability
from shrinkzoo.analysis.report.verdicts import labels_of, witnesses
from shrinkzoo.analysis.selection.sizes import LinearSizes
from shrinkzoo.analysis.selection.tables import FDR
from shrinkzoo.analysis.selection.terms import Term, named_terms
from shrinkzoo.errors import listing

_MOST = 12


class Finding(NamedTuple):
    """A term that matters, or a credible set of several."""

    terms: list[Term]  # the most probable first
    probability: float | None = None  # None if it goes by relevance, or a pruned fit's intervals
    purity: float = 1.0

    @property
    def names(self) -> list[str]:
        return [term.name for term in self.terms]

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
    single = [finding.names[0] for finding in findings if len(finding.terms) == 1]
    sets = [finding for finding in findings if len(finding.terms) > 1]
    if single:
        sentences.append(_matter(single, lead))
    sentences += [_one_of(finding, lead) for finding in sets[:_MOST]]
    others = len(
        {x for term in named_terms(lead.result) for x in term.columns} - columns_in(findings)
    )
    count = counted(others, "other predictor" if findings else "predictor")
    if others and findings and not lead.result.setup.has_coefficients:
        sentences.append(
            f"The predictions lean far less on {count}, which does not rule out an effect."
        )
    elif others:
        sentences.append(
            f"For {count} the data show no clear effect. There may still be a small one, or one "
            "shared with a correlated predictor."
        )
    return sentences


def write_sensitivity(items: list[Assessment]) -> list[str]:
    """Which conclusions hold in all the fits that can speak for the predictors."""
    basis = witnesses(items)
    sentences = _left_out_priors(items, basis)
    if len(basis) < 2:
        return sentences
    noun = "prior" if differ_in_prior_alone(basis) else "fit"
    each = {item.label: find(item) for item in basis}
    always = []
    sometimes = []
    for item, finding in _distinct(basis, each):
        holds = [x for x in basis if _confirms(x, each[x.label], item, finding)]
        if len(holds) == len(basis):
            always.append(_widest(finding, each).subject)
        else:
            sometimes.append(_only_in(finding, holds, basis))
    every = f"{'Under every prior' if noun == 'prior' else 'In every fit'} ({labels_of(basis)})"
    if always:
        signs = ", in the same direction," if _have_like_signs(basis) else ""
        always.sort(key=lambda subject: subject.startswith("one of "))
        sentences.append(f"{every} there is an effect{signs} of {_joined(always)}.")
    if sometimes:
        sentences.append(f"The answer depends on the {noun} for {_joined(sometimes)}.")
    elif always:
        sentences.append(f"No {noun} finds any other.")
    else:
        sentences.append(f"{every} no predictor has a clear effect.")
    return sentences + (_size_shifts(basis, each) if noun == "prior" else [])


def differ_in_prior_alone(items: list[Assessment]) -> bool:
    """With a prior of its own for each."""
    setups = [item.result.setup for item in items]
    models = {
        repr((x.model, x.likelihood, x.features.names, x.unshrunk, x.group_columns)) for x in setups
    }
    return len(models) == 1 and len({setup.prior.text for setup in setups}) == len(items)


def probabilities_by_fit(items: list[Assessment]) -> pd.DataFrame:
    """Of each term that is in a finding of any of these fits."""
    found = {x.label: x.discoveries for x in items if x.discoveries}
    names = dict.fromkeys(name for x in items for finding in find(x) for name in finding.names)
    columns = {label: pd.Series(x.probabilities, x.names) for label, x in found.items()}
    return pd.DataFrame(columns).reindex(list(names))


def _matter(names: list[str], lead: Assessment) -> str:
    is_one = len(names) == 1
    why = f"the predictions lean on {'it' if is_one else 'them'}"
    if lead.discoveries:
        why = f"{'it is' if is_one else 'they are'} selected at a false discovery rate of {FDR:.0%}"
    return f"{listing(names, _MOST)} {'matters' if is_one else 'matter'}: {why}."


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


def _joined(subjects: list[str]) -> str:
    """With semicolons if any is itself a list."""
    if len(subjects) == 1 or not any(", " in x or " and " in x for x in subjects):
        return listing(subjects, _MOST)
    rest = [f"{len(subjects) - _MOST:,} more"] * (len(subjects) > _MOST)
    *others, last = [*subjects[:_MOST], *rest]
    return f"{'; '.join(others)}; and {last}"


def _left_out_priors(items: list[Assessment], basis: list[Assessment]) -> list[str]:
    heard = {item.result.setup.prior.text for item in basis}
    silent = [x for x in items if x.result.is_posterior and x.result.setup.prior.text not in heard]
    if not silent:
        return []
    return [
        f"The findings are not confirmed under the prior of {labels_of(silent)}, as no fit with "
        "that prior can be relied on."
    ]


def _distinct(
    basis: list[Assessment], each: dict[str, list[Finding]]
) -> list[tuple[Assessment, Finding]]:
    """Findings that share a term are the same one."""
    named: set[str] = set()
    distinct = []
    for item in basis:
        for finding in each[item.label]:
            if named.isdisjoint(finding.names):
                distinct.append((item, finding))
            named.update(finding.names)
    return distinct


def _widest(finding: Finding, each: dict[str, list[Finding]]) -> Finding:
    """With every term that some fit cannot tell from its own."""
    terms = {term.name: term for term in finding.terms}
    for findings in each.values():
        overlapping = [x for x in findings if not set(x.names).isdisjoint(finding.names)]
        if overlapping:
            smallest = min(overlapping, key=lambda x: len(x.terms))
            terms |= {term.name: term for term in smallest.terms}
    return Finding(list(terms.values()))


def _confirms(judge: Assessment, own: list[Finding], source: Assessment, finding: Finding) -> bool:
    shared = [term.name for x in own for term in x.terms if term.name in finding.names]
    if not (shared and _have_like_signs([judge, source])):
        return bool(shared)
    return bool(_mean_effects(judge, shared).mul(_mean_effects(source, shared)).sum() >= 0)


def _have_like_signs(items: list[Assessment]) -> bool:
    """Whether a positive coefficient means the same in each."""
    setups = [item.result.setup for item in items]
    meanings = {setup.predictor_name for setup in setups}
    return len(meanings) == 1 and all(setup.has_coefficients for setup in setups)


def _mean_effects(item: Assessment, names: list[str]) -> pd.Series:
    """By encoded predictor and output."""
    places = [x for term in named_terms(item.result) if term.name in names for x in term.places]
    means = LinearSizes(item.result).coefficients(places).mean(0)
    return pd.DataFrame(means, [item.result.setup.features.names[x] for x in places]).stack()


def _only_in(finding: Finding, holds: list[Assessment], basis: list[Assessment]) -> str:
    def has_it(item: Assessment) -> bool:
        return any(term.name in finding.names for term in named_terms(item.result))

    lacking = [item for item in basis if not has_it(item)]
    absent = f"; not a predictor in {labels_of(lacking)}" if lacking else ""
    return f"{finding.subject} (matters only in {labels_of(holds)}{absent})"


def _size_shifts(basis: list[Assessment], each: dict[str, list[Finding]]) -> list[str]:
    """How far the priors move the effects that any of them finds in a single term."""
    terms = [x.terms[0] for findings in each.values() for x in findings if len(x.terms) == 1]
    if not terms or not all(item.result.has_coefficient_posterior for item in basis):
        return []
    owners = {place: term.name for term in terms for place in term.places}
    draws = [LinearSizes(item.result).coefficients(list(owners)) for item in basis]
    sds = np.sqrt(np.mean([x.var(0) for x in draws], axis=0))
    shifts = (np.ptp([x.mean(0) for x in draws], axis=0) / sds.clip(1e-300)).max(1)
    return [
        f"Between the priors, the posterior means of these effects move by at most "
        f"{np.ceil(10 * shifts.max()) / 10:.1f} posterior sds, for "
        f"{list(owners.values())[shifts.argmax()]}."
    ]
