"""Shapes and file edits that several test files use."""

import json
from contextlib import contextmanager

import numpy as np
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

import sixdof
from sixdof.geometry.solids import extrude

CAMERA = sixdof.Camera.from_intrinsics(200, 210, 80.3, 59.6, 160, 120)
seeds = st.integers(0, 2**32 - 1).map(np.random.default_rng)


def box(x=40.0, y=40.0, z=40.0):
    mesh = extrude([(0, 0), (x, 0), (x, y), (0, y)], z)
    return sixdof.Mesh(mesh.vertices - mesh.center, mesh.faces)


def random_pose(random, z=400.0, spread=30.0):
    R = Rotation.from_quat(random.normal(size=4)).as_matrix()
    return sixdof.Pose(R, random.normal(0, spread, 3) + np.array([0, 0, z]))


def shift(x=0.0, y=0.0, z=0.0):
    return sixdof.Pose(np.eye(3), (x, y, z))


def cubes(root, poses, fractions=None):
    """A data set of one image, without depth values, of 40 mm cubes (69.3 mm across)."""
    depth = np.zeros((120, 160), np.float32)
    frame = sixdof.AnnotatedFrame(sixdof.Frame(CAMERA, depth), [1] * len(poses), poses, fractions)
    sixdof.write_dataset(root, {1: box()}, {0: [frame]})
    return root


@contextmanager
def editing(path):
    content = json.loads(path.read_text())
    yield content
    path.write_text(json.dumps(content))


def contents(folder):
    """Every file under a folder, by its relative path."""
    return {
        p.relative_to(folder).as_posix(): p.read_bytes() for p in folder.rglob("*") if p.is_file()
    }


def without_derived_files(root):
    for path in [*root.glob("*targets*"), *root.glob("test/*/scene_gt_*")]:
        path.unlink()
    return root
