"""Passes over a table on disk: a map over its partitions, and a sum of what they give."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import jax
import numpy as np

from shrinkzoo.analysis.predict.new_rows import encode_to_learn
from shrinkzoo.analysis.setup import Setup
from shrinkzoo.data.io.disk import Part, Streamable
from shrinkzoo.data.observations import Observations
from shrinkzoo.errors import InputError, suggestion
from shrinkzoo.models.rows import Rows
from shrinkzoo.runtime.devices import computing_on
from shrinkzoo.runtime.parallel import map_partitions
from shrinkzoo.runtime.progress import muted, progress_bar

_CHUNKS = 8  # to a partition


def observations(part: Part, others: Mapping[str, Any], bags: Any = None) -> Observations:
    """`others` are the response's columns besides y, each as its name or its values."""
    names = {role: name for role, name in others.items() if isinstance(name, str)}
    columns = list(getattr(part.X, "columns", ()))
    for name in set(names.values()) - set(columns):
        raise InputError(f"The table has no column {name!r}. {suggestion(name, columns)}")
    response = {"y": part.y, **others} | {role: part.X[name] for role, name in names.items()}
    X = part.X.drop(columns=list(names.values())) if names else part.X
    return Observations(X, response, bags, part.weights, part.offset)


@dataclass(frozen=True)
class Encoder:
    """From a part of the table to rows, as its sample was encoded. It is small enough to send."""

    setup: Setup
    example: Rows  # one row of that sample
    others: Mapping[str, Any]

    def __call__(self, part: Part) -> Rows:
        given = observations(part, self.others)
        with muted():
            return encode_to_learn(replace(self.setup, source_columns=[]), self.example, given)


@dataclass(frozen=True)
class Passes:
    table: Streamable
    size: int  # of a chunk, in rows
    progress: bool | None

    def map[T](self, stage: str, function: Callable[[Streamable], T]) -> Iterator[T]:
        partitions = self.table.partitions(_CHUNKS * self.size)
        with progress_bar("reading", self.progress) as report:
            for done, result in enumerate(map_partitions(function, partitions), start=1):
                report(stage, done, len(partitions))
                yield result

    def total[T](self, stage: str, encoder: Encoder, function: Callable[[Rows], T]) -> T:
        """The sum of its arrays, over chunks with their response in the model's units."""
        return _summed(self.map(stage, partial(_total, self.size, encoder, function)))


def _total[T](
    size: int, encoder: Encoder, function: Callable[[Rows], T], partition: Streamable
) -> T | None:
    setup = encoder.setup
    chunks = (encoder(part) for part in partition.parts(size) if part.counted.any())
    standard = (setup.likelihood.standardize(x.bare(), setup.encoding).counted() for x in chunks)
    with computing_on("cpu"):
        return _summed(function(rows) for rows in standard if len(rows))


def _summed(terms: Iterator[Any]) -> Any:
    """None if there are none. Terms that are None count for nothing."""
    total = None
    for term in terms:
        if term is not None:
            total = term if total is None else jax.tree.map(np.add, total, term)
    return total
