import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import shift

import sixdof
from sixdof.cli import console

OFFICIAL_KEYS = {
    f"bop19_average_{name}"
    for name in ("recall", "recall_vsd", "recall_mssd", "recall_mspd", "time_per_image")
}


def python(code, **options):
    return subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True, **options
    ).stdout


def test_import_and_help_load_nothing_heavy():
    code = "import sys, sixdof.cli.main as m\n"
    code += "try: m.run(['--help'])\nfinally: print(sorted(sys.modules))"
    assert not re.search(r"'(numpy|numba|scipy|trimesh|PIL)'", python(code))


@pytest.mark.parametrize("group", [[], ["category"], ["dataset"], ["serve"]])
def test_no_commands_summary_is_cut_short(group):
    code = f"import sixdof.cli.main as m; m.run({[*group, '--help']})"
    _, summaries = python(code, env=os.environ | {"COLUMNS": "80"}).split("Commands:")
    assert "..." not in summaries


def test_every_public_name_imports():
    assert all(getattr(sixdof, name).__name__ == name for name in sixdof.__all__)


def test_scoring_needs_no_display_opengl_or_compiler(pristine, results):
    code = f"""
import sys, sixdof
print(sixdof.score({str(results)!r}, {str(pristine)!r}).ar, sorted(sys.modules))
if sys.platform == "linux": print(open("/proc/self/maps").read())
"""
    bare = {k: v for k, v in os.environ.items() if "DISPLAY" not in k} | {"PATH": ""}
    out = python(code, env=bare)
    assert float(out.split()[0]) == sixdof.score(results, pristine).ar
    assert not re.search(r"lib(E?GL|OSMesa)|'trimesh'", out)


def test_a_kernel_is_recompiled_when_a_helper_in_another_file_changes(tmp_path):
    (tmp_path / "outer.py").write_text(
        "from inner import value\nfrom sixdof.jit import kernel\n"
        "@kernel\ndef run(): return value()\n"
    )
    for value in (1, 22):
        (tmp_path / "inner.py").write_text(
            f"from sixdof.jit import helper\n@helper\ndef value(): return {value}\n"
        )
        assert python("import outer; print(outer.run())", cwd=tmp_path) == f"{value}\n"


def test_eval_table_json_and_official_file(cli, pristine, results, tmp_path):
    scores = cli("eval", results, "--dataset", pristine, "--json", "--eval-path", tmp_path).json
    official = json.loads((tmp_path / "r/scores_bop19.json").read_text())
    assert official == {key: scores[key] for key in OFFICIAL_KEYS}
    assert (set(scores["per_object"]), set(scores["per_scene"])) == ({"1", "2", "5"}, {"1", "7"})
    table = cli("eval", results, "--dataset", pristine, "--by", "scene", "--by", "threshold").out
    assert re.search(rf"All +16 +{scores['bop19_average_recall']:.4f}", table)
    assert "0.50 | 50 px" in table


def test_two_files_equal_two_runs_and_give_the_mean(cli, dataset, rough, truth, tmp_path):
    other = Path(shutil.copytree(dataset, tmp_path / "gadgets"))
    files = {tmp_path / "m_widgets-test.csv": dataset, tmp_path / "m_gadgets-test.csv": other}
    for path, rows in zip(files, (rough, truth), strict=True):
        sixdof.write_results(path, rows)
    alone = [cli("eval", path, "--dataset", root, "--json").json for path, root in files.items()]
    both = cli("eval", *files, "--dataset", tmp_path, "--json").json
    assert both["results"] == alone
    assert both["mean"]["bop19_average_recall"] == pytest.approx(
        (alone[0]["bop19_average_recall"] + 1) / 2
    )
    assert (
        cli("eval", *[next(iter(files))] * 2, "--dataset", dataset, "--json").json["mean"] is None
    )
    named, unnamed = list(files)[1], shutil.copy(next(iter(files)), tmp_path / "run2.csv")
    mixed = cli("eval", named, unnamed, "--dataset", dataset, "--dataset", other, "--json").json
    assert [one["dataset"] for one in mixed["results"]] == ["gadgets", "widgets"]
    assert "cannot tell" in cli("eval", *files, "--dataset", dataset).error
    kinect = shutil.copy(named, tmp_path / "m_widgets-test-kinect.csv")
    assert "no split named test_kinect" in cli("eval", kinect, "--dataset", dataset).error
    assert (
        "Mean over data sets" in cli("eval", *files, "--dataset", other, "--dataset", dataset).out
    )


@pytest.mark.parametrize("name", ["[red]my run.v2", "a_tless-val.csv", "r\xe9sultats.txt"])
def test_any_file_name_gives_the_same_score(cli, pristine, results, name):
    expected = f"{sixdof.score(results, pristine).ar:.4f}"
    out = cli("eval", results.rename(results.with_name(name)), "--dataset", pristine).out
    assert name in out
    assert expected in out


def test_warnings_and_progress_go_to_standard_error(cli, pristine, truth, tmp_path, monkeypatch):
    monkeypatch.setattr(console, "_QUIET_SECONDS", -1)
    sixdof.write_results(
        tmp_path / "r.csv", [truth[0]._replace(pose=sixdof.Pose(-np.eye(3), (0, 0, 500)))]
    )
    outcome = cli("eval", tmp_path / "r.csv", "--dataset", pristine, "--json")
    assert "1 mirrored" in outcome.json["warnings"][0]
    assert re.search(r"warning: .*line 2: R is not a rotation", outcome.err)
    assert "100%" in outcome.err


def test_demo_runs_twice_without_touching_the_first(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    first, second = cli("demo", "--json").json, cli("demo").out
    assert first["bop19_average_recall"] > 0.95
    assert Image.open(first["files"]["picture"]).size == (640, 480)
    assert "sixdof-demo-2" in second
    assert "exists already" in cli("demo", "--out", "sixdof-demo").error


@pytest.mark.parametrize("task", ["localization", "detection"])
def test_a_data_set_is_estimated_without_its_ground_truth(cli, dataset, pristine, tmp_path, task):
    for path in dataset.glob("test/*/scene_gt*"):
        path.unlink()
    out = tmp_path / "r.csv"
    summary = cli("estimate", "--dataset", dataset, "--out", out, "--task", task, "--json").json
    assert (summary["images"], summary["estimates"]) == (4, 16)
    scores = sixdof.score(out, pristine)
    assert scores.ar > 0.95
    assert scores.time_per_image == pytest.approx(summary["time_per_image"])


def test_detections_go_out_and_come_back_in(cli, pristine, tmp_path):
    common = ["estimate", "--dataset", pristine, "--out", tmp_path / "r.csv", "--task", "detection"]
    assert cli(*common, "--coco", tmp_path / "all.json").status == 0
    found = json.loads((tmp_path / "all.json").read_text())
    flange = next(one for one in found if one["category_id"] == 2)
    for hint in (flange, flange | {"segmentation": None}):
        (tmp_path / "hint.json").write_text(json.dumps([hint]))
        assert (
            cli(*common, "--detections", tmp_path / "hint.json", "--json").json["estimates"] == 15
        )


@pytest.fixture
def one_frame(pristine):
    scene = pristine / "test/000001"
    return [
        "estimate",
        pristine / "models/obj_000001.ply",
        "--depth",
        scene / "depth/000001.png",
    ], scene


@pytest.mark.parametrize("form", ["whole", "entry", "camera.json", "text", "printed"])
def test_one_frame_with_each_kind_of_camera_file(cli, one_frame, scenes, models, tmp_path, form):
    command, scene = one_frame
    cameras, K = json.loads((scene / "scene_camera.json").read_text()), scenes[1][1].frame.camera.K
    plain = {
        "fx": 640,
        "fy": 640,
        "cx": 319.5,
        "cy": 239.5,
        "width": 640,
        "height": 480,
        "depth_scale": 0.1,
    }
    text = {
        "whole": json.dumps(cameras),
        "entry": json.dumps(cameras["1"]),
        "camera.json": json.dumps(plain),
        "text": "Intrinsics\r\n" + "\r\n".join(";".join(map(str, row)) for row in K),
        "printed": str(K),
    }[form]
    (tmp_path / "camera").write_text(text)
    scale = ["--depth-scale", 0.1] if form in ("text", "printed") else []
    (found,) = cli(*command, "--camera", tmp_path / "camera", *scale, "--json").json["objects"]
    assert sixdof.mssd(sixdof.Pose(found["R"], found["t_mm"]), scenes[1][1].poses[0], models[1]) < 2


def test_one_frame_with_a_prepared_model_a_start_and_an_overlay(cli, one_frame, scenes, tmp_path):
    (_, mesh, *depth), scene = one_frame
    assert cli("prepare", mesh, "--out", tmp_path / "part.npz").status == 0
    truth = scenes[1][1].poses[0]
    np.savetxt(tmp_path / "start.txt", (shift(5, 5, 15) @ truth).as_matrix())
    files = [
        "--camera",
        scene / "scene_camera.json",
        "--rgb",
        scene / "rgb/000001.png",
        "--start",
        tmp_path / "start.txt",
    ]
    outcome = cli(
        "estimate", tmp_path / "part.npz", *depth, *files, "--overlay", tmp_path / "o.png", "--json"
    )
    (found,) = outcome.json["objects"]
    np.testing.assert_allclose(found["t_mm"], truth.t, atol=1)
    changed = (
        sixdof.read_rgb(tmp_path / "o.png") != sixdof.read_rgb(scene / "rgb/000001.png")
    ).any(axis=2)
    x, y, width, height = found["box"]
    assert changed[y : y + height, x : x + width].mean() > 0.3 > changed.mean()


def test_wrong_use_of_estimate_is_one_line(cli, one_frame, pristine, tmp_path):
    command, scene = one_frame
    assert "--camera is missing" in cli(*command).error
    assert "--out is missing" in cli("estimate", "--dataset", pristine).error
    assert "no meaning with --dataset" in cli(*command, "--dataset", pristine).error
    command += ["--camera", scene / "scene_camera.json"]
    assert "would replace" in cli(*command, "--overlay", command[3]).error
    assert "No such file" in cli(*command, "--rgb", tmp_path / "none.png").error
    assert "3 channels" in cli(*command, "--depth", scene / "rgb/000001.png").error
    assert "1000" in cli(*command, "--depth-scale", 0.0001).error
