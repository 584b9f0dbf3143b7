"""VSD over a data set, one depth image at a time."""

from itertools import pairwise

import numpy as np

from sixdof.arrays import Floats, Ints
from sixdof.datasets.protocol import FRACTIONS
from sixdof.datasets.target_images import TargetImage
from sixdof.datasets.units import check_depth_scale
from sixdof.evaluate.ground_truth import GroundTruth
from sixdof.evaluate.vsd import discrepancies
from sixdof.geometry.mesh import Mesh
from sixdof.parallel import run_jobs

_BOP18_TAU_MM = 20.0
_PROBES = 8


def surface_discrepancies(
    truth: GroundTruth, est: Floats, pairs: Ints, delta_mm: float, *, bop18: bool = False
) -> Floats:
    """VSD at each tau. Reads every target's depth image, so a damaged one is always found.

    `bop18` has one tau of 20 mm, and takes missing depth for hidden.
    """
    errors = np.empty((len(pairs), 1 if bop18 else len(FRACTIONS)))
    groups = np.arange(len(truth.group_images) + 1)
    first_group = np.searchsorted(truth.group_images, np.arange(len(truth.images) + 1)).tolist()
    first_pair = np.searchsorted(truth.groups[pairs[:, 1]], groups).tolist()
    first_instance = np.searchsorted(truth.groups, groups).tolist()
    depth_ratios = np.zeros((len(truth.groups), _PROBES), np.float32)
    probes = np.array([_probes(model.mesh) for model in truth.models.values()])
    model_of = np.searchsorted(list(truth.models), truth.obj_ids)

    def measure(index: int) -> None:
        image = truth.images[index]
        depth = image.depth_pixels()
        start, stop = first_group[index], first_group[index + 1]
        own = slice(first_instance[start], first_instance[stop])
        depth_ratios[own] = _depth_ratios(
            image, depth, truth.matrices[own, :3] @ probes[model_of[own]]
        )
        if first_pair[start] == first_pair[stop]:
            return
        # The image's poses: its estimates, then its instances.
        base = first_pair[start]
        local = pairs[base : first_pair[stop]]
        estimates = est[local[0, 0] : local[-1, 0] + 1]
        matrices = np.concatenate([estimates, truth.matrices[own]])
        local = local - (local[0, 0], own.start - len(estimates))
        for group, (low, high) in enumerate(pairwise(first_pair[start : stop + 1]), start):
            if low < high:
                model = truth.models[truth.group_objects[group]]
                errors[low:high] = discrepancies(
                    model,
                    matrices,
                    local[low - base : high - base],
                    depth,
                    image.depth_scale,
                    image.camera.K,
                    delta_mm,
                    np.array([_BOP18_TAU_MM / model.diameter_mm]) if bop18 else FRACTIONS,
                    holes_show=not bop18,
                )

    run_jobs(measure, range(len(truth.images)), truth.threads, truth.progress)
    for image in {image.scene_id: image for image in reversed(truth.images)}.values():
        ratios = depth_ratios[truth.scene_ids == image.scene_id]
        check_depth_scale(image.depth_path, ratios[ratios > 0].astype(np.float64))
    return errors


def _probes(mesh: Mesh) -> Floats:
    """The middles of a few faces, as homogeneous columns."""
    faces = mesh.faces[np.linspace(0, len(mesh.faces) - 1, _PROBES).astype(int)]
    return np.c_[mesh.vertices[faces].mean(axis=1), np.ones(_PROBES)].T


def _depth_ratios(image: TargetImage, depth: np.ndarray, points: Floats) -> Floats:
    """Measured over annotated depth at (instances, 3, probes) points; 0 where none is measured."""
    u, v, z = (image.camera.K @ points).swapaxes(0, 1)
    z = np.where(z > 1e-9, z, np.inf)
    cols, rows = (u / z).clip(0, depth.shape[1] - 1), (v / z).clip(0, depth.shape[0] - 1)
    return depth[rows.astype(int), cols.astype(int)] * image.depth_scale / z
