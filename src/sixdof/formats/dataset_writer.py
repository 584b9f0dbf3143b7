"""Writing a BOP data set."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from sixdof.errors import SixdofError
from sixdof.formats.bop_schema import CameraEntry, PoseEntry, VisibilityEntry
from sixdof.formats.files import StrPath, new_folder, write_bytes
from sixdof.formats.images import encode_png, write_depth
from sixdof.formats.json_files import write_json_by_id
from sixdof.formats.models import write_models
from sixdof.formats.scene import Frame
from sixdof.formats.targets import Targets, target_counts, write_targets
from sixdof.geometry.camera import checked_rgb
from sixdof.geometry.mesh import Mesh
from sixdof.geometry.model import Model, as_model
from sixdof.geometry.pose import Pose, PoseLike, as_pose


@dataclass(frozen=True, eq=False)
class AnnotatedFrame:
    """A frame and its instances: their object ids, poses and, if known, visible fractions."""

    frame: Frame
    obj_ids: Sequence[int]
    poses: PoseLike
    visible_fractions: Sequence[float] | None = None


def write_dataset(
    root: StrPath,
    models: Mapping[int, Model | Mesh],
    scenes: Mapping[int, Iterable[AnnotatedFrame]],
    *,
    depth_scale: float = 0.1,
) -> None:
    """Write a new data set with a test split, whole or not at all. Images are numbered from 0.

    `scene_gt_info.json` and the targets file are written if every frame has visible fractions.
    """
    with new_folder(root) as partial:
        for name in ("models", "models_eval"):
            write_models(partial / name, {int(i): as_model(m) for i, m in models.items()})
        targets: Targets = {
            int(i): _write_scene(partial / "test" / f"{i:06d}", frames, models, depth_scale)
            for i, frames in scenes.items()
        }
        if all(None not in images.values() for images in targets.values()):
            write_targets(partial / "test_targets_bop19.json", targets)


def write_frame(
    folder: Path, im_id: int, item: AnnotatedFrame, depth_scale: float
) -> tuple[CameraEntry, list[PoseEntry]]:
    """Write an image's files, and give its entries for the scene's JSON files."""
    camera, name = item.frame.camera, f"{im_id:06d}.png"
    write_depth(folder / "depth" / name, camera.checked_depth(item.frame.depth_mm), depth_scale)
    if item.frame.rgb is not None:
        write_bytes(
            folder / "rgb" / name,
            encode_png(checked_rgb(item.frame.rgb, (camera.height, camera.width))),
        )
    truth = [
        PoseEntry(int(obj_id), pose.R.ravel().tolist(), pose.t.tolist())
        for obj_id, pose in zip(item.obj_ids, Pose.stack([as_pose(item.poses)]), strict=True)
    ]
    return CameraEntry(cam_K=camera.K.ravel().tolist(), depth_scale=depth_scale), truth


def _write_scene(
    folder: Path, frames: Iterable[AnnotatedFrame], models: Mapping[int, object], depth_scale: float
) -> dict[int, dict[int, int] | None]:
    cameras, truth, visibility = {}, {}, {}
    counts: dict[int, dict[int, int] | None] = {}
    for im_id, item in enumerate(frames):
        obj_ids = [int(i) for i in item.obj_ids]
        poses, fractions = Pose.stack([as_pose(item.poses)]), item.visible_fractions
        if {len(poses), len(obj_ids if fractions is None else fractions)} != {len(obj_ids)}:
            raise SixdofError(f"image {im_id}: give one pose and visible fraction per object id")
        if unknown := set(obj_ids) - set(models):
            raise SixdofError(f"image {im_id}: there is no model for object {min(unknown)}")
        cameras[im_id], truth[im_id] = write_frame(folder, im_id, item, depth_scale)
        counts[im_id] = None
        if fractions is not None:
            visibility[im_id] = [VisibilityEntry(float(fraction)) for fraction in fractions]
            counts[im_id] = target_counts(obj_ids, fractions)
    write_json_by_id(folder / "scene_camera.json", cameras)
    write_json_by_id(folder / "scene_gt.json", truth)
    if len(visibility) == len(truth):
        write_json_by_id(folder / "scene_gt_info.json", visibility)
    return counts
