"""The finished work of a long job, kept until its output is whole, so that a rerun goes on."""

import hashlib
import logging
import os
import shutil
import sqlite3
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import cached_property
from importlib.metadata import version
from itertools import tee
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np

from sixdof.errors import SixdofError, located
from sixdof.formats.files import check_new_folder, move_into
from sixdof.formats.json_files import decode
from sixdof.formats.layout import is_readable_folder, names_in
from sixdof.geometry.pose import Pose
from sixdof.parallel import Job, Stream

T = TypeVar("T")
_LOG = logging.getLogger("sixdof")
# The lock keeps a second run out. Without shared memory, the log works on network disks too.
_SCHEMA = """
PRAGMA locking_mode = EXCLUSIVE;
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
BEGIN EXCLUSIVE;
CREATE TABLE IF NOT EXISTS done (run, name, inputs, result, PRIMARY KEY (run, name));
COMMIT;
"""


def fingerprint(*values: object) -> str:
    """A digest of plain data, dataclasses and arrays; of a path, it is that of the file's state."""
    return hashlib.sha256(msgspec.json.encode(values, enc_hook=_plain)).hexdigest()[:24]


def folder_state(folder: Path, skipped: Collection[Path] = ()) -> str:
    """A digest of the state of all the files below `folder`, but hidden ones."""
    paths = (folder / name for name in names_in(folder).values())
    digest = hashlib.sha256()
    for path in paths:
        if path not in skipped and path.exists():
            inside = is_readable_folder(path) and folder_state(path)
            state = (os.fsencode(path.name), inside) if inside else path
            digest.update(fingerprint(state).encode())
    return digest.hexdigest()


def _plain(value: object) -> object:
    if isinstance(value, Path):
        with located(value):
            state = value.stat()
        return os.fsencode(value.name), state.st_size, state.st_mtime_ns, state.st_ctime_ns
    if isinstance(value, Pose):
        return value.R, value.t
    array = np.asarray(value)
    assert array.dtype != object, f"{value!r} has no fingerprint"
    return array.dtype.str, array.shape, hashlib.sha256(array.tobytes()).digest()


class Journal:
    """Results by name, each valid only for the run's `settings` and for its own inputs.

    Nothing is written before the first job. Without a `folder`, nothing outlasts the process.
    """

    def __init__(self, folder: Path | None, settings: object, stack: ExitStack) -> None:
        self.folder, self._stack = folder, stack
        self._run = fingerprint(version("sixdof"), settings)

    @property
    def files(self) -> Path:
        """A folder for this run's files, in which no run with other settings writes."""
        assert self.folder
        return self.folder / self._run

    def get(self, name: str, kind: type[T]) -> T | None:
        rows = self._execute("SELECT result FROM done WHERE run = ? AND name = ?", name)
        return decode(rows[0][0], kind) if rows else None

    def put(self, name: str, result: object, inputs: str = "") -> None:
        text = msgspec.json.encode(result)
        self._execute("REPLACE INTO done VALUES (?, ?, ?, ?)", name, inputs, text)

    def resumed(
        self,
        run: Callable[[Iterable[Job]], Stream[T]],
        jobs: Iterable[Job],
        identity: Callable[[Job], tuple[str, object]],
        kind: type[T],
    ) -> Iterator[tuple[Job, T]]:
        """Each job with its result; `run` gets those that are not done yet.

        `identity` gives a job's name and its inputs. A new result is read back like an old one, so
        that no output can tell them apart.
        """

        def looked_up(job: Job) -> tuple[Job, str, str, bool]:
            name, inputs = identity(job)
            digest, where = fingerprint(inputs), "FROM done WHERE run = ? AND name = ?"
            rows = self._execute(f"SELECT inputs {where}", name)
            if rows and rows != [(digest,)]:  # Its files are about to be replaced.
                self._execute(f"DELETE {where}", name)
            return job, name, digest, rows == [(digest,)]

        behind, ahead = tee(map(looked_up, jobs))
        fresh = run(job for job, _, _, is_done in ahead if not is_done)
        self._stack.enter_context(closing(fresh))
        for job, name, digest, is_done in behind:
            if not is_done:
                self.put(name, next(fresh), digest)
            yield job, self.get(name, kind)  # type: ignore[misc]
        fresh.close()

    def forget(self) -> None:
        """Call this before the run's files are moved away."""
        self._execute("DELETE FROM done WHERE run = ?")

    def deliver(self, out: Path) -> None:
        """Make the run's files the new folder `out`."""
        check_new_folder(out)
        self.forget()
        move_into(self.files, out)

    @property
    def is_open(self) -> bool:
        return "_database" in vars(self)

    def close(self, *, discard: bool) -> bool:
        """Gives whether any work is left on disk."""
        if not self.is_open:
            return False
        with closing(self._database):
            keep = not discard and self._database.execute("SELECT 1 FROM done").fetchone()
        if self.folder and not keep:
            shutil.rmtree(self.folder, ignore_errors=True)
        return bool(self.folder and keep)

    @cached_property
    def _database(self) -> sqlite3.Connection:
        if self.folder:
            with located(self.folder):
                self.folder.mkdir(parents=True, exist_ok=True)
        file = self.folder / "journal.sqlite" if self.folder else ":memory:"
        with ExitStack() as stack:
            database = stack.enter_context(closing(sqlite3.connect(file, 0, isolation_level=None)))
            database.executescript(_SCHEMA)
            if runs := [run for (run,) in database.execute("SELECT DISTINCT run FROM done")]:
                _LOG.warning(
                    "sixdof: going on from the work in %s."
                    if self._run in runs
                    else "sixdof: starting anew: the work in %s had other inputs or settings.",
                    self.folder,
                )
            stack.pop_all()
        return database

    def _execute(self, statement: str, *values: object) -> list[Any]:
        try:
            return self._database.execute(statement, (self._run, *values)).fetchall()
        except sqlite3.Error as error:
            mend = {
                sqlite3.SQLITE_BUSY: "another run is making the same output; wait for it to end",
                sqlite3.SQLITE_CORRUPT: "remove this folder to start anew",
                sqlite3.SQLITE_NOTADB: "remove this folder to start anew",
            }.get(error.sqlite_errorcode & 0xFF, "is the disk full?")
            raise SixdofError(f"{self.folder}: {error}; {mend}") from None


@contextmanager
def journal_for(output: Path | None, *settings: object) -> Iterator[Journal]:
    """A journal in a hidden folder beside `output`. The folder goes once the block succeeds."""
    is_device = output and (output.is_char_device() or output.is_fifo())
    final = output.resolve() if output and not is_device else None
    folder = final and final.with_name(f".{final.name}.unfinished")
    work = ExitStack()
    journal = Journal(folder, settings, work)
    try:
        with work:
            yield journal
            had_jobs = journal.is_open
            if not had_jobs and folder and folder.exists():
                journal.forget()  # A run that was killed at its very end left this.
    except BaseException as error:
        if journal.close(discard=False):
            advice = f"finished work is kept in {folder}, and the same command goes on from there"
            if isinstance(error, SixdofError):
                raise SixdofError(f"{error} ({advice})") from None
            _LOG.warning("sixdof: %s.", advice)
        raise
    journal.close(discard=had_jobs)
