"""BOP's results CSV, as programs, pandas and spreadsheets save it."""

import csv
import os
import re
from array import array
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from sixdof.errors import SixdofError, located
from sixdof.formats.files import StrPath, checked_path, replacing
from sixdof.formats.plain_csv import read_plain_table
from sixdof.formats.results import COLUMNS, Estimate, Results

ResultsLike: TypeAlias = Results | StrPath | Iterable[Estimate | Mapping[str, Any]]
"""`Results`, the path of a CSV file, or rows as `Results.from_rows` takes them."""

_SEPARATORS = ",;\t|"
_LINES_BEFORE_HEADER = 100
_LONGEST_LINE = 2**18
_OTHER_SPELLINGS = {"imageid": "imid", "objectid": "objid"}
_BRACKETS = str.maketrans("[]()", "    ")
# No title starts with two ids, or holds a dozen numbers.
_DAMAGED_ESTIMATE = re.compile(r'[\s"]*+\d++[\s"]*+[,;\t|][\s"]*+\d|(?:\D*+\d++){12}')
_OFFICIAL_NAME = re.compile(r"[^_]+_([a-z0-9]+)-([a-z0-9]+)(?:-([a-z0-9]+))?(?:[_.]|$)")


class _Layout(NamedTuple):
    separator: str
    columns: dict[str, int]
    width: int
    first_line: int
    """The index of the header, or without one of the first estimate."""


def read_results(path: StrPath) -> Results:
    """Read a results file. Any damaged row is an error that names its line."""
    with located(path):
        plain = read_plain_table(checked_path(path))
    if plain is not None:
        return Results(plain, str(path), np.arange(2, len(plain) + 2))
    values, lines = array("d"), array("q")
    for line, row in _rows(str(path), _text_lines(path)):
        values.extend(row)
        lines.append(line)
    table = np.frombuffer(values).reshape(-1, sum(COLUMNS.values()))
    return Results(table, str(path), np.array(lines))


def write_results(path: StrPath, results: ResultsLike) -> None:
    """Write the file that BOP's server takes. Every number reads back unchanged."""
    table = as_results(results).table
    with replacing(path) as partial, partial.open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(COLUMNS)
        for row in map(np.ndarray.tolist, table):
            R, t = (" ".join(map(repr, part)) for part in (row[4:13], row[13:16]))
            writer.writerow([*map(int, row[:3]), row[3], R, t, row[16]])


def as_results(value: ResultsLike) -> Results:
    if isinstance(value, Results):
        return value
    return read_results(value) if isinstance(value, str | os.PathLike) else Results.from_rows(value)


def parse_results_name(path: StrPath) -> tuple[str | None, str | None]:
    """The data set and split folder in a name like `method_tless-test-kinect.csv`, if it is one."""
    if match := _OFFICIAL_NAME.match(Path(path).name.lower()):
        return match[1], "_".join(filter(None, match.groups()[1:]))
    return None, None


def result_name(path: StrPath) -> str:
    """Without its ending, which in an official name starts at the first dot after the method."""
    name = Path(path).name
    if parse_results_name(name)[0]:
        method, _, rest = name.partition("_")
        return f"{method}_{rest.partition('.')[0]}"
    return Path(name.removesuffix(".gz")).stem


def _text_lines(path: StrPath) -> Iterator[str]:
    with located(path), checked_path(path).open(encoding="utf-8-sig", newline="") as file:
        for number, line in enumerate(iter(lambda: file.readline(_LONGEST_LINE + 1), ""), 1):
            if len(line) > _LONGEST_LINE:
                raise SixdofError(
                    f"line {number} has over {_LONGEST_LINE:,} characters; expected BOP results, "
                    f"with columns {','.join(COLUMNS)}"
                )
            yield "\n" if _is_comment(line) else line


def _is_comment(line: str) -> bool:
    """Not a header that NumPy wrote, nor a spreadsheet's error value."""
    if not line.startswith("#") or re.match(r"#(N/A|[A-Z/0]+[!?])", line):
        return False
    return (
        len(_header_columns(re.split(f"[{_SEPARATORS}]", line))) < len(COLUMNS) - 1 or ":" in line
    )


def _rows(source: str, text: Iterator[str]) -> Iterator[tuple[int, list[float]]]:
    """Each estimate's line number and numbers."""
    start = list(islice(text, _LINES_BEFORE_HEADER))
    layout = _find_layout(source, start)
    body = chain(start[layout.first_line :], text)
    reader = csv.reader(body, delimiter=layout.separator, skipinitialspace=True, strict=True)
    try:
        for cells in reader:
            line = layout.first_line + reader.line_num
            try:
                yield line, _row_numbers(cells, layout)
            except SixdofError as error:
                # Pass over blank rows and the header, which joined files repeat.
                blank = not "".join(cells).strip()
                if not blank and _header_columns(cells) != layout.columns:
                    raise SixdofError(f"{source} line {line}: {error}") from None
    except csv.Error as error:
        line = layout.first_line + reader.line_num
        raise SixdofError(f"{source} line {line}: {error}; is a quote left open?") from None


def _find_layout(source: str, lines: list[str]) -> _Layout:
    """Look for the header or the first estimate, below any title and with any separator."""
    for index, line in enumerate(lines):
        for separator in _SEPARATORS:
            try:
                cells = next(csv.reader(lines[index:], delimiter=separator, skipinitialspace=True))
            except csv.Error:
                continue
            columns = _header_columns(cells)
            if len(columns) >= 3:
                _check_header(f"{source} line {index + 1}", cells, columns)
            if len(columns) >= 3 or (columns := _columns_by_shape(cells)):
                return _Layout(separator, columns, _filled_width(cells), index)
        if _DAMAGED_ESTIMATE.match(line):
            separator = max(_SEPARATORS, key=line.count)
            return _Layout(separator, {name: k for k, name in enumerate(COLUMNS)}, 7, index)
    if not "".join(lines).strip():
        raise SixdofError(f"{source}: the file is empty")
    raise SixdofError(f"{source} line 1: expected BOP results, with columns {','.join(COLUMNS)}")


def _plain(name: str) -> str:
    letters = re.sub(r"[\W_]", "", name.lower())
    return _OTHER_SPELLINGS.get(letters, letters)


def _header_columns(cells: list[str]) -> dict[str, int]:
    names = list(map(_plain, cells))
    return {name: names.index(_plain(name)) for name in COLUMNS if _plain(name) in names}


def _check_header(place: str, cells: list[str], columns: dict[str, int]) -> None:
    names = list(map(_plain, cells))
    for name in COLUMNS:
        if name not in columns and name != "time":
            raise SixdofError(f"{place}: no column {name}; expected {','.join(COLUMNS)}")
        if names.count(_plain(name)) > 1:
            raise SixdofError(f"{place}: two columns are named {name}; remove one")


def _columns_by_shape(cells: list[str]) -> dict[str, int]:
    """Without a header: BOP's order, placed by the cell of 9 numbers with one of 3 behind it."""
    counts = [len(_words(cell, 9)) for cell in cells]
    for k in range(4, len(cells) - 1):
        if counts[k] == 9 and len(_words(cells[k + 1], 3)) == 3:
            places = range(k - 4, _filled_width(cells))
            return dict(zip(COLUMNS, places, strict=False))
    return {}


def _filled_width(cells: list[str]) -> int:
    return max((k + 1 for k, cell in enumerate(cells) if cell.strip()), default=0)


def _row_numbers(cells: list[str], layout: _Layout) -> list[float]:
    if len(cells) <= max(layout.columns.values()):
        raise SixdofError(f"{len(cells)} fields, expected {layout.width}; is the row cut short?")
    if len(cells) > layout.width and _filled_width(cells) > layout.width:
        raise SixdofError(f"{_filled_width(cells)} fields, expected {layout.width}")
    values: list[float] = []
    for name, count in COLUMNS.items():
        cell = cells[layout.columns[name]] if name in layout.columns else "-1"
        try:
            parsed = list(map(float, cell.split()))
        except ValueError:
            parsed = _decorated_numbers(name, cell, count)
        if len(parsed) != count:
            raise SixdofError(f"{name} has {len(parsed)} numbers, expected {count}")
        values += parsed
    return values


def _decorated_numbers(name: str, cell: str, count: int) -> list[float]:
    try:
        # In an id, a comma would mark thousands.
        return list(map(float, [cell] if name.endswith("_id") else _words(cell, count)))
    except ValueError:
        raise SixdofError(f"{name} is {cell[:60]!r}, expected {count} plain number(s)") from None


def _words(cell: str, count: int) -> list[str]:
    """The numbers of a cell that may be a printed list or array, or use the decimal comma."""
    words = [word.strip(",") for word in cell.translate(_BRACKETS).split()]
    if len(words) == count and "." not in cell:
        return [word.replace(",", ".") for word in words]
    return " ".join(words).replace(",", " ").split() if count > 1 else words
