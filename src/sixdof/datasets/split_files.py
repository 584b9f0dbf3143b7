"""Deriving the masks, GT info and COCO ground truth that a split's scenes lack."""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from msgspec import Raw

from sixdof.datasets.derived import coco_annotations, info_entry
from sixdof.datasets.target_images import TargetImage, check_image_units, read_target_images
from sixdof.formats.bop_schema import InfoEntry
from sixdof.formats.coco import CocoAnnotation, CocoImage, write_coco_truth
from sixdof.formats.dataset import Dataset
from sixdof.formats.files import move_into
from sixdof.formats.journal import Journal, fingerprint
from sixdof.formats.json_files import as_text, write_json_by_id
from sixdof.formats.layout import names_in
from sixdof.formats.masks import MASK_KINDS, mask_name, read_instance_mask, write_mask
from sixdof.formats.scene import Scene
from sixdof.formats.targets import Targets, target_counts
from sixdof.geometry.model import Model
from sixdof.parallel import Progress, spread_jobs

_INFO, _COCO = "scene_gt_info.json", "scene_gt_coco.json"


class _Draft(NamedTuple):
    """A scene's new files, which wait in `folder` until all scenes are done."""

    folder: Path
    names: dict[str, str]
    """What the scene calls each file or folder that gets something new."""


class _Image(NamedTuple):
    draft: _Draft
    image: TargetImage
    kept: list[list[Path | None]]
    """Each instance's masks of either kind, where they exist and stay."""
    picture: str
    position: int


class _Derived(NamedTuple):
    info: list[InfoEntry]
    coco: list[CocoAnnotation]


@dataclass(frozen=True)
class SceneWork:
    models: Mapping[int, Model]
    delta_mm: float
    redo: list[str]
    image_size: tuple[int, int] | None

    def __call__(self, job: _Image) -> _Derived:
        (folder, names), image = job.draft, job.image
        depth, info, masks = image.depth_mm(), [], []
        for gt_id, one in enumerate(image.silhouettes(self.models, self.delta_mm, depth)):
            pair = [one.full, one.visible]
            for k, (kind, kept) in enumerate(zip(MASK_KINDS, job.kept[gt_id], strict=True)):
                if not kept:
                    write_mask(folder / names[kind] / mask_name(image.im_id, gt_id), pair[k])
                elif _COCO in names:
                    pair[k] = read_instance_mask(kept, one.full.shape)
            info.append(info_entry(one, depth))
            masks.append(pair)
        if _COCO not in names:
            return _Derived(info, [])
        fractions = image.fractions or [entry.visib_fract for entry in info]
        obj_ids = image.annotations.obj_ids
        return _Derived(info, coco_annotations(image.im_id, obj_ids, masks, fractions))


class SplitFiles:
    def __init__(
        self, dataset: Dataset, work: SceneWork, journal: Journal, *, needs_targets: bool
    ) -> None:
        self._dataset, self._work, self._journal = dataset, work, journal
        self._needs_targets, self._models_path = needs_targets, dataset.models().path
        self._drafts: list[tuple[_Draft, Path]] = []
        self.targets: Targets = {}
        self.masks = 0

    def derive(
        self, scene_ids: Iterable[int], threads: int | None, progress: Progress | None
    ) -> None:
        """Make the new files. The data set does not change yet."""
        work, journal = self._work, self._journal
        run = partial(
            spread_jobs,
            work,
            threads=threads,
            shared=work.models.values(),
            writes_in=journal.folder,
        )
        results = journal.resumed(run, self._jobs(scene_ids), _identity, _Derived)
        for draft, own in groupby(results, lambda result: result[0].draft):
            info: dict[int, Raw] = {}
            coco = (self._noted(job, derived, info, progress) for job, derived in own)
            if name := draft.names.get(_COCO):
                write_coco_truth(draft.folder / name, self._dataset.name, work.models, coco)
            else:
                deque(coco, maxlen=0)
            if name := draft.names.get(_INFO):
                write_json_by_id(draft.folder / name, info)

    def _noted(
        self, job: _Image, derived: _Derived, info: dict[int, Raw], progress: Progress | None
    ) -> tuple[CocoImage, list[CocoAnnotation]]:
        """Take down all but the image's COCO entries, and give those."""
        image, camera = job.image, job.image.camera
        self.masks += sum(pair.count(None) for pair in job.kept)
        if _INFO in job.draft.names:
            info[image.im_id] = as_text(derived.info)
            self._note_targets(image, [one.visib_fract for one in derived.info])
        if progress:
            progress(job.position, 0)
        return CocoImage(image.im_id, camera.width, camera.height, job.picture), derived.coco

    def deliver(self) -> list[Path]:
        """Move the new files into their scenes. Gives those other than masks."""
        files = []
        if self._drafts:
            self._journal.forget()
        for draft, path in self._drafts:
            move_into(draft.folder, path)
            files += [path / draft.names[name] for name in (_COCO, _INFO) if name in draft.names]
        return files

    def _jobs(self, scene_ids: Iterable[int]) -> Iterator[_Image]:
        position = 0
        for scene_id in scene_ids:
            scene = self._dataset.scene(scene_id)
            if scene.annotated_im_ids:
                yield from self._scene_jobs(scene_id, scene, position)
                position += len(scene.annotated_im_ids)

    def _scene_jobs(self, scene_id: int, scene: Scene, before: int) -> Iterator[_Image]:
        redo = self._work.redo
        kinds = (_INFO, "info"), (_COCO, "coco")
        new = [name for name, kind in kinds if kind in redo or not scene.find(name)]
        kept = [
            names_in(folder) if (folder := scene.find(kind)) and "masks" not in redo else {}
            for kind in MASK_KINDS
        ]
        wanted: Targets = {scene_id: {im_id: {} for im_id in scene.annotated_im_ids}}
        images = read_target_images(self._dataset, wanted, self._work.image_size)
        check_image_units(images, self._work.models, self._models_path)

        names = {name: scene.path_for(name).name for name in (*new, *MASK_KINDS)}
        # These decide which files are new, so another state's files never get into the folder.
        state = fingerprint(scene_id, names, scene.find("scene_gt.json"), list(map(list, kept)))
        draft, is_needed = _Draft(self._journal.files / state, names), False
        folders = list(zip(map(scene.path_for, MASK_KINDS), kept, strict=True))
        for position, image in enumerate(images, before + 1):
            count = len(image.annotations.obj_ids)
            if _INFO not in new and (new or self._needs_targets):
                image.fractions = scene.visible_fractions(image.im_id, count)
                self._note_targets(image, image.fractions)
            masks = [
                [folder / own[name] if name in own else None for folder, own in folders]
                for name in (mask_name(image.im_id, k) for k in range(count))
            ]
            if new or any(None in pair for pair in masks):
                path = scene.picture_path(image.im_id) or image.depth_path
                picture = path.relative_to(scene.path).as_posix() if path else ""
                is_needed = True
                yield _Image(draft, image, masks, picture, position)
        self._drafts += [(draft, scene.path)] * is_needed

    def _note_targets(self, image: TargetImage, fractions: list[float]) -> None:
        if self._needs_targets:
            counts = target_counts(image.annotations.obj_ids, fractions)
            self.targets.setdefault(image.scene_id, {})[image.im_id] = counts


def _identity(job: _Image) -> tuple[str, object]:
    read = job.kept if _COCO in job.draft.names else None
    return f"{job.draft.folder.name}/{job.image.im_id}", (job.image, read)
