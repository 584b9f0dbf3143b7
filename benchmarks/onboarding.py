"""Models from reference views, and poses from one view, beside the CAD model.

    python benchmarks/onboarding.py DATA [--only real|bins|one-shot] [--plot F.png]

DATA holds `real/lm`. Its 16 references are evenly spaced in the sequence, and the other frames are
the test. Ten generated parts are each onboarded from 24 noisy views, and then found in bins.
"""

import argparse
import tempfile
import time
import warnings
from itertools import permutations
from pathlib import Path

import numpy as np

import sixdof
from sixdof.formats.images import read_mask
from sixdof.geometry.surface import Surface

PAIRS, ANGLES = 240, np.arange(0, 91, 15)


def references(data):
    scene = sixdof.Dataset(data / "real/lm").scene(6)
    return [
        sixdof.ReferenceView(
            scene.frame(i),
            read_mask(scene.path / f"mask_visib/{i:06d}_000000.png"),
            scene.annotations(i).poses[0],
            i,
        )
        for i in scene.im_ids
    ]


def real(data, work, offset=0):
    dataset, views = sixdof.Dataset(data / "real/lm"), references(data)
    chosen = (np.arange(16) * len(views) // 16 + offset).tolist()
    true = dataset.models().load()[6]
    rest = [view for k, view in enumerate(views) if k not in chosen]
    targets = work / "targets.json"
    targets.write_text(
        str([{"scene_id": 6, "im_id": v.name, "obj_id": 6, "inst_count": 1} for v in rest]).replace(
            "'", '"'
        )
    )

    def recall(model):
        estimator, rows = sixdof.Estimator(model), []
        for view in rest:
            found = estimator.estimate(
                view.frame.depth_mm, view.frame.camera, view.frame.rgb, count=1
            )
            rows += [sixdof.Estimate(6, view.name, 6, one.score, one.pose) for one in found]
        return sixdof.Scorer(dataset, targets=targets).score(rows).ar

    print("| Model | Views used | s to build | Surface seen | mm from CAD: seen, all | AR |")
    print(f"| CAD | | | | | {recall(true):.3f} |")
    sixdof.reconstruct([views[k] for k in chosen[:8]])  # Loads the kernels.
    unposed = [sixdof.ReferenceView(view.frame, view.mask) for view in views]
    for name, given in (("Posed views", views), ("Without poses", unposed)):
        start = time.perf_counter()
        built = sixdof.reconstruct([given[k] for k in chosen])
        seconds, mesh = time.perf_counter() - start, built.mesh
        if given is unposed:  # Into the annotated frame, by the mean over the views.
            pairs = [
                (
                    mesh.vertices[::99],
                    (views[chosen[k]].pose.inverse() @ pose).apply(mesh.vertices[::99]),
                )
                for k, pose in built.poses.items()
            ]
            move = sixdof.fit_umeyama(*map(np.concatenate, zip(*pairs, strict=True)), scale=False)
            mesh = mesh.with_vertices(move.pose.apply(mesh.vertices))
        gaps = Surface(true.mesh).nearest(mesh.vertices)[0]
        cells = len(built.poses), f"{seconds:.1f}", f"{built.seen_share:.0%}"
        cells += f"{gaps[mesh.seen].mean():.2f}, {gaps.mean():.2f}", f"{recall(mesh):.3f}"
        print(f"| {name} | {' | '.join(map(str, cells))} |", flush=True)


def bins(data, work):
    sixdof.synthesize(work / "views", plan=sixdof.ScenePlan("views", frames=24, seed=5), parts=10)
    sixdof.synthesize(work / "bins", plan=sixdof.ScenePlan("bin", 10, 2, 10, seed=5), parts=10)
    sixdof.onboard_dataset(work / "views", work / "models")
    for name, models in (("CAD", None), ("Onboarded", work / "models")):
        results = sixdof.estimate_dataset(sixdof.Dataset(work / "bins", models=models)).results
        scores = sixdof.score(results, work / "bins")
        each = " ".join(f"{own.ar:.2f}" for own in scores.per_object.values())
        print(f"Ten parts in bins, {name}: AR {scores.ar:.3f} ({each})", flush=True)


def one_shot(data, plot):
    views, model = references(data), sixdof.Dataset(data / "real/lm").models().load()[6]
    eyes = [-view.pose.R.T @ view.pose.t / np.linalg.norm(view.pose.t) for view in views]
    apart = {
        (a, b): np.degrees(np.arccos(eyes[a] @ eyes[b]))
        for a, b in permutations(range(len(views)), 2)
    }
    near = [pair for pair in apart if apart[pair] < ANGLES[-1]]
    chosen = sorted(
        near[k] for k in np.random.default_rng(0).choice(len(near), PAIRS * 2, replace=False)
    )
    rows, finders = [], {}
    sixdof.OneShot(views[0])  # Loads the kernels.
    for a, b in chosen:
        start = time.perf_counter()
        if a not in finders:
            finders = {a: sixdof.OneShot(views[a])}
            preparing, start = time.perf_counter() - start, time.perf_counter()
        frame = views[b].frame
        found = finders[a].find(frame.depth_mm, frame.camera, frame.rgb)
        seconds = preparing + time.perf_counter() - start
        right = (
            bool(found) and sixdof.mssd(found.pose, views[b].pose, model) < 0.1 * model.diameter_mm
        )
        rows.append(
            (apart[a, b], sixdof.rotation_error(views[a].pose, views[b].pose), right, seconds)
        )
    angles, turns, right, seconds = np.array(rows).T
    print(
        f"One shot: {np.median(seconds):.2f} s with the reference's preparation; at most "
        f"{seconds.max():.2f} s"
    )
    for name, values in (("Viewpoints", angles), ("Rotations", turns)):
        print(
            f"{name} up to 45 degrees apart: recall {right[values <= 45].mean():.3f} of "
            f"{(values <= 45).sum()}"
        )
    shares = [right[(angles >= low) & (angles < low + 15)].mean() for low in ANGLES[:-1]]
    print("By 15 degrees of viewpoint:", np.round(shares, 2))
    if plot:
        from matplotlib import pyplot

        _, axes = pyplot.subplots(figsize=(5.2, 2.8), layout="constrained")
        axes.plot(ANGLES[:-1] + 7.5, shares, "o-")
        axes.set(xticks=ANGLES, xlim=(0, 90), ylim=(0, 1.03), ylabel="Recall at MSSD < 0.1 d")
        axes.set(xlabel="Degrees between the two viewpoints")
        axes.grid(alpha=0.3)
        pyplot.savefig(plot, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", choices=["real", "bins", "one-shot"])
    parser.add_argument("--plot", type=Path, help="Needs Matplotlib.")
    options = parser.parse_args()
    warnings.simplefilter("ignore", sixdof.SixdofWarning)
    with tempfile.TemporaryDirectory() as work:
        for name, job in (("real", real), ("bins", bins)):
            if options.only in (None, name):
                job(options.data, Path(work))
    if options.only in (None, "one-shot"):
        one_shot(options.data, options.plot)


if __name__ == "__main__":
    main()
