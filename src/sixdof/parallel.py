"""The one place where independent jobs are spread over threads."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeAlias, TypeVar

from sixdof.errors import SixdofError

Job = TypeVar("Job")
Result = TypeVar("Result")

Progress: TypeAlias = Callable[[int, int], None]
"""Called with the number of jobs done and the number in all."""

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


def run_jobs(
    work: Callable[[Job], Result],
    jobs: Sequence[Job],
    threads: int | None = None,
    progress: Progress | None = None,
) -> list[Result]:
    """`work(job)` for each job, in order. The first failure, in that order, stops the run."""
    workers = min(thread_count(threads), len(jobs))
    results = []
    for result in map(work, jobs) if workers < 2 else _on_threads(work, jobs, workers):
        results.append(result)
        if progress:
            progress(len(results), len(jobs))
    return results


def _on_threads(
    work: Callable[[Job], Result], jobs: Sequence[Job], workers: int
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
