"""The entry point: the list of commands, and how errors and warnings reach the user."""

import gc
import logging
import os
import warnings
from typing import Annotated

import typer

from sixdof.cli import category, dataset, open_set, serve
from sixdof.cli.console import complain
from sixdof.cli.demo import demo
from sixdof.cli.estimate import estimate, prepare
from sixdof.cli.eval import evaluate
from sixdof.cli.report import overlay, report
from sixdof.cli.submit import submit
from sixdof.cli.symmetries import symmetries
from sixdof.cli.synth import synth
from sixdof.errors import SixdofError, SixdofWarning

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command("demo")(demo)
app.command("eval")(evaluate)
app.command("estimate")(estimate)
app.command("prepare")(prepare)
app.add_typer(category.app, name="category")
category.app.command("match")(open_set.match)
app.command("onboard")(open_set.onboard)
app.command("relative")(open_set.relative)
app.command("discover")(open_set.discover)
app.command("symmetries")(symmetries)
app.add_typer(dataset.app, name="dataset")
app.command("synth")(synth)
app.command("report")(report)
app.command("overlay")(overlay)
app.add_typer(serve.app, name="serve")
app.command("submit")(submit)
# The official scripts' names, so that a command line of theirs runs as it is.
for script, task in {
    "eval_bop19_pose": "localization",
    "eval_bop24_pose": "detection",
    "eval_bop22_coco": "segm",
}.items():
    app.command(script, hidden=True, context_settings={"default_map": {"task": task}})(evaluate)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"sixdof {version('sixdof')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Find and score 6D object poses in RGB-D images, on a plain CPU."""


def run(arguments: list[str] | None = None) -> None:
    """Run one command. A user's mistake is one line and exit status 2."""
    with warnings.catch_warnings():
        warnings.simplefilter("always", SixdofWarning)
        warnings.filterwarnings("ignore", ".*decompression bomb")  # Ours is the lower limit.
        warnings.showwarning = lambda message, *_, **__: complain("warning", message)
        try:
            app(arguments, prog_name="sixdof")
        except SixdofError as error:
            complain("error", error)
            raise SystemExit(2) from None


def main() -> None:
    # Our threads use the cores; idle BLAS threads would spin on them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ["MUJOCO_GL"] = "disable"  # Only its physics is used, and OpenGL may be missing.
    # Importing Numba makes many objects that live to the end. Scanning them for garbage, during
    # the import and again at exit, would take a fifth of a short run.
    gc.set_threshold(200_000)
    for decoder in ("imagecodecs", "tifffile"):  # They log the damage that we report.
        logging.getLogger(decoder).disabled = True
    try:
        run()
    finally:
        gc.freeze()
