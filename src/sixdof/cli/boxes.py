"""What the commands that find boxes in one frame share: their files in, their table and picture
out."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import typer

from sixdof.arrays import Bools
from sixdof.category.predictor import ObjectBox
from sixdof.cli.console import print_json, print_table
from sixdof.errors import located
from sixdof.estimate.plausibility import checked_frame
from sixdof.formats.camera_file import read_frame_files
from sixdof.formats.images import check_image_name, read_instance_masks, write_image
from sixdof.formats.scene import Frame
from sixdof.report.overlay import draw_boxes

Found = TypeVar("Found", bound=ObjectBox)


def read_frame(
    depth: Path, camera: Path, rgb: Path | None, units: str | None, scale: float | None
) -> Frame:
    values, lens, colors = read_frame_files(depth, camera, rgb, scale)
    with located(depth):
        depth_mm, sized = checked_frame(values, lens, units or "mm")
    return Frame(sized, depth_mm, colors)


class BoxJob:
    def __init__(
        self,
        depth: Path,
        camera: Path,
        rgb: Path | None,
        masks: list[Path] | None,
        overlay: Path | None,
        depth_units: str | None,
        depth_scale: float | None,
    ) -> None:
        if overlay:
            check_image_name(overlay)
        self._depth, self._overlay, self._seconds = depth, overlay, 0.0
        self._frame = read_frame(depth, camera, rgb, depth_units, depth_scale)
        self._masks = (
            [one for path in masks for one in read_instance_masks(path)] if masks else None
        )

    def run(self, find: Callable[[Frame, list[Bools] | None], list[Found]]) -> list[Found]:
        began = time.perf_counter()
        with located(self._depth):
            found = find(self._frame, self._masks)
            self._seconds = time.perf_counter() - began
            if self._overlay:
                labels = [f"{one.category} {one.score:.2f}" for one in found]
                write_image(
                    self._overlay, draw_boxes(self._frame, [one.box for one in found], labels)
                )
        return found

    def report(
        self, found: Sequence[ObjectBox], as_json: bool, extras: Sequence[dict[str, Any]] = ()
    ) -> None:
        """`extras` are further JSON fields of each."""
        if as_json:
            objects = [
                {
                    "category": one.category,
                    "R": one.pose.R.tolist(),
                    "t_mm": one.pose.t.tolist(),
                    "size_mm": one.size_mm.tolist(),
                    "score": one.score,
                    "mask_index": one.index,
                    **(extras[k] if extras else {}),
                }
                for k, one in enumerate(found)
            ]
            return print_json({"objects": objects, "time": self._seconds})
        if not found:
            return typer.echo("No object found. If one is there, give its --mask.")
        rows = [
            [
                one.category,
                f"{one.score:.2f}",
                " ".join(f"{x:5.0f}" for x in one.size_mm),
                " ".join(f"{x:7.1f}" for x in one.pose.t),
                " ".join(f"{x:6.3f}" for x in one.pose.R.ravel()),
            ]
            for one in found
        ]
        print_table(["Category", "Score", "Size (mm)", "t (mm)", "R (row by row)"], rows)
        return typer.echo(f"{len(found)} found in {self._seconds:.3f} s")
