"""The queue is the submissions that are not yet scored, so a restart finds it as it was."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sqlalchemy import select, tuple_, update

from sixdof.errors import SixdofError
from sixdof.server import benchmarks
from sixdof.server.benchmarks import Outcome
from sixdof.server.database import Database
from sixdof.server.intake import as_file
from sixdof.server.refusals import forget_old_turns
from sixdof.server.schema import Benchmark, State, Submission, Upload

FAILURE = (
    "This file could not be scored. Check that masks have the size of their images. "
    "Only the organiser sees the reason, which could tell of the ground truth."
)

_MOST_TRIES = 5  # A file that keeps killing the process must not keep the others waiting.
_IDLE_SECONDS, _HELD_SECONDS = 2, 60
_log = logging.getLogger("sixdof.server")


class Worker:
    def __init__(self, db: Database, threads: int | None) -> None:
        self._db, self._threads = db, threads
        self._judges: dict[str, tuple[int, Callable[[Path], Outcome]]] = {}
        self._tried: set[tuple[str, int]] = set()
        self._held: dict[tuple[str, int], float] = {}
        self._woken, self._stopped = threading.Event(), threading.Event()

    def wake(self) -> None:
        self._woken.set()

    @contextmanager
    def running(self) -> Iterator[None]:
        thread = threading.Thread(target=self._run, name="scoring", daemon=True)
        thread.start()
        try:
            yield
        finally:
            self._stopped.set()
            self.wake()
            thread.join()

    def score_next(self) -> bool:
        """Score the submission that has waited longest; False if there is none."""
        waiting = select(Submission).where(Submission.state == State.QUEUED.value)
        held = [key for key, until in self._held.items() if time.monotonic() < until]
        waiting = waiting.where(
            Submission.benchmark.has(tuple_(Benchmark.id, Benchmark.revision).not_in(held))
        )
        with self._db() as session:
            job = session.scalar(waiting.order_by(Submission.created).limit(1))
            upload = job and session.get(Upload, job.id)
        if not (job and upload):
            return False
        try:
            benchmarks.dataset_of(job.benchmark)
            judge = self._judge(job.benchmark)
        except SixdofError as error:  # No fault of the file, so it waits for the organiser.
            _log.error("%s cannot be scored: %s", job.benchmark.dataset, error)
            self._held[job.benchmark.id, job.benchmark.revision] = time.monotonic() + _HELD_SECONDS
            return True
        self._store(job, tries=job.tries + 1)
        try:
            if job.tries >= _MOST_TRIES:
                raise SixdofError(f"the server stopped {job.tries} times while scoring it")
            with as_file(upload.content) as path:
                outcome = judge(path)
        except Exception as error:
            unforeseen = not isinstance(error, SixdofError)
            _log.error("submission %s failed: %s", job.id, error, exc_info=unforeseen)
            self._store(job, state=State.FAILED.value, score=None, figures={}, details={})
        else:
            self._store(job, state=State.SCORED.value, **outcome._asdict())
        return True

    def _run(self) -> None:
        while not self._stopped.is_set():
            self._woken.clear()
            try:
                if self.score_next() or self._load_next():
                    continue
                with self._db.begin() as session:
                    forget_old_turns(session)
            except Exception as error:  # Such as a database that is restarting.
                _log.error("the queue is held up; trying again: %s", error)
            self._woken.wait(_IDLE_SECONDS)

    def _load_next(self) -> bool:
        """Load a benchmark ahead of its first upload; False if none is left."""
        for benchmark in benchmarks.listed(self._db):
            if (key := (benchmark.id, benchmark.revision)) not in self._tried:
                self._tried.add(key)
                try:
                    self._judge(benchmark)
                    _log.info("%s (%s) is ready", benchmark.dataset, benchmark.task)
                except Exception as error:
                    _log.error("%s cannot be scored: %s", benchmark.dataset, error)
                return True
        return False

    def _judge(self, benchmark: Benchmark) -> Callable[[Path], Outcome]:
        if benchmark.id not in self._judges or self._judges[benchmark.id][0] != benchmark.revision:
            judge = benchmarks.judge_for(benchmark, self._threads)
            self._judges[benchmark.id] = benchmark.revision, judge
        return self._judges[benchmark.id][1]

    def _store(self, job: Submission, **values: Any) -> None:
        """Unless the organiser has changed the benchmark meanwhile: then the job stays queued."""
        revision = select(Benchmark.revision).filter_by(id=job.benchmark_id).scalar_subquery()
        change = update(Submission).filter_by(id=job.id).where(revision == job.benchmark.revision)
        with self._db.begin() as session:
            session.execute(change.values(values))
