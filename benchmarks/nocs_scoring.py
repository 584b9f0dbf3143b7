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
import tempfile
from itertools import cycle, islice
from pathlib import Path

import numpy as np
from timing import time_call, time_process

import sixdof

IMAGES = 2754


def compare(results: Path, peer: str | None) -> tuple[float, float, float | None]:
    """The seconds of our first call, of a later one, and of the peer's."""
    given = json.loads(results.read_text())["images"]
    images = [
        {key: np.array(value) for key, value in one.items()} for one in islice(cycle(given), IMAGES)
    ]
    times = [time_call(lambda: sixdof.score_nocs(images, dense=True)).seconds for _ in range(4)]
    theirs = None
    if peer:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "results.pkl")
            path.write_bytes(pickle.dumps(images))
            theirs = float(time_process(*shlex.split(peer), path).output.split()[-1])
    return times[0], statistics.median(times[1:]), theirs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("--peer")
    options = parser.parse_args()
    first, ours, peer = compare(options.results, options.peer)
    print(f"sixdof, four variants: {ours:.2f} s ({first:.2f} s for the first call, with imports)")
    if peer:
        print(f"published code, one variant: {peer:.1f} s ({peer / ours:.0f}x)")


if __name__ == "__main__":
    main()
