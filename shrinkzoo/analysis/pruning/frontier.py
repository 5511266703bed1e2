"""Held-out loss against size (Algorithm 2 of Kulička 2022)."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from shrinkzoo.analysis.predict.predictive import Predictive
from shrinkzoo.analysis.pruning.compact import count_multiply_adds
from shrinkzoo.analysis.pruning.members import AnyPruner, pruner_for
from shrinkzoo.analysis.pruning.structure import count_parameters
from shrinkzoo.analysis.result import FitResult
from shrinkzoo.models.likelihoods.mixture import Mixture
from shrinkzoo.models.rows import Rows

_SMALLER_SIZES = 8  # than that of a bare `prune`, to which a single fit is pruned


class Scores(NamedTuple):
    """`Frontier` describes the fields."""

    table: pd.DataFrame
    no_information: float


def score_sizes(
    series: Mapping[str, FitResult | list[FitResult]],
    held_out: Mapping[FitResult, Rows],
    pruner_of: Callable[[FitResult], AnyPruner] = pruner_for,
    most_draws: int | None = None,
) -> Scores:
    """A list gives a point per fit. A single fit that is not yet pruned gives a range of sizes."""
    points = []
    for label, given in series.items():
        for result in given if isinstance(given, list) else [given]:
            swept = result is given and not result.provenance.pruning
            for cut in _sweep(result, pruner_of(result)) if swept else [result]:
                points.append({"fit": label} | _score(cut, held_out[result], most_draws))
    table = pd.DataFrame(points)
    size = table["parameters"].to_numpy()
    loss = table["loss"].to_numpy()
    no_worse = (size[:, None] <= size) & (loss[:, None] <= loss)
    table["non_dominated"] = ~(no_worse & ~no_worse.T).any(0)
    table["multiply_adds"] = pd.to_numeric(table.pop("multiply_adds"))
    first, rows = next(iter(held_out.items()))
    with np.errstate(divide="ignore", invalid="ignore"):
        return Scores(table, first.setup.likelihood.null_loss(first.rows, rows))


def _sweep(result: FitResult, pruner: AnyPruner) -> Iterator[FitResult]:
    """The fit at sizes that are even on a log scale, and closer around that of a bare `prune`."""
    least = max(pruner.fewest, 1)
    middle = max(least, count_parameters(pruner.by_default))
    most = max(least, count_parameters(result))
    larger = np.geomspace(middle, most, 4)[2:0:-1]
    smaller = np.geomspace(least, middle, _SMALLER_SIZES, endpoint=False)[::-1]
    yield result
    seen = {count_parameters(result)}
    for size in [*larger, None, *smaller]:
        cut = pruner.by_default if size is None else pruner.prune(keep=round(size))
        if count_parameters(cut) not in seen:
            seen.add(count_parameters(cut))
            yield cut


def _score(result: FitResult, rows: Rows, most_draws: int | None) -> dict[str, Any]:
    def both(mixture: Mixture) -> tuple[Any, Any]:
        return mixture.log_density(), mixture.mean()

    predictive = Predictive.of(result)
    predictive = predictive.thinned(most_draws) if most_draws else predictive
    densities, expected = predictive.over(both, rows)
    error = densities.std() / np.sqrt(len(rows) - 1) if len(rows) > 1 else np.nan
    scores = {"parameters": count_parameters(result), "loss": -densities.mean(), "loss_se": error}
    errors = result.setup.likelihood.errors(expected, rows.response)
    return scores | errors | {"multiply_adds": count_multiply_adds(result)}
