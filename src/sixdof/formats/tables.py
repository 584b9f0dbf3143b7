"""Tables of numbers as CSV."""

import csv

from sixdof.arrays import Table
from sixdof.formats.files import StrPath, replacing

_ROWS_AT_ONCE = 10_000


def write_table(path: StrPath, table: Table) -> None:
    """Write columns of numbers. Booleans become 0 and 1."""
    columns = [column.astype(int) if column.dtype == bool else column for column in table.values()]
    with replacing(path) as partial, partial.open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(table)
        for start in range(0, len(columns[0]), _ROWS_AT_ONCE):
            chunk = [column[start : start + _ROWS_AT_ONCE].tolist() for column in columns]
            writer.writerows(zip(*chunk, strict=True))
