"""A folder of `obj_NNNNNN` meshes with its `models_info.json`."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from sixdof.errors import SixdofError, located
from sixdof.formats.bop_schema import ModelEntry
from sixdof.formats.files import StrPath
from sixdof.formats.json_files import decode, read_json_by_id, write_json
from sixdof.formats.layout import listing, numbered
from sixdof.formats.meshes import MESH_PARSERS, read_mesh, write_mesh
from sixdof.geometry.mesh import Mesh
from sixdof.geometry.model import Model

_INFO = "models_info.json"


def mesh_files(folder: Path) -> dict[int, Path]:
    return numbered(folder, MESH_PARSERS, prefix="obj_")


class ModelFolder:
    """The models of one folder. Without an info file of its own it takes that of `others`."""

    def __init__(
        self, path: StrPath, others: Sequence[Path] = (), *, textures: bool = True
    ) -> None:
        self._textures = textures
        self.path = Path(path)
        self.files = mesh_files(self.path)
        found = (listing(folder).get(_INFO) for folder in (self.path, *others))
        self.info_path = next(filter(None, found), None)
        self._info = read_json_by_id(self.info_path) if self.info_path else None

    def load(
        self, obj_ids: Iterable[int] | None = None, units: str | None = None
    ) -> dict[int, Model]:
        """The given objects, or all. `units` is that of the meshes; the info is in millimetres."""
        return {i: self._load(i, units) for i in (self.files if obj_ids is None else obj_ids)}

    def notes(self) -> list[str]:
        """What stands in for missing files."""
        if self.info_path is None:
            return [
                f"No {_INFO}: diameters were measured on the meshes, "
                "and no object counts as symmetric."
            ]
        if self.info_path.parent != self.path:
            return [f"No {self.path.name}/{_INFO}: used the one in {self.info_path.parent.name}."]
        return []

    def _load(self, obj_id: int, units: str | None) -> Model:
        if obj_id not in self.files:
            missing = self.path / f"obj_{obj_id:06d}.ply"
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
                raise SixdofError("no entry; add one with the object's diameter and symmetries")
            entry = decode(self._info[obj_id], ModelEntry)
            model = Model(mesh, entry.symmetries(), entry.diameter)
            _check_diameter(mesh, model.diameter_mm, path)
            return model


def id_in_name(path: StrPath) -> int | None:
    """The object id in a name like `obj_000005.ply`."""
    match = re.fullmatch(r"obj_([0-9]{1,18})", Path(path).stem.lower())
    return int(match[1]) if match else None


def read_model(path: StrPath, units: str | None = None) -> Model:
    """Read a mesh, with the symmetries of its entry in a `models_info.json` beside it, if any."""
    obj_id = id_in_name(path)
    if obj_id is not None and Path(path).is_file():
        folder = ModelFolder(Path(path).parent)
        if folder.describes(obj_id):
            return folder.model_from(Path(path), obj_id, units)
    return Model(read_mesh(path, units))


def write_models(folder: Path, models: Mapping[int, Model]) -> None:
    for obj_id, model in models.items():
        write_mesh(folder / f"obj_{obj_id:06d}.ply", model.mesh)
    write_json(folder / _INFO, {i: ModelEntry.from_model(model) for i, model in models.items()})


def _check_diameter(mesh: Mesh, diameter_mm: float, path: Path) -> None:
    """A diameter lies between the longest side of the bounding box and its diagonal."""
    sides = np.ptp(mesh.bounds, axis=0)
    if not sides.max() / 1.5 <= diameter_mm <= np.linalg.norm(sides) * 1.5:
        ratio = diameter_mm / mesh.diameter_mm
        raise SixdofError(
            f"the diameter is {diameter_mm:.6g}, but {path.name} is {mesh.diameter_mm:.6g} across "
            f"(a factor of {max(ratio, 1 / ratio):.0f}); both must be in millimetres, not metres"
        )
