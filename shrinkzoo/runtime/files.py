"""Writing files so that a failure loses nothing."""

import os
import re
import shutil
import socket
import sys
import tempfile
import time
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from shrinkzoo.errors import InputError

type PathLike = str | os.PathLike[str]

_LONGEST_NAME = 255
_THIS_HOST = f".shrinkzoo-{zlib.crc32(os.fsencode(socket.gethostname())):08x}"
_TEMPORARY = re.compile(r"(\.shrinkzoo-[0-9a-f]{8})?\.[0-9a-f]{32}\.tmp")
_STALE = 3600  # seconds after the last write to a temporary file
_NEW = 2  # seconds
_unfinished: set[Path] = set()


def require_writable(path: PathLike) -> Path:
    """Refuse a file path that cannot be written. Missing folders are made only on writing."""
    path = Path(path).expanduser()
    try:
        folder = next(parent for parent in path.absolute().parents if parent.exists())
        taken = path.exists() and not path.is_file()
    except (OSError, ValueError, StopIteration) as error:
        raise InputError(f"Cannot write {path}: {error}") from None
    if taken:
        raise InputError(f"Cannot write {path}: it is a folder or a device, not a file.")
    try:
        tempfile.TemporaryFile(dir=folder).close()  # permissions alone do not tell
    except OSError:
        raise InputError(f"Cannot write {path}: {folder} is not a writable folder.") from None
    if path.exists() and not os.access(path, os.W_OK):
        raise InputError(f"Cannot write {path}: it is read-only.")
    if any(len(os.fsencode(part)) > _LONGEST_NAME for part in path.parts):
        raise InputError(f"Cannot write {path}: its name is too long.")
    return path


def require_new(out: Path, *inputs: str | Path) -> None:
    """Also refuse a path that is one of a command's inputs."""
    out = require_writable(out)
    if any(out.exists() and os.path.exists(x) and out.samefile(x) for x in inputs):  # noqa: PTH110
        raise InputError(
            f"Writing {out} would overwrite this command's input. Choose another --out."
        )


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """A temporary file to fill, which takes the place of `path` only once it is whole."""
    path = require_writable(path).resolve()
    temporary = path.with_name(f"{_THIS_HOST}.{uuid.uuid4().hex}.tmp")
    _unfinished.add(temporary)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        _discard_abandoned(path.parent)
        with temporary.open("xb") as file:
            _lock(file)
            yield temporary
            os.fsync(file.fileno())  # or a power cut could leave the name without its contents
            if path.exists():
                shutil.copymode(path, temporary)
            if sys.platform == "win32":  # which renames no open file
                file.close()
            temporary.replace(path)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}") from error
    finally:
        with suppress(OSError):
            temporary.unlink()
        _unfinished.discard(temporary)


def _lock(file: IO[bytes]) -> bool:
    """Whether the file could be locked. The lock lasts until it is closed, or the process ends."""
    if sys.platform == "win32":
        return False
    import fcntl

    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        return False
    return True


def _discard_abandoned(folder: Path) -> None:
    """Remove the temporary files of writers that were killed."""
    for path in folder.glob(".*.tmp"):
        with suppress(OSError):
            if _TEMPORARY.fullmatch(path.name) and _is_abandoned(path):
                path.unlink()


def _is_abandoned(temporary: Path) -> bool:
    status = temporary.stat()
    age = time.time() - status.st_mtime
    if age > _STALE:
        return True
    # Another host's lock may not show here, and a new, empty file may be about to be locked.
    if not temporary.name.startswith(_THIS_HOST) or (not status.st_size and age < _NEW):
        return False
    with temporary.open("r+b") as file:
        return _lock(file)


def discard_unfinished() -> None:
    """For a process that is about to end without unwinding."""
    for temporary in _unfinished.copy():
        temporary.unlink(missing_ok=True)
