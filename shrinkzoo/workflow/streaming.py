"""A problem whose rows stay on disk. Only a sample of them is posed, and kept in the fit."""

from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import jax
import numpy as np
from scipy.special import chdtrc

from shrinkzoo.analysis.setup import Setup
from shrinkzoo.choices import is_auto
from shrinkzoo.data.io.disk import DiskTable, Part, Streamable
from shrinkzoo.data.rarities import Revealed, offer, revealing_sample
from shrinkzoo.errors import InputError
from shrinkzoo.inference import METHODS
from shrinkzoo.models.rows import Rows, Stream
from shrinkzoo.runtime.devices import computing_on
from shrinkzoo.runtime.memory import TYPED_CELL_BYTES, memory_limit, require_memory
from shrinkzoo.workflow.passes import Encoder, Passes, observations
from shrinkzoo.workflow.problem import Problem, pose
from shrinkzoo.workflow.summarizing import Summary, can_summarize, summarize
from shrinkzoo.workflow.summary_checks import caveats_of
from shrinkzoo.workflow.target import build_target, target_rows

CHUNK_ROWS = 65_536
_CHUNK_CELLS = 3_500_000  # under 32 MB, which malloc can use again
_FEWEST_CHUNKS = 4  # below which a table is read whole
_FITTED_CELL_BYTES = 40  # at the peak of a fit in memory
_ROOM = 0.25  # the share of the memory above which that is avoided
_SORTED = 0.1  # the share of the variance of y that lies between the chunks
_BY_CHANCE = 1e-6
_DRIFTS = (
    "The outcome drifts from one part of the file to the next, and an optimizer follows that. "
    "Shuffle the rows, or give a memory-mapped array, which is read in any order."
)
_TOO_RARE = (
    "The table has more rare levels than its sample can hold, so some of them have no coefficient "
    "and bias the others. Merge rare levels."
)


class Streamer:
    """Poses any number of problems on one table."""

    def __init__(self, table: DiskTable, progress: bool | None = None) -> None:
        self._table = table
        self._chunks = 1
        self._summaries: dict[str, Summary] = {}
        if isinstance(table, Streamable):
            most = max(1, min(CHUNK_ROWS, _CHUNK_CELLS // table.num_columns))
            self._chunks = -(-table.num_rows // most)
            self._size = -(-table.num_rows // self._chunks)
            self._passes = Passes(table, self._size, progress)

    def streams(self, method: object) -> bool:
        """A small table is read whole. So is any that has room, but for a minibatch method."""
        if self._chunks < _FEWEST_CHUNKS:
            return False
        return _takes_batches(method) or self._cells * _FITTED_CELL_BYTES > _ROOM * memory_limit()

    def pose(self, method: object, bags: Any, others: Mapping[str, Any], **options: Any) -> Problem:
        """`others` are the response's columns besides y, each as its name or its values."""
        if self._may_stream(method, bags, others, options):
            sample = pose(observations(self._sample.rows, others), **options)
            encoder = Encoder(sample.setup, sample.rows.take(np.arange(1)), others)
            if _takes_batches(method):
                return self._in_batches(sample, encoder)
            if can_summarize(sample.setup):
                return self._summarized(sample, encoder, method)
            if is_auto(method) and not (sample.target.model.convex and self._has_room):
                return self._in_batches(sample, encoder)
        return pose(observations(self._whole, others, bags), **options)

    def require_room_for_whole(self) -> None:
        """From the table's shape, before any of it is read."""
        remedy = "Use fewer rows or columns."
        if self._chunks >= _FEWEST_CHUNKS:
            remedy = (
                "It can be streamed from disk without group-level terms, bags or missing='drop'; "
                "for a network or a softmax, by a minibatch method such as vadam."
            )
        require_memory(TYPED_CELL_BYTES * self._cells, "Holding this table", remedy)

    def _may_stream(
        self, method: object, bags: Any, others: Mapping[str, Any], options: Mapping[str, Any]
    ) -> bool:
        is_named = all(np.ndim(column) == 0 for column in others.values())
        has_groups = "|" in str(options.get("formula"))  # a sample would lack some of them
        if not self.streams(method) or not is_named or has_groups:
            return False
        needs_all = bags is not None or options.get("missing") == "drop"
        if needs_all and _takes_batches(method):
            raise InputError(
                "Rows that are streamed from disk take neither bags nor missing='drop'."
            )
        return not needs_all

    def _in_batches(self, sample: Problem, encoder: Encoder) -> Problem:
        table = self._passes.table
        y = sample.target.rows.response["y"]
        drift = _drift(y, self._chunks) if table.reads_in_order else []
        setup = self._streamed(sample.setup, *drift)
        rows = sample.rows.reweighted(table.num_rows / self._size * sample.rows.weights)
        target = build_target(setup, rows, sample.target.prior)
        stream = Stream(self._chunks, _Reader(table, encoder, sample, self._size, self._chunks))
        return Problem(
            setup, rows, replace(target, rows=target.rows.padded(self._size), stream=stream)
        )

    def _summarized(self, sample: Problem, encoder: Encoder, method: object) -> Problem:
        own = sample.setup
        if not is_auto(method):  # before the passes
            with computing_on():
                METHODS.resolve(method).require_served(sample.target)
        key = repr((own.features, own.likelihood, own.model, own.standardize, encoder.others))
        if key not in self._summaries:
            self._summaries[key] = summarize(self._passes, encoder, sample.rows)
        summary = self._summaries[key]
        units = {x: getattr(summary.setup, x) for x in ("features", "likelihood", "encoding")}
        setup = self._streamed(replace(own, **units), *caveats_of(summary))
        target = summary.target(setup, sample.target.prior)
        wide_scales = np.ravel(target.wide_scales.get("unshrunk", [])).tolist()
        how = "a Gaussian summary of them" if summary.expansion else "their sufficient statistics"
        problem = Problem(setup, summary.rows, target, False, sample.warnings, summary.expansion)
        return problem.changed(wide_scales=wide_scales).noting(f"The posterior is that of {how}.")

    def _streamed(self, setup: Setup, *caveats: str) -> Setup:
        num_rows = self._passes.table.num_rows
        notice = (
            f"Streaming {num_rows:,} rows from disk. The encoding is learned from "
            f"{self._size:,} of them, which are all that the fit keeps, and all that other "
            "notices count."
        )
        if not self._sample.is_complete:
            caveats += (_TOO_RARE,)
        return replace(
            setup,
            streamed=num_rows,
            notices=[*setup.notices, notice, *caveats],
            caveats=[*setup.caveats, *caveats],
        )

    @property
    def _cells(self) -> int:
        """None are known of a table that cannot be read in parts."""
        table = self._table
        return table.num_rows * table.num_columns if isinstance(table, Streamable) else 0

    @property
    def _has_room(self) -> bool:
        return self._cells * _FITTED_CELL_BYTES <= memory_limit()

    @cached_property
    def _whole(self) -> Part:
        self.require_room_for_whole()
        return self._table.whole()

    @cached_property
    def _sample(self) -> Revealed:
        table = self._passes.table
        table.tell()
        of_partition = partial(offer, size=self._size, num_rows=table.num_rows)
        offers = self._passes.map("surveying", of_partition)
        part, is_complete = revealing_sample(offers, self._size, table.num_rows)
        return Revealed(part if table.named else part._replace(X=part.X.to_numpy()), is_complete)


def _takes_batches(method: object) -> bool:
    return not is_auto(method) and METHODS.resolve(method).takes_batches


class _Reader:
    """Each epoch has its own order, which is the same in every run."""

    def __init__(
        self, table: Streamable, encoder: Encoder, sample: Problem, size: int, chunks: int
    ) -> None:
        self._encoder = encoder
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
        rows = self._encoder(part)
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
