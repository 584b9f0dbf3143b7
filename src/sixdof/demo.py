"""The whole loop on generated parts: make a data set, find the parts, score and draw the poses."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sixdof.datasets import parts
from sixdof.datasets.tabletop import tabletop_frame
from sixdof.estimate.submission import estimate_dataset
from sixdof.evaluate.localization import score
from sixdof.evaluate.scores import Scores
from sixdof.formats.dataset import Dataset
from sixdof.formats.dataset_writer import write_dataset
from sixdof.formats.files import StrPath, check_new_folder
from sixdof.formats.images import write_image
from sixdof.formats.results_csv import write_results
from sixdof.report.overlay import draw_overlay

_FRAMES = 3


@dataclass(frozen=True)
class Demo:
    dataset: Path
    results: Path
    picture: Path
    scores: Scores


def run_demo(folder: StrPath, *, seed: int = 0) -> Demo:
    """Write the data set, the results and a picture into a new folder."""
    check_new_folder(folder)
    root, csv, picture = (Path(folder, name) for name in ("parts", "results.csv", "poses.png"))
    named = {"bracket": parts.bracket(), "flange": parts.flange(), "gear": parts.gear()}
    models, names = dict(enumerate(named.values(), 1)), dict(enumerate(named, 1))
    random = np.random.default_rng(seed)
    frames = (tabletop_frame(models, [*models] * 2, random) for _ in range(_FRAMES))
    write_dataset(root, models, {1: frames})

    results = estimate_dataset(root).results
    write_results(csv, results)

    shown = [estimate for estimate in results if estimate.im_id == 0]
    overlay = draw_overlay(
        Dataset(root).scene(1).frame(0),
        [models[estimate.obj_id].mesh for estimate in shown],
        [estimate.pose for estimate in shown],
        [f"{names[estimate.obj_id]} {estimate.score:.2f}" for estimate in shown],
    )
    write_image(picture, overlay)
    return Demo(root, csv, picture, score(csv, root))
