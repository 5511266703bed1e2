"""Less time in Python's cycle collector. The command line owns its process, so it may set that."""

import atexit
import gc

_ALLOCATIONS = 50_000  # between collections; importing and tracing make many objects and few cycles


def collect_garbage_rarely() -> None:
    gc.set_threshold(_ALLOCATIONS)
    atexit.register(gc.freeze)  # the collections at exit would walk every module's objects
