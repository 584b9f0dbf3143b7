"""Judging an upload by itself. No ground truth is near, so every message is safe to pass on."""

import codecs
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO

import numpy as np

from sixdof.errors import SixdofError, located
from sixdof.evaluate.plausibility import average_time
from sixdof.formats.coco import read_coco_results
from sixdof.formats.files import gunzip
from sixdof.formats.results_csv import read_results
from sixdof.server.refusals import Refusal
from sixdof.server.settings import Settings

_GZIP_START = b"\x1f\x8b"
_NEAREST_MM = 10
_LINES_PER_ROW, _LONGEST_LINE = 6, 50_000
_LATER_ROW = re.compile(rb'[\r\n][ "]*+\d++[ "]*+[,;\t|]')
_READING = threading.Semaphore(2)  # Reading takes several times the file's size in memory.


@contextmanager
def as_file(content: bytes) -> Iterator[Path]:
    with TemporaryDirectory() as folder:
        (path := Path(folder, "results")).write_bytes(content)
        yield path


@contextmanager
def checked(upload: BinaryIO, name: str, task: str, settings: Settings) -> Iterator[bytes]:
    """The upload's content, unpacked, if the task's reader takes it."""
    with _READING:
        content = _content(upload, name, settings.upload_bytes)
        with as_file(content) as path:
            try:
                if task in ("bbox", "segm"):
                    _check_shapes(path, content, task, settings.rows)
                else:
                    _check_poses(path, content, settings.rows)
            except SixdofError as error:
                raise Refusal(str(error).replace(str(path), name)) from None
        yield content


def _content(upload: BinaryIO, name: str, limit: int) -> bytes:
    content = upload.read(limit + 1)
    if len(content) > limit:
        raise Refusal(f"{name}: the file is over the limit of {limit / 1e6:g} MB", 413)
    try:
        with located(name):
            return gunzip(content, limit) if content.startswith(_GZIP_START) else content
    except SixdofError as error:
        raise Refusal(str(error).removesuffix("; unpack it first")) from None


def _check_count(path: Path, count: int, limit: int) -> None:
    if count > limit:
        raise SixdofError(f"{path}: more than the limit of {limit:,} estimates")
    if not count:
        raise SixdofError(f"{path}: there are no estimates in it")


def _check_lines(path: Path, content: bytes, limit: int) -> None:
    """Far sooner than the reader would. A matrix that NumPy printed takes several lines."""
    end = b"\n" if b"\n" in content else b"\r"
    lines = max(content.count(b"\n"), content.count(b"\r"))
    rows = sum(1 for _ in islice(_LATER_ROW.finditer(content), limit + 1))
    _check_count(path, max(rows, lines // _LINES_PER_ROW, 1), limit)
    for start in range(0, len(content) - _LONGEST_LINE, _LONGEST_LINE):
        if content.find(end, start, start + _LONGEST_LINE) < 0:
            raise SixdofError(f"{path}: a line has over {_LONGEST_LINE:,} characters")


def _check_poses(path: Path, content: bytes, limit: int) -> None:
    if content[:100].lstrip().startswith((b"[", b"{")):
        raise SixdofError(f"{path}: this looks like JSON, but this task takes BOP's CSV")
    _check_lines(path, content, limit)
    results = read_results(path)
    _check_count(path, len(results), limit)
    average_time(results.table[:, :2], results.times, results.place)
    distances = np.linalg.norm(results.translations, axis=1)
    if distances.any() and (typical := np.median(distances[distances > 0])) < _NEAREST_MM:
        raise SixdofError(
            f"{path}: t is about {typical:.3g}, which looks like metres; multiply t by 1000"
        )


def _check_shapes(path: Path, content: bytes, task: str, limit: int) -> None:
    if not content.removeprefix(codecs.BOM_UTF8).lstrip().startswith((b"[", b"{")):
        raise SixdofError(f"{path}: this is not JSON, but this task takes COCO's results")
    _check_count(path, max(content.count(b'"image_id"'), 1), limit)  # Far sooner than the reader.
    entries = read_coco_results(path)
    _check_count(path, len(entries), limit)
    ids = np.array([(one.scene_id, one.image_id) for one in entries])
    average_time(ids, np.array([one.time for one in entries]), lambda k: f"{path} entry {k}")
    usable = task == "bbox" and any(one.bbox for one in entries)
    for number, entry in enumerate(entries if task == "segm" else ()):
        with located(f"{path} entry {number}"):
            if mask := entry.mask():
                if len(mask.size) != 2:
                    raise SixdofError(
                        f"the mask's size is {mask.size[:4]}, expected [height, width]"
                    )
                mask.runs(mask.size)
                usable = True
    if not usable:
        raise SixdofError(f"{path}: no entry has a {'bbox' if task == 'bbox' else 'segmentation'}")
