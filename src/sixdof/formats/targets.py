"""Targets files: which images are scored, and how many instances of which objects."""

from collections import Counter
from collections.abc import Iterable
from typing import TypeAlias

from sixdof.errors import SixdofError
from sixdof.formats.bop_schema import TargetEntry
from sixdof.formats.files import StrPath
from sixdof.formats.json_files import read_json, write_json

MIN_VISIBLE_FRACTION = 0.1
"""BOP's targets are the instances that are at least this visible."""

SceneTargets: TypeAlias = dict[int, dict[int, int] | None]
Targets: TypeAlias = dict[int, SceneTargets]
"""Scene id -> image id -> object id -> count. None for an image whose counts are not given."""


def target_counts(obj_ids: Iterable[int], fractions: Iterable[float]) -> dict[int, int]:
    pairs = zip(obj_ids, fractions, strict=True)
    return dict(
        sorted(Counter(int(i) for i, seen in pairs if seen >= MIN_VISIBLE_FRACTION).items())
    )


def read_targets(path: StrPath) -> Targets:
    targets: Targets = {}
    for number, row in enumerate(read_json(path, list[TargetEntry])):
        images = targets.setdefault(row.scene_id, {})
        counts = images.setdefault(row.im_id, None if row.obj_id is None else {})
        if row.obj_id is None and counts is None:
            continue
        if row.obj_id is None or row.inst_count is None or counts is None:
            raise SixdofError(
                f"{path} entry {number}: give obj_id and inst_count in every entry, or in none"
            )
        if counts.setdefault(row.obj_id, row.inst_count) != row.inst_count:
            raise SixdofError(f"{path} entry {number}: an earlier entry gives another inst_count")
    if not targets:
        raise SixdofError(f"{path}: the list of targets is empty")
    return targets


def scenes_without_targets(path: StrPath, targets: Targets, scene_ids: Iterable[int]) -> list[str]:
    """A remark, if some of the scenes are not scored."""
    if not (lacking := [str(scene_id) for scene_id in scene_ids if scene_id not in targets]):
        return []
    return [
        f"{path}: scene {', '.join(lacking[:8])} has no targets, and so is not scored; if it "
        "should "
        "be, run sixdof dataset annotate --overwrite targets"
    ]


def write_targets(path: StrPath, targets: Targets) -> None:
    rows = []
    for scene_id, images in targets.items():
        for im_id, counts in images.items():
            if counts is None:
                rows.append(TargetEntry(scene_id, im_id))
            else:
                rows += [TargetEntry(scene_id, im_id, *count) for count in counts.items()]
    write_json(path, rows)
