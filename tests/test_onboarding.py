import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import trimesh
from support import box, editing, shift

import sixdof
from sixdof import Frame, Pose, ReferenceView, ScenePlan, SixdofError, SixdofWarning, reconstruct
from sixdof.datasets import parts
from sixdof.formats.images import read_mask
from sixdof.geometry.solids import join, moved, painted
from sixdof.geometry.surface import Surface

SMALL = sixdof.Camera.from_intrinsics(300, 300, 159.5, 119.5, 320, 240)
PLAIN = moved(parts.bracket().mesh, (40, -70, 10))
PART = painted(PLAIN, np.where(PLAIN.vertices[:, 2:] > 35, (200, 40, 40), (60, 60, 200)))


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("onboarding") / "views"
    sixdof.synthesize(root, {3: PART}, ScenePlan("views", frames=20, camera=SMALL))
    return root


def read_views(scene):
    return [
        ReferenceView(
            scene.frame(i),
            read_mask(scene.path / f"mask_visib/{i:06d}_000000.png"),
            scene.annotations(i).poses[0],
        )
        for i in scene.im_ids
    ]


@pytest.fixture(scope="module")
def views(root):
    """From above to below."""
    return read_views(sixdof.Dataset(root).scene(3))


def gap(mesh, true=PART):
    return (
        Surface(true)
        .nearest(mesh.vertices if mesh.seen is None else mesh.vertices[mesh.seen])[0]
        .mean()
    )


def test_views_give_a_closed_coloured_mesh_in_their_frame_on_any_threads(views):
    built = reconstruct(views, threads=1)
    assert (gap(built.mesh) < 0.5, built.seen_share > 0.95, built.dropped) == (True, True, {})
    solid = trimesh.Trimesh(built.mesh.vertices, built.mesh.faces)
    assert solid.is_watertight
    assert solid.volume == pytest.approx(61_000, rel=0.1)
    red, _, blue = built.mesh.colors[built.mesh.vertices[:, 2].argmax()].tolist()
    assert red > 2 * blue
    assert (reconstruct(views, threads=3).mesh.vertices == built.mesh.vertices).all()


def test_rough_poses_are_refined_and_bad_views_named(views):
    random = np.random.default_rng(0)
    about_center = shift(*PART.center)
    given = [
        replace(
            v,
            pose=v.pose
            @ about_center
            @ Pose.from_axis_angle(random.normal(size=3), 3, random.normal(0, 1.5, 3))
            @ about_center.inverse(),
        )
        for v in views
    ]
    given[2] = replace(given[2], mask=np.zeros((240, 320)))
    given[5] = replace(given[5], pose=given[5].pose @ shift(300))
    given[8] = replace(
        given[8],
        pose=given[8].pose
        @ about_center
        @ Pose.from_axis_angle((1, 0, 0), 90)
        @ about_center.inverse(),
    )
    given[11] = replace(given[11], pose=None)
    given[14] = replace(given[14], frame=Frame(SMALL, np.zeros((240, 320), np.float32)))
    given[17] = replace(given[17], mask=np.roll(given[17].mask, 150, axis=1))
    with pytest.warns(SixdofWarning, match="6 of 20 views were dropped: view 2: its mask is empty"):
        built = reconstruct(given)
    for k, words in {
        5: "mask lies",
        8: "pose",
        11: "no pose",
        14: "no depth",
        17: "pixels have depth",
    }.items():
        assert words in built.dropped[k]
    assert (
        np.mean([sixdof.rotation_error(pose, views[k].pose) for k, pose in built.poses.items()])
        < 1.2
    )
    assert gap(built.mesh) < 0.9


def test_views_that_disagree_give_no_mesh(views):
    for change, message in [
        (lambda k, view: views[(k * 7 + 3) % 20].pose, "the views disagree"),
        (lambda k, view: view.pose.inverse(), "the views disagree"),
        (
            lambda k, view: Pose(view.pose.R, view.pose.t / (1000 if k == 4 else 1)),
            "view 4: .* not metres",
        ),
    ]:
        with pytest.raises(SixdofError, match=message):
            reconstruct([replace(view, pose=change(k, view)) for k, view in enumerate(views)])
    with pytest.raises(SixdofError, match="no view can be used: view 0: its mask is empty"):
        reconstruct([replace(views[0], mask=np.zeros((240, 320)))])


def test_without_poses_the_first_view_is_the_frame(views):
    built = reconstruct([replace(view, pose=None) for view in views[:14]])
    np.testing.assert_allclose(built.poses[0].R, np.eye(3), atol=1e-6)
    assert len(built.poses) == 14
    assert gap(moved(built.mesh, views[0].pose.inverse() @ built.poses[0])) < 0.8


def test_a_bad_first_view_or_one_posed_view_is_enough_to_register_the_rest(views):
    given = [replace(view, pose=None) for view in views[:8]]
    sphere = trimesh.creation.icosphere(3, 40)
    ball = sixdof.render_depth(sixdof.Mesh(sphere.vertices, sphere.faces), shift(0, 0, 300), SMALL)
    with pytest.warns(SixdofWarning, match="1 of 9 views were dropped: view 0"):
        built = reconstruct([ReferenceView(Frame(SMALL, ball), ball > 0), *given])
    np.testing.assert_allclose(built.poses[1].R, np.eye(3), atol=1e-6)

    built = reconstruct([views[0], *given[1:]])
    assert (len(built.poses), gap(built.mesh) < 1) == (8, True)


def test_an_origin_far_from_the_object_is_no_mistake_of_units(views):
    far = [replace(view, pose=view.pose @ shift(1500)) for view in views]
    assert gap(moved(reconstruct(far).mesh, (1500, 0, 0))) < 0.5
    for factor in (0.1, 0.001, 10):
        with pytest.raises(SixdofError, match="must be in millimetres"):
            reconstruct([replace(v, pose=Pose(v.pose.R, v.pose.t * factor)) for v in views])


@pytest.mark.filterwarnings("ignore::sixdof.SixdofWarning")
def test_rods_and_small_parts_are_built_although_others_fail(cli, tmp_path):
    rod = trimesh.creation.cylinder(3, 300)
    small = PLAIN.with_vertices(PLAIN.vertices * 0.2)
    meshes = {1: sixdof.Mesh(rod.vertices, rod.faces), 2: PART, 3: small}
    sixdof.synthesize(tmp_path / "set", meshes, ScenePlan("views", frames=10))
    for path in (tmp_path / "set/test/000002/mask_visib").iterdir():
        sixdof.write_image(path, np.zeros((480, 640), np.uint8))
    (tmp_path / "set/test/000003/depth/000004.png").write_bytes(b"cut short")

    done = sixdof.onboard_dataset(tmp_path / "set", tmp_path / "models")
    assert "its mask is empty" in done.failed[2]
    assert "000004.png" in done.objects[3].warnings[0]
    for obj_id in (1, 3):
        assert gap(sixdof.read_mesh(tmp_path / f"models/obj_{obj_id:06d}.ply"), meshes[obj_id]) < 1
    with pytest.raises(SixdofError, match="no split named train"):
        sixdof.onboard_dataset(tmp_path / "set/test", tmp_path / "other", split="train")


@pytest.mark.filterwarnings("ignore::sixdof.SixdofWarning")
def test_what_hides_the_object_does_not_carve_it(tmp_path):
    sixdof.synthesize(tmp_path / "set", plan=ScenePlan("bin", 1, 4, 12), parts=4)
    true = sixdof.Dataset(tmp_path / "set").models().load()
    for obj_id, built in sixdof.onboard_dataset(
        tmp_path / "set", tmp_path / "models"
    ).objects.items():
        found, own = (trimesh.Trimesh(m.vertices, m.faces) for m in (built.mesh, true[obj_id].mesh))
        assert found.volume > 0.8 * own.volume


def test_unseen_surface_is_recorded_and_not_held_against_a_pose(views, tmp_path):
    with pytest.warns(SixdofWarning, match="only 3 views"):
        mesh = reconstruct(views[:3]).mesh
    sixdof.write_mesh(tmp_path / "part.ply", mesh)
    sixdof.save_prepared(
        tmp_path / "part.npz", sixdof.prepare_model(sixdof.read_mesh(tmp_path / "part.ply"))
    )
    part = sixdof.load_prepared(tmp_path / "part.npz")
    assert (part.model.mesh.seen == mesh.seen).all()
    assert not mesh.seen[mesh.vertices[:, 2].argmin()]

    # A guess that is far too large stands in free space.
    lump = moved(box(70, 50, 30), mesh.center - (0, 0, 30))
    both = join(mesh, lump)
    wrong = sixdof.Mesh(both.vertices, both.faces, None, np.append(mesh.seen, [False] * 8))
    marked, unmarked = (
        np.mean(
            [
                sixdof.verify(
                    sixdof.PreparedScene(v.frame.depth_mm + 600 * ~v.mask, SMALL), part, v.pose
                )
                for v in views[4:8]
            ]
        )
        for part in map(
            sixdof.prepare_model, (wrong, sixdof.Model(sixdof.Mesh(wrong.vertices, wrong.faces)))
        )
    )
    assert marked > 0.5 > 2 * unmarked


def test_the_static_onboarding_layout_leads_to_poses_without_any_cad(cli, root, tmp_path):
    sixdof.synthesize(tmp_path / "set", {3: PART}, ScenePlan("bin", 1, 2, 4))
    scored = shutil.copytree(tmp_path / "set", tmp_path / "scored")
    for name in ("models", "models_eval"):
        shutil.rmtree(tmp_path / "set" / name)
    for name, kept in (("up", range(10)), ("down", range(10, 20))):
        scene = shutil.copytree(
            root / "test/000003", tmp_path / f"set/onboarding_static/obj_000003_{name}"
        )
        for path in scene.glob("mask_visib/*"):
            if int(path.name[:6]) not in kept:
                path.unlink()
    with editing(scene / "scene_gt.json") as truth:
        del truth["19"]

    done = cli(
        "onboard",
        "--dataset",
        tmp_path / "set",
        "--out",
        tmp_path / "models",
        "--views",
        14,
        "--json",
    ).json
    assert (done["objects"]["3"]["views"], done["objects"]["3"]["seen_share"] > 0.9) == (14, True)
    assert any("000019_000000.png and 0 more have no pose" in note for note in done["notes"])
    assert sixdof.read_rgb(done["objects"]["3"]["picture"]).shape == (514, 960, 3)
    cli(
        "estimate",
        "--dataset",
        tmp_path / "set",
        "--models",
        tmp_path / "models",
        "--out",
        tmp_path / "r.csv",
    )
    assert sixdof.score(tmp_path / "r.csv", scored).ar > 0.85


def test_what_a_reference_scene_lacks_is_named(cli, root, tmp_path):
    scene = shutil.copytree(root / "test/000003", tmp_path / "scene")
    command = "onboard", "--dataset", scene, "--out", tmp_path / "models"
    assert "no masked view of object 9" in cli(*command, "--objects", 9).error
    shutil.rmtree(scene / "depth")
    assert "onboarding needs depth" in cli(*command).error
    for name in ("mask", "mask_visib"):
        shutil.rmtree(scene / name)
    assert "needs a mask" in cli(*command).error
    assert not (tmp_path / "models").exists()


def test_one_shot_finds_the_object_in_clutter_from_another_side(cli, tmp_path):
    sixdof.synthesize(
        tmp_path / "set", {1: PART, 2: parts.gear(), 3: parts.flange()}, ScenePlan("bin", 1, 2, 3)
    )
    scene = sixdof.Dataset(tmp_path / "set").scene(1)
    k = scene.annotations(0).obj_ids.tolist().index(1)
    before, after = (scene.annotations(i).poses[k] for i in (0, 1))
    reference = (
        "--ref-depth",
        scene.depth_path(0),
        "--ref-mask",
        scene.path / f"mask_visib/000000_{k:06d}.png",
    )
    command = (
        "relative",
        *reference,
        "--depth",
        scene.depth_path(1),
        "--camera",
        scene.path / "scene_camera.json",
    )
    (found,) = cli(*command, "--json", "--overlay", tmp_path / "pose.png").json["objects"]
    assert sixdof.mssd(Pose(found["R"], found["t_mm"]) @ before, after, PART) < 3

    np.savetxt(tmp_path / "pose.txt", before.as_matrix())
    printed = np.loadtxt(cli(*command, "--ref-pose", tmp_path / "pose.txt").out.splitlines())
    assert sixdof.mssd(printed, after, PART) < 3
    sixdof.write_image(tmp_path / "empty.png", np.zeros((480, 640), np.uint8))
    assert "its mask is empty" in cli(*command, "--ref-mask", tmp_path / "empty.png").error
    depth, patch = np.full((240, 320), 600, np.float32), np.zeros((240, 320), bool)
    patch[100:140, 100:140] = True
    with pytest.raises(SixdofError, match="mostly on the table"):
        sixdof.OneShot(ReferenceView(Frame(SMALL, depth), patch))


def test_the_real_cat_from_sixteen_frames_and_from_one(data, tmp_path):
    dataset = sixdof.Dataset(data / "real/lm")
    scene, true = dataset.scene(6), dataset.models().load()[6]
    views, chosen = read_views(scene), np.arange(16) * 59 // 16 + 1
    mesh = reconstruct([views[k] for k in chosen]).mesh
    assert gap(mesh, true.mesh) < 2

    estimator, rows, targets = sixdof.Estimator(mesh), [], []
    for k in set(range(59)) - set(chosen):
        frame, im_id = views[k].frame, scene.im_ids[k]
        (found,) = estimator.estimate(frame.depth_mm, frame.camera, frame.rgb, count=1)
        rows.append(sixdof.Estimate(6, im_id, 6, found.score, found.pose))
        targets.append({"scene_id": 6, "im_id": im_id, "obj_id": 6, "inst_count": 1})
    (tmp_path / "targets.json").write_text(json.dumps(targets))
    assert sixdof.Scorer(dataset, targets=tmp_path / "targets.json").score(rows).ar > 0.85

    right = []
    for reference in views[::12]:
        finder = sixdof.OneShot(reference)
        for view in views:
            if view is not reference and view.pose.R[2] @ reference.pose.R[2] > np.cos(
                np.radians(45)
            ):
                found = finder.find(view.frame.depth_mm, view.frame.camera, view.frame.rgb)
                right.append(sixdof.mssd(found.pose, view.pose, true) < 0.1 * true.diameter_mm)
    assert np.mean(right) >= 0.7
