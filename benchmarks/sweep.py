"""Time and peak memory of every feature on a tiny input, a usual one and one ten times as large.

    python benchmarks/sweep.py [--work FOLDER] [--only PATTERN] [--cpu]
        [--data DATA] [--peer 'python bop_toolkit/scripts/{script}.py']
        [--nocs-peer COMMAND] [--open3d PYTHON]

"Command" is a whole process with its kernels compiled. "Python" is a call in a warm process. "HTTP"
is a request to a server on loopback: an upload until it is scored, or a page. Short runs are the
median of a few. "Peak" is the command's memory, and after a semicolon the server's at the largest
size. "Growth" is the time at the largest size over that at the usual one, by the way in which it
is highest. Needs the `synth` and `server` extras.
"""

import argparse
import itertools
import re
import shutil
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import httpx2
from server import serving
from sweep_cases import Case, Job, cases
from sweep_inputs import Inputs
from sweep_peers import comparisons
from timing import SIXDOF, Run, time_call, time_process

import sixdof

WAYS = "Command", "Python", "HTTP"
MOST_GROWTH = 12
_ENOUGH_SECONDS = 0.7


def median_run(run: Callable[[], Run], job: Job, out: Path, most: int = 5) -> Run:
    runs: list[Run] = []
    while len(runs) < most and sum(one.seconds for one in runs) < _ENOUGH_SECONDS:
        shutil.rmtree(out, ignore_errors=True)
        if job.before:
            job.before()
        runs.append(run())
    return sorted(runs)[(len(runs) - 1) // 2]


def over_http(job: Job, made: Inputs, out: Path) -> dict[str, Run]:
    dataset, task, results = job.upload or (job.board[0], "localization", None)
    methods = (f"Method {k}" for k in itertools.count())
    with (
        tempfile.TemporaryDirectory() as folder,
        serving(f"{folder}/server.db", dataset, task, job.board[1] if job.board else 0) as server,
        httpx2.Client(base_url=server.url) as client,
    ):

        def upload(path: Path) -> None:
            traits = {"method": next(methods), "modality": "rgb", "unseen": True}
            sixdof.submit_results(path, server.url, token=server.token, **traits)

        def page() -> None:
            client.get(f"/leaderboards/{task}?dataset={dataset.name}").raise_for_status()

        if results:  # Once one image is scored, the server has loaded its ground truth.
            upload(made.images(1) / results.name)
        request = partial(upload, results) if results else page
        run, runs = median_run(partial(time_call, request), job, out), {}
        if results and not job.words:
            words = *SIXDOF, "submit", results, "--server", server.url, "--token", server.token
            runs["Command"] = median_run(
                lambda: time_process(*words, "--modality=rgb", "--seen", "--method", next(methods)),
                job,
                out,
            )
    runs["HTTP"] = run._replace(peak_mb=server.peak_mb)
    # The work is the server's, so the client's CPU time would say nothing.
    return {way: one._replace(cpu_seconds=one.seconds) for way, one in runs.items()}


def measure(case: Case, made: Inputs, out: Path) -> dict[str, list[Run]]:
    runs: dict[str, list[Run]] = {way: [] for way in WAYS}
    for size in case.sizes:
        job = case.job(size)
        if job.call:
            if size == case.sizes[0]:  # Compiles the kernels, for the command too.
                median_run(partial(time_call, job.call), job, out, most=1)
            runs["Python"].append(median_run(partial(time_call, job.call), job, out))
        if job.words:
            command = partial(time_process, *SIXDOF, *job.words)
            runs["Command"].append(median_run(command, job, out))
        if job.upload or job.board:
            for way, run in over_http(job, made, out).items():
                runs[way].append(run)
    return runs


def figure(seconds: float) -> str:
    return f"{seconds:.0f}" if seconds >= 9.95 else f"{seconds:#.2g}"


def cells(case: Case, runs: dict[str, list[Run]], cpu: bool) -> list[str]:
    times = [[one.cpu_seconds if cpu else one.seconds for one in runs[way]] for way in WAYS]
    sizes = ("x".join(map(str, s)) if isinstance(s, tuple) else f"{s:,}" for s in case.sizes if s)
    peaks = [" / ".join(f"{one.peak_mb:.0f}" for one in runs["Command"])]
    peaks += [f"{one.peak_mb:.0f}" for one in runs["HTTP"][-1:]]
    growth = max((own[2] / own[1] for own in times if len(own) == 3), default=0)
    flagged = f"**{growth:.1f}, over {MOST_GROWTH}**" if growth > MOST_GROWTH else f"{growth:.1f}"
    return [
        f"`{case.feature}`",
        f"{' / '.join(sizes)} {case.grows}".strip(),
        *(" / ".join(map(figure, own)) for own in times),
        "; ".join(filter(None, peaks)),
        flagged if growth else "",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--work", type=Path, help="Keep the generated inputs here, for next time.")
    parser.add_argument("--only", default="", help="A pattern for rows, named as 'eval, faces'.")
    parser.add_argument("--cpu", action="store_true", help="CPU time, for a busy machine.")
    parser.add_argument("--data", type=Path, help="With `replay/`, `real/`, `results/`, `nocs/`.")
    parser.add_argument("--peer", help="The official toolkit's command, with {script} in it.")
    parser.add_argument("--nocs-peer", help="As --peer of nocs_scoring.py.")
    parser.add_argument("--open3d", help="A Python that can run estimation.py with Open3D.")
    options = parser.parse_args()
    commands = options.peer, options.nocs_peer, options.open3d
    if any(commands) and not options.data:
        parser.error("the peers run on --data")
    peers = comparisons(options.data.resolve(), *commands) if any(commands) else {}

    header = ["Feature", "Tiny / usual / ten times", *(f"{way} (s)" for way in WAYS)]
    header += ["Peak (MB)", "Growth", *["Peer"] * bool(peers)]
    print(f"| {' | '.join(header)} |\n" + "|---" * len(header) + "|", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        (work := (options.work or Path(folder)).resolve()).mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=work) as scratch:  # Hard links need one file system.
            made, out = Inputs(work), Path(scratch, "out")
            for case in cases(made, out):
                if not re.search(options.only, name := f"{case.feature}, {case.grows}"):
                    continue
                row = cells(case, measure(case, made, out), options.cpu)
                if name in peers:
                    label, theirs, ours = peers[name]()
                    row.append(f"{label}: {figure(theirs)} s, {theirs / ours:.1f} times ours")
                print(f"| {' | '.join(row + [''] * (len(header) - len(row)))} |", flush=True)


if __name__ == "__main__":
    main()
