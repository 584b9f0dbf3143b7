"""Estimation on a Dask cluster on loopback: one worker against two, with one thread each.

    python benchmarks/cluster.py DATASET

Each time is that of a whole command, on workers that have loaded their kernels.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from distributed import LocalCluster

import sixdof


def estimate(dataset: Path, *flags: str) -> tuple[float, np.ndarray]:
    """Seconds, and the results without their times."""
    with tempfile.TemporaryDirectory() as folder:
        out, start = Path(folder, "r.csv"), time.perf_counter()
        command = [sys.executable, "-m", "sixdof", "estimate", "--dataset", dataset, "--out", out]
        subprocess.run([*command, *flags], check=True, capture_output=True)
        return time.perf_counter() - start, sixdof.read_results(out).table[:, :-1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    dataset = parser.parse_args().dataset
    estimate(dataset, "--effort", "0.05")
    runs = {"Local, 2 threads": estimate(dataset, "--threads", "2")}
    for count in (1, 2):
        with LocalCluster(
            n_workers=count, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
        ) as cluster:
            flags = "--scheduler", cluster.scheduler_address
            estimate(dataset, "--effort", "0.05", *flags)
            runs[f"{count} worker{'s' * (count > 1)}"] = estimate(dataset, *flags)
    print("| Run | Time | Faster than one worker | Same poses |\n|---|---|---|---|")
    for name, (seconds, poses) in runs.items():
        same = np.array_equal(poses, runs["1 worker"][1])
        print(f"| {name} | {seconds:.1f} s | {runs['1 worker'][0] / seconds:.2f}x | {same} |")


if __name__ == "__main__":
    main()
