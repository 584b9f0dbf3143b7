"""Changing one design choice at a time, with the same data, masks and number of steps."""

import hashlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import islice, product
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np

from sixdof.category.accuracy import MISSED, BoxError, box_error, shares
from sixdof.category.examples import Sighting, Source
from sixdof.category.predictor import CategoryPredictor
from sixdof.category.recipe import (
    Backbone,
    Input,
    Recipe,
    Solver,
    SymmetryHandling,
    checked_recipe,
)
from sixdof.category.sources import open_source
from sixdof.datasets.nocs_maps import Box
from sixdof.errors import SixdofError
from sixdof.extras import require
from sixdof.formats.files import StrPath
from sixdof.parallel import Progress, run_jobs

_BASE = Recipe(refine=False)
_CHANGES: dict[str, dict[str, dict[str, Any]]] = {
    "symmetry": {one: {"symmetry": one} for one in SymmetryHandling if one != _BASE.symmetry}
    | {"diffusion, inlier loss": {"symmetry": SymmetryHandling.DIFFUSION, "inlier_loss": True}},
    "solver": {one: {"solver": one} for one in Solver if one != _BASE.solver},
    "backbone": {one: {"backbone": one} for one in Backbone if one != _BASE.backbone},
    "refine": {"on": {"refine": True}},
    "input": {one: {"input": one} for one in Input if one != _BASE.input},
}
AXES = tuple(_CHANGES)


class AblationRow(NamedTuple):
    axis: str
    choice: str
    runs: list[dict[str, dict[str, float]]]
    """For each seed and category, the shares within 5deg5cm and 10deg5cm, and of right sizes."""

    def over_seeds(self, metric: str, category: str | None = None) -> tuple[float, float]:
        """The mean and the standard deviation, for a category or the mean over them."""
        values = [
            np.mean([own[metric] for name, own in run.items() if category in (None, name)])
            for run in self.runs
        ]
        return float(np.mean(values)), float(np.std(values, ddof=len(values) > 1))


@dataclass(frozen=True)
class Ablation:
    rows: list[AblationRow]
    counts: dict[str, int]
    """The test views of each category."""


def ablate_categories(
    folder: StrPath,
    data: StrPath | None = None,
    *,
    test: StrPath | None = None,
    axes: Sequence[str] = AXES,
    steps: int = 600,
    seeds: int = 3,
    views: int = 1200,
    split: str | None = None,
    up: str = "y",
    symmetric: Collection[str] | None = None,
    device: str | None = None,
    threads: int | None = None,
    progress: Progress | None = None,
) -> Ablation:
    """Train the base recipe and each change along `axes`, and test all on the same views.

    `data` and `test` are as for `train_categories`. Without `test`, the views are new ones of the
    training source. Models are kept in `folder`, so the same call goes on where it stopped.
    """
    if unknown := set(axes) - set(AXES):
        raise SixdofError(f"there is no axis {min(unknown)!r}; choose from {', '.join(AXES)}")
    if min(seeds, views) < 1:
        raise SixdofError(f"there are {seeds} seeds and {views} views, expected at least 1 of each")
    require("learn", "training")
    if "input" in axes:
        require("dinov2", "the axis 'input'")
    from sixdof.category.learn.run import train_into
    from sixdof.category.learn.trainer import Feed

    source = open_source(data, split, up, symmetric)
    tested = open_source(test, None, up, symmetric, for_testing=True) if test else source
    sightings = _test_views(source, tested, views, "input" in axes)
    choices: list[tuple[str, str, dict[str, Any]]] = [("base", "", {})]
    choices += [(a, *change) for a in axes for change in _CHANGES[a].items()]
    rows, feed = (
        [AblationRow(axis, str(name), []) for axis, name, _ in choices],
        Feed(source, keep=True),
    )
    for done, (k, seed) in enumerate(product(range(len(rows)), range(seeds))):
        recipe = checked_recipe(
            msgspec.structs.replace(_BASE, steps=steps, seed=seed, **choices[k][2])
        )
        trained = msgspec.structs.replace(recipe, solver=_BASE.solver)  # Solvers share a network.
        digest = hashlib.sha256(msgspec.json.encode([trained, source.identity])).hexdigest()
        path = Path(folder, f"{digest[:16]}.npz")
        if not path.exists():
            train_into(path, trained, feed, device, threads, None)
        predictor = CategoryPredictor(path, solver=recipe.solver)
        rows[k].runs.append(_accuracy(predictor, tested, sightings, threads))
        if progress:
            progress(done + 1, len(rows) * seeds)
    labels = [one.label for one in sightings]
    names = {label: tested.categories[label].name for label in sorted(set(labels))}
    return Ablation(rows, {name: labels.count(label) for label, name in names.items()})


def _test_views(trained: Source, tested: Source, count: int, color: bool) -> list[Sighting]:
    known = [category.name.lower() for category in trained.categories]
    if foreign := [
        category.name for category in tested.categories if category.name.lower() not in known
    ]:
        raise SixdofError(f"the test data has the category {foreign[0]}, which training has not")
    drawn = tested.sightings(np.random.default_rng([2, 0]), color=color)
    return list(islice((one for one in drawn if one.label < len(tested.categories)), count))


def _accuracy(
    predictor: CategoryPredictor, tested: Source, sightings: list[Sighting], threads: int | None
) -> dict[str, dict[str, float]]:
    def error(one: Sighting) -> BoxError:
        view, category = one.view, tested.categories[one.label]
        label = predictor.label_of(category.name)
        found = predictor.box_of(view.depth_mm, view.camera, view.rgb, view.mask, label, 0)
        return box_error(found.box, Box(view.T_cam_obj, one.size_mm), category) if found else MISSED

    errors = run_jobs(error, sightings, threads)
    return {
        tested.categories[label].name: shares(
            error for error, one in zip(errors, sightings, strict=True) if one.label == label
        )
        for label in sorted({one.label for one in sightings})
    }
