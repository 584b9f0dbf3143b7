"""The three BOP19 errors between a data set's estimates and its targets."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from sixdof.arrays import Floats, Ints
from sixdof.evaluate.ground_truth import GroundTruth, TargetImage, check_depth_size
from sixdof.evaluate.max_distance import projection_distances, surface_distances
from sixdof.evaluate.plausibility import check_depth_scale
from sixdof.evaluate.protocol import FRACTIONS, PIXELS, REFERENCE_WIDTH
from sixdof.evaluate.vsd import discrepancies
from sixdof.formats.images import read_depth_pixels
from sixdof.parallel import Progress, run_jobs

_PAIRS_PER_JOB = 512


@dataclass(frozen=True, eq=False)
class PairErrors:
    """One row for each scored estimate and each target instance of its object in its image."""

    scene_id: Ints
    im_id: Ints
    obj_id: Ints
    est_id: Ints
    """The estimate's position among those given for this object and image."""
    gt_id: Ints
    mssd_mm: Floats
    mspd_px: Floats
    vsd: Floats | None
    """A column for each tau; None without depth."""


def max_distances(
    truth: GroundTruth, est: Floats, pairs: Ints, threads: int | None, *, exact: bool
) -> tuple[Floats, Floats]:
    """MSSD (mm) and MSPD (px). Unless `exact`, what fails every threshold may be infinite."""
    mssd, mspd = np.empty((2, len(pairs)))
    obj_ids = truth.instance_ids[pairs[:, 1], 2]
    images = truth.group_images[truth.instance_groups[pairs[:, 1]]]
    K = np.array([image.camera.K for image in truth.images])
    widths = np.array([image.camera.width for image in truth.images])
    margin = 1.001 if not exact else np.inf

    def measure(rows: Ints) -> None:
        model = truth.models[obj_ids[rows[0]]]
        E, G = est[pairs[rows, 0]], truth.matrices[pairs[rows, 1]]
        limit_px = margin * PIXELS[-1] * widths[images[rows]] / REFERENCE_WIDTH
        mssd[rows] = surface_distances(
            model, E, G, limit_mm=margin * FRACTIONS[-1] * model.diameter_mm
        )
        mspd[rows] = projection_distances(model, E, G, K[images[rows]], limit_px)

    jobs = []
    for obj_id in truth.models:
        rows = np.flatnonzero(obj_ids == obj_id)
        jobs += [rows[k : k + _PAIRS_PER_JOB] for k in range(0, len(rows), _PAIRS_PER_JOB)]
    run_jobs(measure, jobs, threads)
    return mssd, mspd


def surface_discrepancies(
    truth: GroundTruth,
    est: Floats,
    pairs: Ints,
    delta_mm: float,
    threads: int | None,
    progress: Progress | None,
) -> Floats:
    """VSD at each tau. Reads every target's depth image, so a damaged one is always found."""
    errors = np.empty((len(pairs), len(FRACTIONS)))
    groups = np.arange(len(truth.group_images) + 1)
    first_group = np.searchsorted(truth.group_images, np.arange(len(truth.images) + 1)).tolist()
    first_pair = np.searchsorted(truth.instance_groups[pairs[:, 1]], groups).tolist()
    first_instance = np.searchsorted(truth.instance_groups, groups).tolist()
    depth_ratios = np.zeros(len(truth.centers))

    def measure(index: int) -> None:
        image = truth.images[index]
        assert image.depth_path
        depth = read_depth_pixels(image.depth_path)
        check_depth_size(image, depth.shape)
        start, stop = first_group[index], first_group[index + 1]
        own = slice(first_instance[start], first_instance[stop])
        depth_ratios[own] = _depth_ratios(image, depth, truth.centers[own])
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
                errors[low:high] = discrepancies(
                    truth.models[truth.group_objects[group]],
                    matrices,
                    local[low - base : high - base],
                    depth,
                    image.depth_scale,
                    image.camera.K,
                    delta_mm,
                    FRACTIONS,
                )

    run_jobs(measure, range(len(truth.images)), threads, progress)
    scene_ids = truth.instance_ids[:, 0]
    for image in {image.scene_id: image for image in reversed(truth.images)}.values():
        ratios = depth_ratios[(scene_ids == image.scene_id) & (depth_ratios > 0)]
        check_depth_scale(image.depth_path, ratios)
    return errors


def _depth_ratios(image: TargetImage, depth: np.ndarray, centers: Floats) -> list[float]:
    """Measured over annotated depth at each centre; 0 where there is no measurement."""
    ratios = []
    for u, v, z in (centers @ image.camera.K.T).tolist():
        inside = z > 0 and 0 <= u / z < depth.shape[1] and 0 <= v / z < depth.shape[0]
        ratios.append(depth.item(int(v / z), int(u / z)) * image.depth_scale / z if inside else 0)
    return ratios
