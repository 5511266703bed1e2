"""From the command line's tables and column names to arguments."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, NamedTuple

import pandas as pd

from shrinkzoo.analysis.setup import Setup
from shrinkzoo.data.io.dialect import Dialect
from shrinkzoo.data.io.disk import Parquet
from shrinkzoo.data.io.reading import read
from shrinkzoo.errors import InputError, listing, suggestion
from shrinkzoo.workflow.problem import Problem, pose
from shrinkzoo.workflow.streaming import pose_from_disk, streams


def gather[T](kind: type[T], options: Mapping[str, Any]) -> T:
    """A dataclass, from those of a command's options that are its fields."""
    return kind(**{field.name: options.get(field.name) for field in fields(kind)})  # type: ignore[arg-type]


class Table(NamedTuple):
    source: str
    frame: pd.DataFrame  # indexed by row number, so that a message points into the file
    named: bool
    decimal: str | None

    @classmethod
    def read(cls, source: str, dialect: Dialect, *setups: Setup) -> "Table":
        """As the files of these fits were read, where the options leave that open."""
        for setup in setups:
            known = setup.reading or {}
            dialect = replace(
                dialect,
                gaps=known.get("gaps") if dialect.gaps is None else dialect.gaps,
                category=[*(dialect.category or ()), *known.get("category", ())],
                usual_decimal=known.get("decimal"),
            )
        frame, row_numbers, named, decimal = read(source, dialect)
        if setups and not named:  # an empty column keeps its place
            last = int(frame.columns[-1].removeprefix("x"))
            frame = frame.reindex(columns=[f"x{place}" for place in range(last + 1)])
        return cls(source, frame.set_axis(row_numbers), named, decimal)

    def find(self, name: str) -> str | None:
        """The column's own name, which may differ in case and padding if no other is as near."""
        if name in self.frame.columns:
            return name
        wanted = " ".join(name.split()).casefold()
        found = [column for column in self.frame.columns if column.casefold() == wanted]
        if len(found) > 1:
            raise InputError(
                f"{name!r} could be {listing(map(repr, found))} in {self.source}. Match its case."
            )
        return next(iter(found), None)

    def name(self, name: str) -> str:
        if (found := self.find(name)) is None:
            advice = suggestion(name, self.frame.columns)
            raise InputError(f"{self.source} has no column {name!r}. {advice}")
        return found

    def column(self, name: str | None) -> pd.Series | None:
        return None if name is None else self.frame[self.name(name)]

    def inputs(self, *setups: Setup) -> pd.DataFrame:
        """With each column that these fits need under the name that they know."""
        columns = setups[0].features.columns
        if not self.named and len(columns) == self.frame.shape[1]:
            return self.frame.set_axis(columns, axis=1)
        known = {name for setup in setups for name in setup.features.columns}
        absent = {x for setup in setups for x in setup.features.recipe.columns} - set(self.frame)
        renamed = {found: x for x in absent if (found := self.find(x)) and found not in known}
        return self.frame.rename(columns=renamed)


@dataclass(frozen=True)
class Task:
    """The options that `fit` and `compare` share."""

    data: str
    dialect: Dialect
    target: str
    bag: str | None
    drop: list[str] | None
    category: list[str] | None
    unshrunk: list[str] | None
    weights: str | None
    offset: str | None
    formula: str | None
    missing: str
    model: str | None
    likelihood: str
    standardize: bool
    likelihood_weight: float | None
    seed: int
    device: str | None

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> "Task":
        return gather(cls, {**options, "dialect": gather(Dialect, options)})

    @cached_property
    def table(self) -> Table:
        table = Table.read(self.data, self.dialect)
        categories = dict.fromkeys(map(table.name, self.category or []), "category")
        return table._replace(frame=table.frame.astype(categories)) if categories else table

    def pose(self, prior: str | None, method: str = "auto") -> Problem:
        options: dict[str, Any] = {
            "model": self.model,
            "likelihood": self.likelihood,
            "prior": prior,
            "formula": self.formula,
            "standardize": self.standardize,
            "missing": self.missing,
            "likelihood_weight": "auto"
            if self.likelihood_weight is None
            else self.likelihood_weight,
        }
        if (disk := self._streamable()) and streams(disk, method):
            problem = pose_from_disk(disk, method, unshrunk=self.unshrunk or (), **options)
            return replace(problem, setup=replace(problem.setup, offset_column=self.offset))
        named = [self.target, self.bag, self.weights, self.offset, *(self.drop or [])]
        y, bags, weights, offset, *_ = map(self.table.column, named)
        problem = pose(
            self.table.frame.drop(columns=[self.table.name(x) for x in named if x is not None]),
            y,
            bags=bags,
            weights=weights,
            offset=offset,
            unshrunk=[self.table.find(name) or name for name in self.unshrunk or ()],
            **options,
        )
        reading = {
            "gaps": None if self.dialect.gaps is None else sorted(self.dialect.gaps),
            "category": self.category or [],
            "decimal": self.table.decimal,
        }
        setup = replace(problem.setup, offset_column=self.offset, reading=reading)
        return replace(problem, setup=setup)

    def _streamable(self) -> Parquet | None:
        """None unless the data are Parquet, with exact names and nothing to be reinterpreted."""
        with suppress(InputError):
            if not (self.bag or self.category or self.dialect.gaps or self.missing == "drop"):
                return Parquet(self.data, self.target, self.weights, self.offset, self.drop or ())
        return None
