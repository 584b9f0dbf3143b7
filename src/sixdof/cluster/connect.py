"""The way in, which imports Dask only when it is asked for."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sixdof.extras import require
from sixdof.parallel import current_cluster


@contextmanager
def on_cluster(scheduler: Any) -> Iterator[None]:
    """Inside this block, the calling thread's work on data sets runs on a Dask cluster.

    `scheduler` is an address, a scheduler file (`.json`), a Dask `Client` or cluster object, or
    None for this machine's threads. Results are the same either way.
    """
    if scheduler is None:
        yield
        return
    require("cluster", "running on a cluster")
    from sixdof.cluster.dispatch import connected

    with connected(scheduler) as cluster:
        token = current_cluster.set(cluster)
        try:
            yield
        finally:
            current_cluster.reset(token)
