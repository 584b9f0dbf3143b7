"""The estimator on generated parts that are known to be hard, and its set-up costs.

    python benchmarks/hard_parts.py [--pictures FOLDER]

Each case is ten frames of three instances on a table, with depth noise of 0.1% of the distance.
"""

import argparse
import time
from pathlib import Path

import numpy as np

import sixdof
from sixdof.datasets import parts
from sixdof.datasets.tabletop import tabletop_frame
from sixdof.geometry import solids

FRAMES, INSTANCES = 10, 3
PLATE = [(0, 0), (90, 0), (90, 25), (55, 35), (45, 60), (0, 60)]


def resized(model: sixdof.Model, diameter_mm: float) -> sixdof.Model:
    factor = diameter_mm / model.diameter_mm
    return sixdof.Model(sixdof.Mesh(model.mesh.vertices * factor, model.mesh.faces))


def plate(thickness: float) -> sixdof.Model:
    return sixdof.Model(solids.extrude(PLATE, thickness))


def hex_key(thickness: float) -> sixdof.Model:
    t = thickness
    return sixdof.Model(solids.extrude([(0, 0), (120, 0), (120, t), (t, t), (t, 40), (0, 40)], t))


def pinned_flange(pin_mm: float) -> sixdof.Model:
    """Round but for one pin."""
    pin = solids.revolve([(0, 0), (pin_mm / 2, 0), (pin_mm / 2, pin_mm), (0, pin_mm)], 16)
    return sixdof.Model(solids.join(parts.flange().mesh, solids.moved(pin, (29, 0, 10))))


CASES = {
    "Bracket, 100 mm": (parts.bracket(), {}),
    "Bracket, 20 mm": (resized(parts.bracket(), 20), {}),
    "Bracket, 1 m": (resized(parts.bracket(), 1000), {}),
    "Bracket, 1280x960": (parts.bracket(), {"size": (1280, 960)}),
    "Flat: plate 8 mm thick": (plate(8), {}),
    "Flat: plate 4 mm thick": (plate(4), {}),
    "Flat: plate 2 mm thick": (plate(2), {}),
    "Flat: plate 1 mm thick": (plate(1), {}),
    "Thin: hex key 8 mm": (hex_key(8), {}),
    "Thin: hex key 4 mm": (hex_key(4), {}),
    "Near-symmetric: flange, 12 mm pin": (pinned_flange(12), {}),
    "Near-symmetric: flange, 5 mm pin": (pinned_flange(5), {}),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pictures", type=Path, help="Save each case's first frame here.")
    options = parser.parse_args()
    sixdof.Estimator(parts.gear())  # Loads the kernels.
    print("| Case | Recall at MSSD < 0.1 d | s per image | s to prepare |\n" + "|---" * 4 + "|")
    for number, (name, (model, settings)) in enumerate(CASES.items()):
        start = time.perf_counter()
        estimator = sixdof.Estimator(model)
        preparing, seconds, right = time.perf_counter() - start, 0.0, 0
        random = np.random.default_rng(number)
        for index in range(FRAMES):
            truth = tabletop_frame({1: model}, [1] * INSTANCES, random, **settings)
            start = time.perf_counter()
            found = estimator.estimate(truth.frame.depth_mm, truth.frame.camera, count=INSTANCES)
            seconds += time.perf_counter() - start
            poses = [one.pose for one in found]
            for pose in truth.poses:
                right += (sixdof.mssd(poses, pose, model) < 0.1 * model.diameter_mm).any()
            if options.pictures and not index:
                picture = sixdof.draw_overlay(truth.frame, [model.mesh] * len(poses), poses)
                sixdof.write_image(options.pictures / f"{number:02d}.png", picture)
        recall = right / (FRAMES * INSTANCES)
        print(f"| {name} | {recall:.2f} | {seconds / FRAMES:.2f} | {preparing:.2f} |", flush=True)


if __name__ == "__main__":
    main()
