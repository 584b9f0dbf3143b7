"""2D detections in BOP's COCO format."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import msgspec
from msgspec import Struct

from sixdof.arrays import Bools, Ints
from sixdof.errors import SixdofError, located
from sixdof.formats.bop_schema import Id
from sixdof.formats.files import StrPath, write_bytes
from sixdof.formats.json_files import read_json
from sixdof.formats.rle import decode_runs, encode_runs, parse_runs
from sixdof.geometry.camera import check_image_size
from sixdof.geometry.checks import LARGEST_VALUE


class RunLengths(Struct, gc=False):
    counts: str | list[Id] = ""
    size: list[Id] = []
    """Height and width."""

    @classmethod
    def from_mask(cls, mask: Bools) -> "RunLengths":
        return cls(encode_runs(mask), list(mask.shape))

    def runs(self, shape: Sequence[int]) -> Ints:
        """The run lengths, if the mask is of an image of this shape."""
        if list(shape) != self.size:
            raise SixdofError(f"the mask has size {self.size}, but the image is {list(shape)}")
        check_image_size(shape[1], shape[0])
        return parse_runs(self.counts, *shape)

    def as_mask(self, shape: Sequence[int]) -> Bools:
        return decode_runs(self.runs(shape), *shape)


class CocoResult(Struct, gc=False):
    scene_id: Id
    image_id: Id
    category_id: Id
    score: float
    bbox: list[float] | None = None
    """x, y, width and height."""
    segmentation: RunLengths | list[Any] | None = None
    time: float = -1.0

    def __post_init__(self) -> None:
        if not all(abs(x) <= LARGEST_VALUE for x in (self.score, self.time, *(self.bbox or ()))):
            raise SixdofError("score, time and bbox must be finite")
        if self.bbox and (len(self.bbox) != 4 or min(self.bbox[2:]) < 0):
            raise SixdofError(f"bbox is {self.bbox}, expected x, y, width and height")

    @property
    def mask(self) -> RunLengths | None:
        if isinstance(self.segmentation, RunLengths):
            return self.segmentation if self.segmentation.counts else None
        if self.segmentation:
            raise SixdofError("the segmentation is a polygon; BOP takes run-length masks")
        return None


CocoLike: TypeAlias = StrPath | Iterable[Mapping[str, Any]]
"""The path of a `.json` or `.json.gz` file, or its entries."""


def read_coco_results(source: CocoLike) -> list[CocoResult]:
    if isinstance(source, str) or not isinstance(source, Iterable):
        return read_json(source, list[CocoResult])
    with located("detections"):
        try:
            plain = msgspec.to_builtins(list(source), builtin_types=[bytes], enc_hook=_as_list)
            for entry in plain:  # pycocotools gives its strings as bytes.
                mask = entry.get("segmentation")
                if isinstance(mask, dict) and isinstance(mask.get("counts"), bytes):
                    mask["counts"] = mask["counts"].decode()
            return msgspec.convert(plain, list[CocoResult], strict=False)
        except (msgspec.ValidationError, AttributeError) as error:
            raise SixdofError(str(error)) from None


def write_coco_results(path: StrPath, results: Sequence[CocoResult]) -> None:
    write_bytes(path, msgspec.json.encode(results))


def _as_list(array: Any) -> Any:
    return array.tolist()
