"""The images that are scored: their cameras, annotated instances and visibility."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sixdof.datasets.visibility import Silhouette, silhouettes
from sixdof.errors import SixdofError
from sixdof.evaluate.protocol import official_image_size
from sixdof.formats.dataset import Dataset
from sixdof.formats.images import read_depth_pixels, read_image_size
from sixdof.formats.scene import Annotations, Scene
from sixdof.formats.targets import Targets
from sixdof.geometry.camera import Camera
from sixdof.geometry.model import Model


@dataclass(eq=False)
class TargetImage:
    scene_id: int
    im_id: int
    camera: Camera
    depth_path: Path | None
    depth_scale: float
    annotations: Annotations
    counts: dict[int, int] | None
    """The number of targets of each object; None until it is derived."""
    fractions: list[float] | None
    """Each instance's visible fraction, where it is needed and known."""
    keeps_depth: bool = False
    _kept: NDArray[Any] | None = None

    def depth_pixels(self) -> NDArray[Any]:
        """The depth image before scaling. With `keeps_depth` it is read only once."""
        if self._kept is not None:
            return self._kept
        assert self.depth_path
        pixels = read_depth_pixels(self.depth_path)
        if pixels.shape != (self.camera.height, self.camera.width):
            raise SixdofError(
                f"{self.depth_path}: the depth image is {pixels.shape[1]}x{pixels.shape[0]}, but "
                f"{self.camera.width}x{self.camera.height} is expected for its camera"
            )
        self._kept = pixels if self.keeps_depth else None
        return pixels

    def needs_fractions(self) -> bool:
        """Whether the targets are only some of the instances, so that visibility picks them."""
        present = Counter(self.annotations.obj_ids.tolist())
        return self.counts is None or any(0 < n < present[i] for i, n in self.counts.items())

    def silhouettes(self, models: Mapping[int, Model], delta_mm: float) -> Iterator[Silhouette]:
        """Render the instances against the depth image, or without one against each other."""
        depth = self.depth_pixels() * np.float32(self.depth_scale) if self.depth_path else None
        meshes = [models[i].mesh for i in self.annotations.obj_ids.tolist()]
        return silhouettes(meshes, self.annotations.poses, self.camera, depth, delta_mm)


def annotated_models(dataset: Dataset, images: list[TargetImage]) -> dict[int, Model]:
    """The full models of all that the images show."""
    obj_ids = {i for image in images for i in image.annotations.obj_ids.tolist()}
    return dataset.models().load(sorted(obj_ids))


def read_target_images(
    dataset: Dataset, wanted: Targets | None, image_size: tuple[int, int] | None
) -> list[TargetImage]:
    """The `wanted` images, in their order, or all annotated ones."""
    images: list[TargetImage] = []
    lacking_depth = None
    for scene_id in wanted or dataset.scene_ids:
        scene = dataset.scene(scene_id)
        if not scene.find("scene_gt.json"):
            raise SixdofError(
                f"{scene.path}: no scene_gt.json, so nothing to score against; "
                "if this split's ground truth is not public, choose another with --split"
            )
        counts = wanted[scene_id] if wanted else dict.fromkeys(scene.annotated_im_ids)
        cameras: dict[bytes, Camera] = {}
        for im_id in counts:
            K, annotations = scene.intrinsics(im_id), scene.annotations(im_id)
            depth_path = scene.depth_path(im_id) if scene.images("depth") else None
            if K.tobytes() not in cameras:  # One camera has one image size.
                size = _image_size(dataset, scene, im_id, image_size, check=not cameras)
                cameras[K.tobytes()] = Camera(K, *size)
            scale = scene.depth_scale(im_id) if depth_path else 1.0
            camera = cameras[K.tobytes()]
            image = TargetImage(
                scene_id, im_id, camera, depth_path, scale, annotations, counts[im_id], None
            )
            if image.needs_fractions() and scene.find("scene_gt_info.json"):
                image.fractions = scene.visible_fractions(im_id, len(annotations.obj_ids))
            images.append(image)
            lacking_depth = lacking_depth if depth_path else scene
    if lacking_depth and any(image.depth_path for image in images):
        raise SixdofError(f"{lacking_depth.path}: no depth images, though other scenes have them")
    if not images:
        raise SixdofError(f"{dataset.root}: the split {dataset.split} has no annotated images")
    return images


def _image_size(
    dataset: Dataset, scene: Scene, im_id: int, given: tuple[int, int] | None, *, check: bool
) -> tuple[int, int]:
    if scene.images("depth"):
        size = read_image_size(scene.depth_path(im_id))
        if check:
            scene.check_alignment(im_id, *size)
        return size
    known = given or scene.picture_size(im_id) or official_image_size(dataset.name, dataset.split)
    if known is None:
        raise SixdofError(
            f"{scene.path}: no image or camera.json tells the size of image {im_id}, "
            "which MSPD needs; give it with --image-size"
        )
    return known
