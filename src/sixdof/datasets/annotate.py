"""Writing what a BOP data set lacks, all of which follows from its meshes, cameras and poses."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from sixdof.datasets.agreement import Agreement, agreement, depth_bias
from sixdof.datasets.derived import coco_annotations, info_entry
from sixdof.datasets.model_info import complete_models
from sixdof.datasets.protocol import vsd_delta_mm
from sixdof.datasets.target_images import TargetImage, check_image_units, read_target_images
from sixdof.errors import SixdofError, warn
from sixdof.formats.bop_schema import InfoEntry
from sixdof.formats.coco import CocoAnnotation, CocoImage, write_coco_truth
from sixdof.formats.dataset import Dataset, splits_of
from sixdof.formats.files import StrPath
from sixdof.formats.json_files import write_json_by_id
from sixdof.formats.layout import listing
from sixdof.formats.masks import MASK_KINDS, mask_name, read_instance_mask, write_mask
from sixdof.formats.meshes import read_mesh
from sixdof.formats.scene import Scene
from sixdof.formats.targets import (
    Targets,
    read_targets,
    scenes_without_targets,
    target_counts,
    write_targets,
)
from sixdof.geometry.checks import positive
from sixdof.geometry.model import Model
from sixdof.parallel import Progress, run_jobs, shifted
from sixdof.symmetry.tolerance import tolerance_mm

PRODUCTS = ("models", "symmetries", "masks", "info", "coco", "targets")
_INFO, _COCO = "scene_gt_info.json", "scene_gt_coco.json"
_IMAGES_SAMPLED = 12


@dataclass
class Annotated:
    """What `annotate_dataset` did."""

    files: list[Path] = field(default_factory=list)
    """Those that were written, other than masks."""
    masks: int = 0
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def annotate_dataset(
    root: StrPath,
    split: str | None = None,
    *,
    sensor: str | None = None,
    overwrite: Collection[str] = (),
    delta_mm: float | None = None,
    tolerance: float | str | None = None,
    image_size: tuple[int, int] | None = None,
    threads: int | None = None,
    progress: Progress | None = None,
) -> Annotated:
    """Write what is missing of model info, evaluation meshes, masks, GT info, COCO GT and targets.

    Every split with poses is done, or just `split`. A file that is there is kept, and used for the
    rest, unless `overwrite` names its kind (of `PRODUCTS`) or `all`. `delta_mm` is how far behind
    the depth image a surface still counts as visible; `tolerance` is that of `find_symmetries`.
    """
    redo = {overwrite} if isinstance(overwrite, str) else set(overwrite)
    if unknown := redo - {*PRODUCTS, "all"}:
        raise SixdofError(
            f"cannot overwrite {min(unknown)!r}; choose from {', '.join(PRODUCTS)}, all"
        )
    redo = set(PRODUCTS) if "all" in redo else redo
    tolerance_mm(tolerance, 1.0)
    datasets, done = splits_of(root, split, sensor), Annotated()
    folder = datasets[0].models()
    meshes = run_jobs(
        lambda path: read_mesh(path, textures=False), [*folder.files.values()], threads
    )
    models = dict(zip(folder.files, map(Model, meshes), strict=True))
    delta = vsd_delta_mm(datasets[0].name) if delta_mm is None else positive("delta", delta_mm)
    job = _Job(models, delta, redo, image_size, threads, done)

    # A wrong unit would fill the data set with black masks, so nothing is written before this.
    annotated = {one: ids for one in datasets if (ids := job.survey(one, folder.path))}
    complete_models(
        datasets[0].root, folder, models, redo, tolerance, threads, done.files, done.notes
    )
    total = sum(sum(counts.values()) for counts in annotated.values())
    finished = 0
    for dataset, counts in annotated.items():
        paths, images = _targets_paths(dataset, "targets" in redo), None
        if (existing := dataset.targets_path()) and "targets" not in redo:
            images = read_targets(existing)
            done.notes += scenes_without_targets(existing, images, counts)
        targets: Targets = {}
        for scene_id, count in counts.items():
            report = shifted(progress, finished, total)
            own = job.scene(dataset, scene_id, bool(paths), report)
            targets[scene_id] = {
                k: own[k] for k in own if not images or k in images.get(scene_id, ())
            }
            finished += count
        _write_targets(paths, targets, done)
    if delta_mm is not None and not done.masks:
        done.notes.append("No mask was made anew with this delta; see --overwrite.")
    return done


class _Derived(NamedTuple):
    info: list[InfoEntry]
    coco: list[CocoAnnotation]
    masks_written: int


@dataclass(frozen=True)
class _Job:
    models: Mapping[int, Model]
    delta_mm: float
    redo: set[str]
    image_size: tuple[int, int] | None
    threads: int | None
    done: Annotated

    def survey(self, dataset: Dataset, models_path: Path) -> dict[int, int]:
        """Check a sample of the split's images. Gives the number of images in each scene."""
        counts, sample = {}, []
        for scene_id in dataset.scene_ids:
            if (scene := dataset.scene(scene_id)).find("scene_gt.json"):
                counts[scene_id] = len(scene.annotated_im_ids)
                sample += [(scene_id, im_id) for im_id in scene.annotated_im_ids]
        if len(counts) < len(dataset.scene_ids):
            lacking = len(dataset.scene_ids) - len(counts)
            self.done.notes.append(
                f"{dataset.split}: {lacking} scenes have no poses, and were left."
            )
        if not sample:
            return {}
        wanted: Targets = {}
        for scene_id, im_id in sample[:: len(sample) // _IMAGES_SAMPLED + 1]:
            wanted.setdefault(scene_id, {})[im_id] = {}
        images = read_target_images(dataset, wanted, self.image_size)
        check_image_units(images, self.models, models_path)
        found = [one for own in run_jobs(self._agreements, images, self.threads) for one in own]
        place = dataset.root / dataset.split
        if complaint := depth_bias(place, found, self.delta_mm):
            self.done.warnings += warn(f"{place}: {complaint}")
        if not images[0].depth_path:
            self.done.notes.append(
                f"{dataset.split} has no depth: only its instances hide each other."
            )
        return counts

    def _agreements(self, image: TargetImage) -> list[Agreement]:
        depth, obj_ids = image.depth_mm(), image.annotations.obj_ids.tolist()
        shown = zip(image.silhouettes(self.models, self.delta_mm, depth), obj_ids, strict=True)
        return list(
            filter(None, (agreement(one, depth, self.models[i].diameter_mm) for one, i in shown))
        )

    def scene(
        self, dataset: Dataset, scene_id: int, needs_targets: bool, progress: Progress | None
    ) -> dict[int, dict[int, int] | None]:
        """Complete one scene. Gives its targets, if they are needed."""
        scene = dataset.scene(scene_id)
        new = {
            name
            for name, kind in ((_INFO, "info"), (_COCO, "coco"))
            if kind in self.redo or not scene.find(name)
        }
        kept = {
            kind: listing(folder)
            if (folder := scene.find(kind)) and "masks" not in self.redo
            else {}
            for kind in MASK_KINDS
        }
        if not scene.annotated_im_ids:
            return {}
        wanted: Targets = {scene_id: {im_id: {} for im_id in scene.annotated_im_ids}}
        images = read_target_images(dataset, wanted, self.image_size)
        check_image_units(images, self.models, dataset.models().path)
        if _INFO not in new and (new or needs_targets):
            for image in images:
                image.fractions = scene.visible_fractions(
                    image.im_id, len(image.annotations.obj_ids)
                )

        found = run_jobs(
            lambda image: self._image(scene, image, new, kept), images, self.threads, progress
        )
        self.done.masks += sum(one.masks_written for one in found)
        self.done.files += [scene.path_for(name) for name in sorted(new)]
        if _INFO in new:
            info = {image.im_id: one.info for image, one in zip(images, found, strict=True)}
            write_json_by_id(scene.path_for(_INFO), info)
        if _COCO in new:
            pairs = list(zip(_coco_images(scene, images), (one.coco for one in found), strict=True))
            write_coco_truth(scene.path_for(_COCO), dataset.name, self.models, pairs)
        return {
            image.im_id: target_counts(image.annotations.obj_ids, image.fractions or [])
            for image in images * needs_targets
        }

    def _image(
        self,
        scene: Scene,
        image: TargetImage,
        new: set[str],
        kept: Mapping[str, Mapping[str, Path]],
    ) -> _Derived:
        names = [mask_name(image.im_id, k) for k in range(len(image.annotations.obj_ids))]
        missing = sum(name not in kept[kind] for name in names for kind in MASK_KINDS)
        if not (new or missing):
            return _Derived([], [], 0)
        depth, info, masks = image.depth_mm(), [], []
        for name, one in zip(
            names, image.silhouettes(self.models, self.delta_mm, depth), strict=True
        ):
            pair = [one.full, one.visible]
            for k, kind in enumerate(MASK_KINDS):
                if name not in kept[kind]:
                    write_mask(scene.path_for(kind) / name, pair[k])
                elif _COCO in new:
                    pair[k] = read_instance_mask(kept[kind][name], one.full.shape)
            info.append(info_entry(one, depth))
            masks.append(pair)
        image.fractions = image.fractions or [entry.visib_fract for entry in info]
        obj_ids = image.annotations.obj_ids
        coco = (
            coco_annotations(image.im_id, obj_ids, masks, image.fractions) if _COCO in new else []
        )
        return _Derived(info, coco, missing)


def _coco_images(scene: Scene, images: list[TargetImage]) -> Iterator[CocoImage]:
    for image in images:
        path = scene.picture_path(image.im_id) or image.depth_path
        name = path.relative_to(scene.path).as_posix() if path else ""
        yield CocoImage(image.im_id, image.camera.width, image.camera.height, name)


def _targets_paths(dataset: Dataset, redo: bool) -> list[Path]:
    """The BOP19 and the BOP24 file. A training split has none."""
    kind, existing = dataset.split.lower().partition("_")[0], dataset.targets_path()
    if kind == "train":
        return []
    if existing and not redo:  # A BOP24 file names the images, but estimating needs counts.
        name = existing.name.lower()
        return [existing.with_name(name.replace("bop24", "bop19"))] * ("bop24" in name)
    shared = (
        sum(name.partition("_")[0] == kind for name in listing(dataset.root) if "." not in name) > 1
    )
    stem = dataset.split.lower() if shared else kind
    stem = existing.name.lower().partition("_targets")[0] if existing and not shared else stem
    names = [f"{stem}_targets_bop{year}.json" for year in (19, 24)]
    return [listing(dataset.root).get(name, dataset.root / name) for name in names]


def _write_targets(paths: list[Path], targets: Targets, done: Annotated) -> None:
    if not paths:
        return
    if not any(counts for images in targets.values() for counts in images.values()):
        done.warnings += warn(f"{paths[0]}: not written, since no instance is at least 10% visible")
        return
    write_targets(paths[0], targets)
    for path in paths[1:]:
        write_targets(path, {i: dict.fromkeys(images) for i, images in targets.items()})
    done.files += paths
