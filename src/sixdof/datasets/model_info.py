"""Completing a data set's `models_info.json` and `models_eval`."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import msgspec

from sixdof.errors import located
from sixdof.formats.bop_schema import ModelEntry
from sixdof.formats.json_files import decode, write_json
from sixdof.formats.layout import listing
from sixdof.formats.meshes import read_mesh, write_mesh
from sixdof.formats.models import MODELS_INFO, ModelFolder, mesh_files, mesh_name, read_models_info
from sixdof.geometry.model import Model
from sixdof.geometry.remesh import evaluation_mesh
from sixdof.parallel import run_jobs
from sixdof.symmetry.files import symmetries_of_file

_SYMMETRY_KEYS = ("symmetries_discrete", "symmetries_continuous")
_Entries = dict[int, dict[str, Any]]


def complete_models(
    root: Path,
    folder: ModelFolder,
    models: Mapping[int, Model],
    redo: Collection[str],
    tolerance: float | str | None,
    threads: int | None,
    written: list[Path],
    notes: list[str],
) -> None:
    """Symmetries that someone wrote are kept, unless `redo` has `symmetries`."""
    again = "models" in redo or "symmetries" in redo
    entries = _read_entries(folder.info_path)
    own_info = listing(folder.path).get(MODELS_INFO)
    if unlisted := sorted(set(models) - set(entries)) if own_info and not again else []:
        notes.append(
            f"{own_info} lacks object {unlisted[0]}, and was kept; --overwrite models adds it."
        )
    if again or not own_info:

        def entry(obj_id: int) -> dict[str, Any]:
            if obj_id in entries and "symmetries" not in redo:
                return entries[obj_id] | _described(models[obj_id])
            report = symmetries_of_file(folder.files[obj_id], tolerance, near_misses=False)
            others = {k: v for k, v in entries.get(obj_id, {}).items() if k not in _SYMMETRY_KEYS}
            return others | _described(report.model)

        entries |= zip(models, run_jobs(entry, list(models), threads), strict=True)
        write_json(own_info or folder.path / MODELS_INFO, entries)
        written.append(own_info or folder.path / MODELS_INFO)

    light = listing(root).get("models_eval", root / "models_eval")
    if light == folder.path:
        return
    there = mesh_files(light) if light.is_dir() else {}
    missing = [i for i in models if "models" in redo or i not in there]
    paths = [light / mesh_name(obj_id) for obj_id in missing]
    made = dict(
        zip(
            missing,
            run_jobs(lambda i: evaluation_mesh(models[i].mesh), missing, threads),
            strict=True,
        )
    )
    for obj_id, path in zip(missing, paths, strict=True):
        old = there.get(obj_id, path)
        write_mesh(old if old.suffix.lower() == ".ply" else path, made[obj_id])
    written += paths
    light_info = listing(light).get(MODELS_INFO)
    if again or not light_info:
        own = {} if "symmetries" in redo else _read_entries(light_info)
        for obj_id in sorted(set(models) & set(entries)):
            mesh = made.get(obj_id) or read_mesh(there[obj_id], textures=False)
            own[obj_id] = own.get(obj_id, entries[obj_id]) | _described(Model(mesh))
        write_json(light_info or light / MODELS_INFO, own)
        written.append(light_info or light / MODELS_INFO)


def _read_entries(path: Path | None) -> _Entries:
    """With the keys that sixdof does not know, so that they are written again."""
    entries = {}
    for obj_id, text in (read_models_info(path) if path else {}).items():
        with located(f"{path} object {obj_id}"):
            entries[obj_id] = decode(text, dict[str, Any])
    return entries


def _described(model: Model) -> dict[str, Any]:
    entry = msgspec.to_builtins(ModelEntry.from_model(model))
    return {key: value for key, value in entry.items() if value or key not in _SYMMETRY_KEYS}
