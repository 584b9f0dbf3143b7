"""BOP19 localization: from estimates to Average Recall."""

import warnings
from typing import NamedTuple

import numpy as np

from sixdof.arrays import Floats, Ints
from sixdof.errors import SixdofWarning
from sixdof.evaluate.ground_truth import GroundTruth
from sixdof.evaluate.matching import match, pair_up, rank_in_groups
from sixdof.evaluate.pair_errors import PairErrors, max_distances, surface_discrepancies
from sixdof.evaluate.plausibility import average_time, check_result_units, rotation_warnings
from sixdof.evaluate.protocol import FRACTIONS, PIXELS, REFERENCE_WIDTH, vsd_delta_mm
from sixdof.evaluate.scores import EstimateCounts, Recall, Scores
from sixdof.formats.dataset import Dataset, as_dataset
from sixdof.formats.files import StrPath
from sixdof.formats.results import Results
from sixdof.formats.results_csv import ResultsLike, as_results
from sixdof.geometry.checks import positive
from sixdof.parallel import Progress


class _Selection(NamedTuple):
    """The estimates that the protocol scores, by group and falling score."""

    matrices: Floats
    est_ids: Ints
    pairs: Ints
    counts: EstimateCounts


class Scorer:
    """Holds a data set's ground truth and meshes, to score any number of results against them.

    `targets` is a targets file other than the split's own. `vsd_delta_mm` is by default 15, and 5
    for ITODD. `image_size` (width, height) is needed only if the data set has no images at all.
    """

    def __init__(
        self,
        dataset: Dataset | StrPath,
        *,
        targets: StrPath | None = None,
        vsd_delta_mm: float | None = None,
        image_size: tuple[int, int] | None = None,
        threads: int | None = None,
        progress: Progress | None = None,
    ) -> None:
        self.dataset = as_dataset(dataset)
        self._delta_mm = _delta_mm(self.dataset, vsd_delta_mm)
        self._threads, self._progress = threads, progress
        self._truth = GroundTruth(
            self.dataset, targets, image_size, self._delta_mm, threads, progress
        )

    def score(self, results: ResultsLike) -> Scores:
        """Average Recall of a results file, of `Results`, or of rows in memory."""
        results, truth = as_results(results), self._truth
        time_per_image = average_time(results)
        selection = self._select(results)
        complaints = rotation_warnings(results)
        if not selection.counts.scored:
            complaints.append(
                f"{results.source}: none of the {len(results)} estimates is for a target of "
                f"{self.dataset.name}/{self.dataset.split}, so every recall is 0"
            )
        found = self._match(selection.pairs, self._errors(selection, exact=False))
        for complaint in complaints:
            warnings.warn(complaint, SixdofWarning, stacklevel=2)

        shares = {
            name: hits.reshape(-1, hits.shape[-1]).mean(axis=0) for name, hits in found.items()
        }
        scene_ids, _, obj_ids, _ = truth.instance_ids.T
        return Scores(
            **vars(_recall(shares, slice(None))),
            dataset=self.dataset.name,
            split=self.dataset.split,
            time_per_image=time_per_image,
            estimates=selection.counts,
            per_object={i: _recall(shares, obj_ids == i) for i in truth.models},
            per_scene={i: _recall(shares, scene_ids == i) for i in sorted(set(scene_ids.tolist()))},
            per_threshold={name: hits.mean(axis=-1).tolist() for name, hits in found.items()},
            vsd_delta_mm=self._delta_mm,
            notes=list(truth.notes),
            warnings=complaints,
        )

    def errors(self, results: ResultsLike) -> PairErrors:
        """The errors behind `score`: each scored estimate against each target that it may match."""
        return self._errors(self._select(as_results(results)), exact=True)

    def _select(self, results: Results) -> _Selection:
        """Keep the best-scored estimates of each group: as many as it has targets."""
        truth = self._truth
        keys = zip(*results.ids.T.tolist(), strict=True)
        groups = np.array([truth.group_of.get(key, -1) for key in keys], np.int64)
        order, ranks = rank_in_groups(groups, results.scores)
        rows = order[(groups[order] >= 0) & (ranks < truth.group_counts[groups[order]])]
        as_given, positions = rank_in_groups(groups, np.zeros(len(groups)))
        est_ids = positions[np.argsort(as_given)[rows]]

        matrices = results.poses[rows].as_matrix()
        pairs = pair_up(groups[rows], truth.instance_groups)
        check_result_units(
            results.source, matrices[pairs[:, 0], :3, 3], truth.matrices[pairs[:, 1], :3, 3]
        )
        strays = int((groups < 0).sum())
        counts = EstimateCounts(len(results), len(rows), len(results) - len(rows) - strays, strays)
        return _Selection(matrices, est_ids, pairs, counts)

    def _errors(self, selection: _Selection, *, exact: bool) -> PairErrors:
        truth, est, pairs = self._truth, selection.matrices, selection.pairs
        vsd = None
        if truth.has_depth:
            vsd = surface_discrepancies(
                truth, est, pairs, self._delta_mm, self._threads, self._progress
            )
        mssd, mspd = max_distances(truth, est, pairs, self._threads, exact=exact)
        scene_id, im_id, obj_id, gt_id = truth.instance_ids[pairs[:, 1]].T
        return PairErrors(
            scene_id, im_id, obj_id, selection.est_ids[pairs[:, 0]], gt_id, mssd, mspd, vsd
        )

    def _match(self, pairs: Ints, errors: PairErrors) -> dict[str, np.ndarray]:
        """For each error, whether each target (the last axis) is found at each threshold."""
        truth = self._truth
        diameters = np.array(
            [truth.models[i].diameter_mm for i in truth.instance_ids[:, 2].tolist()]
        )
        widths = np.array([image.camera.width for image in truth.images])
        widths = widths[truth.group_images[truth.instance_groups]]

        def found(values: Floats, thresholds: Floats) -> np.ndarray:
            return match(pairs, values, thresholds, len(diameters)) >= 0

        hits = {
            "mssd": found(errors.mssd_mm / diameters[pairs[:, 1]], FRACTIONS),
            "mspd": found(REFERENCE_WIDTH / widths[pairs[:, 1]] * errors.mspd_px, PIXELS),
        }
        if errors.vsd is not None:
            hits["vsd"] = np.array([found(column, FRACTIONS) for column in errors.vsd.T])
        return hits


def score(results: ResultsLike, dataset: Dataset | StrPath) -> Scores:
    """Score once. `Scorer` has the options, and keeps the data set loaded between calls."""
    results = as_results(results)
    return Scorer(dataset).score(results)


def _delta_mm(dataset: Dataset, given: float | None) -> float:
    return vsd_delta_mm(dataset.name) if given is None else positive("the VSD delta", given)


def _recall(shares: dict[str, Floats], targets: slice | np.ndarray) -> Recall:
    """From the share of the thresholds at which each target is found."""
    means = {name: float(share[targets].mean()) for name, share in shares.items()}
    return Recall(len(shares["mssd"][targets]), means.get("vsd"), means["mssd"], means["mspd"])
