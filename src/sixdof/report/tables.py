"""Tables for pages, and the same as CSV, Markdown and LaTeX. Text stays text in each."""

import csv
import io
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

Value: TypeAlias = str | int | float | None

_LATEX = {
    **{char: "\\" + char for char in "&%$#_{}"},
    **{char: f"{{{char}}}" for char in "[]*"},  # After a row's end, these would be its options.
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "°": r"\textdegree{}",
}


class Cell(NamedTuple):
    """A value with its own wording, or that leads somewhere."""

    value: Value
    text: str
    href: str | None = None


def cell(value: Value | Cell, href: str | None = None) -> Cell:
    if isinstance(value, Cell):
        return value
    text = "-" if value is None else f"{value:.4f}" if isinstance(value, float) else str(value)
    return Cell(value, text, href)


def signed(value: float | None) -> Cell:
    return cell(None) if value is None else Cell(value, f"{value:+.4f}")


def seconds(value: float | None) -> Cell:
    return cell(None) if value is None else Cell(value, f"{value:.3f}")


@dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[str | Cell]
    rows: Sequence[Sequence[Value | Cell]]
    bars: Collection[int] = ()
    """The columns of shares from 0 to 1, which a page also draws."""

    @property
    def cells(self) -> list[list[Cell]]:
        """The header, then the rows."""
        return [[cell(value) for value in row] for row in (self.header, *self.rows)]

    @property
    def numeric(self) -> list[bool]:
        body = self.cells[1:]
        return [all(not isinstance(r[k].value, str) for r in body) for k in range(len(self.header))]

    def as_csv(self) -> str:
        """Numbers in full. Text that a spreadsheet would run gets an apostrophe in front."""
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
        writer.writerows([_inert(one.value) for one in row] for row in self.cells)
        return text.getvalue()

    def as_markdown(self) -> str:
        def escape(text: str) -> str:
            return re.sub(r"[\\`*_\[\]<>|&~$@]|:(?=\S)|(?<=www)\.", r"\\\g<0>", text)

        header, *rows = self._texts(escape)
        rule = ["---:" if right else "---" for right in self.numeric]
        return "".join(f"| {' | '.join(row)} |\n" for row in (header, rule, *rows))

    def as_latex(self) -> str:
        """A `tabular` for the package booktabs."""
        texts = self._texts(lambda text: text.translate(str.maketrans(_LATEX)))
        header, *rows = [" & ".join(row) + r" \\" for row in texts]
        columns = "".join("r" if right else "l" for right in self.numeric)
        lines = [rf"\begin{{tabular}}{{{columns}}}", r"\toprule", header, r"\midrule", *rows]
        return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", ""])

    def _texts(self, escape: Callable[[str], str]) -> list[list[str]]:
        return [[escape(" ".join(one.text.split())) for one in row] for row in self.cells]


class Format(NamedTuple):
    name: str
    media_type: str
    write: Callable[[Table], str]


FORMATS = {
    "csv": Format("CSV", "text/csv", Table.as_csv),
    "md": Format("Markdown", "text/markdown", Table.as_markdown),
    "tex": Format("LaTeX", "application/x-tex", Table.as_latex),
}
"""By file ending."""


def slug(text: str) -> str:
    """For file names and anchors."""
    return "-".join(re.findall(r"[a-z0-9]+", text.lower()))


def _inert(value: Value) -> Value:
    """Where the list separator is a semicolon, a spreadsheet starts a cell after one too."""
    return (
        re.sub(r"(^|[;\t\r\n])(?=[\s\"]*[=+@-])", r"\1'", value)
        if isinstance(value, str)
        else value
    )
