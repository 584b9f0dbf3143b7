"""Shots written as a BOP or as a NOCS data set. Threads may write shots at once."""

import math
import pickle
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sixdof.datasets.derived import coco_annotations, info_entry
from sixdof.datasets.nocs_maps import shows_handle
from sixdof.datasets.visibility import silhouettes
from sixdof.errors import SixdofError
from sixdof.formats.bop_schema import CameraEntry, InfoEntry, PoseEntry
from sixdof.formats.coco import CocoAnnotation, CocoImage, write_coco_truth
from sixdof.formats.dataset_writer import AnnotatedFrame, write_frame
from sixdof.formats.files import write_bytes
from sixdof.formats.images import encode_png, write_depth
from sixdof.formats.json_files import write_json, write_json_by_id
from sixdof.formats.masks import MASK_KINDS, Mask, mask_name, write_mask
from sixdof.formats.meshes import write_mesh
from sixdof.formats.models import write_models
from sixdof.formats.nocs_dataset import BACKGROUND, CATEGORIES_FILE, decode_coordinates
from sixdof.formats.nocs_results import CLASS_NAMES
from sixdof.formats.scene import Scene
from sixdof.formats.targets import SceneTargets, Targets, target_counts, write_targets
from sixdof.geometry.camera import Camera
from sixdof.geometry.model import Model
from sixdof.geometry.remesh import evaluation_mesh
from sixdof.geometry.solids import moved
from sixdof.parallel import run_jobs
from sixdof.render.depth import for_opencv_pixels
from sixdof.symmetry.finder import find_symmetries
from sixdof.synth.objects import Thing
from sixdof.synth.stage import Shot, Stage, viewing_distance

_LARGEST_PIXEL = 65535
_FARTHEST_IN_DISTANCES = 4.0


class _Entries(NamedTuple):
    camera: CameraEntry
    truth: list[PoseEntry]
    info: list[InfoEntry]
    coco: list[CocoAnnotation]


class BopWriter:
    upright, written = 0.0, _Entries

    def __init__(
        self, root: Path, split: str | None, things: Mapping[int, Thing], camera: Camera
    ) -> None:
        self._root, self.split, self._things, self._camera = root, split or "test", things, camera

    def write_shot(self, stage: Stage, scene_id: int, im_id: int, shot: Shot) -> _Entries:
        folder, camera = self._root / self.split / f"{scene_id:06d}", self._camera
        farthest = _FARTHEST_IN_DISTANCES * viewing_distance(stage, camera)
        scale = 10.0 ** math.ceil(math.log10(farthest / _LARGEST_PIXEL))
        depth = shot.frame.depth_mm
        depth *= depth < scale * (_LARGEST_PIXEL - 1)
        item = AnnotatedFrame(shot.frame, stage.obj_ids, shot.T_cam_obj)
        entry, truth = write_frame(folder, im_id, item, scale)
        entry.cam_R_w2c, entry.cam_t_w2c = (
            shot.T_cam_world.R.ravel().tolist(),
            shot.T_cam_world.t.tolist(),
        )
        write_bytes(folder / "nocs" / f"{im_id:06d}.png", encode_png(shot.nocs_image(stage.meshes)))

        info, masks = [], []
        # Here it is known what each pixel shows, so visibility needs no tolerance.
        rendered = silhouettes(stage.meshes, shot.T_cam_obj, for_opencv_pixels(camera), depth)
        for gt_id, one in enumerate(rendered):
            shown = (shot.owners[one.full.place] == gt_id) & one.full.pixels
            masks.append((one.full, one.full._replace(pixels=shown)))
            info.append(info_entry(one._replace(visible=masks[-1][1]), depth))
            for kind, mask in zip(MASK_KINDS, masks[-1], strict=True):
                write_mask(folder / kind / mask_name(im_id, gt_id), mask)
        fractions = [one.visib_fract for one in info]
        return _Entries(
            entry, truth, info, coco_annotations(im_id, stage.obj_ids, masks, fractions)
        )

    def finish_scene(self, stage: Stage, scene_id: int, shots: list[Any]) -> SceneTargets:
        folder, size = (
            self._root / self.split / f"{scene_id:06d}",
            (self._camera.width, self._camera.height),
        )
        cameras, truth, info, coco = zip(*shots, strict=True)
        for name, entries in (("camera", cameras), ("gt", truth), ("gt_info", info)):
            write_json_by_id(folder / f"scene_{name}.json", dict(enumerate(entries)))
        images = [(CocoImage(k, *size, f"rgb/{k:06d}.png"), own) for k, own in enumerate(coco)]
        write_coco_truth(folder / "scene_gt_coco.json", "synthetic", self._things, images)
        return {
            im_id: target_counts(stage.obj_ids, (one.visib_fract for one in own))
            for im_id, own in enumerate(info)
        }

    def finish(self, targets: Targets, threads: int | None) -> None:
        def with_light_copy(thing: Thing) -> tuple[Model, Model]:
            shape = thing.shape
            model = (
                shape
                if isinstance(shape, Model)
                else find_symmetries(shape, near_misses=False).model
            )
            return model, Model(evaluation_mesh(model.mesh), model.symmetries)

        pairs = run_jobs(with_light_copy, list(self._things.values()), threads)
        names = {obj_id: thing.name for obj_id, thing in self._things.items()}
        for folder, models in zip(("models", "models_eval"), zip(*pairs, strict=True), strict=True):
            write_models(self._root / folder, dict(zip(self._things, models, strict=True)), names)
        camera = CameraEntry.from_camera(self._camera)
        scenes = (Scene(self._root / self.split / f"{i:06d}", camera, None) for i in targets)
        camera.depth_scale, *other_scales = {scene.depth_scale(0) for scene in scenes}
        if not other_scales:  # Else one camera file would misread some scenes' depth.
            write_json(self._root / "camera.json", camera)
        if not self.split.startswith("train"):
            write_targets(self._root / f"{self.split}_targets_bop19.json", targets)
            images: Targets = {i: dict.fromkeys(own) for i, own in targets.items()}
            write_targets(self._root / f"{self.split}_targets_bop24.json", images)


class NocsWriter:
    """In the layout of REAL275, whose objects have y up and mostly stand."""

    upright, written = 0.8, type(None)

    def __init__(
        self, root: Path, split: str | None, things: Mapping[int, Thing], camera: Camera
    ) -> None:
        self._root, self.split, self._things, self._camera = (
            root,
            split or "real_test",
            things,
            camera,
        )
        own = list(dict.fromkeys(thing.category for thing in things.values()))
        self._categories = list(CLASS_NAMES) if set(own) <= set(CLASS_NAMES) else own
        self._names = {i: f"{re.sub(r'[^A-Za-z0-9]+', '_', t.name)}_{i}" for i, t in things.items()}

    def write_shot(self, stage: Stage, scene_id: int, im_id: int, shot: Shot) -> None:
        if len(stage.meshes) >= BACKGROUND:
            raise SixdofError(f"a NOCS mask has room for {BACKGROUND - 1} objects; ask for fewer")
        scene, stem = f"scene_{scene_id}", f"{im_id:04d}"
        folder, depth = self._root / self.split / scene, shot.frame.depth_mm
        is_object = (shot.owners >= 0) & (shot.owners < len(stage.meshes))
        mask = np.where(is_object, shot.owners + 1, BACKGROUND).astype(np.uint8)
        coordinates = shot.nocs_image(stage.meshes)
        assert shot.frame.rgb is not None
        for kind, image in (("color", shot.frame.rgb), ("mask", mask), ("coord", coordinates)):
            write_bytes(folder / f"{stem}_{kind}.png", encode_png(image))
        write_depth(folder / f"{stem}_depth.png", depth * (depth < _LARGEST_PIXEL))
        classes = [self._categories.index(self._things[i].category) + 1 for i in stage.obj_ids]
        lines = (f"{k + 1} {classes[k]} {self._names[i]}\n" for k, i in enumerate(stage.obj_ids))
        write_bytes(folder / f"{stem}_meta.txt", "".join(lines).encode())

        truth: dict[str, list[Any]] = {
            key: [] for key in ("RTs", "scales", "class_ids", "bboxes", "handle_visibility")
        }
        for k, box in enumerate(shot.boxes(stage.meshes)):
            if (own := shot.owners == k).any():
                x, y, width, height = Mask.of(own).box()
                is_mug = self._categories[classes[k] - 1] == "mug"
                shows = not is_mug or shows_handle(
                    decode_coordinates(coordinates[own]), box.size_mm
                )
                row = *box.as_nocs(), classes[k], (y, x, y + height, x + width), int(shows)
                for column, value in zip(truth.values(), row, strict=True):
                    column.append(value)
        content = pickle.dumps({f"gt_{key}": np.array(rows) for key, rows in truth.items()}, 4)
        write_bytes(
            self._root / "gts" / self.split / f"results_{self.split}_{scene}_{stem}.pkl", content
        )

    def finish_scene(self, stage: Stage, scene_id: int, shots: list[Any]) -> SceneTargets:
        """NOCS has no file for a whole scene."""
        return {}

    def finish(self, targets: Targets, threads: int | None) -> None:
        folder = self._root / "obj_models" / self.split
        for obj_id, thing in self._things.items():
            mesh, name = moved(thing.mesh, -thing.mesh.center), self._names[obj_id]
            write_mesh(folder / f"{name}.ply", mesh)
            write_bytes(
                folder / f"{name}.txt", "".join(f"{x / 500}\n" for x in mesh.bounds[1]).encode()
            )
        write_json(self._root / "camera.json", CameraEntry.from_camera(self._camera))
        write_bytes(
            self._root / CATEGORIES_FILE, "".join(f"{name}\n" for name in self._categories).encode()
        )
