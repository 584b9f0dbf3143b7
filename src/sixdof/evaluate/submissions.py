"""Which data set each of several results files is for."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sixdof.errors import SixdofError, warn
from sixdof.formats.dataset import Dataset
from sixdof.formats.layout import (
    choose_split,
    folder_name,
    is_readable_folder,
    listing,
    split_folders,
)
from sixdof.formats.results_csv import parse_results_name

_SENSORS = ("_kinect", "_canon")


def datasets_for(
    files: Sequence[Path], folders: Sequence[Path], split: str | None, **options: Any
) -> list[Dataset]:
    """A data set for each file; files for the same split of the same folder share the object.

    Files go to the data set in their official names, and the rest in order. A lone data set serves
    files of any name, unless some name it and others another.
    """
    roots = [root for folder in folders for root in _roots_in(folder)]
    opened: dict[Path, Dataset] = {}
    datasets = []
    for file, root in zip(files, _assign(files, roots, given=roots == list(folders)), strict=True):
        folder = choose_split(root, split) if split else _named_split(file, root)
        if (key := folder.resolve()) not in opened:
            opened[key] = Dataset(root, folder.name, **options)
        datasets.append(opened[key])
    return datasets


def _assign(files: Sequence[Path], roots: list[Path], *, given: bool) -> list[Path]:
    """`given` says that the user named each root, rather than a folder around them."""
    names, known = [parse_results_name(file)[0] for file in files], [_name(root) for root in roots]
    named = {
        k: roots[known.index(name or "")]
        for k, name in enumerate(names)
        if known.count(name or "") == 1
    }
    rest = [k for k in range(len(files)) if k not in named]
    unused = [root for root in roots if root not in named.values()]
    for_another = any(names[k] for k in rest)
    if len(roots) == 1 and not (for_another and (named or not given)):
        return roots * len(files)
    if rest and not (given and len(rest) == len(unused)):
        raise SixdofError(
            f"{files[rest[0]]}: cannot tell which of {', '.join(known)} this is for; "
            "name it METHOD_DATASET-test.csv, or give one --dataset for each file"
        )
    named |= zip(rest, unused, strict=False)
    return [named[k] for k in range(len(files))]


def _named_split(file: Path, root: Path) -> Path:
    """The split in the file's official name, or else the default one."""
    name, split = parse_results_name(file)
    if not split or name != _name(root):
        return choose_split(root, None)
    # The sensors of a data set share their ids, so another one would give a plausible score.
    folder = choose_split(root, split if split.endswith(_SENSORS) else None, split)
    if split.startswith(("val", "train", "test")) and folder.name[:3].lower() != split[:3]:
        warn(f"{file}: {root} has no split {split}; scored on {folder.name}")
    return folder


def _name(root: Path) -> str:
    return folder_name(root).lower()


def _roots_in(folder: Path) -> list[Path]:
    """`folder` if it is a data set, else the data sets in it."""
    if split_folders(folder):
        return [folder]
    inside = [
        path
        for path in listing(folder).values()
        if is_readable_folder(path) and split_folders(path)
    ]
    return inside or [folder]
