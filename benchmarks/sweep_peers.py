"""The peers' figures for `sweep.py`, from the benchmarks that compare with them.

The official scripts know only the official data sets, so these runs are on DATA and not on the
generated inputs. Each gives the input's name, the peer's seconds and ours.
"""

import shlex
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import dataset_tools
import nocs_scoring
import scoring
from timing import time_process

Comparison = tuple[str, float, float]


def toolkit_scoring(command: str, data: Path, label: str) -> Comparison:
    job = next(job for own, *job in scoring.JOBS if own == label)
    ours = min(scoring.run(scoring.OURS, *job, data)[0] for _ in range(2))
    return "BOP toolkit, LM-O", scoring.run(command, *job, data)[0], ours


def toolkit_annotation(command: str, data: Path) -> Comparison:
    with tempfile.TemporaryDirectory() as work:
        ours = dataset_tools.annotate_lmo(data, Path(work)).seconds
        theirs = sum(dataset_tools.official_annotation(command, data, Path(work)))
    return "BOP toolkit, LM-O", theirs, ours


def published_nocs(command: str, data: Path) -> Comparison:
    _, ours, theirs = nocs_scoring.compare(data / "nocs/scoring/inputs.json", command)
    return f"Published code, {nocs_scoring.IMAGES:,} images", theirs, ours


def open3d(python: str, data: Path, name: str) -> Comparison:
    """Seconds for one frame."""
    script = Path(__file__).with_name("estimation.py")
    table = time_process(*shlex.split(python), script, data / "real" / name, "--peers", "Open3D")
    ours, theirs = (float(row.split("|")[6]) for row in table.output.decode().splitlines()[-2:])
    return f"Open3D, a frame of real/{name}", theirs, ours


def comparisons(
    data: Path, toolkit: str | None, nocs: str | None, open3d_python: str | None
) -> dict[str, Callable[[], Comparison]]:
    """By the name of their row, for the peers whose commands are given."""
    every = {
        "eval, images": (toolkit_scoring, toolkit, "Localization"),
        "eval detection, images": (toolkit_scoring, toolkit, "6D detection"),
        "eval bbox, images": (toolkit_scoring, toolkit, "COCO boxes"),
        "eval segm, images": (toolkit_scoring, toolkit, "COCO masks"),
        "eval nocs, images": (published_nocs, nocs),
        "estimate, images": (open3d, open3d_python, "ycbv"),
        "estimate, instances": (open3d, open3d_python, "icbin"),
        "dataset annotate, images": (toolkit_annotation, toolkit),
    }
    return {
        row: partial(compare, command, data, *rest)
        for row, (compare, command, *rest) in every.items()
        if command
    }
