"""Poses from one example, and boxes with nothing known, beside a plain PCA box.

    python benchmarks/open_set.py DATA [--dinov2]

On the real cans, bottles and mugs of DATA, and on noisy renders of their scans dropped on a table,
of which four in five start upright. Masks are true. Each instance is matched to every other one of
its category. The PCA box takes as y the axis whose length has the rank that y has in the example,
pointing up in the image. Rotation errors are NOCS's, except that a can is right either way up.
"""

import argparse
import dataclasses
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
from category import CATEGORIES, handle, nocs_instances, scans, ycb_instances
from msgspec.structs import replace

import sixdof
from sixdof.category.accuracy import box_error
from sixdof.evaluate.nocs_measures import exact_ious
from sixdof.geometry.solids import moved
from sixdof.synth.stage import set_stage, shoot

NAMES, VIEWS = ("bottle", "can", "mug"), 3


def renders(data, seed):
    for number, (name, given) in enumerate(scans(data)):
        mesh = moved(given, -given.center)
        for k in range(VIEWS * (name in NAMES)):
            plan = sixdof.ScenePlan(objects=1, seed=seed + number)
            stage = set_stage({1: mesh}, plan, k, 1.0 if k == 0 else 0.73)
            shot = shoot(dataclasses.replace(stage, radius_mm=280), plan, k, 0)
            frame, mask, (box,) = shot.frame, shot.owners == 0, shot.boxes([mesh])
            shows = name != "mug" or handle(shot.true_depth_mm, frame.camera, mask, box)
            yield (number, k), (name, frame, mask, box, shows)


def pca_box(frame, mask, rank=2):
    points = frame.camera.backproject(frame.depth_mm)[mask & (frame.depth_mm > 0)]
    axes = np.linalg.eigh(np.cov(points.T))[1]
    y, x = axes[:, rank] * -np.sign(axes[1, rank]), axes[:, 1 if rank == 2 else 2]
    R = np.c_[x, y, np.cross(x, y)]
    low, high = np.quantile(points @ R, (0.01, 0.99), axis=0)
    return sixdof.Box(sixdof.Pose(R, R @ (low + high) / 2), high - low)


def degrees(found, instance):
    name, _, _, true, shows = instance
    category = CATEGORIES[name]
    return box_error(found, true, replace(category, round=category.round or not shows)).degrees


def iou(found, instance):
    name, _, _, true, shows = instance
    columns = (np.array([x]) for x in (*found.as_nocs(), *true.as_nocs()))
    return exact_ious(*columns, np.array([name != "mug" or not shows]))[0]


def across(title, instances, dinov2):
    rows, seconds = defaultdict(list), []
    for (own, k), (name, frame, mask, box, _) in instances:
        if k:
            continue
        view, rank = (
            sixdof.ReferenceView(frame, mask, box.pose),
            np.argsort(box.size_mm).tolist().index(1),
        )
        methods = {"Geometry": False} | ({"With DINOv2": True} if dinov2 else {})
        examples = {
            label: sixdof.CategoryExample(view, box.size_mm, dinov2=on)
            for label, on in methods.items()
        }
        for (other, _), instance in instances:
            if other != own and instance[0] == name:
                _, shown, region, *_ = instance
                found = {"PCA box": pca_box(shown, region, rank)}
                for label, example in examples.items():
                    start = time.perf_counter()
                    found[label] = example.match(
                        shown.depth_mm, shown.camera, region, shown.rgb
                    ).box
                    seconds += [time.perf_counter() - start] * (label == "Geometry")
                for label, one in found.items():
                    rows[label].append(
                        (degrees(one, instance), iou(one, instance), NAMES.index(name))
                    )
    for label, values in rows.items():
        angles, ious, kinds = np.array(values).T
        cells = [f"{np.median(angles[kinds == k]):.1f}" for k in range(3)]
        cells += [
            f"{np.median(angles):.1f}",
            f"{angles.mean():.1f}",
            f"{(angles < 15).mean():.0%}",
            f"{ious.mean():.2f}",
        ]
        print(f"| {title}, {len(angles)} pairs | {label} | {' | '.join(cells)} |", flush=True)
    return np.median(seconds)


def unknown(title, instances):
    rows, seconds = defaultdict(list), []
    for _, instance in instances:
        _, frame, mask, *_ = instance
        rows["PCA box"].append(max(iou(pca_box(frame, mask, rank), instance) for rank in range(3)))
        (found,) = sixdof.discover_objects(frame.depth_mm, frame.camera, mask)
        rows["True mask"].append(iou(found.box, instance))
        start = time.perf_counter()
        everything = sixdof.discover_objects(frame.depth_mm, frame.camera)
        seconds.append(time.perf_counter() - start)
        rows["Own masks"].append(max((iou(one.box, instance) for one in everything), default=0))
    cells = " | ".join(f"{np.mean(values):.2f}" for values in rows.values())
    print(f"| {title} | {len(instances)} | {cells} | {np.median(seconds):.2f} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--dinov2", action="store_true")
    options = parser.parse_args()
    real = [
        *nocs_instances(options.data, ["real_test", "real_train"]),
        *ycb_instances(options.data),
    ]
    sets = {
        "Real": [((k, 0), one) for k, one in enumerate(real) if one[0] in NAMES],
        "Renders": list(renders(options.data, 100)),
    }
    print("| Nothing known | Objects | IoU: PCA box | True mask | Own masks | s a frame |")
    for title, instances in sets.items():
        unknown(title, instances)
    print(
        "\n| One example | Method | Median °: bottle | can | mug | all | Mean ° | Within 15° | "
        "IoU |"
    )
    seconds = [across(title, instances, options.dinov2) for title, instances in sets.items()]
    print(f"One match by geometry: {seconds[0]:.2f} s")


if __name__ == "__main__":
    main()
