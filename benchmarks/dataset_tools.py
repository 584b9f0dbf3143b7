"""The data set tools: annotation beside the official scripts, synthesis, and its sensor model.

    python benchmarks/dataset_tools.py DATA [--peer 'python bop_toolkit/scripts/{script}.py']
                                       [--only annotation|synthesis|sensor]

DATA holds `replay/lmo` and `real/`. Commands are timed as whole processes, with kernels compiled.
"""

import argparse
import json
import shlex
import shutil
import statistics
import tempfile
from pathlib import Path

from timing import SIXDOF, time_process, with_bop_path


def bare_copy(source, root):
    shutil.rmtree(root, ignore_errors=True)
    return shutil.copytree(source, root, ignore=shutil.ignore_patterns("scene_gt_*", "mask*"))


def annotate_lmo(data, work):
    """Masks, GT info and COCO of a copy of LM-O."""
    root = bare_copy(data / "replay/lmo", work / "lmo")
    return time_process(*SIXDOF, "dataset", "annotate", root)


def official_annotation(peer, data, work):
    """The seconds that each of the three official scripts takes for the same."""
    bare_copy(data / "replay/lmo", work / "lmo")
    commands = [shlex.split(peer.format(script=f"calc_gt_{s}")) for s in ("info", "masks", "coco")]
    return [
        time_process(*words, "--dataset", "lmo", env=with_bop_path(work), cwd=work).seconds
        for words in commands
    ]


def annotation(options, work):
    source, root = options.data / "replay/lmo", work / "lmo"
    runs = [annotate_lmo(options.data, work) for _ in range(6)][1:]
    ours = statistics.median(one.seconds for one in runs)
    pairs = [
        json.loads(path.read_text())
        for path in (
            root / "test/000002/scene_gt_info.json",
            options.data / "expected/lmo_scene_gt_info.json",
        )
    ]
    pairs = [pair for key in pairs[1] for pair in zip(pairs[0][key], pairs[1][key], strict=True)]
    pixels = max(abs(a["px_count_all"] / b["px_count_all"] - 1) for a, b in pairs)
    fraction = max(abs(a["visib_fract"] - b["visib_fract"]) for a, b in pairs)
    print(f"Masks, GT info and COCO: {ours:.2f} s, {runs[0].peak_mb:.0f} MB")
    print(f"Largest difference: px_count_all {pixels:.2%}, visib_fract {fraction:.4f}")
    shutil.rmtree(bare_copy(source, root) / "models_eval")
    for path in (root / "models/models_info.json", root / "test_targets_bop19.json"):
        path.unlink()

    def seconds(*words):
        return time_process(*SIXDOF, "dataset", *words).seconds

    whole = seconds("annotate", root)
    print(f"With model info, symmetries, evaluation meshes and targets too: {whole:.2f} s")
    print(f"Check: {seconds('check', root):.2f} s")
    print(f"To WebDataset: {seconds('convert', root, work / 'wds', '--to', 'webdataset'):.2f} s")
    if options.peer:
        times = official_annotation(options.peer, options.data, work)
        print(
            f"Official: {' + '.join(f'{t:.1f}' for t in times)} s, {sum(times) / ours:.1f} and "
            f"{sum(times) / whole:.1f} times ours"
        )


def synthesis(options, work):
    for k, objects in enumerate((["--parts", 10], [options.data / "replay/lmo/models"])):
        flags = *objects, "--scenes", 8, "--frames", 25, "--objects", 10, "--json"
        run = time_process(*SIXDOF, "synth", *flags, "--out", work / f"synth{k}")
        done = json.loads(run.output)
        print(
            f"{objects[0]}: {200 / done['rendering_seconds']:.0f} frames a second; "
            f"{200 / run.seconds:.0f} for the whole command"
        )


def sensor(options, work):
    import numpy as np

    import sixdof
    from sixdof.formats.images import read_mask
    from sixdof.render.depth import for_opencv_pixels

    real, sets = sixdof.Dataset(options.data / "real/lm"), {}
    sets["real/lm"], camera = real, real.scene(6).frame(0).camera
    others = sixdof.Dataset(options.data / "replay/lmo").models().load()
    for noise in (0, 1, 2):
        plan = sixdof.ScenePlan("table", 12, 5, 8, camera, noise=noise)
        sixdof.synthesize(work / f"noise{noise}", others | real.models().load(), plan)
        sets[f"Synthetic, noise {noise}"] = sixdof.Dataset(work / f"noise{noise}")
    print("| The cat in | Distance (mm) | Depth missing | Depth error (mm) | AR |")
    model = real.models().load()[6]
    estimator = sixdof.Estimator({6: model})
    for name, dataset in sets.items():
        rows, measures = [], []
        for scene_id in dataset.scene_ids:
            scene = dataset.scene(scene_id)
            for im_id in scene.im_ids:
                frame, (obj_ids, poses) = scene.frame(im_id), scene.annotations(im_id)
                k = obj_ids.tolist().index(6)
                found = estimator.estimate(frame.depth_mm, frame.camera, frame.rgb, count=1)
                rows += [sixdof.Estimate(scene_id, im_id, 6, one.score, one.pose) for one in found]
                true = sixdof.render_depth(model.mesh, poses[k], for_opencv_pixels(frame.camera))
                mask = read_mask(scene.path / f"mask_visib/{im_id:06d}_{k:06d}.png") & (true > 0)
                gaps = (frame.depth_mm - true)[mask & (frame.depth_mm > 0)]
                if len(gaps) > 100:
                    error = 1.48 * np.median(np.abs(gaps - np.median(gaps)))
                    measures.append((np.median(true[mask]), 1 - len(gaps) / mask.sum(), error))
        distance, missing, error = np.mean(measures, axis=0)
        recall = sixdof.score(rows, dataset).per_object[6].ar
        print(
            f"| {name} | {distance:.0f} | {missing:.1%} | {error:.1f} | {recall:.3f} |", flush=True
        )


def main():
    jobs = {job.__name__: job for job in (annotation, synthesis, sensor)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=lambda text: Path(text).resolve())
    parser.add_argument("--peer", help="The official toolkit's command, with {script} in it.")
    parser.add_argument("--only", choices=list(jobs))
    options = parser.parse_args()
    for name in [options.only] if options.only else jobs:
        with tempfile.TemporaryDirectory() as work:
            jobs[name](options, Path(work))


if __name__ == "__main__":
    main()
