from importlib.util import find_spec

import numpy as np
import pytest

import sixdof
from sixdof import Recipe, ScenePlan, SixdofError, train_categories
from sixdof.category.examples import Rendered
from sixdof.category.recipe import Category, checked_recipe
from sixdof.category.shapes import TURNS, GeneratedShapes
from sixdof.category.sources import open_source
from sixdof.category.storage import load_model
from sixdof.datasets import parts
from sixdof.geometry.solids import revolve

pytestmark = pytest.mark.skipif(not find_spec("torch"), reason="the extra 'learn' is not installed")


@pytest.fixture(scope="module")
def meshes(tmp_path_factory):
    """Three categories, with z up."""
    root = tmp_path_factory.mktemp("meshes")
    for k in range(2):
        sixdof.write_mesh(root / f"bracket/{k}.ply", sixdof.generate_part("bracket", k).mesh)
        sixdof.write_mesh(root / f"bush/{k}.ply", parts.flange(30 + 9 * k).mesh)
        sixdof.write_mesh(
            root / f"pin/{k}.ply",
            revolve([(0, 0), (0.01, 0), (0.01, 0.05 + k / 50), (0, 0.05 + k / 50)]),
        )
    return root


def test_the_symmetries_of_a_users_categories_are_measured(meshes):
    expected = [Category("bracket"), Category("bush", True), Category("pin", True, True)]
    assert open_source(meshes, None, "z").categories == expected
    with pytest.raises(SixdofError, match="expected y or z"):
        open_source(meshes, None, "x")


def test_training_on_a_users_meshes_teaches_their_poses(meshes, tmp_path):
    recipe = {"steps": 80, "seeds": 1, "views": 60, "axes": ["solver"], "up": "z"}
    done = sixdof.ablate_categories(tmp_path, meshes / "bush", **recipe)
    assert [row.choice for row in done.rows] == [
        "",
        "umeyama",
        "anisotropic",
        "ransac",
        "regression",
    ]
    assert done.rows[0].over_seeds("10deg5cm")[0] > 0.4
    (model,) = tmp_path.iterdir()
    assert sixdof.CategoryPredictor(model).categories == ["bush"]


def test_a_stopped_run_resumes_to_the_same_weights(tmp_path, monkeypatch):
    from sixdof.category.learn import run

    recipe = Recipe(steps=6, batch=8)
    train_categories(tmp_path / "whole.npz", recipe=recipe, threads=1)

    def stop(done, _):
        if done == 4:
            raise KeyboardInterrupt

    monkeypatch.setattr(run, "_SECONDS_BETWEEN_CHECKPOINTS", 0)
    with pytest.raises(KeyboardInterrupt):
        train_categories(tmp_path / "parts.npz", recipe=recipe, threads=1, progress=stop)
    with pytest.raises(SixdofError, match="other settings"):
        train_categories(tmp_path / "parts.npz", recipe=Recipe(steps=6, batch=8, seed=1))
    steps = []
    train_categories(
        tmp_path / "parts.npz", recipe=recipe, threads=1, progress=lambda k, _: steps.append(k)
    )
    assert steps == [5, 6]
    assert load_model(tmp_path / "parts.npz") == load_model(tmp_path / "whole.npz")
    assert b".py" not in load_model(tmp_path / "parts.npz").proposer[:100_000]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["parts.npz", "whole.npz"]


def test_a_checkpoint_cannot_run_code(tmp_path):
    import torch

    class Trap:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    torch.save({"identity": Trap()}, tmp_path / "model.checkpoint")
    with pytest.raises(SixdofError, match="no checkpoint"):
        train_categories(tmp_path / "model.npz", recipe=Recipe(steps=1, batch=4))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "choice",
    [
        {"backbone": "graph", "symmetry": "none"},
        {"backbone": "attention", "symmetry": "vectors"},
        {"symmetry": "diffusion", "inlier_loss": True, "input": "color"},
    ],
    ids=str,
)
def test_each_design_learns_and_its_export_computes_the_same(choice):
    import torch

    from sixdof.category.learn.export import export
    from sixdof.category.learn.trainer import Feed, Trainer
    from sixdof.category.solving import Locator

    recipe = checked_recipe(Recipe(**choice, refine=False, steps=40, batch=16))
    trainer = Trainer(recipe, Feed(Rendered(GeneratedShapes())), torch.device("cpu"))
    losses = [sum(trainer.advance().values()) for _ in range(40)]
    assert np.mean(losses[-10:]) < 0.9 * np.mean(losses[:5])

    model = export(trainer.eval())
    exported, in_torch = Locator(model), Locator(model)
    in_torch._proposer = lambda **inputs: [
        out.detach().numpy() for out in trainer.proposer(*map(torch.from_numpy, inputs.values()))
    ]
    examples = trainer.feed.batch(recipe, 0)
    a, b = (one.locate(examples.channels[0], examples.picks[0]) for one in (exported, in_torch))
    np.testing.assert_allclose(a.chances, b.chances, atol=0.01)
    np.testing.assert_allclose(a.sizes, b.sizes, atol=0.02)


def test_the_nearest_symmetry_undoes_a_symmetric_turn():
    import torch

    from sixdof.category.learn.losses import Batch, _nearest_symmetry

    turn = torch.tensor(sixdof.Pose.from_axis_angle((0, 1, 0), 70).R @ TURNS[4]).repeat(2, 1, 1)
    allowed = torch.tensor([[1, 0, 0, 0, 1, 0, 0, 0], [1, 0, 0, 0, 0, 0, 0, 0]], dtype=torch.bool)
    batch = Batch(*[None] * 5, torch.tensor([True, False]), allowed)
    np.testing.assert_allclose(_nearest_symmetry(turn, batch), [turn[0], np.eye(3)], atol=1e-6)


def test_a_nocs_data_set_trains_a_colour_model_from_the_command_line(cli, meshes, tmp_path):
    plan = ScenePlan("views", frames=3)
    sixdof.synthesize(tmp_path / "nocs", [meshes / "bush", meshes / "bracket"], plan, format="nocs")
    model = tmp_path / "model.npz"
    options = (
        "--steps",
        2,
        "--batch",
        4,
        "--input",
        "color",
        "--no-refine",
        "--split",
        "real_test",
        "--json",
    )
    learned = cli("category", "train", tmp_path / "nocs", "--out", model, *options).json[
        "categories"
    ]
    assert [one["name"] for one in learned] == ["bush", "bracket"]
    results = sixdof.predict_dataset(tmp_path / "nocs", model, true_masks=True)
    assert [image["pred_class_ids"] for image in results["images"][::3]] == [[1], [1], [2], [2]]
    frame = sixdof.NocsDataset(tmp_path / "nocs")[0]
    with pytest.raises(SixdofError, match="needs the colour image"):
        sixdof.CategoryPredictor(model).predict(frame.depth_mm, frame.camera)
    assert "multiple of 4" in cli("category", "train", "--out", model, "--batch", 6).error


def test_scans_are_round_despite_their_holes(data, tmp_path):
    for path in data.glob("nocs/dataset/obj_models/*/*.obj"):
        (tmp_path / path.stem).mkdir()
        (tmp_path / path.stem / path.name).symlink_to(path)
    for category in open_source(tmp_path).categories:
        assert category.round == category.name.startswith(("bo", "can")), category
    assert not any(one.round for one in open_source(tmp_path, symmetric=[]).categories)
