"""Prepared models on disk: a NumPy archive of plain arrays, with a format version.

The archive holds the whole source model beside the tables derived from it. Tables of another
version are derived again on loading, so the search can change without any file going out of date.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sixdof.estimate.colors import PALETTE_CELLS
from sixdof.estimate.pairs import SHAPES, PairTable
from sixdof.estimate.part import STORED_SAMPLES, PreparedModel, prepare_model
from sixdof.estimate.views import OUTLINE_SAMPLES, VIEW_COUNT, Views
from sixdof.formats.archives import open_arrays, write_arrays
from sixdof.formats.files import StrPath
from sixdof.geometry.mesh import Mesh
from sixdof.geometry.model import Model
from sixdof.geometry.symmetries import Symmetries

FORMAT_VERSION = 1
TABLES_VERSION = 2
"""Raise this with any change to what `prepare_model` computes."""
_MARK = "sixdof_prepared_model"


def save_prepared(path: StrPath, part: PreparedModel) -> None:
    """Write a prepared model. `load_prepared` gives back one that finds identical poses."""
    mesh, symmetries = part.model.mesh, part.model.symmetries
    arrays: dict[str, Any] = {
        _MARK: FORMAT_VERSION,
        "vertices": mesh.vertices,
        "faces": mesh.faces,
        **({} if mesh.colors is None else {"colors": mesh.colors}),
        **({} if mesh.seen is None else {"seen": mesh.seen}),
        **({} if part.mesh.seen is None else {"light_seen": part.mesh.seen}),
        "diameter_mm": part.diameter_mm,
        "symmetries_discrete": symmetries.discrete.as_matrix(),
        "symmetries_continuous": np.reshape(symmetries.continuous, (-1, 2, 3)),
        "tables_version": TABLES_VERSION,
        "light_vertices": part.mesh.vertices,
        "light_faces": part.mesh.faces,
        "palette": part.palette,
        **part.views._asdict(),
        **part.table._asdict(),
    }
    write_arrays(path, arrays)


def load_prepared(path: StrPath) -> PreparedModel:
    """Read a prepared model. Nothing in the file can run code, and every index is checked."""
    with open_arrays(path, "prepared model", _MARK, FORMAT_VERSION) as arrays:
        return _assemble(arrays)


def _assemble(arrays: Mapping[str, NDArray[Any]]) -> PreparedModel:
    def checked(name: str, dtype: type, *shape: int | None) -> NDArray[Any]:
        array = arrays[name]
        fits = all(wanted in (None, size) for size, wanted in zip(array.shape, shape, strict=True))
        if not (fits and array.dtype == dtype and np.isfinite(array).all()):
            raise ValueError(f"{name} is {array.dtype} {array.shape}")
        return np.ascontiguousarray(array)

    axes = [(axis, at) for axis, at in arrays["symmetries_continuous"]]
    model = Model(
        Mesh(arrays["vertices"], arrays["faces"], arrays.get("colors"), arrays.get("seen")),
        Symmetries(arrays["symmetries_discrete"], axes),
        float(arrays["diameter_mm"]),
    )
    if arrays["tables_version"] != TABLES_VERSION:
        return prepare_model(model)
    cells = PALETTE_CELLS if arrays["palette"].size else 0
    views = Views(
        checked("surface", np.float32, VIEW_COUNT, 12, STORED_SAMPLES),
        checked("outline", np.float32, VIEW_COUNT, 6, OUTLINE_SAMPLES),
        checked("area", np.float32, VIEW_COUNT),
        checked("known", np.float32, VIEW_COUNT),
    )
    points, pairs, starts = table = PairTable(
        checked("points", np.float32, 6, None),
        checked("pairs", np.uint16, None, 2),
        checked("starts", np.int32, SHAPES + 1),
    )
    ordered = starts[0] == 0 and starts[-1] == len(pairs) and (starts[1:] >= starts[:-1]).all()
    if not ordered or pairs.max() >= points.shape[1]:
        raise ValueError("the pair table is inconsistent")
    light = Mesh(arrays["light_vertices"], arrays["light_faces"], None, arrays.get("light_seen"))
    return PreparedModel(
        model, light, checked("palette", np.uint8, cells, cells, cells, 6), views, table
    )
