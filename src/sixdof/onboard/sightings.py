"""Finding the masked views in a folder of reference scenes, and choosing among them."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sixdof.errors import SixdofError
from sixdof.formats.bop_schema import CameraEntry
from sixdof.formats.images import IMAGE_SUFFIXES, read_mask
from sixdof.formats.json_files import read_json
from sixdof.formats.layout import (
    choose_name,
    choose_sensor,
    folder_name,
    is_readable_folder,
    listing,
)
from sixdof.formats.masks import MASK_KINDS
from sixdof.formats.scene import Scene
from sixdof.geometry.pose import Pose
from sixdof.onboard.views import ReferenceView

_MASK_NAME = re.compile(r"([0-9]{1,18})(?:_([0-9]{1,18}))?")
_DEEPEST_SCENE = 3


class Sighting(NamedTuple):
    scene: Scene
    im_id: int
    mask: Path
    pose: Pose | None
    visible_fraction: float

    def read(self) -> ReferenceView:
        name = f"{self.scene.path.name}/{self.mask.parent.name}/{self.mask.name}"
        return ReferenceView(self.scene.frame(self.im_id), read_mask(self.mask), self.pose, name)


def reference_scenes(
    root: Path, split: str | None, sensor: str | None, notes: list[str]
) -> list[Scene]:
    def under(folder: Path, depth: int = 0) -> list[Path]:
        entries = listing(folder)
        if any(name.startswith(("scene_camera", "depth", "mask")) for name in entries):
            return [folder]
        inner = filter(is_readable_folder, entries.values()) if depth < _DEEPEST_SCENE else ()
        return [scene for path in inner for scene in under(path, depth + 1)]

    paths = under(root)
    splits = list(
        dict.fromkeys(
            path.relative_to(root).parts[0].lower()
            for path in paths
            if path != root and path.parent != root
        )
    )
    if not paths:
        raise SixdofError(
            f"{root}: no scenes here; each needs depth, mask_visib and scene_camera.json"
        )
    if splits:
        static = [name for name in splits if "onboarding" in name and "dynamic" not in name]
        hint = (
            static[0] if static else "train" if any(n.startswith("train") for n in splits) else None
        )
        name = choose_name(root, splits, split, hint)
        paths = [path for path in paths if path.relative_to(root).parts[0].lower() == name]
        notes += [f"The views are from {name}."] * (len(splits) > 1)
    elif split and not any(
        part.lower().startswith(split.lower()) for part in root.absolute().parts[-2:]
    ):
        raise SixdofError(f"{root}: this is one split or scene, and has no split named {split}")
    camera = listing(root).get("camera.json")
    default = read_json(camera, CameraEntry) if camera else CameraEntry()
    return [Scene(path, default, choose_sensor(path, sensor)) for path in paths]


def sightings_in(scene: Scene, notes: list[str]) -> Iterator[tuple[int, Sighting]]:
    """Without poses, a scene is of one object: the one whose id is in its folder's name, or 1."""
    if not (folder := scene.find(MASK_KINDS[1]) or scene.find(MASK_KINDS[0])):
        raise SixdofError(
            f"{scene.path_for('mask_visib')}: missing; onboarding needs a mask of each view"
        )
    if not scene.images("depth"):
        raise SixdofError(f"{scene.path_for('depth')}: no depth images; onboarding needs depth")
    masks = {
        (int(match[1]), int(match[2] or 0)): path
        for path in listing(folder).values()
        if path.suffix.lower() in IMAGE_SUFFIXES and (match := _MASK_NAME.fullmatch(path.stem))
    }
    annotated = set(scene.annotated_im_ids if scene.find("scene_gt.json") else ())
    number = re.search(r"[0-9]{1,9}", folder_name(scene.path))
    own_id, unmasked = int(number[0]) if number else 1, []
    for im_id in sorted(annotated):
        obj_ids, poses = scene.annotations(im_id)
        fractions = [1.0] * len(obj_ids)
        if scene.find("scene_gt_info.json"):
            fractions = scene.visible_fractions(im_id, len(obj_ids))
        for gt_id, obj_id in enumerate(obj_ids.tolist()):
            own_id = obj_id if len(obj_ids) == 1 else own_id
            if mask := masks.pop((im_id, gt_id), None):
                yield obj_id, Sighting(scene, im_id, mask, poses[gt_id], fractions[gt_id])
            else:
                unmasked.append(im_id)
    if unmasked:
        notes.append(
            f"{folder}: {len(unmasked)} masks are missing, the first of image {unmasked[0]}."
        )
    listed = set(scene.im_ids)
    for (im_id, gt_id), mask in sorted(masks.items()):
        if im_id in listed and gt_id:
            raise SixdofError(
                f"{mask}: no pose says which object this is; without poses, mask one object"
            )
        if im_id in listed:
            yield own_id, Sighting(scene, im_id, mask, None, 1.0)


def varied(sightings: list[Sighting], most: int) -> list[Sighting]:
    """Each next view is the one that is most visible and farthest from those before."""
    best = max(one.visible_fraction for one in sightings)
    sightings = [one for one in sightings if one.visible_fraction >= 0.3 * best]
    if len(sightings) <= most or not sightings[0].pose:
        return [
            sightings[k] for k in np.unique(np.linspace(0, len(sightings) - 1, most).astype(int))
        ]
    poses = Pose.stack([one.pose for one in sightings if one.pose])
    fractions, gaps = (
        np.array([one.visible_fraction for one in sightings]),
        np.full(len(poses), 2.0),
    )
    chosen = []
    for _ in range(most):
        chosen.append(k := int((gaps * fractions**2).argmax()))
        gaps = np.minimum(gaps, np.linalg.norm(poses.R[:, 2] - poses.R[k, 2], axis=1) + 1e-3)
        gaps[k] = -1
    return [sightings[k] for k in sorted(chosen)]
