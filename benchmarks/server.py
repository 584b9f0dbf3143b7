"""How soon the server scores an LM-O upload, and how fast it lists many submissions.

    python benchmarks/server.py DATA [--database postgresql://.../EMPTY] [--submissions 10000]

DATA holds `replay/` and `results/`. The server is its own process, on loopback. The listed
submissions are made up and written straight into the database, all published, for one task.
"""

import argparse
import json
import random
import statistics
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import httpx2
from sqlalchemy import insert
from timing import SIXDOF, Process, time_call, time_process

import sixdof
from sixdof.evaluate.tasks import BOP_TASKS
from sixdof.server import accounts, benchmarks, database
from sixdof.server.schema import Benchmark, Method, Submission, User
from sixdof.server.settings import MODALITIES, Settings

BOARD = "/leaderboards/localization?dataset=lmo"
PAGES = {
    "One data set": BOARD,
    "The same as JSON": f"/api{BOARD}",
    "Page 100 by MSPD": f"{BOARD}&page=100&sort=bop19_average_recall_mspd",
    "Filtered, by name": f"{BOARD}&modality=rgb&objects=unseen&sort=method",
    "Overall": "/leaderboards/localization",
}


def fill(db: database.Database, benchmark: Benchmark, count: int) -> None:
    """Five submissions to a method, and four methods to an account."""
    draw, keys = random.Random(0), BOP_TASKS["localization"][1].values()
    users = [
        {"id": f"{k:016x}", "name": f"user{k}", "folded_name": f"user{k}", "password_hash": ""}
        for k in range(count // 20 + 1)
    ]
    methods = [
        {"id": f"{k:016x}", "user_id": f"{k // 4:016x}", "name": f"Method {k}", "unseen": k % 2 > 0}
        | {"modality": draw.choice(list(MODALITIES))}
        for k in range(count // 5 + 1)
    ]
    rows = [
        {"method_id": f"{k // 5:016x}", "benchmark_id": benchmark.id, "digest": f"{k:064x}"}
        | {"published": True, "state": "scored", "filename": "r.csv", "seconds": draw.random()}
        | {"figures": figures, "score": next(iter(figures.values()))}
        for k, figures in enumerate({key: draw.random() for key in keys} for _ in range(count))
    ]
    with db.begin() as session:
        for table, values in ((User, users), (Method, methods), (Submission, rows)):
            session.execute(insert(table), values)


@dataclass
class Server:
    url: str
    token: str
    peak_mb: float | None = None
    """Known once it has stopped."""


@contextmanager
def serving(address: str, dataset: Path, task: str, submissions: int) -> Iterator[Server]:
    """A server for one data set and task, on an empty database that gets made-up submissions."""
    with database.opened(address) as db:
        benchmark = benchmarks.register(db, dataset, task)
        if submissions:
            fill(db, benchmark, submissions)
        user = accounts.sign_up(db, Settings(), "runner", accounts.new_secret(), "", "")
        token = accounts.create_token(db, user, "benchmark")
    flags = "--database", address, "--port=0", "--submissions-per-day=100", "--json"
    process, server = Process(*SIXDOF, "serve", *flags), Server("", token)
    try:
        server.url = json.loads(process.read_line())["url"]
        yield server
    finally:
        server.peak_mb = process.wait(stop=True).peak_mb


def report(label: str, work: Callable[[int], object], runs: int) -> None:
    times = [1000 * time_call(partial(work, k)).seconds for k in range(runs)]
    slow = statistics.quantiles(times, n=20, method="inclusive")[-1]
    print(f"| {label} | {runs} | {statistics.median(times):.0f} ms | {slow:.0f} ms |", flush=True)


def measure(url: str, token: str, results: Path, requests: int) -> None:
    def from_python(k: int) -> None:
        traits = {"modality": "rgb", "unseen": True}
        sixdof.submit_results(results, url, token=token, method=f"Python {k}", **traits)

    def from_command(k: int) -> None:
        words = ["submit", results, "--server", url, "--token", token, "--method", f"Command {k}"]
        time_process(*SIXDOF, *words, "--modality=rgb", "--seen")

    print("| Request | Runs | Median | 95th percentile |\n" + "|---" * 4 + "|")
    from_python(-1)  # The server loads the ground truth as it starts.
    report("LM-O upload to score, from Python", from_python, 10)
    report("The same by `sixdof submit`", from_command, 5)
    with httpx2.Client(base_url=url) as client:
        for label, path in PAGES.items():
            report(label, lambda _, path=path: client.get(path).raise_for_status(), requests)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--database", help="An empty one. Default: a temporary SQLite file.")
    parser.add_argument("--submissions", type=int, default=10_000, help="At least 5,000.")
    parser.add_argument("--requests", type=int, default=200)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        address = options.database or f"{folder}/server.db"
        lmo, results = options.data / "replay/lmo", options.data / "results/megapose_lmo-test.csv"
        with serving(address, lmo, "localization", options.submissions) as server:
            measure(server.url, server.token, results, options.requests)


if __name__ == "__main__":
    main()
