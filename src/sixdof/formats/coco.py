"""2D detections in BOP's COCO format."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, TypeAlias

import msgspec
from msgspec import Meta, Struct

from sixdof.arrays import Bools, Ints
from sixdof.errors import SixdofError, located
from sixdof.formats.bop_schema import Id
from sixdof.formats.files import StrPath, replacing, write_bytes
from sixdof.formats.json_files import as_text, decode, read_json
from sixdof.formats.masks import Mask
from sixdof.formats.rle import decode_runs, parse_runs
from sixdof.geometry.camera import check_image_size
from sixdof.geometry.checks import LARGEST_VALUE

Finite: TypeAlias = Annotated[float, Meta(ge=-LARGEST_VALUE, le=LARGEST_VALUE)]


class RunLengths(Struct, gc=False):
    counts: str | list[Id] = ""
    size: list[Id] = []
    """Height and width."""

    def runs(self, shape: Sequence[int]) -> Ints:
        """The run lengths, if the mask is of an image of this shape."""
        if list(shape) != self.size:
            raise SixdofError(f"the mask has size {self.size}, but the image is {list(shape)}")
        check_image_size(shape[1], shape[0])
        return parse_runs(self.counts, *shape)

    def as_mask(self, shape: Sequence[int]) -> Bools:
        return decode_runs(self.runs(shape), *shape)


_NO_MASK = msgspec.Raw(b"null")


class _Shape(Struct, gc=False, kw_only=True):
    image_id: Id
    category_id: Id
    bbox: Sequence[int | float] | None = None
    """x, y, width and height."""
    segmentation: msgspec.Raw = _NO_MASK
    """Left as JSON until it is needed, since masks as Python lists take ten times the memory."""

    def __post_init__(self) -> None:
        box = self.bbox or (0, 0, 0, 0)
        if not (len(box) == 4 and box[2] >= 0 <= box[3] and sum(map(abs, box)) <= LARGEST_VALUE):
            raise SixdofError(f"bbox is {self.bbox}, expected x, y, width and height")

    @property
    def has_mask(self) -> bool:
        """No empty mask takes this much JSON, so the long ones need no decoding."""
        return len(self.segmentation) > 200 or self.mask() is not None

    def runs(self, shape: Sequence[int]) -> Ints:
        if not (mask := self.mask()):
            raise SixdofError(f"an instance of object {self.category_id} has no mask")
        return mask.runs(shape)

    def mask(self) -> RunLengths | None:
        mask = decode(self.segmentation, RunLengths | list[Any] | None)  # type: ignore[arg-type]
        if isinstance(mask, list) and mask:
            raise SixdofError("the segmentation is a polygon; BOP takes run-length masks")
        return mask if mask and mask.counts else None


class CocoResult(_Shape, kw_only=True):
    scene_id: Id
    score: Finite
    time: Finite = -1.0


class CocoAnnotation(_Shape, kw_only=True):
    area: Id | Finite
    ignore: bool = False
    iscrowd: Annotated[int, Meta(ge=0, le=0)] = 0


class CocoImage(Struct, gc=False):
    id: Id
    width: Id
    height: Id
    file_name: str = ""


class CocoTruth(Struct):
    """`scene_gt_coco.json`."""

    images: list[CocoImage]
    annotations: list[CocoAnnotation]


CocoLike: TypeAlias = StrPath | Iterable[Mapping[str, Any] | CocoResult]
"""The path of a `.json` or `.json.gz` file, or its entries."""


def is_coco_file(path: StrPath) -> bool:
    return os.fspath(path).lower().endswith((".json", ".json.gz"))


def read_coco_results(source: CocoLike) -> list[CocoResult]:
    if isinstance(source, str | os.PathLike):
        return read_json(source, list[CocoResult])
    with located("detections"):
        entries = [_with_text_counts(entry) for entry in source]
        text = msgspec.json.encode(entries, enc_hook=lambda array: array.tolist())
        return decode(msgspec.Raw(text), list[CocoResult])


def encode_mask(mask: Mask) -> msgspec.Raw:
    return as_text(RunLengths(mask.runs(), list(mask.shape)))


def write_coco_truth(
    path: StrPath,
    dataset_name: str,
    obj_ids: Iterable[int],
    images: Iterable[tuple[CocoImage, Sequence[CocoAnnotation]]],
) -> None:
    """A `scene_gt_coco.json` with all the keys that pycocotools and BOP's tools look for."""
    categories = [{"id": i, "name": str(i), "supercategory": dataset_name} for i in obj_ids]
    content = {"info": {"description": dataset_name}, "licenses": [], "categories": categories}
    listed, count = [], 0
    # The annotations come last in the file, and are too many to wait in memory.
    with located(path):
        (folder := Path(path).parent).mkdir(parents=True, exist_ok=True)
        annotations = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
    try:
        for image, own in images:  # An image's error names its own file, not this one.
            listed.append(image)
            with located(path):
                for one in own:
                    count += 1
                    entry = {"id": count, "width": image.width, "height": image.height}
                    annotations.write(b"," * (count > 1))
                    annotations.write(msgspec.json.encode(entry | msgspec.structs.asdict(one)))
        with replacing(path) as partial, partial.open("wb") as file:
            annotations.seek(0)
            file.write(msgspec.json.encode(content | {"images": listed})[:-1] + b',"annotations":[')
            shutil.copyfileobj(annotations, file)
            file.write(b"]}")
    finally:
        with suppress(OSError):  # On a full disk, which is reported already.
            annotations.close()


def write_coco_results(path: StrPath, results: Sequence[CocoResult]) -> None:
    write_bytes(path, msgspec.json.encode(results))


def _with_text_counts(entry: Any) -> Any:
    """pycocotools gives its run-length strings as bytes."""
    mask = entry.get("segmentation") if isinstance(entry, Mapping) else None
    if isinstance(mask, Mapping) and isinstance(mask.get("counts"), bytes):
        return {**entry, "segmentation": {**mask, "counts": mask["counts"].decode()}}
    return entry
