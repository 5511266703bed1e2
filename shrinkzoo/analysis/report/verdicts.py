"""Which fits to trust, which predicts best, and what to do about the others."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from shrinkzoo.analysis.comparison.assessment import Assessment, is_rankable
from shrinkzoo.analysis.comparison.evidence import ARBITRARY, is_arbitrary
from shrinkzoo.analysis.diagnostics import TRUST_IS_COMPUTATION, has_signal
from shrinkzoo.errors import listing

_MOST = 12
_CLEAR_GAP = 4.0  # smaller differences in elpd have unreliable standard errors


class Verdicts(NamedTuple):
    trust: list[str]
    advice: list[tuple[str, str]]  # which fits, and what to do about them


def write_verdicts(items: list[Assessment]) -> Verdicts:
    by_advice = defaultdict(list)
    for item in items:
        advice = _advice(item, items)
        if advice:
            by_advice[advice].append(item.label)
    grouped = [(listing(labels, _MOST), advice) for advice, labels in by_advice.items()]
    return Verdicts([*_trust(items), *_ranking(items), *_evidence(items)], grouped)


def witnesses(items: list[Assessment]) -> list[Assessment]:
    """The fits that speak for the predictors: the references, or else the best there is.

    The first of them leads the report. So any that predict clearly worse than another come last.
    """
    references = [item for item in items if item.verdict == "reference"]
    converged = [item for item in items if item.diagnostics.converged and has_signal(item.result)]
    posteriors = [item for item in converged if item.result.is_posterior]
    return sorted(references or posteriors or converged or items, key=_is_clearly_worse)


def labels_of(items: list[Assessment]) -> str:
    return listing((item.label for item in items), _MOST)


def _is_clearly_worse(item: Assessment) -> bool:
    standing = item.standing
    return bool(standing and -standing.elpd_diff > max(_CLEAR_GAP, 2 * standing.elpd_diff_se))


def _trust(items: list[Assessment]) -> list[str]:
    phrases = {
        "reference": "The computation of {} can be trusted: it is exact, or has converged.",
        "agrees": "In agreement with the reference posterior on every mean and sd: {}.",
        "disagrees": "Do not report coefficients from {}: the reference contradicts some.",
        "unchecked": "There is no reference posterior to vouch for {}.",
        "unconverged": "Do not rely on what has not converged: {}.",
        "tempered": "The likelihood is tempered in {}, so that is not the Bayesian posterior.",
        "empty": "No signal is left in {}: every row gets the same prediction.",
    }
    groups = defaultdict(list)
    for item in items:
        groups[item.verdict if item.diagnostics.converged else "unconverged"].append(item)
        if item.result.setup.likelihood_weight != 1:
            groups["tempered"].append(item)
        if not has_signal(item.result):
            groups["empty"].append(item)
    said = [text.format(labels_of(groups[key])) for key, text in phrases.items() if groups[key]]
    return [*said, TRUST_IS_COMPUTATION]


def _ranking(items: list[Assessment]) -> list[str]:
    scored = [item for item in items if not np.isnan(item.validation.total)]
    if len(scored) < 2:
        return []
    ranked = sorted((item.standing, item.label) for item in items if item.standing)
    by = f"By {scored[0].validation.name} cross-validation,"
    sentences = []
    worse = [item.label for item in items if _is_clearly_worse(item)]
    if worse:
        sentences.append(
            f"{by} {ranked[0][1]} predicts best, and clearly better than {listing(worse)}."
        )
    elif len(ranked) > 1:
        labels = listing((label for _, label in ranked), _MOST)
        sentences.append(f"{by} there is no clear difference in prediction between {labels}.")
    else:
        sentences.append("Too few fits have a reliable score to say which predicts best.")
    unreliable = [item for item in scored if not item.validation.reliable]
    if unreliable:
        sentences.append(
            f"Pareto k makes leave-one-out unreliable for {labels_of(unreliable)}. To rank by "
            "K-fold refits instead, give folds=10, or --folds 10."
        )
    apart = [x for x in scored if is_rankable(x.result, x.validation) and not x.standing]
    if apart:
        sentences.append(
            f"The ranking leaves out {labels_of(apart)}, whose type of outcome or observation "
            f"weights differ from those of {ranked[0][1]}."
        )
    shaky = [item for item in scored if item.validation.unconverged]
    if shaky:
        sentences.append(
            f"Some refits of {labels_of(shaky)} did not converge, so those scores are rough."
        )
    return sentences


def _evidence(items: list[Assessment]) -> list[str]:
    models = [item for item in items if item.probability is not None]
    if len(models) < 2:
        return []
    if is_arbitrary([item.result for item in models]):
        return [ARBITRARY]
    best = max(models, key=lambda item: item.probability or 0)
    return [
        f"By the evidence, {best.label} is the most probable of {len(models)} models, at "
        f"{min(best.probability or 0, 0.999):.1%}{' or more' * ((best.probability or 0) > 0.999)}. "
        "That assumes one of them is true, and depends on the widths of their priors."
    ]


def _advice(item: Assessment, items: list[Assessment]) -> str | None:
    checks = item.diagnostics
    agreement = item.agreement
    if item.result.setup.caveats:
        return " ".join(item.result.setup.caveats)
    if not checks.converged:
        return " ".join(["Not converged.", *checks.problems])
    if item.verdict == "unchecked" and (
        checks.k_hat is None
        or item.result.setup.confidence < 1
        or not has_signal(item.result)
        or not item.result.is_posterior
    ):
        return " ".join(checks.problems)
    if item.verdict == "unchecked":
        own = "passes" if checks.trusted else "fails"
        return f"The k-hat check {own}. To be sure, add a gibbs or nuts fit with the same prior."
    if agreement is None or agreement.agrees:
        return None
    uses = {
        "point predictions": agreement.same_predictions,
        "variable selection": agreement.same_columns,
    }
    usable = listing(use for use, holds in uses.items() if holds)
    lead = (
        f"Still usable for {usable}."
        if usable
        else "Neither its selection nor its predictions hold."
    )
    return f"{lead} Take everything else from {item.reference}.{_quicker_way(item, items)}"


def _quicker_way(item: Assessment, items: list[Assessment]) -> str:
    """Beside a linear model's fit that disagrees, unless ep has been tried and disagrees too."""
    setup = item.result.setup
    if not setup.has_coefficients or len(setup.output_labels) > 1 or item.result.run.sampled:
        return ""
    peers = [x for x in items if x.reference == item.reference]
    tried = [x for x in peers if x.diagnostics.discrepancy is not None]
    if not tried:
        return " For an approximation that usually agrees, try the ep method."
    agreeing = [x.label for x in tried if x.verdict == "agrees"]
    return f" The approximation {agreeing[0]} agrees with it." if agreeing else ""
