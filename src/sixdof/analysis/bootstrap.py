"""How far scores, and their differences, would move on other scenes of the same kind."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sixdof.analysis.trial import Trial
from sixdof.arrays import Floats
from sixdof.parallel import run_jobs

RESAMPLES = 1000
CONFIDENCE = 0.95


class Interval(NamedTuple):
    low: float
    high: float


@dataclass(frozen=True, eq=False)
class Bootstrap:
    """Every method's score on the same resamples, which is what pairs them."""

    unit: str
    """What is drawn: `scene`, or in a data set of one scene `image`."""
    units: int
    scores: Floats
    resampled: Floats
    """(methods, resamples)"""

    def of(self, a: int) -> Interval | None:
        return self._interval(self.scores[a], self.resampled[a], 0)

    def between(self, a: int, b: int) -> Interval | None:
        """Of the score of method `a` less that of `b`."""
        draws = self.resampled[a] - self.resampled[b]
        return self._interval(self.scores[a] - self.scores[b], draws, -1)

    def _interval(self, value: float, draws: Floats, least: float) -> Interval | None:
        """Student's t on the bootstrap's error. With few scenes its percentiles are too narrow."""
        from scipy.special import stdtrit

        if self.units < 2:
            return None
        error = draws.std() * np.sqrt(self.units / (self.units - 1))
        reach = stdtrit(self.units - 1, (1 + CONFIDENCE) / 2) * error
        return Interval(float(max(value - reach, least)), float(min(value + reach, 1)))


def bootstrap(trials: Sequence[Trial], threads: int | None = None) -> Bootstrap:
    """The trials share their ground truth. Only scenes or images that hold a target are drawn."""
    first = trials[0]
    with_targets = first.truth.images[first.counted]
    by_scene = len(np.unique(first.images[with_targets, 0])) > 1
    labels = first.images[:, 0] if by_scene else np.arange(len(first.images))
    units = np.unique(labels[with_targets])
    # Images outside every unit can hold false detections. They stay as they are.
    unit_of = np.where(np.isin(labels, units), np.searchsorted(units, labels), len(units))
    scores = np.array([trial.score() for trial in trials])

    def resample(seed: int) -> list[float]:
        drawn = np.random.default_rng(seed).integers(len(units), size=len(units))
        copies = np.append(np.bincount(drawn, minlength=len(units)), 1)[unit_of]
        return [trial.score(copies) for trial in trials]

    draws = run_jobs(resample, range(RESAMPLES), threads if first.by_precision else 1)
    return Bootstrap("scene" if by_scene else "image", len(units), scores, np.array(draws).T)
