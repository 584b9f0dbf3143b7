"""Failures and comparisons in words."""

import numpy as np

from sixdof.analysis.bootstrap import Interval
from sixdof.analysis.causes import Cause, Diagnosis, Finding
from sixdof.analysis.poses import TURNED_DEG
from sixdof.arrays import Ints
from sixdof.evaluate.coco import IOUS

CAUSES = {
    Cause.MISSED: ("Missed", "No estimate lies on it."),
    Cause.WRONG_OBJECT: (
        "Wrong object or instance",
        "It is taken for another object, or its estimate lies on another instance.",
    ),
    Cause.FLIPPED: ("Flipped", "In place, but turned half round or about a near-symmetry."),
    Cause.WRONG_ROTATION: (
        "Wrong rotation",
        f"In place, but otherwise turned by over {TURNED_DEG:g}°.",
    ),
    Cause.DEPTH_OFFSET: ("Depth offset", "Most of the error is along the line of sight."),
    Cause.IMPRECISE: ("Imprecise", "Roughly right, but outside some thresholds."),
}


def headline(diagnosis: Diagnosis, finding: Finding) -> str:
    return f"{diagnosis.trial.name_of(finding.obj_id)}: {CAUSES[finding.cause][0].lower()}"


def evidence(diagnosis: Diagnosis, finding: Finding) -> str:
    trial = diagnosis.trial
    targets = (trial.counted & (trial.truth.objects == finding.obj_id)).sum()
    count = f"{len(finding.rows)} of its {targets} targets"
    detail = details(diagnosis, finding.cause, finding.rows)
    return f"{count}, {'typically ' * (len(finding.rows) > 1)}{detail}" if detail else count


def sentence(diagnosis: Diagnosis, finding: Finding) -> str:
    return f"{headline(diagnosis, finding)}; {evidence(diagnosis, finding)}"


def details(diagnosis: Diagnosis, cause: Cause, rows: Ints) -> str:
    """What is typical of these failures, which share an object and a cause."""
    trial, off, partners = diagnosis.trial, diagnosis.offsets, diagnosis.partners[rows]
    if cause is Cause.MISSED:
        visible = np.median(trial.visible[rows])
        return "" if np.isnan(visible) else f"{visible:.0%} visible"
    if cause is Cause.WRONG_OBJECT:
        labels, counts = np.unique(trial.estimates.objects[partners], return_counts=True)
        if (label := labels[counts.argmax()]) == trial.truth.objects[rows[0]]:
            return "placed on another instance"
        return f"taken for {trial.name_of(label).replace('Object', 'object')}"
    if off is None:
        failed = round(float(np.median(trial.shares[rows])) * len(IOUS))
        return f"with an IoU under {IOUS[failed]:.2f}"
    angle, along = np.median(off.angle_deg[rows]), off.along_mm[rows]
    if cause is Cause.DEPTH_OFFSET:
        farther = (along > 0).mean()
        way = "too far" if farther > 0.75 else "too near" if farther < 0.25 else "too near or far"
        return f"{np.median(np.abs(along)):.0f} mm {way}"
    if cause is Cause.IMPRECISE:
        return f"off by {angle:.0f}° and {np.median(np.hypot(along, off.across_mm[rows])):.0f} mm"
    about = cause is Cause.FLIPPED and off.near_symmetry[rows].mean() > 0.5
    return f"turned by {angle:.0f}°" + " about a near-symmetry" * bool(about)


def verdict(interval: Interval | None) -> str:
    """Of the better-scored method over the other."""
    if interval is None:
        return "Too little data"
    return "A is better" if interval.low > 0 else "No clear difference"
