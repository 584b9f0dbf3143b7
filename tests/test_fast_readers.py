"""The quick readers give what the general ones give, or leave the file to them."""

import imagecodecs
import numpy as np
import pytest

import sixdof
from sixdof.evaluate.matching import find_pairs
from sixdof.formats import plain_csv
from sixdof.formats.depth_png import decode_plain

HEADER = "scene_id,im_id,obj_id,score,R,t,time\n"
ROW = "1,2,3,0.5,1 0 0 0 1 0 0 0 1,-1.5e-3 2 600,-1\n"


@pytest.mark.parametrize("rows", ["NONE", "SUB", "UP", "AVG", "PAETH", "ALL"])
@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (9, 1), (300, 401)])
def test_depth_decodes_under_every_filter(rows, shape):
    random = np.random.default_rng(0)
    for most in (3, 600, 65536):
        pixels = random.integers(most, size=shape, dtype=np.uint16)
        png = imagecodecs.png_encode(pixels, filter=imagecodecs.PNG.FILTER[rows])
        assert np.array_equal(decode_plain(png, *shape[::-1]), pixels)


def test_damaged_and_other_pngs_are_left_to_libpng():
    pixels = np.arange(35, dtype=np.uint16).reshape(5, 7) * 1000
    png = bytes(imagecodecs.png_encode(pixels))
    for at in range(8, len(png)):
        assert decode_plain(png[:at], 7, 5) is None
        assert decode_plain(png[:at] + bytes([png[at] ^ 4]) + png[at + 1 :], 7, 5) is None
    assert decode_plain(png, 7, 4) is None and decode_plain(png, 7, 6) is None
    assert decode_plain(imagecodecs.png_encode(pixels.astype(np.uint8)), 7, 5) is None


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
