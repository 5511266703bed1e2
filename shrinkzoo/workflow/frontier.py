"""`frontier`: held-out loss against size."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from shrinkzoo.analysis.predict.new_rows import encode_held_out
from shrinkzoo.analysis.pruning.frontier import Scores, score_sizes
from shrinkzoo.analysis.result import FitResult
from shrinkzoo.data.observations import Column, Observations, Table, response_of
from shrinkzoo.errors import InputError
from shrinkzoo.workflow.fit import Fit, result_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Frontier:
    """What `frontier` returns.

    Attributes:
        table: a row per fit or pruned size: `fit`, `parameters`, `loss` (the mean negative log
            density) and its `loss_se`, `accuracy` or `rmse`, `non_dominated` (by parameters
            and loss), and `multiply_adds`.
        no_information: the loss of predicting every row by the training outcome alone.

    Examples:
        >>> found = sz.frontier({"whole": [fit]}, X, y)
        >>> bool(found.table.loc[0, "loss"] < found.no_information)
        True
    """

    def __init__(self, scores: Scores) -> None:
        self.table = scores.table
        self.no_information = scores.no_information

    def plot(self) -> "Figure":
        """A Matplotlib figure, with a ring around each point that no other beats on both counts.

        Examples:
            >>> sz.frontier({"horseshoe": fit}, X, y).plot().savefig("frontier.png")
        """
        from shrinkzoo.analysis.plots import sparsity, style

        colors = style.palette(list(self.table["fit"].unique()))
        with style.styled():
            return sparsity.frontier(Scores(self.table, self.no_information), colors)

    def __repr__(self) -> str:
        return f"{self.table.to_string(index=False)}\nno information: {self.no_information:.4g}"


def frontier(
    fits: Mapping[str, Fit | Iterable[Fit]],
    X: Table,
    y: Column,
    bags: Column | None = None,
    *,
    offset: Column | float | None = None,
    events: Column | int | None = None,
    trials: Column | int | None = None,
) -> Frontier:
    """Score fits of several sizes on held-out rows.

    Args:
        fits: as {"label": fit or [fits], ...}. A list gives a point per fit. A single fit that is
            not yet pruned is pruned to a range of sizes.
        X: held-out rows.
        y: their outcomes.
        bags: the id of each row's bag.
        offset: for each row. It goes to the fits that were trained with one.
        events: 1 or 0 for each row, if the fit is to survival times.
        trials: for each row, if the fit is binomial.

    Examples:
        >>> sz.frontier({"horseshoe": fit}, X, y).table["parameters"].tolist()
        [5, 4, 3, 2, 1]
    """
    if not isinstance(fits, Mapping) or not fits:
        raise InputError('frontier takes at least one fit, as {"label": fit or [fits], ...}.')
    series: dict[str, FitResult | list[FitResult]] = {}
    every = []
    for label, given in fits.items():
        listed = list(given) if isinstance(given, Iterable) else [given]
        if not listed or not all(isinstance(fit, Fit) for fit in listed):
            raise InputError(f"{str(label)!r} is neither a fit nor a list of fits.")
        results = [result_of(fit) for fit in listed]
        series[str(label)] = results[0] if isinstance(given, Fit) else results
        every += results
    held_out = encode_held_out(
        every, Observations(X, response_of(y=y, events=events, trials=trials), bags, offset=offset)
    )
    return Frontier(score_sizes(series, held_out))
