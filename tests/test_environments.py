"""Threads, data loaders, odd paths and installs that cannot be written to."""

import os
import pickle
import re
import shutil
import subprocess
import sys
import tomllib
from concurrent.futures import ThreadPoolExecutor
from multiprocessing import get_all_start_methods
from pathlib import Path

import pytest
from numba.extending import is_jitted
from support import cubes, shift
from workload import Workload

import sixdof

ODD = "Meine Teile \xe4\u65e5\u672c [a] 50%20 #'"


@pytest.fixture(scope="module")
def workload(pristine, rough):
    return Workload(pristine, rough)


@pytest.fixture(scope="module")
def expected(workload):
    """After this, the process has used threads, kernels and ONNX Runtime."""
    return list(workload)


def compiled():
    modules = [module for name, module in sys.modules.items() if name.startswith("sixdof.")]
    return sum(len(one.signatures) for m in modules for one in vars(m).values() if is_jitted(one))


def test_threads_may_share_objects_from_their_first_use(pristine, rough, expected):
    fresh = Workload(pristine, rough)
    jobs = sorted([*range(len(fresh))] * 3)
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(fresh.__getitem__, jobs)) == [expected[k] for k in jobs]


def test_pickled_objects_behave_the_same_and_need_no_new_kernels(workload, expected):
    before, copy = compiled(), pickle.loads(pickle.dumps(workload, protocol=4))
    assert list(copy) == expected
    assert compiled() == before
    axis, _ = copy.models[2].symmetries.continuous[0]
    assert not any(one.flags.writeable for one in (copy.frame.camera.K, copy.results.table, axis))


@pytest.mark.parametrize("method", sorted({"fork", "spawn"} & {*get_all_start_methods()}))
def test_inside_a_data_loader(workload, expected, method):
    data = pytest.importorskip("torch.utils.data", reason="needs the extra 'learn'")
    loader = data.DataLoader(
        workload, None, num_workers=1, multiprocessing_context=method, timeout=300
    )
    assert list(loader) == expected


def test_commands_work_in_paths_with_spaces_and_other_letters(cli, pristine, tmp_path):
    folder = tmp_path / ODD
    root, results = shutil.copytree(pristine, folder / ODD), folder / f"{ODD}.csv"
    shutil.copy(root / "models/obj_000005.ply", folder / f"{ODD}.ply")
    for command in [
        ("dataset", "annotate", root),
        ("dataset", "convert", root, folder / "shards", "--to", "webdataset"),
        ("dataset", "convert", folder / "shards", folder / "scenes"),
        ("prepare", folder / f"{ODD}.ply", "--out", folder / f"{ODD}.npz"),
        ("estimate", "--dataset", root, "--out", results),
        ("report", results, "--dataset", root, "--out", folder / f"{ODD}.html"),
    ]:
        assert cli(*command).status == 0
    scores = cli("eval", results, "--dataset", folder / "scenes", "--json").json
    assert scores["bop19_average_recall"] > 0.95
    assert "\u65e5\u672c" in (folder / f"{ODD}.html").read_text("utf-8")


def test_the_servers_database_may_have_any_name(tmp_path):
    pytest.importorskip("alembic", reason="needs the extra 'server'")
    from sixdof.server.database import opened

    with opened(tmp_path / ODD / f"{ODD}.db"):
        assert (tmp_path / ODD / f"{ODD}.db").stat().st_size


def test_a_bare_embedded_python_makes_masks_and_scores_them(tmp_path):
    """As in Blender: no site set-up, no program to start again, no display and no compiler."""
    root = cubes(tmp_path / "cubes", [shift(-50, 0, 400), shift(50, 0, 400)])
    code = f"""
import sys
sys.path, sys.executable = {sys.path!r}, ""
import sixdof
root = {str(root)!r}
print(sixdof.annotate_dataset(root, threads=3).masks)
print(sixdof.Scorer(root, threads=3).score(sixdof.truth_as_results(root)).ar_vsd)
print(sixdof.CocoScorer(root).score(sixdof.truth_as_detections(root)).ap)
print(sorted(sys.modules))
"""
    bare = {k: v for k, v in os.environ.items() if "DISPLAY" not in k} | {"PATH": ""}
    command = [sys.executable, "-I", "-S", "-c", code]
    out = subprocess.run(command, env=bare, capture_output=True, text=True, check=True).stdout
    assert out.split()[:3] == ["4", "1.0", "1.0"]
    assert not re.search("pycocotools|OpenGL|vispy|glfw", out)


def test_installing_needs_no_compiler_and_no_git():
    root = Path(__file__).parent.parent
    project = tomllib.loads((root / "pyproject.toml").read_text("utf-8"))["project"]
    extras = [line for lines in project["optional-dependencies"].values() for line in lines]
    assert not [line for line in project["dependencies"] + extras if "@" in line]
    assert not {".c", ".cpp", ".pyx", ".rs", ".so"} & {p.suffix for p in root.glob("src/**/*")}


@pytest.mark.skipif(sys.platform != "linux", reason="drops Linux's capabilities")
@pytest.mark.parametrize("has_home", [True, False])
def test_an_install_that_cannot_be_written_to(tmp_path, has_home):
    site, home = tmp_path / ODD, tmp_path / (ODD if not has_home else "") / "home"
    package = Path(sixdof.__file__).parent
    shutil.copytree(package, site / "sixdof", ignore=shutil.ignore_patterns("__pycache__"))
    for path in [site, *site.rglob("*")]:
        path.chmod(0o555)
    before = sorted(site.rglob("*"))
    # Root writes anywhere unless it gives that up.
    plain_user = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] * (os.geteuid() == 0)
    code = """
import sixdof
mesh = sixdof.Mesh([(-9, -9, 50), (9, -9, 50), (0, 9, 50)], [(0, 1, 2)])
camera = sixdof.Camera.from_intrinsics(10, 10, 4, 4, 8, 8)
print(sixdof.__file__, sixdof.render_depth(mesh, sixdof.Pose.identity(), camera)[4, 4].round())
"""
    done = subprocess.run(
        [*plain_user, sys.executable, "-c", code],
        env={"PATH": os.defpath, "HOME": str(home), "PYTHONPATH": str(site), "PYTHONUTF8": "1"},
        cwd=site,
        capture_output=True,
        encoding="utf-8",
    )
    assert done.stdout == f"{site / 'sixdof/__init__.py'} 50.0\n", done.stderr
    assert sorted(site.rglob("*")) == before
    assert bool([*home.rglob("*.nbi")]) == has_home
