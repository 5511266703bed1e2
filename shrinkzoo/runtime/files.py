"""Writing files so that a failure loses nothing."""

import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from shrinkzoo.errors import InputError

type PathLike = str | os.PathLike[str]

_LONGEST_NAME = 255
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
    temporary = path.with_name(f".{uuid.uuid4().hex}.tmp")
    _unfinished.add(temporary)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield temporary
        with temporary.open("r+b") as file:
            os.fsync(file.fileno())  # or a power cut could leave the name without its contents
        if path.exists():
            shutil.copymode(path, temporary)
        temporary.replace(path)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}") from error
    finally:
        temporary.unlink(missing_ok=True)
        _unfinished.discard(temporary)


def discard_unfinished() -> None:
    """For a process that is about to end without unwinding."""
    for temporary in _unfinished.copy():
        temporary.unlink(missing_ok=True)
