"""The optimisation. Each step depends only on the recipe and its number, so a run can resume."""

from collections import OrderedDict
from typing import Any

import numpy as np
import torch
from torch import nn

from sixdof.category.crop import FLIPS
from sixdof.category.examples import Examples, Source, concatenated, draw_examples
from sixdof.category.learn.losses import Batch, proposer_losses, refiner_losses
from sixdof.category.learn.precision import mixed_precision
from sixdof.category.learn.proposer import Proposer
from sixdof.category.learn.refiner import Refiner
from sixdof.category.recipe import Input, Recipe

_STEPS_PER_CHUNK = 32
_USES_PER_VIEW = 4
_CHUNKS_IN_USE = 16
_LEARNING_RATE = 4e-3


class Feed:
    """Batches from a window that slides over chunks of examples, so that each is used a few times.

    The examples do not depend on the recipe's seed. With `keep`, they are made once for all runs.
    """

    def __init__(self, source: Source, *, keep: bool = False) -> None:
        self.source, self._keep = source, keep
        self._chunks: OrderedDict[tuple[int, int, Input], Examples] = OrderedDict()

    def batch(self, recipe: Recipe, step: int) -> Examples:
        random = np.random.default_rng([1, recipe.seed, step])
        count, newest = recipe.batch * _STEPS_PER_CHUNK // _USES_PER_VIEW, step // _STEPS_PER_CHUNK
        parts = []
        for flip in range(len(FLIPS)):
            index = max(newest - int(random.integers(min(_CHUNKS_IN_USE, newest + 1))), 0)
            rows = random.choice(count, recipe.batch // len(FLIPS), replace=False)
            parts.append(self._chunk(index, count, recipe.input).select(rows).flipped(flip))
        return concatenated(parts)

    def _chunk(self, index: int, count: int, kind: Input) -> Examples:
        if (index, count, kind) not in self._chunks:
            random = np.random.default_rng([0, index])
            self._chunks[index, count, kind] = draw_examples(self.source, count, kind, random)
            if len(self._chunks) > 2 * _CHUNKS_IN_USE and not self._keep:
                self._chunks.popitem(last=False)
        return self._chunks[index, count, kind]


class Trainer(nn.Module):
    def __init__(self, recipe: Recipe, feed: Feed, device: torch.device) -> None:
        super().__init__()
        self.recipe, self.feed, self.device, self.step = recipe, feed, device, 0
        torch.manual_seed(recipe.seed)
        categories = len(feed.source.categories)
        self.proposer = Proposer(recipe, categories)
        self.refiner = Refiner(categories) if recipe.refine else None
        self.to(device)
        # Muon learns the inner matrices in about half of Adam's steps.
        inner = {
            name
            for name, weight in self.named_parameters()
            if weight.ndim == 2 and min(weight.shape) >= 32 and "kinds" not in name
        }
        groups = [
            [weight for name, weight in self.named_parameters() if (name in inner) == wanted]
            for wanted in (True, False)
        ]
        self.optimizers = [
            torch.optim.Muon(groups[0], weight_decay=0.03, adjust_lr_fn="match_rms_adamw"),
            torch.optim.AdamW(groups[1], betas=(0.9, 0.98), weight_decay=0, fused=True),
        ]

    def advance(self) -> dict[str, float]:
        """Take one step, and give its losses."""
        examples = self.feed.batch(self.recipe, self.step)
        batch = Batch._make(torch.from_numpy(column).to(self.device) for column in examples)
        torch.manual_seed(self.recipe.seed * 2**32 + self.step)
        with mixed_precision(self.device):
            losses = proposer_losses(self.proposer, batch, self.recipe)
            losses |= refiner_losses(self.refiner, batch) if self.refiner else {}
        self.zero_grad()
        torch.autograd.backward(list(losses.values()))
        done = self.step / self.recipe.steps
        rate = _LEARNING_RATE * min((self.step + 1) / 30, 1, (1 - done) / 0.7)
        for optimizer in self.optimizers:
            optimizer.param_groups[0]["lr"] = rate
            optimizer.step()
        self.step += 1
        return {name: loss.item() for name, loss in losses.items()}

    def checkpoint(self) -> dict[str, Any]:
        states = [optimizer.state_dict() for optimizer in self.optimizers]
        return {"step": self.step, "weights": self.state_dict(), "optimizers": states}

    def resume(self, checkpoint: dict[str, Any]) -> None:
        self.step = checkpoint["step"]
        self.load_state_dict(checkpoint["weights"])
        for optimizer, state in zip(self.optimizers, checkpoint["optimizers"], strict=True):
            optimizer.load_state_dict(state)
