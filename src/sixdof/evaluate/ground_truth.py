"""What a data set asks for: its target images, and the instances in them that count."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sixdof.arrays import Floats, Ints
from sixdof.datasets.visibility import visible_fractions
from sixdof.errors import SixdofError
from sixdof.evaluate.plausibility import check_dataset_units
from sixdof.evaluate.protocol import official_image_size
from sixdof.formats.dataset import Dataset
from sixdof.formats.files import StrPath
from sixdof.formats.images import read_depth, read_image_size
from sixdof.formats.scene import Annotations, Scene
from sixdof.formats.targets import MIN_VISIBLE_FRACTION, Targets, read_targets
from sixdof.geometry.camera import Camera
from sixdof.geometry.model import Model
from sixdof.parallel import Progress, run_jobs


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

    def needs_fractions(self) -> bool:
        """Whether the targets are only some of the instances, so that visibility picks them."""
        present = Counter(self.annotations.obj_ids.tolist())
        return self.counts is None or any(0 < n < present[i] for i, n in self.counts.items())


class GroundTruth:
    """The targets of a split. A group is one object in one image; its instances lie together."""

    def __init__(
        self,
        dataset: Dataset,
        targets: StrPath | None,
        image_size: tuple[int, int] | None,
        delta_mm: float,
        threads: int | None,
        progress: Progress | None,
    ) -> None:
        self.notes: list[str] = []
        path = dataset.targets_path(targets)
        wanted = read_targets(path) if path else None
        self.images = _read_images(dataset, wanted, image_size)
        self.has_depth = all(image.depth_path for image in self.images)
        if not self.has_depth:
            self.notes.append("No depth images: VSD cannot be computed, so there is no AR.")
        self._derive_fractions(dataset, delta_mm, threads, progress)
        derived = any(image.counts is None for image in self.images)
        self._choose_instances()
        if not len(self.instance_groups):
            raise SixdofError(f"{path or dataset.root}: no annotated instance is a target")
        if derived:
            self.notes.append(
                (f"{path.name} has no counts" if path else "No targets file")
                + f": the targets are the {len(self.instance_groups)} instances in "
                f"{len(self.images)} images that are at least {MIN_VISIBLE_FRACTION:.0%} visible."
            )

        folder = dataset.models(for_scoring=True)
        self.models = folder.load(sorted(set(self.instance_ids[:, 2].tolist())))
        if folder.path.name.lower() != "models_eval":
            self.notes.append(f"No models_eval: used the meshes in {folder.path.name}.")
        self.notes += folder.notes()
        self.centers = centers_of(self.models, self.instance_ids[:, 2], self.matrices)
        focal_px = float(self.images[0].camera.K[0, 0])
        check_dataset_units(
            folder.path, self.models, self.instance_ids[:, 2], self.centers, focal_px
        )

    def _derive_fractions(
        self, dataset: Dataset, delta_mm: float, threads: int | None, progress: Progress | None
    ) -> None:
        images = [i for i in self.images if i.fractions is None and i.needs_fractions()]
        if not images:
            return
        obj_ids = {i for image in images for i in image.annotations.obj_ids.tolist()}
        models = dataset.models().load(sorted(obj_ids))

        def derive(image: TargetImage) -> None:
            meshes = [models[i].mesh for i in image.annotations.obj_ids.tolist()]
            depth = None
            if image.depth_path:
                depth = read_depth(image.depth_path, image.depth_scale)
                check_depth_size(image, depth.shape)
            image.fractions = visible_fractions(
                meshes, image.annotations.poses, image.camera, depth, delta_mm
            )

        run_jobs(derive, images, threads, progress)
        against = "the depth images" if self.has_depth else "each other"
        self.notes.append(
            f"No scene_gt_info.json: visibility in {len(images)} images was derived "
            f"by rendering the annotated poses against {against}."
        )

    def _choose_instances(self) -> None:
        """Of each group, the most visible instances: as many as its count."""
        self.group_of: dict[tuple[int, int, int], int] = {}
        groups: list[tuple[int, ...]] = []
        instances: list[tuple[int, ...]] = []
        matrices = []
        for index, image in enumerate(self.images):
            obj_ids = image.annotations.obj_ids.tolist()
            fractions = image.fractions or [1.0] * len(obj_ids)
            if image.counts is None:
                visible = zip(obj_ids, fractions, strict=True)
                image.counts = Counter(i for i, seen in visible if seen >= MIN_VISIBLE_FRACTION)
            by_visibility = sorted(range(len(obj_ids)), key=lambda k: -fractions[k])
            chosen = []
            for obj_id, count in sorted(image.counts.items()):
                gt_ids = sorted([k for k in by_visibility if obj_ids[k] == obj_id][:count])
                self.group_of[image.scene_id, image.im_id, obj_id] = len(groups)
                instances += [(len(groups), image.scene_id, image.im_id, obj_id, k) for k in gt_ids]
                groups.append((index, obj_id, count))
                chosen += gt_ids
            matrices.append(image.annotations.poses.as_matrix()[chosen])
        self.group_images, self.group_objects, self.group_counts = _columns(groups, 3).T
        table = _columns(instances, 5)
        self.instance_groups: Ints = table[:, 0].copy()
        self.instance_ids: Ints = table[:, 1:]
        """Scene, image, object and ground-truth id."""
        self.matrices: Floats = np.concatenate(matrices)
        if missing := int(self.group_counts.sum()) - len(instances):
            self.notes.append(
                f"The targets file asks for {missing} instances that scene_gt.json lacks; "
                "as in BOP, they do not count."
            )


def centers_of(models: dict[int, Model], obj_ids: Ints, matrices: Floats) -> Floats:
    """Where the centres of the posed meshes are."""
    centers = np.reshape([models[i].mesh.center for i in obj_ids.tolist()], (-1, 3))
    return np.einsum("nij,nj->ni", matrices[:, :3, :3], centers) + matrices[:, :3, 3]


def check_depth_size(image: TargetImage, shape: tuple[int, ...]) -> None:
    if shape != (image.camera.height, image.camera.width):
        raise SixdofError(
            f"{image.depth_path}: the depth image is {shape[1]}x{shape[0]}, but "
            f"{image.camera.width}x{image.camera.height} is expected for its camera"
        )


def _columns(rows: list[tuple[int, ...]], width: int) -> Ints:
    return np.array(rows, np.int64).reshape(-1, width)


def _read_images(
    dataset: Dataset, wanted: Targets | None, image_size: tuple[int, int] | None
) -> list[TargetImage]:
    images: list[TargetImage] = []
    lacking_depth = None
    for scene_id in sorted(wanted or dataset.scene_ids):
        scene = dataset.scene(scene_id)
        if not scene.has("scene_gt.json"):
            raise SixdofError(
                f"{scene.path}: no scene_gt.json, so nothing to score against; "
                "if this split's ground truth is not public, choose another with --split"
            )
        counts = wanted[scene_id] if wanted else dict.fromkeys(scene.annotated_im_ids)
        cameras: dict[bytes, Camera] = {}
        for im_id in sorted(counts):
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
            if image.needs_fractions() and scene.has("scene_gt_info.json"):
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
