import csv
import io

import numpy as np
import pytest
from hypothesis import given
from support import random_pose, seeds

from sixdof import Estimate, Results, SixdofError, read_results, write_results

HEADER = ["scene_id", "im_id", "obj_id", "score", "R", "t", "time"]
ROWS = [
    ["1", "20", "3", "0.5", "1 0 0 0 1 0 0 0 1", "1.5 -2 700.25", "0.25"],
    ["1", "21", "4", "0.75", "0 -1 0 1 0 0 0 0 1", "0.5 0 1650", "1.5"],
]
EXPECTED = [[float(word) for word in " ".join(row).split()] for row in ROWS]


def table(rows=(HEADER, *ROWS), **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n"} | dialect).writerows(rows)
    return text.getvalue()


def with_cells(change):
    return [HEADER, *([change(k, cell) for k, cell in enumerate(row)] for row in ROWS)]


def printed_array(k, cell):
    return str(np.array(cell.split(), float).reshape(-1, 3)) if k in (4, 5) else cell


SAVED = {
    "clean": table(),
    "no final newline": table().rstrip(),
    "bom and crlf": "\ufeff" + table(lineterminator="\r\n"),
    "old mac": table(lineterminator="\r"),
    "blank lines": "\n" + table(lineterminator="\n\n") + ",,,,,,\n  \n",
    "quotes": table(quoting=csv.QUOTE_ALL),
    "no header": table(ROWS),
    "padded ids": table(with_cells(lambda k, cell: cell.zfill(6) if k < 3 else cell)),
    "float ids": table(with_cells(lambda k, cell: cell + ".0" if k < 3 else cell)),
    "reordered": table([row[::-1] for row in (HEADER, *ROWS)]),
    "pandas index": table([[i, *row] for i, row in zip(["", 0, 1], (HEADER, *ROWS), strict=True)]),
    "index without header": table([[i, *row] for i, row in enumerate(ROWS)]),
    "extra column": table([[*row, "a, b"] for row in (HEADER, *ROWS)]),
    "trailing separator": table([[*row, ""] for row in (HEADER, *ROWS)]),
    "tabs": table(delimiter="\t"),
    "spaces": table().replace(",", " , "),
    "decimal comma": table(with_cells(lambda _, cell: cell.replace(".", ",")), delimiter=";"),
    "title": "sep=;\nMy method, run 3\n\n" + table(delimiter=";"),
    "letter case": table([[name.upper().replace("_", " ") for name in HEADER], *ROWS]),
    "comments": "# run 3\n" + table([HEADER, ROWS[0], ["# next"], ROWS[1]]),
    "comments that look like rows": '# columns: scene_id,im_id,obj_id,score,R,t,time\n# 2,"a" b\n'
    + table([[i, *row] for i, row in zip(["", 0, "#1", 2], (HEADER, ROWS[0], *ROWS), strict=True)]),
    "numpy header": "# " + table(),
    "joined files": table([HEADER, ROWS[0], HEADER, ROWS[1]]),
    "lists": table(
        with_cells(lambda k, cell: f"[{cell.replace(' ', ', ')}]" if k in (4, 5) else cell)
    ),
    "arrays": table(with_cells(printed_array)),
}


@pytest.mark.parametrize("form", SAVED)
def test_files_as_people_save_them(tmp_path, form):
    (tmp_path / "r").write_bytes(SAVED[form].encode())
    assert read_results(tmp_path / "r").table.tolist() == EXPECTED


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (table()[:-30], " line 3: 5 fields, expected 7"),
        (table()[:-5], " line 3: 6 fields, expected 7"),
        (table()[:-4], " line 3: time has 0 numbers"),
        (table().replace("0 0 0 1,1.5", "0 0 1,1.5"), " line 2: R has 8 numbers, expected 9"),
        (table(ROWS).replace("0 0 0 1,1.5", "0 0 1,1.5"), " line 1: R has 8 numbers"),
        (table(ROWS)[8:], " line 1"),
        (table().replace("1650", "nan"), " line 3: t holds nan"),
        (table().replace("0.75", "inf"), " line 3: score holds inf"),
        (table().replace("0.75", "high"), " line 3: score is 'high'"),
        (table().replace("1,21", "#REF!,21"), " line 3: scene_id is '#REF!'"),
        (table().replace("1,21", "1,2.5"), " line 3: im_id holds 2.5"),
        (table().replace("0.25\n", "0.25,7\n"), " line 2: 8 fields, expected 7"),
        (table().replace("0.25\n", '"0.25\n'), " line 3: .*quote"),
        (table().replace("score", "conf"), " line 1: no column score"),
        (table().replace("time", "score"), " line 1: two columns"),
        ('[{"scene_id": 1}]', " line 1: expected BOP results"),
        ("\n", ": the file is empty"),
    ],
)
def test_damage_is_named_with_its_line(tmp_path, text, message):
    (tmp_path / "r.csv").write_text(text)
    with pytest.raises(SixdofError, match=r"r\.csv" + message):
        read_results(tmp_path / "r.csv")


def test_other_encodings_are_named(tmp_path):
    (tmp_path / "r.csv").write_text(table(), "utf-16")
    with pytest.raises(SixdofError, match="UTF-8"):
        read_results(tmp_path / "r.csv")


def test_without_a_time_column_times_are_unknown(tmp_path):
    (tmp_path / "r.csv").write_text(table([row[:-1] for row in (HEADER, *ROWS)]))
    assert read_results(tmp_path / "r.csv").times.tolist() == [-1, -1]


@given(random=seeds)
def test_writing_loses_nothing(tmp_path_factory, random):
    path = tmp_path_factory.getbasetemp() / "round.csv"
    rows = [Estimate(k, 10**9, 3, random.random(), random_pose(random), 0.1) for k in range(3)]
    write_results(path, rows)
    assert path.read_text().startswith(",".join(HEADER) + "\n0,1000000000,3,")
    np.testing.assert_array_equal(read_results(path).table, Results.from_rows(rows).table)


def test_rows_dicts_and_arrays_are_the_same_results():
    pose = random_pose(np.random.default_rng(0))
    as_dict = {
        "scene_id": 1,
        "im_id": 2,
        "obj_id": 3,
        "score": 0.5,
        "R": pose.R,
        "t": pose.t[:, None],
    }
    expected = Results.from_rows([Estimate(1, 2, 3, 0.5, pose)]).table
    np.testing.assert_array_equal(Results.from_rows([as_dict]).table, expected)
    np.testing.assert_array_equal(
        Results.from_arrays(1, [2], 3, 0.5, pose.as_matrix()[None]).table, expected
    )
    with pytest.raises(SixdofError, match="row 1: t holds nan"):
        Results.from_rows([as_dict, as_dict | {"t": [0, 0, np.nan]}])
