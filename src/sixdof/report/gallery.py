"""Close-ups of single failures."""

import io
from itertools import product
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from sixdof.analysis.categories import CategoryTrial
from sixdof.analysis.causes import Diagnosis
from sixdof.analysis.poses import PoseTrial
from sixdof.analysis.shapes import ShapeTrial
from sixdof.arrays import Bytes, Floats
from sixdof.formats.coco import CocoAnnotation, CocoResult
from sixdof.formats.dataset import Dataset
from sixdof.formats.nocs_results import Boxes
from sixdof.formats.scene import Scene
from sixdof.geometry.camera import Camera
from sixdof.geometry.pose import Pose
from sixdof.geometry.rotations import frame_along
from sixdof.parallel import run_jobs
from sixdof.report import comparison_picture as draw
from sixdof.report.comparison_picture import Window
from sixdof.report.overlay import BOX_EDGES

SIDE = 320
# The corners, the centre, and the tips of the axes y and x.
_BOX_POINTS = np.array([*product((-0.5, 0.5), repeat=3), (0, 0, 0), (0, 0.75, 0), (0.75, 0, 0)])


class CloseUp(NamedTuple):
    row: int
    pictures: list[bytes]
    """JPEG files."""


def close_ups(
    diagnosis: Diagnosis, dataset: Dataset | None, count: int, threads: int | None
) -> list[CloseUp]:
    trial, rows = diagnosis.trial, diagnosis.worst(count)

    def work(row: int) -> CloseUp:
        est = int(diagnosis.partners[row])
        if isinstance(trial, CategoryTrial):
            return CloseUp(row, [_jpeg(one) for one in _of_boxes(trial, row, est)])
        assert dataset
        scene_id, im_id = trial.images[trial.truth.images[row]].tolist()
        scene = dataset.scene(scene_id)
        if isinstance(trial, PoseTrial):
            pictures = _of_poses(trial, row, est, scene)
        else:
            assert isinstance(trial, ShapeTrial)
            pictures = _of_shapes(trial, row, est, scene, im_id)
        return CloseUp(row, [_jpeg(one) for one in pictures])

    return run_jobs(work, rows, threads)


def _of_poses(trial: PoseTrial, row: int, est: int, scene: Scene) -> list[Bytes]:
    image = trial.annotated.images[trial.truth.images[row]]
    model, camera = trial.model_of(trial.truth.objects[row]), image.camera
    truth = [(model.mesh, Pose.from_matrix(trial.annotated.matrices[row]))]
    estimates = [
        (trial.model_of(trial.estimates.objects[k]).mesh, Pose.from_matrix(trial.matrices[k]))
        for k in [est] * (est >= 0)
    ]
    points = np.concatenate([pose.apply(mesh.vertices) for mesh, pose in truth + estimates])
    window = _window(camera.project(points[points[:, 2] > 1]), camera.width, camera.height)
    picture = draw.picture_of(scene, image.im_id, camera.width, camera.height)
    zoom = SIDE / (window[2] - window[0])
    shift = zoom * (0.5 - np.array(window[:2])) - 0.5
    near = Camera(
        np.array([[zoom, 0, shift[0]], [0, zoom, shift[1]], [0, 0, 1]]) @ camera.K, SIDE, SIDE
    )
    range_mm = draw.DEPTH_RANGE * model.diameter_mm
    return list(draw.compare(draw.cropped(picture, window, SIDE), near, truth, estimates, range_mm))


def _of_shapes(trial: ShapeTrial, row: int, est: int, scene: Scene, im_id: int) -> list[Bytes]:
    """The outlined picture, and how the two shapes overlap."""
    image = trial.truth.images[row]
    height, width = trial.matches.images[image].shape
    shapes: list[CocoAnnotation | CocoResult] = [trial.matches.truth[row]]
    shapes += [trial.matches.detections[est]] if est >= 0 else []
    boxes = np.array([trial.box_of(shape, image) for shape in shapes], np.float64)
    corners = np.stack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]], axis=1)
    window = _window(corners.reshape(-1, 2), width, height)
    marked = draw.cropped(draw.picture_of(scene, im_id, width, height), window, SIDE)
    places = _zoomed(corners, window).clip(0, SIDE).astype(int)
    masks = np.zeros((2, SIDE, SIDE), np.float32)
    for shape, place, mask, pen in zip(shapes, places, masks, draw.PENS, strict=False):
        if trial.masks:
            pixels = trial.mask_of(shape, image).pixels.astype(np.uint8) * np.uint8(255)
            mask[:] = draw.cropped(pixels, window, SIDE) > 127
        else:
            mask[slice(*place[:, 1]), slice(*place[:, 0])] = 1
        draw.outline(marked, mask > 0, *pen)
    return [marked, draw.difference(masks[0], masks[1], 1)]


def _of_boxes(trial: CategoryTrial, row: int, est: int) -> list[Bytes]:
    """The boxes from the camera, on the frame if there is one; and from the side."""

    def points(boxes: Boxes, k: int) -> Floats:
        return (_BOX_POINTS * boxes.scales[k]) @ boxes.RTs[k, :3, :3].T + boxes.RTs[k, :3, 3]

    estimates = [points(trial.predictions, est)] if est >= 0 else []
    both = np.array([points(trial.true_boxes, row), *estimates])
    sight = trial.true_boxes.RTs[row, :3, 3] + (0, 0, 1e-9)
    seen = both @ frame_along(sight, np.array([0.0, 1, 0])).T
    seen -= (seen.min(axis=(0, 1)) + seen.max(axis=(0, 1))) / 2
    seen = SIDE / 2 * (1 + 0.85 * seen / np.abs(seen).max())
    ground, ahead = draw.plain(SIDE, SIDE), seen[..., :2]
    if (frame := trial.frames[trial.truth.images[row]]) and both[..., 2].min() > 0.01:
        pixels = frame.camera.project(both.reshape(-1, 3))
        window = _window(pixels, frame.camera.width, frame.camera.height)
        ground = draw.cropped(frame.rgb, window, SIDE)
        ahead = _zoomed(pixels, window).reshape(len(both), -1, 2)
    return [_wires(ground, ahead), _wires(draw.plain(SIDE, SIDE), seen[..., [2, 1]])]


def _wires(ground: Bytes, boxes: Floats) -> Bytes:
    """Drawn at twice the size, to be smooth."""
    image = Image.fromarray(ground).resize((2 * SIDE, 2 * SIDE))
    pen = ImageDraw.Draw(image)
    for points, (color, width) in zip(
        (2 * boxes).clip(-1e5, 1e5).tolist(), draw.PENS, strict=False
    ):
        for a, b in [*BOX_EDGES, (8, 9), (8, 10)]:
            pen.line([*points[a], *points[b]], color, width + 1)
        pen.circle(points[9], 10, color)
    return np.array(image.reduce(2))


def _zoomed(pixels: Floats, window: Window) -> Floats:
    return (pixels - window[:2]) * (SIDE / (window[2] - window[0]))


def _window(pixels: Floats, width: int, height: int) -> Window:
    """A square around these points, as far as they are in the image."""
    size = np.array([width, height])
    inside = pixels.clip(0, size) if len(pixels) else np.array([(0, 0), size])
    low, high = inside.min(axis=0), inside.max(axis=0)
    side = float(np.clip(1.5 * (high - low).max(), min(64, size.max()), size.max()))
    slack = size - side
    left, top = ((low + high - side) / 2).clip(
        np.minimum(slack / 2, 0), np.maximum(slack, slack / 2)
    )
    return left, top, left + side, top + side


def _jpeg(pixels: Bytes) -> bytes:
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "JPEG", quality=82, subsampling=0)
    return file.getvalue()
