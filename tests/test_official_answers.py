"""Agreement with what the official tools give on real submissions."""

import csv
import json

import numpy as np
import pytest

import sixdof

pytestmark = pytest.mark.filterwarnings("ignore::sixdof.errors.SixdofWarning")


@pytest.fixture(scope="module")
def expected(data):
    return json.loads((data / "expected/scores.json").read_text())


@pytest.mark.parametrize(
    "name", ["megapose_lmo-test.csv", "megapose_tless-test.csv", "vidal_tless-test.csv"]
)
def test_localization_scores(cli, data, expected, name):
    scores = cli("eval", data / "results" / name, "--dataset", data / "replay", "--json").json
    for key, value in expected[name]["localization"].items():
        assert scores[key] == pytest.approx(
            value, abs=2e-4 if key.endswith(("vsd", "recall")) else 1e-9
        )


@pytest.mark.parametrize("name", ["lmo", "tless"])
def test_pair_errors(data, name):
    errors = sixdof.Scorer(data / "replay" / name).errors(
        data / f"results/megapose_{name}-test.csv"
    )
    with (data / f"expected/megapose_{name}-test_errors.csv").open() as file:
        rows = {tuple(map(int, row[:5])): row[5:] for row in list(csv.reader(file))[1:]}
    keys = zip(
        errors.scene_id, errors.im_id, errors.obj_id, errors.est_id, errors.gt_id, strict=True
    )
    official = np.array([rows[key] for key in keys], float)
    assert len(official) > 0.9 * len(rows)  # Theirs also has the instances that cannot be matched.
    np.testing.assert_allclose(errors.mssd_mm, official[:, 0], rtol=1e-8)
    np.testing.assert_allclose(errors.mspd_px, official[:, 1], rtol=1e-8)
    assert np.abs(errors.vsd - official[:, 2:]).mean() < 1e-4


@pytest.mark.parametrize(
    "name", ["real/lm", "real/lmo", "real/icbin", "real/ycbv", "replay/lmo", "replay/tless"]
)
def test_ground_truth_scores_one(data, name):
    dataset, rows = sixdof.Dataset(data / name), []
    for scene_id in dataset.scene_ids:
        scene = dataset.scene(scene_id)
        for im_id in scene.im_ids:
            obj_ids, poses = scene.annotations(im_id)
            instances = zip(obj_ids, scene.visible_fractions(im_id, len(poses)), poses, strict=True)
            rows += [sixdof.Estimate(scene_id, im_id, *instance) for instance in instances]
    assert sixdof.score(rows, dataset).ar == 1
