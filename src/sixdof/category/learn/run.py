"""A training run that can be stopped at any time, and goes on where it was."""

import pickle
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec
import torch

from sixdof.category.learn.export import export
from sixdof.category.learn.trainer import Feed, Trainer
from sixdof.category.recipe import Recipe
from sixdof.category.storage import save_model
from sixdof.errors import SixdofError, located
from sixdof.formats.files import replacing
from sixdof.parallel import Progress, thread_count

_SECONDS_BETWEEN_CHECKPOINTS = 60.0


def train_into(
    out: Path,
    recipe: Recipe,
    feed: Feed,
    device: str | None,
    threads: int | None,
    progress: Progress | None,
) -> None:
    checkpoint = out.with_suffix(".checkpoint")
    identity = f"{msgspec.json.encode(recipe).decode()} on {feed.source.identity}"
    with _own_settings(threads):
        trainer = Trainer(recipe, feed, _device(device))
        if checkpoint.exists():
            _resume(trainer, checkpoint, identity)
        saved = time.monotonic()
        while trainer.step < recipe.steps:
            if not all(abs(loss) < 1e6 for loss in trainer.advance().values()):
                raise SixdofError(f"training diverged at step {trainer.step}; try another seed")
            if time.monotonic() - saved > _SECONDS_BETWEEN_CHECKPOINTS:
                with replacing(checkpoint) as partial:
                    torch.save({"identity": identity, **trainer.checkpoint()}, partial)
                saved = time.monotonic()
            if progress:
                progress(trainer.step, recipe.steps)
        save_model(out, export(trainer))
    checkpoint.unlink(missing_ok=True)


@contextmanager
def _own_settings(threads: int | None) -> Iterator[None]:
    """Leave the caller's PyTorch as it was."""
    before = torch.get_num_threads()
    torch.set_num_threads(thread_count(threads))
    try:
        with torch.random.fork_rng(devices=[]), torch.enable_grad():
            yield
    finally:
        torch.set_num_threads(before)


def _device(name: str | None) -> torch.device:
    try:
        device = torch.device(name or ("cuda" if torch.cuda.is_available() else "cpu"))
        torch.zeros(1, device=device)
    except (RuntimeError, AssertionError) as error:
        raise SixdofError(f"cannot train on the device {name} ({error!s:.120})") from None
    return device


def _resume(trainer: Trainer, path: Path, identity: str) -> None:
    with located(path):
        try:
            state = torch.load(path, trainer.device, weights_only=True)
            if state["identity"] == identity:
                return trainer.resume(state)
        except (pickle.UnpicklingError, RuntimeError, EOFError, KeyError, TypeError, IndexError):
            raise SixdofError("this is no checkpoint, or a damaged one; remove it") from None
        raise SixdofError(
            "this unfinished run has other settings or data; repeat its command, or remove it"
        )
