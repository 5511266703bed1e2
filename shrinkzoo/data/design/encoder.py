"""What is learned from the training table, and applied again at prediction."""

from dataclasses import dataclass, field
from itertools import compress
from typing import Any, Self

import numpy as np
import pandas as pd

from shrinkzoo.data.checks import as_matrix, as_table, find_gaps, has_names
from shrinkzoo.data.design.categories import levels
from shrinkzoo.data.design.terms import Recipe, count_gaps
from shrinkzoo.errors import InputError, listing, suggestion

_FIRST_ROWS = 100  # enough to show that most columns are not constant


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
    named: bool  # whether their names were the user's
    recipe: Recipe
    kept: list[int]  # which of the recipe's results are inputs: those that vary
    names: list[str]  # of the inputs
    terms: list[int]  # the recipe's term behind each
    centre: list[float]
    scale: list[float]
    constants: dict[str, list[str]] = field(default_factory=dict)  # each one's value, if it had any

    @classmethod
    def learn(
        cls,
        table: pd.DataFrame,
        named: bool,
        recipe: Recipe,
        weights: np.ndarray,
        centred: bool,
        standardize: bool,
        keep_all: bool = False,
    ) -> tuple[Self, np.ndarray]:
        """Also the encoded table.

        Inputs that say nothing are left out: constant ones, or all-zero ones if not `centred`.
        """
        (names, values), terms = recipe.expand(table, new=False)
        centre, size = locate(values, weights, centred)
        used = size > 1e-14 * np.abs(centre) * bool(find_gaps(table[recipe.columns]).any())
        if keep_all:  # for a model that knows its inputs by their places
            size, used = np.where(used, size, 1.0), np.ones(len(used), bool)
        live, renumbered = np.unique(terms[used], return_inverse=True)
        features = cls(
            list(table.columns),
            named,
            recipe.keeping([recipe.terms[term] for term in live]),
            np.flatnonzero(used[np.isin(terms, live)]).tolist(),
            _distinct([name for name, varies in zip(names, used, strict=True) if varies]),
            renumbered.tolist(),
            centre[used].tolist(),
            (size[used] if standardize else np.ones(used.sum())).tolist(),
            {} if used.all() and not recipe.categories else _constants(table, recipe, weights),
        )
        return features, features._standardize(values if used.all() else values[:, used])

    def select(self, X: Any) -> pd.DataFrame:
        """The columns in use: matched by name if both tables have names, else by position."""
        return self._named(X)[self.recipe.columns]

    def _named(self, X: Any) -> pd.DataFrame:
        if not has_names(X) and len(self.columns) > 1 and _is_one_row(X):
            X = X.to_frame().T.infer_objects() if isinstance(X, pd.Series) else [X]
        frame = as_table(X)
        if has_names(X) and (self.named or set(self.columns) <= set(frame.columns)):
            if absent := [name for name in self.recipe.columns if name not in frame.columns]:
                raise InputError(f"X lacks {listing(map(repr, absent))}, which the fit needs.")
        else:
            if frame.shape[1] != len(self.columns):
                raise InputError(
                    f"X has {frame.shape[1]} columns, but the fit had {len(self.columns)}."
                )
            frame = frame.set_axis(self.columns, axis=1)
        return frame

    def unseen(self, X: Any) -> list[str]:
        """The columns in which X has what no input stands for: a first change, or a new level."""
        frame, constants = self._named(X), self.constants.items()
        changed = [x for x, seen in constants if x in frame and {*levels(frame[x])} - {*seen}]
        grown = [x for x, known in self.recipe.categories.items() if known.new_levels(frame[x])]
        return list(dict.fromkeys(changed + grown))

    def expand(self, selected: pd.DataFrame) -> np.ndarray:
        """The inputs in their own units."""
        values = self.recipe.expand(selected, new=True)[0].values
        return values if len(self.kept) == values.shape[1] else values[:, self.kept]

    def encode(self, selected: pd.DataFrame) -> np.ndarray:
        return self._standardize(self.expand(selected))

    def positions(self, names: set[str]) -> tuple[int, ...]:
        """Of the inputs that are named, or that are a named column or term, but for its gaps."""
        terms = [":".join(x) if "gap" not in x.values() else None for x in self.recipe.terms]
        known = [*self.columns, *self.names, *filter(None, terms)]
        for name in sorted(names - set(known)):
            advice = suggestion(name, known)
            raise InputError(f"unshrunk names {name!r}, which is not a column of X. {advice}")
        both = zip(self.names, self.terms, strict=True)
        return tuple(x for x, (name, term) in enumerate(both) if {name, terms[term]} & names)

    def describe(self, table: pd.DataFrame, offered: list[str]) -> list[str]:
        """Notices of what became of the `offered` columns of the training table."""
        recipe, notices = self.recipe, []
        used, gaps = set(recipe.columns), find_gaps(table[offered])
        idle = [x for x in range(len(offered)) if offered[x] not in used]
        for why, empty in (("constant", False), ("empty", True)):
            if names := [offered[x] for x in idle if gaps[:, x].all() == empty]:
                notices.append(f"Set aside as {why}: {listing(map(repr, names), 20)}.")
        contrasted = {x for term in recipe.terms for x in term if term[x] == "contrasts"}
        categories = [
            f"{name!r} against {x.levels[x.reference]!r}" if name in contrasted else repr(name)
            for name, x in recipe.categories.items()
        ]
        if categories:
            notices.append(f"Encoded as categories: {listing(categories, 12)}.")
        for name, category in recipe.categories.items():
            if len({level.casefold() for level in category.levels}) < len(category.levels):
                notices.append(f"Some categories of {name!r} differ only in case, and stay apart.")
        gaps[:, idle] = False
        if gaps.any():
            notices.append(
                f"Filled gaps with the mean, and marked them: {count_gaps(offered, gaps)}."
            )
        return notices

    def _standardize(self, values: np.ndarray) -> np.ndarray:
        values = np.ascontiguousarray(values)
        values -= np.array(self.centre)
        values /= np.array(self.scale)
        return values


def _constants(table: pd.DataFrame, recipe: Recipe, weights: np.ndarray) -> dict[str, list[str]]:
    """The recipe's columns that do not vary over the rows of positive weight, with their values.

    Only a column that is constant in the first rows is read in full.
    """
    rows = np.flatnonzero(weights > 0)
    head = table.iloc[rows[:_FIRST_ROWS]]
    numbers = as_matrix(head[list(recipe.means)])
    varies = np.fmin.reduce(numbers) < np.fmax.reduce(numbers)  # these two pass over NaN
    candidates = list(compress(recipe.means, ~varies))
    candidates += [name for name in recipe.categories if head[name].nunique() <= 1]
    constants = {}
    for name in candidates:
        column = table[name].iloc[rows]
        if column.nunique() <= 1:
            constants[name] = levels(column)
    return constants


def _is_one_row(X: Any) -> bool:
    return (len(X.shape) if hasattr(X, "shape") else np.ndim(np.array(X, object))) == 1


def _distinct(names: list[str]) -> list[str]:
    """A level called "missing" and a gap, for one, would have the same name."""
    taken: dict[str, None] = {}
    for name in names:
        while name in taken:
            name = f"({name})"
        taken[name] = None
    return list(taken)
