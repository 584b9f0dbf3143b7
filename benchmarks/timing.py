"""Time and peak memory of a process or a call, for all benchmarks. Needs Linux or macOS."""

import os
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from typing import NamedTuple

SIXDOF = sys.executable, "-m", "sixdof"

# A process's peak memory starts at its parent's, so a bare interpreter starts and watches it.
_WATCHER = """
import os, signal, sys, time
start = time.perf_counter()
pid = os.posix_spawnp(sys.argv[2], sys.argv[2:], os.environ)
signal.signal(signal.SIGTERM, lambda *_: os.kill(pid, signal.SIGTERM))
_, status, usage = os.wait4(pid, 0)
figures = status, time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss
os.write(int(sys.argv[1]), " ".join(map(str, figures)).encode())
"""


class Run(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_mb: float | None = None
    output: bytes = b""


class Process:
    """A running command. `settings` are those of `subprocess.Popen`."""

    def __init__(self, *words: object, **settings) -> None:
        self._words = list(map(str, words))
        self._figures, self._errors = tempfile.TemporaryFile(), tempfile.TemporaryFile()  # noqa: SIM115
        self._watcher = subprocess.Popen(
            [sys.executable, "-ISc", _WATCHER, str(self._figures.fileno()), *self._words],
            stdout=subprocess.PIPE,
            stderr=self._errors,
            pass_fds=[self._figures.fileno()],
            **settings,
        )

    def read_line(self) -> bytes:
        return self._watcher.stdout.readline()

    def wait(self, *, stop: bool = False) -> Run:
        """A failure ends the benchmark. With `stop`, the command is told to end first."""
        if stop:
            self._watcher.terminate()
        output, _ = self._watcher.communicate()
        with self._figures as figures, self._errors as errors:
            figures.seek(0), errors.seek(0)
            values = list(map(float, figures.read().split()))
            if not values or (values[0] and not stop):
                said = (errors.read() or output).decode(errors="replace")[-2000:]
                raise SystemExit(f"failed: {shlex.join(self._words)}\n{said}")
        return Run(*values[1:3], values[3] / (1e6 if sys.platform == "darwin" else 1e3), output)


def time_process(*words: object, **settings) -> Run:
    return Process(*words, **settings).wait()


def time_call(work: Callable[[], object]) -> Run:
    start, cpu_start = time.perf_counter(), time.process_time()
    work()
    return Run(time.perf_counter() - start, time.process_time() - cpu_start)


def with_bop_path(folder: object) -> dict[str, str]:
    """The environment in which the official scripts find their data sets in `folder`."""
    return os.environ | {"BOP_PATH": str(folder)}
