"""A problem whose rows stay on disk. Only a sample of them is posed, and kept in the fit."""

from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import replace
from functools import cached_property
from typing import Any

import jax
import numpy as np
from scipy.special import chdtrc

from shrinkzoo.analysis.predict.new_rows import encode_to_learn
from shrinkzoo.choices import is_auto
from shrinkzoo.data.io.disk import DiskTable, Part, Streamable
from shrinkzoo.data.observations import Observations
from shrinkzoo.data.rarities import revealing_sample
from shrinkzoo.errors import InputError, suggestion
from shrinkzoo.inference import METHODS
from shrinkzoo.models.rows import Rows, Stream
from shrinkzoo.runtime.memory import TYPED_CELL_BYTES, require_memory
from shrinkzoo.runtime.progress import muted
from shrinkzoo.workflow.problem import Problem, pose
from shrinkzoo.workflow.target import build_target, target_rows

CHUNK_ROWS = 65_536
_CHUNK_CELLS = 3_500_000  # under 32 MB, which malloc can use again
_FEWEST_CHUNKS = 4  # below which a table is read whole
_SORTED = 0.1  # the share of the variance of y that lies between the chunks
_BY_CHANCE = 1e-6
_DRIFTS = (
    "The outcome drifts from one part of the file to the next, and an optimizer follows that. "
    "Shuffle the rows, or give a memory-mapped array, which is read in any order."
)


class Streamer:
    """Poses any number of problems on one table."""

    def __init__(self, table: DiskTable) -> None:
        self._table = table
        self._chunks = 1
        if isinstance(table, Streamable):
            most = max(1, min(CHUNK_ROWS, _CHUNK_CELLS // table.num_columns))
            self._chunks = -(-table.num_rows // most)
            self._size = -(-table.num_rows // self._chunks)

    def streams(self, method: object) -> bool:
        """A small table, or any for a method that takes no minibatches, is read whole."""
        large = self._chunks >= _FEWEST_CHUNKS
        return large and not is_auto(method) and METHODS.resolve(method).takes_batches

    def pose(self, method: object, bags: Any, others: Mapping[str, Any], **options: Any) -> Problem:
        """`others` are the response's columns besides y, each as its name or its values."""
        table = self._table
        is_named = all(np.ndim(column) == 0 for column in others.values())
        has_groups = "|" in str(options.get("formula"))  # a sample would lack some of them
        if not (isinstance(table, Streamable) and self.streams(method) and is_named) or has_groups:
            return pose(_observations(self._whole, others, bags), **options)
        if bags is not None or options.get("missing") == "drop":
            raise InputError(
                "Rows that are streamed from disk take neither bags nor missing='drop'."
            )
        sample = pose(_observations(self._sample, others), **options)
        y = sample.target.rows.response["y"]
        drift = _drift(y, self._chunks) if table.reads_in_order else []
        notice = (
            f"Streaming {table.num_rows:,} rows from disk. The encoding is learned from "
            f"{self._size:,} of them, which are all that the fit keeps."
        )
        setup = replace(
            sample.setup,
            streamed=table.num_rows,
            notices=[*sample.setup.notices, notice, *drift],
            caveats=[*sample.setup.caveats, *drift],
        )
        rows = sample.rows.reweighted(table.num_rows / self._size * sample.rows.weights)
        target = build_target(setup, rows, sample.target.prior)
        stream = Stream(self._chunks, _Reader(table, others, sample, self._size, self._chunks))
        return Problem(
            setup, rows, replace(target, rows=target.rows.padded(self._size), stream=stream)
        )

    def require_room_for_whole(self) -> None:
        """From the table's shape, before any of it is read."""
        table = self._table
        if isinstance(table, Streamable):
            remedy = "Use fewer rows or columns."
            if self._chunks >= _FEWEST_CHUNKS:
                remedy = "A minibatch method such as vadam streams it from disk."
            needed = TYPED_CELL_BYTES * table.num_rows * table.num_columns
            require_memory(needed, "Holding this table", remedy)

    @cached_property
    def _whole(self) -> Part:
        self.require_room_for_whole()
        return self._table.whole()

    @cached_property
    def _sample(self) -> Part:
        assert isinstance(self._table, Streamable)
        part = revealing_sample(self._table, self._size)
        return part if self._table.named else part._replace(X=part.X.to_numpy())


def _observations(part: Part, others: Mapping[str, Any], bags: Any = None) -> Observations:
    names = {role: name for role, name in others.items() if isinstance(name, str)}
    columns = list(getattr(part.X, "columns", ()))
    for name in set(names.values()) - set(columns):
        raise InputError(f"The table has no column {name!r}. {suggestion(name, columns)}")
    response = {"y": part.y, **others} | {role: part.X[name] for role, name in names.items()}
    X = part.X.drop(columns=list(names.values())) if names else part.X
    return Observations(X, response, bags, part.weights, part.offset)


class _Reader:
    """Each epoch has its own order, which is the same in every run."""

    def __init__(
        self, table: Streamable, others: Mapping[str, Any], sample: Problem, size: int, chunks: int
    ) -> None:
        self._others = others
        self._table = table
        self._sample = sample
        self._size = size
        self._chunks = chunks
        self._parts: Iterator[Part] = iter(())
        self._next = 0
        self._ahead: dict[int, Future[Rows]] = {}

    def __call__(self, number: int) -> Rows:
        """The chunk after it is read meanwhile, so that the device need not wait."""
        wait(self._ahead.values())
        chunk = self._ahead[number].result() if number in self._ahead else self._read(number)
        helper = ThreadPoolExecutor(1)
        self._ahead = {number + 1: helper.submit(self._read, number + 1)}
        helper.shutdown(wait=False)
        return chunk

    def _read(self, number: int) -> Rows:
        epoch, place = divmod(number, self._chunks)
        if number != self._next or not place:
            self._parts = self._table.parts(self._size, np.random.default_rng(epoch))
            for _ in range(place):
                next(self._parts)
        part = next(self._parts)
        self._next = number + 1
        sample = self._sample
        if not part.counted.any():
            return jax.tree.map(np.zeros_like, sample.target.rows.padded(self._size))
        with muted():
            rows = encode_to_learn(sample.setup, sample.rows, _observations(part, self._others))
        standing_for_all = rows.reweighted(self._chunks * rows.weights)
        return target_rows(sample.setup, standing_for_all).padded(self._size)


def _drift(y: np.ndarray, chunks: int) -> list[str]:
    """From a sample in the file's order: a caveat if y drifts, and an error if it is sorted."""
    parts = np.array_split(y, min(chunks, len(y) // 100 + 1))
    share = np.var([part.mean() for part in parts]) / (y.var() + 1e-300)
    if len(parts) < 2 or chdtrc(len(parts) - 1, share * len(y)) > _BY_CHANCE:
        return []
    if share > _SORTED or not all(map(np.ptp, parts)):
        raise InputError(_DRIFTS)
    return [_DRIFTS]
