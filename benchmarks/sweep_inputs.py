"""The generated inputs of `sweep.py`. Each is made on first use, and kept in the work folder."""

import json
import shutil
from collections.abc import Callable
from functools import wraps
from pathlib import Path

import numpy as np

import sixdof
from sixdof.datasets import parts
from sixdof.datasets.tabletop import tabletop_frame
from sixdof.formats.files import new_folder
from sixdof.formats.masks import Mask, write_mask
from sixdof.geometry import solids

Size = tuple[int, int]
VGA = 640, 480
MOST_ESTIMATES, DETECTIONS = 100, 12
SCENE = "test/000001"
DEPTH, RGB = f"{SCENE}/depth/000000.png", f"{SCENE}/rgb/000000.png"
CAMERA, MASK = f"{SCENE}/scene_camera.json", f"{SCENE}/mask_visib/000000_000000.png"


def kept(write: Callable[..., None]) -> Callable[..., Path]:
    """From a method that fills a new folder, one that gives the folder."""

    @wraps(write)
    def folder_of(self: "Inputs", *sizes: object) -> Path:
        folder = self.work / "-".join(map(str, [write.__name__, *np.hstack(sizes)]))
        if not folder.exists():
            with new_folder(folder) as partial:
                write(self, partial, *sizes)
        return folder

    return folder_of


class Inputs:
    def __init__(self, work: Path) -> None:
        self.work = work

    @kept
    def table(self, root: Path, size: Size) -> None:
        """A data set of one frame, with two each of three parts."""
        models = {1: parts.bracket(), 2: parts.flange(), 3: parts.gear()}
        _write_table(root, models, [1, 2, 3] * 2, size)

    @kept
    def images(self, root: Path, count: int) -> None:
        """The 640x480 table again and again, in one scene."""
        source = self.table(VGA)
        shutil.copytree(source, root, dirs_exist_ok=True)
        for path in list((root / SCENE).glob("*/*.png")):
            for im_id in range(1, count):
                path.with_name(f"{im_id:06d}{path.name[6:]}").hardlink_to(path)
        for path in [*root.glob("*_targets_*.json"), *(root / SCENE).glob("*.json")]:
            path.write_text(json.dumps(_repeated(json.loads(path.read_text()), count)))
        _write_poses(root, count)
        random = np.random.default_rng(0)
        true = json.loads((source / SCENE / "scene_gt_coco.json").read_text())["annotations"]
        detections = [
            {"scene_id": 1, "image_id": im_id, "category_id": one["category_id"]}
            | {"score": round(random.random(), 4), "segmentation": one["segmentation"]}
            | {"bbox": np.abs(one["bbox"] + random.normal(0, 4, 4)).round(1).tolist()}
            for im_id in range(count)
            for one in true * (DETECTIONS // len(true))
        ]
        (root / "detections.json").write_text(json.dumps(detections))

    @kept
    def mesh(self, root: Path, faces: int) -> None:
        """A frame with three of a rippled, dented ball. Its `models_eval` has all the faces too."""
        rings = round((faces / 4) ** 0.5)
        angles = np.linspace(0, np.pi, rings + 2)
        profile = np.c_[np.sin(angles) * (40 + 4 * np.sin(9 * angles)), -50 * np.cos(angles)]
        ball = solids.revolve(profile.round(9), 2 * rings)
        x, y, z = ball.vertices.T
        dented = np.c_[x + 0.004 * y**2, 0.7 * y + 0.004 * z**2, z]
        _write_table(root, {1: sixdof.Model(sixdof.Mesh(dented, ball.faces))}, [1] * 3, VGA)

    @kept
    def bin(self, root: Path, instances: int) -> None:
        """One 1024x1024 frame of a heap of brackets."""
        plan = sixdof.ScenePlan("bin", 1, 1, instances, camera_of((1024, 1024)))
        sixdof.synthesize(root, [parts.bracket()], plan)
        _write_poses(root, 1)

    @kept
    def views(self, root: Path, count: int, size: Size) -> None:
        """Masked and posed views all round a bracket."""
        plan = sixdof.ScenePlan("views", frames=count, camera=camera_of(size))
        sixdof.synthesize(root, [parts.bracket()], plan)

    @kept
    def kitchen(self, root: Path, size: Size) -> None:
        """A NOCS frame of four household objects, with the first one's mask and box as files."""
        plan = sixdof.ScenePlan("table", 1, 1, 4, camera_of(size))
        sixdof.synthesize(root, plan=plan, shapes=4, format="nocs")
        first = sixdof.true_boxes(sixdof.NocsDataset(root)[0])[0]
        write_mask(root / "mask.png", Mask.of(first.instance.mask))
        np.savetxt(root / "pose.txt", first.box.pose.as_matrix())
        np.savetxt(root / "size.txt", first.box.size_mm[None], delimiter=",")

    @kept
    def kitchens(self, root: Path, count: int) -> None:
        """The 640x480 kitchen again and again."""
        shutil.copytree(self.kitchen(VGA), root, dirs_exist_ok=True)
        for path in [*root.glob("real_test/*/0000_*"), *root.glob("gts/*/*_0000.pkl")]:
            for k in range(1, count):
                path.with_name(path.name.replace("0000", f"{k:04d}")).hardlink_to(path)

    @kept
    def nocs_results(self, root: Path, count: int) -> None:
        """Six boxes in each image, and a disturbed prediction of each."""
        random = np.random.default_rng(0)

        def turned(spread: float, t: np.ndarray) -> sixdof.Pose:
            q = np.c_[random.normal(0, spread, (6, 3)), np.ones(6)]
            return sixdof.Pose.from_quaternion(q, t, order="xyzw")

        def image() -> dict[str, list]:
            true = turned(1, random.normal((0, 0, 1), 0.2, (6, 3)))
            found = true @ turned(0.04, random.normal(0, 0.015, (6, 3)))
            scales, classes = random.uniform(0.05, 0.3, (6, 3)), random.integers(1, 7, 6)
            columns = {"gt_RTs": true.as_matrix(), "gt_scales": scales, "gt_class_ids": classes}
            columns |= {"pred_RTs": found.as_matrix(), "pred_class_ids": classes}
            columns |= {"pred_scales": scales * random.uniform(0.9, 1.1, (6, 3))}
            columns |= {"pred_scores": random.random(6)}
            return {key: values.round(6).tolist() for key, values in columns.items()}

        (root / "results.json").write_text(json.dumps({"images": [image() for _ in range(count)]}))


def camera_of(size: Size) -> sixdof.Camera:
    width, height = size
    return sixdof.Camera.from_intrinsics(width, width, width / 2, height / 2, width, height)


def correspondences(count: int) -> tuple[np.ndarray, np.ndarray]:
    """Points under a similarity, nine in ten of them wrongly matched."""
    random = np.random.default_rng(0)
    source = random.uniform(-50, 50, (count, 3))
    target = sixdof.Pose.from_axis_angle((1, 2, 3), 70, (10, 0, 500)).apply(2 * source)
    target[count // 10 :] = np.roll(target[count // 10 :], 1, axis=0)
    return source, target + random.normal(0, 0.2, source.shape)


def _write_table(root: Path, models: dict, obj_ids: list[int], size: Size) -> None:
    shot = tabletop_frame(models, obj_ids, np.random.default_rng(0), size)
    sixdof.write_dataset(root, models, {1: [shot]})
    sixdof.annotate_dataset(root, overwrite=["info"])
    _write_poses(root, 1)


def _repeated(content: list | dict, count: int) -> list | dict:
    """A targets file, a COCO file or a scene's table, with image 0 as each image."""
    if isinstance(content, list):
        return [row | {"im_id": k} for k in range(count) for row in content]
    if "annotations" not in content:
        return dict.fromkeys(range(count), content["0"])
    annotations = [one | {"image_id": k} for k in range(count) for one in content["annotations"]]
    return content | {
        "images": [content["images"][0] | {"id": k} for k in range(count)],
        "annotations": [one | {"id": k} for k, one in enumerate(annotations, 1)],
    }


def _write_poses(root: Path, images: int) -> None:
    """Disturbed poses: in `poses.csv` one for each instance, and in `many.csv` 100 an image."""
    obj_ids, true = sixdof.Dataset(root).scene(1).annotations(0)
    random = np.random.default_rng(0)
    for name, each in (("poses.csv", len(obj_ids)), ("many.csv", MOST_ESTIMATES)):
        k = np.tile(np.arange(each) % len(obj_ids), images)
        t = true.t[k] + random.normal(0, 8, (len(k), 3))
        columns = 1, np.arange(len(k)) // each, obj_ids[k], random.random(len(k)).round(6)
        poses = sixdof.Pose(true.R[k].round(6), t.round(3))
        sixdof.write_results(root / name, sixdof.Results.from_arrays(*columns, poses))
