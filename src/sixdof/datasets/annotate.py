"""Writing what a BOP data set lacks, all of which follows from its meshes, cameras and poses."""

from collections.abc import Collection, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from sixdof.datasets.agreement import Agreement, agreement, depth_bias
from sixdof.datasets.model_info import complete_models
from sixdof.datasets.protocol import vsd_delta_mm
from sixdof.datasets.split_files import SceneWork, SplitFiles
from sixdof.datasets.target_images import TargetImage, check_image_units, read_target_images
from sixdof.errors import SixdofError, warn
from sixdof.formats.dataset import Dataset, splits_of
from sixdof.formats.files import StrPath
from sixdof.formats.journal import journal_for
from sixdof.formats.layout import listing
from sixdof.formats.meshes import read_mesh
from sixdof.formats.targets import (
    Targets,
    read_targets,
    scenes_without_targets,
    write_targets,
)
from sixdof.geometry.checks import positive
from sixdof.geometry.model import Model
from sixdof.parallel import Progress, run_jobs, shifted
from sixdof.symmetry.tolerance import tolerance_mm

PRODUCTS = ("models", "symmetries", "masks", "info", "coco", "targets")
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
    The scenes get their files at the end. After an interruption, the same call goes on.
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
    survey = _Survey(models, delta, image_size, threads, done)

    # A wrong unit would fill the data set with black masks, so nothing is written before this.
    annotated = {one: ids for one in datasets if (ids := survey.of(one, folder.path))}
    complete_models(
        datasets[0].root, folder, models, redo, tolerance, threads, done.files, done.notes
    )
    total, finished = sum(sum(counts.values()) for counts in annotated.values()), 0
    work = SceneWork(models, delta, sorted(redo), image_size)
    with ExitStack() as stack:
        splits = []
        for dataset, counts in annotated.items():
            paths, images = _targets_paths(dataset, "targets" in redo), None
            if (existing := dataset.targets_path()) and "targets" not in redo:
                images = read_targets(existing)
                done.notes += scenes_without_targets(existing, images, counts)
            # Sensors share a folder, and so do splits of which one is a link to the other.
            name = "-".join(filter(None, ("annotation", dataset.split, dataset.sensor)))
            journal = stack.enter_context(
                journal_for(dataset.root / dataset.split / name, work, dataset.name)
            )
            split_files = SplitFiles(dataset, work, journal, needs_targets=bool(paths))
            split_files.derive(counts, threads, shifted(progress, finished, total))
            finished += sum(counts.values())
            splits.append((split_files, paths, images))
        for split_files, paths, images in splits:
            done.files += split_files.deliver()
            done.masks += split_files.masks
            targets: Targets = {
                i: {k: own[k] for k in own if not images or k in images.get(i, ())}
                for i, own in sorted(split_files.targets.items())
            }
            _write_targets(paths, targets, done)
    if delta_mm is not None and not done.masks:
        done.notes.append("No mask was made anew with this delta; see --overwrite.")
    return done


@dataclass(frozen=True)
class _Survey:
    models: Mapping[int, Model]
    delta_mm: float
    image_size: tuple[int, int] | None
    threads: int | None
    done: Annotated

    def of(self, dataset: Dataset, models_path: Path) -> dict[int, int]:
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
    for path in paths[1:]:  # First, since a rerun writes a missing BOP19 file but no BOP24 file.
        write_targets(path, {i: dict.fromkeys(images) for i, images in targets.items()})
    write_targets(paths[0], targets)
    done.files += paths
