"""From the command line's tables and column names to arguments."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import pandas as pd

from shrinkzoo.data.reading import read_table
from shrinkzoo.errors import InputError, suggestion
from shrinkzoo.problem import Problem, pose


class Table(NamedTuple):
    source: str
    frame: pd.DataFrame

    @classmethod
    def read(cls, source: str) -> "Table":
        return cls(source, read_table(source))

    def column(self, name: str | None) -> pd.Series | None:
        if name is not None and name not in self.frame.columns:
            advice = suggestion(name, self.frame.columns)
            raise InputError(f"{self.source} has no column {name!r}. {advice}")
        return None if name is None else self.frame[name]


@dataclass(frozen=True)
class Task:
    """The options that `fit` and `compare` share."""

    data: str
    target: str
    bag: str | None
    drop: list[str] | None
    unshrunk: list[str] | None
    weights: str | None
    offset: str | None
    model: str | None
    likelihood: str
    standardize: bool
    likelihood_weight: float | None
    seed: int
    device: str | None

    @cached_property
    def table(self) -> Table:
        return Table.read(self.data)

    def pose(self, prior: str | None) -> Problem:
        named = [self.target, self.bag, self.weights, self.offset, *(self.drop or [])]
        y, bags, weights, offset, *_ = map(self.table.column, named)
        problem = pose(
            self.table.frame.drop(columns=[name for name in named if name is not None]),
            y,
            model=self.model,
            likelihood=self.likelihood,
            prior=prior,
            bags=bags,
            weights=weights,
            offset=offset,
            unshrunk=self.unshrunk or (),
            standardize=self.standardize,
            likelihood_weight="auto" if self.likelihood_weight is None else self.likelihood_weight,
        )
        return replace(problem, setup=replace(problem.setup, offset_column=self.offset))
