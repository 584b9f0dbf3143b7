"""The category model's accuracy and speed on objects that it was not trained on.

    python benchmarks/category.py DATA [--model F] [--views N]

DATA holds `nocs/dataset` and `real/ycbv`. Scans are rendered alone, in uniformly random
orientations at 0.5 to 1.1 m, through the default depth sensor, and masks are true. A can is right
either way up; a mug whose handle is hidden counts as round. The category is given, except in the
last column.
"""

import argparse
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
from msgspec.structs import replace
from scipy.spatial.transform import Rotation

import sixdof
from sixdof.category.accuracy import MISSED, box_error, shares
from sixdof.category.shapes import NOCS_CATEGORIES
from sixdof.datasets.household import generate_shape
from sixdof.datasets.nocs_maps import shows_handle
from sixdof.formats.images import read_mask
from sixdof.formats.nocs_dataset import REAL_CAMERA
from sixdof.geometry.solids import moved
from sixdof.render.depth import for_opencv_pixels

CATEGORIES = {category.name: category for category in NOCS_CATEGORIES}
YCB = {1: "can", 4: "can", 6: "can", 5: "bottle", 12: "bottle", 13: "bowl", 14: "mug"}
Z_TO_Y = sixdof.Pose.from_axis_angle((1, 0, 0), -90)


def scans(data):
    """Categories and their meshes, with y up."""
    for path in sorted(data.glob("nocs/dataset/obj_models/*/*.obj")):
        mesh = sixdof.read_mesh(path, "m", textures=False)
        yield next(name for name in CATEGORIES if path.name.startswith(name)), mesh
    for obj_id, model in sixdof.Dataset(data / "real/ycbv").models().load(YCB).items():
        yield YCB[obj_id], moved(model.mesh, Z_TO_Y)


def renders(meshes, views):
    random = np.random.default_rng(1)
    for name, given in meshes:
        mesh = moved(given, -given.center)
        for _ in range(views):
            z = random.uniform(500, 1100) + (name == "laptop") * 300
            R = Rotation.from_quat(random.normal(size=4)).as_matrix()
            pose = sixdof.Pose(R, np.append(random.uniform(-0.15, 0.15, 2), 1) * z)
            true = sixdof.render_depth(mesh, pose, for_opencv_pixels(REAL_CAMERA))
            depth = sixdof.DepthSensor().measure(true, REAL_CAMERA.K[0, 0], random)
            box = sixdof.Box(pose, 2 * mesh.bounds[1])
            yield (
                name,
                sixdof.Frame(REAL_CAMERA, depth),
                true > 0,
                box,
                name != "mug" or handle(true, REAL_CAMERA, true > 0, box),
            )


def handle(depth, camera, mask, box):
    return shows_handle(sixdof.nocs_map(depth, camera, *box)[mask], box.size_mm)


def nocs_instances(data, splits):
    for split in splits:
        dataset = sixdof.NocsDataset(data / "nocs/dataset", split)
        for frame in dataset:
            for one, box, shows in sixdof.true_boxes(frame):
                name = dataset.categories[one.class_id - 1]
                yield (
                    name,
                    frame.frame,
                    one.mask,
                    box,
                    shows,
                )


def ycb_instances(data):
    dataset = sixdof.Dataset(data / "real/ycbv")
    for scene in map(dataset.scene, dataset.scene_ids):
        for im_id in scene.im_ids:
            frame = scene.frame(im_id)
            for k, (obj_id, pose) in enumerate(zip(*scene.annotations(im_id), strict=True)):
                if obj_id in YCB:
                    mesh = moved(dataset.models().load([obj_id])[obj_id].mesh, Z_TO_Y)
                    centered = pose @ Z_TO_Y.inverse() @ sixdof.Pose(np.eye(3), mesh.center)
                    box = sixdof.Box(centered, mesh.bounds[1] - mesh.bounds[0])
                    mask = read_mask(scene.path / f"mask_visib/{im_id:06d}_{k:06d}.png")
                    shows = handle(frame.depth_mm, frame.camera, mask, box)
                    yield YCB[obj_id], frame, mask, box, shows


def report(title, predictor, instances, by_category=False):
    errors, named, seconds = defaultdict(list), defaultdict(list), []
    for name, frame, mask, true, shows in instances:
        depth, camera = frame.depth_mm, frame.camera
        start = time.perf_counter()
        found = predictor.predict(depth, camera, mask, name)
        seconds.append(time.perf_counter() - start)
        hidden = name == "mug" and not shows
        category = replace(CATEGORIES[name], round=True) if hidden else CATEGORIES[name]
        error = box_error(found[0].box, true, category) if found else MISSED
        guessed = [one.category for one in predictor.predict(depth, camera, mask)] == [name]
        for row in [title] + [f"- {name}"] * by_category:
            errors[row].append(error)
            named[row].append(guessed)
    for row in sorted(errors, key=lambda row: (row != title, row)):
        cells = [f"{share:.1%}" for share in shares(errors[row]).values()]
        cells += [
            f"{np.median([e.degrees for e in errors[row]]):.1f}",
            f"{np.mean(named[row]):.1%}",
        ]
        print(f"| {row} | {len(errors[row])} | {' | '.join(cells)} |", flush=True)
    return seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", type=Path)
    parser.add_argument("--views", type=int, default=60, help="Of each scan.")
    options = parser.parse_args()
    data, predictor = options.data, sixdof.CategoryPredictor(options.model)
    print("| Objects | Count | 5° 5 cm | 10° 5 cm | Sides within 25% | Median ° | Category right |")
    print("|---" * 7 + "|")
    seconds = report("Renders of scans", predictor, renders(scans(data), options.views), True)
    random = np.random.default_rng([7, 7])
    laptops = [("laptop", generate_shape("laptop", random)) for _ in range(options.views)]
    report("Renders of new generated laptops", predictor, renders(laptops, 3))
    real = [*nocs_instances(data, ["real_test", "real_train"]), *ycb_instances(data)]
    report("Real frames", predictor, real)
    report("CAMERA25 frames", predictor, nocs_instances(data, ["val"]))
    median, slow = 1000 * np.quantile(seconds, (0.5, 0.95))
    print(f"\nOne object, on one core: {median:.1f} ms; 95% take under {slow:.1f} ms")


if __name__ == "__main__":
    main()
