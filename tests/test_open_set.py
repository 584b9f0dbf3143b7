from importlib.util import find_spec

import numpy as np
import pytest
import trimesh
from support import box, shift

import sixdof
from sixdof import Box, CategoryExample, Pose, ReferenceView, SixdofError, discover_objects
from sixdof.category.accuracy import box_error
from sixdof.category.recipe import Category
from sixdof.datasets.household import generate_shape
from sixdof.formats.images import write_depth
from sixdof.formats.nocs_dataset import REAL_CAMERA
from sixdof.geometry.solids import moved, revolve
from sixdof.geometry.surface import Surface

T_CAM_TABLE = Pose.from_axis_angle((1, 0, 0), 215, (0, 40, 750))
DRUM = moved(revolve([(0, -55), (40, -55), (40, 55), (0, 55)]), Pose.from_axis_angle((1, 0, 0), 90))


def on_table(*placed):
    """A frame, and the mask and box of each centred mesh under its turn, at its x."""
    poses = [
        T_CAM_TABLE @ shift(x, -turn.apply(mesh.vertices)[:, 1].min()) @ turn
        for mesh, turn, x in placed
    ]
    meshes = [mesh for mesh, _, _ in placed]
    true, owners, rgb = sixdof.render_color(
        [*meshes, box(1500, 0.1, 1500)], Pose.stack([*poses, T_CAM_TABLE]), REAL_CAMERA
    )
    depth = sixdof.DepthSensor().measure(true, 590, np.random.default_rng(0))
    boxes = [Box(pose, 2 * mesh.bounds[1]) for mesh, pose in zip(meshes, poses, strict=True)]
    return sixdof.Frame(REAL_CAMERA, depth, rgb), [owners == k for k in range(len(placed))], boxes


def yaw(degrees):
    return Pose.from_axis_angle((0, 1, 0), degrees)


def save(folder, name, frame, mask):
    write_depth(folder / f"{name}.png", frame.depth_mm)
    sixdof.write_image(folder / f"{name}_mask.png", mask.astype(np.uint8) * 255)
    np.savetxt(folder / "K.txt", frame.camera.K)
    return folder / f"{name}.png", folder / f"{name}_mask.png"


def test_unknown_objects_get_masks_boxes_and_their_far_sides():
    meshes = [DRUM, box(120, 70, 60)]
    frame, masks, boxes = on_table((meshes[0], yaw(0), -120), (meshes[1], yaw(25), 100))
    found = sorted(
        discover_objects(frame.depth_mm, frame.camera, rgb=frame.rgb), key=lambda one: one.pose.t[0]
    )
    assert [(one.category, one.symmetry) for one in found] == [
        ("unknown", "round"),
        ("unknown", "half turn"),
    ]
    assert sixdof.box_iou(*found[1].box, *boxes[1]) > 0.8
    for one, mesh, mask, true in zip(found, meshes, masks, boxes, strict=True):
        assert (one.mask & mask).sum() / (one.mask | mask).sum() > 0.85
        np.testing.assert_allclose(one.size_mm, true.size_mm, atol=8)
        assert trimesh.Trimesh(one.mesh.vertices, one.mesh.faces).is_watertight
        # A gripper closes on the guessed side too.
        guessed = (true.pose.inverse() @ one.pose).apply(one.mesh.vertices[~one.mesh.seen])
        assert Surface(mesh).nearest(guessed)[0].mean() < 3
        assert 0.25 < one.score < 0.6


def test_a_mug_stays_hollow():
    mug = generate_shape("mug", np.random.default_rng(1))
    frame, (mask,), _ = on_table((mug, yaw(0), 0))
    (found,) = discover_objects(frame.depth_mm, frame.camera, mask)
    assert (
        trimesh.Trimesh(found.mesh.vertices, found.mesh.faces).volume < 0.5 * found.size_mm.prod()
    )
    assert found.size_mm[0] == pytest.approx(2 * mug.bounds[1, 0], abs=12)


def test_discovery_from_the_command_line(cli, tmp_path):
    frame, (mask,), _ = on_table((DRUM, yaw(0), 0))
    depth, marked = save(tmp_path, "frame", frame, mask)
    command = "discover", "--depth", depth, "--camera", tmp_path / "K.txt"
    (found,) = cli(*command, "--out", tmp_path / "things", "--json").json["objects"]
    assert found["category"] == "unknown"
    np.testing.assert_allclose(
        np.ptp(sixdof.read_mesh(found["mesh"]).bounds, axis=0), found["size_mm"], atol=6
    )
    write_depth(depth, frame.depth_mm * mask)
    assert "the table must be in view" in cli(*command, "--mask", marked).error
    assert cli(*command, "--json").json["objects"] == []


@pytest.mark.parametrize(
    ("category", "shown", "turn"),
    [
        (
            Category("can", round=True, reversible=True),
            yaw(0),
            Pose.from_axis_angle((0.3, 0, 1), 90),
        ),
        (Category("bowl", round=True), yaw(0), Pose.from_axis_angle((1, 0, 1), 35)),
        (Category("laptop"), yaw(-80), yaw(-55)),
        (Category("mug"), yaw(-20), yaw(160)),
    ],
    ids=lambda value: getattr(value, "name", ""),
)
def test_one_example_gives_the_box_of_another_instance(category, shown, turn):
    random, right = np.random.default_rng(2), 0
    for _ in range(4):
        frame, (mask,), (given,) = on_table((generate_shape(category.name, random), shown, 0))
        example = CategoryExample(ReferenceView(frame, mask, given.pose), given.size_mm)
        frame, (mask,), (true,) = on_table((generate_shape(category.name, random), turn, 40))
        error = box_error(example.match(frame.depth_mm, frame.camera, mask).box, true, category)
        right += error.degrees < 20 and error.millimetres < 40
    assert right >= 3


@pytest.mark.parametrize("dinov2", [False, True])
def test_matching_from_the_command_line(cli, tmp_path, dinov2):
    if dinov2 and not find_spec("transformers"):
        pytest.skip("the extra 'dinov2' is not installed")
    tall = DRUM.with_vertices(DRUM.vertices * (0.8, 1.4, 0.8))
    frame, masks, boxes = on_table((DRUM, yaw(0), -100), (tall, yaw(0), 100))
    depth, first = save(tmp_path, "a", frame, masks[0])
    sixdof.write_image(tmp_path / "rgb.png", frame.rgb)
    np.savetxt(tmp_path / "pose.txt", boxes[0].pose.as_matrix())
    command = [
        "category",
        "match",
        "--ref-depth",
        depth,
        "--ref-mask",
        first,
        "--ref-pose",
        tmp_path / "pose.txt",
    ]
    command += [
        "--depth",
        depth,
        "--camera",
        tmp_path / "K.txt",
        "--mask",
        save(tmp_path, "b", frame, masks[1])[1],
    ]
    command += [
        "--dinov2",
        "--rgb",
        tmp_path / "rgb.png",
        "--ref-rgb",
        tmp_path / "rgb.png",
    ] * dinov2
    (found,) = cli(*command, "--ref-size", "80x110x80", "--category", "drum", "--json").json[
        "objects"
    ]
    assert found["category"] == "drum"
    np.testing.assert_allclose(found["size_mm"], boxes[1].size_mm, rtol=0.15)
    np.testing.assert_allclose(found["t_mm"], boxes[1].pose.t, atol=8)
    assert "lies in the given box" in cli(*command, "--ref-size", "0.08,0.11,0.08").error
    assert "check the size" in cli(*command, "--ref-size", "800,1100,800").error
    assert "three lengths" in cli(*command, "--ref-size", "80").error


def test_a_colour_image_of_another_size_is_named():
    frame, *_ = on_table((DRUM, yaw(0), 0))
    with pytest.raises(SixdofError, match="colour"):
        sixdof.discover_objects(frame.depth_mm, frame.camera, rgb=np.zeros((9, 9, 3), np.uint8))


def test_an_example_needs_its_pose():
    frame, (mask,), _ = on_table((DRUM, yaw(0), 0))
    with pytest.raises(SixdofError, match="needs a pose"):
        CategoryExample(ReferenceView(frame, mask), (80, 110, 80))
