"""Ctrl-C within seconds, even while a compiler or a library holds the main thread."""

import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from shrinkzoo.runtime.files import discard_unfinished

_PATIENCE = 1.5  # seconds in which the usual KeyboardInterrupt may end the process


@contextmanager
def promptly_interruptible() -> Iterator[None]:
    """Python acts on a signal only between its own steps, but writes it to a socket at once."""
    reader, writer = socket.socketpair()
    writer.setblocking(False)
    threading.Thread(target=_watch, args=(reader,), daemon=True).start()
    before = signal.set_wakeup_fd(writer.fileno())
    try:
        yield
    finally:
        signal.set_wakeup_fd(before)
        writer.close()


def _watch(reader: socket.socket) -> None:
    with reader:
        while received := reader.recv(1):
            if received[0] == signal.SIGINT:
                time.sleep(_PATIENCE)
                discard_unfinished()
                if sys.stderr.isatty():
                    os.write(2, b"\x1b[?25h\n")  # a progress bar hides the cursor
                os._exit(128 + signal.SIGINT)
