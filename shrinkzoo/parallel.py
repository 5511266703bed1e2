"""Independent fits, run through joblib."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from shrinkzoo.errors import InputError, whole


def run_all[T](
    tasks: Sequence[Callable[[bool | None], T]], n_jobs: int | None, progress: bool | None
) -> Iterator[T]:
    """Their results in order. Each task takes `progress`, but workers draw no bars."""
    if n_jobs is not None and whole("n_jobs", n_jobs, least=-1024) == 0:
        raise InputError("n_jobs cannot be 0. Give 1 for one at a time, or -1 for all cores.")
    if n_jobs == 1 or len(tasks) == 1:
        return (task(progress) for task in tasks)
    from joblib import Parallel, delayed, effective_n_jobs

    shown = progress if effective_n_jobs(n_jobs) == 1 else False
    return Parallel(n_jobs, return_as="generator")(delayed(partial(x, shown))() for x in tasks)
