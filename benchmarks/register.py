"""`sixdof.register` beside Open3D's correspondence RANSAC, on the same problems in one run.

    python benchmarks/register.py MESH [--peer]

A problem is 1,000 vertices of the mesh under a random similarity, with 1 mm of noise. Wrong
correspondences lead to other vertices. It is solved if the rotation is within 2 degrees.
"""

import argparse
import time
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

import sixdof

PROBLEMS, POINTS, NOISE_MM = 100, 1000, 4.0


def problem(vertices, wrong, scale, random):
    source = vertices[random.choice(len(vertices), POINTS, replace=False)]
    matched, mistaken = source.copy(), random.permutation(POINTS)[: round(wrong * POINTS)]
    matched[mistaken] = vertices[random.integers(len(vertices), size=len(mistaken))]
    R, s = Rotation.from_quat(random.normal(size=4)), random.uniform(0.5, 2) if scale else 1
    target = s * R.apply(matched) + random.uniform(-500, 500, 3) + random.normal(size=source.shape)
    return source, target, R


def ours(solver):
    def solve(source, target, scale):
        found = solver(source, target, NOISE_MM, scale, strict=False)
        return found.R if found.solved else None

    return solve


def open3d_ransac(source, target, scale):
    import open3d

    tools, vectors = open3d.pipelines.registration, open3d.utility
    found = tools.registration_ransac_based_on_correspondence(
        *(open3d.geometry.PointCloud(vectors.Vector3dVector(x)) for x in (source, target)),
        vectors.Vector2iVector(np.arange(POINTS).repeat(2).reshape(-1, 2)),
        NOISE_MM,
        tools.TransformationEstimationPointToPoint(scale),
        3,
        [tools.CorrespondenceCheckerBasedOnDistance(NOISE_MM)],
        tools.RANSACConvergenceCriteria(40_000, 0.99),
    )
    A = found.transformation[:3, :3]
    return A / np.cbrt(np.linalg.det(A))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mesh", type=Path)
    parser.add_argument("--peer", action="store_true", help="Also run Open3D.")
    options = parser.parse_args()
    vertices = sixdof.read_mesh(options.mesh).vertices
    methods = {"register": ours(sixdof.register), "fit_ransac": ours(sixdof.fit_ransac)}
    methods |= {"Open3D": open3d_ransac} if options.peer else {}
    print(
        "| Wrong | Scale | Method | Solved | Refused | ms | Times `register` |\n" + "|---" * 7 + "|"
    )
    for wrong, scale in ((0.5, True), (0.95, True), (0.99, False), (1.0, True), (1.0, False)):
        random = np.random.default_rng(0)
        problems, first = [problem(vertices, wrong, scale, random) for _ in range(PROBLEMS)], None
        for name, solve in methods.items():
            solve(*problems[0][:2], scale)
            start = time.perf_counter()
            found = [solve(source, target, scale) for source, target, _ in problems]
            ms = (time.perf_counter() - start) / PROBLEMS * 1000
            first = first or ms
            solved = sum(
                R is not None and np.trace(R.T @ true.as_matrix()) > 1 + 2 * np.cos(np.radians(2))
                for R, (_, _, true) in zip(found, problems, strict=True)
            )
            cells = f"{wrong:.0%}", "unknown" if scale else "known", name, solved
            cells += sum(R is None for R in found), f"{ms:.2f}", f"{ms / first:.1f}"
            print("| " + " | ".join(map(str, cells)) + " |", flush=True)


if __name__ == "__main__":
    main()
