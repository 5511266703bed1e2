"""The quantities by which a fit is shown, diagnosed and compared."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import groupby
from math import prod
from typing import NamedTuple

import numpy as np
import pandas as pd

from shrinkzoo.analysis import group_effects
from shrinkzoo.analysis.marginals import (
    SHORTEST_CHAIN,
    Details,
    Figures,
    describe,
    describe_further,
)
from shrinkzoo.analysis.predict.explanation import relevance
from shrinkzoo.analysis.predict.predictive import Predictive
from shrinkzoo.analysis.result import FitResult, once_per_result
from shrinkzoo.analysis.selection.terms import input_variances
from shrinkzoo.analysis.setup import Setup
from shrinkzoo.data.design.categories import level_order
from shrinkzoo.errors import InputError, flag, listing
from shrinkzoo.inference.base import Quantities
from shrinkzoo.inference.engine.mixing import Mixing, measure_mixing
from shrinkzoo.models.arrays import Arrays
from shrinkzoo.models.likelihoods.mixture import Mixture
from shrinkzoo.models.packed import PackedDraws, by_column
from shrinkzoo.models.rows import Rows
from shrinkzoo.runtime.memory import blocks, require_memory

_WATCHED_ROWS = 30


class Estimands(NamedTuple):
    """The coefficients, or else a network's predictions; group-level sds; the likelihood's rows."""

    names: list[str]
    draws: np.ndarray  # (chain, draw, estimand)
    inputs: list[str | None]  # for each, the input whose effect it is

    @classmethod
    def of(cls, result: FitResult) -> "Estimands":
        """In one dense array."""
        parts = _estimands(result.draws, result.setup, result.rows)
        quantities = _side_by_side(parts)
        return cls(quantities.names, quantities.draws, _inputs(parts))

    @property
    def pooled(self) -> np.ndarray:
        return self.draws.reshape(-1, len(self.names))


def watch(draws: Arrays, setup: Setup, rows: Rows) -> Quantities:
    """The estimands, what they leave out of the model, and then the prior's global variables."""
    parts = _estimands(draws, setup, rows)
    parts += [_part(*each) for each in _unshown(draws, setup)]
    others = {*setup.model.arrays, *setup.likelihood.parameter_names, "local_scale"}
    others |= group_effects.kept_names(setup)
    for name in sorted(draws.keys() - others):
        names = [f"the prior's {name.removeprefix('prior_')}"] * draws[name][0, 0].size
        parts.append(_part(names, draws[name]))
    return _side_by_side(parts)


@once_per_result
def mixing(result: FitResult) -> Mixing | None:
    """Of what is watched. None unless the draws are of Markov chains."""
    if not result.run.sampled:
        return None
    return result.mixing or measure_mixing(*watch(result.draws, result.setup, result.rows).parts)


def summarize(
    result: FitResult,
    prob: float = 0.9,
    *,
    detail: bool = False,
    exponentiate: bool = False,
    per_sd: bool = False,
) -> pd.DataFrame:
    """A row per coefficient, or for a network per input. The options are as for `Fit.summary`."""
    setup = result.setup
    _require_served(setup, detail=detail, exponentiate=exponentiate, per_sd=per_sd)
    if not setup.has_coefficients:
        return relevance(result).to_frame().copy()
    parts = _estimands(result.draws, setup, result.rows)
    is_coefficient = _is_coefficient(parts, result)
    if per_sd:
        parts = _per_sd(parts, is_coefficient, result)
    estimands = _side_by_side(parts)
    count = len(estimands.names)
    is_ratio = is_coefficient & exponentiate

    figures = Figures(*_by_estimand(partial(describe, prob=prob), estimands, is_ratio))
    table = {"mean": figures.mean, "sd": figures.sd, "lower": figures.lower, "upper": figures.upper}
    chains = mixing(result)
    if chains:
        table |= {"r_hat": chains.r_hat[:count], "ess": chains.ess[:count]}
    if setup.prior.point_mass:
        table["inclusion"] = np.where(pd.notna(_inputs(parts)), figures.nonzero, np.nan)
    if detail:
        further = partial(describe_further, chains=result.shape[0])
        details = Details(*_by_estimand(further, estimands, is_ratio))
        table["median"] = details.median
        table["p_direction"] = np.where(is_coefficient, details.p_direction, np.nan)
        table["ess_tail"] = _ess_tail(result, estimands)
        table["mcse"] = details.mcse
    return pd.DataFrame(table, index=pd.Index(estimands.names, name="coefficient"))


def draws_table(result: FitResult) -> pd.DataFrame:
    """A row per draw, and a column per row of the summary."""
    if not result.setup.has_coefficients:
        raise InputError(
            "A network has no coefficients to give draws of. Its predictions' draws are in "
            'predict_draws(X, kind="mean"), and those of its weights in to_arviz().'
        )
    estimands = _side_by_side(_estimands(result.draws, result.setup, result.rows))
    count = prod(result.shape)
    width = len(estimands.names)
    require_memory(
        16 * count * width,
        f"As a table, {count:,} draws of {width:,} coefficients",
        "Use the summary and the predictions, or fit with fewer draws.",
    )
    values = np.concatenate([np.asarray(part, float) for part in estimands.parts], axis=2)
    index = pd.MultiIndex.from_product(list(map(range, result.shape)), names=["chain", "draw"])
    columns = pd.Index(estimands.names, name="coefficient")
    return pd.DataFrame(values.reshape(count, width), index, columns, copy=False)


def summarize_groups(result: FitResult, prob: float = 0.9) -> pd.DataFrame:
    """A row per group-level term, level and effect."""
    setup = result.setup
    if not setup.group_terms:
        raise InputError("This fit has no group-level terms. Add one to the formula, as (1 | g).")
    labels = []
    figures = []
    for name, term in setup.group_terms.items():
        order = level_order(term.levels)
        effects = [effect + suffix for effect in term.effects for suffix in _suffixes(setup)]
        labels += [(term.label, ":".join(term.levels[x]), y) for x in order for y in effects]
        draws = result.draws[name].reshape(-1, len(order), len(effects))
        for part in blocks(len(order), len(draws) * len(effects)):
            block = draws[:, order[part]].reshape(len(draws), -1).astype(float)
            figures.append(describe(block, prob)[:4].T)
    index = pd.MultiIndex.from_tuples(labels, names=["group", "level", "term"])
    return pd.DataFrame(np.concatenate(figures), index, ["mean", "sd", "lower", "upper"])


def summary_inputs(result: FitResult) -> list[str | None]:
    """For each row of the summary, the input that it is about."""
    if not result.setup.has_coefficients:
        return list(result.setup.features.names)
    one_draw = {name: draws[:1, :1] for name, draws in result.draws.items()}
    return _inputs(_estimands(one_draw, result.setup, result.rows))


def _require_served(setup: Setup, **options: bool) -> None:
    asked = [name for name, value in options.items() if flag(name, value)]
    if asked and not setup.has_coefficients:
        raise InputError(
            f"A network has no coefficients, and its summary is a relevance for each input. So "
            f"leave out {listing(asked)}."
        )
    if not options["exponentiate"]:
        return
    if setup.likelihood.ratio is None:
        raise InputError(
            f"exponentiate is for coefficients that are log odds, rates, hazards or times. Under "
            f"{setup.likelihood.name} they are differences in the outcome itself."
        )
    if len(setup.output_labels) > 1:
        raise InputError(
            "exponentiate cannot serve a softmax, where only the difference between two classes' "
            "coefficients is a log odds ratio. Exponentiate that of two columns of draws()."
        )


def _by_estimand(
    function: Callable[..., np.ndarray], estimands: Quantities, is_ratio: np.ndarray
) -> np.ndarray:
    """Stacked figures of their draws, exponentiated where they are to be ratios."""

    def figures(exponentiate: bool) -> np.ndarray:
        of_block = partial(function, exponentiate=exponentiate)
        by_part = [by_column(of_block, part) for part in estimands.parts]
        return np.concatenate(by_part, axis=1) + 0.0  # no −0

    plain = figures(exponentiate=False)
    return np.where(is_ratio, figures(exponentiate=True), plain) if is_ratio.any() else plain


def _ess_tail(result: FitResult, estimands: Quantities) -> np.ndarray:
    count = len(estimands.names)
    if result.shape[1] < SHORTEST_CHAIN:
        return np.full(count, np.nan)
    return (mixing(result) or measure_mixing(*estimands.parts)).ess_tail[:count]


def _is_coefficient(parts: list[Estimands], result: FitResult) -> np.ndarray:
    """For each estimand. The sd of a smooth stands among the slopes, but is none."""
    by_term = [set(part.names) for part in _coefficients(result.draws, result.setup)]
    pairs = zip(parts, by_term + [set()] * (len(parts) - len(by_term)), strict=True)
    return np.array([name in own for part, own in pairs for name in part.names], bool)


def _per_sd(
    parts: list[Estimands], is_coefficient: np.ndarray, result: FitResult
) -> list[Estimands]:
    """The slopes, each for one sd of its predictor. A constant predictor is an intercept."""
    sds = dict(zip(result.setup.features.names, _predictor_sds(result), strict=True))
    slopes = parts[0]
    factors = np.array([sds[name] if name is not None else 1.0 for name in slopes.inputs])
    is_scaled = is_coefficient[: len(factors)] & (factors > 0)
    return [slopes._replace(draws=slopes.draws * np.where(is_scaled, factors, 1.0)), *parts[1:]]


def _predictor_sds(result: FitResult) -> np.ndarray:
    """Over the training rows, in the user's units."""
    return result.setup.units.input_scale * np.sqrt(input_variances(result))


def _estimands(draws: Arrays, setup: Setup, rows: Rows) -> list[Estimands]:
    parts = _coefficients(draws, setup) or [_predictions(draws, setup, rows)]
    if setup.features.smooths:
        parts[0] = _with_smooths_whole(parts[0], setup, rows)
    named = [
        *group_effects.sds_and_correlations(draws, setup),
        *likelihood_rows(draws, setup).items(),
    ]
    return parts + [_part([_own_name(name, setup)], values) for name, values in named]


def likelihood_rows(draws: Arrays, setup: Setup) -> Arrays:
    learned = {name: draws[name] for name in setup.likelihood.parameter_names if name in draws}
    return setup.likelihood.estimands(learned, draws.get("intercept"))


def _unshown(draws: Arrays, setup: Setup) -> Iterator[tuple[list[str], np.ndarray]]:
    for smooth in setup.features.smooths:
        basis = draws["weight"][:, :, smooth.basis]
        yield [f"s({smooth.of})"] * basis[0, 0].size, basis
    yield from group_effects.watched(draws, setup)
    if setup.likelihood.absorbs_intercept:
        for name in (*setup.likelihood.parameter_names, "intercept"):
            if name in draws:
                yield [f"the {name.replace('_', ' ')}"] * draws[name][0, 0].size, draws[name]


def _with_smooths_whole(slopes: Estimands, setup: Setup, rows: Rows) -> Estimands:
    """A smooth's basis becomes one row: the training rows' sd of the curve less its line."""
    suffixes = _suffixes(setup)
    names = np.array(slopes.names, object).reshape(-1, len(suffixes))
    inputs = np.array(slopes.inputs, object).reshape(names.shape)
    draws = np.array(slopes.draws).reshape(*slopes.draws.shape[:2], *names.shape)
    is_shown = np.ones(len(names), bool)
    weights = rows.weights * setup.likelihood.multiplicity(rows.response)
    for of, _, basis in setup.features.smooths:
        covariance = np.atleast_2d(np.cov(rows.inputs.columns(basis).T, aweights=weights, ddof=0))
        own = draws[:, :, basis]
        draws[:, :, basis[0]] = np.sqrt(np.sum(own * (covariance @ own), axis=2).clip(0))
        names[basis[0]] = [_own_name(f"sd(s({of}))", setup) + suffix for suffix in suffixes]
        inputs[basis[0]] = of
        is_shown[list(basis[1:])] = False
    shown = _part(list(names[is_shown].flat), draws[:, :, is_shown])
    return shown._replace(inputs=list(inputs[is_shown].flat))


def _coefficients(draws: Arrays, setup: Setup) -> list[Estimands]:
    parts = []
    suffixes = _suffixes(setup)
    for term in setup.model.terms:
        if term.name == setup.model.output_bias and setup.likelihood.absorbs_intercept:
            continue
        names = []
        inputs: list[str | None] = []
        for coefficient in term.coefficients(setup.features.names):
            is_ours = coefficient.input is None
            name = _own_name(coefficient.name, setup) if is_ours else coefficient.name
            names += [name + suffix for suffix in suffixes]
            inputs += [coefficient.input] * len(suffixes)
        parts.append(_part(names, draws[term.name])._replace(inputs=inputs))
    return parts


def _predictions(draws: Arrays, setup: Setup, rows: Rows) -> Estimands:
    """The expected outcome on a few training rows."""
    positions = rows.evenly_spaced(_WATCHED_ROWS)
    suffixes = _suffixes(setup)
    by_row = Predictive.from_draws(draws, setup).over(Mixture.means, rows.take(positions))
    by_draw = by_row[..., -len(suffixes) :].swapaxes(0, 1)
    places = [f"row {x}" if rows.ids is None else f"bag {rows.ids[x]}" for x in positions]
    names = [f"the prediction{suffix} for {place}" for place in places for suffix in suffixes]
    chains = len(draws[setup.model.arrays[0]])
    return _part(names, by_draw.reshape(chains, -1, len(names)))


def _part(names: list[str], draws: np.ndarray) -> Estimands:
    return Estimands(names, draws.reshape(*draws.shape[:2], len(names)), [None] * len(names))


def _side_by_side(parts: list[Estimands]) -> Quantities:
    """Arrays are joined, and packed draws stay as they are."""
    joined = []
    for kind, run in groupby((part.draws for part in parts), type):
        draws = list(run)
        joined += draws if kind is PackedDraws else [np.concatenate(draws, axis=2)]
    return Quantities([name for part in parts for name in part.names], *joined)


def _inputs(parts: list[Estimands]) -> list[str | None]:
    return [name for part in parts for name in part.inputs]


def _own_name(name: str, setup: Setup) -> str:
    """The name of one of our rows, in parentheses if a column of the user's has it."""
    while name in setup.features.columns:
        name = f"({name})"
    return name


def _suffixes(setup: Setup) -> list[str]:
    return ["" if label is None else f"[{label}]" for label in setup.output_labels]
