"""BOP24 and BOP25 6D detection: average precision without known counts."""

from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from sixdof.arrays import Floats, Ints, Table
from sixdof.datasets.protocol import (
    FRACTIONS,
    MILLIMETRES,
    PIXELS,
    most_estimates_per_image,
    vsd_delta_mm,
)
from sixdof.evaluate.comparison import Comparison, PoseMatches
from sixdof.evaluate.ground_truth import GroundTruth
from sixdof.evaluate.matching import rank_in_groups
from sixdof.evaluate.plausibility import average_time, first_appearances, warn_of_poses
from sixdof.evaluate.precision import RECALLS_101, average_precision, outcomes
from sixdof.formats.dataset import Dataset, as_dataset
from sixdof.formats.files import StrPath
from sixdof.formats.results import Results
from sixdof.formats.results_csv import ResultsLike, as_results
from sixdof.parallel import Progress

_THRESHOLDS = {"mssd": FRACTIONS.round(2), "mspd": PIXELS, "mssd_mm": MILLIMETRES}


@dataclass(frozen=True)
class Precision:
    """Mean average precision over the thresholds, for one object or as the mean over objects."""

    targets: int
    ap_mssd: float
    ap_mspd: float
    ap_mssd_mm: float

    @property
    def ap(self) -> float:
        """BOP24's score. BOP25's is `ap_mssd`."""
        return (self.ap_mssd + self.ap_mspd) / 2

    def as_dict(self) -> dict[str, Any]:
        return {
            "bop24_mAP": self.ap,
            "bop24_mAP_mspd": self.ap_mspd,
            "bop24_mAP_mssd": self.ap_mssd,
            "bop24_mAP_mssd_mm": self.ap_mssd_mm,
            "bop25_mAP": self.ap_mssd,
            "bop25_mAP_mm": self.ap_mssd_mm,
            "targets": self.targets,
        }


@dataclass(frozen=True)
class DroppedEstimates:
    """What became of the estimates. The protocol holds no dropped one against a method."""

    given: int
    scored: int
    beyond_limit: int
    """Not among the 100 best of their image."""
    other_image: int
    absent_object: int
    """Of an object that is not in their image. In COCO these would be false positives."""


@dataclass(frozen=True)
class DetectionScores(Precision):
    dataset: str
    split: str
    time_per_image: float
    estimates: DroppedEstimates
    per_object: dict[int, Precision] = field(repr=False)
    per_threshold: dict[str, list[float]] = field(repr=False)
    notes: list[str]
    warnings: list[str]

    def official(self) -> dict[str, float]:
        """The content of `scores_bop24.json`."""
        values = {k: v for k, v in Precision.as_dict(self).items() if k.startswith("bop")}
        return {"bop24_average_time_per_image": self.time_per_image} | values

    def as_dict(self) -> dict[str, Any]:
        """What `sixdof eval --task detection --json` prints."""
        return self.official() | {
            "targets": self.targets,
            "dataset": self.dataset,
            "split": self.split,
            "estimates": asdict(self.estimates),
            "per_object": {str(i): one.as_dict() for i, one in self.per_object.items()},
            "per_threshold": {
                name: {"thresholds": _THRESHOLDS[name].tolist(), "ap": values}
                for name, values in self.per_threshold.items()
            },
            "notes": self.notes,
            "warnings": self.warnings,
        }


class DetectionScorer:
    """Like `Scorer`, for 6D detection. Of the targets file, only the images matter."""

    def __init__(
        self,
        dataset: Dataset | StrPath,
        *,
        targets: StrPath | None = None,
        image_size: tuple[int, int] | None = None,
        check_units: bool = True,
        threads: int | None = None,
        progress: Progress | None = None,
    ) -> None:
        self.dataset = as_dataset(dataset)
        delta_mm = vsd_delta_mm(self.dataset.name)
        self._truth = GroundTruth(
            self.dataset,
            targets,
            image_size,
            delta_mm,
            threads,
            progress,
            detection=True,
            check_units=check_units,
        )

    def score(self, results: ResultsLike) -> DetectionScores:
        return self._examine(as_results(results), ())[0]

    def examine(self, results: ResultsLike) -> tuple[DetectionScores, PoseMatches]:
        """`score`, and the matches behind it."""
        return self._examine(as_results(results), ("mssd", "mspd"))

    def _examine(
        self, results: Results, kept: tuple[str, ...]
    ) -> tuple[DetectionScores, PoseMatches]:
        """Only the matches of the errors `kept` are given."""
        truth, (compared, rows, counts) = self._truth, self._compare(results)
        time = average_time(
            results.table[rows, :2], results.times[rows], lambda k: results.place(rows[k])
        )
        # Ties go by the order of the images in the targets file, then by rank in the image.
        ranking = np.lexsort(
            (compared.positions, truth.group_images[compared.groups], -compared.scores)
        )
        outcome = np.empty((len(_THRESHOLDS) * len(FRACTIONS), len(compared)), np.int8)
        taken: dict[str, Ints] = {
            name: np.empty((len(FRACTIONS), len(compared)), np.int32) for name in kept
        }
        for own, part in compared.parts():
            matches = self._match(part, *part.max_distances(exact=False))
            outcome[:, own] = outcomes(np.concatenate(list(matches.values())), truth.counted)
            for name in kept:
                taken[name][:, own] = matches[name]

        objects = truth.group_objects[compared.groups[ranking]]
        targets = {
            i: n for i in truth.models if (n := int(truth.counted[truth.obj_ids == i].sum()))
        }
        aps = np.array(
            [
                average_precision(outcome, ranking[objects == i], n, RECALLS_101)
                for i, n in targets.items()
            ]
        ).reshape(len(targets), len(_THRESHOLDS), -1)
        scores = DetectionScores(
            sum(targets.values()),
            *aps.mean(axis=(0, 2)).tolist(),
            dataset=self.dataset.name,
            split=self.dataset.split,
            time_per_image=time,
            estimates=counts,
            per_object={
                i: Precision(n, *aps[k].mean(axis=1).tolist())
                for k, (i, n) in enumerate(targets.items())
            },
            per_threshold=dict(zip(_THRESHOLDS, aps.mean(axis=0).tolist(), strict=True)),
            notes=list(truth.notes),
            warnings=warn_of_poses(results, counts.scored, self.dataset),
        )  # type: ignore[misc]
        return scores, PoseMatches(compared, taken, ranking)

    def errors(self, results: ResultsLike) -> Table:
        """The table behind `score`: each scored estimate against each instance of its object."""
        compared, _, _ = self._compare(as_results(results))
        mssd, mspd = compared.max_distances(exact=True)
        errors: Table = {
            "gt_counts": self._truth.counted[compared.gt],
            "mssd_mm": mssd,
            "mspd_px": mspd,
        }
        return compared.table(errors, self._match(compared, mssd, mspd))

    def _compare(self, results: Results) -> tuple[Comparison, Ints, DroppedEstimates]:
        """Also gives the rows within the limit, by image and falling score."""
        truth, given = self._truth, len(results)
        rows = _best_of_each_image(results, most_estimates_per_image(self.dataset.name))
        images = truth.images_of(results)
        groups = truth.groups_of(results, images)[rows]
        compared = Comparison(truth, results, rows, groups, up_to_count=False)
        scored, inside = len(compared), int((images[rows] >= 0).sum())
        return (
            compared,
            rows,
            DroppedEstimates(given, scored, given - len(rows), len(rows) - inside, inside - scored),
        )

    @staticmethod
    def _match(compared: Comparison, mssd_mm: Floats, mspd_px: Floats) -> dict[str, Ints]:
        in_mm = compared.match(mssd_mm, MILLIMETRES)
        return compared.match_max_distances(mssd_mm, mspd_px) | {"mssd_mm": in_mm}


def _best_of_each_image(results: Results, most: int) -> Ints:
    order, ranks = rank_in_groups(first_appearances(results.table[:, :2])[1], results.scores)
    return order[ranks < most]
