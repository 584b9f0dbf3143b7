"""The one place where independent jobs are spread over threads, or over a cluster."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar
from pathlib import Path
from typing import Protocol, TypeAlias, TypeVar

from sixdof.errors import SixdofError

Job = TypeVar("Job")
Result = TypeVar("Result")

Progress: TypeAlias = Callable[[int, int], None]
"""Called with the number of jobs done and the number in all, which is 0 if unknown."""
Stream: TypeAlias = Generator[Result, None, None]
"""Results in the order of their jobs. Closing it stops the work."""

# Each thread holds an image and its renders, and past this many the GIL is the limit.
_MOST_THREADS_BY_DEFAULT = 16


class Cluster(Protocol):
    def thread_count(self) -> int: ...

    def spread(
        self,
        work: Callable[[Job], Result],
        jobs: Iterable[Job],
        shared: Sequence[object],
        writes_in: Path | None,
    ) -> Stream[Result]: ...


current_cluster: ContextVar[Cluster | None] = ContextVar("current_cluster", default=None)
on_worker = ContextVar("on_worker", default=False)
"""A worker runs a job on each of its threads, so no job starts more."""


def thread_count(threads: int | None) -> int:
    """`threads`, or by default the number of cores that this process may use."""
    if on_worker.get():
        return 1
    if threads is None:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        return min(cores or 1, _MOST_THREADS_BY_DEFAULT)
    if threads < 1:
        raise SixdofError(f"the number of threads is {threads}, expected at least 1")
    return threads


def jobs_at_once(threads: int | None) -> int:
    """How many jobs `spread_jobs` runs side by side."""
    cluster = current_cluster.get()
    return cluster.thread_count() if cluster else thread_count(threads)


def shifted(progress: Progress | None, before: int, total: int) -> Progress | None:
    """The progress of a stage, as that of the whole job in which `before` are done already."""
    return progress and (lambda done, _: progress(before + done, total))


def counted(results: Iterable[Result], total: int, progress: Progress | None) -> Iterator[Result]:
    for done, result in enumerate(results, 1):
        if progress:
            progress(done, total)
        yield result


def run_jobs(
    work: Callable[[Job], Result],
    jobs: Sequence[Job],
    threads: int | None = None,
    progress: Progress | None = None,
) -> list[Result]:
    """`work(job)` for each job, in order. The first failure, in that order, stops the run."""
    results = stream_jobs(work, jobs, min(thread_count(threads), len(jobs) or 1))
    return list(counted(results, len(jobs), progress))


def stream_jobs(
    work: Callable[[Job], Result], jobs: Iterable[Job], threads: int | None = None
) -> Stream[Result]:
    """As `run_jobs`, but only a few jobs and results are held at a time."""
    workers = thread_count(threads)
    return (work(job) for job in jobs) if workers < 2 else _on_threads(work, jobs, workers)


def spread_jobs(
    work: Callable[[Job], Result],
    jobs: Iterable[Job],
    threads: int | None,
    *,
    shared: Iterable[object] = (),
    writes_in: Path | None = None,
) -> Stream[Result]:
    """As `stream_jobs`, but inside `on_cluster` its workers do the work.

    So `work` returns all that it finds, may run twice for a job, and is pickled with every few
    jobs. The large objects that either refers to belong in `shared`: they travel once. If it
    writes files, workers must prove that they see the folder `writes_in`.
    """
    if cluster := current_cluster.get():
        return cluster.spread(work, jobs, list(shared), writes_in)
    return stream_jobs(work, jobs, threads)


def _on_threads(work: Callable[[Job], Result], jobs: Iterable[Job], workers: int) -> Stream[Result]:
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
