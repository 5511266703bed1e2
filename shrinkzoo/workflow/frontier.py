"""Held-out loss against size (Algorithm 2 of the thesis)."""

from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.stats import nbinom, norm

from shrinkzoo.analysis.predict import predictive as prediction
from shrinkzoo.analysis.pruning.pruner import Pruner
from shrinkzoo.errors import InputError
from shrinkzoo.models.bags import Inputs
from shrinkzoo.workflow.fit import Fit

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SIZES = 12  # to which a single fit is pruned

type Scored = tuple[Inputs, np.ndarray]  # encoded inputs and outcomes


class Frontier:
    """What `frontier` returns.

    Attributes:
        table: a row per fit or pruned size: `fit`, `parameters`, `loss` (the mean negative log
            density) and its `loss_se`, `accuracy` or `rmse`, and `non_dominated`.
        no_information: the loss of predicting every row by the training y alone.
    """

    def __init__(self, series: Mapping[str, Fit | list[Fit]], rows: Mapping[Fit, Scored]) -> None:
        self.table = pd.DataFrame(
            {"fit": label} | _score(cut, *rows[fit])
            for label, given in series.items()
            for fit in _listed(given)
            for cut in (_sweep(fit) if fit is given and not fit._source.pruning else [fit])
        )
        size, loss = (self.table[name].to_numpy() for name in ("parameters", "loss"))
        no_worse = (size[:, None] <= size) & (loss[:, None] <= loss)
        self.table["non_dominated"] = ~(no_worse & ~no_worse.T).any(0)
        first = next(iter(rows))
        self.no_information = _no_information(first, *rows[first])

    def plot(self) -> "Figure":
        """A Matplotlib figure, with a ring around each point that no other beats on both counts."""
        from shrinkzoo.analysis.plots.sparsity import frontier
        from shrinkzoo.analysis.plots.style import palette, styled

        with styled():
            return frontier(self, palette(list(self.table["fit"].unique())))

    def __repr__(self) -> str:
        return f"{self.table.to_string(index=False)}\nno information: {self.no_information:.4g}"


def frontier(
    fits: Mapping[str, Fit | Iterable[Fit]], X: Any, y: Any, bags: Any = None, *, offset: Any = None
) -> Frontier:
    """Score fits on held-out rows, given as {"label": fit or [fits], ...}.

    A list gives a point per fit. A single fit that is not yet pruned is pruned to a range of sizes.
    """
    if not isinstance(fits, Mapping) or not fits:
        raise InputError('frontier takes at least one fit, as {"label": fit or [fits], ...}.')
    series = {str(label): list(x) if isinstance(x, Iterable) else x for label, x in fits.items()}
    for label, given in series.items():
        if not given or not all(isinstance(fit, Fit) for fit in _listed(given)):
            raise InputError(f"{label!r} is neither a fit nor a list of fits.")
    every = [fit for given in series.values() for fit in _listed(given)]
    return Frontier(series, encode_for(every, X, y, bags, offset))


def _listed(given: Fit | list[Fit]) -> list[Fit]:
    return given if isinstance(given, list) else [given]


def encode_for(fits: list[Fit], X: Any, y: Any, bags: Any, offset: Any) -> dict[Fit, Scored]:
    if len({fit._setup.likelihood.kind for fit in fits}) > 1:
        raise InputError(
            "The losses of fits to labels, to counts and to numbers cannot be compared."
        )
    by_encoding: dict[str, Scored] = {}  # the fits of a path share one copy
    scored, shifted = {}, [fit for fit in fits if fit._training.offset is not None]
    for fit in fits:
        setup, shift = fit._setup, offset if fit in shifted or not shifted else None
        key = repr((setup.features, setup.outcome, setup.model.bagged, fit in shifted))
        if key not in by_encoding:
            by_encoding[key] = fit._encode(X, bags, shift).scored(setup, y, X)[1:]
        scored[fit] = by_encoding[key]
    return scored


def _sweep(fit: Fit) -> Iterator[Fit]:
    """The fit at sizes that are even on a log scale, and closer around that of a bare `prune`."""
    pruner = Pruner(fit)
    chosen = pruner.prune(None, None, None)
    yield fit
    seen = {fit.num_parameters}
    least = max(pruner.fewest, 1)
    sizes = np.geomspace(least, max(least, chosen.num_parameters), _SIZES - 4, endpoint=False)
    larger = np.geomspace(max(least, chosen.num_parameters), max(least, fit.num_parameters), 4)[
        2:0:-1
    ]
    for size in [*larger, None, *sizes[::-1]]:
        cut = chosen if size is None else pruner.prune(None, None, round(size))
        if cut.num_parameters not in seen:
            seen.add(cut.num_parameters)
            yield cut


def _score(fit: Fit, inputs: Inputs, outcome: np.ndarray) -> dict[str, float]:
    scale = fit._setup.outcome.scale
    log_density, expected = fit._predictive.over(prediction.score, inputs, outcome)
    losses = np.log(scale) - log_density
    if fit._setup.likelihood.labelled:
        plain = {"accuracy": np.mean(expected.argmax(1) == outcome)}
    else:
        plain = {"rmse": scale * np.sqrt(np.mean((expected[:, 0] - outcome) ** 2))}
    error = losses.std() / np.sqrt(len(losses) - 1) if len(losses) > 1 else np.nan
    return {"parameters": fit.num_parameters, "loss": losses.mean(), "loss_se": error} | plain


def _no_information(fit: Fit, inputs: Inputs, outcome: np.ndarray) -> float:
    """Class frequencies, or a law with the mean and variance of the training y.

    That is a Gaussian for numbers and a negative binomial for counts, each moved by the offset.
    """
    seen, weights, kind = fit._outcome, fit._training.weights, fit._setup.likelihood.kind
    before, now = (getattr(rows, "offset", 0.0) for rows in (fit._training.rows, inputs))
    with np.errstate(divide="ignore", invalid="ignore"):
        if kind == "labels":
            return float(-np.log(np.bincount(seen, weights) / weights.sum())[outcome].mean())
        if kind == "counts":
            rate = weights @ seen / np.sum(weights * np.exp(before))
            means = np.broadcast_to(rate * np.exp(before), seen.shape)
            size = 1 / max(weights @ ((seen - means) ** 2 - means) / (weights @ means**2), 1e-6)
            return float(-nbinom.logpmf(outcome, size, size / (size + rate * np.exp(now))).mean())
        mean = np.average(seen - before, weights=weights)
        sd = np.sqrt(np.average((seen - before - mean) ** 2, weights=weights))
        return float(np.log(fit._setup.outcome.scale) - norm.logpdf(outcome - now, mean, sd).mean())
