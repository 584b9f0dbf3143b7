import base64
import csv
import io
import json
import re
import shutil
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import box, cubes, shift

import sixdof
from sixdof.analysis.bootstrap import bootstrap
from sixdof.analysis.trial import Placed, Trial
from sixdof.report.comparison_picture import ESTIMATE_COLOR, TRUE_COLOR
from sixdof.report.tables import Table

NASTY = "<script>=1+1 & 50%_|\\input{x}"


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


def saved(path, rows):
    sixdof.write_results(path, rows)
    return path


def analysed(rows, dataset, tmp_path, task="localization"):
    report = sixdof.make_report(saved(tmp_path / "m.csv", rows), dataset, task)
    return report.as_dict()["chapters"][0]["methods"][0]


def turned(row, mesh, axis, degrees):
    R = sixdof.Pose.from_axis_angle(axis, degrees).R
    return row._replace(pose=row.pose @ sixdof.Pose(R, mesh.center - R @ mesh.center))


def losses(method):
    return {cause: one["targets"] for cause, one in method["causes"].items() if one["targets"]}


@pytest.mark.parametrize("task", ["localization", "detection"])
def test_each_mistake_is_given_its_cause(task, truth, pristine, models, tmp_path):
    def farther(row):
        center = row.pose.apply(models[1].mesh.center)
        return row._replace(pose=shift(*center * 25 / np.linalg.norm(center)) @ row.pose)

    mistakes = {
        "missed": lambda row: row._replace(im_id=99),
        "wrong_object": lambda row: row._replace(obj_id=5, score=0.01),
        "flipped": lambda row: turned(row, models[1].mesh, (0, 0, 1), 180),
        "wrong_rotation": lambda row: turned(row, models[1].mesh, (1, 2, 3), 70),
        "depth_offset": farther,
        "imprecise": lambda row: turned(row, models[1].mesh, (1, 2, 3), 15),
    }
    for cause, mistake in mistakes.items():
        method = analysed(
            [mistake(row) if row.obj_id == 1 else row for row in truth], pristine, tmp_path, task
        )
        assert losses(method) == {cause: 4}
        assert (method["findings"][0]["cause"], method["findings"][0]["obj_id"]) == (cause, 1)


def test_an_estimate_on_an_instance_that_is_no_target_is_the_wrong_instance(tmp_path):
    poses = [shift(-60, 0, 400), shift(60, 0, 400)]
    root = cubes(tmp_path / "cubes", poses, [1.0, 0.05])
    method = analysed([sixdof.Estimate(0, 0, 1, 1, poses[1])], root, tmp_path)
    assert losses(method) == {"wrong_object": 1}
    assert "another instance" in method["findings"][0]["text"]
    assert method["interval"] is None


def test_a_quarter_turn_of_a_nearly_square_block_is_a_flip(tmp_path):
    frame = sixdof.Frame(
        sixdof.Camera.from_intrinsics(200, 200, 80, 60, 160, 120), np.zeros((120, 160))
    )
    pose, found = shift(z=400), {}
    for width in (44, 80):
        scenes = {0: [sixdof.AnnotatedFrame(frame, [1], [pose], [1.0])]}
        sixdof.write_dataset(tmp_path / str(width), {1: box(40, width, 20)}, scenes)
        row = sixdof.Estimate(0, 0, 1, 1, pose @ sixdof.Pose.from_axis_angle((0, 0, 1), 90))
        found[width] = analysed([row], tmp_path / str(width), tmp_path)["findings"][0]
    assert found[44]["text"].endswith("turned by 90° about a near-symmetry")
    assert (found[44]["cause"], found[80]["cause"]) == ("flipped", "wrong_rotation")


def test_a_gain_is_what_the_scorer_gives_for_the_mend(rough, truth, pristine, tmp_path):
    method, scorer = analysed(rough, pristine, tmp_path), sixdof.Scorer(pristine)
    before = scorer.score(rough).ar
    assert method["score"] == pytest.approx(before)
    assert sum(one["gain"] for one in method["causes"].values()) == pytest.approx(1 - before)
    mended = [true if row.obj_id == 1 else row for row, true in zip(rough, truth, strict=True)]
    promised = sum(one["gain"] for one in method["findings"] if one["obj_id"] == 1)
    assert promised > 0.01
    assert scorer.score(mended).ar - before == pytest.approx(promised)


@pytest.mark.parametrize("obj_id", [1, 5, 6, 8, 9, 12])
def test_a_real_method_with_one_object_flipped_has_that_as_its_top_finding(obj_id, data, tmp_path):
    """The objects 10 and 11 are symmetric under a half turn."""
    flip = sixdof.Pose.from_axis_angle((0, 0, 1), 180)
    rows = [
        row._replace(pose=row.pose @ flip) if row.obj_id == obj_id else row
        for row in sixdof.read_results(data / "results/megapose_lmo-test.csv")
    ]
    top = analysed(rows, data / "replay/lmo", tmp_path)["findings"][0]
    assert (top["cause"], top["obj_id"]) == ("flipped", obj_id)


@pytest.mark.parametrize(
    ("task", "file", "name", "key"),
    [
        ("localization", "vidal_tless-test.csv", "tless", "bop19_average_recall"),
        ("detection", "megapose_tless-test.csv", "tless", "bop24_mAP"),
        ("bbox", "maskrcnn_lmo-test.json", "lmo", "AP"),
        ("segm", "maskrcnn_lmo-test.json", "lmo", "AP"),
    ],
)
def test_what_is_resampled_and_broken_down_is_the_official_score(task, file, name, key, data):
    report = sixdof.make_report(data / "results" / file, data / "replay" / name, task)
    (method,) = report.chapters[0].study.methods
    trial, scores = method.trial, method.scores
    assert trial.score() == pytest.approx(scores[key], abs=1e-12)
    for obj_id, own in scores["per_object"].items():
        assert trial.score_of(int(obj_id)) == pytest.approx(own[key], abs=1e-12)
    assert sum(row[1] for row in report.tables["visibility"].rows) == trial.counted.sum()
    if trial.by_precision:
        assert trial.precision_curve().mean() == pytest.approx(scores[key])
    else:
        expected = [own[key] for own in scores["per_scene"].values()]
        assert [row[2] for row in report.tables["scenes"].rows] == pytest.approx(expected)
        assert trial.recall_curve(trial.sweeps[1]) == pytest.approx(
            scores["per_threshold"]["mssd"]["recall"]
        )


def test_a_scene_drawn_twice_scores_as_a_data_set_with_it_twice(models, scenes, rough, tmp_path):
    rows = [row._replace(score=1 / (2 + 7 * k % 16)) for k, row in enumerate(rough)]
    sixdof.write_dataset(tmp_path / "once", models, scenes)
    sixdof.write_dataset(tmp_path / "twice", models, scenes | {9: scenes[7]})
    again = [row._replace(scene_id=9) for row in rows if row.scene_id == 7]
    report = sixdof.make_report(saved(tmp_path / "m.csv", rows), tmp_path / "once", "detection")
    trial = report.chapters[0].study.methods[0].trial
    expected = sixdof.DetectionScorer(tmp_path / "twice").score(rows + again).ap
    assert trial.score(np.where(trial.images[:, 0] == 7, 2, 1)) == pytest.approx(expected)
    assert expected != pytest.approx(trial.score())


class Outcomes(Trial):
    def gaps(self, est, gt):
        raise NotImplementedError


def outcomes(found, scenes):
    """A trial with one target an image."""
    rows = np.arange(len(found))
    placed = Placed(rows, np.ones_like(rows))
    return Outcomes(
        images=np.c_[scenes, rows],
        truth=placed,
        counted=rows >= 0,
        visible=np.ones(len(rows)),
        estimates=placed,
        ranking=rows,
        headline=[np.where(found, rows, -1)[None]],
        sweeps=[],
        by_precision=False,
    )


def test_equal_methods_are_seldom_told_apart_though_frames_of_a_scene_agree(monkeypatch):
    monkeypatch.setattr("sixdof.analysis.bootstrap.RESAMPLES", 100)
    random, scenes, alarms = np.random.default_rng(0), np.repeat(np.arange(4), 100), [0, 0]
    for _ in range(200):
        found = [random.random(400) < random.uniform(0.2, 0.8, 4)[scenes] for _ in "ab"]
        for k, labels in enumerate((scenes, 0 * scenes)):
            low, high = bootstrap([outcomes(one, labels) for one in found]).between(0, 1)
            alarms[k] += not low < 0 < high
    assert alarms[0] / 200 < 0.1
    assert alarms[1] / 200 > 0.4, "taking frames for independent is the mistake to avoid"


def test_pairing_finds_a_small_steady_lead():
    random, scenes = np.random.default_rng(0), np.repeat(np.arange(10), 100)
    worse = random.random(1000) < np.linspace(0.1, 0.9, 10)[scenes]
    drawn = bootstrap(
        [outcomes(worse | (random.random(1000) < 0.08), scenes), outcomes(worse, scenes)]
    )
    assert (drawn.unit, drawn.units) == ("scene", 10)
    assert drawn.between(0, 1).low > 0
    assert drawn.of(0).low < drawn.of(1).high


def test_the_page_stands_alone_and_names_stay_text(cli, results, truth, pristine, tmp_path):
    files = results, saved(tmp_path / "true.csv", truth)
    command = ["report", *files, "--dataset", pristine, "--name", NASTY, "--name", "Exact"]
    said = cli(*command, "--out", tmp_path / "r.html", "--tables", tmp_path / "t", "--json").json
    (chapter,) = said["chapters"]
    assert [one["name"] for one in chapter["methods"]] == ["Exact", NASTY]
    expected = cli("eval", results, "--dataset", pristine, "--json").json
    assert chapter["methods"][1]["scores"] | {"file": str(results)} == expected
    assert chapter["resampled"] == {"unit": "scene", "count": 2}

    page = Page((tmp_path / "r.html").read_text("utf-8"))
    assert NASTY in page.text
    assert f"{expected['bop19_average_recall']:.4f}" in page.text
    assert "script" not in dict(page.tags)
    links = [own[key] for _, own in page.tags for key in ("href", "src") if key in own]
    assert all(link.startswith(("data:", "#")) for link in links)
    assert {link[1:] for link in links if link[0] == "#"} <= {
        own.get("id", "") for _, own in page.tags
    }
    assert sum(tag == "img" for tag, _ in page.tags) == 24
    embedded = {
        own["download"]: base64.b64decode(own["href"].partition(",")[2])
        for _, own in page.tags
        if "download" in own
    }
    assert embedded == {path.name: path.read_bytes() for path in (tmp_path / "t").iterdir()}
    assert len(embedded) == 3 * 6

    cli(*command, "--out", tmp_path / "again.html", "--threads", 1)
    assert (tmp_path / "again.html").read_bytes() == (tmp_path / "r.html").read_bytes()


def test_exports_keep_text_as_text():
    table = Table("T", ["Name", "AR"], [[NASTY, 0.123456], ["=SUM(A1)", None], ["[a];@b", -1.0]])
    assert list(csv.reader(io.StringIO(table.as_csv())))[1:] == [
        [NASTY, "0.123456"],
        ["'=SUM(A1)", ""],
        ["[a];'@b", "-1.0"],
    ]
    assert table.as_markdown().splitlines()[1:3] == [
        "| --- | ---: |",
        r"| \<script\>=1+1 \& 50%\_\|\\input{x} | 0.1235 |",
    ]
    assert table.as_latex().splitlines()[4:7] == [
        r"\textless{}script\textgreater{}=1+1 \& 50\%\_\textbar{}"
        r"\textbackslash{}input\{x\} & 0.1235 \\",
        r"=SUM(A1) & - \\",
        r"{[}a{]};@b & -1.0000 \\",
    ]


@pytest.mark.parametrize("task", ["bbox", "segm"])
def test_2d_mistakes_are_given_their_causes(task, pristine, tmp_path):
    found = sixdof.truth_as_detections(pristine)
    next(one for one in found if one.category_id == 1).category_id = 5
    found.remove(next(one for one in found if one.category_id == 2))
    sixdof.write_coco_results(tmp_path / "d.json", found)
    report = sixdof.make_report(tmp_path / "d.json", pristine, task)
    (method,) = report.as_dict()["chapters"][0]["methods"]
    assert losses(method) == {"missed": 1, "wrong_object": 1}
    assert "taken for object 5" in Page(report.as_html()).text


def nocs_file(path, change):
    images = []
    for k in range(6):
        RT = np.diag([0.3, 0.3, 0.3, 1.0])
        RT[:3, 3] = 0.02 * k, 0, 0.8
        sides = {"class_ids": [5], "RTs": [RT.tolist()], "scales": [[0.6, 0.5, 0.6]]}
        image = {f"{side}_{key}": value for side in ("gt", "pred") for key, value in sides.items()}
        images.append(image | {"pred_scores": [1 - k / 10], "pred_RTs": [change(k, RT).tolist()]})
    path.write_text(json.dumps(images))
    return path


def test_category_results_get_a_report(cli, tmp_path):
    flipped = nocs_file(tmp_path / "a.json", lambda k, RT: RT * (-1, 1, -1, 1) if k % 2 else RT)
    far = nocs_file(tmp_path / "b.json", lambda k, RT: shift(z=0.1).as_matrix() @ RT)
    said = cli("report", flipped, far, "--task", "nocs", "--out", tmp_path / "r.html", "--json")
    a, b = said.json["chapters"][0]["methods"]
    assert (losses(a), losses(b)) == ({"flipped": 3}, {"depth_offset": 6})
    assert a["score"] == pytest.approx(a["scores"]["ap"]["exact"]["5deg5cm"]["mean"])
    assert "laptop: flipped" in Page((tmp_path / "r.html").read_text("utf-8")).text
    far.write_text(json.dumps(json.loads(far.read_text())[::-1]))
    refused = cli("report", flipped, far, "--task", "nocs", "--out", tmp_path / "r.html")
    assert "the same images" in refused.error


def test_category_results_are_drawn_on_their_frames(data):
    results = data / "nocs/results_spd"
    report = sixdof.make_report(results, data / "nocs/dataset", "nocs", split="val")
    (method,) = report.chapters[0].study.methods
    found = [frame.stem.name for frame in method.trial.frames if frame]
    assert (found, report.chapters[0].study.intervals.units) == (["0000", "0002"], 5)
    assert report.as_html() != sixdof.make_report(results, task="nocs").as_html()
    with pytest.warns(sixdof.SixdofWarning, match="no file is named for a frame of real_test"):
        sixdof.make_report(results, data / "nocs/dataset", "nocs")


def test_several_data_sets_get_an_overall_mean(pristine, truth, rough, tmp_path):
    for name in ("one", "two"):
        shutil.copytree(pristine, tmp_path / "sets" / name)
    given = {"a_one": truth, "a_two": truth[:8], "b_two": rough}
    files = [saved(tmp_path / f"{name}-test.csv", rows) for name, rows in given.items()]
    report = sixdof.make_report(files, tmp_path / "sets")
    assert report.tables["overall"].rows == [["a", 0.75, 1.0, 0.5]]
    assert "Mean over data sets" in Page(report.as_html(cases=0)).text


def test_each_set_of_industryshapes_is_a_chapter(models, scenes, truth, rough, tmp_path):
    for name, rows in (("classic", truth), ("extended", rough)):
        sixdof.write_dataset(tmp_path / "sets" / f"{name}_test", models, scenes)
        saved(tmp_path / f"{name}.csv", rows)
    found = sixdof.truth_as_detections(tmp_path / "sets/classic_test")
    sixdof.write_coco_results(tmp_path / "classic.json", found)
    files = [tmp_path / name for name in ("classic.csv", "extended.csv", "classic.json")]
    report = sixdof.make_report(files, tmp_path / "sets", "industryshapes")
    studies = [chapter.study for chapter in report.chapters]
    assert [study.task for study in studies] == ["localization", "bbox", "segm", "localization"]
    row = sixdof.score_industryshapes(files, tmp_path / "sets")["extended"].figures
    figures = studies[3].methods[0].figures
    assert (figures["AR"], figures["ADD 0.1d"]) == (row["ar"], row["add_recall_0.1d"])
    assert "6D localization on IndustryShapes extended" in Page(report.as_html()).text


@pytest.mark.parametrize("task", ["localization", "detection"])
@pytest.mark.filterwarnings("ignore::sixdof.errors.SixdofWarning")
def test_hopeless_results_and_a_data_set_without_images_still_get_a_page(task, truth, dataset):
    for image in [*dataset.glob("test/*/depth/*"), *dataset.glob("test/*/rgb/*")]:
        image.unlink()
    odd = [sixdof.Pose(np.zeros((3, 3)), np.zeros(3)), shift(z=-500), shift(z=1)]
    rows = [
        row._replace(pose=odd[k % 4] if k % 4 < 3 else sixdof.Pose(-3 * row.pose.R, row.pose.t))
        for k, row in enumerate(truth)
    ]
    files = [saved(dataset / "none.csv", []), saved(dataset / "odd.csv", rows)]
    report = sixdof.make_report(files, dataset, task, image_size=(640, 480))
    assert not re.search(r"\bnan\b", Page(report.as_html()).text)
    assert losses(report.as_dict()["chapters"][0]["methods"][0]) == {"missed": 16}


def test_bad_input_leaves_an_earlier_report_alone(cli, results, pristine, tmp_path):
    (out := tmp_path / "r.html").write_text("earlier")
    (tmp_path / "bad.csv").write_text(results.read_text() + "1,0,1,1,1 0 0,0 0 1,-1\n")
    command = ["--dataset", pristine, "--out", out]
    assert "line 18: R has 3 numbers" in cli("report", tmp_path / "bad.csv", *command).error
    assert "given twice" in cli("report", results, results, *command).error
    assert "--name 1 times" in cli("report", results, *command, "--name", "a", "--name", "b").error
    twins = results, shutil.copy(results, tmp_path / "twin.csv")
    assert "have one name" in cli("report", *twins, *command, "--name", "a", "--name", "a").error
    assert "no meaning" in cli("report", results, *command, "--bbox-type", "modal").error
    assert "replace" in cli("report", results, "--dataset", pristine, "--out", results).error
    assert "--dataset" in cli("report", results, "--out", out).error
    assert out.read_text() == "earlier"


def test_an_overlay_outlines_both_and_shows_which_is_nearer(cli, tmp_path):
    root = cubes(tmp_path / "cubes", [shift(z=400)], [1.0])
    for z, strongest in ((370, 2), (430, 0)):
        file = saved(tmp_path / "r.csv", [sixdof.Estimate(0, 0, 1, 1, shift(x=10, z=z))])
        command = ["overlay", file, "--dataset", root, "--scene", 0, "--out", tmp_path / "o.png"]
        assert cli(*command, "--image", 0).status == 0
        picture = np.array(Image.open(tmp_path / "o.png"))
        assert np.array_equal(picture, sixdof.draw_results(file, root, 0, 0))
        left, right = np.hsplit(picture, 2)
        true, estimated = (
            (left == c).all(axis=2).nonzero()[1] for c in (TRUE_COLOR, ESTIMATE_COLOR)
        )
        assert true.min() == 70  # 80.3 - 200 * 20 / 380, rounded up
        assert estimated.max() == int(80.3 + 200 * 30 / (z - 20))
        assert right[60, 84].argmax() == strongest
    assert "image 5" in cli(*command, "--image", 5).error
    assert "object 9" in cli(*command, "--image", 0, "--object", 9).error


def test_an_overlay_without_an_estimate_says_so(tmp_path):
    root = cubes(tmp_path / "cubes", [shift(z=400)], [1.0])
    file = saved(tmp_path / "r.csv", [sixdof.Estimate(0, 1, 1, 1, shift(z=400))])
    with pytest.warns(sixdof.SixdofWarning, match="image 0: the results have no estimate"):
        picture = sixdof.draw_results(file, root, 0, 0)
    assert (picture == TRUE_COLOR).all(axis=2).any()


def test_the_manuals_example_runs(pristine, truth, rough, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(pristine, "my_parts")
    saved("ours.csv", rough)
    saved("theirs.csv", truth[:2])
    manual, names = (Path(__file__).parent.parent / "docs/report.md").read_text("utf-8"), {}
    exec(re.search(r"```python\n(.*?)```", manual, re.S)[1], names)
    assert names["findings"][0]["gain"] > 0
    assert {"report.html", "overlay.png"} <= {path.name for path in tmp_path.iterdir()}
