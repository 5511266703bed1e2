"""A problem whose rows stay on disk. Only a sample of them is posed, and kept in the fit."""

from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import replace
from typing import Any

import jax
import numpy as np
from scipy.stats import chi2

from shrinkzoo.analysis.predict.new_rows import encode_training
from shrinkzoo.data.io.disk import DiskTable
from shrinkzoo.data.rarities import revealing_sample
from shrinkzoo.errors import InputError
from shrinkzoo.inference import METHODS
from shrinkzoo.inference.engine.sharding import Stream
from shrinkzoo.models.joint import Target
from shrinkzoo.runtime.memory import require_memory
from shrinkzoo.runtime.progress import muted
from shrinkzoo.workflow.problem import Problem, is_auto, pose
from shrinkzoo.workflow.target import build_target

CHUNK_ROWS, _CHUNK_CELLS = 65_536, 3_500_000  # under 32 MB, which malloc can use again
_FEWEST_CHUNKS = 4  # below which a table is read whole
_SORTED = 0.1  # the share of the variance of y that lies between the chunks
_BY_CHANCE = 1e-6
_DRIFTS = (
    "y drifts from one part of the file to the next, and an optimizer follows that. Shuffle the "
    "rows, or give a memory-mapped array, which is read in any order."
)


def streams(table: DiskTable, method: Any) -> bool:
    large = _count_chunks(table) >= _FEWEST_CHUNKS
    return large and not is_auto(method) and METHODS.resolve(method).takes_batches


def _count_chunks(table: DiskTable) -> int:
    return -(-table.num_rows // max(1, min(CHUNK_ROWS, _CHUNK_CELLS // table.num_columns)))


def pose_from_disk(table: DiskTable, method: Any, **options: Any) -> Problem:
    """A small table, or any for a method that does not stream, is read whole."""
    if not streams(table, method):
        remedy = "A minibatch method such as vadam streams it from disk."
        require_memory(48 * table.num_rows * table.num_columns, "Holding this table", remedy)
        X, y, weights, offset = table.whole()
        return pose(X, y, weights=weights, offset=offset, **options)
    if options.get("bags") is not None or options.get("missing") == "drop":
        raise InputError("Rows that are streamed from disk take neither bags nor missing='drop'.")
    size = -(-table.num_rows // (chunks := _count_chunks(table)))
    X, y, weights, offset = revealing_sample(table, size)
    sample = pose(X if table.named else X.to_numpy(), y, weights=weights, offset=offset, **options)
    drift = _drift(np.asarray(sample.target.outcome), chunks) if table.reads_in_order else []
    notice = (
        f"Streaming {table.num_rows:,} rows from disk. The encoding is learned from {size:,} of "
        "them, which are all that the fit keeps."
    )
    setup = replace(
        sample.setup,
        streamed=table.num_rows,
        fingerprint=f"{sample.setup.fingerprint} of {table.num_rows}",
        notices=[*sample.setup.notices, notice, *drift],
        caveats=[*sample.setup.caveats, *drift],
    )
    factor = table.num_rows / size
    training = sample.training._replace(weights=factor * sample.training.weights)
    target = build_target(setup, training, sample.target.prior)
    stream = Stream(chunks, _Reader(table, sample, size, chunks))
    return Problem(replace(target, **_padded(target, size), stream=stream), setup, training, False)


class _Reader:
    """Each epoch has its own order, which is the same in every run."""

    def __init__(self, table: DiskTable, sample: Problem, size: int, chunks: int) -> None:
        self._table, self._sample, self._size, self._chunks = table, sample, size, chunks
        self._parts: Iterator[Any] = iter(())
        self._next = 0
        self._ahead: dict[int, Future[dict[str, Any]]] = {}

    def __call__(self, number: int) -> dict[str, Any]:
        """The chunk after it is read meanwhile, so that the device need not wait."""
        wait(self._ahead.values())
        chunk = self._ahead[number].result() if number in self._ahead else self._read(number)
        helper = ThreadPoolExecutor(1)
        self._ahead = {number + 1: helper.submit(self._read, number + 1)}
        helper.shutdown(wait=False)
        return chunk

    def _read(self, number: int) -> dict[str, Any]:
        epoch, place = divmod(number, self._chunks)
        if number != self._next or not place:
            self._parts = self._table.parts(self._size, np.random.default_rng(epoch))
            for _ in range(place):
                next(self._parts)
        part, self._next = next(self._parts), number + 1
        if not part.counted.any():
            return jax.tree.map(np.zeros_like, _padded(self._sample.target, self._size))
        (X, y, weights, offset), setup, prior = part, self._sample.setup, self._sample.target.prior
        with muted():
            rows = encode_training(setup, self._sample.training, X, y, None, weights, offset)
        target = build_target(setup, rows._replace(weights=self._chunks * rows.weights), prior)
        return _padded(target, self._size)


def _drift(outcome: np.ndarray, chunks: int) -> list[str]:
    """From a sample in the file's order: a caveat if y drifts, and an error if it is sorted."""
    parts = np.array_split(outcome, min(chunks, len(outcome) // 100 + 1))
    share = np.var([part.mean() for part in parts]) / (outcome.var() + 1e-300)
    if len(parts) < 2 or chi2.sf(share * len(outcome), len(parts) - 1) > _BY_CHANCE:
        return []
    if share > _SORTED or not all(map(np.ptp, parts)):
        raise InputError(_DRIFTS)
    return [_DRIFTS]


def _padded(target: Target, size: int) -> dict[str, Any]:
    """Its rows, and more of no weight."""
    if not (lacking := size - len(target.outcome)):
        return target.rows
    return jax.tree.map(
        lambda x: np.concatenate([x, np.zeros((lacking, *x.shape[1:]), x.dtype)]), target.rows
    )
