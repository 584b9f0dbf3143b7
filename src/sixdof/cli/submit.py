"""`sixdof submit`."""

from pathlib import Path
from typing import Annotated

import typer

from sixdof.cli.console import JsonFlag, print_table, say
from sixdof.evaluate.tasks import BOP_TASKS
from sixdof.server.settings import MODALITIES


def submit(
    results: Annotated[Path, typer.Argument(help="BOP's CSV or COCO JSON; may be gzipped.")],
    server: Annotated[str, typer.Option(envvar="SIXDOF_SERVER", help="The server's address.")],
    token: Annotated[str | None, typer.Option(help="Default: $SIXDOF_TOKEN.")] = None,
    dataset: Annotated[str | None, typer.Option(help="Default: from the file's name.")] = None,
    task: Annotated[str | None, typer.Option(help="Needed if the data set has several.")] = None,
    method: Annotated[str | None, typer.Option(help="Default: from the file's name.")] = None,
    modality: Annotated[
        str | None, typer.Option(help=f"For a new method: {', '.join(MODALITIES)}.")
    ] = None,
    unseen: Annotated[
        bool | None,
        typer.Option("--unseen/--seen", help="For a new method: the objects, in its training."),
    ] = None,
    publish: Annotated[bool, typer.Option("--publish", help="Once it is scored.")] = False,
    wait: Annotated[bool, typer.Option(help="For the scores.")] = True,
    as_json: JsonFlag = False,
) -> None:
    """Send results to a benchmark server, and print their scores."""
    from sixdof.client import submit_results

    made = submit_results(
        results,
        server,
        token=token,
        dataset=dataset,
        task=task,
        method=method,
        modality=modality,
        unseen=unseen,
        publish=publish,
        wait=wait,
    )
    if made["scores"] and not as_json:
        keys = BOP_TASKS[made["task"]][1]
        print_table(
            ["Data set", *keys], [[made["dataset"], *map(made["scores"].get, keys.values())]]
        )
    state = "Queued" if not made["scores"] else "Published" if made["published"] else "Private"
    say(as_json, f"{state}: {made['url']}", **made)
