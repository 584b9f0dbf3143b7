"""Accuracy and time of the estimator on BOP data sets, beside Open3D and OpenCV in one run.

    python benchmarks/estimation.py DATASET... [--peers Open3D OpenCV] [--peer-images 15]

Each image goes to each method in turn, so all see the same load on the machine.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np

import sixdof
from sixdof.formats.targets import read_targets, write_targets


class Ours:
    def __init__(self, models: dict[int, sixdof.Model]) -> None:
        self.estimator = sixdof.Estimator(models)

    def __call__(self, frame: sixdof.Frame, counts: dict[int, int]) -> list[tuple]:
        found = self.estimator.estimate(frame.depth_mm, frame.camera, frame.rgb, count=counts)
        return [(one.obj_id, one.score, one.pose) for one in found]


def compare(root: Path, kinds: dict[str, type], slow_images: int) -> None:
    dataset = sixdof.Dataset(root)
    targets = read_targets(dataset.targets_path())
    images = [(s, i) for s in targets for i in targets[s]]
    models = dataset.models().load(sorted({o for s, i in images for o in targets[s][i]}))
    methods = {name: kind(models) for name, kind in kinds.items()}
    chosen = dict.fromkeys(kinds, images) | {"OpenCV": images[:: -(-len(images) // slow_images)]}
    rows, times = {name: [] for name in kinds}, {name: [] for name in kinds}
    for scene_id, im_id in images:
        frame = dataset.scene(scene_id).frame(im_id)
        for name, method in methods.items():
            if (scene_id, im_id) in chosen[name]:
                time.sleep(0.3)  # The peers' idle OpenMP threads spin for a while.
                start = time.perf_counter()
                found = method(frame, targets[scene_id][im_id])
                times[name].append(time.perf_counter() - start)
                rows[name] += [sixdof.Estimate(scene_id, im_id, *one) for one in found]
    for name in kinds:
        with tempfile.TemporaryDirectory() as folder:
            own = {
                s: {i: targets[s][i] for t, i in chosen[name] if t == s} for s, _ in chosen[name]
            }
            write_targets(Path(folder, "targets.json"), own)
            scores = sixdof.Scorer(dataset, targets=Path(folder, "targets.json")).score(rows[name])
        seconds = np.mean(times[name])
        print(
            f"| {root.parent.name}/{root.name} | {name} | {len(times[name])} | {scores.ar:.3f} | "
            f"{scores.ar_vsd:.3f} | {seconds:.3f} | {seconds / np.mean(times['sixdof']):.1f} |",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("datasets", nargs="+", type=Path)
    parser.add_argument("--peers", nargs="*", default=[], choices=["Open3D", "OpenCV"])
    parser.add_argument("--peer-images", type=int, default=15, help="The most that OpenCV gets.")
    options = parser.parse_args()
    kinds = {"sixdof": Ours}
    if options.peers:
        import registration_peers

        kinds |= {name: getattr(registration_peers, name) for name in options.peers}
    print(
        "| Data | Method | Images | AR | AR_VSD | s per image | Times ours |\n" + "|---" * 7 + "|"
    )
    for root in options.datasets:
        compare(root, kinds, options.peer_images)


if __name__ == "__main__":
    main()
