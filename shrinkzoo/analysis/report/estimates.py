"""The direction and size of each finding, in the data's units."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from shrinkzoo.analysis.comparison.assessment import Assessment
from shrinkzoo.analysis.phrases import value_of, with_interval
from shrinkzoo.analysis.predict.predictive import Predictive
from shrinkzoo.analysis.predict.scenarios import Scenarios, Value, holds_its_table
from shrinkzoo.analysis.report.findings import Finding, by_size, columns_in, find
from shrinkzoo.analysis.result import FitResult
from shrinkzoo.analysis.selection.predictors import PROB
from shrinkzoo.analysis.selection.sizes import LinearSizes
from shrinkzoo.analysis.selection.terms import Term, named_terms, weighted_columns
from shrinkzoo.analysis.units import pooled
from shrinkzoo.errors import listing

MOST_DESCRIBED = 30
_MOST_LINES = 6  # of one term
_MOST_BY_PREDICTION = 8  # terms, where each takes a pass over the rows


class Estimate(NamedTuple):
    comparison: str  # as in "per 10 more", or "b against a"
    direction: str  # "higher", "lower" or "unclear"
    size: str  # with its interval


class Described(NamedTuple):
    finding: Finding
    remark: str  # why it is shown, if it is not selected
    estimates: list[Estimate]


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
    shown = [(finding, "") for finding in findings] + _others(item, findings)
    shown.sort(key=lambda pair: unshrunk.isdisjoint(pair[0].terms[0].places))
    most = MOST_DESCRIBED if Scale.of(result).is_linear else _MOST_BY_PREDICTION
    return [
        Described(finding, remark, _estimates(result, finding) if rank < most else [])
        for rank, (finding, remark) in enumerate(shown)
    ]


def _others(item: Assessment, findings: list[Finding]) -> list[tuple[Finding, str]]:
    """The terms that a reader needs besides the findings, and why."""
    setup = item.result.setup
    named = {name for finding in findings for name in finding.names}
    involved = columns_in(findings)
    unshrunk = set(setup.layout.unshrunk)
    others = []
    less_relevant = []
    for number, term in enumerate(named_terms(item.result)):
        if term.name in named:
            continue
        chance = item.discoveries.probabilities[number] if item.discoveries else None
        if not unshrunk.isdisjoint(term.places):
            others.append((Finding([term], chance), "unshrunk; not selected"))
        elif len(term.columns) == 1 and term.columns[0] in involved:
            others.append((Finding([term], chance), "in an interaction"))
        elif not setup.has_coefficients and findings:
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


def _is_straight(result: FitResult, term: Term) -> bool:
    """Whether one coefficient says all about its column."""
    features = result.setup.features
    recipe = features.recipe
    own = [recipe.terms[features.terms[place]] for place in term.places]
    if own != [{term.name: "number"}] or not Scale.of(result).is_linear:
        return False
    return not any(len(x.columns) > 1 and term.name in x.columns for x in named_terms(result))


def _estimates(result: FitResult, finding: Finding) -> list[Estimate]:
    scale = Scale.of(result)
    term = finding.terms[0]
    if all(_is_straight(result, member) for member in finding.terms):
        return [_slope(result, finding, scale)]
    if len(finding.terms) > 1:
        return []
    if len(term.columns) > 1:
        return _interaction(result, term, scale) if scale.is_linear else []
    if not holds_its_table(result):
        return []
    scenarios = Scenarios.of(result, term.columns[0])
    category = scenarios.category
    values = scenarios.values() if category else _usual_values(scenarios.observed)
    draws = _responses(result, scenarios, values, scale)
    if category:
        base = category.reference
        pairs = [(base, place) for place in range(len(values)) if place != base]
    else:
        pairs = _stretches(draws.mean(1))
    labels = result.setup.likelihood.regression_labels(result.setup.encoding)
    candidates = []
    for a, b in pairs:
        difference = draws[b] - draws[a]
        comparison = f"{value_of(values[b])} against {value_of(values[a])}"
        output = int(np.abs(difference.mean(0)).argmax())
        if difference.shape[1] > 1:
            comparison += f", for class {labels[output]}"
        candidates.append((comparison, difference[:, output]))
    return _largest(candidates, scale)


def _slope(result: FitResult, finding: Finding, scale: Scale) -> Estimate:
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


def _interaction(result: FitResult, term: Term, scale: Scale) -> list[Estimate]:
    features = result.setup.features
    draws = LinearSizes(result).coefficients(term.places)[..., 0]
    per_unit = draws / np.take(features.scale, term.places)
    names = [features.names[place] for place in term.places]
    comparisons = ["their product, per 1 more" if x == term.name else x for x in names]
    return _largest(list(zip(comparisons, per_unit.T, strict=True)), scale)


def _usual_values(observed: pd.Series) -> list[Value]:
    """Round ones, from the 5% to the 95% quantile."""
    if observed.nunique() <= 5:
        return list(np.unique(observed))
    low, high = np.quantile(observed, [0.05, 0.95])
    if low == high:
        low, high = observed.min(), observed.max()
    decimals = 1 - int(np.floor(np.log10(high - low)))
    inside = np.linspace(low, high, 11).round(decimals).clip(observed.min(), observed.max())
    return list(np.unique(inside) + 0.0)


def _responses(
    result: FitResult, scenarios: Scenarios, values: list[Value], scale: Scale
) -> np.ndarray:
    """At each value, up to a constant, as (values, draws, labels)."""
    if not scale.is_linear:
        few = scenarios.sampled()
        predictive = Predictive.of(result).thinned(Scenarios.DISPLAY_DRAWS)
        return np.array([few.averaged(predictive, x, few.subgroups())[:, 0] for x in values])
    intervention = scenarios.intervention
    weights = scenarios.rows.weights
    means = [np.average(intervention.encode(value), axis=0, weights=weights) for value in values]
    return np.einsum("vp,dpo->vdo", means, LinearSizes(result).coefficients(intervention.places))


def _stretches(curves: np.ndarray) -> list[tuple[int, int]]:
    """The ends of the main rises and falls of whichever curve varies most."""
    curve = curves[:, np.ptp(curves, axis=0).argmax()]
    first, second = sorted([int(curve.argmin()), int(curve.argmax())])
    last = len(curve) - 1
    others = [(0, first), (second, last)]
    large = [(a, b) for a, b in others if abs(curve[b] - curve[a]) > 0.25 * np.ptp(curve)]
    if not large:
        is_steady = abs(curve[last] - curve[0]) >= 0.9 * np.ptp(curve)
        return [(0, last) if is_steady else (first, second)]
    return sorted([(first, second), *large])


def _largest(candidates: list[tuple[str, np.ndarray]], scale: Scale) -> list[Estimate]:
    """The clearest few, in their own order."""
    clarity = [abs(draws.mean()) / (draws.std() or 1.0) for _, draws in candidates]
    kept = np.argsort(clarity)[::-1][:_MOST_LINES]
    return [_estimate(*candidate, scale) for x, candidate in enumerate(candidates) if x in kept]


def _estimate(comparison: str, draws: np.ndarray, scale: Scale) -> Estimate:
    lower, upper = np.quantile(draws, [(1 - PROB) / 2, (1 + PROB) / 2])
    direction = "higher" if lower >= 0 < upper else "lower" if upper <= 0 > lower else "unclear"
    shown = np.exp(draws.clip(-700, 700)) if scale.is_ratio else draws
    return Estimate(comparison, direction, with_interval(shown, PROB))
