"""What travels to a worker and back, and how the worker runs it.

All of it is pickled here and opaque to Dask, so that the scheduler loads no kernel and no mesh.
"""

import io
import pickle
import threading
import time
from collections.abc import Sequence
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import cloudpickle
from distributed import WorkerPlugin, get_worker

from sixdof.errors import SixdofError, holding_warnings
from sixdof.parallel import on_worker

_SAME_FILES = "every worker must see the same files under the same paths"


class Shelf(WorkerPlugin):  # type: ignore[misc]
    """Shared objects. The scheduler hands a plug-in to each worker, also to one that joins late."""

    _unpacking = threading.Lock()

    def __init__(self, objects: Sequence[object]) -> None:
        self._packed, self._objects = pack(objects, ()), list[object]()

    def objects(self) -> list[object]:
        with self._unpacking:  # Not on arrival, which would hold up the worker's heartbeat.
            if self._packed:
                self._objects, self._packed = unpack(self._packed, ()), b""
        return self._objects


class Parcel(NamedTuple):
    version: str
    places: list[tuple[str, int]]
    """Each shared object's shelf, and its index there."""
    marker: Path | None
    """A file that is there for as long as the jobs may write beside it."""
    work_and_jobs: bytes


class Reply(NamedTuple):
    results: bytes
    """Of the jobs up to the first that failed."""
    error: str | None
    warnings: list[str]
    seconds_per_job: float


def run_parcel(*fields: Any) -> Reply:
    token = on_worker.set(True)
    try:
        with holding_warnings() as complaints:
            return _run(Parcel(*fields), complaints)
    finally:
        on_worker.reset(token)


def _run(parcel: Parcel, complaints: list[str]) -> Reply:
    worker = get_worker()
    results, error, shared, seconds = [], None, list[object](), 0.0
    try:
        if parcel.version != own_version():
            raise SixdofError(f"it has sixdof {own_version()}; install {parcel.version} there")
        if parcel.marker and not parcel.marker.exists():
            raise SixdofError(f"{parcel.marker.parent} is another folder there; {_SAME_FILES}")
        shared = [worker.plugins[name].objects()[index] for name, index in parcel.places]
        work, jobs = unpack(parcel.work_and_jobs, shared)
        began = time.perf_counter()
        for job in jobs:
            results.append(work(job))
        seconds = (time.perf_counter() - began) / len(jobs)
    except SixdofError as refusal:
        error = f"worker {worker.address}: {refusal}"
        if isinstance(refusal.__context__, FileNotFoundError):
            error += f"; {_SAME_FILES}"
    return Reply(pack(results, shared), error, complaints, seconds)


@cache
def own_version() -> str:
    return version("sixdof")


def pack(value: object, shared: Sequence[object]) -> bytes:
    """Pickled, with an index in place of each `shared` object, and with absolute paths."""
    indices = {id(one): index for index, one in enumerate(shared)}

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        def persistent_id(self, one: object) -> int | None:
            return indices.get(id(one))

        def reducer_override(self, one: object) -> Any:
            if isinstance(one, Path):
                return Path, (str(one.absolute()),)
            return super().reducer_override(one)

    # Protocol 5 keeps arrays read-only. For a writable one, Numba would compile a kernel again.
    Pickler(file := io.BytesIO(), protocol=5).dump(value)
    return file.getvalue()


def unpack(packed: bytes, shared: Sequence[object]) -> Any:
    class Unpickler(pickle.Unpickler):
        def persistent_load(self, index: int) -> object:
            return shared[index]

    return Unpickler(io.BytesIO(packed)).load()
