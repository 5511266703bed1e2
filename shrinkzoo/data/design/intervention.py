"""Encoded predictors with one column set to a value in every row."""

import warnings
from dataclasses import replace
from math import prod

import numpy as np
import pandas as pd

from shrinkzoo.data.design.anatomy import factor_parts
from shrinkzoo.data.design.encoder import Features
from shrinkzoo.data.design.sources import TrainingTable
from shrinkzoo.data.design.terms import Recipe


class Intervention:
    """The other columns stay as they were observed or imputed."""

    def __init__(self, features: Features, table: TrainingTable, column: str, size: int) -> None:
        recipe = features.recipe
        numbers = [x for x, term in enumerate(recipe.terms) if column in recipe.reads(term)]
        self.places = np.flatnonzero(np.isin(features.terms, numbers))
        self._column = column
        self._recipe = recipe.keeping([recipe.terms[number] for number in numbers])
        self._kept = _among_results(features, numbers, self.places)
        self._centre = np.take(features.centre, self.places)
        self._scale = np.take(features.scale, self.places)

        partners = {name: table.column(name) for name in self._recipe.columns if name != column}
        self._table = pd.DataFrame(partners, pd.RangeIndex(size))
        self._imputed = None
        if self._table.isna().to_numpy().any():
            whole = pd.DataFrame({name: table.column(name) for name in recipe.columns})
            self._imputed = recipe.filled(whole, warn=False)

    def encode(self, value: float | str) -> np.ndarray:
        """The predictors at `places`, centred and scaled."""
        recipe = replace(self._recipe, imputer=None)
        if recipe.is_plain:
            return np.full((len(self._table), 1), float(value) - self._centre) / self._scale
        table = self._table.assign(**{self._column: value})
        filled = recipe.filled(table, warn=False)
        if self._imputed:
            filled = self._imputed.with_column(self._column, filled)
        factors = recipe.factors(table, filled, recipe.missing(table))
        for warning in filter(None, (cells.warning(factors) for cells in recipe.cells)):
            warnings.warn(warning, stacklevel=2)
        values = recipe.multiplied(factors, len(table)).values
        return (values[:, self._kept] - self._centre) / self._scale


def _among_results(features: Features, numbers: list[int], places: np.ndarray) -> np.ndarray:
    """Where these predictors are among the results of just the terms with these numbers."""
    widths = [_width(features.recipe, number) for number in range(max(numbers, default=-1) + 1)]
    owners = np.repeat(np.arange(len(widths)), widths)
    return np.searchsorted(np.flatnonzero(np.isin(owners, numbers)), np.take(features.kept, places))


def _width(recipe: Recipe, number: int) -> int:
    return prod(len(factor_parts(recipe, *factor)) for factor in recipe.terms[number].items())
