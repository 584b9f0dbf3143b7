import errno
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support import contents, editing, without_derived_files

import sixdof
from sixdof.formats.journal import fingerprint, journal_for
from sixdof.formats.records import Record

PLAN = sixdof.ScenePlan(scenes=2, frames=3, objects=3)


def interrupted(call, *arguments, at, **options):
    def progress(done, total):
        if done == at:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        call(*arguments, progress=progress, **options)


@pytest.fixture
def calls(monkeypatch):
    """Counts the calls of a function."""

    def watch(owner, name):
        seen, real = [], getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *a, **k: seen.append(1) or real(*a, **k))
        return seen

    return watch


def poses(path):
    return sixdof.read_results(path).table[:, :-1]


def test_estimation_goes_on_where_it_stopped(dataset, tmp_path, calls):
    out, coco = tmp_path / "out/r.csv", tmp_path / "out/r.json"
    whole = sixdof.estimate_dataset(dataset, effort=0.2, coco=True)
    interrupted(sixdof.estimate_dataset, dataset, out=out, coco=coco, effort=0.2, at=3)
    assert [path.name for path in out.parent.iterdir()] == [".r.csv.unfinished"]
    seen = calls(sixdof.Estimator, "estimate")
    done = sixdof.estimate_dataset(dataset, out=out, coco=coco, effort=0.2)
    assert len(seen) == 1
    np.testing.assert_array_equal(poses(out), whole.results.table[:, :-1])
    assert [one.segmentation for one in done.coco] == [one.segmentation for one in whole.coco]
    assert sorted(out.parent.iterdir()) == [out, coco]


@pytest.mark.parametrize(
    ("change", "redone"),
    [("seed", 4), ("min_score", 4), ("mesh", 4), ("depth", 2), ("camera", 2), ("targets", 2)],
)
def test_estimation_uses_no_work_from_other_inputs(dataset, tmp_path, calls, change, redone):
    out, scene, options = tmp_path / "r.csv", dataset / "test/000001", {"effort": 0.1}
    interrupted(sixdof.estimate_dataset, dataset, out=out, at=3, **options)
    if change in ("seed", "min_score"):
        options[change] = 1
    elif change == "mesh":
        mesh = sixdof.read_mesh(path := dataset / "models/obj_000001.ply")
        sixdof.write_mesh(path, mesh.with_vertices(mesh.vertices + 1))
    elif change == "depth":
        shutil.copy2(scene / "depth/000001.png", scene / "depth/000000.png")
    elif change == "camera":
        with editing(scene / "scene_camera.json") as cameras:
            cameras["1"]["cam_K"][2] += 3
    else:
        with editing(dataset / "test_targets_bop19.json") as targets:
            targets[0]["inst_count"] += 1
    whole = sixdof.estimate_dataset(dataset, **options)
    seen = calls(sixdof.Estimator, "estimate")
    done = sixdof.estimate_dataset(dataset, out=out, **options)
    assert len(seen) == redone
    np.testing.assert_array_equal(done.results.table[:, :-1], whole.results.table[:, :-1])


def test_mending_a_damaged_image_costs_no_other(cli, dataset, tmp_path, calls):
    path, command = dataset / "test/000007/depth/000001.png", ["estimate", "--dataset", dataset]
    command += ["--out", tmp_path / "r.csv", "--effort", 0.1]
    good = path.read_bytes()
    path.write_bytes(good[:500])
    assert "the same command goes on" in cli(*command).error
    path.write_bytes(good)
    seen = calls(sixdof.Estimator, "estimate")
    assert cli(*command, "--json").json["images"] == 4
    assert len(seen) == 1


@pytest.mark.parametrize("overwrite", [(), "all"])
def test_annotation_goes_on_and_changes_no_scene_before_the_end(
    dataset, tmp_path, calls, overwrite
):
    whole = shutil.copytree(without_derived_files(dataset), tmp_path / "whole/widgets")
    if overwrite:
        sixdof.annotate_dataset(dataset, delta_mm=0.1)
    sixdof.annotate_dataset(whole, overwrite=overwrite)
    before = contents(dataset / "test/000001")
    interrupted(sixdof.annotate_dataset, dataset, overwrite=overwrite, at=3)
    assert contents(dataset / "test/000001") == before
    seen = calls(sys.modules["sixdof.datasets.split_files"], "write_mask")
    sixdof.annotate_dataset(dataset, overwrite=overwrite)
    assert len(seen) == 4 * 2
    assert contents(dataset) == contents(whole)


@pytest.mark.parametrize("change", ["delta", "poses", "depth"])
def test_annotation_uses_no_work_from_other_inputs(dataset, tmp_path, change):
    scene = without_derived_files(dataset) / "test/000001"
    interrupted(sixdof.annotate_dataset, dataset, at=3, delta_mm=0.1 if change == "delta" else None)
    if change == "poses":
        with editing(scene / "scene_gt.json") as truth:
            del truth["0"][0]
    elif change == "depth":
        depth = sixdof.read_depth(path := scene / "depth/000000.png")
        depth[:, :320] /= 1.2
        sixdof.write_image(path, depth.astype(np.uint16))
    whole = shutil.copytree(
        dataset, tmp_path / "whole/widgets", ignore=shutil.ignore_patterns(".*")
    )
    for root in (dataset, whole):
        sixdof.annotate_dataset(root)
    assert contents(dataset) == contents(whole)


def test_annotation_killed_at_its_end_leaves_nothing_after_a_rerun(dataset, tmp_path):
    whole = shutil.copytree(without_derived_files(dataset), tmp_path / "whole/widgets")
    sixdof.annotate_dataset(whole)
    script = """import os, sys, sixdof.datasets.annotate as module
write = module.write_targets
module.write_targets = lambda *given: write(*given) or os._exit(9)
module.annotate_dataset(sys.argv[1])"""
    assert subprocess.run([sys.executable, "-c", script, dataset]).returncode == 9
    assert sixdof.annotate_dataset(dataset).masks == 0
    assert contents(dataset) == contents(whole)


def test_annotating_one_sensor_keeps_anothers_work(dataset, calls):
    for path in list(without_derived_files(dataset).glob("test/*/*")):
        copy = shutil.copytree if path.is_dir() else shutil.copy
        copy(path, path.with_stem(f"{path.stem}_left"))
        path.rename(path.with_stem(f"{path.stem}_right"))
    interrupted(sixdof.annotate_dataset, dataset, sensor="left", at=3)
    sixdof.annotate_dataset(dataset, sensor="right")
    seen = calls(sys.modules["sixdof.datasets.split_files"], "write_mask")
    sixdof.annotate_dataset(dataset, sensor="left")
    assert len(seen) == 4 * 2


def test_a_split_that_is_a_link_to_another_is_annotated(dataset):
    (without_derived_files(dataset) / "val").symlink_to("test")
    sixdof.annotate_dataset(dataset)
    files = contents(dataset)
    assert files["val_targets_bop19.json"] == files["test_targets_bop19.json"]
    assert not list(dataset.glob("test/.*"))


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    out = tmp_path_factory.mktemp("made") / "set"
    return contents(sixdof.synthesize(out, parts=2, plan=PLAN).folder)


def test_synthesis_goes_on_after_a_kill(made, tmp_path, calls):
    script = """import os, sys, sixdof
plan, kill = sixdof.ScenePlan(scenes=2, frames=3, objects=3), lambda n, _: n < 4 or os._exit(9)
sixdof.synthesize(sys.argv[1], parts=2, plan=plan, progress=kill)"""
    assert subprocess.run([sys.executable, "-c", script, tmp_path / "set"]).returncode == 9
    assert not (tmp_path / "set").exists()
    module = sys.modules["sixdof.synth.dataset"]
    shots, stages = calls(module, "shoot"), calls(module, "set_stage")
    sixdof.synthesize(tmp_path / "set", parts=2, plan=PLAN)
    assert (len(stages), len(shots)) == (1, 2)
    assert contents(tmp_path) == {f"set/{name}": data for name, data in made.items()}


@pytest.mark.parametrize("name", ["000002/depth", "000002/.partial", "models_eval"])
def test_synthesis_goes_on_after_a_full_disk(made, tmp_path, monkeypatch, name):
    def opened(path, mode="r", *others, real=Path.open, **options):
        if "w" in mode and name in path.as_posix():
            real(path, mode).close()
            raise OSError(errno.ENOSPC, "No space left on device")
        return real(path, mode, *others, **options)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "open", opened)
        with pytest.raises(sixdof.SixdofError, match=r"No space left.*finished work is kept"):
            sixdof.synthesize(tmp_path / "set", parts=2, plan=PLAN)
    sixdof.synthesize(tmp_path / "set", parts=2, plan=PLAN)
    assert contents(tmp_path / "set") == made


def test_synthesis_uses_no_work_from_other_settings(made, tmp_path):
    other = sixdof.ScenePlan(scenes=2, frames=4, objects=4, seed=1)
    interrupted(sixdof.synthesize, tmp_path / "set", parts=2, plan=other, at=6)
    sixdof.synthesize(tmp_path / "set", parts=2, plan=PLAN)
    assert contents(tmp_path) == {f"set/{name}": data for name, data in made.items()}


@pytest.mark.parametrize("form", ["scenewise", "imagewise", "webdataset"])
@pytest.mark.parametrize("changed", [False, True])
def test_conversion_goes_on_unless_the_source_changed(
    dataset, tmp_path, calls, monkeypatch, form, changed
):
    monkeypatch.setattr("sixdof.formats.record_writers._IMAGES_PER_SHARD", 2)
    sixdof.annotate_dataset(dataset)
    interrupted(sixdof.convert_dataset, dataset, tmp_path / "out/set", form, threads=1, at=3)
    if changed:
        (dataset / "test/000001/mask/000000_000003.png").unlink()
    sixdof.convert_dataset(dataset, tmp_path / "whole/set", form)
    seen = calls(Record, "read")
    sixdof.convert_dataset(dataset, tmp_path / "out/set", form)
    assert len(seen) == 5 * (4 if changed else 2)
    assert contents(tmp_path / "out") == contents(tmp_path / "whole")


def test_category_prediction_goes_on(dataset, tmp_path, calls):
    whole, out = sixdof.predict_dataset(dataset), tmp_path / "r.json"
    interrupted(sixdof.predict_dataset, dataset, out=out, at=3)
    seen = calls(sixdof.CategoryPredictor, "predict")
    assert sixdof.predict_dataset(dataset, out=out) == whole
    assert len(seen) == 1


def test_two_runs_cannot_make_one_output(dataset, tmp_path):
    with journal_for(tmp_path / "r.csv", "settings") as journal:
        journal.put("job", 1)
        with pytest.raises(sixdof.SixdofError, match="another run"):
            sixdof.estimate_dataset(dataset, out=tmp_path / "r.csv")
        assert journal.get("job", int) == 1


def test_a_damaged_journal_is_named(dataset, tmp_path):
    (tmp_path / ".r.csv.unfinished").mkdir()
    (tmp_path / ".r.csv.unfinished/journal.sqlite").write_bytes(b"rubbish" * 500)
    with pytest.raises(sixdof.SixdofError, match=r"r\.csv\.unfinished.*remove this folder"):
        sixdof.estimate_dataset(dataset, out=tmp_path / "r.csv")


def test_a_fingerprint_follows_content_and_not_what_was_cached(models):
    mesh, symmetries = models[2].mesh, models[2].symmetries
    copy = sixdof.Model(mesh.with_vertices(mesh.vertices), symmetries, models[2].diameter_mm)
    assert mesh.columns.size and fingerprint(copy) == fingerprint(models[2])
    assert fingerprint(sixdof.Model(mesh, None, copy.diameter_mm)) != fingerprint(copy)


@pytest.mark.parametrize("command", ["synth", "convert"])
def test_an_empty_output_folder_is_filled_and_not_replaced(pristine, tmp_path, command):
    (out := tmp_path / "out").mkdir(0o710)
    before = out.stat()
    if command == "synth":
        sixdof.synthesize(out, parts=1, plan=sixdof.ScenePlan("views", frames=1))
    else:
        sixdof.convert_dataset(pristine, out, "scenewise")
    assert (out.stat().st_ino, out.stat().st_mode) == (before.st_ino, before.st_mode)
    assert sixdof.Dataset(out).scene_ids
    assert list(tmp_path.iterdir()) == [out]


def test_a_name_is_written_or_refused_before_the_work(cli, pristine, tmp_path):
    estimate = "estimate", "--dataset", pristine, "--effort", 0.05, "--out"
    assert cli(*estimate, tmp_path / f"{'é' * 119}.csv").status == 0
    for command in (estimate, ("synth", "--parts", 1, "--out")):
        assert "too long" in cli(*command, tmp_path / f"{'x' * 300}.csv").error
