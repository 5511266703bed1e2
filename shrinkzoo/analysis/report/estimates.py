"""The direction and size of each finding, in the data's units."""

from itertools import compress, pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from shrinkzoo.analysis.comparison.assessment import Assessment
from shrinkzoo.analysis.phrases import value_of, with_interval
from shrinkzoo.analysis.predict.predictive import Predictive
from shrinkzoo.analysis.predict.scenarios import Scenarios, Value, holds_its_table
from shrinkzoo.analysis.report.findings import (
    Finding,
    by_size,
    clear_indicators,
    find,
    varying_columns,
)
from shrinkzoo.analysis.result import FitResult
from shrinkzoo.analysis.selection.predictors import PROB
from shrinkzoo.analysis.selection.sizes import LinearSizes
from shrinkzoo.analysis.selection.terms import (
    NamedTerm,
    named_terms,
    unshrunk_terms,
    weighted_columns,
)
from shrinkzoo.analysis.units import pooled
from shrinkzoo.errors import listing

MOST_DESCRIBED = 30
_STEPS = 21  # at which a curve is looked at
_TURN = 0.2  # the share of its range by which it must turn back
_MOST_LINES = 6  # of one term
_MOST_BY_PREDICTION = 8  # terms, where each takes a pass over the rows


class Difference(NamedTuple):
    comparison: str  # as in "per 10 more", or "b against a"
    direction: str  # "higher", "lower" or "unclear"
    size: str  # with its interval


class Described(NamedTuple):
    finding: Finding
    remark: str  # why it is shown, if it is not selected
    estimates: list[Difference]


class Scale(NamedTuple):
    """What a fit's estimates are of."""

    quantity: str  # whose direction is given
    measure: str
    is_linear: bool  # whether they come from the coefficients, and else from predictions
    is_ratio: bool

    @classmethod
    def of(cls, result: FitResult) -> "Scale":
        setup = result.setup
        likelihood = setup.likelihood
        regression = likelihood.regression_name(setup.outcome, setup.encoding)
        if not setup.has_coefficients or len(setup.output_labels) > 1:
            return cls(regression, "difference", is_linear=False, is_ratio=False)
        quantity = likelihood.affected_name(setup.outcome, setup.encoding)
        return cls(quantity, likelihood.ratio or "difference", True, bool(likelihood.ratio))


def describe(item: Assessment) -> list[Described]:
    """Unshrunk terms first, as they are what a study is about; then the findings."""
    result = item.result
    findings = find(item)
    unshrunk = set(result.setup.layout.unshrunk)
    shown = [(x, "" if x.is_sure else "less sure") for x in findings] + _others(item, findings)
    shown.sort(key=lambda pair: unshrunk.isdisjoint(pair[0].terms[0].places))
    most = MOST_DESCRIBED if Scale.of(result).is_linear else _MOST_BY_PREDICTION
    return [
        Described(finding, remark, _estimates(result, finding) if rank < most else [])
        for rank, (finding, remark) in enumerate(shown)
    ]


def _others(item: Assessment, findings: list[Finding]) -> list[tuple[Finding, str]]:
    """The terms that a reader needs besides the findings, and why."""
    terms = named_terms(item.result)
    alone = {finding.names[0] for finding in findings if len(finding.terms) == 1}
    in_sets = {name for finding in findings for name in finding.names} - alone
    found = [term for finding in findings for term in finding.terms]
    interacting = {name for term in found if len(term.columns) > 1 for name in term.columns}
    varying = varying_columns(item)
    is_unshrunk = unshrunk_terms(item.result)
    others = [(finding, "") for finding in clear_indicators(item)]
    less_relevant = []
    for number, term in enumerate(terms):
        chance = item.discoveries.probabilities[number] if item.discoveries else None
        if term.name in alone:
            continue
        if term.name in interacting:  # the probability of its main effect would mislead
            others.append((Finding([term]), "averaged over its interaction"))
        elif is_unshrunk[number]:
            remark = "unshrunk" if term.name in in_sets else "unshrunk; not selected"
            others.append((Finding([term], chance), remark))
        elif term.name in varying:
            others.append((Finding([term], chance), "its mean over the groups"))
        elif not item.result.setup.has_coefficients and findings:
            less_relevant.append(Finding([term]))
    room = max(0, _MOST_BY_PREDICTION - len(findings) - len(others))
    return others + [(x, "less relevant") for x in by_size(item, less_relevant)[:room]]


def describe_variation(result: FitResult) -> list[str]:
    """How much the groups of each group-level term differ."""
    setup = result.setup
    unit = setup.predictor_name
    sentences = []
    for name, term in setup.group_terms.items():
        sds = pooled(result.draws, f"{name}_sd")
        for place, effect in enumerate(term.effects):
            is_level = term.intercept and not place
            what = unit if is_level else f"the coefficient of {effect}"
            where = f" where {listing(term.effects[1:])} = 0" * (is_level and len(sds.T) > 1)
            sentences.append(
                f"Between the groups by {term.label}, {what}{where} varies with an sd of "
                f"{with_interval(sds[:, place], PROB)}."
            )
    return sentences


def _is_straight(result: FitResult, term: NamedTerm) -> bool:
    """Whether one coefficient says all about its column."""
    features = result.setup.features
    recipe = features.recipe
    own = [recipe.terms[features.terms[place]] for place in term.places]
    if own != [{term.name: "number"}] or not Scale.of(result).is_linear:
        return False
    return not any(len(x.columns) > 1 and term.name in x.columns for x in named_terms(result))


def varied_and_split(result: FitResult, term: NamedTerm) -> tuple[str, str]:
    """For an interaction: the column whose effect to give, and that by which to split the rows."""
    first, *_, last = term.columns
    categories = result.setup.features.recipe.categories
    is_studied = any(x.name == first for x in compress(named_terms(result), unshrunk_terms(result)))
    is_swapped = first in categories and last not in categories and not is_studied
    return (last, first) if is_swapped else (first, last)


def _estimates(result: FitResult, finding: Finding) -> list[Difference]:
    scale = Scale.of(result)
    if all(_is_straight(result, member) for member in finding.terms):
        return [_slope(result, finding, scale)]
    term = max(finding.terms, key=lambda member: len(member.columns))
    if term.name not in (x.name for x in named_terms(result)):
        return _of_indicator(result, term, scale)
    if not holds_its_table(result):
        return []
    if len(term.columns) > 1:
        column, by = varied_and_split(result, term)
        return _largest(_differences(result, column, by, f"{column}: "), scale)
    prefix = f"{term.name} alone: " if len(finding.terms) > 1 else ""
    return _largest(_differences(result, term.columns[0], None, prefix), scale)


def _of_indicator(result: FitResult, term: NamedTerm, scale: Scale) -> list[Difference]:
    if not scale.is_linear:
        return []
    draws = LinearSizes(result).coefficients(term.places).ravel()
    per_unit = draws / result.setup.features.scale[term.places[0]]
    return [_estimate("missing against observed", per_unit, scale)]


def _differences(
    result: FitResult, column: str, by: str | None, prefix: str
) -> list[tuple[str, np.ndarray]]:
    """Between some of a column's values, in each subgroup. Each has its words and its draws."""
    scale = Scale.of(result)
    scenarios = Scenarios.of(result, column)
    category = scenarios.category
    count = _STEPS if scale.is_linear else _STEPS // 2 + 1
    values = scenarios.values() if category else _usual_values(scenarios.observed, count)
    levels, responses = _responses(result, scenarios, values, by)
    labels = result.setup.likelihood.regression_labels(result.setup.encoding)
    differences = []
    for level, draws in zip(levels, responses, strict=True):
        if category:
            pairs = [(category.reference, x) for x in range(len(values)) if x != category.reference]
        else:
            pairs = _stretches(draws.mean(1))
        for a, b in pairs:
            difference = draws[b] - draws[a]
            output = int(np.abs(difference.mean(0)).argmax())
            words = f"{prefix}{value_of(values[b])} against {value_of(values[a])}"
            words += f", where {by} is {value_of(level)}" if by else ""
            words += f", for class {labels[output]}" if difference.shape[1] > 1 else ""
            differences.append((words, difference[:, output]))
    return differences


def _slope(result: FitResult, finding: Finding, scale: Scale) -> Difference:
    """A set's members count together, as if its most probable one had all their effect."""
    features = result.setup.features
    places = [term.places[0] for term in finding.terms]
    columns = weighted_columns(result, places)
    along = columns[:, 0] @ columns / (columns[:, 0] @ columns[:, 0])
    per_unit = LinearSizes(result).coefficients(places)[..., 0] @ along / features.scale[places[0]]
    values = result.rows.counted().inputs.columns(places[:1])[:, 0] * features.scale[places[0]]
    ends = np.unique(values.round(9)) + features.centre[places[0]]
    if len(ends) == 2 and len(places) == 1:
        low, high = (value_of(round(float(end), 8) + 0.0) for end in ends)
        return _estimate(f"{high} against {low}", np.ptp(values) * per_unit, scale)
    step = 10.0 ** np.round(np.log10(values.std() or 1.0))
    distances = values - values.min()
    if np.mean(np.isclose(distances, distances.round())) > 0.9:  # whole numbers, or imputed ones
        step = max(step, float(distances.max() > 0.999))
    whose = f" of {finding.names[0]}, if the effect is its own" * (len(places) > 1)
    return _estimate(f"per {value_of(step)} more{whose}", step * per_unit, scale)


def _usual_values(observed: pd.Series, count: int) -> list[Value]:
    """Round ones, from the 5% to the 95% quantile."""
    if observed.nunique() <= 5:
        return list(np.unique(observed))
    low, high = np.quantile(observed, [0.05, 0.95])
    if low == high:
        low, high = observed.min(), observed.max()
    decimals = 1 - int(np.floor(np.log10(high - low)))
    inside = np.linspace(low, high, count).round(decimals).clip(observed.min(), observed.max())
    return list(np.unique(inside) + 0.0)


def _responses(
    result: FitResult, scenarios: Scenarios, values: list[Value], by: str | None
) -> tuple[list[Any], np.ndarray]:
    """The subgroups, and up to a constant the draws, as (subgroups, values, draws, labels)."""
    if not Scale.of(result).is_linear:
        few = scenarios.sampled()
        subgroups = few.subgroups(by, coarse=True)
        predictive = Predictive.of(result).thinned(Scenarios.DISPLAY_DRAWS)
        draws = np.array([few.averaged(predictive, value, subgroups) for value in values])
        return subgroups.levels, draws.transpose(2, 0, 1, 3)
    subgroups = scenarios.subgroups(by, coarse=True)
    means = [subgroups.shares @ scenarios.intervention.encode(value) for value in values]
    coefficients = LinearSizes(result).coefficients(scenarios.intervention.places)
    return subgroups.levels, np.einsum("vsp,dpo->svdo", means, coefficients)


def _stretches(curves: np.ndarray) -> list[tuple[int, int]]:
    """The ends of the main rises and falls of whichever curve varies most."""
    from scipy.signal import find_peaks

    curve = curves[:, np.ptp(curves, axis=0).argmax()]
    least = _TURN * np.ptp(curve)
    turns = [x for sign in (1, -1) for x in find_peaks(sign * curve, prominence=least)[0].tolist()]
    return list(pairwise([0, *sorted(turns), len(curve) - 1]))


def _largest(candidates: list[tuple[str, np.ndarray]], scale: Scale) -> list[Difference]:
    """The clearest few, in their own order."""
    clarity = [abs(draws.mean()) / (draws.std() or 1.0) for _, draws in candidates]
    kept = np.argsort(clarity)[::-1][:_MOST_LINES]
    return [_estimate(*candidate, scale) for x, candidate in enumerate(candidates) if x in kept]


def _estimate(comparison: str, draws: np.ndarray, scale: Scale) -> Difference:
    lower, upper = np.quantile(draws, [(1 - PROB) / 2, (1 + PROB) / 2])
    direction = "higher" if lower >= 0 < upper else "lower" if upper <= 0 > lower else "unclear"
    shown = np.exp(draws.clip(-700, 700)) if scale.is_ratio else draws
    return Difference(comparison, direction, with_interval(shown, PROB))
