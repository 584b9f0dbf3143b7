"""A folder of `obj_NNNNNN` meshes with its `models_info.json`."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

import msgspec
import numpy as np

from sixdof.errors import SixdofError, located
from sixdof.formats.bop_schema import ModelEntry
from sixdof.formats.files import StrPath
from sixdof.formats.json_files import (
    check_unique_keys,
    decode,
    read_json,
    read_json_by_id,
    write_json,
)
from sixdof.formats.layout import listing, numbered
from sixdof.formats.meshes import MESH_PARSERS, read_mesh, write_mesh
from sixdof.geometry.mesh import Mesh
from sixdof.geometry.model import Model, as_model

T = TypeVar("T")
MODELS_INFO = "models_info.json"
_SMALLEST_MM = 2.0


def mesh_files(folder: Path) -> dict[int, Path]:
    return numbered(folder, MESH_PARSERS, prefix="obj_")


def read_models_info(path: Path) -> dict[int, msgspec.Raw]:
    """People write this file by hand, and of two equal keys a parser would drop the first."""
    check_unique_keys(path)
    return read_json_by_id(path)


class ModelFolder:
    """The models of one folder. Without an info file of its own it takes that of `others`."""

    def __init__(
        self, path: StrPath, others: Sequence[Path] = (), *, textures: bool = True
    ) -> None:
        self._textures = textures
        self.path = Path(path)
        self.files = mesh_files(self.path)
        found = (listing(folder).get(MODELS_INFO) for folder in (self.path, *others))
        self.info_path = next(filter(None, found), None)
        self._info = read_models_info(self.info_path) if self.info_path else None

    def load(
        self, obj_ids: Iterable[int] | None = None, units: str | None = None
    ) -> dict[int, Model]:
        """The given objects, or all. `units` is that of the meshes; the info is in millimetres."""
        return {i: self._load(i, units) for i in (self.files if obj_ids is None else obj_ids)}

    def notes(self) -> list[str]:
        """What stands in for missing files."""
        if self.info_path is None:
            return [
                f"No {MODELS_INFO}: diameters were measured on the meshes, "
                "and no object counts as symmetric."
            ]
        if self.info_path.parent != self.path:
            return [
                f"No {self.path.name}/{MODELS_INFO}: used the one in {self.info_path.parent.name}."
            ]
        return []

    def _load(self, obj_id: int, units: str | None) -> Model:
        if obj_id not in self.files:
            missing = self.path / mesh_name(obj_id)
            raise SixdofError(f"{missing}: the mesh of object {obj_id} is missing")
        return self.model_from(self.files[obj_id], obj_id, units)

    def describes(self, obj_id: int) -> bool:
        return obj_id in (self._info or ())

    def model_from(self, path: Path, obj_id: int, units: str | None) -> Model:
        mesh = read_mesh(path, units, textures=self._textures)
        if self._info is None:
            return Model(mesh)
        with located(f"{self.info_path} object {obj_id}"):
            if obj_id not in self._info:
                raise SixdofError(
                    "no entry; add one, or run sixdof dataset annotate --overwrite models"
                )
            return _labelled(mesh, decode(self._info[obj_id], ModelEntry), path)


def id_in_name(path: StrPath) -> int | None:
    """The object id in a name like `obj_000005.ply`."""
    match = re.fullmatch(r"obj_([0-9]{1,18})", Path(path).stem.lower())
    return int(match[1]) if match else None


def ids_for(items: Sequence[T]) -> dict[int, T]:
    """Ids from BOP's file names if each item has its own, else by position."""
    paths = (item for item in items if isinstance(item, str | os.PathLike))
    named = {i: path for path in paths if (i := id_in_name(path)) is not None}
    return named if len(named) == len(items) else dict(enumerate(items, 1))  # type: ignore[return-value]


def check_size(path: StrPath, diameter_mm: float) -> None:
    """For a mesh that nothing else gives a scale to."""
    if diameter_mm < _SMALLEST_MM:
        raise SixdofError(
            f"{path}: the mesh is {diameter_mm:.3g} mm across, so it is likely in metres "
            "(a factor of 1000): set --mesh-units"
        )


def read_model(path: StrPath, units: str | None = None) -> Model:
    """Read a mesh, with the symmetries of its entry in a `models_info.json` beside it, if any."""
    return as_model(read_labelled(path, units))


def read_model_with(path: StrPath, info: Path, units: str | None = None) -> Model:
    """Read a mesh with its entry in `info`: a whole `models_info.json`, or that entry alone."""
    check_unique_keys(info)
    mesh, keys = read_mesh(path, units), read_json(info, dict[str, msgspec.Raw])
    if not all(key.strip().isdecimal() for key in keys):
        entry = read_json(info, ModelEntry)
        with located(info):
            return _labelled(mesh, entry, Path(path))
    entries = read_json_by_id(info)
    obj_id = id_in_name(path)
    obj_id = next(iter(entries)) if obj_id is None and len(entries) == 1 else obj_id
    if obj_id not in entries:
        raise SixdofError(
            f"{info}: no entry for {Path(path).name}; name the mesh obj_NNNNNN by its id"
        )
    with located(f"{info} object {obj_id}"):
        return _labelled(mesh, decode(entries[obj_id], ModelEntry), Path(path))


def read_labelled(path: StrPath, units: str | None = None) -> Model | Mesh:
    """As `read_model`, but a bare mesh if nothing says what its symmetries are."""
    obj_id = id_in_name(path)
    if obj_id is not None and Path(path).is_file():
        folder = ModelFolder(Path(path).parent)
        if folder.describes(obj_id):
            return folder.model_from(Path(path), obj_id, units)
    return read_mesh(path, units)


def mesh_name(obj_id: int) -> str:
    return f"obj_{obj_id:06d}.ply"


def write_models(folder: Path, models: Mapping[int, Model], names: Mapping[int, str] = {}) -> None:
    for obj_id, model in models.items():
        write_mesh(folder / mesh_name(obj_id), model.mesh)
    entries = {i: ModelEntry.from_model(model, names.get(i)) for i, model in models.items()}
    write_json(folder / MODELS_INFO, entries)


def _labelled(mesh: Mesh, entry: ModelEntry, path: Path) -> Model:
    """A diameter lies between the longest side of the bounding box and its diagonal."""
    model = Model(mesh, entry.symmetries(), entry.diameter)
    sides, diameter_mm = np.ptp(mesh.bounds, axis=0), model.diameter_mm
    if not sides.max() / 1.5 <= diameter_mm <= np.linalg.norm(sides) * 1.5:
        ratio = diameter_mm / mesh.diameter_mm
        raise SixdofError(
            f"the diameter is {diameter_mm:.6g}, but {path.name} is {mesh.diameter_mm:.6g} across "
            f"(a factor of {max(ratio, 1 / ratio):.0f}); both must be in millimetres, not metres"
        )
    return model
