"""`sixdof report` and `sixdof overlay`."""

from pathlib import Path
from typing import Annotated

import typer

from sixdof.cli.console import (
    ImageSize,
    JsonFlag,
    Models,
    Scheduler,
    Sensor,
    Split,
    Threads,
    parse_size,
    print_json,
    print_table,
    progress_bar,
    refuse_options,
    say,
    words,
)
from sixdof.cli.eval import OPTIONS_OF, BoxType, Task
from sixdof.cluster.connect import on_cluster
from sixdof.errors import SixdofError


def report(
    context: typer.Context,
    results: Annotated[list[Path], typer.Argument(help="A results file for each method.")],
    out: Annotated[Path, typer.Option(help="The HTML file to write.")],
    dataset: Annotated[
        list[Path] | None,
        typer.Option(help="A data set, or a folder of them. May be repeated. NOCS needs none."),
    ] = None,
    task: Annotated[Task, typer.Option(case_sensitive=False)] = Task.LOCALIZATION,
    name: Annotated[
        list[str] | None, typer.Option(help="The method's name; once for each file.")
    ] = None,
    tables: Annotated[
        Path | None, typer.Option(help="Also write each table here as CSV, Markdown and LaTeX.")
    ] = None,
    cases: Annotated[
        int, typer.Option(min=0, max=500, help="Pictures of failures for each method.")
    ] = 12,
    split: Split = None,
    sensor: Sensor = None,
    models: Models = None,
    targets: Annotated[Path | None, typer.Option(help="Another targets file.")] = None,
    bbox_type: Annotated[BoxType | None, typer.Option(help="Default: amodal.")] = None,
    vsd_delta: Annotated[float | None, typer.Option(help="As for sixdof eval.")] = None,
    image_size: ImageSize = None,
    classes: Annotated[str | None, typer.Option(help="NOCS: the names of the classes.")] = None,
    symmetric: Annotated[str | None, typer.Option(help="NOCS: those round about y.")] = None,
    threads: Threads = None,
    scheduler: Scheduler = None,
    as_json: JsonFlag = False,
) -> None:
    """Write a page that compares methods and shows why they fail."""
    from sixdof.formats.files import check_outputs
    from sixdof.report.document import make_report

    foreign = set().union(*OPTIONS_OF.values()) - OPTIONS_OF[task] - {"dataset"}
    foreign = foreign - {"split"} if task is Task.NOCS else foreign | {"symmetric"}
    refuse_options(context.params, sorted(foreign & set(context.params)), f"for the task {task}")
    if name and not (len(name) == len(results) and all(map(str.strip, name))):
        raise SixdofError(f"give --name {len(results)} times, with a name for each file")
    named: dict[str, list[Path]] = {}
    for one, file in zip(name or (), results, strict=False):
        named.setdefault(one, []).append(file)
    check_outputs([out], [*results, targets])
    with on_cluster(scheduler), progress_bar("Scoring") as progress:
        made = make_report(
            named or results,
            dataset or (),
            task.value,
            split=split,
            sensor=sensor,
            models=models,
            targets=targets,
            image_size=parse_size(image_size),
            vsd_delta_mm=vsd_delta,
            modal=bbox_type is BoxType.MODAL,
            class_names=words(classes or ""),
            symmetric=None if symmetric is None else words(symmetric),
            threads=threads,
            progress=progress,
        )
    if tables:
        check_outputs([tables / f"{table}.csv" for table in made.tables], [*results, out])
    made.write(out, cases)
    if tables:
        made.write_tables(tables)
    summary = made.as_dict()
    if as_json:
        print_json(summary | {"out": str(out)})
        return
    for chapter, said in zip(made.chapters, summary["chapters"], strict=True):
        header, *rows = ([cell.text for cell in row] for row in chapter.tables["scores"].cells)
        typer.echo(chapter.title)
        print_table(header, rows)
        for method in said["methods"]:
            for top in method["findings"][:1]:
                typer.echo(f"Top finding for {method['name']}: {top['text']} ({top['gain']:+.4f})")
        typer.echo()
    typer.echo(f"Wrote {out}")


def overlay(
    results: Annotated[Path, typer.Argument(help="A BOP results file.")],
    dataset: Annotated[Path, typer.Option(help="The data set.")],
    scene: Annotated[int, typer.Option(min=0, help="The scene's id.")],
    image: Annotated[int, typer.Option(min=0, help="The image's id.")],
    out: Annotated[Path, typer.Option(help="The picture to write: PNG, JPEG or TIFF.")],
    obj_id: Annotated[int | None, typer.Option("--object", help="Only this object.")] = None,
    split: Split = None,
    sensor: Sensor = None,
    models: Models = None,
    as_json: JsonFlag = False,
) -> None:
    """Draw one image's estimates against its ground truth."""
    from sixdof.evaluate.submissions import datasets_for
    from sixdof.formats.coco import is_coco_file
    from sixdof.formats.images import check_image_name, write_image
    from sixdof.report.comparison_picture import draw_results

    check_image_name(out)
    if is_coco_file(results):
        raise SixdofError(f"{results}: an overlay draws poses, which come as CSV")
    (opened,) = datasets_for([results], [dataset], split, sensor=sensor, models=models)
    write_image(out, draw_results(results, opened, scene, image, obj_id=obj_id))
    say(as_json, f"Wrote {out}", out=str(out))
