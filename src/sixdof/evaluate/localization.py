"""BOP19 localization: from estimates to Average Recall."""

from collections.abc import Iterable, Iterator

import numpy as np

from sixdof.arrays import Bools, Floats, Ints, Table
from sixdof.datasets.protocol import FRACTIONS, symmetric_ids, vsd_delta_mm
from sixdof.evaluate.classic import ClassicScores, add_recall, score_classic
from sixdof.evaluate.comparison import Comparison, PoseMatches
from sixdof.evaluate.ground_truth import GroundTruth
from sixdof.evaluate.image_errors import SurfaceErrors, surface_discrepancies
from sixdof.evaluate.matching import mark_found
from sixdof.evaluate.plausibility import average_time, warn_of_poses
from sixdof.evaluate.scores import EstimateCounts, Recall, Scores
from sixdof.formats.dataset import Dataset, as_dataset
from sixdof.formats.files import StrPath
from sixdof.formats.results import Results
from sixdof.formats.results_csv import ResultsLike, as_results
from sixdof.geometry.checks import positive
from sixdof.parallel import Progress


class Scorer:
    """Holds a data set's ground truth and meshes, to score any number of results against them.

    `targets` is a targets file other than the split's own. `vsd_delta_mm` is by default 15, and 5
    for ITODD. `image_size` (width, height) is needed only if the data set has no images at all.
    Up to `depth_cache_mb` of 16-bit depth images stay decoded between calls. Without
    `check_units`, results in another unit score badly, where a refusal would tell of the truth.
    """

    def __init__(
        self,
        dataset: Dataset | StrPath,
        *,
        targets: StrPath | None = None,
        vsd_delta_mm: float | None = None,
        image_size: tuple[int, int] | None = None,
        depth_cache_mb: float = 128,
        check_units: bool = True,
        threads: int | None = None,
        progress: Progress | None = None,
    ) -> None:
        self.dataset = as_dataset(dataset)
        self._delta_mm = _delta_mm(self.dataset, vsd_delta_mm)
        self._truth = GroundTruth(
            self.dataset,
            targets,
            image_size,
            self._delta_mm,
            threads,
            progress,
            check_units=check_units,
        )
        for image in self._truth.images:
            depth_cache_mb -= 2 * image.camera.width * image.camera.height / 1e6
            image.keeps_depth = depth_cache_mb >= 0

    def score(self, results: ResultsLike) -> Scores:
        """Average Recall of a results file, of `Results`, or of rows in memory."""
        return self._examine(as_results(results), keep_matches=False)[0]

    def examine(self, results: ResultsLike) -> tuple[Scores, PoseMatches]:
        """`score`, and the matches behind it."""
        return self._examine(as_results(results), keep_matches=True)

    def _examine(self, results: Results, *, keep_matches: bool) -> tuple[Scores, PoseMatches]:
        truth, count = self._truth, len(self._truth.groups)
        time_per_image = average_time(results.table[:, :2], results.times, results.place)
        compared, counts = self._compare(results)
        found: dict[str, Bools] = {}
        taken: dict[str, Ints] = {}
        for own, matches in self._matches(compared):
            for name, rows in matches.items():
                if name not in found:
                    found[name] = np.zeros((len(rows), count), bool)
                    taken[name] = np.empty((len(rows) * keep_matches, len(compared)), np.int32)
                mark_found(found[name], rows)
                taken[name][:, own] = rows[: len(taken[name])]
        if truth.has_depth:
            found["vsd"] = found["vsd"].reshape(len(FRACTIONS), -1, count)

        shares = {name: hits.reshape(-1, count).mean(axis=0) for name, hits in found.items()}
        no_depth = ["No depth images: VSD cannot be computed, so there is no AR."]
        scores = Scores(
            **vars(_recall(shares, slice(None))),
            dataset=self.dataset.name,
            split=self.dataset.split,
            time_per_image=time_per_image,
            estimates=counts,
            per_object={i: _recall(shares, truth.obj_ids == i) for i in truth.models},
            per_scene={
                i: _recall(shares, truth.scene_ids == i)
                for i in sorted(set(truth.scene_ids.tolist()))
            },
            per_threshold={name: hits.mean(axis=-1).tolist() for name, hits in found.items()},
            vsd_delta_mm=self._delta_mm,
            notes=no_depth * (not truth.has_depth) + truth.notes,
            warnings=warn_of_poses(results, counts.scored, self.dataset),
        )
        return scores, PoseMatches(compared, taken, None)

    def classic(
        self,
        results: ResultsLike,
        *,
        recall_at: Iterable[tuple[float, float]] = (),
        symmetric: Iterable[int] | None = None,
    ) -> ClassicScores:
        """ADD, ADD-S and their AUC, 2D projection, n degrees m cm, and BOP18's VSD recall.

        `recall_at` adds pairs of limits, in degrees and millimetres. `symmetric` are the objects
        for which ADD(-S) is ADD-S: by default the benchmark's list, else those with symmetries.
        """
        truth = self._truth
        ids = symmetric_ids(self.dataset.name, truth.models) if symmetric is None else symmetric
        compared, _ = self._compare(as_results(results))
        return score_classic(
            compared, list(recall_at), sorted(set(ids) & set(truth.models)), self._delta_mm
        )

    def add_recall(self, results: ResultsLike) -> float:
        """The share of targets with ADD under 0.1 d: the one figure of `classic`, sooner."""
        return add_recall(self._compare(as_results(results))[0])

    def errors(self, results: ResultsLike) -> Table:
        """The table behind `score`: each scored estimate against each target that it may match."""
        compared, _ = self._compare(as_results(results))
        mssd, mspd = compared.max_distances(exact=True)
        errors, vsd_matches = {"mssd_mm": mssd, "mspd_px": mspd}, {}
        if self._truth.has_depth:
            by_tau = surface_discrepancies(compared, compared.pairs, self._delta_mm).T
            errors |= {f"vsd_{tau:.2f}": vsd for tau, vsd in zip(FRACTIONS, by_tau, strict=True)}
            taken = np.concatenate([compared.match(vsd, FRACTIONS) for vsd in by_tau])
            vsd_matches["matches_vsd"] = (taken[:, compared.est] == compared.gt).sum(axis=0)
        return compared.table(errors, compared.match_max_distances(mssd, mspd)) | vsd_matches

    def _matches(self, compared: Comparison) -> Iterator[tuple[slice, dict[str, Ints]]]:
        """Some estimates at a time, with `Comparison.match`'s answer for each error."""
        surface = SurfaceErrors(self._truth, self._delta_mm)
        for own, part in compared.parts():
            taken = {}
            if self._truth.has_depth:
                by_tau = surface.measure(part, part.pairs).T
                taken["vsd"] = np.concatenate([part.match(errors, FRACTIONS) for errors in by_tau])
                part.progress = None  # The rest is quick.
            yield own, taken | part.match_max_distances(*part.max_distances(exact=False))
        surface.check_depth_scales()

    def _compare(self, results: Results) -> tuple[Comparison, EstimateCounts]:
        """Keep the best-scored estimates of each group: as many as it has targets."""
        groups, given = self._truth.groups_of(results, self._truth.images_of(results)), len(results)
        compared = Comparison(self._truth, results, np.arange(given), groups, up_to_count=True)
        scored, strays = len(compared), int((groups < 0).sum())
        return compared, EstimateCounts(given, scored, given - scored - strays, strays)


def score(results: ResultsLike, dataset: Dataset | StrPath) -> Scores:
    """Score once. `Scorer` has the options, and keeps the data set loaded between calls."""
    results = as_results(results)
    return Scorer(dataset, depth_cache_mb=0).score(results)


def _delta_mm(dataset: Dataset, given: float | None) -> float:
    return vsd_delta_mm(dataset.name) if given is None else positive("the VSD delta", given)


def _recall(shares: dict[str, Floats], targets: slice | np.ndarray) -> Recall:
    """From the share of the thresholds at which each target is found."""
    means = {name: float(share[targets].mean()) for name, share in shares.items()}
    return Recall(len(shares["mssd"][targets]), means.get("vsd"), means["mssd"], means["mspd"])
