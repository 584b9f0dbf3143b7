"""Time of NOCS scoring on the dense grid at REAL275's size, beside the published code.

    python benchmarks/nocs_scoring.py RESULTS.json [--peer COMMAND]

The images of RESULTS.json are repeated to 2,754. The peer's command gets the path of a pickled list
of them, scores it on SPD's grid, and prints as its last line the seconds that the call took.
"""

import argparse
import json
import pickle
import shlex
import statistics
import subprocess
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path

import numpy as np

import sixdof

IMAGES = 2754


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("--peer")
    options = parser.parse_args()
    given = json.loads(options.results.read_text())["images"]
    images = [
        {key: np.array(value) for key, value in one.items()} for one in islice(cycle(given), IMAGES)
    ]
    times = []
    for _ in range(4):
        start = time.perf_counter()
        sixdof.score_nocs(images, dense=True)
        times.append(time.perf_counter() - start)
    ours = statistics.median(times[1:])
    print(
        f"sixdof, four variants: {ours:.2f} s ({times[0]:.2f} s for the first call, with imports)"
    )
    if options.peer:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "results.pkl")
            path.write_bytes(pickle.dumps(images))
            out = subprocess.run(
                [*shlex.split(options.peer), path], capture_output=True, text=True, check=True
            )
        peer = float(out.stdout.split()[-1])
        print(f"published code, one variant: {peer:.1f} s ({peer / ours:.0f}x)")


if __name__ == "__main__":
    main()
