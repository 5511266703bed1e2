"""Whether a table holds an image in each row."""

from itertools import compress
from math import prod

import pandas as pd

from shrinkzoo.data.checks import find_gaps
from shrinkzoo.data.design.column_types import Kind, Survey
from shrinkzoo.errors import InputError, listing


def require_pixels(table: pd.DataFrame, found: Survey, image: tuple[int, ...]) -> None:
    """A pixel is known only by its place, so nothing may add, drop or recode a column."""
    if found.formula:
        raise InputError("A cnn takes no formula. Give X with only the pixels, in their order.")
    categories = [name for name, kind in found.kinds.items() if kind is not Kind.NUMBER]
    if categories:
        raise InputError(
            f"A cnn takes only pixels, but X has categories in {listing(map(repr, categories))}."
        )
    incomplete = list(compress(found.kinds, find_gaps(table[list(found.kinds)]).any(0)))
    if incomplete:
        raise InputError(
            "A cnn is trained on whole images, but X has missing values in "
            f"{listing(map(repr, incomplete))}. Fill them, or give missing='drop'."
        )
    if len(found.kinds) != prod(image):
        raise InputError(
            f"Images of shape {list(image)} have {prod(image):,} values, but X has "
            f"{len(found.kinds):,} columns of numbers. Give X only the pixels, and their shape as "
            "in cnn(shape=[height, width, channels])."
        )
