"""`sixdof dataset`: check, annotate, convert and download."""

from collections import Counter
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sixdof.cli.console import (
    ImageSize,
    JsonFlag,
    Scheduler,
    Sensor,
    Threads,
    complain,
    parse_ids,
    parse_size,
    print_json,
    print_notes,
    print_table,
    progress_bar,
    refuse_options,
    words,
)
from sixdof.cluster.connect import on_cluster
from sixdof.errors import SixdofError

if TYPE_CHECKING:
    from sixdof.datasets.download import Archive, Offer

app = typer.Typer(no_args_is_help=True, help="Check, annotate, convert and download BOP data sets.")

Root = Annotated[Path, typer.Argument(help="The data set's folder.")]
OneSplit = Annotated[str | None, typer.Option(help="Only this split. Default: all.")]
Every = Annotated[int, typer.Option(min=1, help="Only every nth image of a scene.")]

_SHOWN_OF_A_KIND = 5


class Form(StrEnum):
    SCENEWISE = "scenewise"
    IMAGEWISE = "imagewise"
    WEBDATASET = "webdataset"
    RESULTS = "results"
    COCO = "coco"


@app.command()
def check(
    root: Root,
    split: OneSplit = None,
    sensor: Sensor = None,
    every: Every = 1,
    threads: Threads = None,
    scheduler: Scheduler = None,
    as_json: JsonFlag = False,
) -> None:
    """Find faults, each with its place and mend. The exit status is 1 if any is an error."""
    from sixdof.datasets.check import check_dataset

    with on_cluster(scheduler), progress_bar("Checking") as progress:
        done = check_dataset(
            root, split, sensor=sensor, every=every, threads=threads, progress=progress
        )
    if as_json:
        findings = [finding._asdict() for finding in done.findings]
        print_json({"ok": done.ok, "findings": findings, "statistics": done.statistics})
        raise typer.Exit(not done.ok)
    for name, statistics in done.statistics.items():
        _print_statistics(name, statistics)
    counts: Counter[tuple[str, str]] = Counter()
    for severity, kind, message in done.findings:
        counts[severity, kind] += 1
        if counts[severity, kind] <= _SHOWN_OF_A_KIND:
            typer.echo(f"{severity}: {message}")
    for (level, kind), count in counts.items():
        if count > _SHOWN_OF_A_KIND:
            typer.echo(f"... and {count - _SHOWN_OF_A_KIND} more {level}s about {kind}; see --json")
    errors = sum(finding.severity == "error" for finding in done.findings)
    typer.echo(f"Errors: {errors}. Warnings: {len(done.findings) - errors}.")
    raise typer.Exit(not done.ok)


def _print_statistics(split: str, found: dict[str, Any]) -> None:
    typer.echo("{}: {scenes} scenes, {images} images, {instances} instances".format(split, **found))
    rows = [
        [
            obj_id,
            own["instances"],
            own["targets"],
            f"{own['mean_visible_fraction']:.0%}",
            "{:.0f} / {:.0f} / {:.0f}".format(*own["distance_mm"]),
            "{:z.0f} / {:z.0f} / {:z.0f}".format(*own["elevation_deg"]),
            f"{own['view_coverage']:.0%}",
        ]
        for obj_id, own in found["per_object"].items()
    ]
    if rows:
        header = ["Object", "Instances", "Targets", "Visible", "Distance (mm)", "Elevation (deg)"]
        print_table([*header, "Views covered"], rows)
        histogram = " ".join(map(str, found["visibility_histogram"]))
        typer.echo(f"Instances by tenths of visibility: {histogram}\n")


@app.command()
def annotate(
    root: Root,
    split: OneSplit = None,
    sensor: Sensor = None,
    overwrite: Annotated[
        str | None,
        typer.Option(
            help="Make these anew: models, symmetries, masks, info, coco, targets, or all."
        ),
    ] = None,
    delta: Annotated[
        float | None, typer.Option(help="Visibility's tolerance in mm. Default: 15; ITODD 5.")
    ] = None,
    tolerance: Annotated[str | None, typer.Option(help="For symmetries. Default: 2%.")] = None,
    image_size: ImageSize = None,
    threads: Threads = None,
    scheduler: Scheduler = None,
    as_json: JsonFlag = False,
) -> None:
    """Write the ground truth that follows from meshes and poses.

    That is model info, evaluation meshes, masks, GT info, COCO GT and targets, where missing.
    """
    from sixdof.datasets.annotate import annotate_dataset

    with on_cluster(scheduler), progress_bar("Annotating") as progress:
        done = annotate_dataset(
            root,
            split,
            sensor=sensor,
            overwrite=words((overwrite or "").lower()),
            delta_mm=delta,
            tolerance=tolerance,
            image_size=parse_size(image_size),
            threads=threads,
            progress=progress,
        )
    if as_json:
        return print_json(vars(done) | {"files": list(map(str, done.files))})
    names = Counter(
        "evaluation meshes" if path.suffix == ".ply" else path.name for path in done.files
    )
    for name, count in (names + Counter(masks=done.masks)).items():
        typer.echo(f"Wrote {count} x {name}")
    if not (done.files or done.masks):
        typer.echo("Nothing is missing. To make files anew, name them with --overwrite.")
    return print_notes(done.notes)


@app.command()
def convert(
    context: typer.Context,
    source: Annotated[Path, typer.Argument(help="A data set in any form, or one split of it.")],
    out: Annotated[Path, typer.Argument(help="A new folder; or a .csv or .json results file.")],
    to: Annotated[
        Form | None, typer.Option(case_sensitive=False, help="Default: scenewise, or as OUT ends.")
    ] = None,
    split: OneSplit = None,
    sensor: Sensor = None,
    scenes: Annotated[str | None, typer.Option(metavar="1,4-7", help="Only these.")] = None,
    objects: Annotated[str | None, typer.Option(metavar="1,4-7", help="Only these.")] = None,
    every: Annotated[
        int | None, typer.Option(min=1, help="Only every nth image of a scene.")
    ] = None,
    targets_only: Annotated[
        bool, typer.Option("--targets-only", help="Only target images.")
    ] = False,
    threads: Threads = None,
    scheduler: Scheduler = None,
    as_json: JsonFlag = False,
) -> None:
    """Copy a data set into another form, or its truth into results."""
    from sixdof.datasets.convert import convert_dataset

    suffix = Path(out.name.lower().removesuffix(".gz")).suffix
    form = to or {".csv": Form.RESULTS, ".json": Form.COCO}.get(suffix, Form.SCENEWISE)
    if form in (Form.RESULTS, Form.COCO):
        refuse_options(
            context.params, ["scenes", "objects", "every", "scheduler"], "for a results file"
        )
        rows = _write_truth(source, out, form, split, sensor)
        return (
            print_json({"out": str(out), "rows": rows})
            if as_json
            else typer.echo(f"{out}: {rows} rows")
        )
    with on_cluster(scheduler), progress_bar("Converting") as progress:
        done = convert_dataset(
            source,
            out,
            form.value,
            split=split,
            sensor=sensor,
            scenes=parse_ids("--scenes", scenes),
            objects=parse_ids("--objects", objects),
            every=every or 1,
            targets_only=targets_only,
            threads=threads,
            progress=progress,
        )
    if as_json:
        return print_json({"out": str(out), **vars(done)})
    for name, count in done.images.items():
        typer.echo(f"{out / name}: {count} images, {form}")
    return print_notes(done.notes)


def _write_truth(source: Path, out: Path, form: Form, split: str | None, sensor: str | None) -> int:
    from sixdof.datasets.truth_as_results import truth_as_detections, truth_as_results
    from sixdof.formats.coco import write_coco_results
    from sixdof.formats.dataset import Dataset
    from sixdof.formats.results_csv import write_results

    if out.exists():
        raise SixdofError(f"{out}: this exists already; name a new file")
    dataset = Dataset(source, split, sensor=sensor)
    if form is Form.RESULTS:
        write_results(out, poses := truth_as_results(dataset))
        return len(poses)
    write_coco_results(out, detections := truth_as_detections(dataset))
    return len(detections)


@app.command()
def download(
    name: Annotated[str, typer.Argument(help="Such as lmo, tless, ycbv or industryshapes.")],
    out: Annotated[Path, typer.Option(help="The data set goes into OUT/NAME.")] = Path(),
    parts: Annotated[
        str | None, typer.Option(help="Such as base,models,train_pbr. Default: what scoring needs.")
    ] = None,
    only_list: Annotated[
        bool, typer.Option("--list", help="Show the parts and the licence.")
    ] = False,
    endpoint: Annotated[
        str | None, typer.Option(help="A mirror. Default: $HF_ENDPOINT, or the hub.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Fetch a BOP data set or IndustryShapes. The same command goes on after a break."""
    from sixdof.datasets.download import download_dataset, look_up

    def announce(offer: "Offer", archives: list["Archive"]) -> None:
        complain("licence", f"{offer.licence}; read the terms at {offer.page}")
        for archive in archives:
            complain("fetching", f"{archive.path}, {archive.size / 1e6:,.0f} MB")

    if only_list:
        offer = look_up(name, endpoint)
        sizes = {
            part: sum(a.size for a in offer.archives if a.part == part) for part in offer.parts
        }
        if as_json:
            return print_json({"licence": offer.licence, "page": offer.page, "bytes": sizes})
        announce(offer, [])
        rows = [
            [part, f"{size / 1e6:,.0f}", "yes" * (part in offer.default_parts())]
            for part, size in sizes.items()
        ]
        return print_table(["Part", "MB", "By default"], rows)
    with progress_bar("Downloading") as progress:
        done = download_dataset(
            name, out, words(parts or ""), endpoint=endpoint, announce=announce, progress=progress
        )
    if as_json:
        found = {"folder": str(done.folder), "licence": done.offer.licence, "parts": done.parts}
        return print_json(found | {"notes": done.notes})
    typer.echo(f"{done.folder}: {', '.join(done.parts)}")
    return print_notes(done.notes)
