"""Writing files so that a failure loses nothing."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from shrinkzoo.errors import InputError

type PathLike = str | os.PathLike[str]


def require_writable(path: PathLike) -> Path:
    """Refuse a file path that cannot be written. Missing folders are made only on writing."""
    path = Path(path).expanduser()
    try:
        folder = next(parent for parent in path.absolute().parents if parent.exists())
        taken = path.exists() and not path.is_file()
    except (OSError, StopIteration) as error:
        raise InputError(f"Cannot write {path}: {error}") from None
    if taken:
        raise InputError(f"Cannot write {path}: it is a folder or a device, not a file.")
    if not folder.is_dir() or not os.access(folder, os.W_OK | os.X_OK):
        raise InputError(f"Cannot write {path}: {folder} is not a writable folder.")
    return path


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """A temporary file to fill, which takes the place of `path` only once it is whole."""
    path = require_writable(path).resolve()
    temporary = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield temporary
        temporary.replace(path)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}") from error
    finally:
        temporary.unlink(missing_ok=True)
