"""Annotated images: their cameras, instances and visibility."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sixdof.arrays import Floats32
from sixdof.datasets.protocol import official_image_size
from sixdof.datasets.units import check_dataset_units
from sixdof.datasets.visibility import Silhouette, silhouettes
from sixdof.errors import SixdofError
from sixdof.formats.dataset import Dataset
from sixdof.formats.images import read_depth_pixels, read_image_size
from sixdof.formats.models import mesh_name
from sixdof.formats.scene import Annotations, Scene
from sixdof.formats.targets import Targets
from sixdof.geometry.camera import Camera
from sixdof.geometry.model import Model
from sixdof.geometry.pose import Pose
from sixdof.parallel import Progress, counted, spread_jobs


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

    def __getstate__(self) -> dict[str, Any]:
        """A worker reads the depth image itself, and keeps nothing."""
        return vars(self) | {"keeps_depth": False, "_kept": None}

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

    def depth_mm(self) -> Floats32 | None:
        return self.depth_pixels() * np.float32(self.depth_scale) if self.depth_path else None

    def silhouettes(
        self, models: Mapping[int, Model], delta_mm: float, depth_mm: Floats32 | None
    ) -> Iterator[Silhouette]:
        """Render the instances against its `depth_mm`, or without that against each other."""
        meshes = [models[i].mesh for i in self.annotations.obj_ids.tolist()]
        return silhouettes(meshes, self.annotations.poses, self.camera, depth_mm, delta_mm)


def annotated_models(
    dataset: Dataset, images: list[TargetImage], without: Collection[int] = ()
) -> dict[int, Model]:
    """The full models of all that the images show."""
    obj_ids = {i for image in images for i in image.annotations.obj_ids.tolist()}
    return dataset.models().load(sorted(obj_ids - set(without)))


def derive_fractions(
    dataset: Dataset,
    images: list[TargetImage],
    delta_mm: float,
    threads: int | None,
    progress: Progress | None,
) -> list[TargetImage]:
    """Render the visible fractions of the images that need and lack them; and give those images."""
    lacking = [image for image in images if image.fractions is None and image.needs_fractions()]
    models = annotated_models(dataset, lacking) if lacking else {}

    def derive(image: TargetImage) -> list[float]:
        shown = image.silhouettes(models, delta_mm, image.depth_mm())
        return [one.visible_fraction for one in shown]

    found = spread_jobs(derive, lacking, threads, shared=models.values())
    for image, fractions in zip(lacking, counted(found, len(lacking), progress), strict=True):
        image.fractions = fractions
    return lacking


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
            image = read_scene_image(dataset, scene_id, scene, im_id, image_size, cameras)
            image.counts = counts[im_id]
            if image.needs_fractions() and scene.find("scene_gt_info.json"):
                image.fractions = scene.visible_fractions(im_id, len(image.annotations.obj_ids))
            images.append(image)
            lacking_depth = lacking_depth if image.depth_path else scene
    if lacking_depth and any(image.depth_path for image in images):
        raise SixdofError(f"{lacking_depth.path}: no depth images, though other scenes have them")
    if not images:
        raise SixdofError(f"{dataset.root}: the split {dataset.split} has no annotated images")
    return images


def read_scene_image(
    dataset: Dataset,
    scene_id: int,
    scene: Scene,
    im_id: int,
    image_size: tuple[int, int] | None = None,
    cameras: dict[bytes, Camera] | None = None,
) -> TargetImage:
    """`cameras` are those of the scene's earlier images: one camera has one image size."""
    cameras = {} if cameras is None else cameras
    K, annotations = scene.intrinsics(im_id), scene.annotations(im_id)
    depth_path = scene.depth_path(im_id) if scene.images("depth") else None
    if K.tobytes() not in cameras:
        size = _image_size(dataset, scene, im_id, image_size, check=not cameras)
        cameras[K.tobytes()] = Camera(K, *size)
    scale = scene.depth_scale(im_id) if depth_path else 1.0
    return TargetImage(
        scene_id, im_id, cameras[K.tobytes()], depth_path, scale, annotations, None, None
    )


def check_image_units(images: list[TargetImage], models: Mapping[int, Model], folder: Path) -> None:
    """Each instance must have a mesh in `models`, from `folder`, in the unit of its pose."""
    obj_ids = np.concatenate([image.annotations.obj_ids for image in images])
    if unknown := set(obj_ids.tolist()) - set(models):
        raise SixdofError(
            f"{folder / mesh_name(min(unknown))}: the mesh of object {min(unknown)} is missing"
        )
    if len(obj_ids):
        poses = Pose.stack([image.annotations.poses for image in images])
        shown = {i: models[i] for i in set(obj_ids.tolist())}
        check_dataset_units(folder, shown, obj_ids, poses.as_matrix(), images[0].camera.K[0, 0])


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
            "so give it with --image-size"
        )
    return known
