"""Curves that the model misses: in a predictor, in a pair of them, or in its fitted values."""

from itertools import combinations
from keyword import iskeyword
from typing import NamedTuple

import numpy as np

from shrinkzoo.analysis.checking.findings import LEVEL, CheckResult
from shrinkzoo.analysis.checking.predictors import Predictors
from shrinkzoo.analysis.checking.residuals import Residuals
from shrinkzoo.analysis.checking.trends import Trends, bends, find_trends, lines
from shrinkzoo.analysis.setup import Setup
from shrinkzoo.data.design.factors import CATEGORICAL

LEAST_CURVE = 0.1  # its root mean square, in sds of the noise
TESTED_DRAWS = 15  # for tests along the fitted values, which differ from draw to draw
_FEWEST_ROWS = 15
_MOST_PAIRED = 6  # predictors
_NETWORK_REMEDY = "a larger network, or longer training"


class Curve(NamedTuple):
    """The clearest of its kind."""

    fails: bool
    size: float
    along: str
    term: str  # that would take it up, as a formula spells it
    input: int | None = None


def check_curvature(residuals: Residuals, predictors: Predictors) -> CheckResult | None:
    if residuals.sample.size < _FEWEST_ROWS:
        return None
    curves = [x for x in (_bend(residuals, predictors), _twist(residuals, predictors)) if x]
    if any(curve.fails for curve in curves):
        worst = max(curves)
        remedy = f"adding {worst.term} to the formula"
        return CheckResult(
            f"The residuals curve along {worst.along}, by {worst.size:.2f} sds of the noise.",
            remedy if residuals.result.setup.has_coefficients else _NETWORK_REMEDY,
            worst.input,
            is_root=True,
        )

    has_link_test = residuals.is_fair and not residuals.likelihood.classifies
    size = has_link_test and bend_in_fitted_values(residuals, LEVEL / 2)
    if size:
        return CheckResult(
            f"The residuals curve along the fitted values, by {size:.2f} sds of the noise.",
            "a transform of the outcome, or a likelihood with another link",
            is_root=True,
        )
    if curves:
        return CheckResult(
            f"No curve in the residuals is both clear and large: the clearest is along "
            f"{curves[0].along}, at {curves[0].size:.2f} sds of the noise."
        )
    passed = CheckResult("The residuals show no clear curve along the fitted values.")
    return passed if has_link_test else None


def bend_in_fitted_values(residuals: Residuals, level: float) -> float | None:
    """The size of the residuals' curve along them, if it is clear and large."""
    if not residuals.is_fair or residuals.sample.size < _FEWEST_ROWS:
        return None
    draws = residuals.few_draws(TESTED_DRAWS)
    num_outputs = residuals.scores.shape[-1]
    for output in range(num_outputs):
        fitted = residuals.fitted_values(draws, output)
        scores = residuals.scores[draws, :, output]
        information = residuals.information[draws, :, output]
        trends = find_trends(scores, information, residuals.sample, bends(fitted), lines(fitted))
        p_value, size = trends.median()
        size = in_noise_units(size, residuals, output)
        if p_value < level / num_outputs and size > LEAST_CURVE:
            return size
    return None


def in_noise_units[T: (float, np.ndarray)](size: T, residuals: Residuals, output: int) -> T:
    """Rare events tell little, so a curve through them is measured as if they were common."""
    information = residuals.information[..., output].mean(0) @ residuals.sample.shares
    noise = np.mean(np.asarray(residuals.likelihood.noise_sd(residuals.mixture.parameters)))
    return size / float(np.sqrt(np.clip(information * noise**2, 1e-12, 1)))


def _bend(residuals: Residuals, predictors: Predictors) -> Curve | None:
    """Of the predictors that have three values or more, and no smooth yet."""
    setup = residuals.result.setup
    columns = _own_columns(setup, roles=("number", "expression"))
    smoothed = {columns.get(smooth.line) for smooth in setup.features.smooths}
    places = [place for place, column in columns.items() if column not in smoothed]
    values = predictors.values
    is_inside = (values > values.min(1, keepdims=True)) & (values < values.max(1, keepdims=True))
    tested = predictors.only(is_inside.any(1) & np.isin(predictors.places, places))
    if not len(tested):
        return None

    trends = _trends(residuals, predictors, bends(tested.values), lines(tested.values)[1:])
    worst, fails = _clearest(trends, LEVEL * tested.shares)
    place = int(tested.places[worst])
    along = repr(setup.features.names[place])
    return Curve(fails, trends.sizes[worst], along, f"s({columns[place]})", place)


def _twist(residuals: Residuals, predictors: Predictors) -> Curve | None:
    """Of the products of two of the leading predictors."""
    setup = residuals.result.setup
    columns = _own_columns(setup, roles=("number", "expression", *CATEGORICAL))
    tested = predictors.only(np.isin(predictors.places, list(columns))).contrasting(setup)
    places = tested.places[:_MOST_PAIRED]
    pairs = [
        [first, second]
        for first, second in combinations(range(len(places)), 2)
        if columns[places[first]] != columns[places[second]]
    ]
    if not pairs:
        return None

    factors = tested.values[np.transpose(pairs)]
    factors = factors - factors.mean(-1, keepdims=True)
    trends = _trends(residuals, predictors, factors.prod(0, keepdims=True), factors)
    worst, fails = _clearest(trends, LEVEL / (2 * len(pairs)))
    pair = sorted(places[pairs[worst]])
    along = "the product of " + " and ".join(repr(setup.features.names[x]) for x in pair)
    return Curve(fails, trends.sizes[worst], along, ":".join(columns[x] for x in pair))


def _trends(
    residuals: Residuals, predictors: Predictors, tested: np.ndarray, given: np.ndarray
) -> Trends:
    """Of the mean scores, and the worst over the outputs. Sizes are in sds of the noise."""
    scores = residuals.scores.mean(0).T[:, None]
    information = residuals.information.mean(0).T[:, None]
    by_output = [
        find_trends(*own, residuals.sample, tested, given, predictors.leading())
        for own in zip(scores, information, strict=True)
    ]
    p_values = len(by_output) * np.min([trends.p_values for trends in by_output], axis=0)
    sizes = [in_noise_units(x.sizes, residuals, output) for output, x in enumerate(by_output)]
    return Trends(p_values, np.max(sizes, axis=0))


def _clearest(trends: Trends, levels: np.ndarray | float) -> tuple[int, bool]:
    """Its position, and whether it fails."""
    fails = (trends.p_values < levels) & (trends.sizes > LEAST_CURVE)
    worst = int(np.lexsort([-trends.sizes, trends.p_values / levels, ~fails])[0])
    return worst, bool(fails[worst])


def _own_columns(setup: Setup, roles: tuple[str, ...]) -> dict[int, str]:
    """For each input that comes from one column in such a role: that, as a formula spells it."""
    features = setup.features
    in_smooths = setup.layout.in_smooths
    columns = {}
    for place, term in enumerate(features.recipe.terms[x] for x in features.terms):
        names = set(features.recipe.reads(term))
        if (
            len(term) == len(names) == 1
            and set(term.values()) <= set(roles)
            and not in_smooths[place]
        ):
            (name,) = names
            columns[place] = name if name.isidentifier() and not iskeyword(name) else f"`{name}`"
    return columns
