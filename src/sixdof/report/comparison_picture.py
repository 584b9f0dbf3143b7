"""Estimates and ground truth outlined on their image, and the difference of their depths."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from sixdof.arrays import Bools, Bytes, Floats32
from sixdof.datasets.target_images import read_scene_image
from sixdof.errors import SixdofError, warn
from sixdof.formats.dataset import Dataset, as_dataset
from sixdof.formats.files import StrPath
from sixdof.formats.images import read_depth, read_rgb
from sixdof.formats.results_csv import ResultsLike, as_results
from sixdof.formats.scene import Frame, Scene
from sixdof.geometry.camera import Camera
from sixdof.geometry.mesh import Mesh
from sixdof.geometry.pose import Pose
from sixdof.render.depth import for_opencv_pixels, render_patch, render_scene, shading
from sixdof.report.overlay import backdrop

TRUE_COLOR, ESTIMATE_COLOR = (0, 220, 150), (255, 110, 220)
PENS = (TRUE_COLOR, 4), (ESTIMATE_COLOR, 3)
"""Colours and widths. The truth's line is wider, so that it shows beneath a right estimate's."""
DEPTH_RANGE = 0.5
"""The difference, in diameters, at which the colours are strongest."""

_NEARER, _SAME, _FARTHER, _NOTHING = (33, 102, 220), (250, 250, 250), (214, 60, 30), (24, 28, 36)

Posed = Sequence[tuple[Mesh, Pose]]
Window = tuple[float, float, float, float]
"""Left, top, right and bottom, in pixels of the whole image."""


def picture_of(scene: Scene, im_id: int, width: int, height: int) -> Bytes:
    """The image's colours, else its depth, else a plain ground."""
    if path := scene.picture_path(im_id):
        return read_rgb(path)
    if path := scene.images("depth").get(im_id):
        return backdrop(Frame(Camera(np.eye(3), width, height), read_depth(path)))
    return plain(width, height)


def plain(width: int, height: int) -> Bytes:
    return np.full((height, width, 3), _NOTHING, np.uint8)


def cropped(pixels: Bytes, window: Window, side: int) -> Bytes:
    how = Image.Resampling.BICUBIC
    image = Image.fromarray(pixels).transform((side, side), Image.Transform.EXTENT, window, how)
    return np.array(image)


def outline(picture: Bytes, mask: Bools, color: tuple[int, int, int], width: int) -> None:
    """Paint the mask's inner edge."""
    inner = mask
    for _ in range(width):
        padded = np.pad(inner, 1, mode="edge")
        inner = inner & padded[:-2, 1:-1] & padded[2:, 1:-1] & padded[1:-1, :-2] & padded[1:-1, 2:]
    picture[mask & ~inner] = color


def _outline_mesh(
    picture: Bytes, mesh: Mesh, pose: Pose, camera: Camera, color: tuple[int, int, int], width: int
) -> None:
    """Only its box is visited, with a rim of background wherever the image goes on."""
    patch, (rows, cols) = render_patch(mesh, pose, camera)
    if patch.size:
        top, left = min(rows.start, 1), min(cols.start, 1)
        around = picture[rows.start - top : rows.stop + 1, cols.start - left : cols.stop + 1]
        mask = np.zeros(around.shape[:2], bool)
        mask[top : top + patch.shape[0], left : left + patch.shape[1]] = patch > 0
        outline(around, mask, color, width)


def compare(
    picture: Bytes, camera: Camera, truth: Posed, estimates: Posed, range_mm: float
) -> tuple[Bytes, Bytes]:
    """The outlined picture, and the estimates' depth less the true depth."""
    camera, marked, depths = for_opencv_pixels(camera), picture.copy(), []
    for posed in (truth, estimates):
        meshes, poses = [mesh for mesh, _ in posed], Pose.stack([pose for _, pose in posed])
        depths.append(render_scene(meshes, poses, camera)[0])
    shown = depths[1] > 0
    lit = shading(depths[1], camera)[shown, None] * ESTIMATE_COLOR
    marked[shown] = 0.7 * marked[shown] + 0.3 * lit
    for posed, pen in zip((truth, estimates), PENS, strict=True):
        for mesh, pose in posed:
            _outline_mesh(marked, mesh, pose, camera, *pen)
    return marked, difference(depths[0], depths[1], range_mm)


def difference(true: Floats32, estimated: Floats32, range_mm: float) -> Bytes:
    """White where two depth images agree. What only one of them shows has its colour, dimmed."""
    picture = plain(*true.shape[::-1])
    picture[true > 0] = 0.45 * np.array(TRUE_COLOR)
    picture[estimated > 0] = 0.45 * np.array(ESTIMATE_COLOR)
    both = (true > 0) & (estimated > 0)
    share = (estimated - true)[both] / range_mm
    for channel, stops in enumerate(zip(_NEARER, _SAME, _FARTHER, strict=True)):
        picture[both, channel] = np.interp(share, (-1, 0, 1), stops)
    return picture


def draw_results(
    results: ResultsLike,
    dataset: Dataset | StrPath,
    scene_id: int,
    im_id: int,
    *,
    obj_id: int | None = None,
) -> Bytes:
    """One image with its ground truth in green and the estimates in pink, beside their depths'
    difference: blue where the estimate is too near, and red where too far.

    Of each object, the best-scored estimates are drawn: as many as the image has instances, or one.
    """
    results, dataset = as_results(results), as_dataset(dataset)
    scene = dataset.scene(scene_id)
    image = read_scene_image(dataset, scene_id, scene, im_id)
    ids, (true_ids, true_poses) = results.ids, image.annotations
    rows = np.flatnonzero((ids[:, :2] == (scene_id, im_id)).all(axis=1))
    rows = rows[np.argsort(-results.scores[rows], kind="stable")]
    folder = dataset.models(for_scoring=True)
    present = {*true_ids.tolist(), *(set(ids[rows, 2].tolist()) & set(folder.files))}
    models = folder.load(sorted(i for i in present if obj_id in (None, i)))
    place = f"{scene.path} image {im_id}"
    what = "any object" if obj_id is None else f"object {obj_id}"
    if not models:
        raise SixdofError(f"{place}: no instance or estimate of {what}")
    truth, estimates = [], []
    for i, model in models.items():
        own = true_poses[true_ids == i]
        truth += [(model.mesh, pose) for pose in own]
        best = results.poses_of(rows[ids[rows, 2] == i][: len(own) or 1])
        estimates += [(model.mesh, pose) for pose in best]
    if not estimates:
        warn(f"{place}: the results have no estimate of {what}, so only the truth is drawn")
    picture = picture_of(scene, im_id, image.camera.width, image.camera.height)
    range_mm = DEPTH_RANGE * min(model.diameter_mm for model in models.values())
    return np.hstack(compare(picture, image.camera, truth, estimates, range_mm))
