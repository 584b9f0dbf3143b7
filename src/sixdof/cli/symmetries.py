"""`sixdof symmetries`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sixdof.cli.console import JsonFlag, MeshUnits, print_json, print_table, refuse_options

if TYPE_CHECKING:
    from sixdof.symmetry.finder import SymmetryReport, Turn

_MOST_ROWS = 20


def symmetries(
    context: typer.Context,
    mesh: Annotated[Path, typer.Argument(help="PLY, OBJ, STL, GLB or STEP.")],
    tolerance: Annotated[
        str | None, typer.Option(help="Like 2%, 0.5mm or bop. Default: 2%; with --check, bop.")
    ] = None,
    picture: Annotated[Path | None, typer.Option(help="Draw the axes into this picture.")] = None,
    check: Annotated[
        Path | None, typer.Option(help="Measure the mesh's entry in this models_info.json instead.")
    ] = None,
    color: Annotated[bool, typer.Option(help="Drop what the mesh's colours rule out.")] = True,
    mesh_units: MeshUnits = None,
    as_json: JsonFlag = False,
) -> None:
    """Find a mesh's rotational symmetries, for models_info.json."""
    import msgspec

    from sixdof.formats.bop_schema import ModelEntry
    from sixdof.formats.files import check_outputs
    from sixdof.formats.images import check_image_name, write_image
    from sixdof.formats.models import check_size
    from sixdof.symmetry.files import symmetries_of_file

    if check:
        refuse_options(context.params, ["picture"], "with --check")
        return _check(mesh, check, tolerance or "bop", mesh_units, as_json)
    if picture:
        check_image_name(picture)
        check_outputs([picture], [mesh])
    report = symmetries_of_file(mesh, tolerance, units=mesh_units, color=color)
    if not mesh_units:
        check_size(mesh, report.model.diameter_mm)
    if picture:
        from sixdof.report.symmetry_picture import draw_symmetries

        write_image(picture, draw_symmetries(report))
    entry = msgspec.to_builtins(ModelEntry.from_model(report.model))
    if as_json:
        entry = {"symmetries_discrete": [], "symmetries_continuous": []} | entry
        turns = {"turns": report.turns, "near_misses": report.near_misses}
        details = {name: [turn.as_dict() for turn in own] for name, own in turns.items()}
        return print_json(entry | {"tolerance_mm": report.tolerance_mm} | details)
    _print_report(report)
    typer.echo("\nIts entry for models_info.json:")
    return print_json(entry)


def _print_report(report: "SymmetryReport") -> None:
    within = f"within {report.tolerance_mm:.3g} mm"
    discrete = sum(turn.angle_deg is not None for turn in report.turns)
    if len(report.turns) > discrete:
        typer.echo(f"One continuous and {discrete} discrete symmetries {within}:")
    else:
        typer.echo(
            f"{discrete + 1} equivalent rotations {within}:"
            if discrete
            else f"No symmetry {within}."
        )
    _print_turns(report.turns)
    if report.near_misses:
        typer.echo("\nNear misses, which are left out:")
        _print_turns(report.near_misses)


def _print_turns(turns: list["Turn"]) -> None:
    from sixdof.symmetry.finder import angles_of, by_axis

    rows = [
        [
            angles_of(own),
            " ".join(f"{x:z7.4f}" for x in own[0].axis.direction),
            " ".join(f"{x:z8.2f}" for x in own[0].axis.point),
            f"{max(turn.deviation_mm for turn in own):.2f}"
            + " (colours differ)" * own[0].shows_in_color,
        ]
        for own in by_axis(turns)
    ]
    if rows:
        print_table(["Turn", "Axis", "Through (mm)", "Deviation (mm)"], rows[:_MOST_ROWS])
    if len(rows) > _MOST_ROWS:
        typer.echo(f"... and {len(rows) - _MOST_ROWS} more axes")


def _check(mesh: Path, info: Path, tolerance: str, units: str | None, as_json: bool) -> None:
    from sixdof.formats.models import read_model_with
    from sixdof.symmetry.labels import check_symmetries

    found = check_symmetries(read_model_with(mesh, info, units), tolerance)
    if as_json:
        unlisted = [turn.as_dict() for turn in found.unlisted]
        print_json(found._asdict() | {"unlisted": unlisted, "ok": not found.false_labels})
    else:
        rows = [
            [name, f"{mm:.2f}", "FALSE" if name in found.false_labels else "holds"]
            for name, mm in found.deviations_mm.items()
        ]
        print_table(["Label", "Deviation (mm)", f"Within {found.tolerance_mm:.3g} mm"], rows)
        if found.unlisted:
            typer.echo("\nSymmetries that the entry lacks:")
            _print_turns(found.unlisted)
    raise typer.Exit(bool(found.false_labels))
