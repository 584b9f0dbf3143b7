"""The outcome of scoring one set of results."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from sixdof.datasets.protocol import FRACTIONS, PIXELS
from sixdof.errors import SixdofError


@dataclass(frozen=True)
class Recall:
    """Average Recall over some targets. Without depth there is no `ar_vsd`, and so no `ar`."""

    targets: int
    ar_vsd: float | None
    ar_mssd: float
    ar_mspd: float

    @property
    def ar(self) -> float | None:
        return None if self.ar_vsd is None else (self.ar_vsd + self.ar_mssd + self.ar_mspd) / 3

    def as_dict(self) -> dict[str, Any]:
        """The recalls under BOP's names, and the number of targets."""
        return {
            "bop19_average_recall": self.ar,
            "bop19_average_recall_vsd": self.ar_vsd,
            "bop19_average_recall_mssd": self.ar_mssd,
            "bop19_average_recall_mspd": self.ar_mspd,
            "targets": self.targets,
        }


@dataclass(frozen=True)
class EstimateCounts:
    """What became of the estimates."""

    given: int
    scored: int
    beyond_count: int
    """Outscored by as many estimates of the same object and image as there are targets."""
    not_a_target: int


@dataclass(frozen=True)
class Scores(Recall):
    """BOP19 localization scores, with their breakdowns."""

    dataset: str
    split: str
    time_per_image: float
    """Seconds, as the results state them; -1 if they do not."""
    estimates: EstimateCounts
    per_object: dict[int, Recall] = field(repr=False)
    per_scene: dict[int, Recall] = field(repr=False)
    per_threshold: dict[str, Any] = field(repr=False)
    """Recalls: `mssd[threshold]`, `mspd[threshold]` and, with depth, `vsd[tau][threshold]`."""
    vsd_delta_mm: float
    notes: list[str]
    """What was derived or substituted because the data set lacks it."""
    warnings: list[str]

    def official(self) -> dict[str, float]:
        """The content of `scores_bop19.json`."""
        values = Recall.as_dict(self) | {"bop19_average_time_per_image": self.time_per_image}
        return {k: v for k, v in sorted(values.items()) if k.startswith("bop") and v is not None}

    def as_dict(self) -> dict[str, Any]:
        """What `sixdof eval --json` prints."""
        curves = {
            name: {"thresholds": (PIXELS if name == "mspd" else FRACTIONS.round(2)).tolist()}
            | ({"taus": FRACTIONS.round(2).tolist()} if name == "vsd" else {})
            | {"recall": recalls}
            for name, recalls in self.per_threshold.items()
        }
        return Recall.as_dict(self) | {
            "bop19_average_time_per_image": self.time_per_image,
            "dataset": self.dataset,
            "split": self.split,
            "estimates": asdict(self.estimates),
            "per_object": {str(i): recall.as_dict() for i, recall in self.per_object.items()},
            "per_scene": {str(i): recall.as_dict() for i, recall in self.per_scene.items()},
            "per_threshold": curves,
            "vsd_delta_mm": self.vsd_delta_mm,
            "notes": self.notes,
            "warnings": self.warnings,
        }


def mean_recall(scores: Sequence[Recall]) -> Recall:
    """BOP's overall score: the plain mean over data sets, whatever their sizes."""
    if not scores:
        raise SixdofError("there are no scores to average")
    vsd = [one.ar_vsd for one in scores if one.ar_vsd is not None]
    return Recall(
        sum(one.targets for one in scores),
        sum(vsd) / len(scores) if len(vsd) == len(scores) else None,
        sum(one.ar_mssd for one in scores) / len(scores),
        sum(one.ar_mspd for one in scores) / len(scores),
    )
