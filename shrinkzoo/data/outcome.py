"""How y is encoded."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from shrinkzoo.data.checks import as_counts, as_numbers, is_numeric
from shrinkzoo.errors import InputError, listing


@dataclass(frozen=True)
class Outcome:
    """How y becomes the model's outcome: a label's position, a count, or a scaled number."""

    labels: list[Any] | None = None
    centre: float = 0.0
    scale: float = 1.0
    counts: bool = False

    @classmethod
    def of_labels(cls, y: pd.Series) -> Self:
        if is_numeric(y):
            as_numbers(y, "y")
        distinct = pd.Index(y.astype(object).unique()).infer_objects().tolist()
        labels = [label.item() if isinstance(label, np.generic) else label for label in distinct]
        if len(labels) > max(20, len(y) / 2):
            words = [x for x in labels if pd.isna(pd.to_numeric(x, errors="coerce"))]
            hint = f" It holds text, such as {words[0]!r}." if words else ""
            raise InputError(
                f"y has {len(labels):,} distinct labels in {len(y):,} rows, too many for classes."
                f"{hint} A measurement must be all numbers, with likelihood='normal'."
            )
        text = [isinstance(label, str) for label in labels]
        if any(text) != all(text) or not all(isinstance(x, str | int | float) for x in labels):
            shown = listing(map(repr, labels))
            raise InputError(f"The labels of y must be all text or all numbers, but are {shown}.")
        if len(labels) < 2:
            raise InputError(
                f"y is constant: its only label is {labels[0]!r}, so it has one class."
            )
        return cls(sorted(labels))

    def encode(self, y: pd.Series) -> np.ndarray:
        if self.labels is None:
            return ((as_counts if self.counts else as_numbers)(y, "y") - self.centre) / self.scale
        codes = y.astype(object).map({label: code for code, label in enumerate(self.labels)})
        if len(unseen := y[codes.isna().to_numpy()].astype(object).unique()):
            raise InputError(
                f"y holds {listing(map(repr, unseen))}, but the fit knows only the labels "
                f"{listing(map(repr, self.labels))}."
            )
        return codes.to_numpy(dtype=np.int64)

    def decode(self, outcome: np.ndarray) -> np.ndarray:
        if self.counts:
            return outcome.astype(np.int64)
        if self.labels is None:
            return self.centre + self.scale * outcome
        return np.array(self.labels)[outcome.astype(int)]
