"""From the options of `fit` and `compare` to a problem."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from shrinkzoo.cli.options import Modelling, Reading
from shrinkzoo.cli.table import NamedTable, Roles, dialect_of
from shrinkzoo.data.design.bars import label_columns
from shrinkzoo.data.io.dialect import Dialect
from shrinkzoo.data.io.reading import parquet_path
from shrinkzoo.data.io.sources import File, Parquet, spooled
from shrinkzoo.errors import InputError, TooLargeError
from shrinkzoo.workflow.problem import Problem, pose
from shrinkzoo.workflow.streaming import Streamer


@dataclass(frozen=True)
class Task:
    data: str
    target: str
    modelling: Modelling
    reading: Reading
    likelihood_weight: float | None
    seed: int
    device: str | None

    @property
    def roles(self) -> Roles:
        own = self.modelling
        return Roles(self.target, own.bag, own.weights, own.offset, own.event, own.trials)

    @property
    def dialect(self) -> Dialect:
        own = self.modelling
        as_written = [*(own.category or ()), *label_columns(own.formula or "")]
        return dialect_of(self.reading, self.roles, as_written)

    def pose(self, prior: str | None, method: str | None = None) -> Problem:
        """Without a method the problem is for several, and is never streamed."""
        modelling = self.modelling
        options: dict[str, Any] = {
            "model": modelling.model,
            "likelihood": modelling.likelihood,
            "prior": prior,
            "formula": modelling.formula,
            "column_groups": _column_groups(modelling.column_group or []),
            "standardize": modelling.standardize,
            "missing": modelling.missing,
            "likelihood_weight": self.likelihood_weight,
        }
        streamer = None if method is None else self._streamer()
        if streamer and (streamer.streams(method) or not parquet_path(self.data)):
            problem = streamer.pose(
                method,
                None,
                self.roles.response_columns,
                unshrunk=modelling.unshrunk or (),
                **options,
            )
            decimal = self.dialect.decimal
        else:
            if streamer:
                streamer.require_room_for_whole()
            problem = self._pose_in_memory(options)
            decimal = self._table.decimal
        reading = {
            "gaps": None if self.dialect.gaps is None else sorted(self.dialect.gaps),
            "category": modelling.category or [],
            "decimal": decimal,
        }
        origin = replace(
            problem.setup.origin,
            offset_column=modelling.offset,
            response_columns=self.roles.response_columns,
            reading=reading,
        )
        return problem.changed(origin=origin)

    def forget_table(self) -> None:
        """Free its memory, once nothing more will be posed."""
        vars(self).pop("_table", None)

    @cached_property
    def _table(self) -> NamedTable:
        table = NamedTable.read(self.data, self.dialect)
        categories = dict.fromkeys(map(table.name, self.modelling.category or []), "category")
        return table._replace(frame=table.frame.astype(categories)) if categories else table

    def _pose_in_memory(self, options: dict[str, Any]) -> Problem:
        table = self._table
        others = [
            table.name(x) for x in (*self.roles, *(self.modelling.drop or ())) if x is not None
        ]
        given = table.observations(table.frame.drop(columns=others), self.roles)
        unshrunk = [table.find(name) or name for name in self.modelling.unshrunk or ()]
        return pose(given, unshrunk=unshrunk, **options)

    def _streamer(self) -> Streamer | None:
        """For Parquet with exact names and nothing to reinterpret, or text that has no room."""
        modelling = self.modelling
        if modelling.category or modelling.bag or modelling.missing == "drop":
            return None
        columns = self.target, modelling.weights, modelling.offset, modelling.drop or ()
        if not parquet_path(self.data):
            table = None if self._has_room() else spooled(File(self.data, *columns), self.dialect)
            return None if table is None else Streamer(table)
        if not (self.dialect.gaps or self.dialect.decimal):
            with suppress(InputError):
                return Streamer(Parquet(self.data, *columns))
        return None

    def _has_room(self) -> bool:
        with suppress(TooLargeError):
            return self._table is not None
        return False


def _column_groups(texts: list[str]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for text in texts:
        name, _, columns = text.partition("=")
        if not columns:
            raise InputError(f"--column-group takes a name and columns, as name=a,b; not {text!r}.")
        groups.setdefault(name, []).extend(column.strip() for column in columns.split(","))
    return groups
