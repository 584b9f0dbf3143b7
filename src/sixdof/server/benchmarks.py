"""The data sets and tasks that the organiser has registered, and scoring against them."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from sqlalchemy import delete, select
from sqlalchemy.exc import IntegrityError

from sixdof.errors import SixdofError, holding_warnings, warn
from sixdof.evaluate.coco import CocoScorer
from sixdof.evaluate.detection import DetectionScorer
from sixdof.evaluate.localization import Scorer
from sixdof.evaluate.tasks import BOP_TASKS
from sixdof.formats.dataset import Dataset
from sixdof.formats.files import StrPath
from sixdof.server.database import Database
from sixdof.server.refusals import Refusal
from sixdof.server.schema import Benchmark

_NAME = re.compile(r"[a-z0-9][a-z0-9_-]{0,39}")
_BREAKDOWNS = ("per_object", "per_scene", "per_threshold")


class Outcome(NamedTuple):
    """All that is kept of a scoring. Counts, notes and warnings tell of the ground truth."""

    score: float
    seconds: float | None
    figures: dict[str, float]
    details: dict[str, Any]


def register(
    db: Database,
    root: StrPath,
    task: str = "localization",
    *,
    name: str | None = None,
    public_truth: bool = False,
    replace: bool = False,
    split: str | None = None,
    sensor: str | None = None,
    models: StrPath | None = None,
    targets: StrPath | None = None,
) -> Benchmark:
    """Reads all the ground truth, so that a fault stops the organiser and no participant.

    With `replace`, an earlier benchmark of this name and task keeps its submissions and scores.
    """
    if task not in BOP_TASKS:
        raise SixdofError(f"the task is {task!r}, expected one of {', '.join(BOP_TASKS)}")
    dataset = Dataset(root, split, sensor=sensor, models=models)
    name = (name or dataset.name).lower()
    if not _NAME.fullmatch(name):
        raise SixdofError(
            f"the name {name!r} is not 1 to 40 of a to z, digits, '-' and '_'; give one with --name"
        )
    paths = {"root": root, "models": models, "targets": targets and dataset.targets_path(targets)}
    source = {key: path and str(Path(path).absolute()) for key, path in paths.items()}
    source |= {"split": dataset.split, "sensor": dataset.sensor}
    benchmark = Benchmark(task=task, dataset=name, public_truth=public_truth, source=source)
    with holding_warnings():
        scores = _scoring(benchmark, None)([])
    if task == "localization" and scores.ar is None:
        raise SixdofError(f"{root}: no depth images, so no AR to rank by; try --task detection")
    with db.begin() as session:
        if earlier := session.scalar(select(Benchmark).filter_by(task=task, dataset=name)):
            if not replace:
                raise SixdofError(
                    f"{name} is registered for {task} already; pass --replace, or another --name"
                )
            benchmark.id, benchmark.revision = earlier.id, earlier.revision + 1
            before, now = _options(earlier), _options(benchmark)
            if changed := [f"{k} from {before[k]} to {now[k]}" for k in now if before[k] != now[k]]:
                warn(f"this changes {', '.join(changed)}; earlier scores stay until a rescore")
        return session.merge(benchmark)


def _options(benchmark: Benchmark) -> dict[str, Any]:
    """Paths count from the data set's folder, so that a move changes none."""
    source = dict(benchmark.source)
    root = source.pop("root")
    relative = {key: value and value.removeprefix(root) for key, value in source.items()}
    return relative | {"public truth": benchmark.public_truth}


def unregister(db: Database, task: str | None, name: str) -> None:
    benchmark = the_one(db, task, name)
    try:
        with db.begin() as session:
            session.execute(delete(Benchmark).where(Benchmark.id == benchmark.id))
    except IntegrityError:
        raise SixdofError(f"{name} has submissions for {benchmark.task}, so it stays") from None


def listed(db: Database) -> list[Benchmark]:
    with db() as session:
        found = session.scalars(select(Benchmark)).all()
    return sorted(found, key=lambda one: (list(BOP_TASKS).index(one.task), one.dataset))


def matching(db: Database, task: str | None, dataset: str | None) -> list[Benchmark]:
    """Those of this task and data set, where given; at least one."""
    every, name = listed(db), dataset and dataset.lower()
    if found := [one for one in every if task in (None, one.task) and name in (None, one.dataset)]:
        return found
    raise Refusal(f"there is no such benchmark; this server has {_names(every) or 'none'}", 404)


def the_one(db: Database, task: str | None, dataset: str | None) -> Benchmark:
    if len(found := matching(db, task, dataset)) > 1:
        lacking = "task" if dataset else "data set" if task else "data set and the task"
        raise Refusal(f"name the {lacking}: {_names(found)}")
    return found[0]


def dataset_of(benchmark: Benchmark) -> Dataset:
    """Quick, and an error if the folder has gone."""
    source = benchmark.source
    return Dataset(
        source["root"], source["split"], sensor=source["sensor"], models=source["models"]
    )


def judge_for(benchmark: Benchmark, threads: int | None) -> Callable[[Path], Outcome]:
    """Holds the ground truth in memory."""
    score, keys = _scoring(benchmark, threads), BOP_TASKS[benchmark.task][1].values()
    with holding_warnings():
        score([])  # Loads the depth images and the kernels.

    def judge(file: Path) -> Outcome:
        scores = score(file)
        whole, time = scores.as_dict(), scores.time_per_image
        figures = {key: max(whole[key], 0.0) for key in keys}  # COCO has -1 for "nothing given".
        details = {
            key: whole[key] for key in _BREAKDOWNS if benchmark.public_truth and key in whole
        }
        return Outcome(next(iter(figures.values())), time if time >= 0 else None, figures, details)

    return judge


def _scoring(benchmark: Benchmark, threads: int | None) -> Callable[[Any], Any]:
    source, task, dataset = benchmark.source, benchmark.task, dataset_of(benchmark)
    if task in ("localization", "detection"):
        kind = Scorer if task == "localization" else DetectionScorer
        # Whether a file is refused for its units would tell which objects an image holds.
        return kind(dataset, targets=source["targets"], check_units=False, threads=threads).score
    scorer = CocoScorer(dataset, targets=source["targets"], threads=threads)
    return lambda results: scorer.score(results, "bbox" if task == "bbox" else "segm")


def _names(benchmarks: list[Benchmark]) -> str:
    return ", ".join(f"{one.dataset} ({one.task})" for one in benchmarks)
