"""New rows or bags, encoded as a fit's training rows were."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from shrinkzoo.analysis.predict.predictive import Shifted
from shrinkzoo.analysis.setup import Setup, Training
from shrinkzoo.data.bags import Grouping
from shrinkzoo.data.checks import as_column, as_numbers, as_offset, as_row_weights
from shrinkzoo.errors import InputError
from shrinkzoo.models.bags import Bags, Inputs
from shrinkzoo.models.base import Model
from shrinkzoo.runtime.progress import notify


class Rows(NamedTuple):
    inputs: Inputs
    table_index: pd.Index  # of X
    grouping: Grouping | None

    def shifted(self, setup: Setup, training: Training, offset: Any, X: Any) -> "Rows":
        """With their offset, which must be given just if the training rows had one."""
        if (offset is None) != (training.offset is None):
            raise InputError(
                "This fit was trained with an offset, so these rows need one too. Give offset=0 "
                "for an exposure of one."
                if offset is None
                else "This fit was trained without an offset, so it takes none."
            )
        if (shift := as_offset(offset, X, np.ones(len(self.table_index), bool))) is None:
            return self
        if self.grouping:
            shift = self.grouping.per_bag(pd.Series(shift), "offset").to_numpy()
        return self._replace(inputs=Shifted(self.inputs, shift / setup.outcome.scale))

    @property
    def labels(self) -> pd.Index:
        """The index of a result."""
        return self.grouping.ids if self.grouping else self.table_index

    def scored(self, setup: Setup, y: Any, X: Any) -> tuple[np.ndarray, Inputs, np.ndarray]:
        """The positions of the rows or bags that have a y, their inputs, and that y encoded."""
        known, inputs, column = self.observed(y, X)
        return known, inputs, setup.outcome.encode(column)

    def observed(self, y: Any, X: Any) -> tuple[np.ndarray, Inputs, pd.Series]:
        column = as_column(y, "y", X, len(self.table_index), gaps=True)
        if self.grouping:
            column = self.grouping.per_bag(self.grouping.filled(column), "y")
        if not len(known := np.flatnonzero(column.notna())):
            raise InputError("y is missing in every row.")
        if len(known) == len(column):
            return known, self.inputs, column
        notify(f"There is no y in {len(column) - len(known):,} rows, so they do not count.")
        return known, self.inputs[known], column.iloc[known]


def require_bags_match(model: Model, bags: Any) -> None:
    if model.bagged and bags is None:
        raise InputError(f"The {model.name} model needs bags: the id of each row's bag.")
    if bags is not None and not model.bagged:
        raise InputError(f"bags are for the mil model, but this is {model.name}. Leave them out.")


def encode_rows(setup: Setup, training: Training, X: Any, bags: Any) -> Rows:
    require_bags_match(setup.model, bags)
    selected = setup.features.select(X)
    if bags is None:
        return Rows(setup.features.encode(selected), selected.index, None)
    grouping = Grouping.of(bags, X, selected)
    if (empty := np.sum(grouping.sizes == 0)) and not training.has_empty_bags:
        notify(f"No training bag was empty, so the results for {empty:,} empty bags are guesses.")
    instances = setup.features.encode(selected.iloc[grouping.rows])
    return Rows(Bags.of(instances, grouping.sizes), selected.index, grouping)


def encode_training(
    setup: Setup, training: Training, X: Any, y: Any, bags: Any, weights: Any, offset: Any
) -> Training:
    """More rows to learn from."""
    rows, outcome = (
        encode_rows(setup, training, X, bags).shifted(setup, training, offset, X),
        setup.outcome,
    )
    known, _, column = rows.observed(y, X)
    encoded = outcome.encode(column)
    counts, ids = as_row_weights(weights, X, np.ones(len(rows.table_index), bool)), None
    shift = getattr(rows.inputs, "offset", None)
    inputs = rows.inputs if shift is None else rows.inputs.inputs
    if rows.grouping:
        counts = rows.grouping.per_bag(pd.Series(counts), "weights").to_numpy()
        ids = np.array([str(bag) for bag in rows.labels[known]])
        if len(again := np.intersect1d(ids, np.asarray(training.bags))):
            notify(f"{len(again):,} bags have the ids of earlier ones, and count as new bags.")
    if not counts[known].any():
        raise InputError("Every row that has a y has weight zero, which leaves nothing to learn.")
    observed = encoded if outcome.labels else as_numbers(column, "y")
    inputs = inputs[known].unpadded() if rows.grouping else inputs[known]
    return Training(inputs, observed, counts[known], ids, None if shift is None else shift[known])
