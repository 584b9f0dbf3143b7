"""Where things are in a BOP data set, found from its files and in any letter case."""

import os
import re
from collections.abc import Collection
from pathlib import Path

from sixdof.errors import SixdofError, located

# The sensor that BOP scores in XYZ-IBD, ITODD-MV, IPD and HOT3D; the first that is there.
_SCORED_SENSORS = ("xyz", "3dlong", "photoneo", "gray1")


def listing(folder: Path) -> dict[str, Path]:
    """The folder's entries by lower-case name, without hidden ones."""
    return {plain: folder / name for plain, name in names_in(folder).items()}


def names_in(folder: Path) -> dict[str, str]:
    """As `listing`, but with names, which take a fifth of the memory of paths."""
    with located(folder):
        names = sorted(os.listdir(folder))  # noqa: PTH208
    return {(name if name.islower() else name.lower()): name for name in names if name[0] != "."}


def numbered(folder: Path, suffixes: Collection[str], prefix: str = "") -> dict[int, Path]:
    """Entries named `prefix`, an id with any padding, and a suffix. Earlier suffixes win."""
    found: dict[int, Path] = {}
    entries = names_in(folder)
    for suffix in suffixes:
        pattern = re.compile(rf"{prefix}([0-9]{{1,18}}){re.escape(suffix)}")
        for plain, name in entries.items():
            if match := pattern.fullmatch(plain):
                path = folder / name
                other = found.setdefault(int(match[1]), path)
                if other is not path and other.suffix.lower() == suffix:
                    raise SixdofError(f"{other} and {path.name} have the same id; remove one")
    return dict(sorted(found.items()))


def folder_name(path: Path) -> str:
    """The name that the user knows the folder by, also for `.` and for a link."""
    return Path(os.path.normpath(path.absolute())).name


def is_readable_folder(path: Path) -> bool:
    return os.access(path, os.R_OK | os.X_OK) and path.is_dir()


def scene_folders(split: Path) -> dict[int, Path]:
    return {i: path for i, path in numbered(split, [""]).items() if path.is_dir()}


def split_folders(root: Path) -> dict[str, Path]:
    """The folders of `root` that hold scenes."""
    return {
        name: path
        for name, path in listing(root).items()
        if is_readable_folder(path) and any(map(is_scene, scene_folders(path).values()))
    }


def choose_split(root: Path, split: str | None, hint: str | None = None) -> Path:
    """The folder of `split`; else of `hint` if there is one; else the test or validation split."""
    folders = split_folders(root)
    if not folders and any(next(root.glob(name), None) for name in ("*/*.tar", "*/*.camera.json")):
        raise SixdofError(f"{root}: this is not in the scenewise form; run sixdof dataset convert")
    if not folders:
        raise SixdofError(
            f"{root}: no BOP scenes here; give the data set's folder, "
            "the one that holds test/000001/scene_camera.json or the like"
        )
    return folders[choose_name(root, list(folders), split, hint)]


def choose_name(root: Path, folders: list[str], split: str | None, hint: str | None = None) -> str:
    for wanted in [split] if split else [hint or "test", "test", "val", ""]:
        wanted = wanted.lower()
        # BOP's own default among several sensors (T-LESS, HB) is the Primesense.
        exact = [name for name in (wanted, f"{wanted}_primesense") if name in folders]
        names = exact[:1] or [name for name in folders if name.startswith(wanted)]
        if len(names) == 1:
            return names[0]
        if names:
            raise SixdofError(f"{root}: choose one of {', '.join(names)} with --split")
    raise SixdofError(f"{root}: no split named {split}; there is {', '.join(folders)}")


def choose_sensor(scene: Path, sensor: str | None) -> str | None:
    """The suffix of the scene's files to read, or None for the plain names."""
    names = listing(scene)
    sensors = [m[1] for name in names if (m := re.fullmatch(r"scene_camera_(.+)\.json", name))]
    if sensor is None and ("scene_camera.json" in names or not sensors):
        return None
    for wanted in (
        [sensor.lower()] if sensor else [*_SCORED_SENSORS, *sensors * (len(sensors) == 1)]
    ):
        if wanted in sensors:
            return wanted
    there = ", ".join(sensors) or "none: its files have plain names"
    raise SixdofError(f"{scene}: choose a sensor with --sensor; there is {there}")


def is_scene(folder: Path) -> bool:
    return any(name.startswith(("scene_", "depth", "rgb", "gray")) for name in listing(folder))
