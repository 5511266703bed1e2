"""A journal in a folder.

part-N.npz holds the chunks between two saves, and latest.npz the states after the last of them,
with the number of parts. Neither holds anything but plain arrays.
"""

import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from shrinkzoo.errors import InputError
from shrinkzoo.inference.engine.replay import Entry
from shrinkzoo.runtime.files import PathLike, replacing, require_writable
from shrinkzoo.runtime.progress import notify

INTERVAL = 20.0  # seconds between saves


class Checkpoint:
    def __init__(self, folder: PathLike, identity: str) -> None:
        self._latest = require_writable(Path(folder, "latest.npz"))
        self._identity = identity
        self._parts = 0
        self._saved = time.monotonic()
        self._pending: list[Entry] = []
        self._recorded: Iterator[Entry] = iter(())
        if self._latest.exists():
            latest = _read(self._latest)
            if str(latest.get("identity")) != identity:
                raise InputError(
                    f"The checkpoint in {folder} is of a fit with other data, choices or seed, or "
                    "of another shrinkzoo. Delete it, or give another folder."
                )
            notify(f"Going on from the checkpoint in {folder}.")
            self._parts = int(latest["parts"])
            self._recorded = self._entries(self._parts, _leaves(latest, "states"))

    def replay(self) -> Entry | None:
        return next(self._recorded, None)

    def is_due(self) -> bool:
        return time.monotonic() - self._saved >= INTERVAL

    def record(self, entry: Entry, lasting: bool) -> None:
        self._pending.append(entry if lasting else entry._replace(states=[]))
        if not (entry.states and self.is_due()):
            return
        arrays: dict[str, Any] = {"steps": [x.steps for x in self._pending]}
        for number, (_, outputs, states) in enumerate(self._pending):
            arrays |= _named(f"{number} outputs", outputs) | _named(f"{number} states", states)
        _write(self._part(self._parts), arrays)
        self._parts = self._parts + 1
        self._pending = []
        header = {"identity": self._identity, "parts": self._parts}
        _write(self._latest, header | _named("states", entry.states))
        self._saved = time.monotonic()

    def _part(self, number: int) -> Path:
        return self._latest.with_name(f"part-{number}.npz")

    def _entries(self, parts: int, last_states: list[np.ndarray]) -> Iterator[Entry]:
        for part in range(parts):
            arrays = _read(self._part(part))
            for number, steps in enumerate(arrays["steps"]):
                last = (part, number) == (parts - 1, len(arrays["steps"]) - 1)
                states = last_states if last else _leaves(arrays, f"{number} states")
                yield Entry(int(steps), _leaves(arrays, f"{number} outputs"), states)


def _named(prefix: str, leaves: list[np.ndarray]) -> dict[str, np.ndarray]:
    return {f"{prefix}:{place}": leaf for place, leaf in enumerate(leaves)}


def _leaves(arrays: dict[str, np.ndarray], prefix: str) -> list[np.ndarray]:
    leaves: list[np.ndarray] = []
    while (leaf := arrays.get(f"{prefix}:{len(leaves)}")) is not None:
        leaves.append(leaf)
    return leaves


def _write(path: Path, arrays: dict[str, Any]) -> None:
    with replacing(path) as temporary, temporary.open("wb") as file:
        np.savez(file, **arrays)


def _read(path: Path) -> dict[str, np.ndarray]:
    try:
        with path.open("rb") as file, np.load(file) as arrays:
            return dict(arrays)
    except (OSError, ValueError, EOFError, BadZipFile, TypeError):
        raise InputError(
            f"{path} is damaged or missing. Delete its folder to start anew."
        ) from None
