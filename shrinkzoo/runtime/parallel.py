"""Work side by side: independent fits in threads or through joblib, and chains in threads."""

import os
import threading
import warnings
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import cache, partial
from itertools import batched
from typing import Any

from shrinkzoo.errors import InputError, whole
from shrinkzoo.runtime.gpu_settings import prepare_own_process

_MOST_THREADS = 4  # each holds its own block of work in memory
_WAVE = 4  # partitions for each worker
_MOST_DEATHS = 3
# By name, as the libraries are optional: those of loky, Dask and Ray.
_DEATHS = {"BrokenProcessPool", "KilledWorker", "RayActorError", "WorkerCrashedError"}
_warnings_lock = threading.RLock()
_blas_lock = threading.Lock()
_blas_limit = ExitStack()
_blas_users = 0
_abandoned: ContextVar[threading.Event | None] = ContextVar("abandoned", default=None)


def run_all[T](
    tasks: Sequence[Callable[[bool | None], T]],
    n_jobs: int | None,
    progress: bool | None,
    threads: int = 1,
) -> Generator[T]:
    """Their results in order. Each task takes `progress`, but joblib's workers show none.

    They run in so many `threads`, unless `n_jobs` or `joblib.parallel_config` says otherwise.
    """
    if n_jobs is not None and whole("n_jobs", n_jobs, least=-1024) == 0:
        raise InputError("n_jobs cannot be 0. Give 1 for one at a time, or -1 for all cores.")
    if n_jobs == 1 or len(tasks) == 1:
        return (task(progress) for task in tasks)
    from joblib import Parallel, delayed, effective_n_jobs
    from joblib.parallel import BACKENDS, get_active_backend

    backend, usual_jobs = get_active_backend()
    if threads > 1 and (n_jobs, usual_jobs, type(backend)) == (None, None, BACKENDS["loky"]):
        return _run_in_threads([partial(task, progress) for task in tasks], threads)
    shown = progress if effective_n_jobs(n_jobs) == 1 else False
    calls = (delayed(partial(_as_worker, os.getpid(), task, shown))() for task in tasks)
    # By default joblib sends large arrays through files, and a full disk then gives no clear error.
    parallel = partial(Parallel, max_nbytes=None)
    if type(backend) is BACKENDS["multiprocessing"]:
        # It forks, and JAX deadlocks in a forked process. Loky starts its processes afresh.
        return parallel(n_jobs or usual_jobs, backend="loky", return_as="generator")(calls)
    if not backend.supports_return_generator:  # such as Ray's
        return (result for result in parallel(n_jobs)(calls))
    return parallel(n_jobs, return_as="generator")(calls)


def map_partitions[S, T](function: Callable[[S], T], partitions: Sequence[S]) -> Iterator[T]:
    """The results in order: from threads, or from wherever `joblib.parallel_config` says.

    If a worker dies, only the partitions that have no result yet are tried again.
    """
    from joblib.parallel import BACKENDS, get_active_backend

    backend, usual_jobs = get_active_backend()
    task = partial(_numbered, function)
    if usual_jobs is None and type(backend) is BACKENDS["loky"]:
        calls = [partial(task, *pair) for pair in enumerate(partitions)]
        threads = min(count_cores(), _MOST_THREADS)
        yield from (result for _, result in _run_in_threads(calls, threads))
        return
    waiting = dict(enumerate(partitions))
    done: dict[int, T] = {}
    following = deaths = 0
    while waiting:
        try:
            for number, result in _run_on_workers(task, list(waiting.items())):
                del waiting[number]
                done[number] = result
                while following in done:
                    yield done.pop(following)
                    following += 1
        except Exception as error:
            deaths += 1
            if deaths > _MOST_DEATHS or _DEATHS.isdisjoint(x.__name__ for x in type(error).mro()):
                raise


def _as_worker[T](caller: int, task: Callable[..., T], *arguments: Any) -> T:
    if os.getpid() != caller:
        prepare_own_process()
    return task(*arguments)


def _numbered[S, T](function: Callable[[S], T], number: int, partition: S) -> tuple[int, T]:
    with one_blas_thread():  # so that rounding does not depend on the worker
        return number, function(partition)


def _run_on_workers[T](task: Callable[..., T], arguments: list[Any]) -> Iterator[T]:
    """In any order. The arguments travel inside each call, so that no worker alone holds them."""
    from joblib import Parallel, delayed, effective_n_jobs
    from joblib.parallel import BACKENDS, get_active_backend

    backend, usual_jobs = get_active_backend()
    calls = [delayed(partial(_as_worker, os.getpid(), task, *own))() for own in arguments]
    options: dict[str, Any] = {"n_jobs": usual_jobs or -1, "max_nbytes": None, "batch_size": 1}
    if type(backend) is BACKENDS["multiprocessing"]:
        options["backend"] = "loky"
    elif not backend.supports_return_generator:  # such as Ray's, which then go in short waves
        for wave in batched(calls, _WAVE * effective_n_jobs(options["n_jobs"])):
            yield from Parallel(**options)(wave)
        return
    yield from Parallel(return_as="generator_unordered", **options)(calls)


def _run_in_threads[T](tasks: Sequence[Callable[[], T]], threads: int) -> Generator[T]:
    """Most of a small fit is compiling, which releases the GIL, and threads share what it gives."""
    import jax

    from shrinkzoo.runtime.devices import find_device

    abandoned = threading.Event()
    device = find_device()

    def run(task: Callable[[], T]) -> T:
        _abandoned.set(abandoned)
        with jax.default_device(device):
            return task()

    pool = ThreadPoolExecutor(threads)
    try:
        with one_blas_thread():  # throughout, or rounding would depend on which fits overlap
            yield from pool.map(run, tasks)
    finally:
        abandoned.set()
        pool.shutdown(wait=False, cancel_futures=True)


def stop_if_abandoned() -> None:
    """End a task in a thread once Ctrl-C or an error has left nobody waiting for its result."""
    abandoned = _abandoned.get()
    if abandoned is not None and abandoned.is_set():
        raise CancelledError


def count_cores() -> int:
    """Those that this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def map_in_threads[S, T](function: Callable[[S], T], items: Sequence[S]) -> list[T]:
    """For short pieces of work that release the GIL. Threads do not inherit `computing_on`."""
    if len(items) == 1:
        return [function(items[0])]
    with one_blas_thread(), ThreadPoolExecutor(min(count_cores(), _MOST_THREADS)) as pool:
        return list(pool.map(function, items))


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """For chains in threads, whose speed is halved by spare BLAS threads that spin between calls.

    The limit holds for the whole process, so it is lifted only when its last user leaves.
    """
    global _blas_users
    with _blas_lock:
        if not _blas_users and _thread_pools():
            _blas_limit.enter_context(_thread_pools().limit(limits=1, user_api="blas"))
        _blas_users += 1
    try:
        yield
    finally:
        with _blas_lock:
            _blas_users -= 1
            if not _blas_users:
                _blas_limit.close()


@contextmanager
def ignoring_warnings() -> Iterator[None]:
    """One thread at a time, as two that overlapped would leave all warnings ignored for good."""
    with _warnings_lock, warnings.catch_warnings(action="ignore"):
        yield


@cache
def _thread_pools() -> Any:
    try:
        from threadpoolctl import ThreadpoolController
    except ImportError:  # a bare GPU host
        return None
    return ThreadpoolController()
