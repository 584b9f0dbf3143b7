"""What the estimator loses when counts are unknown, and how often it finds what is not there.

    python benchmarks/unknown_counts.py DATASET... --absent DATASET...

Absent objects are drawn from the models of the `--absent` data sets, without those that the frame
is annotated with, and each is searched for alone. Give only sets whose objects do not also stand
unannotated in the frames.
"""

import argparse
import resource
import sys
import time
from pathlib import Path

import numpy as np

import sixdof
from sixdof.formats.targets import read_targets

SEARCHES = 120


def prepared(root: Path) -> dict[int, sixdof.PreparedModel]:
    parts, slowest = {}, 0.0
    for obj_id, path in sixdof.Dataset(root).models().files.items():
        start = time.perf_counter()
        parts[obj_id] = sixdof.prepare_model(sixdof.read_model(path))
        slowest = max(slowest, time.perf_counter() - start)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (
        1e6 if sys.platform == "darwin" else 1e3
    )
    print(f"{root.name}: {len(parts)} objects, the slowest in {slowest:.2f} s; peak {peak:.0f} MB")
    return parts


def compare(root: Path, parts: dict[Path, dict], absent: list[Path]) -> str:
    dataset, estimator = sixdof.Dataset(root), sixdof.Estimator(parts[root])
    targets, random = read_targets(dataset.targets_path()), np.random.default_rng(0)
    images = [(s, i) for s in targets for i in targets[s]]
    given, unknown, invented = [], [], []
    for scene_id, im_id in images:
        scene, counts = dataset.scene(scene_id), targets[scene_id][im_id]
        frame, present = scene.frame(im_id), scene.annotations(im_id).obj_ids
        image = frame.depth_mm, frame.camera, frame.rgb
        for rows, count in ((given, counts), (unknown, dict.fromkeys(counts))):
            found = estimator.estimate(*image, count=count)
            rows += [sixdof.Estimate(scene_id, im_id, d.obj_id, d.score, d.pose) for d in found]
        others = [p for a in absent for i, p in parts[a].items() if a != root or i not in present]
        for k in random.permutation(len(others))[: -(-SEARCHES // len(images))]:
            invented.append(bool(sixdof.Estimator(others[k]).estimate(*image)))
    recalls = [sixdof.score(rows, dataset).per_threshold["mssd"][1] for rows in (given, unknown)]
    return (
        f"| {root.parent.name}/{root.name} | {recalls[0]:.3f} | {recalls[1]:.3f} | "
        f"{sum(invented)} of {len(invented)} ({np.mean(invented):.1%}) |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("datasets", nargs="+", type=Path)
    parser.add_argument("--absent", nargs="+", type=Path, required=True)
    options = parser.parse_args()
    parts = {root: prepared(root) for root in dict.fromkeys(options.absent + options.datasets)}
    print(
        "| Data | Recall, counts given | Counts unknown | Absent objects found |\n"
        + "|---" * 4
        + "|"
    )
    for root in options.datasets:
        print(compare(root, parts, options.absent), flush=True)


if __name__ == "__main__":
    main()
