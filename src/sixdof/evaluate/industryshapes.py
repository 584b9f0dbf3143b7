"""The row of the IndustryShapes paper's tables, for its classic and its extended test set."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sixdof.errors import SixdofError
from sixdof.evaluate.coco import CocoScorer
from sixdof.evaluate.localization import Scorer
from sixdof.formats.coco import is_coco_file, read_coco_results
from sixdof.formats.dataset import Dataset
from sixdof.formats.files import StrPath
from sixdof.formats.layout import is_readable_folder, listing, split_folders
from sixdof.formats.models import mesh_files
from sixdof.formats.results_csv import read_results
from sixdof.parallel import Progress

SETS = ("classic", "extended")
ADD_NOTE = "The paper does not state its ADD threshold; this is ADD recall at 0.1 of the diameter."
_DEEPEST = 3


@dataclass(frozen=True)
class IndustryShapesRow:
    """What has no results, or for VSD no depth, is None."""

    figures: dict[str, float | None]
    """`add_recall_0.1d`, `ar_mspd`, `ar_mssd`, `ar_vsd`, `ar`, `bbox_map` and `segm_map`."""
    split: str
    notes: list[str]

    def as_dict(self) -> dict[str, Any]:
        return self.figures | {"split": self.split, "notes": self.notes}


def score_industryshapes(
    files: StrPath | Sequence[StrPath],
    root: StrPath,
    *,
    models: StrPath | None = None,
    threads: int | None = None,
    progress: Progress | None = None,
) -> dict[str, IndustryShapesRow]:
    """A row for each set that has results: pose CSV files, and optionally 2D JSON files.

    `root` holds the unpacked archives. Scene ids repeat between the sets, so where both are there,
    each file's name or folder must say `classic` or `extended`.
    """
    paths = [Path(file) for file in ([files] if isinstance(files, str | os.PathLike) else files)]
    return {
        name: _row(dataset, own, {"threads": threads, "progress": progress})
        for name, (dataset, own) in sets_for(paths, Path(root), models).items()
    }


def sets_for(
    paths: Sequence[Path], root: Path, models: StrPath | None
) -> dict[str, tuple[Dataset, list[Path]]]:
    """Each set that has results, with its files."""
    splits = _test_splits(root)
    by_set: dict[str, list[Path]] = {}
    for path in paths:
        by_set.setdefault(_set_of(path, list(splits)), []).append(path)
    sets = {}
    for name in sorted(by_set):
        split = splits[name]
        dataset = Dataset(split.parent, split.name, models=models or _models(root, split))
        sets[name] = dataset, by_set[name]
    return sets


def _row(dataset: Dataset, files: list[Path], options: dict[str, Any]) -> IndustryShapesRow:
    figures: dict[str, float | None] = dict.fromkeys(
        ["add_recall_0.1d", "ar_mspd", "ar_mssd", "ar_vsd", "ar", "bbox_map", "segm_map"]
    )
    notes = [ADD_NOTE]
    sources: dict[str, Path] = {}
    for path in files:
        if is_coco_file(path):
            entries, flat = read_coco_results(path), CocoScorer(dataset, **options)
            boxes, masks = any(one.bbox for one in entries), any(one.has_mask for one in entries)
            found = [flat.score(path, "bbox")] if boxes else []
            found += [flat.score(path, "segm")] if masks else []
            values: dict[str, float | None] = {f"{one.kind}_map": one.ap for one in found}
            notes += [note for one in found for note in one.notes]
        else:
            results, scorer = read_results(path), Scorer(dataset, depth_cache_mb=0, **options)
            scores = scorer.score(results)
            values = {
                name: getattr(scores, name) for name in ("ar_mspd", "ar_mssd", "ar_vsd", "ar")
            }
            values["add_recall_0.1d"] = scorer.add_recall(results)
            notes += scores.notes
        for name in values:
            if sources.setdefault(name, path) != path:
                raise SixdofError(f"{path}: {sources[name]} gives this set's {name} already")
        figures |= values
    return IndustryShapesRow(figures, str(dataset.root / dataset.split), list(dict.fromkeys(notes)))


def _folders(root: Path, depth: int = _DEEPEST) -> Iterator[Path]:
    """`root` and the folders in it, short of the scenes."""
    yield root
    for name, path in listing(root).items() if depth else ():
        if is_readable_folder(path) and not name.isdecimal():
            yield from _folders(path, depth - 1)


def _test_splits(root: Path) -> dict[str, Path]:
    """Each set's folder of test scenes. A lone one whose path names no set is called `test`."""
    found: dict[str, Path] = {}
    for folder in _folders(root):
        for split in split_folders(folder).values():
            words = str(split.relative_to(root)).lower()
            if not re.search("train|onboard", words):
                named = [
                    n for text in (words, root.resolve().name.lower()) for n in SETS if n in text
                ]
                name = named[0] if named else "test"
                if found.setdefault(name, split) != split:
                    raise SixdofError(f"{found[name]} and {split} both look like the {name} set")
    if not found:
        raise SixdofError(f"{root}: no BOP test scenes here; give the folder of unpacked archives")
    return found


def _set_of(path: Path, sets: list[str]) -> str:
    for text in (path.name, path.absolute().parent.name):
        named = [name for name in SETS if name in text.lower()]
        if len(named) == 1 and named[0] in sets:
            return named[0]
        if len(named) == 1 and sets != ["test"]:
            raise SixdofError(
                f"{path}: this is for the {named[0]} set, which is not in the data set"
            )
    if len(sets) > 1:
        raise SixdofError(
            f"{path}: put 'classic' or 'extended' in the name, to say which set it is for"
        )
    return sets[0]


def _models(root: Path, split: Path) -> Path | None:
    """None if the set has models of its own. The archive of CAD models unpacks beside the sets."""
    if any(name.startswith("models") for name in listing(split.parent)):
        return None
    folders = [folder for folder in _folders(root) if mesh_files(folder)]
    return next(iter(sorted(folders, key=lambda folder: "eval" not in folder.name)), None)
