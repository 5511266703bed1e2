"""What is learned from the training table, and applied again at prediction."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import sparse

from shrinkzoo.data.checks import LARGEST, as_matrix, as_table, find_gaps, has_names
from shrinkzoo.data.design.categories import levels
from shrinkzoo.data.design.expressions import Expression
from shrinkzoo.data.design.terms import Predictors, Recipe, count_missing
from shrinkzoo.data.sparse import SparseTable, locate_sparse
from shrinkzoo.errors import InputError, listing, suggestion
from shrinkzoo.runtime.memory import aligned_empty, blocks

_FIRST_ROWS = 100  # enough to show that most columns are not constant
_LONG = 10_000  # rows, from which pandas' cost for each column is small
_LOCATED = 128  # columns at once
_UNNAMED_INDEX = (
    " If that was a file's unnamed first column, it holds row labels and is no longer read as a "
    "predictor. Fit again, or name it x0 in the file's header."
)


def locate(values: np.ndarray, weights: np.ndarray, centred: bool) -> tuple[np.ndarray, np.ndarray]:
    """Each column's centre, and its root mean square about that: 0 if only rounding varies."""
    if values.ndim == 1 or values.shape[1] <= _LOCATED:
        return _locate(values, weights, centred)
    parts = [_locate(values[:, x], weights, centred) for x in blocks(values.shape[1], 1, _LOCATED)]
    centre, size = np.concatenate(parts, axis=1)
    return centre, size


def _locate(
    values: np.ndarray, weights: np.ndarray, centred: bool
) -> tuple[np.ndarray, np.ndarray]:
    centre = np.average(values, axis=0, weights=weights)
    if not centred:
        centre = 0.0 * centre
    size = np.sqrt(np.average((values - centre) ** 2, axis=0, weights=weights))
    if centred:
        varies = np.ptp(values[weights > 0], axis=0) > 1e-15 * np.abs(centre)
        size = np.where(varies, size, 0.0)
    return centre, size


def _by_channel(
    centre: np.ndarray, size: np.ndarray, channels: int
) -> tuple[np.ndarray, np.ndarray]:
    """For each pixel, the centre and size of its whole channel."""
    pixels = len(centre) // channels
    common, between = locate(centre.reshape(pixels, channels), np.ones(pixels), centred=True)
    within = np.mean(size.reshape(pixels, channels) ** 2, axis=0)
    return np.tile(common, pixels), np.tile(np.sqrt(between**2 + within), pixels)


class Smooth(NamedTuple):
    """The places of its predictors."""

    of: str  # the name of its line
    line: int
    basis: tuple[int, ...]


@dataclass(frozen=True)
class Features:
    """How the columns of X become the model's predictors."""

    columns: list[str]  # all that were given
    named: bool  # whether their names were the user's
    recipe: Recipe
    kept: list[int]  # which of the recipe's results are predictors: those that vary
    names: list[str]  # of the predictors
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
        predictors: Predictors,
        weights: np.ndarray,
        centred: bool,
        standardize: bool,
        keep_all: bool = False,
        channels: int = 0,
    ) -> tuple[Self, np.ndarray]:
        """The features, and the training table encoded by them.

        Predictors that say nothing are left out: constant ones, or all-zero ones if not `centred`.
        The pixels of each of an image's `channels` have one centre and one scale.
        """
        names, values, terms = predictors
        centre, size = locate(values, weights, centred)
        if channels:
            centre, size = _by_channel(centre, size, channels)
        # A constant whose missing values were filled varies by rounding.
        rounding = 1e-14 if find_gaps(table[recipe.columns]).any() else 0.0
        used = size > rounding * np.abs(centre)
        if keep_all:  # for a model that knows its predictors by their places
            size = np.where(used, size, 1.0)
            used = np.ones(len(used), bool)
        live_terms, renumbered = np.unique(terms[used], return_inverse=True)
        scale = size[used] if standardize else np.ones(used.sum())
        may_have_constants = not used.all() or bool(recipe.categories)
        features = cls(
            columns=list(table.columns),
            named=named,
            recipe=recipe.keeping([recipe.terms[term] for term in live_terms]),
            kept=np.flatnonzero(used[np.isin(terms, live_terms)]).tolist(),
            names=distinct(list(compress(names, used))),
            terms=renumbered.tolist(),
            centre=centre[used].tolist(),
            scale=scale.tolist(),
            constants=_constants(table, recipe, weights) if may_have_constants else {},
        )
        features = features.rescaled(centre[used], scale)
        return features, features._standardize(values if used.all() else _only(values, used))

    @classmethod
    def learn_sparse(
        cls, table: SparseTable, weights: np.ndarray, centred: bool, standardize: bool, strict: bool
    ) -> Self:
        """As `learn` would from the same numbers."""
        columns = list(table.header.columns)
        mean, centre, size = locate_sparse(table.matrix, weights, centred)
        used = size > 0
        is_constant = locate_sparse(table.matrix, weights, centred=True)[2] == 0
        names = list(compress(columns, used))
        means = dict(zip(names, mean[used].tolist(), strict=True))
        values = table.matrix[[int(np.argmax(weights > 0))]].toarray()[0]
        spellings = {x: levels(pd.Series([x])) for x in set(values[is_constant])}
        return cls(
            columns=columns,
            named=table.named,
            recipe=Recipe([{name: "number"} for name in names], means, {}, {}, strict),
            kept=list(range(len(names))),
            names=names,
            terms=list(range(len(names))),
            centre=centre[used].tolist(),
            scale=(size[used] if standardize else np.ones(len(names))).tolist(),
            constants={columns[x]: spellings[values[x]] for x in np.flatnonzero(is_constant)},
        )

    @cached_property
    def smooths(self) -> list[Smooth]:
        found = []
        for text in self.recipe.expressions:
            line = Expression(text).smoothed
            if line in self.names:
                term = self.recipe.terms.index({text: "expression"})
                basis = np.flatnonzero(np.equal(self.terms, term)).tolist()
                found.append(Smooth(line, self.names.index(line), tuple(basis)))
        return found

    def rescaled(self, centre: np.ndarray, scale: np.ndarray) -> Self:
        """A smooth's columns keep their own sizes, in which its penalty lies."""
        scale = scale.copy()
        scale[[place for smooth in self.smooths for place in smooth.basis]] = 1
        return replace(self, centre=centre.tolist(), scale=scale.tolist())

    @property
    def missing_indicators(self) -> dict[int, str]:
        """The places of the predictors that mark missing values, each with its column."""
        terms = (self.recipe.terms[number] for number in self.terms)
        return {place: x for place, term in enumerate(terms) for x in term if term[x] == "gap"}

    def select(self, X: Any, others: Sequence[str] = ()) -> pd.DataFrame:
        """The columns in use, and any others: by name if both tables have names, else by place."""
        return self._named(X, others)[list(dict.fromkeys([*self.recipe.columns, *others]))]

    def _named(self, X: Any, others: Sequence[str] = ()) -> pd.DataFrame:
        """X as a frame whose columns have the names that they had in training."""
        if not has_names(X) and len(self.columns) > 1 and _is_one_row(X):
            X = X.to_frame().T.infer_objects() if isinstance(X, pd.Series) else [X]
        return self._matched(as_table(X), has_names(X), others)

    def select_sparse(self, table: SparseTable) -> sparse.csr_array:
        """The predictors in their own units, if the recipe is plain."""
        columns = self._matched(table.header, table.named, ()).columns
        return table.matrix[:, columns.get_indexer(pd.Index(self.recipe.columns))[self.kept]]

    def _matched(self, frame: pd.DataFrame, is_named: bool, others: Sequence[str]) -> pd.DataFrame:
        if is_named and (self.named or set(self.columns) <= set(frame.columns)):
            needed = dict.fromkeys([*self.recipe.columns, *others])
            absent = [name for name in needed if name not in frame.columns]
            if absent:
                was_index = absent == ["x0"] == self.columns[:1] and "x1" not in self.columns
                advice = _UNNAMED_INDEX if was_index else ""
                raise InputError(
                    f"X lacks {listing(map(repr, absent))}, which the fit needs.{advice}"
                )
        else:
            if frame.shape[1] != len(self.columns):
                raise InputError(
                    f"X has {frame.shape[1]} columns, but the fit had {len(self.columns)}."
                )
            frame = frame.set_axis(self.columns, axis=1)
        return frame

    def unseen(self, X: Any) -> list[str]:
        """The columns with what no predictor stands for: a first change, a new level or cell."""
        if self.recipe.is_plain and (table := SparseTable.of(X)):
            return self._changed_constants(table)
        frame = self._named(X)
        changed = [
            name
            for name, seen in self.constants.items()
            if name in frame and set(levels(frame[name])) - set(seen)
        ]
        grown = [x for x, known in self.recipe.categories.items() if known.new_levels(frame[x])]
        return list(dict.fromkeys(changed + grown + self.recipe.cells_entered(frame)))

    def _changed_constants(self, table: SparseTable) -> list[str]:
        columns = self._matched(table.header, table.named, ()).columns
        ends = np.stack([table.matrix.min(0).toarray(), table.matrix.max(0).toarray()], axis=1)
        return [
            name
            for name, seen in self.constants.items()
            if name in columns
            and set(ends[columns.get_loc(name)]) - set(pd.to_numeric(seen, "coerce"))
        ]

    def expand(self, selected: pd.DataFrame) -> np.ndarray:
        """The predictors in their own units."""
        values = self.recipe.expand(selected).values
        return values if len(self.kept) == values.shape[1] else values[:, self.kept]

    def encode(self, selected: pd.DataFrame) -> np.ndarray:
        """The predictors, centred and scaled as in training."""
        is_plain = self.recipe.is_plain and not self.recipe.cells and len(selected) >= _LONG
        quick = self._encode_complete(selected) if is_plain else None
        return self._standardize(self.expand(selected)) if quick is None else quick

    def _encode_complete(self, selected: pd.DataFrame) -> np.ndarray | None:
        """A column at a time, while it is in the cache. None unless all are finite numbers."""
        names = self.recipe.columns
        columns = np.empty((len(self.kept), len(selected)))
        for out, place, centre, scale in zip(
            columns, self.kept, self.centre, self.scale, strict=True
        ):
            values = selected[names[place]].to_numpy()
            if values.dtype.kind not in "biuf":
                return None
            out[:] = values
            if not max(out.max(), -out.min()) <= LARGEST:
                return None
            out -= centre
            out /= scale
        return columns.T

    def positions(self, names: set[str], argument: str = "unshrunk") -> tuple[int, ...]:
        """The positions of the predictors that are named, or come from a named column or term.

        A column's name does not stand for its missing-value indicator.
        """
        if not names:
            return ()
        terms = [":".join(x) if "gap" not in x.values() else None for x in self.recipe.terms]
        known = [*self.columns, *self.names, *filter(None, terms)]
        for name in sorted(names - set(known)):
            advice = suggestion(name, known)
            raise InputError(f"{argument} names {name!r}, which is not a column of X. {advice}")
        both = zip(self.names, self.terms, strict=True)
        return tuple(x for x, (name, term) in enumerate(both) if {name, terms[term]} & names)

    def describe(self, table: pd.DataFrame, offered: list[str]) -> list[str]:
        """Notices of what became of the `offered` columns of the training table."""
        recipe = self.recipe
        used = set(recipe.columns)
        missing = find_gaps(table[offered])
        idle = [index for index, name in enumerate(offered) if name not in used]
        notices = []
        for reason, empty in (("constant", False), ("empty", True)):
            names = [offered[index] for index in idle if missing[:, index].all() == empty]
            if names:
                notices.append(f"Set aside as {reason}: {listing(map(repr, names), 20)}.")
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
        missing[:, idle] = False
        if missing.any():
            counts = count_missing(offered, missing)
            notices.append(_imputation_notice(counts, recipe))
        return notices

    def _standardize(self, values: np.ndarray) -> np.ndarray:
        """Centred and scaled, in place if the array is contiguous."""
        values = np.ascontiguousarray(values)
        values -= np.array(self.centre)
        values /= np.array(self.scale)
        return values


def _imputation_notice(counts: str, recipe: Recipe) -> str:
    source = "by regression on the other predictors" if recipe.imputer else "with the mean"
    return (
        f"Filled missing values {source}, and marked them: {counts}. This assumes that they are "
        "missing at random given the observed predictors. It is approximate under a nonlinear link "
        "or term, and intervals leave out the uncertainty of the imputed values."
    )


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


def _only(values: np.ndarray, used: np.ndarray) -> np.ndarray:
    """The columns that a mask marks."""
    kept = aligned_empty(len(values), int(used.sum()))
    return values.take(np.flatnonzero(used), axis=1, out=kept, mode="clip")  # else it buffers


def _is_one_row(X: Any) -> bool:
    shape = X.shape if hasattr(X, "shape") else np.array(X, object).shape
    return len(shape) == 1


def distinct(names: list[str]) -> list[str]:
    """The names, with repeats in parentheses: a level may be called "missing", for one."""
    taken: dict[str, None] = {}
    for name in names:
        while name in taken:
            name = f"({name})"
        taken[name] = None
    return list(taken)
