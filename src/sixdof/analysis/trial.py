"""One method's matches against the ground truth, in a form that every task shares."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sixdof.arrays import Bools, Floats, Ints
from sixdof.evaluate.matching import found_by
from sixdof.evaluate.precision import FALSE, HIT, IGNORED, RECALLS_101, average_precision, outcomes


class Placed(NamedTuple):
    """Instances or estimates: the index of each one's image, and its object or class."""

    images: Ints
    objects: Ints


class Sweep(NamedTuple):
    """Matches at rising thresholds of one error. VSD has such a run for each tau."""

    name: str
    axis: str
    thresholds: Floats
    taken: Ints


class Offsets(NamedTuple):
    """How estimates differ from their instances, up to the symmetries that the score forgives."""

    angle_deg: Floats
    near_symmetry: Bools
    """Whether the turn is one that nearly maps the object onto itself."""
    along_mm: Floats
    """Of the centres along the line of sight; positive where the estimate is too far."""
    across_mm: Floats
    size_mm: Floats
    free_mm: Floats
    """A shift that costs nothing."""


@dataclass(eq=False, kw_only=True)
class Trial(ABC):
    """`truth` may go on past the scored instances, and `estimates` past the scored estimates."""

    images: Ints
    """Each image's scene id and image id."""
    truth: Placed
    counted: Bools
    visible: Floats
    """Each instance's visible fraction, or NaN."""
    estimates: Placed
    ranking: Ints
    """The scored estimates from best to worst."""
    headline: list[Ints]
    """The matches whose mean is the score: for each error, `match`'s answer."""
    sweeps: list[Sweep]
    by_precision: bool
    recalls: Floats | None = None
    """Where the protocol samples its precision curve."""

    @abstractmethod
    def gaps(self, est: Ints, gt: Ints) -> Floats:
        """How far apart these pairs look. Under 1, the estimate lies on the instance."""

    def offsets(self, est: Ints, gt: Ints) -> Offsets | None:
        """For pairs of one object; None in the 2D tasks."""
        return None

    def name_of(self, obj_id: int) -> str:
        return f"Object {obj_id}"

    @cached_property
    def shares(self) -> Floats:
        """At what share of the thresholds each instance is found."""
        count = len(self.counted)
        return np.mean([found_by(taken, count).mean(axis=0) for taken in self.headline], axis=0)

    @cached_property
    def obj_ids(self) -> list[int]:
        return np.unique(self.truth.objects[self.counted]).tolist()

    def score(self, copies: Ints | None = None) -> float:
        """The task's score with so many `copies` of each image. NaN if that leaves no target."""
        copies = np.ones(len(self.images), np.int64) if copies is None else copies
        if self.by_precision:
            return self._mean_precision(self._outcome, copies, self.recalls)
        targets, found = self._sums_by_image
        return float(found @ copies / total) if (total := targets @ copies) else np.nan

    def score_of(self, obj_id: int) -> float:
        own = self.counted & (self.truth.objects == obj_id)
        if not self.by_precision:
            return float(self.shares[own].mean())
        ranking = self._by_object[self.obj_ids.index(obj_id)][0]
        return float(average_precision(self._outcome, ranking, own.sum(), self.recalls).mean())

    def score_without_false(self) -> float:
        """The precision score if every estimate that matches nothing were withdrawn."""
        outcome = np.where(self._outcome == FALSE, IGNORED, self._outcome).astype(np.int8)
        return self._mean_precision(outcome, np.ones(len(self.images), np.int64), self.recalls)

    def precision_curve(self) -> Floats:
        """At `RECALLS_101`: the mean over the objects and the thresholds."""
        once = np.ones(len(self.images), np.int64)
        return np.array([self._mean_precision(self._outcome, once, r[None]) for r in RECALLS_101])

    def recall_curve(self, sweep: Sweep) -> Floats:
        hits = (outcomes(sweep.taken, self.counted) == HIT).sum(axis=1)
        return hits.reshape(-1, len(sweep.thresholds)).mean(axis=0) / self.counted.sum()

    @cached_property
    def _sums_by_image(self) -> Floats:
        images, count = self.truth.images, len(self.images)
        found = self.shares * self.counted
        return np.array([np.bincount(images, values, count) for values in (self.counted, found)])

    @cached_property
    def _outcome(self) -> NDArray[np.int8]:
        """VSD is left out, so that each error has as many rows. No precision score uses it."""
        return outcomes(np.concatenate(self.headline[-2:]), self.counted)

    @cached_property
    def _by_object(self) -> list[tuple[Ints, Ints, Ints]]:
        """Each object's ranked estimates, their images, and the images of its targets."""
        ranked_objects, parts = self.estimates.objects[self.ranking], []
        for obj_id in self.obj_ids:
            ranking = self.ranking[ranked_objects == obj_id]
            targets = self.truth.images[self.counted & (self.truth.objects == obj_id)]
            parts.append((ranking, self.estimates.images[ranking], targets))
        return parts

    def _mean_precision(
        self, outcome: NDArray[np.int8], copies: Ints, recalls: Floats | None
    ) -> float:
        aps = [
            average_precision(outcome, np.repeat(ranking, copies[images]), count, recalls)
            for ranking, images, targets in self._by_object
            if (count := int(copies[targets].sum()))
        ]
        return float(np.mean(aps)) if aps else np.nan


def along_and_across(est: Floats, gt: Floats) -> tuple[Floats, Floats]:
    """Between pairs of points: along the line of sight, and across it at the true distance."""
    est_far, gt_far = np.linalg.norm(est, axis=1), np.linalg.norm(gt, axis=1)
    slid = est * (gt_far / np.maximum(est_far, 1e-9))[:, None]
    return est_far - gt_far, np.linalg.norm(slid - gt, axis=1)
