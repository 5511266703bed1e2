"""What is learned from the training table, and applied again at prediction."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from shrinkzoo.data.checks import as_counts, as_matrix, as_numbers, as_table, has_names, is_numeric
from shrinkzoo.errors import InputError, listing


def locate(values: np.ndarray, weights: np.ndarray, centred: bool) -> tuple[np.ndarray, np.ndarray]:
    """Each column's centre, and its root mean square about that: 0 if only rounding varies."""
    centre = np.average(values, axis=0, weights=weights) * centred
    size = np.sqrt(np.average((values - centre) ** 2, axis=0, weights=weights))
    varies = np.ptp(values[weights > 0], axis=0) > 1e-15 * np.abs(centre) if centred else True
    return centre, size * varies


@dataclass(frozen=True)
class Features:
    """How the columns of X become the model's inputs."""

    columns: list[str]  # all that were given
    names: list[str]  # those in use
    centre: list[float]
    scale: list[float]
    named: bool  # whether the names were the user's

    @classmethod
    def learn(cls, X: Any, weights: np.ndarray, centred: bool, standardize: bool) -> Self:
        """Set aside columns that say nothing: constant ones, or all-zero ones if not `centred`."""
        frame = as_table(X)
        centre, size = locate(as_matrix(frame), weights, centred)
        used = size > 0
        scale = size[used] if standardize else np.ones(used.sum())
        names, named = list(frame.columns[used]), has_names(X)
        return cls(list(frame.columns), names, centre[used].tolist(), scale.tolist(), named)

    @property
    def set_aside(self) -> list[str]:
        used = set(self.names)
        return [name for name in self.columns if name not in used]

    def select(self, X: Any) -> pd.DataFrame:
        """The columns in use: matched by name if both tables have names, else by position."""
        if not has_names(X) and len(self.columns) > 1 and np.ndim(np.array(X, object)) == 1:
            X = X.to_frame().T.infer_objects() if isinstance(X, pd.Series) else [X]  # one row
        frame = as_table(X)
        if has_names(X) and (self.named or set(self.columns) <= set(frame.columns)):
            if absent := [name for name in self.names if name not in frame.columns]:
                raise InputError(f"X lacks {listing(map(repr, absent))}, which the fit needs.")
        else:
            if frame.shape[1] != len(self.columns):
                raise InputError(
                    f"X has {frame.shape[1]} columns, but the fit had {len(self.columns)}."
                )
            frame = frame.set_axis(self.columns, axis=1)
        return frame[self.names]

    def encode(self, selected: pd.DataFrame) -> np.ndarray:
        return (as_matrix(selected) - np.array(self.centre)) / np.array(self.scale)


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
            raise InputError(f"y is constant: its only label is {labels[0]!r}.")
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
