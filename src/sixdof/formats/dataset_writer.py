"""Writing a BOP data set."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from sixdof.errors import SixdofError
from sixdof.formats.bop_schema import CameraEntry, PoseEntry, VisibilityEntry
from sixdof.formats.files import StrPath, replacing
from sixdof.formats.images import write_depth, write_image
from sixdof.formats.json_files import write_json
from sixdof.formats.models import write_models
from sixdof.formats.scene import Frame
from sixdof.formats.targets import MIN_VISIBLE_FRACTION, Targets, write_targets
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
    check_new_folder(root)
    with replacing(root) as partial:
        for name in ("models", "models_eval"):
            write_models(partial / name, {int(i): as_model(m) for i, m in models.items()})
        targets: Targets = {
            int(i): _write_scene(partial / "test" / f"{i:06d}", frames, models, depth_scale)
            for i, frames in scenes.items()
        }
        if all(None not in images.values() for images in targets.values()):
            write_targets(partial / "test_targets_bop19.json", targets)
        if Path(root).is_dir():
            Path(root).resolve().rmdir()


def check_new_folder(path: StrPath) -> None:
    folder = Path(path)
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir()) or folder.samefile(".")):
        raise SixdofError(f"{path}: this exists already; name a new folder")


def _write_scene(
    folder: Path, frames: Iterable[AnnotatedFrame], models: Mapping[int, object], depth_scale: float
) -> dict[int, dict[int, int] | None]:
    cameras, truth, visibility = {}, {}, {}
    counts: dict[int, dict[int, int] | None] = {}
    for im_id, item in enumerate(frames):
        camera, obj_ids = item.frame.camera, [int(i) for i in item.obj_ids]
        poses, fractions = Pose.stack([as_pose(item.poses)]), item.visible_fractions
        if {len(poses), len(obj_ids if fractions is None else fractions)} != {len(obj_ids)}:
            raise SixdofError(f"image {im_id}: give one pose and visible fraction per object id")
        if unknown := set(obj_ids) - set(models):
            raise SixdofError(f"image {im_id}: there is no model for object {min(unknown)}")
        name = f"{im_id:06d}.png"
        write_depth(folder / "depth" / name, camera.checked_depth(item.frame.depth_mm), depth_scale)
        if item.frame.rgb is not None:
            write_image(folder / "rgb" / name, item.frame.rgb)
        cameras[im_id] = CameraEntry(cam_K=camera.K.ravel().tolist(), depth_scale=depth_scale)
        truth[im_id] = [
            PoseEntry(obj_id, pose.R.ravel().tolist(), pose.t.tolist())
            for obj_id, pose in zip(obj_ids, poses, strict=True)
        ]
        counts[im_id] = None
        if fractions is not None:
            visibility[im_id] = [VisibilityEntry(float(fraction)) for fraction in fractions]
            pairs = zip(obj_ids, fractions, strict=True)
            counts[im_id] = Counter(i for i, fraction in pairs if fraction >= MIN_VISIBLE_FRACTION)
    write_json(folder / "scene_camera.json", cameras)
    write_json(folder / "scene_gt.json", truth)
    if len(visibility) == len(truth):
        write_json(folder / "scene_gt_info.json", visibility)
    return counts
