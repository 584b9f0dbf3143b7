"""Time and peak memory of the commands as generated inputs grow.

    python benchmarks/scaling.py

Needs Linux or macOS.
"""

import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SIZES = (50, 500, 5000)
MOST_ESTIMATES = 100


def write_inputs(folder: Path) -> None:
    """One frame, linked again and again; its six instances estimated once, and 100 times."""
    import numpy as np

    import sixdof
    from sixdof.datasets import parts
    from sixdof.datasets.tabletop import tabletop_frame
    from sixdof.geometry import solids

    random = np.random.default_rng(0)
    models = {1: parts.bracket(), 2: parts.flange(), 3: parts.gear()}
    shot = tabletop_frame(models, [1, 2, 3] * 2, random)
    for images in SIZES:
        root = folder / str(images)
        sixdof.write_dataset(root, models, {1: [shot]})
        (root / "test_targets_bop19.json").unlink()
        for path in root.glob("test/*/*.json"):
            path.write_text(
                json.dumps(dict.fromkeys(range(images), json.loads(path.read_text())["0"]))
            )
        for path in list(root.glob("test/*/depth/*.png")):
            for im_id in range(1, images):
                path.with_stem(f"{im_id:06d}").hardlink_to(path)
        for each in (6, MOST_ESTIMATES):
            k = np.tile(np.arange(each) % 6, images)
            poses = sixdof.Pose(shot.poses.R[k], shot.poses.t[k] + random.normal(0, 8, (len(k), 3)))
            columns = 1, np.arange(len(k)) // each, np.array(shot.obj_ids)[k], random.random(len(k))
            sixdof.write_results(root / f"{each}.csv", sixdof.Results.from_arrays(*columns, poses))
    angles = np.linspace(0, np.pi, 500)
    ball = solids.revolve(
        np.c_[np.sin(angles) * (40 + 4 * np.sin(9 * angles)), 50 * np.cos(angles)], 1000
    )
    sixdof.write_mesh(folder / "million.ply", ball)


def measure(label: str, *arguments: object) -> None:
    start = time.perf_counter()
    command = [sys.executable, "-m", "sixdof", *map(str, arguments)]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"failed: {command}")
    megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    print(f"| {label} | {time.perf_counter() - start:.1f} s | {megabytes:.0f} MB |", flush=True)


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        # In another process, since a child's peak memory starts at that of its parent.
        writer = multiprocessing.Process(target=write_inputs, args=(folder,))
        writer.start()
        writer.join()
        print("| Job | Time | Peak |\n|---|---|---|")
        for task, each in (("localization", 6), ("detection", MOST_ESTIMATES)):
            for images in SIZES:
                root = folder / str(images)
                label = f"{task.title()}, {images:,} images, {each} estimates each"
                measure(label, "eval", root / f"{each}.csv", "--dataset", root, "--task", task)
        measure(
            "Prepare a mesh of a million faces",
            "prepare",
            folder / "million.ply",
            "--out",
            folder / "m.npz",
        )


if __name__ == "__main__":
    main()
