"""What the commands share: options, JSON output, tables and the progress bar."""

import re
import sys
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sixdof.errors import SixdofError

if TYPE_CHECKING:
    from sixdof.parallel import Progress

JsonFlag = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]
Threads = Annotated[int | None, typer.Option(min=1, help="Default: one for each core.")]
Scheduler = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", help="Run on this Dask cluster: an address or scheduler file."),
]
Split = Annotated[
    str | None,
    typer.Option(help="The split's folder, such as val or test_kinect. Default: the test split."),
]
Sensor = Annotated[str | None, typer.Option(help="In a data set with several. Default: BOP's.")]
Models = Annotated[Path | None, typer.Option(help="Another folder of obj_NNNNNN meshes.")]

MeshUnits = Annotated[str | None, typer.Option(help="mm, cm, in or m. Default: mm; m for GLB.")]
DepthFile = Annotated[Path | None, typer.Option(help="One frame: 16-bit PNG, TIFF or .npy.")]
CameraFile = Annotated[
    Path | None, typer.Option(help="BOP's camera.json, a scene_camera.json entry, or 3x3 text.")
]
RgbFile = Annotated[Path | None, typer.Option(help="A colour image aligned to the depth.")]
MaskFiles = Annotated[
    list[Path] | None,
    typer.Option(help="An object's mask, or an image of instance ids. May be repeated."),
]
BoxOverlay = Annotated[Path | None, typer.Option(help="Draw the boxes into this picture.")]
DepthUnits = Annotated[str | None, typer.Option(help="mm, cm, in or m. Default: mm.")]
DepthScale = Annotated[
    float | None, typer.Option(help="Depth units per pixel value. Default: the camera file's.")
]
ImageSize = Annotated[
    str | None, typer.Option(metavar="WxH", help="For a data set without any images.")
]

_QUIET_SECONDS = 1.5


def words(text: str) -> list[str]:
    return [word.strip() for word in text.split(",") if word.strip()]


def parse_size(text: str | None) -> tuple[int, int] | None:
    if not text:
        return None
    if not (match := re.fullmatch(r"\s*(\d{1,9})\s*[xX,]\s*(\d{1,9})\s*", text)):
        raise SixdofError(f"--image-size is {text!r}, expected width and height like 640x480")
    return int(match[1]), int(match[2])


def parse_ids(option: str, text: str | None) -> set[int] | None:
    if text is None:
        return None
    ids: set[int] = set()
    for word in words(text):
        first, _, last = (part.strip() for part in word.partition("-"))
        if not all(part.isdecimal() and len(part) <= 6 for part in (first, last or first)):
            raise SixdofError(f"{option} is {text!r}, expected ids like 1,4-7")
        ids |= set(range(int(first), int(last or first) + 1))
    return ids


def refuse_options(given: Mapping[str, Any], names: Iterable[str], mode: str) -> None:
    """An option that would be ignored is a mistake."""
    for name in names:
        if given[name] is not False and given[name] not in (None, (), []):
            raise SixdofError(f"{flag(name)} has no meaning {mode}; leave it out")


def flag(name: str) -> str:
    return "MESH" if name == "meshes" else "--" + name.replace("_", "-")


def print_notes(notes: Iterable[str]) -> None:
    for note in notes:
        typer.echo(f"Note: {note}")


def print_json(value: Any) -> None:
    import msgspec

    typer.echo(msgspec.json.encode(value))


def say(as_json: bool, text: str, **values: object) -> None:
    """A line for people, or `values` as JSON."""
    if as_json:
        print_json(values)
    else:
        typer.echo(text)


def print_table(
    header: Sequence[str], rows: Iterable[Sequence[object]], *, total: bool = False
) -> None:
    """The first column is a label; the rest align right. `total` sets the last row apart."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for index, name in enumerate(header):
        table.add_column(Text(name), justify="right" if index else "left")
    cells = [[Text(_cell(value)) for value in row] for row in rows]
    for index, row in enumerate(cells, 1):
        table.add_row(*row, style="bold" if total and index == len(cells) else None)
    Console(width=1000).print(table)


def _cell(value: object) -> str:
    return "-" if value is None else f"{value:.4f}" if isinstance(value, float) else str(value)


def complain(kind: str, message: object) -> None:
    print(f"{kind}: {' '.join(str(message).splitlines())}", file=sys.stderr)


@contextmanager
def progress_bar(label: str) -> Iterator["Progress"]:
    """A progress callback that draws on standard error once the job proves long."""
    bar: Any = None
    started = None
    with ExitStack() as stack:

        def update(done: int, total: int) -> None:
            nonlocal bar, started
            started = started or time.monotonic()
            if bar is None and done != total and time.monotonic() - started > _QUIET_SECONDS:
                from rich.console import Console
                from rich.progress import Progress

                bar = stack.enter_context(
                    Progress(console=Console(stderr=True), redirect_stdout=False)
                )
                bar.add_task(label)
            if bar is not None:
                bar.update(bar.task_ids[0], completed=done, total=total or None)

        yield update
