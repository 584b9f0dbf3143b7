"""Depth images, cameras and poses as people save them."""

import numpy as np
import pytest
import tifffile
from PIL import Image

from sixdof import SixdofError, read_camera, read_depth, read_rgb
from sixdof.formats.camera_file import read_pose
from sixdof.formats.images import read_image_size

DEPTH = np.arange(300, 300 + 48 * 64).reshape(48, 64)
K = np.array([[1572.5, 0, 325.25], [0, 1573, 242], [0, 0, 1]])
POSE = "1,0,0,12.5\n0,1,0,-3\n0,0,1,700\n0,0,0,1\n"


@pytest.mark.parametrize("dtype", ["u2", "i4", "f4", "f8"])
@pytest.mark.parametrize(
    "options", [{}, {"byteorder": ">", "compression": "lzw"}, {"bigtiff": True, "tile": (16, 16)}]
)
def test_tiff_depth_of_any_number_type_and_layout(tmp_path, dtype, options):
    tifffile.imwrite(tmp_path / "d.tif", DEPTH.astype(dtype), **options)
    np.testing.assert_array_equal(read_depth(tmp_path / "d.tif"), DEPTH)
    assert read_image_size(tmp_path / "d.tif") == (64, 48)


def test_png_depth_whose_zero_is_marked_transparent(tmp_path):
    Image.fromarray(DEPTH.astype(np.uint16)).save(tmp_path / "d.png", transparency=0)
    np.testing.assert_array_equal(read_depth(tmp_path / "d.png"), DEPTH)


@pytest.mark.parametrize("array", [np.array(3.0), DEPTH[0], DEPTH[:0]])
def test_an_array_that_is_no_image_is_refused(tmp_path, array):
    np.save(tmp_path / "d.npy", array)
    with pytest.raises(SixdofError, match=r"d\.npy: .*(shape|size)"):
        read_depth(tmp_path / "d.npy")


def test_postscript_is_never_run(tmp_path):
    Image.new("RGB", (4, 4)).save(tmp_path / "a.png", "EPS")
    with pytest.raises(SixdofError, match="PostScript"):
        read_rgb(tmp_path / "a.png")


@pytest.mark.parametrize(
    "text",
    [
        repr(K),
        f"K = {K.tolist()}",
        "K = [1572.5, 0, 325.25; 0, 1573, 242; 0, 0, 1];",
        "Camera 2, in px.\r1572,5;0;325,25\r0;1573;242\r0;0;1",
        "K [px]\n1572.5,0,325.25\n\n0,1573,242 # y\n0,0,1",
    ],
)
def test_a_matrix_as_programs_and_spreadsheets_print_it(tmp_path, text):
    (tmp_path / "K").write_bytes(text.encode())
    np.testing.assert_array_equal(read_camera(tmp_path / "K").camera, K)


@pytest.mark.parametrize(
    ("read", "text", "message"),
    [
        (read_camera, "1,572 0 325\n0 1,573 242\n0 0 1", "decimal points"),
        (read_camera, '{\n"fx": 1,\n"fy": NaN}', "line 3: .*'NaN"),
        (read_camera, "1e-300 0 325 0 573 242 0 0 1", "expected fx"),
        (read_camera, '{"depth_scale": 1e39}', "depth_scale"),
        (read_pose, POSE.replace("12.5", "n/a"), "no pose"),
        (read_pose, "1,0,0,\n0,1,0,\n0,0,1,\n0,0,0,", "no pose"),
    ],
)
def test_an_unclear_matrix_is_refused(tmp_path, read, text, message):
    (tmp_path / "m").write_text(text)
    with pytest.raises(SixdofError, match=message):
        read(tmp_path / "m")
