import json

import numpy as np
import pytest
import trimesh
from hypothesis import given, settings
from PIL import Image
from support import box, random_pose, seeds

import sixdof
from sixdof import Mesh, SixdofError, find_symmetries
from sixdof.datasets import parts
from sixdof.geometry.remesh import bisected, evaluation_mesh, scattered
from sixdof.geometry.solids import circle, extrude, join, moved, painted, revolve
from sixdof.geometry.surface import Surface


def cylinder(steps=48, radius=20):
    return revolve([(0, 0), (radius, 0), (radius, 70), (0, 70)], steps)


def of_trimesh(shape):
    return Mesh(shape.vertices * 40, shape.faces)


def counts(report):
    """Axes, and discrete rotations with the identity."""
    return len(report.model.symmetries.continuous), len(report.model.symmetries.discrete) + 1


SHAPES = {
    "cuboid": (box(30, 50, 80), (0, 4)),
    "square bar": (box(30, 30, 80), (0, 8)),
    "cube": (box(), (0, 24)),
    "cylinder": (cylinder(), (1, 2)),
    "coarse cylinder": (cylinder(20), (1, 2)),
    "rod": (of_trimesh(trimesh.creation.cylinder(0.075, 2.5)), (1, 2)),
    "stub": (of_trimesh(trimesh.creation.cylinder(0.3, 0.375, 68)), (1, 2)),
    "needle": (of_trimesh(trimesh.creation.cylinder(0.05, 10)), (1, 2)),
    "shallow gear": (extrude(circle(np.tile((40, 46, 46, 40), 17), 68), 10), (0, 34)),
    "flange": (parts.flange().mesh, (1, 1)),
    "gear": (parts.gear(17).mesh, (0, 17)),
    "fine gear": (parts.gear(48).mesh, (0, 48)),
    "flat gear": (extrude(circle(np.tile((30, 40, 40, 30), 11), 44), 10), (0, 22)),
    "nut": (extrude(circle(20, 6), 14, [circle(9, 36)]), (0, 12)),
    "icosahedron": (of_trimesh(trimesh.creation.icosahedron()), (0, 60)),
    "bracket": (parts.bracket().mesh, (0, 1)),
    "sheet": (
        Mesh([(0, 0, 0), (80, 0, 0), (80, 50, 0), (0, 50, 0)], [(0, 1, 2), (0, 2, 3)]),
        (0, 4),
    ),
}


@pytest.mark.parametrize("name", SHAPES)
@settings(max_examples=4)
@given(random=seeds)
def test_known_shapes_in_any_position(name, random):
    mesh, expected = SHAPES[name]
    mesh = moved(mesh, random_pose(random, spread=900))
    report = find_symmetries(mesh)
    assert counts(report) == expected
    assert all(turn.deviation_mm < 0.005 * mesh.diameter_mm for turn in report.turns)
    moves = report.model.symmetries.poses[::7]
    assert Surface(mesh).farthest(moves, mesh.vertices) < 0.005 * mesh.diameter_mm


@pytest.mark.parametrize("kind", parts.PART_KINDS)
@pytest.mark.parametrize("seed", range(3))
def test_generated_parts_have_the_symmetries_that_they_state(kind, seed):
    model = sixdof.generate_part(kind, seed)
    assert max(sixdof.check_symmetries(model).deviations_mm.values(), default=0) < 0.1
    assert len(find_symmetries(model.mesh, "0.5%").model.symmetries.poses) == len(
        model.symmetries.poses
    )


@given(random=seeds)
def test_distances_are_those_to_the_nearest_triangle(random):
    mesh = Mesh(random.normal(0, 30, (40, 3)), random.integers(40, size=(30, 3)))
    points, triangles = random.normal(0, 50, (25, 3)), mesh.vertices[mesh.faces]
    solid = trimesh.triangles.area(triangles) > 0
    mesh, triangles = Mesh(mesh.vertices, mesh.faces[solid]), triangles[solid]
    expected = [
        np.linalg.norm(
            trimesh.triangles.closest_point(triangles, [p] * len(triangles)) - p, axis=1
        ).min()
        for p in points
    ]
    np.testing.assert_allclose(Surface(mesh).nearest(points)[0], expected, atol=1e-6)


def test_a_small_feature_is_a_near_miss_unless_the_tolerance_is_bops():
    pinned = join(parts.flange().mesh, moved(box(5, 5, 10), (29, 0, 12)))
    tight = find_symmetries(pinned)
    assert counts(tight) == (0, 1)
    assert any(t.angle_deg is None and 5 < t.deviation_mm < 7 for t in tight.near_misses)
    assert counts(find_symmetries(pinned, "bop"))[0] == 1


def test_the_tolerance_is_kept_to_closely():
    mesh = box(50, 52, 100)  # A quarter turn moves each corner 1 mm off.
    assert counts(find_symmetries(mesh, "0.95mm")) == (0, 4)
    assert counts(find_symmetries(mesh, "1.05 mm")) == (0, 8)


def test_a_ball_is_covered_by_an_axis_and_its_tilts():
    model = find_symmetries(moved(of_trimesh(trimesh.creation.icosphere(3)), 99)).model
    turn = random_pose(np.random.default_rng(0)).R
    pose = sixdof.Pose(turn, 99 - turn @ (99, 99, 99))
    assert sixdof.mssd(pose, sixdof.Pose.identity(), model) < 0.1 * model.diameter_mm


def dense(mesh):
    corners = bisected(mesh.vertices[mesh.faces], 4, 50_000).reshape(-1, 3)
    return Mesh(corners, np.arange(len(corners)).reshape(-1, 3))


def test_colours_rule_out_only_what_they_show():
    cube, can = dense(box()), dense(cylinder())
    one_red_face = painted(cube, np.where(cube.vertices[:, 2:] > 19.9, (200, 0, 0), 150))
    report = find_symmetries(one_red_face)
    assert counts(report) == (0, 4)
    assert all(turn.shows_in_color for turn in report.near_misses)
    assert counts(find_symmetries(one_red_face, color=False)) == (0, 24)
    assert counts(find_symmetries(painted(can, np.where(can.vertices[:, 2:] > 50, 20, 220)))) == (
        1,
        1,
    )
    striped = np.where((np.abs(can.vertices[:, :1]) > 15) & (can.vertices[:, 2:] > 20), 20, 220)
    assert counts(find_symmetries(painted(can, striped))) == (0, 2)
    shaded = 150 + np.random.default_rng(0).integers(-25, 25, can.vertices.shape)
    assert counts(find_symmetries(painted(can, shaded))) == (1, 2)


@pytest.mark.parametrize("suffix", [".obj", ".glb"])
def test_a_print_between_the_vertices_counts(tmp_path, suffix):
    shape, picture = trimesh.creation.box((30, 50, 80)), Image.new("RGB", (64, 64), "white")
    picture.paste("black", (8, 8, 24, 24))
    shape.visual = trimesh.visual.TextureVisuals(
        uv=shape.vertices[:, 1:] / (50, 80) + 0.5, image=picture
    )
    shape.export(tmp_path / f"box{suffix}")
    assert counts(sixdof.symmetries_of_file(tmp_path / f"box{suffix}")) == (0, 1)
    assert counts(sixdof.symmetries_of_file(tmp_path / f"box{suffix}", color=False)) == (0, 4)


def test_the_command_prints_an_entry_that_checks_and_draws(cli, tmp_path):
    mesh, info = tmp_path / "part.ply", tmp_path / "models_info.json"
    sixdof.write_mesh(mesh, moved(cylinder(), random_pose(np.random.default_rng(0))))
    entry = cli("symmetries", mesh, "--json", "--picture", tmp_path / "axes.png").json
    assert entry["diameter"] == pytest.approx(np.hypot(40, 70))
    assert [len(entry[f"symmetries_{kind}"]) for kind in ("continuous", "discrete")] == [1, 1]
    assert sixdof.read_rgb(tmp_path / "axes.png").shape == (344, 600, 3)
    assert json.loads(cli("symmetries", mesh).out.splitlines()[-1]).items() <= entry.items()

    info.write_text(json.dumps({"3": entry}))
    assert cli("symmetries", mesh, "--check", info, "--json").json["ok"]
    entry["symmetries_continuous"][0]["offset"][0] += 40
    info.write_text(json.dumps(entry))
    outcome = cli("symmetries", mesh, "--check", info)
    assert outcome.status == 1
    assert "FALSE" in outcome.out and "lacks" in outcome.out


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ('{"symmetries_discrete": [], "symmetries_discrete": []}', "appears twice"),
        ('{"symmetries_discrete": [[-1,0,0,0, 0,1,0,0, 0,0,1,0, 0,0,0,1]]}', "mirrored"),
        ('{"symmetries_discrete": [[0,0,1,0]]}', "quaternion"),
        ('{"symmetries_discrete": [[1,0,0, 0,1,0, 0,0,1]]}', "9 numbers, expected 16"),
        ('{"symmetries_discrete": [1,0,0,0, 0,1,0,0, 0,0,1,0, 0,0,0,1]}', "array"),
        ('{"symmetries_continuous": [{"axis": [0, 1]}]}', "2 numbers, expected 3"),
    ],
)
def test_misspelt_entries_are_refused_everywhere(cli, dataset, results, entry, message):
    info = dataset / "models_eval/models_info.json"
    info.write_text(f'{{"1": {entry}, "2": {{}}, "5": {{}}}}')
    assert message in cli("symmetries", info.with_name("obj_000001.ply"), "--check", info).error
    assert message in cli("eval", results, "--dataset", dataset).error
    assert message in cli("dataset", "check", dataset).out


@pytest.mark.parametrize(
    ("text", "mm"), [("2%", 2), (0.03, 3), ("0,5 mm", 0.5), ("4", 4), ("BOP", 15)]
)
def test_tolerances_as_people_type_them(text, mm):
    assert find_symmetries(box(36, 48, 80), text).tolerance_mm == pytest.approx(mm)


@pytest.mark.parametrize("text", ["0.5", "0", "-1", "tight", "nan"])
def test_unclear_tolerances_are_refused(text):
    with pytest.raises(SixdofError, match="tolerance"):
        find_symmetries(box(), text)


def test_the_estimator_finds_the_symmetries_of_a_bare_mesh_only():
    gear = parts.gear()
    assert len(sixdof.prepare_model(gear.mesh).model.symmetries.poses) == 8
    assert len(sixdof.prepare_model(sixdof.Model(gear.mesh)).model.symmetries.poses) == 1


def test_an_evaluation_mesh_is_the_same_closed_surface_with_vertices_all_over():
    mesh = moved(box(30, 50, 80), 500)
    light = evaluation_mesh(mesh)
    assert trimesh.Trimesh(light.vertices, light.faces, process=False).is_watertight
    assert Surface(mesh).nearest(light.vertices)[0].max() < 1e-6
    points = scattered(mesh.vertices[mesh.faces], 200)
    assert np.linalg.norm(points[:, None] - light.vertices, axis=2).min(axis=1).max() < 3


@pytest.mark.parametrize("obj_id", [1, 8])
def test_the_ape_and_the_driller_have_none(data, obj_id):
    mesh = sixdof.read_mesh(data / f"replay/lmo/models/obj_{obj_id:06d}.ply")
    assert counts(find_symmetries(mesh, color=False)) == (0, 1)


def test_every_published_tless_symmetry_is_found_after_a_random_move(data):
    random = np.random.default_rng(5)
    for model in sixdof.Dataset(data / "replay/tless").models().load().values():
        move = random_pose(random)
        report = find_symmetries(moved(model.mesh, move), "bop", near_misses=False)
        labels = (move @ model.symmetries.poses @ move.inverse())[
            :: 1 + len(model.symmetries.poses) // 9
        ]
        assert (
            sixdof.mssd(labels, sixdof.Pose.identity(), report.model).max()
            < 0.02 * model.diameter_mm
        )
        assert all(turn.deviation_mm <= report.tolerance_mm for turn in report.turns)


def test_a_deviation_that_peaks_between_the_samples_is_found():
    # After a half turn, the middle of the hole is 20 mm from any surface.
    outline = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)])
    plate = Surface(extrude(outline * (200, 130), 4, [outline * 20 + (91, 37)]))
    half_turn = sixdof.Pose.from_axis_angle((0, 0, 1), [180])
    assert plate.farthest(half_turn, plate.probes) < 19.9
    assert 19.9 < plate.deviations(half_turn, 19.9)[0] <= 20
    assert plate.deviations(half_turn, 20.1)[0] <= 20
