"""`sixdof demo`."""

import sys
from itertools import count
from pathlib import Path
from typing import Annotated

import typer

from sixdof.cli.console import JsonFlag, print_json
from sixdof.cli.score_tables import Breakdown, print_localization


def demo(
    out: Annotated[
        Path | None, typer.Option(help="A new folder for the files. Default: sixdof-demo.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="Picks another scene.")] = 0,
    as_json: JsonFlag = False,
) -> None:
    """Make a scene, find the parts, score the poses and draw them. Works offline."""
    from sixdof.demo import run_demo

    folders = (Path("sixdof-demo" if n == 1 else f"sixdof-demo-{n}") for n in count(1))
    done = run_demo(out or next(folder for folder in folders if not folder.exists()), seed=seed)
    if as_json:
        files = {"dataset": done.dataset, "results": done.results, "picture": done.picture}
        print_json(done.scores.as_dict() | {"files": {k: str(path) for k, path in files.items()}})
        return
    if sys.stdout.isatty():
        _print_picture(done.picture)
    print_localization(str(done.results), done.scores, [Breakdown.OBJECT])
    typer.echo(f"\nThe picture is {done.picture}. To run the steps yourself:")
    typer.echo(f'  sixdof estimate --dataset "{done.dataset}" --out "{done.results}"')
    typer.echo(f'  sixdof eval "{done.results}" --dataset "{done.dataset}"')


def _print_picture(path: Path) -> None:
    """Two pixels to a character, so that it shows over SSH too."""
    from PIL import Image
    from rich.console import Console
    from rich.text import Text

    console = Console()
    if not console.color_system or console.options.ascii_only:
        return
    width = min(console.width, 88)
    with Image.open(path) as image:
        small = image.resize((width, 2 * (width * image.height // image.width // 2)))
    for y in range(0, small.height, 2):
        pairs = [(small.getpixel((x, y)), small.getpixel((x, y + 1))) for x in range(width)]
        console.print(
            Text.assemble(
                *(("▀", f"rgb{top} on rgb{low}".replace(", ", ",")) for top, low in pairs)
            )
        )
