"""Copying a BOP data set, or a part of it, into one of BOP's three forms."""

import re
import shutil
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, cast, get_args

import msgspec

from sixdof.errors import SixdofError, located
from sixdof.formats.bop_schema import CameraEntry
from sixdof.formats.coco import CocoTruth
from sixdof.formats.dataset import targets_names
from sixdof.formats.files import StrPath, check_new_folder, write_bytes
from sixdof.formats.journal import folder_state, journal_for
from sixdof.formats.json_files import as_text, decode, read_json
from sixdof.formats.layout import (
    choose_name,
    choose_sensor,
    folder_name,
    is_readable_folder,
    listing,
    scene_folders,
)
from sixdof.formats.masks import MASK_KINDS
from sixdof.formats.record_writers import write_records
from sixdof.formats.records import Form, Record, form_of, read_records
from sixdof.formats.scene import Scene
from sixdof.formats.targets import Targets, read_targets, write_targets
from sixdof.parallel import Progress

_COCO = "scene_gt_coco.json"
_TARGETS_NAME = re.compile(r".+_targets_bop[0-9]+\.json")


@dataclass
class Converted:
    images: dict[str, int] = field(default_factory=dict)
    """How many each split has."""
    notes: list[str] = field(default_factory=list)


def convert_dataset(
    source: StrPath,
    out: StrPath,
    to: str = "scenewise",
    *,
    split: str | None = None,
    sensor: str | None = None,
    scenes: Collection[int] | None = None,
    objects: Collection[int] | None = None,
    every: int = 1,
    targets_only: bool = False,
    threads: int | None = None,
    progress: Progress | None = None,
) -> Converted:
    """Write a new data set in the form `to`: scenewise, imagewise or webdataset.

    `source` is a data set in any of them, or one split's folder. A subset keeps some `scenes`, the
    annotations of some `objects`, `every` nth image of a scene, or the images that have targets.
    Ids stay as they are. The models and other files beside the splits are copied. After an
    interruption, the same call goes on where it stopped.
    """
    if to not in get_args(Form):
        raise SixdofError(f"the form is {to!r}, expected one of {', '.join(get_args(Form))}")
    if every < 1:
        raise SixdofError(f"every is {every}, expected at least 1")
    root = Path(source)
    if Path(out).resolve().is_relative_to(root.resolve()):
        raise SixdofError(f"{out}: this is inside the source; name a folder beside it")
    beside = listing(root)
    splits = {
        name: path
        for name, path in beside.items()
        if "models" not in name and is_readable_folder(path) and form_of(path)
    }
    if not splits and form_of(root):
        splits, beside = {folder_name(root): root}, {}
    if not splits:
        raise SixdofError(f"{root}: no BOP split here, in any of the three forms")
    chosen = [choose_name(root, list(splits), split)] if split else list(splits)

    done = Converted()
    check_new_folder(out)
    asked = to, sensor, every, targets_only, [ids and sorted(ids) for ids in (scenes, objects)]
    with journal_for(Path(out), asked, _state(splits, chosen, beside, scenes)) as journal:
        partial, rewritten = journal.files, set[Path]()
        for name in chosen:
            own_targets = [beside[file] for file in targets_names(name) if file in beside]
            if targets_only and not own_targets:
                raise SixdofError(f"{root}: {name} has no targets file; choose a split that has")
            only = read_targets(own_targets[0]) if targets_only else None
            subset, left_out = _Subset(scenes, objects, every, only, progress), set[str]()
            records = subset.filtered(read_records(splits[name], sensor, subset.wants, left_out))
            folder = partial / (splits[name].name if beside else name)
            write_records(folder, cast(Form, to), records, journal, threads)
            if not (count := len(subset.kept)):
                raise SixdofError(
                    f"{splits[name]}: no image is left in this subset; choose a --split"
                )
            if to == form_of(splits[name]) == "scenewise":
                left_out -= subset.copy_coco(splits[name], sensor, folder)
            if left_out := left_out - {"key_to_shard.json"}:
                done.notes.append(f"{name}: left out {', '.join(sorted(left_out)[:8])}.")
            done.notes += [f"{name} has no {absent}." for absent in subset.absent()]
            stems = tuple(
                file.partition("_targets")[0] + "_targets" for file in targets_names(name)
            )
            for file, path in beside.items():
                if (
                    _TARGETS_NAME.fullmatch(file)
                    and file.startswith(stems)
                    and path not in rewritten
                ):
                    subset.copy_targets(path, partial / path.name)
                    rewritten.add(path)
            done.images[folder.name] = count
        for name, path in beside.items():
            if name not in splits and not _TARGETS_NAME.fullmatch(name):
                with located(path):
                    if path.is_dir():
                        shutil.rmtree(partial / path.name, ignore_errors=True)
                        shutil.copytree(path, partial / path.name)
                    else:
                        shutil.copyfile(path, partial / path.name)
        journal.deliver(Path(out))
    return done


def _state(
    splits: dict[str, Path],
    chosen: list[str],
    beside: dict[str, Path],
    scenes: Collection[int] | None,
) -> object:
    """Of all the files that may be read."""
    states: list[object] = []
    for name, path in (beside | splits).items():
        if name in chosen:
            folders = scene_folders(path).items()
            skipped = {folder for i, folder in folders if scenes is not None and i not in scenes}
            states.append((name, folder_state(path, skipped)))
        elif name not in splits:
            states.append((name, folder_state(path) if path.is_dir() else path))
    return states


class _Subset:
    def __init__(
        self,
        scenes: Collection[int] | None,
        objects: Collection[int] | None,
        every: int,
        only: Targets | None,
        progress: Progress | None,
    ) -> None:
        self._scenes, self._objects, self._every, self._only = scenes, objects, every, only
        self._progress, self._passed = progress, Counter[int]()
        self._annotated, self._met = False, set[int]()
        self.kept: set[tuple[int, int]] = set()

    def wants(self, scene_id: int, im_id: int) -> bool:
        if (self._scenes is not None and scene_id not in self._scenes) or (
            self._only and im_id not in self._only.get(scene_id, ())
        ):
            return False
        self._passed[scene_id] += 1
        return (self._passed[scene_id] - 1) % self._every == 0

    def filtered(self, records: Iterator[Record]) -> Iterator[Record]:
        for record in records:
            if (record.scene_id, record.im_id) in self.kept:
                raise SixdofError(f"the files of image {record.key} appear twice, or lie apart")
            self.kept.add((record.scene_id, record.im_id))
            if self._objects is not None and "gt.json" in record.parts:
                self._keep_objects(record)
            if self._progress:
                self._progress(len(self.kept), 0)
            yield record

    def _keep_objects(self, record: Record) -> None:
        """An instance's id is its place in the list, so the masks are numbered anew."""
        truth = record.entry("gt.json", list[dict[str, Any]])
        old = [k for k, entry in enumerate(truth) if self._has(entry.get("obj_id"))]
        self._annotated, self._met = True, self._met | {int(truth[k]["obj_id"]) for k in old}
        for name in {"gt.json", "gt_info.json"} & set(record.parts):
            entries = record.entry(name, list[Any])
            record.parts[name] = msgspec.json.encode([entries[k] for k in old if k < len(entries)])
        for kind in MASK_KINDS:
            if paths := record.masks.get(kind):
                record.masks[kind] = {new: paths[k] for new, k in enumerate(old) if k in paths}
            if (name := f"{kind}.json") in record.parts:
                runs = record.entry(name, dict[int, Any])
                kept = {new: runs[k] for new, k in enumerate(old) if k in runs}
                record.parts[name] = msgspec.json.encode(kept)

    def absent(self) -> list[str]:
        """The scenes and objects that were asked for and not met. With no object, it stops."""
        lacking = {
            "scene": set(self._scenes or ()) - set(self._passed),
            "object": set(self._objects or ()) - self._met,
        }
        if self._objects is not None and self._annotated and not self._met:
            raise SixdofError("none of the chosen objects is in the chosen images")
        return [
            f"{kind} {', '.join(map(str, sorted(ids)[:8]))}" for kind, ids in lacking.items() if ids
        ]

    def _has(self, obj_id: object) -> bool:
        return self._objects is None or str(obj_id) in map(str, self._objects)

    def copy_targets(self, source: Path, out: Path) -> None:
        targets: Targets = {}
        for scene_id, images in read_targets(source).items():
            for im_id, counts in images.items():
                if (scene_id, im_id) in self.kept:
                    own = counts and {i: count for i, count in counts.items() if self._has(i)}
                    targets.setdefault(scene_id, {})[im_id] = own
        if any(own != {} for images in targets.values() for own in images.values()):
            write_targets(out, targets)

    def copy_coco(self, source: Path, sensor: str | None, out: Path) -> set[str]:
        """Gives the names of the files that it has dealt with."""
        names = set()
        for scene_id, folder in scene_folders(source).items():
            scene = out / f"{scene_id:06d}"
            path = Scene(folder, CameraEntry(), choose_sensor(folder, sensor)).find(_COCO)
            names |= {path.name} if path else set()
            if path and scene.exists():
                read_json(path, CocoTruth)  # Refuses a file that lacks the keys below.
                content = read_json(path, dict[str, msgspec.Raw])
                with located(path):
                    kept = {key: self._coco_part(scene_id, key, content[key]) for key in content}
                write_bytes(scene / _COCO, msgspec.json.encode(kept))
        return names

    def _coco_part(self, scene_id: int, key: str, text: msgspec.Raw) -> Any:
        """One entry at a time, since masks as Python lists take ten times the memory."""
        if key not in ("images", "annotations"):
            return decode(text, object)
        entries = (decode(one, dict[str, Any]) for one in decode(text, list[msgspec.Raw]))
        return [
            as_text(one)
            for one in entries
            if (scene_id, int(one["id" if key == "images" else "image_id"])) in self.kept
            and (key == "images" or self._has(one["category_id"]))
        ]
