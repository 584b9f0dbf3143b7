"""What the report says of one study: its tables and charts."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, pairwise
from typing import Any

import numpy as np

from sixdof.analysis.causes import Cause
from sixdof.analysis.study import Method, Study
from sixdof.evaluate.precision import RECALLS_101
from sixdof.evaluate.tasks import TITLES
from sixdof.report import wording
from sixdof.report.charts import Chart, Series
from sixdof.report.tables import Cell, Table, Value, seconds, signed

_VISIBILITY_EDGES = (0, 0.3, 0.5, 0.7, 0.9, 1)


@dataclass(frozen=True, eq=False)
class Chapter:
    study: Study

    @property
    def title(self) -> str:
        return TITLES[self.study.task] + (f" on {self.study.label}" if self.study.label else "")

    @cached_property
    def tables(self) -> dict[str, Table]:
        """Those that the data allows."""
        tables = {
            "scores": self._scores(),
            "differences": self._differences(),
            "causes": self._causes(),
            "objects": self._objects(),
            "scenes": self._scenes(),
            "visibility": self._visibility(),
        }
        return {name: table for name, table in tables.items() if table.rows}

    @property
    def charts(self) -> Iterator[Chart]:
        methods = list(enumerate(self.study.methods))
        for place, sweep in enumerate(self.study.methods[0].trial.sweeps):
            xs = sweep.thresholds.tolist()
            series = [
                Series(m.name, k, xs, m.trial.recall_curve(m.trial.sweeps[place]).tolist())
                for k, m in methods
            ]
            yield Chart(f"Recall by {sweep.name} threshold", sweep.axis, series)
        xs = RECALLS_101.tolist()
        series = [Series(m.name, k, xs, m.trial.precision_curve().tolist()) for k, m in methods]
        yield Chart("Precision against recall", "Recall", series)
        if dots := [
            Series(m.name, k, [m.seconds], [m.trial.score()]) for k, m in methods if m.seconds
        ]:
            title = f"{self.study.measure} against time"
            yield Chart(title, "Seconds per image", dots, logarithmic=True)

    def as_dict(self) -> dict[str, Any]:
        study = self.study
        return {
            "task": study.task,
            "dataset": study.label or None,
            "measure": study.measure,
            "resampled": {"unit": study.intervals.unit, "count": study.intervals.units},
            "methods": [self._method_as_dict(k, one) for k, one in enumerate(study.methods)],
            "differences": [
                {
                    "a": a.name,
                    "b": b.name,
                    "difference": a.trial.score() - b.trial.score(),
                    "interval": (interval := study.intervals.between(i, j)) and list(interval),
                }
                for (i, a), (j, b) in combinations(enumerate(study.methods), 2)
            ],
            "notes": study.notes,
        }

    def _method_as_dict(self, place: int, method: Method) -> dict[str, Any]:
        diagnosis, interval = method.diagnosis, self.study.intervals.of(place)
        return {
            "name": method.name,
            "score": method.trial.score(),
            "interval": interval and list(interval),
            "causes": {
                cause.name.lower(): dict(
                    zip(("targets", "gain"), _loss(method, cause), strict=True)
                )
                for cause in diagnosis.possible_causes
            },
            "findings": [
                {
                    "cause": one.cause.name.lower(),
                    "obj_id": one.obj_id,
                    "targets": len(one.rows),
                    "gain": one.gain,
                    "text": wording.sentence(diagnosis, one),
                }
                for one in diagnosis.findings
            ],
            "scores": method.scores,
        }

    def _scores(self) -> Table:
        study, rows = self.study, []
        for k, method in enumerate(study.methods):
            first, *rest = method.figures.values()
            low, high = study.intervals.of(k) or (None, None)
            rows.append([method.name, first, low, high, *rest, seconds(method.seconds)])
        first_name, *names = study.methods[0].figures
        header = ["Method", first_name, "95% from", "to", *names, "Time (s)"]
        kept = len(header) - all(method.seconds is None for method in study.methods)
        return Table("Scores", header[:kept], [row[:kept] for row in rows], bars=[1])

    def _differences(self) -> Table:
        rows: list[list[Value | Cell]] = []
        for (i, a), (j, b) in combinations(enumerate(self.study.methods), 2):
            interval = self.study.intervals.between(i, j)
            figures = a.trial.score() - b.trial.score(), *(interval or (None, None))
            rows.append([a.name, b.name, wording.verdict(interval), *map(signed, figures)])
        header = ["A", "B", "Verdict", f"{self.study.measure} of A less B", "95% from", "to"]
        return Table("Is A better than B?", header, rows)

    def _causes(self) -> Table:
        methods = self.study.methods
        rows = [
            [wording.CAUSES[cause][0], *(x for method in methods for x in _loss(method, cause))]
            for cause in methods[0].diagnosis.possible_causes
        ]
        names = [f"{m.name}: " for m in methods] if len(methods) > 1 else [""]
        header = [
            (name + word if name else word.title())
            for name in names
            for word in ("targets", "gain")
        ]
        bars = range(2, len(header) + 1, 2)
        return Table("Recall to gain, by cause", ["Cause", *header], rows, bars)

    def _objects(self) -> Table:
        first = self.study.methods[0].trial
        rows: list[list[Value]] = [
            [
                first.name_of(i),
                int((first.counted & (first.truth.objects == i)).sum()),
                *(method.trial.score_of(i) for method in self.study.methods),
            ]
            for i in first.obj_ids
        ]
        kind = "Class" if self.study.task == "nocs" else "Object"
        return self._breakdown(self.study.measure, kind, rows)

    def _scenes(self) -> Table:
        first = self.study.methods[0].trial
        scenes = first.images[:, 0]
        ids, counts = np.unique(scenes[first.truth.images[first.counted]], return_counts=True)
        rows: list[list[Value]] = [
            [
                f"Scene {i}",
                count,
                *(
                    method.trial.score((scenes == i).astype(np.int64))
                    for method in self.study.methods
                ),
            ]
            for i, count in zip(ids.tolist(), counts.tolist(), strict=True)
        ]
        return self._breakdown(self.study.measure, "Scene", rows if len(rows) > 1 else [])

    def _visibility(self) -> Table:
        first = self.study.methods[0].trial
        bins = np.searchsorted(_VISIBILITY_EDGES[1:-1], first.visible, side="right")
        rows: list[list[Value]] = []
        for k, (low, high) in enumerate(pairwise(_VISIBILITY_EDGES)):
            if (own := first.counted & (bins == k) & ~np.isnan(first.visible)).any():
                recalls = [float(method.trial.shares[own].mean()) for method in self.study.methods]
                rows.append([f"{100 * low:g} to {high:.0%}", int(own.sum()), *recalls])
        return self._breakdown("Recall", "Visibility", rows)

    def _breakdown(self, measure: str, kind: str, rows: list[list[Value]]) -> Table:
        header = [kind, "Targets", *(method.name for method in self.study.methods)]
        return Table(f"{measure} by {kind.lower()}", header, rows, range(2, len(header)))


def _loss(method: Method, cause: Cause) -> tuple[int, float]:
    own = method.diagnosis.causes == cause
    return int(own.sum()), float(method.diagnosis.gains[own].sum())
