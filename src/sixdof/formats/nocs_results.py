"""Category-level results with their ground truth, as the NOCS code and its heirs save them."""

import os
from array import array
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import msgspec
import numpy as np

from sixdof.arrays import Floats, Ints
from sixdof.errors import SixdofError, located
from sixdof.formats.files import StrPath
from sixdof.formats.json_files import decode, read_json
from sixdof.formats.layout import listing
from sixdof.formats.pickles import read_pickled_dicts
from sixdof.geometry.checks import LARGEST_VALUE

NocsLike: TypeAlias = StrPath | Iterable[StrPath] | Iterable[Mapping[str, Any]]
"""Pickles, folders of them or JSON files, which make one set; or a dict for each image."""

CLASS_NAMES = ("bottle", "bowl", "camera", "can", "laptop", "mug")
_PICKLE_SUFFIXES = (".pkl", ".pickle")
_COLUMNS = {
    "gt": {"class_ids": (), "RTs": (4, 4), "scales": (3,), "handle_visibility": ()},
    "pred": {"class_ids": (), "RTs": (4, 4), "scales": (3,), "scores": ()},
}
_KEYS = tuple(f"{side}_{name}" for side, columns in _COLUMNS.items() for name in columns)


class Boxes(NamedTuple):
    """The instances of all images. `RTs` are [sR | t] in metres; sizes are s times `scales`."""

    images: Ints
    indices: Ints
    """Each instance's position in its image's arrays."""
    classes: Ints
    RTs: Floats
    scales: Floats
    values: Floats
    """The scores of predictions, or the handle flags of ground truth."""

    def select(self, rows: Any) -> "Boxes":
        return Boxes._make(column[rows] for column in self)


class NocsResults(NamedTuple):
    truth: Boxes
    predictions: Boxes
    class_names: Sequence[str]
    """From class 1 on."""
    places: list[str]
    """Where each image came from."""


class _JsonFile(msgspec.Struct):
    images: list[msgspec.Raw]
    class_names: list[str] | None = None
    """From class 0, the background, on."""


def read_nocs_results(source: NocsLike, class_names: Sequence[str] | None = None) -> NocsResults:
    """`class_names` are those of classes 1, 2, ...; by default the file's, else NOCS's six."""
    places: list[str] = []
    own_names: list[str] = []
    sides = [_Side(side) for side in _COLUMNS]
    for entry, place in _entries(source, own_names):
        places.append(place)
        with located(place):
            for side in sides:
                side.add(entry)
    if not places:
        raise SixdofError("the results hold no images")
    names = list(class_names or own_names or CLASS_NAMES)
    if len(set(names)) < len(names) or "mean" in names:
        raise SixdofError(f"the class names {names} repeat one, or include 'mean'")
    truth, predictions = (_boxes(side, places, len(names)) for side in sides)
    return NocsResults(truth, predictions, names, places)


def _entries(source: NocsLike, names: list[str]) -> Iterator[tuple[Mapping[str, Any], str]]:
    """One image at a time, with its place. `names` receives the files' class names."""
    given: list[Any] = [source] if isinstance(source, str | os.PathLike | Mapping) else list(source)
    if not all(isinstance(item, str | os.PathLike) for item in given):
        yield from ((entry, f"results image {k}") for k, entry in enumerate(given))
        return
    for file in [file for path in given for file in _files(Path(path))]:
        found: Sequence[Any]
        if file.name.lower().endswith((".json", ".json.gz")):
            content = read_json(file, _JsonFile | list[msgspec.Raw])  # type: ignore[arg-type]
            found = content if isinstance(content, list) else content.images
            own = [] if isinstance(content, list) else (content.class_names or [])[1:]
            if own and names and own != names:
                raise SixdofError(f"{file}: its class names are {own}, but another file's {names}")
            names[:] = own or names
        else:
            found = read_pickled_dicts(file, _KEYS)
        for k, entry in enumerate(found):
            with located(place := f"{file} image {k}" if len(found) != 1 else str(file)):
                fields = decode(entry, dict[str, Any]) if isinstance(entry, msgspec.Raw) else entry
            yield fields, place


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    files = [file for name, file in listing(path).items() if name.endswith(_PICKLE_SUFFIXES)]
    if not files:
        raise SixdofError(f"{path}: no .pkl files in this folder")
    # The NOCS code and its heirs leave summaries beside the files of the images.
    return [file for file in files if file.name.startswith("results")] or files


class _Side:
    """The numbers of the ground truth or of the predictions, of one image after another."""

    def __init__(self, name: str) -> None:
        self.name, self.counts = name, list[int]()
        self.columns = {column: array("d") for column in _COLUMNS[name]}

    def add(self, entry: Mapping[str, Any]) -> None:
        count = None
        for column, shape in _COLUMNS[self.name].items():
            values = _column(entry, f"{self.name}_{column}", shape, count)
            self.columns[column].frombytes(values.tobytes())
            count = len(values)
        self.counts.append(count or 0)


def _boxes(read: _Side, places: list[str], classes: int) -> Boxes:
    side, columns = read.name, read.columns
    images = np.repeat(np.arange(len(places)), read.counts)
    ids, RTs, scales, values = (
        np.asarray(columns[name]).reshape(-1, *shape) for name, shape in _COLUMNS[side].items()
    )

    def require(holds: Any, message: str) -> None:
        if len(wrong := np.flatnonzero(~holds.reshape(len(images), holds[:1].size).all(axis=1))):
            raise SixdofError(f"{places[images[wrong[0]]]}: {side}_{message}")

    for name, column in zip(columns, (ids, RTs, scales, values), strict=True):
        require(np.abs(column) <= LARGEST_VALUE, f"{name} holds NaN or infinity")
    known = f"class_ids has a class outside 0 to {classes}; name your own with --classes"
    require((ids >= 0) & (ids <= classes) & (ids % 1 == 0), known)
    if side == "gt" and classes not in ids:
        require(ids > 0, "class_ids has 0, but not the last class; ids count from 1, so add 1")
    require(np.abs(RTs[:, 3] - (0, 0, 0, 1)) < 1e-4, "RTs has a matrix not ending in 0 0 0 1")
    boxes = Boxes(
        images,
        np.arange(len(images)) - np.searchsorted(images, images),
        ids.astype(np.int64),
        RTs,
        scales,
        values,
    )
    return boxes.select(ids > 0)  # Class 0 is the background.


def _column(
    entry: Mapping[str, Any], key: str, shape: tuple[int, ...], count: int | None
) -> Floats:
    if not isinstance(entry, Mapping):
        raise SixdofError(f"expected a dict, not a {type(entry).__name__}")
    if key not in entry and key == "gt_handle_visibility":
        return np.ones(count or 0)
    if key not in entry:
        raise SixdofError(f"no {key}; each image needs its ground truth beside its predictions")
    try:
        values = np.asarray(entry[key], np.float64)
    except (TypeError, ValueError, OverflowError):
        raise SixdofError(f"{key} is not an array of numbers") from None
    values = values.reshape(-1, *shape) if not values.size or not shape else values
    if values.shape[1:] != shape or count not in (None, len(values)):
        raise SixdofError(f"{key} has shape {values.shape}, expected {(count, *shape)}")
    return values
