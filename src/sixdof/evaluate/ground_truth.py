"""What a data set asks for: the instances that estimates may match, with their meshes."""

from array import array
from collections import Counter

import numpy as np

from sixdof.arrays import Bools, Floats, Ints
from sixdof.datasets.protocol import REFERENCE_WIDTH
from sixdof.datasets.target_images import derive_fractions, read_target_images
from sixdof.datasets.units import check_dataset_units
from sixdof.errors import SixdofError
from sixdof.evaluate.matching import find_pairs
from sixdof.formats.dataset import Dataset
from sixdof.formats.files import StrPath
from sixdof.formats.results import Results
from sixdof.formats.targets import MIN_VISIBLE_FRACTION, read_targets
from sixdof.parallel import Progress


class GroundTruth:
    """A split's instances as columns. A group is one object in one image; its rows lie together.

    Localization has only the targets. For `detection` there is every instance in the target images,
    and `counted` marks those that are visible enough.
    """

    def __init__(
        self,
        dataset: Dataset,
        targets: StrPath | None,
        image_size: tuple[int, int] | None,
        delta_mm: float,
        threads: int | None,
        progress: Progress | None,
        *,
        detection: bool = False,
        check_units: bool = True,
    ) -> None:
        self.threads, self.progress, self.check_units = threads, progress, check_units
        self.notes: list[str] = []
        path = dataset.targets_path(targets, detection=detection)
        wanted = read_targets(path) if path else None
        if wanted and detection:
            wanted = {scene_id: dict.fromkeys(images) for scene_id, images in wanted.items()}
        self.images = read_target_images(dataset, wanted, image_size)
        self.has_depth = all(image.depth_path for image in self.images)
        self._derive_fractions(dataset, delta_mm)
        self._choose_instances(detection)
        if not self.counted.any():
            raise SixdofError(f"{path or dataset.root}: no annotated instance is a target")
        if not path or (not detection and any(image.counts is None for image in self.images)):
            self.notes.append(
                (f"{path.name} has no counts" if path else "No targets file")
                + f": the targets are the {self.counted.sum()} instances in "
                f"{len(self.images)} images that are at least {MIN_VISIBLE_FRACTION:.0%} visible."
            )
        self._load_models(dataset)

    def _derive_fractions(self, dataset: Dataset, delta_mm: float) -> None:
        images = derive_fractions(dataset, self.images, delta_mm, self.threads, self.progress)
        if not images:
            return
        against = "the depth images" if self.has_depth else "each other"
        self.notes.append(
            f"No scene_gt_info.json: visibility in {len(images)} images was derived "
            f"by rendering the annotated poses against {against}."
        )

    def _choose_instances(self, detection: bool) -> None:
        """Of each group, the most visible instances: as many as its count."""
        groups, instances = array("q"), array("q")
        matrices = np.empty((sum(len(one.annotations.obj_ids) for one in self.images), 4, 4))
        count_so_far = 0
        for index, image in enumerate(self.images):
            obj_ids = image.annotations.obj_ids.tolist()
            fractions = image.fractions or [1.0] * len(obj_ids)
            visible = [fraction >= MIN_VISIBLE_FRACTION for fraction in fractions]
            counts = image.counts
            if counts is None:
                counts = Counter(i for k, i in enumerate(obj_ids) if detection or visible[k])
            by_visibility = sorted(range(len(obj_ids)), key=lambda k: -fractions[k])
            chosen = []
            for obj_id, count in sorted(counts.items()):
                gt_ids = sorted([k for k in by_visibility if obj_ids[k] == obj_id][:count])
                for k in gt_ids:
                    instances.extend((len(groups) // 5, k, visible[k] or not detection))
                groups.extend((index, image.scene_id, image.im_id, obj_id, count))
                chosen += gt_ids
            own = slice(count_so_far, count_so_far := count_so_far + len(chosen))
            matrices[own] = image.annotations.poses.as_matrix()[chosen]

        of_group = np.array(groups, np.int64).reshape(-1, 5).T
        self.group_images, _, _, self.group_objects, self.group_counts = of_group
        self.groups, self.gt_ids, counted = np.array(instances, np.int64).reshape(-1, 3).T.copy()
        self.image_indices, self.scene_ids, self.im_ids, self.obj_ids, _ = of_group[:, self.groups]
        self.counted: Bools = counted > 0
        self.matrices: Floats = matrices[:count_so_far]
        if missing := int(self.group_counts.sum()) - count_so_far:
            self.notes.append(
                f"The targets file asks for {missing} instances that scene_gt.json lacks; "
                "as in BOP, they do not count."
            )

    def _load_models(self, dataset: Dataset) -> None:
        folder, obj_ids = dataset.models(for_scoring=True), self.obj_ids.tolist()
        self.models = folder.load(sorted(set(obj_ids)))
        if folder.path.name.lower() != "models_eval":
            self.notes.append(f"Used the meshes in {folder.path.name}, in place of models_eval.")
        self.notes += folder.notes()

        self.diameters: Floats = np.array([self.models[i].diameter_mm for i in obj_ids])
        self.K: Floats = np.array([image.camera.K for image in self.images])
        widths = np.array([image.camera.width for image in self.images])
        self.pixel_scales: Floats = REFERENCE_WIDTH / widths[self.image_indices]
        """What turns each instance's pixels into those of an image 640 wide."""
        check_dataset_units(folder.path, self.models, self.obj_ids, self.matrices, self.K[0, 0, 0])

    def images_of(self, results: Results) -> Ints:
        """The image of each estimate; -1 if that is no target."""
        own = np.array([(image.scene_id, image.im_id) for image in self.images])
        return find_pairs(own[:, 0], own[:, 1], results.table[:, 0], results.table[:, 1])

    def groups_of(self, results: Results, images: Ints) -> Ints:
        """The group of each estimate, given `images_of` them; -1 if it has none."""
        return find_pairs(self.group_images, self.group_objects, images, results.table[:, 2])
