"""`sixdof serve`, and the organiser's commands under it."""

import os
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sixdof.cli.console import (
    JsonFlag,
    Models,
    Sensor,
    Split,
    Threads,
    flag,
    print_json,
    print_table,
    say,
)
from sixdof.errors import SixdofError
from sixdof.evaluate.tasks import BOP_TASKS
from sixdof.extras import require
from sixdof.server.settings import DEFAULT_DATABASE, Settings

if TYPE_CHECKING:
    from sixdof.server.database import Database

app = typer.Typer()

Address = Annotated[
    str | None,
    typer.Option(
        help=f"A SQLite file, or postgresql://USER@HOST/NAME. "
        f"Default: $SIXDOF_DATABASE, else {DEFAULT_DATABASE}."
    ),
]


def _database(given: str | None, *, create: bool = False) -> AbstractContextManager["Database"]:
    require("server", "the server")
    from sixdof.server.database import opened

    address = given or os.environ.get("SIXDOF_DATABASE") or DEFAULT_DATABASE
    if not (create or "://" in address or Path(address).exists()):
        raise SixdofError(f"{address}: there is no such database; name yours with --database")
    return opened(address)


@app.callback(invoke_without_command=True)
def serve(
    context: typer.Context,
    database: Address = None,
    host: Annotated[str, typer.Option(help="0.0.0.0 lets other machines in.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 8000,
    title: Annotated[str, typer.Option(help="The site's name.")] = Settings.title,
    submissions_per_day: Annotated[
        int, typer.Option(min=0, help="For each account, data set and task.")
    ] = Settings.submissions_per_day,
    upload_mb: Annotated[int, typer.Option(help="The largest file.")] = Settings.upload_mb,
    rows: Annotated[int, typer.Option(min=1, help="The most estimates in one.")] = Settings.rows,
    signups_per_day: Annotated[
        int, typer.Option(min=0, help="From one address.")
    ] = Settings.signups_per_day,
    invitation: Annotated[
        str | None, typer.Option(envvar="SIXDOF_INVITATION", help="A code needed to sign up.")
    ] = None,
    threads: Threads = None,
    as_json: JsonFlag = False,
) -> None:
    """Run a benchmark server, or manage it."""
    if command := context.invoked_subcommand:
        # These two may stand before the subcommand or behind it.
        context.default_map = {command: {"database": database, "as_json": as_json}}
        for name in sorted(set(context.params) - {"database", "as_json"}):
            if (source := context.get_parameter_source(name)) and source.name == "COMMANDLINE":
                raise SixdofError(f"{flag(name)} is for running the server, not for '{command}'")
        return
    import logging

    settings = Settings(
        title=title,
        submissions_per_day=submissions_per_day,
        upload_mb=upload_mb,
        rows=rows,
        signups_per_day=signups_per_day,
        invitation=invitation,
        threads=threads,
    )
    logging.basicConfig(format="%(asctime)s %(message)s")
    logging.getLogger("sixdof").setLevel(logging.INFO)

    with _database(database, create=True) as db:
        from sixdof.server import app as web

        web.serve(
            web.create_app(db, settings),
            host,
            port,
            lambda url: say(as_json, f"Serving at {url}", url=url),
        )


@app.command()
def add(
    dataset: Annotated[Path, typer.Argument(help="A BOP data set. It must stay at this path.")],
    task: Annotated[str, typer.Option(help=f"{', '.join(BOP_TASKS)}.")] = "localization",
    name: Annotated[str | None, typer.Option(help="Default: the folder's.")] = None,
    public_truth: Annotated[
        bool,
        typer.Option("--public-truth", help="The ground truth is no secret: show breakdowns."),
    ] = False,
    replace: Annotated[
        bool, typer.Option("--replace", help="Change one that exists, and keep its submissions.")
    ] = False,
    split: Split = None,
    sensor: Sensor = None,
    models: Models = None,
    targets: Annotated[Path | None, typer.Option(help="Another targets file.")] = None,
    database: Address = None,
    as_json: JsonFlag = False,
) -> None:
    """Register a data set for a task. The server may be running."""
    with _database(database, create=True) as db:
        from sixdof.server.benchmarks import register

        added = register(
            db,
            dataset,
            task,
            name=name,
            public_truth=public_truth,
            replace=replace,
            split=split,
            sensor=sensor,
            models=models,
            targets=targets,
        )
    say(as_json, f"Added {added.dataset} for {task}", dataset=added.dataset, task=task)


@app.command()
def remove(
    name: Annotated[str, typer.Argument(help="The data set's name on the server.")],
    task: Annotated[str | None, typer.Option(help="Needed if it has several.")] = None,
    database: Address = None,
    as_json: JsonFlag = False,
) -> None:
    """Take back a registration that has no submissions."""
    with _database(database) as db:
        from sixdof.server.benchmarks import unregister

        unregister(db, task, name)
    say(as_json, f"Removed {name}", removed=name)


@app.command("list")
def list_benchmarks(database: Address = None, as_json: JsonFlag = False) -> None:
    """Show what is registered."""
    with _database(database) as db:
        from sixdof.server.benchmarks import listed

        found = listed(db)
    rows = [
        {"dataset": one.dataset, "task": one.task, "public_truth": one.public_truth} | one.source
        for one in found
    ]
    if as_json:
        print_json({"benchmarks": rows})
    else:
        keys = ["dataset", "task", "public_truth", "split", "root"]
        header = ["Data set", "Task", "Public truth", "Split", "Folder"]
        print_table(header, [[row[key] for key in keys] for row in rows])


@app.command()
def rescore(
    failed: Annotated[bool, typer.Option("--failed", help="Only those that failed.")] = False,
    database: Address = None,
    as_json: JsonFlag = False,
) -> None:
    """Queue the submissions again, with the truth read anew."""
    with _database(database) as db:
        from sixdof.server.submissions import requeue

        count = requeue(db, only_failed=failed)
    say(as_json, f"Queued {count} submission{'s' * (count != 1)}", queued=count)


@app.command()
def delete(
    submission: Annotated[str, typer.Argument(help="The id at the end of its page's address.")],
    database: Address = None,
    as_json: JsonFlag = False,
) -> None:
    """Delete anyone's submission."""
    with _database(database) as db:
        from sixdof.server import submissions

        submissions.remove(db, None, submission)
    say(as_json, f"Deleted {submission}", deleted=submission)


@app.command()
def reset_password(
    user: Annotated[str, typer.Argument(help="The account's name.")],
    database: Address = None,
    as_json: JsonFlag = False,
) -> None:
    """Give an account a new password, and end its log-ins."""
    with _database(database) as db:
        from sixdof.server.accounts import new_secret, set_password

        set_password(db, user, password := new_secret())
    say(as_json, f"The password of {user} is now {password}", user=user, password=password)
