"""What the commands share: options, JSON output, tables and the progress bar."""

import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from sixdof.parallel import Progress

JsonFlag = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]
Threads = Annotated[int | None, typer.Option(min=1, help="Default: one for each core.")]
Split = Annotated[
    str | None,
    typer.Option(help="The split's folder, such as val or test_kinect. Default: the test split."),
]
Sensor = Annotated[str | None, typer.Option(help="In a data set with several. Default: BOP's.")]
Models = Annotated[Path | None, typer.Option(help="Another folder of obj_NNNNNN meshes.")]

_QUIET_SECONDS = 1.5


def print_json(value: Any) -> None:
    import msgspec

    typer.echo(msgspec.json.encode(value))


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
            if bar is None and done < total and time.monotonic() - started > _QUIET_SECONDS:
                from rich.console import Console
                from rich.progress import Progress

                bar = stack.enter_context(
                    Progress(console=Console(stderr=True), redirect_stdout=False)
                )
                bar.add_task(label)
            if bar is not None:
                bar.update(bar.task_ids[0], completed=done, total=total)

        yield update
