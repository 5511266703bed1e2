"""The quantities by which a fit is shown, diagnosed and compared."""

from functools import partial
from itertools import groupby
from typing import NamedTuple

import numpy as np
import pandas as pd

from shrinkzoo.analysis.predict.explanation import relevance
from shrinkzoo.analysis.predict.predictive import Predictive
from shrinkzoo.analysis.result import FitResult, once_per_result
from shrinkzoo.analysis.setup import Setup
from shrinkzoo.inference.base import Quantities
from shrinkzoo.inference.engine.mixing import Mixing, measure_mixing
from shrinkzoo.models.arrays import Arrays
from shrinkzoo.models.likelihoods.mixture import Mixture
from shrinkzoo.models.packed import PackedDraws, by_column
from shrinkzoo.models.rows import Rows

_WATCHED_ROWS = 30


class Estimands(NamedTuple):
    """The coefficients, or else a network's predictions; then the likelihood's parameters."""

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
    """The estimands, and then the prior's global variables."""
    parts = _estimands(draws, setup, rows)
    others = {*setup.model.arrays, *setup.likelihood.parameter_names, "local_scale"}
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


def summarize(result: FitResult, prob: float = 0.9) -> pd.DataFrame:
    """A row per coefficient, or for a network per input."""
    if not result.setup.has_coefficients:
        return relevance(result).to_frame().copy()
    parts = _estimands(result.draws, result.setup, result.rows)
    estimands = _side_by_side(parts)
    count = len(estimands.names)
    figures = [by_column(partial(_describe, prob=prob), part) for part in estimands.parts]
    mean, sd, lower, upper, nonzero = np.concatenate(figures, axis=1) + 0.0  # no −0
    table = {"mean": mean, "sd": sd, "lower": lower, "upper": upper}
    chains = mixing(result)
    if chains:
        table |= {"r_hat": chains.r_hat[:count], "ess": chains.ess[:count]}
    if result.setup.prior.point_mass:
        table["inclusion"] = np.where(pd.notna(_inputs(parts)), nonzero, np.nan)
    return pd.DataFrame(table, index=pd.Index(estimands.names, name="coefficient"))


def summary_inputs(result: FitResult) -> list[str | None]:
    """For each row of the summary, the input that it is about."""
    if not result.setup.has_coefficients:
        return list(result.setup.features.names)
    one_draw = {name: draws[:1, :1] for name, draws in result.draws.items()}
    return _inputs(_estimands(one_draw, result.setup, result.rows))


def _describe(draws: np.ndarray, prob: float) -> np.ndarray:
    """Each column's mean, sd, two ends of a credible interval, and share that is not zero."""
    figures = np.full((5, draws.shape[1]), np.nan)
    figures[0] = draws.mean(0)
    figures[4] = (draws != 0).mean(0)
    if len(draws) > 1:
        tail = (1 - prob) / 2
        figures[1] = draws.std(0, ddof=1)
        leaves_zero = figures[4] >= tail - 1 / len(draws)
        figures[2:4] = 0
        figures[2:4, leaves_zero] = np.quantile(draws.T[leaves_zero], [tail, (1 + prob) / 2], 1)
    return figures


def _estimands(draws: Arrays, setup: Setup, rows: Rows) -> list[Estimands]:
    parts = _coefficients(draws, setup) or [_predictions(draws, setup, rows)]
    learned = [name for name in setup.likelihood.parameter_names if name in draws]
    return parts + [_part([_own_name(name, setup)], draws[name]) for name in learned]


def _coefficients(draws: Arrays, setup: Setup) -> list[Estimands]:
    parts = []
    suffixes = _suffixes(setup)
    for term in setup.model.terms:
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
