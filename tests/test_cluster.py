import json
import os
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support import contents, without_derived_files

import sixdof
from sixdof.errors import warn
from sixdof.parallel import spread_jobs, thread_count

distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def client():
    settings = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 60}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **settings) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def address(client):
    client.wait_for_workers(2)
    return client.scheduler.address


def jobs_done(client):
    return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())


def shelves(client):
    names = client.run(lambda dask_worker: list(dask_worker.plugins)).values()
    return {name for own in names for name in own if name.startswith("sixdof")}


def killing_a_worker(client, at):
    victim = min(client.run(os.getpid).values())

    def progress(done, total):
        if done == at and not progress.killed:
            progress.killed = True
            os.kill(victim, signal.SIGKILL)

    progress.killed = False
    return progress


@pytest.mark.parametrize(
    "command",
    [
        "eval r.csv --dataset widgets --classic",
        "eval r.csv --dataset widgets --task detection",
        "eval masks.json --dataset widgets --task segm",
        "report r.csv --dataset widgets --out report.html",
        "dataset check widgets",
    ],
)
def test_scores_and_findings_are_those_of_a_local_run(
    cli, client, address, dataset, results, monkeypatch, command
):
    monkeypatch.chdir(dataset.parent)  # The workers are in another folder.
    sixdof.write_coco_results("masks.json", sixdof.truth_as_detections(dataset)[::2])
    without_derived_files(dataset)
    local, before = cli(*command.split(), "--json").json, jobs_done(client)
    assert cli(*command.split(), "--json", "--scheduler", address).json == local
    assert jobs_done(client) >= before + 3
    assert not shelves(client)


def test_poses_are_those_of_a_local_run_though_a_worker_is_killed(client, address, long_dataset):
    local = sixdof.estimate_dataset(long_dataset, effort=0.2)
    progress = killing_a_worker(client, at=3)
    with sixdof.on_cluster(address):
        spread = sixdof.estimate_dataset(long_dataset, effort=0.2, progress=progress)
    assert progress.killed
    assert len(local.results) > 60
    np.testing.assert_array_equal(spread.results.table[:, :-1], local.results.table[:, :-1])


def test_scores_are_those_of_a_local_run_though_a_worker_is_killed(client, address, long_dataset):
    true = sixdof.truth_as_results(long_dataset)
    shifts = np.random.default_rng(0).normal(0, 4, (len(true), 3))
    rough = sixdof.Results.from_arrays(
        *true.ids.T, 1, sixdof.Pose(true.poses.R, true.poses.t + shifts)
    )
    progress = killing_a_worker(client, at=2)
    with sixdof.on_cluster(client):
        spread = sixdof.Scorer(long_dataset, progress=progress).score(rough)
    assert progress.killed
    assert 0.2 < spread.ar < 1
    assert spread.as_dict() == sixdof.score(rough, long_dataset).as_dict()


def test_annotation_is_that_of_a_local_run_though_a_worker_is_killed(
    client, address, long_dataset, tmp_path
):
    other = shutil.copytree(without_derived_files(long_dataset), tmp_path / "other/widgets")
    progress = killing_a_worker(client, at=2)
    with sixdof.on_cluster(address):
        assert sixdof.annotate_dataset(other, progress=progress).masks == 24 * 4 * 2
    sixdof.annotate_dataset(long_dataset)
    assert progress.killed
    assert contents(other) == contents(long_dataset)


def test_synthesis_conversion_and_category_poses_are_those_of_a_local_run(
    cli, client, address, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    Path("scheduler.json").write_text(json.dumps({"address": address}))
    for name, *flags in (["local"], ["spread", "--scheduler", "scheduler.json"]):
        before, size = jobs_done(client), ["--scenes", 2, "--frames", 2, "--objects", 3, *flags]
        for command in (
            ["synth", "--parts", 2, "--out", f"{name}/bop", *size],
            ["synth", "--shapes", 2, "--format", "nocs", "--out", f"{name}/nocs", *size],
            ["dataset", "convert", f"{name}/bop", f"{name}/tars", "--to", "webdataset", *flags],
            ["dataset", "convert", f"{name}/tars", f"{name}/back", *flags],
            ["category", "predict", "--dataset", f"{name}/nocs", "--out", f"{name}/n.json", *flags],
            ["category", "predict", "--dataset", f"{name}/bop", "--out", f"{name}/b.json", *flags],
        ):
            assert cli(*command).status == 0
        assert jobs_done(client) - before == 28 * bool(flags)
    assert contents(Path("spread")) == contents(Path("local"))


def test_onboarded_models_are_those_of_a_local_run(cli, client, address, models, tmp_path):
    plan = sixdof.ScenePlan("views", frames=8)
    views = sixdof.synthesize(tmp_path / "views", [models[1], models[5]], plan).folder
    assert cli("onboard", "--dataset", views, "--out", tmp_path / "local").status == 0
    before = jobs_done(client)
    cli("onboard", "--dataset", views, "--out", tmp_path / "spread", "--scheduler", address)
    assert jobs_done(client) == before + 2
    assert contents(tmp_path / "spread") == contents(tmp_path / "local")


def test_models_travel_once(client, address, dataset, results, monkeypatch):
    sent = []
    monkeypatch.setattr(
        sixdof.Mesh, "__reduce_ex__", lambda *a: sent.append(a[0]) or object.__reduce_ex__(*a)
    )
    with sixdof.on_cluster(address):
        scorer = sixdof.Scorer(dataset)
        scorer.score(results), scorer.classic(results), scorer.errors(results)
    assert len(sent) == 3


def test_jobs_keep_their_order_start_no_threads_and_pass_on_warnings(address):
    def work(job):
        warn(*["job 7 is odd"] * (job == 7))
        return job, thread_count(8)

    with sixdof.on_cluster(address), pytest.warns(sixdof.SixdofWarning, match="job 7"):
        assert list(spread_jobs(work, range(2000), None)) == [(k, 1) for k in range(2000)]


def test_a_damaged_image_is_named(cli, address, dataset, results):
    (dataset / "test/000007/depth/000001.png").write_bytes(b"\x89PNG")
    error = cli("eval", results, "--dataset", dataset, "--scheduler", address).error
    assert "000007/depth/000001.png" in error


def test_workers_write_nothing_on_a_disk_of_their_own(cli, address, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(  # In each process, this path is another folder.
        "sixdof.cluster.dispatch.Path", lambda name: Path("/proc/self/cwd", os.path.relpath(name))
    )
    flags = "--parts", 1, "--layout", "views", "--out", "made", "--scheduler", address
    assert "every worker must see the same files" in cli("synth", *flags).error
    assert not list(tmp_path.iterdir())


def test_workers_of_another_version_are_refused(cli, address, dataset, results, monkeypatch):
    monkeypatch.setattr("sixdof.cluster.dispatch.own_version", lambda: "0.0.1")
    error = cli("eval", results, "--dataset", dataset, "--scheduler", address).error
    assert "install 0.0.1 there" in error


def test_the_next_run_frees_the_models_of_a_killed_one(client, address, dataset, results):
    script = """import os, sys, sixdof
with sixdof.on_cluster(sys.argv[1]):
    sixdof.Scorer(sys.argv[2], progress=lambda *_: os._exit(9)).score(sys.argv[3])"""
    assert subprocess.run([sys.executable, "-c", script, address, dataset, results]).returncode == 9
    assert len(shelves(client)) == 1
    with sixdof.on_cluster(address):
        sixdof.score(results, dataset)
    assert not shelves(client)


def test_an_address_without_a_scheduler_is_named(cli, dataset, results):
    import dask

    with socket.socket() as unused, dask.config.set({"distributed.comm.timeouts.connect": "0.2s"}):
        unused.bind(("127.0.0.1", 0))
        port = unused.getsockname()[1]
        for wrong in (f"tcp://127.0.0.1:{port}", "nonsense://", "", dataset / "absent.json"):
            error = cli("eval", results, "--dataset", dataset, "--scheduler", wrong).error
            assert "scheduler" in error
