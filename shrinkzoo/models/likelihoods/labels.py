"""The labels of an outcome that is a class."""

import numpy as np
import pandas as pd

from shrinkzoo.data.checks import as_numbers, is_numeric
from shrinkzoo.errors import InputError, listing
from shrinkzoo.models.likelihoods.base import Label


def find_labels(y: pd.Series) -> list[Label]:
    """Its distinct values, sorted, if they can be those of classes."""
    if is_numeric(y):
        as_numbers(y, "y")  # refuses infinities
    distinct = pd.Index(y.astype(object).unique()).infer_objects().tolist()
    labels = [label.item() if isinstance(label, np.generic) else label for label in distinct]
    if len(labels) > max(20, len(y) / 2):
        words = [x for x in labels if pd.isna(pd.to_numeric(x, errors="coerce"))]
        hint = f" It holds text, such as {words[0]!r}." if words else ""
        raise InputError(
            f"y has {len(labels):,} distinct labels in {len(y):,} rows, too many for classes."
            f"{hint} A continuous outcome must be all numbers, with likelihood='normal'."
        )
    text = [isinstance(label, str) for label in labels]
    if any(text) != all(text) or not all(isinstance(x, str | int | float) for x in labels):
        shown = listing(map(repr, labels))
        raise InputError(f"The labels of y must be all text or all numbers, but are {shown}.")
    if len(labels) < 2:
        raise InputError(f"y is constant: its only label is {labels[0]!r}, so it has one class.")
    return sorted(labels)


def positions(y: pd.Series, labels: list[Label]) -> np.ndarray:
    """Of each value among the labels."""
    codes = y.astype(object).map({label: code for code, label in enumerate(labels)})
    unseen = y[codes.isna().to_numpy()].astype(object).unique()
    if len(unseen):
        raise InputError(
            f"y holds {listing(map(repr, unseen))}, but the fit knows only the labels "
            f"{listing(map(repr, labels))}."
        )
    return codes.to_numpy(dtype=np.int64)
