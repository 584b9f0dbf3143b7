"""Handing jobs to a Dask cluster in parcels, and taking their results back in order."""

import logging
import os
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from itertools import islice
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

from distributed import Client, Future, KilledWorker
from msgspec import Struct

from sixdof.cluster.parcels import Parcel, Shelf, own_version, pack, run_parcel, unpack
from sixdof.errors import SixdofError, located, warn
from sixdof.formats.json_files import read_json
from sixdof.parallel import Job, Result, Stream

_PREFIX = "sixdof/"
# A parcel costs Dask some milliseconds. Longer ones would leave workers idle at the end.
_SECONDS_PER_PARCEL, _MOST_JOBS_PER_PARCEL = 0.25, 256
_PARCELS_PER_THREAD = 4
_SECONDS_BETWEEN_COUNTS = 1.0


@contextmanager
def connected(scheduler: Any) -> Iterator["DaskCluster"]:
    with ExitStack() as stack:
        client = scheduler
        if not isinstance(scheduler, Client):
            # When a scheduler is lost, Dask logs the tracebacks of its tries to reach it.
            log = logging.getLogger("distributed.client")
            stack.callback(log.setLevel, log.level)
            log.setLevel(logging.CRITICAL)
            client = stack.enter_context(_client(scheduler))
        cluster = DaskCluster(client)
        stack.callback(cluster.clear_shelves)
        yield cluster


class _SchedulerFile(Struct):
    address: str


def _client(scheduler: Any) -> Client:
    if isinstance(scheduler, str | os.PathLike) and str(scheduler).lower().endswith(".json"):
        # Dask would wait for a mistyped name for ever.
        with located("the scheduler file"):
            scheduler = read_json(scheduler, _SchedulerFile).address
    if scheduler == "":
        raise SixdofError("the scheduler's address is empty; give one like tcp://node1:8786")
    try:
        return Client(scheduler, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise SixdofError(
            f"{scheduler}: no Dask scheduler answers ({error}); give the address that "
            "`dask scheduler` prints, or its scheduler file"
        ) from None


class DaskCluster:
    def __init__(self, client: Client) -> None:
        self._client, self._address = client, client.scheduler.address
        self._shelves: list[str] = []
        self._places: dict[int, tuple[str, int]] = {}
        self._shelved: list[object] = []
        """Kept alive, so that no other object gets one's id."""
        self._threads, self._counted_at = 0, 0.0

    def thread_count(self) -> int:
        """Of all workers, which come and go. Waits for the first."""
        if time.monotonic() - self._counted_at > _SECONDS_BETWEEN_COUNTS:
            with self._explaining():
                if not (threads := self._client.nthreads()):
                    logging.getLogger("sixdof").warning(
                        "sixdof: waiting for a worker to join %s.", self._address
                    )
                    self._client.wait_for_workers(1)
            self._threads, self._counted_at = sum(threads.values()) or 1, time.monotonic()
        return self._threads

    def spread(
        self,
        work: Callable[[Job], Result],
        jobs: Iterable[Job],
        shared: Sequence[object],
        writes_in: Path | None,
    ) -> Stream[Result]:
        waiting, pending, size = iter(jobs), deque[Future](), 1
        with ExitStack() as stack:
            marker = None
            if writes_in:
                with located(writes_in):
                    file = stack.enter_context(NamedTemporaryFile(prefix=".", dir=writes_in))
                marker = Path(file.name)
            stack.callback(pending.clear)  # Dask drops the tasks that no future refers to.
            while True:
                while len(pending) < _PARCELS_PER_THREAD * self.thread_count() and (
                    some := list(islice(waiting, size))
                ):
                    with self._explaining():
                        places = self._shelve(shared)
                        parcel = Parcel(own_version(), places, marker, pack((work, some), shared))
                        pending.append(self._client.submit(run_parcel, *parcel, pure=False))
                if not pending:
                    return
                with self._explaining():
                    reply = pending.popleft().result()
                warn(*reply.warnings)
                yield from unpack(reply.results, shared)
                if reply.error:
                    raise SixdofError(reply.error)
                fitting = _SECONDS_PER_PARCEL / max(reply.seconds_per_job, 1e-6)
                size = max(1, min(int(fitting), _MOST_JOBS_PER_PARCEL))

    def clear_shelves(self) -> None:
        if self._shelves and self._client.status == "running":
            with suppress(OSError):  # The next run clears them.
                self._remove(self._shelves)

    def _shelve(self, shared: Sequence[object]) -> list[tuple[str, int]]:
        """Send the objects that the workers lack. Gives the places of all."""
        if new := [one for one in shared if id(one) not in self._places]:
            if not self._shelves:
                self._remove_orphans()
            name, shelf = f"{_PREFIX}{self._client.id}/{os.urandom(8).hex()}", Shelf(new)
            self._shelves.append(name)
            try:
                self._client.register_plugin(shelf, name)
            except OSError:  # A worker died just then, and is gone by now.
                self._client.register_plugin(shelf, name)
            self._shelved += new
            self._places |= {id(one): (name, index) for index, one in enumerate(new)}
        return [self._places[id(one)] for one in shared]

    def _remove_orphans(self) -> None:
        """A run that was killed leaves its shelves."""
        names, clients = self._client.run_on_scheduler(
            lambda dask_scheduler: ([*dask_scheduler.worker_plugins], [*dask_scheduler.clients])
        )
        self._remove(n for n in names if n.startswith(_PREFIX) and n.split("/")[1] not in clients)

    def _remove(self, names: Iterable[str]) -> None:
        for name in names:
            with suppress(ValueError, KeyError):  # It is gone already, or never arrived.
                self._client.unregister_worker_plugin(name)

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except KilledWorker:
            problem = "one job ended several workers in turn; give each more memory"
        except ModuleNotFoundError as error:
            problem = f"{error}; install the same packages for the scheduler and each worker"
        except (OSError, CancelledError):
            problem = "the connection was lost"
        else:
            return
        raise SixdofError(f"the cluster at {self._address}: {problem}") from None
