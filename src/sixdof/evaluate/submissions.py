"""Which data set each of several results files is for."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sixdof.errors import SixdofError
from sixdof.formats.dataset import Dataset
from sixdof.formats.layout import (
    choose_split,
    folder_name,
    is_readable_folder,
    listing,
    split_folders,
)
from sixdof.formats.results_csv import parse_results_name


def datasets_for(
    files: Sequence[Path], folders: Sequence[Path], split: str | None, **options: Any
) -> list[Dataset]:
    """A data set for each file; files for the same split of the same folder share the object.

    One data set serves all files, whatever their names. With several, or with a folder that holds
    data sets, files go by the data set in their official names, or else in order.
    """
    roots = [root for folder in folders for root in _roots_in(folder)]
    by_name = {_name(root): root for root in roots}
    names = [parse_results_name(file) for file in files]
    if len(roots) == 1 and (roots == list(folders) or not any(name for name, _ in names)):
        chosen = roots * len(files)
    elif len(by_name) == len(roots) and all(name in by_name for name, _ in names):
        chosen = [by_name[name or ""] for name, _ in names]
    elif len(files) == len(folders) and roots == list(folders):
        chosen = roots
    else:
        file = next(
            (f for f, (n, _) in zip(files, names, strict=True) if n not in by_name), files[0]
        )
        raise SixdofError(
            f"{file}: cannot tell which of {', '.join(by_name)} this is for; "
            "name it METHOD_DATASET-test.csv, or give one --dataset for each file"
        )

    opened: dict[Path, Dataset] = {}
    datasets = []
    for root, (name, named_split) in zip(chosen, names, strict=True):
        hint = named_split if name == _name(root) else None
        folder = choose_split(root, split, hint)
        datasets.append(opened.setdefault(folder.resolve(), Dataset(root, folder.name, **options)))
    return datasets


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
