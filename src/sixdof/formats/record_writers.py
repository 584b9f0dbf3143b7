"""Writing a split's images in any of BOP's three forms, so that a broken run can go on."""

import io
import tarfile
from collections.abc import Iterable, Iterator
from contextlib import closing
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

import msgspec

from sixdof.errors import SixdofError, located
from sixdof.formats.bop_schema import Id
from sixdof.formats.coco import RunLengths
from sixdof.formats.files import replacing
from sixdof.formats.journal import Journal
from sixdof.formats.json_files import as_text, write_json, write_json_by_id
from sixdof.formats.masks import MASK_KINDS, Mask, mask_name
from sixdof.formats.records import Form, Record
from sixdof.parallel import spread_jobs

_IMAGES_PER_SHARD = 1000


def write_records(
    split: Path, form: Form, records: Iterator[Record], journal: Journal, threads: int | None
) -> None:
    """`split` is among the journal's files, and the journal's settings cover the whole source."""
    if form == "webdataset":
        return _write_shards(split, records, journal, threads)
    work = partial(_write_scenewise if form == "scenewise" else _write_imagewise, split)
    run = partial(spread_jobs, work, threads=threads, writes_in=journal.folder)
    scenes: dict[int, dict[str, dict[int, Any]]] = {}
    for record, entries in journal.resumed(
        run, records, lambda record: (f"{split.name}/{record.key}", ()), dict[str, msgspec.Raw]
    ):
        for name, entry in entries.items():
            scenes.setdefault(record.scene_id, {}).setdefault(name, {})[record.im_id] = entry
    for scene_id, tables in scenes.items():
        for name, table in tables.items():
            path = split / f"{scene_id:06d}" / f"scene_{name}.json"
            write_json_by_id(path, dict(sorted(table.items())))
    return None


def _write_scenewise(split: Path, record: Record) -> dict[str, msgspec.Raw]:
    folder, entries, files = split / f"{record.scene_id:06d}", {}, {}
    for name in record.parts:
        kind, _, suffix = name.partition(".")
        if suffix == "json" and kind in MASK_KINDS:
            masks = record.entry(name, dict[Id, RunLengths])
            with located(f"{record.key}.{name}"):
                for gt_id, runs in masks.items():
                    if len(runs.size) != 2:
                        raise SixdofError(f"mask {gt_id} has no size")
                    mask = Mask.of(runs.as_mask(runs.size))
                    files[Path(kind, mask_name(record.im_id, gt_id))] = mask.as_png()
        elif suffix == "json":
            entries[kind] = as_text(record.entry(name, object))
        else:
            files[Path(kind, f"{record.im_id:06d}.{suffix.replace('tiff', 'tif')}")] = record.read(
                name
            )
    for kind, paths in record.masks.items():
        files |= {Path(kind, mask_name(record.im_id, k)): p.read_bytes() for k, p in paths.items()}
    _write_files(folder, files.items())
    return entries


def _write_imagewise(split: Path, record: Record) -> dict[str, msgspec.Raw]:
    _write_files(split, record.flat().items())
    return {}


def _write_files(folder: Path, files: Iterable[tuple[Path | str, bytes]]) -> None:
    for name, data in files:
        with located(path := folder / name):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data)


def _write_shards(
    split: Path, records: Iterator[Record], journal: Journal, threads: int | None
) -> None:
    shard_of, done = dict[str, int](), journal.get(f"{split.name}/shards", int) or 0
    for position, record in enumerate(islice(records, done * _IMAGES_PER_SHARD)):
        shard_of[record.key] = position // _IMAGES_PER_SHARD
    with closing(spread_jobs(Record.flat, records, threads)) as images:
        for number, first in enumerate(images, done):
            with (
                replacing(split / f"shard-{number:06d}.tar") as path,
                tarfile.open(path, "w") as shard,
            ):
                for files in chain([first], islice(images, _IMAGES_PER_SHARD - 1)):
                    for name, data in files.items():
                        member = tarfile.TarInfo(name)
                        member.size = len(data)
                        shard.addfile(member, io.BytesIO(data))
                        shard_of[name.partition(".")[0]] = number
            journal.put(f"{split.name}/shards", number + 1)
    write_json(split / "key_to_shard.json", shard_of)
