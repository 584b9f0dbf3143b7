import json
import os
import shutil
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import settings

import sixdof
from sixdof.cli.main import run
from sixdof.datasets import parts
from sixdof.datasets.tabletop import tabletop_frame

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """Real frames and the official tools' answers, which the project does not ship."""
    if not os.environ.get("SIXDOF_TEST_DATA"):
        pytest.skip("SIXDOF_TEST_DATA does not name a folder of third-party test data")
    return Path(os.environ["SIXDOF_TEST_DATA"])


@pytest.fixture(scope="session")
def models():
    return {1: parts.bracket(), 2: parts.flange(), 5: parts.gear()}


@pytest.fixture(scope="session")
def scenes(models):
    random = np.random.default_rng(0)
    return {s: [tabletop_frame(models, [1, 2, 2, 5], random) for _ in range(2)] for s in (1, 7)}


@pytest.fixture(scope="session")
def pristine(tmp_path_factory, models, scenes):
    root = tmp_path_factory.mktemp("pristine") / "widgets"
    sixdof.write_dataset(root, models, scenes)
    return root


@pytest.fixture
def dataset(pristine, tmp_path):
    """A generated data set that a test may damage."""
    return Path(shutil.copytree(pristine, tmp_path / "widgets"))


@pytest.fixture
def long_dataset(tmp_path, models, scenes):
    """Of 24 images."""
    sixdof.write_dataset(tmp_path / "widgets", models, {s: own * 6 for s, own in scenes.items()})
    return tmp_path / "widgets"


@pytest.fixture(scope="session")
def truth(scenes):
    """The ground truth as estimates."""
    return [
        sixdof.Estimate(scene_id, im_id, obj_id, 1 - 0.1 * k, pose, 0.5)
        for scene_id, frames in scenes.items()
        for im_id, frame in enumerate(frames)
        for k, (obj_id, pose) in enumerate(zip(frame.obj_ids, frame.poses, strict=True))
    ]


@pytest.fixture(scope="session")
def rough(truth):
    """Estimates that pass some thresholds and fail others."""
    random = np.random.default_rng(1)
    return [
        row._replace(
            pose=row.pose
            @ sixdof.Pose.from_axis_angle((1, 2, 3), 2 * k, random.normal(0, k / 2, 3))
        )
        for k, row in enumerate(truth)
    ]


@pytest.fixture
def results(tmp_path, rough):
    sixdof.write_results(tmp_path / "r.csv", rough)
    return tmp_path / "r.csv"


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)

    @property
    def error(self):
        """The one line of a clean refusal."""
        assert (self.status, self.out) == (2, "")
        (line,) = [
            line for line in self.err.splitlines() if not line.startswith("sixdof: compiling")
        ]
        assert line.startswith("error: ")
        return line


@pytest.fixture
def cli(capsys):
    def call(*arguments):
        with pytest.raises(SystemExit) as stop:
            run([str(argument) for argument in arguments])
        return Outcome(stop.value.code, *capsys.readouterr())

    return call
