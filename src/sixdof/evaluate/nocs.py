"""Category-level scoring of 7D and 9D poses: 3D IoU mAP, and n degrees m cm mAP."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Any

import numpy as np

from sixdof.arrays import Bools, Floats, Ints, Table
from sixdof.datasets.units import median
from sixdof.errors import SixdofError, warn
from sixdof.evaluate.matching import found_by, match, pair_up, rank_in_groups
from sixdof.evaluate.nocs_measures import degrees_and_cm, exact_ious, published_ious
from sixdof.evaluate.precision import average_precision
from sixdof.formats.nocs_results import Boxes, NocsLike, NocsResults, read_nocs_results
from sixdof.geometry.checks import numbers
from sixdof.parallel import run_jobs

VARIANTS = {
    "exact": "true oriented-box IoU, all detections counted",
    "nocs": "the published NOCS code, as in most papers",
    "nocs_all_detections": "the same without its IoU gate on the pose metrics",
    "catre_iou": "CATRE's IoU of camera-aligned hulls, as in later papers",
}
USUAL_GRID = {"ious": (0.1, 0.25, 0.5, 0.75), "degrees": (5, 10, 15), "cm": (2, 5, 10, 15)}
DENSE_GRID = {
    "ious": tuple(k / 100 for k in range(101)),
    "degrees": (*range(61), 360),
    "cm": (*(k / 2 for k in range(21)), 100),
}
"""The thresholds of SPD and GPV-Pose."""

_ROUND_CLASSES = ("bottle", "bowl", "can")
_GATE_IOU = 0.1
_FARTHEST_M = 150.0
_LEVELS_PER_JOB, _PAIRS_PER_JOB = 64, 2048


@dataclass(frozen=True)
class NocsScores:
    ap: dict[str, dict[str, dict[str, float | None]]] = field(repr=False)
    """`ap[variant][metric][class or "mean"]`. A class without ground truth has None."""
    counts: dict[str, int]
    notes: list[str]
    warnings: list[str]
    pairs: Table = field(repr=False, compare=False)
    """The measures of each prediction against each true box of its class and image."""

    def as_dict(self) -> dict[str, Any]:
        """What `sixdof eval --task nocs --json` prints."""
        return {
            "ap": self.ap,
            "variants": VARIANTS,
            "counts": self.counts,
            "notes": self.notes,
            "warnings": self.warnings,
        }


def score_nocs(
    results: NocsLike | NocsResults,
    *,
    class_names: Sequence[str] | None = None,
    symmetric: Iterable[str] | None = None,
    dense: bool = False,
    recall_at: Iterable[tuple[float, float]] = (),
    threads: int | None = None,
) -> NocsScores:
    """Score every variant of `VARIANTS` in one run.

    `symmetric` names the classes that are round about y (bottle, bowl and can). A mug is round
    where its handle is hidden. `dense` takes the grid that papers plot; `recall_at` adds limits in
    degrees and millimetres.
    """
    data = results if isinstance(results, NocsResults) else read_nocs_results(results, class_names)
    names, grid = list(data.class_names), DENSE_GRID if dense else USUAL_GRID
    round_classes = _round_classes(names, symmetric)
    more = [
        (degrees, mm / 10)
        for degrees, mm in numbers(
            "recall_at", list(recall_at) or np.empty((0, 2)), (2,), batch=True
        )
    ]
    limits = np.array(
        list(dict.fromkeys([*product(grid["degrees"], grid["cm"]), *more])), np.float64
    )
    iou_limits = np.array(grid["ious"], np.float64)

    gt, pred = (
        by_group(data.truth, len(names), False),
        by_group(data.predictions, len(names), True),
    )
    _check_units(data, pred, gt)
    complaints = _check(data, gt, pred)
    pairs = pair_up(groups_of(pred, len(names)), groups_of(gt, len(names)))
    is_mug = np.array([name.lower() == "mug" for name in ["", *names]])[gt.classes]
    round_ = (np.isin(gt.classes, round_classes) | (is_mug & (gt.values == 0)))[pairs[:, 1]]
    measures = _measure(pred, gt, pairs, round_, threads)

    curves = _Curves(pred, gt, pairs, len(names), threads)
    exact_pose = np.stack([measures["degrees_exact"], measures["cm"]], axis=1)
    pose = np.stack([measures["degrees"], measures["cm"]], axis=1)
    by_iou = {k: curves.aps(-measures[f"iou_{k}"], -iou_limits) for k in ("exact", "nocs", "catre")}
    tables = {
        "exact": [by_iou["exact"], curves.aps(exact_pose, limits)],
        "nocs": [by_iou["nocs"], curves.aps(pose, limits, gate=measures["iou_nocs"])],
        "nocs_all_detections": [by_iou["nocs"], curves.aps(pose, limits)],
        "catre_iou": [by_iou["catre"], curves.aps(pose, limits, gate=measures["iou_catre"])],
    }

    metrics = [f"iou{100 * iou:g}" for iou in iou_limits] + [f"{a:g}deg{b:g}cm" for a, b in limits]
    present = np.bincount(gt.classes, minlength=len(names) + 1)[1:] > 0
    ap = {}
    for variant, parts in tables.items():
        table = np.concatenate(parts)
        rows = np.c_[np.where(present, table, None), table[:, present].mean(axis=1)].tolist()  # type: ignore[call-overload]
        ap[variant] = {
            m: dict(zip([*names, "mean"], row, strict=True))
            for m, row in zip(metrics, rows, strict=True)
        }
    absent = ", ".join(name for name, there in zip(names, present, strict=True) if not there)
    return NocsScores(
        ap,
        {"images": len(data.places), "gt": len(gt.classes), "pred": len(pred.classes)},
        [f"No ground truth of {absent}: left out of the means."] if absent else [],
        warn(*complaints),
        {
            "image": pred.images[pairs[:, 0]],
            "class_id": pred.classes[pairs[:, 0]],
            "pred_index": pred.indices[pairs[:, 0]],
            "gt_index": gt.indices[pairs[:, 1]],
            "score": pred.values[pairs[:, 0]],
            **measures,
        },
    )


class _Curves:
    """Each class's AP at many limits."""

    def __init__(
        self, pred: Boxes, gt: Boxes, pairs: Ints, classes: int, threads: int | None
    ) -> None:
        self._gt_classes, self._pairs, self._threads = gt.classes, pairs, threads
        self._count = len(pred.values)
        ranking = np.argsort(-pred.values, kind="stable")
        self._rankings = [ranking[pred.classes[ranking] == k + 1] for k in range(classes)]

    def aps(self, errors: Floats, limits: Floats, gate: Floats | None = None) -> Floats:
        """(limits, classes). With a `gate`, only what those IoUs match at 0.1 takes part at all."""
        pairs, rankings, gt_classes = self._pairs, self._rankings, self._gt_classes
        if gate is not None:
            taken = match(pairs, -gate, np.array([-_GATE_IOU]), self._count)
            passed: Bools = taken[0] >= 0
            gt_passed = found_by(taken, len(gt_classes))[0]
            inside = passed[pairs[:, 0]] & gt_passed[pairs[:, 1]]
            pairs, errors, gt_classes = pairs[inside], errors[inside], gt_classes[gt_passed]
            rankings = [ranking[passed[ranking]] for ranking in rankings]
        targets = np.bincount(gt_classes, minlength=len(rankings) + 1)[1:].tolist()

        def work(start: int) -> Floats:
            # An IoU must exceed its limit; degrees and centimetres may equal theirs.
            some = limits[start : start + _LEVELS_PER_JOB]
            hits = (match(pairs, errors, some, self._count, inclusive=errors.ndim == 2) >= 0).view(
                np.int8
            )
            return np.stack(
                [average_precision(hits, *one) for one in zip(rankings, targets, strict=True)],
                axis=1,
            )

        return np.concatenate(run_jobs(work, range(0, len(limits), _LEVELS_PER_JOB), self._threads))


def groups_of(boxes: Boxes, classes: int) -> Ints:
    return boxes.images * (classes + 1) + boxes.classes


def by_group(boxes: Boxes, classes: int, by_score: bool) -> Boxes:
    order, _ = rank_in_groups(groups_of(boxes, classes), boxes.values * by_score)
    return boxes.select(order)


def _round_classes(names: list[str], symmetric: Iterable[str] | None) -> list[int]:
    plain = [name.lower() for name in names]
    chosen = [name.lower() for name in (_ROUND_CLASSES if symmetric is None else symmetric)]
    if symmetric is not None and (unknown := set(chosen) - set(plain)):
        raise SixdofError(f"the symmetric class {min(unknown)!r} is none of {', '.join(names)}")
    return [k for k, name in enumerate(plain, 1) if name in chosen]


def _measure(
    pred: Boxes, gt: Boxes, pairs: Ints, round_: Bools, threads: int | None
) -> dict[str, Floats]:
    def work(start: int) -> Floats:
        (p, g), own = (
            pairs[start : start + _PAIRS_PER_JOB].T,
            round_[start : start + _PAIRS_PER_JOB],
        )
        boxes = pred.RTs[p], pred.scales[p], gt.RTs[g], gt.scales[g], own
        published, exact = (
            degrees_and_cm(pred.RTs[p], gt.RTs[g], own, exact=e).T for e in (False, True)
        )
        return np.vstack([exact_ious(*boxes), published_ious(*boxes), exact[0], published])

    values = np.hstack(run_jobs(work, range(0, len(pairs) + 1, _PAIRS_PER_JOB), threads))
    names = "iou_exact", "iou_nocs", "iou_catre", "degrees_exact", "degrees", "cm"
    return dict(zip(names, values, strict=True))


def _check(data: NocsResults, gt: Boxes, pred: Boxes) -> list[str]:
    """Faulty ground truth stops the run. Faulty predictions are scored, and counted."""
    if not len(gt.classes):
        raise SixdofError(f"{data.places[0]}: neither this nor any other image has ground truth")
    faulty = [
        (np.linalg.det(b.RTs[:, :3, :3]) <= 0) | (b.scales <= 0).any(axis=1) for b in (gt, pred)
    ]
    if faulty[0].any():
        raise SixdofError(f"{data.places[gt.images[faulty[0]][0]]}: a true box is flat or mirrored")
    if not faulty[1].any():
        return []
    return [
        f"{data.places[pred.images[faulty[1]][0]]}: {faulty[1].sum()} of {len(faulty[1])} "
        "predictions are flat or mirrored; in the variant exact, a flat box overlaps nothing "
        "and a mirrored pose is wrong"
    ]


def _check_units(data: NocsResults, pred: Boxes, gt: Boxes) -> None:
    for side, boxes in (("gt", gt), ("pred", pred)):
        distances = np.linalg.norm(boxes.RTs[:, :3, 3], axis=1)
        if len(distances) and median(distances) > _FARTHEST_M:
            raise SixdofError(
                f"{data.places[0]}: {side}_RTs put objects {median(distances):.0f} away, which "
                "looks like millimetres; divide by 1000, since this format is in metres"
            )
