"""The quick readers give what the general ones give, or leave the file to them."""

import numpy as np
import pytest

import sixdof
from sixdof.evaluate.matching import find_pairs
from sixdof.formats import plain_csv

HEADER = "scene_id,im_id,obj_id,score,R,t,time\n"
ROW = "1,2,3,0.5,1 0 0 0 1 0 0 0 1,-1.5e-3 2 600,-1\n"


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_plain_results_read_as_row_by_row(tmp_path, monkeypatch, end):
    monkeypatch.setattr(plain_csv, "_BLOCK_BYTES", 777)
    random, plain, spaced = np.random.default_rng(0), tmp_path / "a.csv", tmp_path / "b.csv"
    values = random.normal(size=(200, 12)) * 10.0 ** random.integers(-30, 30, (200, 12))
    poses = sixdof.Pose(values[:, :9].reshape(-1, 3, 3), values[:, 9:])
    results = sixdof.Results.from_arrays(1, np.arange(200), 2**53, random.random(200), poses)
    sixdof.write_results(plain, results)
    text = plain.read_text().replace("\n", end)
    spaced.write_bytes(text.replace(",", ", ").encode())
    for content in (text, text.strip()):
        plain.write_bytes(content.encode())
        assert np.array_equal(plain_csv.read_plain_table(plain), results.table)
    assert np.array_equal(sixdof.read_results(plain).lines, sixdof.read_results(spaced).lines)


@pytest.mark.parametrize(
    "row",
    [
        "\n",
        ROW.replace("0.5", ""),
        ROW.replace("0.5", "1e999"),
        ROW.replace("0.5", "nan"),
        ROW.replace("1,-1.5e-3 2", "1 -1.5e-3,2"),
        ROW[:-9],
    ],
)
def test_unusual_rows_are_left_to_the_general_reader(tmp_path, row):
    (path := tmp_path / "r.csv").write_text(HEADER + ROW + row + ROW)
    assert plain_csv.read_plain_table(path) is None


def test_pairs_of_ids_are_found_as_in_a_dict():
    random = np.random.default_rng(0)
    known = random.permutation(np.unique(2**53 - random.integers(40, size=(500, 2)), axis=0))
    wanted = 2**53 - random.integers(45, size=(40_000, 2))
    index_of = {tuple(pair): k for k, pair in enumerate(known.tolist())}
    expected = [index_of.get(tuple(pair), -1) for pair in wanted.tolist()]
    assert find_pairs(*known.T, *wanted.T).tolist() == expected
