"""VSD over a data set, one depth image at a time."""

from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from sixdof.arrays import Floats, Ints
from sixdof.datasets.protocol import FRACTIONS
from sixdof.datasets.target_images import TargetImage
from sixdof.datasets.units import check_depth_scale
from sixdof.evaluate.ground_truth import GroundTruth
from sixdof.evaluate.vsd import discrepancies
from sixdof.geometry.mesh import Mesh
from sixdof.geometry.model import Model
from sixdof.parallel import counted, spread_jobs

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

    def rows_of(index: int) -> tuple[slice, slice]:
        """The image's instances and its pairs."""
        start, stop = first_group[index], first_group[index + 1]
        return (
            slice(first_instance[start], first_instance[stop]),
            slice(first_pair[start], first_pair[stop]),
        )

    def job(index: int) -> _Image:
        own, own_pairs = rows_of(index)
        local, true = pairs[own_pairs], truth.matrices[own]
        estimates = est[local[0, 0] : local[-1, 0] + 1] if len(local) else est[:0]
        local = local - (local[0, 0] if len(local) else 0, own.start - len(estimates))
        start, stop, base = first_group[index], first_group[index + 1], own_pairs.start
        objects = [
            (truth.models[truth.group_objects[group]], local[low - base : high - base])
            for group, (low, high) in enumerate(pairwise(first_pair[start : stop + 1]), start)
            if low < high
        ]
        points = true[:, :3] @ probes[model_of[own]]
        return _Image(truth.images[index], np.concatenate([estimates, true]), objects, points)

    count, work = len(truth.images), partial(_measure, delta_mm, bop18)
    found = spread_jobs(work, map(job, range(count)), truth.threads, shared=truth.models.values())
    for index, (ratios, by_object) in enumerate(counted(found, count, truth.progress)):
        own, own_pairs = rows_of(index)
        depth_ratios[own] = ratios
        if by_object:
            errors[own_pairs] = np.concatenate(by_object)
    for image in {image.scene_id: image for image in reversed(truth.images)}.values():
        ratios = depth_ratios[truth.scene_ids == image.scene_id]
        check_depth_scale(image.depth_path, ratios[ratios > 0].astype(np.float64))
    return errors


class _Image(NamedTuple):
    image: TargetImage
    matrices: Floats
    """Its estimates, then its instances."""
    objects: list[tuple[Model, Ints]]
    """Each object with its pairs, as indices of `matrices`."""
    probes: Floats


def _measure(delta_mm: float, bop18: bool, job: _Image) -> tuple[Floats, list[Floats]]:
    image, depth = job.image, job.image.depth_pixels()
    return _depth_ratios(image, depth, job.probes), [
        discrepancies(
            model,
            job.matrices,
            pairs,
            depth,
            image.depth_scale,
            image.camera.K,
            delta_mm,
            np.array([_BOP18_TAU_MM / model.diameter_mm]) if bop18 else FRACTIONS,
            holes_show=not bop18,
        )
        for model, pairs in job.objects
    ]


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
