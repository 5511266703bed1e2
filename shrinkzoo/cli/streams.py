"""The standard streams: in UTF-8, and with one clear error for output that cannot be written."""

import errno
import io
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout, suppress
from typing import Any, TextIO

from shrinkzoo.errors import InputError


class _Output:
    """It flushes each write, so that a failure shows at once and not as Python exits."""

    def __init__(self, stream: TextIO | None) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        if self._stream is None:
            raise InputError("Cannot write to standard output: it is closed.")
        try:
            count = self._stream.write(text)
            self._stream.flush()
        except OSError as error:
            _abandon(self._stream)
            if error.errno == errno.EPIPE:  # its reader has had enough, as `head` does
                raise
            raise InputError(f"Cannot write to standard output: {error.strerror}") from None
        return count

    def flush(self) -> None:
        pass

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


@contextmanager
def checked_streams() -> Iterator[None]:
    with ExitStack() as stack:
        output: Any = sys.stdout
        if output is sys.__stdout__ and isinstance(getattr(output, "buffer", None), io.RawIOBase):
            # Unbuffered, Python takes a partial write for a whole one.
            output = stack.enter_context(open(sys.stdout.fileno(), "w", closefd=False))
        for stream in (output, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):  # a name must survive any locale
                stream.reconfigure(encoding="utf-8", errors="backslashreplace")
        with redirect_stdout(_Output(output)):
            yield


def tell(line: str) -> None:
    """Print to standard error. If that fails too, the exit status is all that is left."""
    try:
        print(line, file=sys.stderr, flush=True)
    except OSError:
        _abandon(sys.stderr)


def _abandon(stream: TextIO) -> None:
    """Send what it still holds nowhere, or Python would try again and fail as it exits."""
    with suppress(OSError), open(os.devnull, "wb") as nowhere:  # noqa: PTH123
        os.dup2(nowhere.fileno(), stream.fileno())
