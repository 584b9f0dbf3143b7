"""The metrics of papers before and beside BOP19, on its targets and with its matching."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from sixdof.arrays import Floats
from sixdof.evaluate.comparison import Comparison, PosePairs
from sixdof.evaluate.image_errors import surface_discrepancies
from sixdof.evaluate.matching import found_by, match
from sixdof.evaluate.mean_distance import mean_distances, nearest_distances
from sixdof.evaluate.pose_distance import angles_and_shifts
from sixdof.geometry.checks import positive
from sixdof.geometry.model import Model

_ADD_FRACTION, _AUC_MM, _PROJECTION_PX, _BOP18_VSD = 0.1, 100.0, 5.0, 0.3
_USUAL_LIMITS = [(2.0, 20.0), (5.0, 20.0), (5.0, 50.0), (10.0, 100.0)]


@dataclass(frozen=True)
class ClassicScores:
    """Metrics by name: over all targets, for each object, and as the mean over objects."""

    pooled: dict[str, float]
    object_mean: dict[str, float]
    per_object: dict[int, dict[str, float]] = field(repr=False)
    symmetric_ids: list[int]

    def as_dict(self) -> dict[str, Any]:
        per_object = {str(i): values for i, values in self.per_object.items()}
        return vars(self) | {"per_object": per_object}


def score_classic(
    compared: Comparison,
    recall_at: list[tuple[float, float]],
    symmetric: list[int],
    delta_mm: float,
) -> ClassicScores:
    truth = compared.truth
    limits = [(positive("degrees", a), positive("millimetres", b)) for a, b in recall_at]

    def measure(model: Model, pairs: PosePairs) -> Floats:
        est, gt, K, _ = pairs
        reach_mm = 1.001 * max(_AUC_MM, _ADD_FRACTION * model.diameter_mm)
        return np.vstack(
            [
                mean_distances(model.mesh, est, gt),
                nearest_distances(model.mesh, est, gt, reach_mm),
                mean_distances(model.mesh, est, gt, K),
                angles_and_shifts(est, gt),
                angles_and_shifts(est, gt, model.symmetries.poses),
            ]
        )

    found = partial(_found, compared)
    errors = compared.measure(measure, 7)
    is_symmetric = np.isin(truth.obj_ids[compared.gt], symmetric)
    adds = {
        "add": errors[0],
        "add_s": errors[1],
        "add(-s)": np.where(is_symmetric, errors[1], errors[0]),
    }
    # Each target's 1 or 0; NaN for those that a metric leaves out.
    recalls = {
        f"{name}_recall_0.1d": found(e / truth.diameters[compared.gt], _ADD_FRACTION)
        for name, e in adds.items()
    }
    recalls["projection_recall_5px"] = found(errors[2], _PROJECTION_PX)
    for degrees, mm in dict.fromkeys(_USUAL_LIMITS + limits):
        name = f"recall_{degrees:g}deg_{mm / 10:g}cm"
        recalls[name] = found(errors[3:5].T, (degrees, mm))
        recalls[f"{name}_symmetric"] = found(errors[5:7].T, (degrees, mm))
    if truth.has_depth:
        recalls["bop18_vsd_recall"] = _bop18_hits(compared, delta_mm)
    matched = {name: _matched_errors(compared, e) for name, e in adds.items()}

    def summary(targets: Any) -> dict[str, float]:
        values = {name: float(np.nanmean(hits[targets])) for name, hits in recalls.items()}
        for name, own in matched.items():
            values[f"{name}_auc"], values[f"{name}_auc_posecnn"] = areas_under_curve(own[targets])
        return values

    per_object = {i: summary(truth.obj_ids == i) for i in truth.models}
    pooled = summary(slice(None))
    means = {name: float(np.mean([one[name] for one in per_object.values()])) for name in pooled}
    return ClassicScores(pooled, means, per_object, symmetric)


def add_recall(compared: Comparison) -> float:
    (errors,) = compared.measure(
        lambda model, pairs: mean_distances(model.mesh, pairs.est, pairs.gt)
    )
    return float(
        _found(compared, errors / compared.truth.diameters[compared.gt], _ADD_FRACTION).mean()
    )


def _found(compared: Comparison, errors: Floats, limit: float | tuple[float, float]) -> Floats:
    """1 for each target that is matched under the limit, else 0."""
    return found_by(compared.match(errors, np.array([limit])), len(compared.truth.groups))[0] * 1.0


def areas_under_curve(errors_mm: Floats) -> tuple[float, float]:
    """Recall against a threshold of up to 100 mm: the true area, and PoseCNN's, which papers quote.

    PoseCNN takes the recall after each error for the stretch before it, so its area is larger.
    """
    inside = np.sort(errors_mm[errors_mm <= _AUC_MM])
    stretches = np.diff(inside, prepend=0, append=_AUC_MM) / _AUC_MM
    before = np.arange(len(inside) + 1)
    after = np.minimum(before + 1, len(inside))
    return float(stretches @ before) / len(errors_mm), float(stretches @ after) / len(errors_mm)


def _matched_errors(compared: Comparison, errors: Floats) -> Floats:
    """Each target's error, infinite if no estimate within 100 mm takes it."""
    taken = match(
        compared.pairs, errors, np.array([_AUC_MM]), len(compared.scores), inclusive=True
    )[0]
    is_match = taken[compared.est] == compared.gt
    own = np.full(len(compared.truth.groups), np.inf)
    own[compared.gt[is_match]] = errors[is_match]
    return own


def _bop18_hits(compared: Comparison, delta_mm: float) -> Floats:
    """BOP18 asks for any one instance of each object in an image, and takes one estimate."""
    truth, pairs = compared.truth, compared.pairs[compared.ranks[compared.est] == 0]
    errors = surface_discrepancies(truth, compared.matrices, pairs, delta_mm, bop18=True)[:, 0]
    solved = np.isin(truth.groups, truth.groups[pairs[errors < _BOP18_VSD, 1]])
    return np.where(np.diff(truth.groups, prepend=-1) > 0, solved, np.nan)
