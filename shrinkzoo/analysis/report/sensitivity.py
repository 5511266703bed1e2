"""Which findings hold under every prior, or in every fit."""

from dataclasses import replace

import numpy as np
import pandas as pd

from shrinkzoo.analysis.comparison.assessment import Assessment
from shrinkzoo.analysis.comparison.identity import same_posterior
from shrinkzoo.analysis.report.findings import Finding, find
from shrinkzoo.analysis.report.verdicts import labels_of, witnesses
from shrinkzoo.analysis.selection.sizes import LinearSizes
from shrinkzoo.analysis.selection.terms import named_terms
from shrinkzoo.errors import listing

_MOST = 12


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
            sometimes.append(_only_in(finding, holds, each, basis))
    every = f"{'Under every prior' if noun == 'prior' else 'In every fit'} ({labels_of(basis)})"
    if always:
        signs = ", in the same direction," if _have_like_signs(basis) else ""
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
    first = items[0].result
    own = first.setup
    posed = (
        (replace(x.result.setup, prior=own.prior, level_scales=own.level_scales), x.result.rows)
        for x in items[1:]
    )
    is_alike = all(same_posterior((first.setup, first.rows), other) for other in posed)
    return is_alike and len({item.result.setup.prior.text for item in items}) == len(items)


def probabilities_by_fit(items: list[Assessment]) -> pd.DataFrame:
    """Of each term that is in a finding of any of these fits."""
    found = {x.label: x.discoveries for x in items if x.discoveries}
    names = dict.fromkeys(name for x in items for finding in find(x) for name in finding.names)
    columns = {label: pd.Series(x.probabilities, x.names) for label, x in found.items()}
    return pd.DataFrame(columns).reindex(list(names))


def _joined(subjects: list[str]) -> str:
    """With semicolons between any that are themselves lists."""
    plain = [subject for subject in subjects if " and " not in subject]
    lists = [subject for subject in subjects if " and " in subject]
    rest = [f"{len(lists) - _MOST:,} more"] * (len(lists) > _MOST)
    *others, last = filter(None, [listing(plain, _MOST), *lists[:_MOST], *rest])
    return f"{'; '.join(others)}, and {last}" if others else last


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


def _only_in(
    finding: Finding,
    holds: list[Assessment],
    each: dict[str, list[Finding]],
    basis: list[Assessment],
) -> str:
    agreeing = {item.label for item in holds}
    finders = [x for x in basis if any(set(y.names) & set(finding.names) for y in each[x.label])]
    opposed = [item for item in finders if item.label not in agreeing]
    if opposed:
        signs = f"one sign in {labels_of(holds)}, and the other in {labels_of(opposed)}"
        return f"{finding.subject} ({signs})"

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
