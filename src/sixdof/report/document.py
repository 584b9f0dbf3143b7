"""The report: one HTML file that needs nothing else."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from importlib.metadata import version
from pathlib import Path
from statistics import fmean
from typing import Any

from sixdof.analysis.causes import Cause
from sixdof.analysis.study import Options, studies
from sixdof.errors import SixdofError
from sixdof.formats.files import StrPath, check_outputs, write_bytes
from sixdof.formats.layout import folder_name
from sixdof.formats.results_csv import parse_results_name, result_name
from sixdof.report import wording
from sixdof.report.chapter import Chapter
from sixdof.report.gallery import close_ups
from sixdof.report.pages import environment
from sixdof.report.tables import FORMATS, Table, Value, slug

MOST_FILES, MOST_CASES = 200, 500


@dataclass(frozen=True, eq=False)
class Report:
    """A chapter for each data set. Make it with `make_report`."""

    chapters: list[Chapter]
    threads: int | None = None

    @cached_property
    def tables(self) -> dict[str, Table]:
        """By name: `scores`, `causes` and so on; with several chapters, behind the chapter's."""
        tables = {"overall": overall} if (overall := self._overall()) else {}
        for chapter in self.chapters:
            tables |= {self.prefix(chapter) + name: one for name, one in chapter.tables.items()}
        return tables

    def _overall(self) -> Table | None:
        """For the methods that have the same kind of score on each of several data sets."""
        parts = [chapter.study for chapter in self.chapters]
        kinds = {(one.task, one.measure) for one in parts}
        if (
            len(kinds) > 1
            or not len({one.label.partition("/")[0] for one in parts}) == len(parts) > 1
        ):
            return None
        scores = [{method.name: method.trial.score() for method in one.methods} for one in parts]
        everywhere = [name for name in scores[0] if all(name in own for own in scores)]
        each = {name: [own[name] for own in scores] for name in everywhere}
        ranked = sorted(each, key=lambda name: -fmean(each[name]))
        rows: list[list[Value]] = [[name, fmean(each[name]), *each[name]] for name in ranked]
        header = ["Method", f"Mean {parts[0].measure}", *(one.label for one in parts)]
        return Table("Mean over data sets", header, rows, bars=[1]) if rows else None

    def prefix(self, chapter: Chapter) -> str:
        if len(self.chapters) == 1:
            return ""
        return (
            f"{self.chapters.index(chapter) + 1}-{slug(chapter.study.label)}-{chapter.study.task}-"
        )

    def as_dict(self) -> dict[str, Any]:
        """What `sixdof report --json` prints."""
        return {"chapters": [chapter.as_dict() for chapter in self.chapters]}

    def as_html(self, cases: int = 12) -> str:
        """The page, with pictures of so many `cases` of failure for each method."""
        if not 0 <= cases <= MOST_CASES:
            raise SixdofError(f"the number of cases is {cases}, expected 0 to {MOST_CASES}")
        return (
            environment()
            .get_template("report.html")
            .render(
                report=self,
                close_ups=partial(close_ups, count=cases, threads=self.threads),
                wording=wording,
                Cause=Cause,
                version=version("sixdof"),
            )
        )

    def write(self, path: StrPath, cases: int = 12) -> None:
        write_bytes(path, self.as_html(cases).encode(errors="replace"))

    def write_tables(self, folder: StrPath) -> None:
        """Each table as NAME.csv, NAME.md and NAME.tex."""
        files = {
            Path(folder, f"{name}.{ending}"): form.write(table)
            for name, table in self.tables.items()
            for ending, form in FORMATS.items()
        }
        check_outputs(files)
        for path, text in files.items():
            write_bytes(path, text.encode(errors="replace"))


def make_report(
    results: StrPath | Sequence[StrPath] | Mapping[str, StrPath | Sequence[StrPath]],
    dataset: StrPath | Sequence[StrPath] = (),
    task: str = "localization",
    **options: Any,
) -> Report:
    """Score and diagnose each results file, which is one method. A mapping gives their names,
    and may hold a method's file for each of several data sets.

    `dataset` and `task` are as for `sixdof eval`, and so are the `options`: `split`, `sensor`,
    `models`, `targets`, `image_size`, `vsd_delta_mm`, `modal`, `class_names`, `symmetric`,
    `threads` and `progress`.
    """
    named = results if isinstance(results, Mapping) else {"": results}
    given = [(name, file) for name, own in named.items() for file in _paths(own)]
    files = [file for _, file in given]
    if not 0 < len(files) <= MOST_FILES:
        raise SixdofError(f"{len(files)} results files given, expected 1 to {MOST_FILES}")
    if twice := next((file for k, file in enumerate(files) if file in files[:k]), None):
        raise SixdofError(f"{twice}: this file is given twice")
    names = [name for name, _ in given] if isinstance(results, Mapping) else _names(files)
    settings = Options(**options)
    found = studies(dict(zip(files, names, strict=True)), _paths(dataset), task, settings)
    if not (chapters := [Chapter(study) for study in found]):
        raise SixdofError(f"{files[0]}: there are no boxes or masks in it")
    return Report(chapters, settings.threads)


def _paths(given: StrPath | Sequence[StrPath]) -> list[Path]:
    return [Path(one) for one in ([given] if isinstance(given, str | os.PathLike) else given)]


def _names(files: list[Path]) -> list[str]:
    """The shortest kind of name that tells apart the files for one data set."""
    datasets = [parse_results_name(file)[0] for file in files]
    whole = [folder_name(file) if file.is_dir() else result_name(file) for file in files]
    short = [n.partition("_")[0] if its else n for n, its in zip(whole, datasets, strict=True)]
    placed = [f"{folder_name(file.parent)}/{n}" for file, n in zip(files, whole, strict=True)]
    for names in (short, whole, placed):
        if len(set(zip(names, datasets, strict=True))) == len(files):
            return names
    return [str(file) for file in files]
