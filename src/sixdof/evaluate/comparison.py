"""Estimates paired with the instances that they may match, and the errors of those pairs."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sixdof.arrays import Floats, Ints, Table
from sixdof.datasets.protocol import FRACTIONS, MILLIMETRES, PIXELS
from sixdof.evaluate.ground_truth import GroundTruth
from sixdof.evaluate.matching import match, pair_up, rank_in_groups
from sixdof.evaluate.max_distance import projection_distances, surface_distances
from sixdof.evaluate.plausibility import check_result_units
from sixdof.formats.results import Results
from sixdof.geometry.model import Model
from sixdof.parallel import counted, spread_jobs

_PAIRS_PER_JOB = 256


class PosePairs(NamedTuple):
    """Estimates and true poses, with the camera matrix and `pixel_scales` of each pair."""

    est: Floats
    gt: Floats
    K: Floats
    pixel_scales: Floats


class Comparison:
    """The `rows` of `results`, which lie in `groups`, by group and then by falling score.

    With `up_to_count`, each group keeps only as many as it has targets.
    """

    def __init__(
        self, truth: GroundTruth, results: Results, rows: Ints, groups: Ints, *, up_to_count: bool
    ) -> None:
        order, ranks = rank_in_groups(groups, results.scores[rows])
        as_given, positions = rank_in_groups(groups, np.zeros(len(groups)))
        kept = groups[order] >= 0
        if up_to_count:
            kept &= ranks < truth.group_counts[groups[order]]
        order = order[kept]
        self.truth, self.groups, self.ranks = truth, groups[order], ranks[kept]
        self.positions = order
        """Where each estimate stands in `rows`."""
        self.est_ids = positions[np.argsort(as_given)[order]]
        self.scores = results.scores[rows[order]]
        self.matrices = results.poses[rows[order]].as_matrix()
        self.pairs = pair_up(self.groups, truth.groups)
        self.est, self.gt = self.pairs.T
        if truth.check_units:
            check_result_units(
                results.source, self.matrices[self.est, :3, 3], truth.matrices[self.gt, :3, 3]
            )

    def measure(self, error: Callable[[Model, PosePairs], Floats], columns: int = 1) -> Floats:
        """(columns, pairs) values of `error(model, pairs of its object)`."""
        truth, values = self.truth, np.empty((columns, len(self.pairs)))
        obj_ids = truth.obj_ids[self.gt]

        def job(rows: Ints) -> tuple[Model, PosePairs]:
            est, gt = self.est[rows], self.gt[rows]
            cameras = truth.K[truth.image_indices[gt]], truth.pixel_scales[gt]
            pairs = PosePairs(self.matrices[est], truth.matrices[gt], *cameras)
            return truth.models[obj_ids[rows[0]]], pairs

        chunks = []
        for obj_id in truth.models:
            rows = np.flatnonzero(obj_ids == obj_id)
            chunks += [rows[k : k + _PAIRS_PER_JOB] for k in range(0, len(rows), _PAIRS_PER_JOB)]
        found = spread_jobs(
            lambda one: error(*one), map(job, chunks), truth.threads, shared=truth.models.values()
        )
        for rows, own in zip(chunks, counted(found, len(chunks), truth.progress), strict=True):
            values[:, rows] = own
        return values

    def max_distances(self, *, exact: bool) -> Floats:
        """MSSD (mm) and MSPD (px). Unless `exact`, what fails every threshold may be infinite."""
        margin = np.inf if exact else 1.001

        def error(model: Model, pairs: PosePairs) -> Floats:
            est, gt, K, pixel_scales = pairs
            limit_mm = margin * max(FRACTIONS[-1] * model.diameter_mm, MILLIMETRES[-1])
            limit_px = margin * PIXELS[-1] / pixel_scales
            return np.array(
                [
                    surface_distances(model, est, gt, limit_mm=limit_mm),
                    projection_distances(model, est, gt, K, limit_px),
                ]
            )

        return self.measure(error, 2)

    def match(self, errors: Floats, thresholds: Floats) -> Ints:
        """For each threshold, the instance that each estimate takes, or -1."""
        return match(self.pairs, errors, thresholds, len(self.scores))

    def match_max_distances(self, mssd_mm: Floats, mspd_px: Floats) -> dict[str, Ints]:
        return {
            "mssd": self.match(mssd_mm / self.truth.diameters[self.gt], FRACTIONS),
            "mspd": self.match(mspd_px * self.truth.pixel_scales[self.gt], PIXELS),
        }

    def table(self, errors: Table, taken: dict[str, Ints]) -> Table:
        """A row for each pair: its ids, its `errors`, and at which thresholds it is a match."""
        truth, est, gt = self.truth, self.est, self.gt
        thresholds = {"mssd": FRACTIONS, "mspd": PIXELS, "mssd_mm": MILLIMETRES}
        matches = {
            f"match_{name}_{threshold:.2g}": row[est] == gt
            for name, rows in taken.items()
            for threshold, row in zip(thresholds[name], rows, strict=True)
        }
        ids = {
            "scene_id": truth.scene_ids[gt],
            "im_id": truth.im_ids[gt],
            "obj_id": truth.obj_ids[gt],
        }
        ids |= {"est_id": self.est_ids[est], "gt_id": truth.gt_ids[gt]}
        return {**ids, "score": self.scores[est], **errors, **matches}


class PoseMatches(NamedTuple):
    """What a score of poses rests on."""

    compared: Comparison
    taken: dict[str, Ints]
    """`Comparison.match`'s answer for each error in the headline score."""
    ranking: Ints | None
    """The estimates from best to worst, if the score is a precision."""
