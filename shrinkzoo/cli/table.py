"""A table that is named on the command line, and its columns."""

import re
from dataclasses import asdict, replace
from typing import NamedTuple

import pandas as pd
from scipy.sparse import csr_array

from shrinkzoo.analysis.setup import Setup
from shrinkzoo.cli.options import Reading
from shrinkzoo.data.checks import is_sparse_frame
from shrinkzoo.data.io.dialect import Dialect
from shrinkzoo.data.io.reading import read
from shrinkzoo.data.observations import Observations, response_of
from shrinkzoo.data.sparse import sparse_frame
from shrinkzoo.errors import InputError, listing, suggestion
from shrinkzoo.runtime.progress import notify


class Roles(NamedTuple):
    """The names of the columns that are no predictors."""

    target: str | None = None
    bag: str | None = None
    weights: str | None = None
    offset: str | None = None
    events: str | None = None
    trials: str | None = None

    @property
    def response_columns(self) -> dict[str, str]:
        """Besides the outcome's."""
        return response_of(events=self.events, trials=self.trials)

    def or_as_in(self, *setups: Setup) -> "Roles":
        """Those left out are as these fits had them. Events and trials go with a target."""
        roles = self
        for setup in setups:
            roles = roles._replace(
                bag=roles.bag or setup.origin.bag_column,
                offset=roles.offset or setup.origin.offset_column,
            )
            if roles.target:
                roles = roles._replace(**setup.origin.response_columns | roles.response_columns)
        return roles


def dialect_of(reading: Reading, roles: Roles, category: list[str] | None = None) -> Dialect:
    return Dialect(**asdict(reading), target=roles.target, category=category)


def read_new_rows(source: str, dialect: Dialect, roles: Roles, *setups: Setup) -> Observations:
    """For these fits, read as their own files were wherever the options leave that open."""
    for setup in setups:
        known = setup.origin.reading or {}
        dialect = replace(
            dialect,
            gaps=known.get("gaps") if dialect.gaps is None else dialect.gaps,
            category=[*(dialect.category or ()), *known.get("category", ()), *setup.label_columns],
            usual_decimal=known.get("decimal"),
        )
    table = NamedTable.read(source, dialect)
    if not table.named:  # an empty column keeps its place
        last = int(table.frame.columns[-1].removeprefix("x"))
        columns = [f"x{place}" for place in range(last + 1)]
        table = table._replace(frame=table.frame.reindex(columns=columns))
    if table.sparse:
        table = table.with_zeros_for(setups)
    return table.observations(table.predictors_for(setups), roles)


class NamedTable(NamedTuple):
    source: str
    frame: pd.DataFrame  # indexed by row number, so that a message points into the file
    named: bool  # whether the file names its columns
    decimal: str | None
    sparse: bool  # whether a column that it lacks is zero

    @classmethod
    def read(cls, source: str, dialect: Dialect) -> "NamedTable":
        frame, row_numbers, named, decimal, sparse = read(source, dialect)
        return cls(source, frame.set_axis(row_numbers), named, decimal, sparse)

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
        found = self.find(name)
        if found is None:
            advice = suggestion(name, self.frame.columns)
            raise InputError(f"{self.source} has no column {name!r}. {advice}")
        return found

    def observations(self, X: pd.DataFrame, roles: Roles) -> Observations:
        columns = (None if x is None else self.frame[self.name(x)] for x in roles)
        y, bags, weights, offset, events, trials = columns
        response = ({} if y is None else {"y": y}) | response_of(events=events, trials=trials)
        return Observations(X, response, bags, weights, offset)

    def with_zeros_for(self, setups: tuple[Setup, ...]) -> "NamedTable":
        """A libsvm file has no column for an index that none of its rows uses."""
        needed = dict.fromkeys(x for setup in setups for x in setup.features.recipe.columns)
        absent = [name for name in needed if re.fullmatch(r"x\d+", name) and name not in self.frame]
        if absent:
            notify(
                f"Took {listing(map(repr, absent))} as zero: no row of {self.source} has a value."
            )
        if is_sparse_frame(self.frame.iloc[:, :-1]):
            zeros = sparse_frame(csr_array((len(self.frame), len(absent))), absent)
            added = [zeros.set_axis(self.frame.index)] if absent else []
            return self._replace(frame=pd.concat([self.frame, *added], axis=1))
        columns = [*self.frame.columns, *absent]
        return self._replace(frame=self.frame.reindex(columns=columns, fill_value=0.0))

    def predictors_for(self, setups: tuple[Setup, ...]) -> pd.DataFrame:
        """With each column that these fits need under the name that they know."""
        columns = setups[0].features.columns
        if not self.named and len(columns) == self.frame.shape[1]:
            return self.frame.set_axis(columns, axis=1)
        known = {name for setup in setups for name in setup.features.columns}
        needed = ((*setup.features.recipe.columns, *setup.group_columns) for setup in setups)
        absent = {name for names in needed for name in names} - set(self.frame)
        found = {self.find(name): name for name in absent}
        frame = self.frame.drop(columns="y") if self.sparse and "y" not in known else self.frame
        return frame.rename(columns={x: found[x] for x in found if x and x not in known})
