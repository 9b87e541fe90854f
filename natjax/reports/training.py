"""`make train-speed`: the Transformer's training step beside a plain one in PyTorch."""

import importlib.util
import json
import time
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from natjax import sharding
from natjax.cli.common import emit
from natjax.evaluation.floor import matrix_rate
from natjax.layers.transformer import Stack
from natjax.pipeline.runner import Run
from natjax.reports.recipes import operations
from natjax.runtime import configure, hardware, training_precision
from natjax.structs import EOS, Batch
from natjax.training.step import Clock, Recipe, complete, fresh_state, train_step

_STEPS = 3  # in a row, before the other's turn


def train_speed(
    size: str = "tiny", vocabulary: int = 6000, width: int = 16, rounds: int = 5
) -> None:
    """Target tokens a second on one full batch of the size's, interleaved, as one JSON object."""
    configure()
    experiment = Run.resolve("transformer", size=size).experiment
    model, schedule = experiment.model.clone(vocabulary=vocabulary), experiment.schedule
    shape = 2, schedule.batch_tokens // width, width
    ids = np.random.default_rng(0).integers(EOS, vocabulary, shape, np.int32)
    batch, clock = sharding.place_rows(Batch(*ids)), Clock(0, 0, 1e-4, 0.0)
    recipe = Recipe(model, schedule.weight_decay, training_precision(), sharding.mesh())
    state = fresh_state(recipe, complete(model, {}, batch, 0))
    each_step = operations(train_step.trace(recipe, state, None, batch, clock).jaxpr.jaxpr)

    def ours() -> None:
        nonlocal state
        state, _ = jax.block_until_ready(train_step(recipe, state, None, batch, clock))

    steps: dict[str, Callable[[], None]] = {"natjax": ours}
    if jax.default_backend() == "cpu" and importlib.util.find_spec("torch"):
        steps["pytorch"] = _pytorch_step(model.encoder.stack, vocabulary, ids)
    seconds: dict[str, list[float]] = {name: [] for name in steps}
    for _ in range(rounds):
        for name, step in steps.items():
            for _ in range(_STEPS):
                began = time.perf_counter()
                step()
                seconds[name].append(time.perf_counter() - began)
    medians = {name: float(np.median(each)) for name, each in seconds.items()}
    rate = jax.device_count() * matrix_rate(recipe.precision)
    figures = {
        "size": size,
        "hardware": hardware(),
        "jax": jax.__version__,
        "precision": recipe.precision,
        "target_tokens_per_second": {name: round(ids[1].size / s) for name, s in medians.items()},
        "share_of_matrix_rate": round(each_step / medians["natjax"] / rate, 3),
    }
    emit([json.dumps(figures)])


def _pytorch_step(stack: Stack, vocabulary: int, ids: np.ndarray) -> Callable[[], None]:
    """`torch.nn.Transformer` in float32, with tied embeddings, label smoothing and AdamW."""
    import torch

    block, (source, target) = stack.block, torch.from_numpy(ids).long()
    table = torch.nn.Embedding(vocabulary, block.width)
    torch.nn.init.normal_(table.weight, std=block.width**-0.5)
    shape = block.width, block.heads, stack.layers, stack.layers, block.feed_forward
    layers: Any = torch.nn.Transformer(*shape, block.dropout, batch_first=True, norm_first=True)
    # Dropout only where ours has it, on the residual branches.
    for layer in (*layers.encoder.layers, *layers.decoder.layers):
        layer.dropout.p = layer.self_attn.dropout = 0.0
    for layer in layers.decoder.layers:
        layer.multihead_attn.dropout = 0.0
    optimizer = torch.optim.AdamW([*table.parameters(), *layers.parameters()], 1e-4)
    causal = torch.nn.Transformer.generate_square_subsequent_mask(target.shape[1])

    def step() -> None:
        states = layers(table(source), table(target.roll(1, 1)), tgt_mask=causal)
        logits = states.flatten(0, 1) @ table.weight.T
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(logits, target.flatten(), label_smoothing=0.1).backward()
        optimizer.step()

    return step
