"""A table's numbers and categories as arrays, with their missing values filled."""

from collections.abc import Container
from math import ceil
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from shrinkzoo.data.checks import as_matrix
from shrinkzoo.data.design.categories import Category
from shrinkzoo.data.design.imputation import MAX_COMPLETE, ROWS_FOR_COMPLETE, Imputer


class Observed(NamedTuple):
    names: list[str]  # of the columns of numbers
    numbers: np.ndarray  # (rows, names), with NaN where missing
    categories: dict[str, Category]
    places: dict[str, np.ndarray]  # of each row's level; MISSING or NEW if it has none
    derived: dict[str, np.ndarray]  # terms of a formula that only help to impute, by name

    @classmethod
    def of(
        cls, table: pd.DataFrame, names: list[str], categories: dict[str, Category], warn: bool
    ) -> Self:
        places = {name: x.places(table[name], warn) for name, x in categories.items()}
        return cls(names, as_matrix(table[names]), categories, places, {})

    def learn_imputer(self, weights: np.ndarray, unshrunk: Container[str]) -> Imputer | None:
        """None where means will do: with nothing to predict from, or nothing missing among many."""
        counted = np.flatnonzero(weights)
        inputs: list[tuple[str, str | None]] = [(name, None) for name in self.names]
        for name, category in self.categories.items():
            # In an order that owes nothing to what the levels are called. The last is implied.
            met = [place for place in pd.unique(self.places[name][counted]) if place >= 0]
            met.sort(key=lambda place: round(category.shares[place], 12))
            inputs += [(name, category.levels[place]) for place in met[:-1]]
        inputs += [("", name) for name in self.derived]
        is_complete = not np.isnan(self.numbers).any(1)[counted].any() and all(
            places[counted].min() >= 0 for places in self.places.values()
        )
        if len(inputs) < 2 or (is_complete and len(inputs) > MAX_COMPLETE):
            return None
        columns = [name for name, _ in inputs]
        levels = [level for _, level in inputs]
        if is_complete:  # which is then for new rows alone, and need not take long
            counted = counted[:: ceil(len(counted) / ROWS_FOR_COMPLETE)]
        forced = np.array([(name or level) in unshrunk for name, level in inputs])
        values = self._inputs(columns, levels, counted)
        return Imputer.learn(columns, levels, values, weights[counted], forced)

    def filled(self, means: list[float], imputer: Imputer | None) -> "Filled":
        """Without an imputer, by the training means and shares. The numbers are filled in place."""
        lacking = np.isnan(self.numbers).any(1)
        for places in self.places.values():
            lacking |= places == Category.MISSING
        rows = np.flatnonzero(lacking & (imputer is not None))
        imputed = {}
        if imputer and len(rows):
            values = imputer.fill(self._inputs(imputer.columns, imputer.levels, rows))
            inputs = zip(imputer.columns, imputer.levels, strict=True)
            imputed = dict(zip(inputs, values.T, strict=True))
            for index, name in enumerate(self.names):
                self.numbers[rows, index] = imputed[name, None]
        if lacking.any():
            np.copyto(self.numbers, np.array(means), where=np.isnan(self.numbers))
        return Filled(self, rows, imputed)

    def _inputs(self, columns: list[str], levels: list[str | None], rows: np.ndarray) -> np.ndarray:
        """An imputer's inputs on these rows. A column that is no longer in use is all NaN."""
        numbers = dict(zip(self.names, self.numbers[rows].T, strict=True))
        values = np.full((len(columns), len(rows)), np.nan)
        for row, name, level in zip(values, columns, levels, strict=True):
            if level is None:
                row[:] = numbers.get(name, np.nan)
            elif level in self.derived and not name:
                row[:] = self.derived[level][rows]
            elif name in self.categories:
                places = self.places[name][rows]
                has_level = places == self.categories[name].levels.index(level)
                row[:] = np.where(places < 0, np.nan, has_level)
        return values.T


class Filled(NamedTuple):
    observed: Observed  # whose numbers are filled
    rows: np.ndarray  # that were imputed
    imputed: dict[tuple[str, str | None], np.ndarray]  # on those, by column and level

    def with_column(self, name: str, other: "Filled") -> "Filled":
        """With that column as the other has it."""
        ours = self.observed
        theirs = other.observed
        if name in theirs.names:
            numbers = ours.numbers.copy()
            numbers[:, ours.names.index(name)] = theirs.numbers[:, theirs.names.index(name)]
            ours = ours._replace(numbers=numbers)
        if name in theirs.places:
            ours = ours._replace(places=ours.places | {name: theirs.places[name]})
        return self._replace(observed=ours)

    def indicators(self, name: str) -> np.ndarray:
        """As (rows, levels). A new level gets the training shares, and so the average effect."""
        category = self.observed.categories[name]
        places = self.observed.places[name]
        indicators = (places[:, None] == np.arange(len(category.levels))).astype(float)
        indicators[places < 0] = category.shares
        lacking = places[self.rows] == Category.MISSING
        if lacking.any() and len(category.levels) > 1:
            implied = np.full(len(self.rows), np.nan)
            chances = np.column_stack(
                [self.imputed.get((name, x), implied) for x in category.levels]
            )
            rest = np.maximum(1 - np.nansum(chances, axis=1, keepdims=True), 0)
            chances = np.where(np.isnan(chances), rest, chances)[lacking]
            indicators[self.rows[lacking]] = chances / chances.sum(1, keepdims=True)
        return indicators
