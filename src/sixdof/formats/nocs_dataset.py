"""A data set in the layout of CAMERA25 and REAL275."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sixdof.arrays import Bools, Bytes, Floats, Floats32
from sixdof.errors import SixdofError, located
from sixdof.formats.camera_file import read_camera, read_numbers
from sixdof.formats.files import StrPath, read_text
from sixdof.formats.images import read_channels, read_rgb
from sixdof.formats.layout import is_readable_folder, listing
from sixdof.formats.nocs_results import CLASS_NAMES
from sixdof.formats.pickles import read_pickled_dicts
from sixdof.formats.scene import Frame
from sixdof.geometry.camera import Camera, camera_for, clean_depth
from sixdof.geometry.checks import numbers

REAL_CAMERA = Camera.from_intrinsics(591.0125, 590.16775, 322.525, 244.11084, 640, 480)
SYNTHETIC_CAMERA = Camera.from_intrinsics(577.5, 577.5, 319.5, 239.5, 640, 480)
BACKGROUND = 255
CATEGORIES_FILE = "categories.txt"

_FRAME_FILE = r"[0-9]+_(meta\.txt|depth\.png)"
_NO_DEPTH = 32001
_TEST_SPLITS, _TRAINING_SPLITS = ("real_test", "test", "val"), ("real_train", "train")
_STORED_KEYS = ("gt_RTs", "gt_scales", "gt_class_ids", "handle_visibility", "gt_handle_visibility")


class NocsInstance(NamedTuple):
    instance_id: int
    class_id: int
    """From 1, into the data set's `categories`."""
    model: str
    mask: Bools


def decode_coordinates(pixels: Bytes) -> Floats:
    """A coordinate map's colours as points in the object's frame, where its diagonal is 1."""
    return (pixels[..., :3] / 255 - 0.5) * (1, 1, -1)


def encode_coordinates(points: Floats) -> Bytes:
    return np.rint((points * (1, 1, -1) + 0.5) * 255).clip(0, 255).astype(np.uint8)


def is_nocs_dataset(root: StrPath) -> bool:
    return any(map(_has_frames, [Path(root), *listing(Path(root)).values()]))


class NocsDataset:
    """One split: by default `real_test`, else `val`; or for `training`, `real_train`.

    A `camera.json` and a `categories.txt` beside the splits replace those of NOCS.
    """

    def __init__(self, root: StrPath, split: str | None = None, *, training: bool = False) -> None:
        self.root = Path(root)
        self._entries = listing(self.root)
        self._listings = {self.root: self._entries}
        splits = {name: path for name, path in self._entries.items() if _has_frames(path)}
        if not splits and _has_frames(self.root):
            raise SixdofError(f"{root}: this is one split; give the folder above it, and --split")
        if not splits:
            raise SixdofError(
                f"{root}: no NOCS frames here, such as real_test/scene_1/0000_meta.txt"
            )
        usual_splits = [*_TEST_SPLITS, *splits]
        if training:
            usual_splits = [*_TRAINING_SPLITS, *(one for one in splits if one not in _TEST_SPLITS)]
        wanted = [split.lower()] if split else usual_splits
        if not (name := next((name for name in wanted if name in splits), None)):
            raise SixdofError(
                f"{root}: no {split or 'training'} split; choose one of {', '.join(splits)} with "
                "--split"
            )
        self.split, self._folder = splits[name].name, splits[name]
        self.categories = list(CLASS_NAMES)
        if path := self._entries.get(CATEGORIES_FILE):
            with located(path):
                self.categories = list(filter(None, map(str.strip, read_text(path).splitlines())))
        usual = REAL_CAMERA if name.startswith("real") else SYNTHETIC_CAMERA
        own = self._entries.get("camera.json")
        self.camera: Camera | Floats
        self.camera, self.depth_scale = read_camera(own) if own else (usual, 1.0)

    @cached_property
    def _stems(self) -> list[Path]:
        scenes = filter(is_readable_folder, listing(self._folder).values())
        files = (path for scene in scenes for path in listing(scene).values())
        found = (re.fullmatch(_FRAME_FILE, path.name, re.I) and path for path in files)
        return list(
            dict.fromkeys(path.with_name(path.name.rpartition("_")[0]) for path in found if path)
        )

    def find(self, *names: str) -> Path:
        """The path below the root with these names in any letter case, whether or not it exists."""
        path = self.root
        for name in names:
            if path not in self._listings:
                self._listings[path] = listing(path) if path.is_dir() else {}
            path = self._listings[path].get(name.lower(), path / name)
        return path

    def __len__(self) -> int:
        return len(self._stems)

    def __getitem__(self, index: int) -> "NocsFrame":
        return NocsFrame(self, self._stems[index])

    def __iter__(self) -> Iterator["NocsFrame"]:
        return (self[index] for index in range(len(self)))

    def model_size_mm(self, model: str) -> Floats | None:
        """The sides of a real model, if `obj_models` has them."""
        path = self.find("obj_models", self.split, *f"{model}.txt".split("/"))
        return 1000 * read_numbers(path, [3]) if path.is_file() else None

    def model_proportions(self, model: str) -> Floats | None:
        """The sides of a real or a CAMERA model over its diagonal, if `obj_models` has them."""
        sides = self.model_size_mm(model)
        if (box := self.find("obj_models", self.split, *model.split("/"), "bbox.txt")).is_file():
            sides = np.ptp(read_numbers(box, [6]).reshape(2, 3), axis=0)
        return None if sides is None else sides / np.linalg.norm(sides)


@dataclass(frozen=True, eq=False)
class NocsFrame:
    """Reads each of its files when that is first needed."""

    dataset: NocsDataset
    stem: Path
    """Its files' path up to the underscore, such as `real_test/scene_1/0000`."""

    def path(self, kind: str, *under: str) -> Path:
        return self.dataset.find(*under, *self.stem.parts[-3:-1], f"{self.stem.name}_{kind}")

    def files(self) -> list[Path]:
        """All that it may read."""
        kinds = "color.png", "coord.png", "depth.png", "mask.png", "meta.txt"
        others = self.path("composed.png", "camera_full_depths"), self._truth_path()
        return [path for path in (*map(self.path, kinds), *others) if path.is_file()]

    @property
    def is_labelled(self) -> bool:
        return self.path("meta.txt").exists() and self.path("mask.png").exists()

    @cached_property
    def depth_mm(self) -> Floats32:
        """For CAMERA25, with the background if `camera_full_depths` is there."""
        composed = self.path("composed.png", "camera_full_depths")
        path = composed if composed.is_file() else self.path("depth.png")
        pixels = read_channels(path)
        if pixels.shape[2] < 3:
            depth = pixels[..., 0]
        else:
            depth = pixels[..., 1].astype(np.uint16) * 256 + pixels[..., 0]
        with located(path):
            return clean_depth(depth) * (depth != _NO_DEPTH) * np.float32(self.dataset.depth_scale)

    @cached_property
    def camera(self) -> Camera:
        camera = camera_for(self.dataset.camera, self.depth_mm)
        with located(self.path("depth.png")):
            camera.checked_depth(self.depth_mm)
        return camera

    @cached_property
    def rgb(self) -> Bytes:
        return self._aligned("color.png", read_rgb(self.path("color.png")))

    @property
    def frame(self) -> Frame:
        return Frame(self.camera, self.depth_mm, self.rgb)

    @cached_property
    def coordinates(self) -> Floats:
        """Each pixel's point in its object's frame. It means nothing outside the masks."""
        return decode_coordinates(self._aligned("coord.png", read_rgb(self.path("coord.png"))))

    @cached_property
    def instances(self) -> list[NocsInstance]:
        """Those of a category that have a pixel, by rising id: the order of the ground truth."""
        owners = self._aligned("mask.png", read_channels(self.path("mask.png")))[..., 0]
        path, found = self.path("meta.txt"), {}
        with located(path):
            lines = read_text(path).splitlines() if path.stat().st_size else []
        for number, line in enumerate(lines, 1):
            if not (words := line.replace(",", " ").split()):
                continue
            match = re.fullmatch(r"([0-9]{1,5}) ([0-9]{1,5}) (.+)", " ".join(words))
            if not match or int(match[2]) > len(self.dataset.categories) or int(match[1]) in found:
                raise SixdofError(
                    f"{path} line {number}: expected a new instance id, a class from 0 to "
                    f"{len(self.dataset.categories)} and a model's name"
                )
            model = "/".join(word for word in words[2:] if word != "..")
            found[int(match[1])] = int(match[2]), model
        shown = found.keys() & np.unique(owners).tolist()
        return [NocsInstance(int(i), *found[i], owners == i) for i in sorted(shown) if found[i][0]]

    def stored_truth(self) -> dict[str, Any]:
        """The arrays of its file under `gts`, a row for each instance; empty if there is none."""
        if not (path := self._truth_path()).is_file():
            return {}
        dicts = read_pickled_dicts(path, _STORED_KEYS)
        with located(path):
            return dict(self._checked_truth(dicts))

    def _checked_truth(self, dicts: list[dict[str, Any]]) -> Iterator[tuple[str, Floats]]:
        if len(dicts) > 1:
            raise SixdofError(f"this holds {len(dicts)} images, expected one")
        for key, values in (dicts[0] if dicts else {}).items():
            row = {"gt_RTs": (4, 4), "gt_scales": (3,)}.get(key, ())
            if (count := len(self.instances)) or np.asarray(values, object).size:
                array = numbers(key, values, row, batch=True)
                if array.shape != (count, *row):
                    raise SixdofError(
                        f"{key} has shape {array.shape}, but the mask shows {count} instances"
                    )
                yield key.removeprefix("gt_"), array

    def _truth_path(self) -> Path:
        split = self.dataset.split
        name = f"results_{split}_{self.stem.parent.name}_{self.stem.name}.pkl"
        return self.dataset.find("gts", split, name)

    def _aligned(self, kind: str, image: Any) -> Any:
        if image.shape[:2] != self.depth_mm.shape:
            raise SixdofError(
                f"{self.path(kind)}: the image is {image.shape[:2]}, but the depth "
                f"{self.depth_mm.shape}"
            )
        return image


def _has_frames(split: Path) -> bool:
    return is_readable_folder(split) and any(
        re.fullmatch(_FRAME_FILE, path.name, re.I) for path in islice(split.glob("*/*_*"), 50)
    )
