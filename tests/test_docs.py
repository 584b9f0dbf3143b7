import json
import re
import shutil
from pathlib import Path

import pytest
import trimesh

import sixdof

ROOT = Path(__file__).parent.parent


def test_the_python_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for block in re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.S):
        exec(block, names)
    assert len(names["found"]) == 6
    assert len(names["chosen"]) == 2
    assert sixdof.score(names["rows"], "my_parts").ar == 1
    assert names["fit"].s == pytest.approx(2)
    assert [one.category for one in names["boxes"]] == names["kinds"]
    assert names["built"].seen_share > 0.9


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name
)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", page.read_text("utf-8")):
        file = page.parent / target if target else page
        assert file.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text("utf-8"), re.M)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]


def test_the_readmes_commands_run_on_files_given_as_arguments(cli, pristine, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(pristine, "path/to/lmo")
    trimesh.load(pristine / "models/obj_000001.ply").export("part.stl")
    shutil.copy(pristine / "test/000001/depth/000000.png", "depth.png")
    cameras = json.loads((pristine / "test/000001/scene_camera.json").read_text())
    Path("camera.json").write_text(json.dumps(cameras["0"]))
    pattern = r"^sixdof ((?:estimate|eval) .*(?:part\.stl|path/to/lmo).*)"
    commands = re.findall(pattern, (ROOT / "README.md").read_text("utf-8"), re.M)
    assert {cli(*command.partition("#")[0].split()).status for command in commands} == {0}
    assert sixdof.score("results.csv", pristine).ar > 0.95


def test_three_cad_files_become_a_score_in_five_commands(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("cad").mkdir()
    for name in ("bracket", "flange", "gear"):
        mesh = sixdof.generate_part(name).mesh
        trimesh.Trimesh(mesh.vertices, mesh.faces).export(f"cad/{name}.stl")
    (block,) = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/own-parts.md").read_text(), re.S)
    commands = [line.split()[1:] for line in block.splitlines()]
    assert [cli(*command).status for command in commands] == [0] * 5
    assert cli(*commands[-1], "--json").json["bop19_average_recall"] > 0.85
