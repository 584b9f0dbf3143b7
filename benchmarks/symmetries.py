"""`find_symmetries` on meshes with published labels, each after a random rigid move.

    python benchmarks/symmetries.py MODELS [--tolerance bop] [--seed N]

A label counts as found if some symmetry that was found moves no vertex over 5% of the diameter
from where the label does. Deviations are measured again, on 200,000 other points.
"""

import argparse
import time
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

import sixdof
from sixdof.formats.models import ModelFolder
from sixdof.geometry.remesh import scattered
from sixdof.geometry.solids import moved
from sixdof.geometry.surface import Surface


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path)
    parser.add_argument("--tolerance", default="bop")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    random, rows = np.random.default_rng(options.seed), []
    models = ModelFolder(options.models).load()
    sixdof.find_symmetries(next(iter(models.values())).mesh)  # Loads the kernels.
    print("| Object | Faces | Labels | Found | Worst label, of d | Worst found, of tolerance | s |")
    for obj_id, model in models.items():
        R = Rotation.from_quat(random.normal(size=4)).as_matrix()
        move = sixdof.Pose(R, random.uniform(-500, 500, 3))
        mesh = moved(model.mesh, move)
        start = time.perf_counter()
        report = sixdof.find_symmetries(mesh, options.tolerance)
        seconds, found = time.perf_counter() - start, report.model.symmetries.poses
        labels = move @ model.symmetries.poses @ move.inverse()
        gap = sixdof.mssd(labels[:: len(labels) // 20 + 1], sixdof.Pose.identity(), report.model)
        some = found[random.permutation(len(found))[:40]]
        points = np.r_[scattered(mesh.vertices[mesh.faces], 200_000, seed=9), mesh.vertices]
        worst = Surface(mesh).farthest(
            sixdof.Pose.stack([some, some.inverse()]), points[:: 1 + len(some) // 10]
        )
        rows.append((gap.max() / model.diameter_mm, worst / report.tolerance_mm, seconds))
        cells = obj_id, len(mesh.faces), len(labels), len(found), *(f"{x:.3f}" for x in rows[-1])
        print("| " + " | ".join(map(str, cells)) + " |", flush=True)
    gaps, worst, seconds = np.array(rows).T
    print(f"\nAll labels found on {(gaps < 0.05).sum()} of {len(rows)} meshes", end="; ")
    print(f"beyond the tolerance on {(worst > 1).sum()}; median {np.median(seconds):.2f} s")


if __name__ == "__main__":
    main()
