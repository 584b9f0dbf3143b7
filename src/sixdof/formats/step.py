"""STEP files, meshed by OpenCASCADE.

That runs in a process of its own: it crashes on some damaged files, and prints on standard output.
"""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from sixdof.errors import SixdofError
from sixdof.extras import require
from sixdof.formats.mesh_parts import joined, load_parts
from sixdof.geometry.mesh import Mesh
from sixdof.geometry.remesh import area_normals

_CONVERT = "import cascadio; cascadio.step_to_glb('part.step', 'part.glb', merge_primitives=True)"
_DAMAGED = "the STEP file is damaged, or holds no surfaces; export it again"


def parse_step(data: bytes) -> Mesh:
    require("step", "reading STEP")
    if b"END-ISO-10303-21" not in data[-4096:]:
        raise SixdofError("this is no complete STEP file; is it cut short?")
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    with TemporaryDirectory() as folder:
        Path(folder, "part.step").write_bytes(data)
        command, result = [sys.executable, "-c", _CONVERT], Path(folder, "part.glb")
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True)
        if done.returncode or not result.exists():
            raise SixdofError(_DAMAGED)
        in_metres = joined(load_parts(result, "glb"))
    # It skips what it cannot read, which is harmless if no face is lost.
    if b"ERR" in done.stdout + done.stderr and _is_open(in_metres):
        raise SixdofError(_DAMAGED)
    return Mesh(in_metres.vertices * 1000, in_metres.faces)


def _is_open(mesh: Mesh) -> bool:
    """Over a closed surface, the faces' normals times their areas add up to nothing."""
    areas = area_normals(mesh.vertices[mesh.faces])
    return bool(np.linalg.norm(areas.sum(axis=0)) > 1e-4 * np.linalg.norm(areas, axis=1).sum())
