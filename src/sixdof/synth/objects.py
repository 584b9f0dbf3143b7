"""The objects of a synthetic data set: from files, from memory, or generated."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np

from sixdof.datasets.household import generate_shape
from sixdof.datasets.parts import PART_KINDS, generate_part
from sixdof.errors import SixdofError
from sixdof.formats.files import StrPath
from sixdof.formats.layout import folder_name, is_readable_folder, listing
from sixdof.formats.meshes import meshes_in
from sixdof.formats.models import check_size, ids_for, read_labelled
from sixdof.formats.nocs_results import CLASS_NAMES
from sixdof.geometry.mesh import Mesh
from sixdof.geometry.model import Model
from sixdof.parallel import run_jobs

ObjectsLike: TypeAlias = (
    StrPath | Iterable[StrPath | Mesh | Model] | Mapping[int, StrPath | Mesh | Model]
)
"""Mesh files, folders of them, meshes or models; as a dict, with their ids."""


class Thing(NamedTuple):
    shape: Mesh | Model
    """A bare mesh has its symmetries still to be found."""
    name: str
    category: str
    path: Path | None = None

    @property
    def mesh(self) -> Mesh:
        return self.shape if isinstance(self.shape, Mesh) else self.shape.mesh


def gather(
    given: ObjectsLike, parts: int, shapes: int, seed: int, units: str | None, threads: int | None
) -> dict[int, Thing]:
    """The given objects, then that many generated machine `parts` and household `shapes`."""
    if isinstance(given, Mapping):
        items = {int(obj_id): item for obj_id, item in given.items()}
    else:
        listed = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
        items = ids_for([one for item in listed for one in _unfolded(item)])

    def load(obj_id: int) -> Thing:
        if isinstance(item := items[obj_id], Mesh | Model):
            return Thing(item, f"obj_{obj_id:06d}", "object")
        path = Path(item)
        thing = Thing(read_labelled(path, units), path.stem, folder_name(path.parent), path)
        check_size(path, thing.mesh.diameter_mm)
        return thing

    things = dict(zip(items, run_jobs(load, list(items), threads), strict=True))
    made = []
    for k in range(parts):
        kind = PART_KINDS[k % len(PART_KINDS)]
        made.append(Thing(generate_part(kind, seed * 10**6 + k), f"{kind}_{k}", kind))
    for k in range(shapes):
        kind = CLASS_NAMES[k % len(CLASS_NAMES)]
        made.append(
            Thing(generate_shape(kind, np.random.default_rng([seed, 3, k])), f"{kind}_{k}", kind)
        )
    things |= enumerate(made, max(things, default=0) + 1)
    if not things:
        raise SixdofError("there are no objects; give meshes, or a number of --parts or --shapes")
    return things


def _unfolded(item: StrPath | Mesh | Model) -> list[StrPath | Mesh | Model]:
    """A folder's meshes, or else those of its folders."""
    if isinstance(item, Mesh | Model) or not Path(item).is_dir():
        return [item]
    inner = filter(is_readable_folder, listing(Path(item)).values())
    if not (files := meshes_in(Path(item)) or [file for one in inner for file in meshes_in(one)]):
        raise SixdofError(f"{item}: no meshes in this folder")
    return list(files)
