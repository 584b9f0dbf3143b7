"""One image with all that belongs to it, in BOP's three forms of a split.

Scenewise has a folder for each scene. Imagewise has flat files named `SCENE_IMAGE.PART`, with masks
as run lengths. WebDataset has those files in tar shards. Images are never decoded, and JSON entries
keep the keys that sixdof does not know.
"""

import mmap
import re
import tarfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path, PurePosixPath
from typing import Literal, TypeAlias, TypeVar

import msgspec

from sixdof.errors import SixdofError, located
from sixdof.formats.bop_schema import CameraEntry
from sixdof.formats.coco import encode_mask
from sixdof.formats.files import LARGEST_FILE_BYTES, checked_path
from sixdof.formats.images import read_mask
from sixdof.formats.json_files import decode
from sixdof.formats.layout import choose_sensor, is_scene, listing, names_in, scene_folders
from sixdof.formats.masks import MASK_KINDS, Mask
from sixdof.formats.scene import Scene

T = TypeVar("T")
Form: TypeAlias = Literal["scenewise", "imagewise", "webdataset"]
Wanted: TypeAlias = Callable[[int, int], bool]
"""Whether to read the image with this scene id and image id."""

_TABLES = ("camera", "gt", "gt_info")
_SHARD_NAME = re.compile(r".*[0-9]\.tar")
_PART_NAME = re.compile(r"([0-9]{1,18})_([0-9]{1,18})\.([a-z0-9_]+\.[a-z0-9]+)")


@dataclass
class Record:
    scene_id: int
    im_id: int
    parts: dict[str, bytes | Path]
    """By their imagewise names, such as `rgb.jpg` or `gt.json`: the content, or its file."""
    masks: dict[str, dict[int, Path]]
    """Masks that are still PNG files, by kind and instance."""

    @property
    def key(self) -> str:
        return f"{self.scene_id:06d}_{self.im_id:06d}"

    def read(self, name: str) -> bytes:
        if isinstance(part := self.parts[name], bytes):
            return part
        with located(part):
            return checked_path(part).read_bytes()

    def entry(self, name: str, kind: type[T]) -> T:
        with located(f"{self.key}.{name}"):
            return decode(self.read(name).decode("utf-8-sig"), kind)

    def flat(self) -> dict[str, bytes]:
        """Its imagewise files."""
        files = {f"{self.key}.{name}": self.read(name) for name in sorted(self.parts)}
        for kind, paths in self.masks.items():
            runs = {k: encode_mask(Mask.of(read_mask(path))) for k, path in paths.items()}
            files[f"{self.key}.{kind}.json"] = msgspec.json.encode(runs)
        return files


def form_of(split: Path) -> Form | None:
    if any(map(is_scene, scene_folders(split).values())):
        return "scenewise"
    names = listing(split)
    if any(_PART_NAME.fullmatch(name) for name in names):
        return "imagewise"
    return "webdataset" if any(_SHARD_NAME.fullmatch(name) for name in names) else None


def read_records(
    split: Path, sensor: str | None, wanted: Wanted, left_out: set[str]
) -> Iterator[Record]:
    """The wanted images of a split in any form. `left_out` receives what no record holds."""
    form = form_of(split)
    if form == "scenewise":
        left_out |= {path.name for path in listing(split).values() if not path.name.isdecimal()}
        for scene_id, path in scene_folders(split).items():
            yield from _scene_records(scene_id, path, sensor, wanted, left_out)
    elif form == "imagewise":
        yield from _grouped(listing(split).items(), wanted, left_out)
    else:
        for name, path in listing(split).items():
            if _SHARD_NAME.fullmatch(name):
                yield from _grouped(_members(path), wanted, left_out)
            else:
                left_out.add(name)


def _scene_records(
    scene_id: int, path: Path, sensor: str | None, wanted: Wanted, left_out: set[str]
) -> Iterator[Record]:
    scene = Scene(path, CameraEntry(), choose_sensor(path, sensor))
    tables = [name for name in _TABLES if scene.find(f"scene_{name}.json")]
    folders = [
        name for name in scene.names() if scene.path_for(name).is_dir() and scene.images(name)
    ]
    masks: dict[str, dict[int, list[str]]] = {}
    for kind in filter(scene.find, MASK_KINDS):
        for plain, name in names_in(scene.path_for(kind)).items():
            if match := re.fullmatch(r"([0-9]{1,18})_[0-9]{1,18}\.png", plain):
                masks.setdefault(kind, {}).setdefault(int(match[1]), []).append(name)
    used = {
        scene.path_for(name) for name in (*folders, *masks, *(f"scene_{t}.json" for t in tables))
    }
    left_out |= {entry.name for entry in listing(path).values() if entry not in used}

    for im_id in scene.im_ids:
        if wanted(scene_id, im_id):
            files = {name: scene.images(name).get(im_id) for name in folders}
            parts: dict[str, bytes | Path] = {
                name + re.sub(r"tif$", "tiff", file.suffix.lower()): file
                for name, file in files.items()
                if file
            }
            for name in tables:
                parts[f"{name}.json"] = bytes(scene.entry(f"scene_{name}.json", im_id, msgspec.Raw))
            own = {
                kind: {
                    int(name[:-4].partition("_")[2]): scene.path_for(kind) / name
                    for name in by_image.get(im_id, ())
                }
                for kind, by_image in masks.items()
            }
            yield Record(scene_id, im_id, parts, own)


def _members(path: Path) -> Iterator[tuple[str, bytes]]:
    """Nothing is unpacked by its own name, and nothing is decompressed."""
    # A mapped file gives no more than it has, whatever size a header claims.
    with located(path), path.open("rb") as file:
        try:
            with (
                mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data,
                tarfile.open(fileobj=data, mode="r:") as shard,
            ):
                for member in shard:
                    if not 0 <= member.size <= min(len(data), LARGEST_FILE_BYTES):
                        raise ValueError(f"{member.name[:80]!r} claims {member.size:,} bytes")
                    if not member.offset < shard.offset < len(data):
                        break
                    if member.isreg() and not member.issparse():
                        content = data[member.offset_data : member.offset_data + member.size]
                        yield PurePosixPath(member.name).name.lower(), content
                # tarfile takes any header that it cannot read for the end.
                if data[shard.offset : shard.offset + tarfile.BLOCKSIZE] != bytes(
                    tarfile.BLOCKSIZE
                ):
                    raise ValueError("its end is missing or damaged")
        except (tarfile.TarError, ValueError, IndexError, OverflowError, RecursionError) as error:
            raise SixdofError(f"this is no tar file, or one that is cut short ({error})") from None


def _grouped(
    files: Iterable[tuple[str, bytes | Path]], wanted: Wanted, left_out: set[str]
) -> Iterator[Record]:
    def matched() -> Iterator[tuple[tuple[int, int], str, bytes | Path]]:
        for name, content in files:
            if match := _PART_NAME.fullmatch(name):
                yield (int(match[1]), int(match[2])), match[3], content
            else:
                left_out.add(name)

    for ids, group in groupby(matched(), key=lambda item: item[0]):
        if wanted(*ids):
            yield Record(ids[0], ids[1], {name: content for _, name, content in group}, {})
