"""COCO's box and mask AP as BOP defines it: barely visible instances are ignored."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import chain, pairwise
from operator import attrgetter
from typing import Any, Literal, NamedTuple

import numpy as np

from sixdof.arrays import Bools, Floats, Ints
from sixdof.datasets.coco_truth import CocoImageTruth, read_coco_truth
from sixdof.errors import SixdofError, located, warn
from sixdof.evaluate.matching import find_pairs, match, pair_up, rank_in_groups
from sixdof.evaluate.overlap import box_ious, mask_ious
from sixdof.evaluate.plausibility import average_time
from sixdof.evaluate.precision import FALSE, HIT, IGNORED, RECALLS_101, average_precision, outcomes
from sixdof.formats.coco import CocoAnnotation, CocoLike, CocoResult, read_coco_results
from sixdof.formats.dataset import Dataset, as_dataset
from sixdof.formats.files import StrPath
from sixdof.parallel import Progress

IOUS = np.linspace(0.5, 0.95, 10)
_MOST_DETECTIONS = 100
_AREAS = {"": (0, 1e10), "_small": (0, 32**2), "_medium": (32**2, 96**2), "_large": (96**2, 1e10)}


@dataclass(frozen=True)
class CocoScores:
    """COCO's twelve figures under BOP's names. A figure with no ground truth is -1."""

    metrics: dict[str, float]
    kind: str
    modal: bool
    dataset: str
    split: str
    time_per_image: float
    estimates: dict[str, int]
    per_object: dict[int, dict[str, float]] = field(repr=False)
    notes: list[str]
    warnings: list[str]

    @property
    def ap(self) -> float:
        return self.metrics["AP"]

    def official(self) -> dict[str, float]:
        """The content of `scores_bop22_coco_*.json`."""
        return dict(sorted(self.metrics.items())) | {"average_time_per_image": self.time_per_image}

    def as_dict(self) -> dict[str, Any]:
        """What `sixdof eval --task bbox --json` prints."""
        rest = {k: v for k, v in vars(self).items() if k not in ("metrics", "time_per_image")}
        return (
            self.official() | rest | {"per_object": {str(i): v for i, v in self.per_object.items()}}
        )


class CocoMatches(NamedTuple):
    """What a score of boxes or masks rests on."""

    images: list[CocoImageTruth]
    truth: list[CocoAnnotation]
    gt_images: Ints
    detections: list[CocoResult]
    est_images: Ints
    taken: Ints
    """For each of `IOUS`, the instance that each detection takes, or -1."""


class CocoScorer:
    """A data set's 2D ground truth. Its boxes bound the whole object, or if `modal` what shows."""

    def __init__(
        self,
        dataset: Dataset | StrPath,
        *,
        targets: StrPath | None = None,
        modal: bool = False,
        threads: int | None = None,
        progress: Progress | None = None,
    ) -> None:
        self.dataset, self._modal = as_dataset(dataset), modal
        self._images, self._notes = read_coco_truth(self.dataset, targets, modal, threads, progress)
        # Of equally good matches COCO takes the later, and `match` the earlier.
        truth = [one for image in self._images for one in reversed(image.annotations)]
        counts = [len(image.annotations) for image in self._images]
        self._image_ids = np.array([one[:2] for one in self._images], np.int64).reshape(-1, 2)
        self._obj_ids = sorted({annotation.category_id for annotation in truth})
        images = np.repeat(np.arange(len(counts)), counts)
        groups = self._groups_of(images, _column(truth, "category_id", np.int64))
        order = np.argsort(groups, kind="stable")
        self._groups, self._truth = groups[order], [truth[k] for k in order]
        if all(annotation.ignore for annotation in self._truth):
            raise SixdofError(f"{self.dataset.root}: no annotated instance is a target")

    def score(self, results: CocoLike, kind: Literal["bbox", "segm"] = "segm") -> CocoScores:
        """Score the boxes or the masks of a `.json` or `.json.gz` file, or of its entries."""
        return self.examine(results, kind)[0]

    def examine(
        self, results: CocoLike, kind: Literal["bbox", "segm"]
    ) -> tuple[CocoScores, CocoMatches]:
        """`score`, and the matches behind it."""
        if kind not in ("bbox", "segm"):
            raise SixdofError(f"the kind is {kind!r}, expected bbox or segm")
        source = os.fspath(results) if isinstance(results, str | os.PathLike) else "detections"
        entries = read_coco_results(results)

        def place(number: int) -> str:
            return f"{source} entry {number}"

        ids = np.stack(
            [_column(entries, name, np.int64) for name in ("scene_id", "image_id")], axis=1
        )
        time = average_time(ids, _column(entries, "time"), place)
        images = find_pairs(*self._image_ids.T, *ids.T)
        rows = np.flatnonzero(images >= 0)
        has_shape = (bool(entries[k].bbox if kind == "bbox" else entries[k].has_mask) for k in rows)
        rows = rows[np.fromiter(has_shape, bool, len(rows))]
        groups = self._groups_of(images[rows], _column(entries, "category_id", np.int64)[rows])
        scores = _column(entries, "score")[rows]
        order, ranks = rank_in_groups(groups, scores)
        kept = (groups[order] >= 0) & (ranks < _MOST_DETECTIONS)
        order, ranks = order[kept], ranks[kept]
        detections, pairs = (
            [entries[row] for row in rows[order]],
            pair_up(groups[order], self._groups),
        )

        boxes = _boxes(detections)
        areas: Floats = boxes[:, 2] * boxes[:, 3]
        if kind == "bbox":
            ious = box_ious(boxes[pairs[:, 0]], _boxes(self._truth)[pairs[:, 1]])
        else:
            ious, mask_areas = self._mask_ious(
                detections, groups[order], pairs, lambda k: place(rows[order[k]])
            )
            # COCO's size classes go by the boxes if the first result has one.
            areas = areas if len(rows) and entries[rows[0]].bbox else mask_areas

        per_object, taken = self._per_object(
            pairs, ious, areas, groups[order], scores[order], ranks
        )
        metrics = {
            name: float(np.mean([one[name] for one in per_object.values() if one[name] >= 0] or -1))
            for name in next(iter(per_object.values()))
        }
        complaints = []
        if not len(rows):
            metrics = dict.fromkeys(metrics, -1.0)
            complaints.append(
                f"{source}: no entry has a {kind} in a target image; as in BOP, all is -1"
            )
        counts = {"given": len(entries), "scored": len(order)}
        names = self.dataset.name, self.dataset.split
        figures = CocoScores(
            metrics,
            kind,
            self._modal,
            *names,
            time,
            counts,
            per_object,
            list(self._notes),
            warn(*complaints),
        )
        gt_images, est_images = (g // len(self._obj_ids) for g in (self._groups, groups[order]))
        matches = CocoMatches(self._images, self._truth, gt_images, detections, est_images, taken)
        return figures, matches

    def _groups_of(self, images: Ints, obj_ids: Ints) -> Ints:
        """One number for an image and an object; -1 for an object with no ground truth at all."""
        groups = images * len(self._obj_ids) + np.searchsorted(self._obj_ids, obj_ids)
        return np.where(np.isin(obj_ids, self._obj_ids), groups, -1)

    def _mask_ious(
        self, detections: list[CocoResult], groups: Ints, pairs: Ints, place: Callable[[int], str]
    ) -> tuple[Floats, Floats]:
        """An image at a time, so that only its masks are unpacked."""
        ious, areas = np.empty(len(pairs)), np.empty(len(detections))
        borders = np.arange(len(self._images) + 1) * len(self._obj_ids)
        own, true = np.searchsorted(groups, borders), np.searchsorted(self._groups, borders)
        spans = pairwise(own), pairwise(true), pairwise(np.searchsorted(pairs[:, 0], own))
        for image, (first, last), (gt_first, gt_last), (low, high) in zip(
            self._images, *spans, strict=True
        ):
            masks = []
            for k in range(first, last):
                with located(place(k)):
                    masks.append(detections[k].runs(image.shape))
            with located(f"{image.source} image {image.im_id}"):
                masks += [one.runs(image.shape) for one in self._truth[gt_first:gt_last]]
            local = pairs[low:high] - (first, gt_first - (last - first))
            ious[low:high], all_areas = mask_ious(masks, local)
            areas[first:last] = all_areas[: last - first]
        return ious, areas

    def _per_object(
        self, pairs: Ints, ious: Floats, areas: Floats, groups: Ints, scores: Floats, ranks: Ints
    ) -> tuple[dict[int, dict[str, float]], Ints]:
        """Also gives the matches over all sizes."""
        count, ranking = len(self._obj_ids), np.argsort(-scores, kind="stable")
        rankings = [ranking[groups[ranking] % count == k] for k in range(count)]
        gt_areas = np.array([one.area for one in self._truth], np.float64)
        visible = ~np.array([one.ignore for one in self._truth])
        figures: dict[int, dict[str, float]] = {obj_id: {} for obj_id in self._obj_ids}
        taken = {}
        for suffix, (least, most) in _AREAS.items():
            counted: Bools = visible & (gt_areas >= least) & (gt_areas <= most)
            costs = np.where(counted[pairs[:, 1]], -ious, 2 - ious)  # Ignored ones come last.
            taken[suffix] = match(pairs, -ious, -IOUS, len(scores), inclusive=True, costs=costs)
            outcome = outcomes(taken[suffix], counted)
            outcome[(outcome == FALSE) & ((areas < least) | (areas > most))] = IGNORED
            targets = np.bincount(self._groups[counted] % count, minlength=count).tolist()
            for own, ranked, n in zip(figures.values(), rankings, targets, strict=True):
                aps = average_precision(outcome, ranked, n, RECALLS_101)
                hits = (outcome[:, ranked] == HIT).mean(axis=0) / max(n, 1)
                values = {f"AP{suffix}": aps.mean(), f"AR{suffix}": hits.sum()}
                if not suffix:
                    values = {"AP": aps.mean(), "AP50": aps[0], "AP75": aps[5]}
                    values |= {f"AR{k}": hits[ranks[ranked] < k].sum() for k in (1, 10, 100)}
                own |= {name: float(value) if n else -1.0 for name, value in values.items()}
        return figures, taken[""]


def _boxes(shapes: list[CocoResult] | list[CocoAnnotation]) -> Floats:
    numbers = chain.from_iterable(one.bbox or (0, 0, 0, 0) for one in shapes)
    return np.fromiter(numbers, np.float64, 4 * len(shapes)).reshape(-1, 4)


def _column(shapes: list[CocoResult] | list[CocoAnnotation], name: str, kind: type = float) -> Any:
    return np.fromiter(map(attrgetter(name), shapes), kind, len(shapes))
