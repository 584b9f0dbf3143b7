"""Models for the objects of a data set's reference scenes."""

import re
import warnings
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sixdof.errors import SixdofError, SixdofWarning, located, warn
from sixdof.formats.bop_schema import CameraEntry
from sixdof.formats.files import StrPath, check_new_folder, new_folder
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
from sixdof.formats.models import write_models
from sixdof.formats.scene import Scene
from sixdof.geometry.model import Model
from sixdof.geometry.pose import Pose
from sixdof.onboard.reconstruction import MOST_VIEWS, Reconstruction, reconstruct
from sixdof.onboard.views import ReferenceView
from sixdof.parallel import Progress

_MASK_NAME = re.compile(r"([0-9]{1,18})(?:_([0-9]{1,18}))?")
_DEEPEST_SCENE = 3


@dataclass
class Onboarded:
    objects: dict[int, Reconstruction] = field(default_factory=dict)
    failed: dict[int, str] = field(default_factory=dict)
    """Why each of the other objects has no model."""
    notes: list[str] = field(default_factory=list)


class _Sighting(NamedTuple):
    scene: Scene
    im_id: int
    mask: Path
    pose: Pose | None
    visible_fraction: float

    def read(self) -> ReferenceView:
        name = f"{self.scene.path.name}/{self.mask.parent.name}/{self.mask.name}"
        return ReferenceView(self.scene.frame(self.im_id), read_mask(self.mask), self.pose, name)


def onboard_dataset(
    root: StrPath,
    out: StrPath,
    *,
    split: str | None = None,
    sensor: str | None = None,
    objects: Collection[int] | None = None,
    most_views: int = 48,
    threads: int | None = None,
    progress: Progress | None = None,
) -> Onboarded:
    """Write `obj_NNNNNN.ply` for each object, and a `models_info.json`, into the new folder `out`.

    `root` is a data set, one of its splits, or one scene. The default split is the static
    onboarding one, else the training one, else the test one. Of many views, the `most_views` that
    differ most are used. An object that fails does not stop the others.
    """
    if not 1 <= most_views <= MOST_VIEWS:
        raise SixdofError(f"the number of views is {most_views}, expected 1 to {MOST_VIEWS}")
    check_new_folder(out)
    done, found = Onboarded(), defaultdict[int, list[_Sighting]](list)
    for scene in _scenes(Path(root), split, sensor, done.notes):
        for obj_id, sighting in _sightings(scene, done.notes):
            found[obj_id].append(sighting)
    if absent := set(objects or ()) - set(found):
        raise SixdofError(f"{root}: no masked view of object {min(absent)}")
    if not found:
        raise SixdofError(f"{root}: no masks named like mask_visib/000000_000000.png")

    wanted = sorted(objects or found)
    for count, obj_id in enumerate(wanted, 1):
        try:
            with located(f"object {obj_id}"):
                built = _build(found[obj_id], most_views, threads, done.notes)
            complaints = warn(*(f"object {obj_id}: {complaint}" for complaint in built.warnings))
            done.objects[obj_id] = replace(built, warnings=complaints)
        except SixdofError as error:
            done.failed[obj_id] = str(error)
        if progress:
            progress(count, len(wanted))
    if not done.objects:
        raise SixdofError(done.failed[wanted[0]])
    warn(*(f"{why}; it has no model" for why in done.failed.values()))
    with new_folder(out) as folder:
        write_models(folder, {obj_id: Model(one.mesh) for obj_id, one in done.objects.items()})
    return done


def _build(
    sightings: list[_Sighting], most_views: int, threads: int | None, notes: list[str]
) -> Reconstruction:
    posed = [one for one in sightings if one.pose]
    unposed = [one for one in sightings if not one.pose]
    if len(unposed) < len(posed):
        chosen = _varied(posed, most_views)
        if unposed:
            notes.append(
                f"{unposed[0].mask} and {len(unposed) - 1} more have no pose, and were left out."
            )
    else:
        chosen = _varied(posed, max(most_views // 2, 1)) if posed else []
        chosen += _varied(unposed, most_views - len(chosen))

    views, unread = [], []
    for one in chosen:
        try:
            views.append(one.read())
        except SixdofError as error:
            unread.append(str(error))
    if not views:
        raise SixdofError(unread[0])
    try:
        with warnings.catch_warnings(action="ignore", category=SixdofWarning):
            built = reconstruct(views, threads=threads)
    except SixdofError as error:
        if chosen[0].mask.parent.name.lower().startswith(MASK_KINDS[1]):
            raise
        raise SixdofError(f"{error}; if anything hides the object, give mask_visib") from None
    complaints = [f"{len(unread)} of its views could not be read: {why}" for why in unread[:1]]
    return replace(built, warnings=complaints + built.warnings)


def _scenes(root: Path, split: str | None, sensor: str | None, notes: list[str]) -> list[Scene]:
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


def _sightings(scene: Scene, notes: list[str]) -> Iterator[tuple[int, _Sighting]]:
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
                yield obj_id, _Sighting(scene, im_id, mask, poses[gt_id], fractions[gt_id])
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
            yield own_id, _Sighting(scene, im_id, mask, None, 1.0)


def _varied(sightings: list[_Sighting], most: int) -> list[_Sighting]:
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
