"""The one place where independent jobs are spread over threads."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeAlias, TypeVar

from sixdof.errors import SixdofError

Job = TypeVar("Job")
Result = TypeVar("Result")

Progress: TypeAlias = Callable[[int, int], None]
"""Called with the number of jobs done and the number in all, which is 0 if unknown."""

# Each thread holds an image and its renders, and past this many the GIL is the limit.
_MOST_THREADS_BY_DEFAULT = 16


def thread_count(threads: int | None) -> int:
    """`threads`, or by default the number of cores that this process may use."""
    if threads is None:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        return min(cores or 1, _MOST_THREADS_BY_DEFAULT)
    if threads < 1:
        raise SixdofError(f"the number of threads is {threads}, expected at least 1")
    return threads


def shifted(progress: Progress | None, before: int, total: int) -> Progress | None:
    """The progress of a stage, as that of the whole job in which `before` are done already."""
    return progress and (lambda done, _: progress(before + done, total))


def run_jobs(
    work: Callable[[Job], Result],
    jobs: Sequence[Job],
    threads: int | None = None,
    progress: Progress | None = None,
) -> list[Result]:
    """`work(job)` for each job, in order. The first failure, in that order, stops the run."""
    results = []
    for result in stream_jobs(work, jobs, min(thread_count(threads), len(jobs) or 1)):
        results.append(result)
        if progress:
            progress(len(results), len(jobs))
    return results


def stream_jobs(
    work: Callable[[Job], Result], jobs: Iterable[Job], threads: int | None = None
) -> Iterator[Result]:
    """As `run_jobs`, but only a few jobs and results are held at a time."""
    workers = thread_count(threads)
    return map(work, jobs) if workers < 2 else _on_threads(work, jobs, workers)


def _on_threads(
    work: Callable[[Job], Result], jobs: Iterable[Job], workers: int
) -> Iterator[Result]:
    pool = ThreadPoolExecutor(workers)
    pending: deque[Future[Result]] = deque()
    try:
        for job in jobs:
            pending.append(pool.submit(work, job))
            if len(pending) > 8 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
