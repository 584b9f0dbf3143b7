"""Trained networks as ONNX graphs, which run without PyTorch."""

import copy
import logging
import warnings
from typing import Any

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from sixdof.category.appearance import APPEARANCE_CHANNELS
from sixdof.category.crop import CHANNELS, PICKS, SIDE
from sixdof.category.learn.trainer import Trainer
from sixdof.category.solving import PROPOSED_POINTS, proposal_count
from sixdof.category.storage import CategoryModel, Description


def export(trainer: Trainer) -> CategoryModel:
    recipe, count = trainer.recipe, proposal_count(trainer.recipe)
    crops = {
        "channels": torch.zeros(count, CHANNELS + APPEARANCE_CHANNELS[recipe.input], SIDE, SIDE),
        "picks": torch.zeros(count, PROPOSED_POINTS, dtype=torch.int64),
        "mirrored": torch.zeros(count, dtype=torch.int64),
        "label": torch.tensor(0),
        "noise": torch.zeros(count, PROPOSED_POINTS, 3),
    }
    poses = {
        "cells": torch.zeros(5, PICKS, CHANNELS),
        "T_nocs_crop": torch.zeros(5, 3, 4),
        "kinds": torch.zeros(5, dtype=torch.int64),
    }
    any_count = dict.fromkeys(poses, {0: torch.export.Dim("poses")})  # noqa: RUF024
    return CategoryModel(
        Description(list(trainer.feed.source.categories), recipe),
        _graph(trainer.proposer, crops, None),
        _graph(trainer.refiner, poses, any_count) if trainer.refiner else b"",
    )


def _graph(network: nn.Module, inputs: dict[str, Tensor], varying: Any) -> bytes:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            copy.deepcopy(network).cpu().eval(),
            tuple(inputs.values()),
            input_names=list(inputs),
            dynamic_shapes=varying,
            opset_version=18,
            verbose=False,
        )
    assert program
    model = program.model_proto
    graph = model.graph
    # The exporter notes the path of each source file.
    items: list[Any] = [model, graph, *graph.node, *graph.input, *graph.output, *graph.initializer]
    for item in items:
        del item.metadata_props[:]
    del graph.value_info[:]
    for tensor in graph.initializer:  # Half precision loses nothing, and so compresses.
        weights = onnx.numpy_helper.to_array(tensor)
        if weights.dtype == np.float32 and weights.size > 1000:
            rounded = weights.astype(np.float16).astype(np.float32)
            tensor.CopyFrom(onnx.numpy_helper.from_array(rounded, tensor.name))
    return model.SerializeToString()
