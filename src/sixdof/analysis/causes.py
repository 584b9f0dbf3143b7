"""Why each target is lost. Every loss gets one cause, so the gains add up to all that is lost."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from sixdof.analysis.poses import TURNED_DEG
from sixdof.analysis.trial import Offsets, Trial
from sixdof.arrays import Floats, Ints
from sixdof.evaluate.matching import match, pair_up

_ESTIMATES_AT_ONCE = 4096
_FINDINGS_SHOWN = 6


class Cause(IntEnum):
    NONE = 0
    MISSED = 1
    WRONG_OBJECT = 2
    FLIPPED = 3
    WRONG_ROTATION = 4
    DEPTH_OFFSET = 5
    IMPRECISE = 6


class Finding(NamedTuple):
    """The targets of one object that fail for one cause."""

    cause: Cause
    obj_id: int
    rows: Ints
    gain: float


@dataclass(frozen=True, eq=False)
class Diagnosis:
    """Columns with a row for each instance of the trial."""

    trial: Trial
    causes: Ints
    partners: Ints
    """The estimate that was meant for the instance, or that is confused with it; or -1."""
    offsets: Offsets | None
    """NaN where the partner is not in the instance's place."""

    @cached_property
    def gains(self) -> Floats:
        """The recall that would be gained if each instance were found exactly."""
        return (1 - self.trial.shares) * self.trial.counted / self.trial.counted.sum()

    @property
    def possible_causes(self) -> list[Cause]:
        flat = [Cause.MISSED, Cause.WRONG_OBJECT, Cause.IMPRECISE]
        return list(Cause)[1:] if self.offsets else flat

    @cached_property
    def findings(self) -> list[Finding]:
        """The greatest gain first."""
        found = [
            Finding(cause, obj_id, rows, float(self.gains[rows].sum()))
            for obj_id in self.trial.obj_ids
            for own in [np.flatnonzero(self.trial.truth.objects == obj_id)]
            for cause in self.possible_causes
            if len(rows := own[self.causes[own] == cause])
        ]
        return sorted(found, key=lambda finding: -finding.gain)

    def worst(self, count: int) -> list[int]:
        """From the top findings in turn: the greatest losses, and of those the most visible."""
        visible = np.nan_to_num(self.trial.visible)
        ranked = [
            rows[np.lexsort((-visible[rows], -self.gains[rows]))][:count].tolist()
            for _, _, rows, _ in self.findings
        ]
        chosen: list[int] = []
        for group in (ranked[:_FINDINGS_SHOWN], ranked[_FINDINGS_SHOWN:]):
            chosen += [row for turn in zip_longest(*group) for row in turn if row is not None]
        return chosen[:count]


def diagnose(trial: Trial) -> Diagnosis:
    partners = _partners(trial)
    lost = trial.counted & (trial.shares < 1)
    causes = np.where(lost, np.where(partners < 0, Cause.MISSED, Cause.IMPRECISE), Cause.NONE)
    rows = np.flatnonzero(causes == Cause.IMPRECISE)
    if offsets := trial.offsets(partners[rows], rows):
        causes[rows] = _pose_causes(offsets)
        columns = np.full((len(offsets), len(causes)), np.nan)
        columns[:, rows] = offsets
        offsets = Offsets._make(columns)._replace(near_symmetry=columns[1] == 1)
    confused = _confusions(trial, partners, np.flatnonzero(causes == Cause.MISSED))
    causes[confused >= 0] = Cause.WRONG_OBJECT
    return Diagnosis(trial, causes, np.maximum(partners, confused), offsets)


def _pose_causes(off: Offsets) -> Ints:
    turned = off.angle_deg > TURNED_DEG
    other_errors_mm = off.across_mm + np.radians(off.angle_deg) * off.size_mm / 2
    return np.select(
        [
            turned & (off.near_symmetry | (off.angle_deg > 180 - TURNED_DEG)),
            turned,
            np.abs(off.along_mm) > np.maximum(off.free_mm, other_errors_mm),
        ],
        [Cause.FLIPPED, Cause.WRONG_ROTATION, Cause.DEPTH_OFFSET],
        Cause.IMPRECISE,
    )


def _partners(trial: Trial) -> Ints:
    """The estimate that matches a target most often; failing that, a free one that lies on it."""
    partners, scored = np.full(len(trial.counted), -1), len(trial.ranking)
    tallies = [np.empty((2, 0), np.int64)]
    for start in range(0, scored, _ESTIMATES_AT_ONCE):
        some = slice(start, start + _ESTIMATES_AT_ONCE)
        taken = np.concatenate([own[:, some] for own in trial.headline])
        keys = taken.astype(np.int64) * scored + np.arange(start, start + taken.shape[1])
        tallies.append(np.array(np.unique(keys[taken >= 0], return_counts=True)))
    keys, votes = np.concatenate(tallies, axis=1)
    gt, est = np.divmod(keys[np.lexsort((keys, -votes))], max(scored, 1))
    matched, first = np.unique(gt, return_index=True)
    partners[matched] = est[first]

    free = trial.ranking[~np.isin(trial.ranking, partners)]
    lacking = np.flatnonzero(trial.counted & (partners < 0))
    near = [np.empty((0, 2), np.int64)]
    for pairs in _pairs_in_images(trial, free, lacking):
        pairs = pairs[
            trial.estimates.objects[free[pairs[:, 0]]] == trial.truth.objects[pairs[:, 1]]
        ]
        near.append(pairs[trial.gaps(free[pairs[:, 0]], pairs[:, 1]) < 1])
    pairs = np.concatenate(near)
    (taken,) = match(pairs, trial.gaps(free[pairs[:, 0]], pairs[:, 1]), np.ones(1), len(free))
    partners[taken[taken >= 0]] = free[taken >= 0]
    return partners


def _confusions(trial: Trial, partners: Ints, missed: Ints) -> Ints:
    """For missed targets: another object's estimate on them, or theirs on another instance."""
    truth, estimates, confused = trial.truth, trial.estimates, np.full(len(partners), -1)
    free = np.r_[trial.ranking, np.arange(len(trial.ranking), len(estimates.images))]
    free = free[~np.isin(free, partners) & np.isin(estimates.images[free], truth.images[missed])]
    waiting: dict[tuple[int, int], list[int]] = {}
    for row in missed.tolist():
        waiting.setdefault((truth.images[row], truth.objects[row]), []).append(row)
    astray: dict[int, None] = {}
    is_missed = np.isin(np.arange(len(partners)), missed)
    for pairs in _pairs_in_images(trial, free, np.arange(len(partners))):
        est, gt = free[pairs[:, 0]], pairs[:, 1]
        alike = estimates.objects[est] == truth.objects[gt]
        on = alike | is_missed[gt] | (est < len(trial.ranking))
        on[on] = trial.gaps(est[on], gt[on]) < 1
        # One that also lies on its own object is a repeat, which may well cover a neighbour.
        mislabelled = on & is_missed[gt] & ~np.isin(est, est[on & alike])
        for one, row in zip(est[mislabelled].tolist(), gt[mislabelled].tolist(), strict=True):
            confused[row] = one if confused[row] < 0 else confused[row]
        # Where a method chooses how many to give, a surplus one stands for no target.
        if not trial.by_precision:
            astray |= dict.fromkeys(est[on & (est < len(trial.ranking))].tolist())
    for one in astray:
        rows = waiting.get((estimates.images[one], estimates.objects[one]), [])
        if rows := [row for row in rows if confused[row] < 0]:
            confused[rows[0]] = one
    return confused


def _pairs_in_images(trial: Trial, est: Ints, gt: Ints) -> Iterator[Ints]:
    """A place in `est`, and each of the instances `gt` in its image; a part at a time."""
    gt = gt[np.argsort(trial.truth.images[gt], kind="stable")]
    for start in range(0, len(est), _ESTIMATES_AT_ONCE):
        some = est[start : start + _ESTIMATES_AT_ONCE]
        pairs = pair_up(trial.estimates.images[some], trial.truth.images[gt])
        yield np.stack([pairs[:, 0] + start, gt[pairs[:, 1]]], axis=1)
