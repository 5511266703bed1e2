"""Curves that the model misses: in a predictor, or in its own fitted values."""

import numpy as np

from shrinkzoo.analysis.checking.findings import LEVEL, Finding
from shrinkzoo.analysis.checking.predictors import Predictors
from shrinkzoo.analysis.checking.residuals import Residuals
from shrinkzoo.analysis.checking.trends import bends, find_trends, lines
from shrinkzoo.analysis.setup import Setup

LEAST_CURVE = 0.1  # its root mean square, in sds of the noise
TESTED_DRAWS = 15  # for tests along the fitted values, which differ from draw to draw
_FEWEST_ROWS = 15


def check_curvature(residuals: Residuals, predictors: Predictors) -> Finding | None:
    if residuals.sample.size < _FEWEST_ROWS:
        return None
    setup = residuals.result.setup
    smoothable = _smoothable(setup)
    lowest, highest = (x(predictors.values, axis=1, keepdims=True) for x in (np.min, np.max))
    has_middle = np.any((predictors.values > lowest) & (predictors.values < highest), axis=1)
    tested = predictors.only(has_middle & np.isin(predictors.places, list(smoothable)))
    has_link_test = residuals.is_fair and not residuals.likelihood.classifies
    if not (len(tested) or has_link_test):
        return None

    passed = Finding("The residuals show no clear curve along the fitted values.")
    if len(tested):
        p_values, sizes = _curves(residuals, tested, predictors.adjusted)
        worst = np.lexsort([-sizes, p_values, sizes <= LEAST_CURVE])[0]
        place = int(tested.places[worst])
        name = setup.features.names[place]
        if p_values[worst] < LEVEL and sizes[worst] > LEAST_CURVE:
            remedy = f"adding s({smoothable[place]}) to the formula"
            return Finding(
                f"The residuals curve along {name!r}, by {sizes[worst]:.2f} sds of the noise.",
                remedy if setup.has_coefficients else "a larger network, or longer training",
                place,
            )
        passed = Finding(
            f"No curve in the residuals is both clear and large. The clearest is along "
            f"{name!r}, at {sizes[worst]:.2f} sds of the noise."
        )

    size = has_link_test and bend_in_fitted_values(residuals, LEVEL / 2)
    if not size:
        return passed
    return Finding(
        f"The residuals curve along the fitted values, by {size:.2f} sds of the noise.",
        "an interaction such as a * b in the formula, or a likelihood with another link",
    )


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


def _curves(
    residuals: Residuals, tested: Predictors, adjusted: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each predictor: its p-value over its share of the level, and the size of its curve."""
    scores = residuals.scores.mean(0).T[:, None]
    information = residuals.information.mean(0).T[:, None]
    directions = bends(tested.values), lines(tested.values)[1:]
    by_output = [
        find_trends(*own, residuals.sample, *directions, adjusted)
        for own in zip(scores, information, strict=True)
    ]
    p_values = len(by_output) * np.min([trends.p_values for trends in by_output], axis=0)
    sizes = [in_noise_units(x.sizes, residuals, output) for output, x in enumerate(by_output)]
    return p_values / tested.shares, np.max(sizes, axis=0)


def _smoothable(setup: Setup) -> dict[int, str]:
    """By input, its one column as a formula spells it, unless that has a smooth already."""
    recipe = setup.features.recipe
    terms = [recipe.terms[term] for term in setup.features.terms]
    smoothed = {name for x in setup.features.smooths for name in recipe.reads(terms[x.basis[0]])}
    columns = {}
    for place, term in enumerate(terms):
        name, *others = recipe.reads(term) or [""]
        is_number = list(term.values()) in (["number"], ["expression"])
        if name and is_number and set(others) <= {name} and name not in smoothed:
            columns[place] = name if name.isidentifier() else f"`{name}`"
    return columns
